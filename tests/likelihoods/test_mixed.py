"""The mixed model's kernel against the dense multivariate normal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayes_rt.backend.kernels import evaluate
from bayes_rt.data import read_trials
from bayes_rt.engines.trials import mixed, templates
from bayes_rt.engines.trials.design import DesignArrays
from bayes_rt.engines.trials.mixed_kernel import mixed as kernel
from bayes_rt.models.trial_family import trial_likelihood

FORMULAS = [
    "x",
    "x + (1|subj)",
    "0 + x + (0 + x|item)",
    "x + (x|subj) + (x|item)",
    "x * w + (1|item) + (x + w|subj)",
    "x + w + (x + w|item) + (x||subj)",
    "x + (x|lab) + (x|subj) + (1|item)",
]


class Case:
    def __init__(self, formula, seed=0, family="normal", sigma=None, n=70):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {"subj": rng.integers(9, size=n), "item": rng.integers(4, size=n), "w": rng.normal(size=n)}
        )
        if seed % 2:  # a Latin square, whose subjects share two templates
            frame = frame.assign(subj=np.arange(n) // 7, item=np.arange(n) % 7, w=np.arange(n) % 7 / 3)
        frame = frame.assign(x=(frame.subj + frame.item) % 2 - 0.5, y=0.4 + rng.lognormal(1, 0.6, n))
        frame["lab"] = np.arange(n) % 3
        formulas = {"mean": formula} | ({"sigma": sigma} if sigma else {})
        self.trials = read_trials(frame, outcome="y", formulas=formulas, is_time=False)
        self.design = DesignArrays.of(self.trials)
        self.likelihood = trial_likelihood({"family": family}, self.trials)
        self.values = {
            "coefficients": rng.normal(0, 0.5, self.design.predictors.shape[1]),
            "sigma": 0.8,
            "shift": 0.3 * (family == "shifted_lognormal"),
            "sd": rng.uniform(0.1, 1.5, self.design.group_predictors.shape[1]),
            "corr": rng.uniform(-0.45, 0.45, len(self.design.group_pairs)),
        }
        y = self.trials.outcome
        self.y = y if family == "normal" else np.log(y - self.values["shift"])
        self.jacobian = 0 * y if family == "normal" else -self.y

    def dense(self):
        """The outcomes' mean and covariance, and the covariance of each effect with the outcomes."""
        sd, coefficients, x = (
            self.values["sd"],
            self.values["coefficients"],
            self.trials.predictors["mean"].matrix,
        )
        matrix = np.eye(len(sd))
        for (a, b), value in zip(self.design.group_pairs, self.values["corr"], strict=True):
            matrix[a, b] = matrix[b, a] = value
        sigma = np.full(len(x), self.values["sigma"])
        if "sigma" in self.trials.predictors:
            sigma *= np.exp(self.trials.predictors["sigma"].matrix @ coefficients[x.shape[1] :])
        between, covariance, first, links = matrix * np.outer(sd, sd), np.diag(sigma**2), 0, []
        for group in self.trials.predictors["mean"].groups:
            block = between[first : first + len(group.terms), first : first + len(group.terms)]
            covariance += (group.matrix @ block @ group.matrix.T) * np.equal.outer(group.codes, group.codes)
            links += [
                np.equal.outer(np.arange(len(group.levels)), group.codes) * (group.matrix @ row)
                for row in block
            ]
            first += len(group.terms)
        return x @ coefficients[: x.shape[1]], covariance, links

    def check_density(self):
        mean, covariance, _ = self.dense()
        packed = mixed._packed(self.likelihood, True, self.trials.outcome, *self.design)
        point = np.hstack(list(self.values.values()))
        density, gradient = evaluate(kernel.address, point, packed)
        exact = stats.multivariate_normal(mean, covariance).logpdf(self.y) + self.jacobian.sum()
        assert density == pytest.approx(exact, abs=1e-7)
        differences = np.array(
            [
                evaluate(kernel.address, point + step, packed)[0]
                - evaluate(kernel.address, point - step, packed)[0]
                for step in 1e-6 * np.eye(len(point))
            ]
        )
        free = point != 0
        np.testing.assert_allclose(gradient[free], differences[free] / 2e-6, rtol=1e-5, atol=1e-5)

    def posterior(self):
        return mixed.EffectsPosterior(self.likelihood, self.trials.outcome, self.design)


cases = st.builds(
    Case,
    st.sampled_from(FORMULAS),
    st.integers(0, 1000),
    st.sampled_from(["normal", "lognormal", "shifted_lognormal"]),
    st.sampled_from([None, "x + w"]),
)


@given(cases)
def test_density_equals_the_dense_normal_and_its_gradient_finite_differences(case):
    case.check_density()


@pytest.mark.parametrize("way", [templates._completed, np.zeros_like])
@pytest.mark.parametrize("formula", FORMULAS[3:])
def test_templates_with_deviations_give_the_same_density(monkeypatch, formula, way):
    case = Case(formula, seed=1)
    kept = np.random.default_rng(0).random(70) < 0.85
    case.trials, case.y, case.jacobian = case.trials.take(kept), case.y[kept], case.jacobian[kept]
    case.design = DesignArrays.of(case.trials)
    monkeypatch.setattr(templates, "_cost", lambda cross, shared: not np.array_equal(shared, way(cross)))
    case.check_density()


def test_a_latin_square_with_gaps_has_one_template_for_each_list():
    rng = np.random.default_rng(0)
    lists = rng.choice([-1.0, 1.0], (2, 2, 200))
    cross = lists[np.arange(300) % 2] * (rng.random((300, 1, 200)) < 0.9)
    shared, (template, *_) = templates.share_templates(cross, True)
    np.testing.assert_array_equal(shared.swapaxes(0, 1), lists)
    np.testing.assert_array_equal(template, np.arange(300) % 2)


def test_an_sd_of_zero_is_the_model_without_that_effect():
    case = Case("x + (x|subj) + (x|item)")
    case.values["sd"][[1, 2]] = 0
    case.check_density()


@given(cases)
def test_pointwise_likelihood_is_each_trial_given_the_others(case):
    mean, covariance, _ = case.dense()
    ours = case.posterior().log_likelihood(case.values)
    whole = stats.multivariate_normal(mean, covariance).logpdf(case.y)
    for trial in (0, 33):
        rest = np.arange(len(mean)) != trial
        exact = whole - stats.multivariate_normal(mean[rest], covariance[rest][:, rest]).logpdf(case.y[rest])
        assert ours[trial] == pytest.approx(exact + case.jacobian[trial], abs=1e-7)


@pytest.mark.parametrize(("formula", "sigma"), list(zip(FORMULAS[3:], [None, None, "x", None], strict=True)))
def test_draws_of_the_effects_have_the_exact_mean_and_sd(formula, sigma):
    case, n, rng = Case(formula, sigma=sigma), 4000, np.random.default_rng(1)
    mean, covariance, links = case.dense()
    posterior = case.posterior()
    draws = np.array([posterior.draw(case.values, rng) for _ in range(n)])
    for term, (link, drawn) in enumerate(
        zip(links, np.split(draws, case.design.term_starts[1:-1], 1), strict=True)
    ):
        weights = np.linalg.solve(covariance, link.T).T
        sd = np.sqrt(case.values["sd"][term] ** 2 - (weights * link).sum(1))
        np.testing.assert_allclose((drawn.mean(0) - weights @ (case.y - mean)) / sd, 0, atol=4.5 / np.sqrt(n))
        np.testing.assert_allclose(drawn.std(0) / sd, 1, atol=4.5 / np.sqrt(2 * n))
