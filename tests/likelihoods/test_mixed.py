"""The mixed model's kernel against the dense multivariate normal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayes_rt.backend.kernels import evaluate
from bayes_rt.data import read_trials
from bayes_rt.engines.trials.mixed import EffectsPosterior, Layout, MixedOutcomes
from bayes_rt.engines.trials.mixed_kernel import mixed

FORMULAS = [
    "x",
    "x + (1|subj)",
    "0 + x + (0 + x|item)",
    "x + (x|subj) + (x|item)",
    "x * w + (1|item) + (x + w|subj)",
    "x + w + (x + w|item) + (x||subj)",
]


class Case:
    def __init__(self, formula, seed=0, lognormal=False, n=70):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {"subj": rng.integers(9, size=n), "item": rng.integers(4, size=n), "w": rng.normal(size=n)}
        )
        if seed % 2:  # a Latin square, whose subjects share two patterns
            frame = frame.assign(subj=np.arange(n) // 7, item=np.arange(n) % 7, w=np.arange(n) % 7 / 3)
        frame = frame.assign(x=(frame.subj + frame.item) % 2 - 0.5, y=rng.lognormal(1, 0.6, n))
        self.trials = read_trials(frame, outcome="y", formulas={"mean": formula}, is_time=False)
        self.layout = Layout.of(self.trials)
        self.law = MixedOutcomes(lognormal)
        self.y = np.log(frame.y.to_numpy()) if lognormal else frame.y.to_numpy()
        k, pairs = self.layout.group_predictors.shape[1], self.layout.group_pairs
        coefficients = rng.normal(size=self.layout.predictors.shape[1])
        self.parameters = [
            coefficients,
            np.array(0.8),
            rng.uniform(0.1, 1.5, k),
            rng.uniform(-0.45, 0.45, len(pairs)),
        ]

    def dense(self):
        """The outcomes' mean and covariance, and the covariance of each effect with the outcomes."""
        coefficients, sigma, sd, corr = self.parameters
        matrix = np.eye(len(sd))
        for (a, b), value in zip(self.layout.group_pairs, corr, strict=True):
            matrix[a, b] = matrix[b, a] = value
        between, covariance, first, links = matrix * np.outer(sd, sd), sigma**2 * np.eye(len(self.y)), 0, []
        for group in self.trials.predictors["mean"].groups:
            own = between[first : first + len(group.terms), first : first + len(group.terms)]
            covariance = covariance + (group.matrix @ own @ group.matrix.T) * np.equal.outer(
                group.codes, group.codes
            )
            links += [
                np.equal.outer(np.arange(len(group.levels)), group.codes) * (group.matrix @ row)
                for row in own
            ]
            first += len(group.terms)
        return self.layout.predictors @ coefficients, covariance, links

    def density(self, values):
        return evaluate(mixed.address, values, self.law.packed(self.trials.outcome, *self.layout))


cases = st.builds(Case, st.sampled_from(FORMULAS), st.integers(0, 1000), st.booleans())


@given(cases)
def test_density_equals_the_dense_normal_and_its_gradient_finite_differences(case):
    mean, covariance, _ = case.dense()
    values = np.hstack(case.parameters)
    density, gradient = case.density(values)
    exact = stats.multivariate_normal(mean, covariance).logpdf(case.y) - (
        case.y.sum() if case.law.lognormal else 0
    )
    assert density == pytest.approx(exact, abs=1e-8)
    differences = [
        (case.density(values + step)[0] - case.density(values - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(values))
    ]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-5)


def test_an_sd_of_zero_is_the_model_without_that_effect():
    case = Case("x + (x|subj) + (x|item)")
    case.parameters[2][[1, 2]] = 0
    mean, covariance, _ = case.dense()
    density, gradient = case.density(np.hstack(case.parameters))
    assert density == pytest.approx(stats.multivariate_normal(mean, covariance).logpdf(case.y), abs=1e-8)
    assert np.isfinite(gradient).all()


@given(cases)
def test_pointwise_likelihood_is_each_trial_given_the_others(case):
    mean, covariance, _ = case.dense()
    ours = EffectsPosterior(case.law, case.trials.outcome, case.layout).log_likelihood(case.parameters)
    whole = stats.multivariate_normal(mean, covariance).logpdf(case.y)
    for trial in (0, 33):
        rest = np.arange(len(mean)) != trial
        exact = whole - stats.multivariate_normal(mean[rest], covariance[rest][:, rest]).logpdf(case.y[rest])
        assert ours[trial] == pytest.approx(exact - (case.y[trial] if case.law.lognormal else 0), abs=1e-8)


@pytest.mark.parametrize("formula", FORMULAS[3:])
def test_draws_of_the_effects_have_the_exact_mean_and_sd(formula):
    case, n, rng = Case(formula), 4000, np.random.default_rng(1)
    mean, covariance, links = case.dense()
    posterior = EffectsPosterior(case.law, case.trials.outcome, case.layout)
    draws = [posterior.draw(case.parameters, rng) for _ in range(n)]
    for effect, link in enumerate(links):
        weights = np.linalg.solve(covariance, link.T).T
        own = np.array([draw[effect] for draw in draws])
        sd = np.sqrt(case.parameters[2][effect] ** 2 - (weights * link).sum(1))
        np.testing.assert_allclose((own.mean(0) - weights @ (case.y - mean)) / sd, 0, atol=4.5 / np.sqrt(n))
        np.testing.assert_allclose(own.std(0) / sd, 1, atol=4.5 / np.sqrt(2 * n))
