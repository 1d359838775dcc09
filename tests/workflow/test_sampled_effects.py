"""Marginal likelihoods of models whose group effects are sampled, against brute force and brms."""

import json

import numpy as np
import pandas as pd
import pytest
from gg05 import CROSSED, gg05_rc
from scipy import linalg, special, stats

import bayes_rt as brt
from bayes_rt import Prior


def averaged(log_likelihood, batches=40):
    """The log of the mean likelihood over draws from the priors, and its error."""
    logs = np.array(
        [special.logsumexp(values := log_likelihood()) - np.log(len(values)) for _ in range(batches)]
    )
    means = np.exp(logs - logs.max())
    return logs.max() + np.log(means.mean()), means.std() / means.mean() / np.sqrt(batches)


def tiny(rng):
    frame = pd.DataFrame({"subj": np.repeat(np.arange(4), 3), "item": np.tile(np.arange(3), 4)})
    return frame.assign(
        x=(frame.subj + frame["item"]) % 2 - 0.5,
        acc=1 * (rng.random(12) < 0.7),
        rt=rng.lognormal(6.2, 0.4, 12),
    )


def test_a_crossed_logistic_model_against_the_mean_likelihood_under_its_priors():
    rng, n = np.random.default_rng(1), 20_000
    frame = tiny(rng)
    priors = {
        "Intercept": Prior("Normal", mu=0, sigma=1.5),
        "x": Prior("Cauchy", alpha=0, beta=0.5),
        "sd": Prior("HalfNormal", sigma=1),
    }
    x, subj, item = (frame[name].to_numpy() for name in ("x", "subj", "item"))

    def log_likelihood():
        sd, corr, z = (
            abs(rng.normal(size=(3, n, 1))),
            2 * rng.beta(2, 2, (n, 1)) - 1,
            rng.normal(size=(3, n, 4)),
        )
        slopes = sd[1] * (corr * z[0] + np.sqrt(1 - corr**2) * z[1]) + 0.5 * rng.standard_cauchy((n, 1))
        eta = (
            rng.normal(0, 1.5, (n, 1))
            + (sd[0] * z[0])[:, subj]
            + slopes[:, subj] * x
            + (sd[2] * z[2])[:, item]
        )
        return special.log_expit((2 * frame["acc"].to_numpy() - 1) * eta).sum(1)

    model = brt.mixed_model("acc ~ x + (x|subj) + (1|item)", frame, family="bernoulli", priors=priors)
    found, (exact, error) = brt.marginal_likelihood(model, mcse=0.01, random_seed=1), averaged(log_likelihood)
    assert found.method == "importance" and found.reliable
    assert abs(found.log_value - exact) < 3 * np.hypot(found.mcse, error) < 0.04


def test_a_censored_joint_model_against_the_same():
    rng, n = np.random.default_rng(2), 20_000
    frame = tiny(rng).assign(rt=lambda trials: trials["rt"].clip(upper=650))
    priors = {
        "time_Intercept": Prior("Normal", mu=6, sigma=0.4),
        "accuracy_Intercept": Prior("Normal", mu=0, sigma=1),
        "sigma": Prior("HalfNormal", sigma=0.6),
        "shift": Prior("HalfNormal", sigma=150),
        "sd": [0.2, 1.0],
    }
    rt, acc, subj = (frame[name].to_numpy() for name in ("rt", "acc", "subj"))

    def log_likelihood():
        corr, z = 2 * rng.beta(2, 2, (n, 1)) - 1, rng.normal(size=(2, n, 4))
        time = rng.normal(6, 0.4, (n, 1)) + 0.2 * z[0][:, subj]
        right = rng.normal(0, 1, (n, 1)) + (corr * z[0] + np.sqrt(1 - corr**2) * z[1])[:, subj]
        law = stats.lognorm(abs(rng.normal(0, 0.6, (n, 1))), abs(rng.normal(0, 150, (n, 1))), np.exp(time))
        return np.where(
            rt < 650, law.logpdf(rt) + special.log_expit((2 * acc - 1) * right), law.logsf(rt)
        ).sum(1)

    formulas = {"time": "rt ~ (1|subj)", "accuracy": "acc ~ (1|subj)", "family": "shifted_lognormal"}
    model = brt.joint_model(frame, **formulas, time_unit="ms", time_limit=650, priors=priors)
    found, (exact, error) = (
        brt.marginal_likelihood(model, mcse=0.015, random_seed=1),
        averaged(log_likelihood),
    )
    assert (rt == 650).any() and found.method == "importance"
    assert abs(found.log_value - exact) < 3 * np.hypot(found.mcse, error) < 0.07


def brms_factors(reference_data, family):
    return json.loads((reference_data / "gg05_rc_brms.json").read_text())[family]["bf10"]


def test_the_bernoulli_factor_of_gg05_agrees_with_brms(reference_data):
    logs = np.log(brms_factors(reference_data, "bernoulli"))
    found = brt.bayes_factor(gg05_rc(reference_data, "bernoulli"), {"x": 0}, mcse=0.015, random_seed=1)
    assert found.method == "importance" and found.reliable
    assert abs(found.log_bf10 - logs.mean()) < 3 * np.hypot(found.mcse, logs.std(ddof=1))


def test_the_shifted_lognormal_factor_of_gg05(reference_data):
    """The study test below gives a log of 0.980 +- 0.005. brms's bridges, of one fit, are 4% lower."""
    found = brt.bayes_factor(
        gg05_rc(reference_data, "shifted_lognormal"), {"x": 0}, mcse=0.015, random_seed=1
    )
    assert found.method == "conditional" and found.reliable
    assert abs(found.log_bf10 - 0.980) < 3 * np.hypot(found.mcse, 0.005)
    assert found.bf10 == pytest.approx(np.mean(brms_factors(reference_data, "shifted_lognormal")), rel=0.08)


@pytest.mark.parametrize(("family", "misfits"), [("lognormal", True), ("shifted_lognormal", False)])
def test_a_shift_mends_the_overall_shape_of_gg05(reference_data, family, misfits):
    """One subject's slowest times stay on the edge of the check even with the shift."""
    trials = gg05_rc(reference_data, "shifted_lognormal").recipe.record.data.to_frame()
    fit = brt.sample(brt.mixed_model("RT" + CROSSED, trials, family=family, time_unit="ms"), random_seed=1)
    table = brt.posterior_check(fit, n_simulations=1000, random_seed=1).table
    assert table.query("by != 'subj'")["misfit"].any() == misfits


def test_the_error_is_the_spread_over_seeds_and_other_nulls_are_consistent():
    design = brt.latin_square(subjects=12, items=12, conditions={"x": [-0.5, 0.5]})
    formula, truth = "acc ~ x + (x|subj)", {"Intercept": 1, "x": 1, "sd": [1, 0.5]}
    trials = brt.simulate(brt.mixed_model(formula, design, family="bernoulli"), truth, random_seed=1)
    model = brt.mixed_model(formula, trials, family="bernoulli")
    found = brt.marginal_likelihood(model, repetitions=30, random_seed=1)
    assert 1 / 1.5 < np.std(found.repetitions, ddof=1) / (found.mcse * np.sqrt(30)) < 1.5
    # A narrow interval is as good as a point.
    point, narrow = (brt.bayes_factor(model, {"x": null}, random_seed=1) for null in (0, (-0.01, 0.01)))
    assert narrow.method == "importance"
    assert abs(point.log_bf10 - narrow.log_bf10) < 3 * np.hypot(point.mcse, narrow.mcse)
    table = brt.sensitivity(
        model,
        {"x": 0},
        {"x": [model.recipe.record.priors["x"], Prior("Normal", mu=0, sigma=100)]},
        random_seed=2,
    )
    assert abs(table["log_bf10"][0] - point.log_bf10) < 3 * np.hypot(point.mcse, table["mcse"][0])
    assert table["log_bf10"][1] < point.log_bf10 - 3
    without = brt.mixed_model(
        "acc ~ x + (1|subj)", trials, family="bernoulli", priors={"sd": Prior("HalfNormal", sigma=1)}
    )
    fixed, dropped = (brt.bayes_factor(model, null, random_seed=3) for null in ({"sd[subj: x]": 0}, without))
    assert abs(fixed.log_bf10 - dropped.log_bf10) < 3 * np.hypot(fixed.mcse, dropped.mcse)


@pytest.mark.study
def test_the_shifted_lognormal_factor_of_gg05_against_dense_algebra(reference_data):
    """Importance sampling of the other 8 parameters, with coefficients and effects as one dense normal."""
    model, rng, n = gg05_rc(reference_data, "shifted_lognormal"), np.random.default_rng(1), 15_000
    trials, fit = model.recipe.record.data.to_frame(), brt.sample(model, cores=1, random_seed=1)
    names = ("sd", "sigma", "corr", "shift")
    draws = np.hstack(
        [fit["posterior"][name].values.reshape(fit["posterior"]["sigma"].size, -1) for name in names]
    )
    proposal = stats.multivariate_t(draws.mean(0), 1.1 * np.cov(draws.T), df=10, seed=rng)
    points = proposal.rvs(n)
    sd, sigma, corr, shift = np.split(points, [4, 5, 7], axis=1)
    priors = [
        stats.halfnorm(0, 0.5).logpdf(sd),
        stats.halfnorm.logpdf(sigma),
        stats.beta(2, 2, -1, 2).logpdf(corr),
    ]
    logs = np.hstack([*priors, stats.uniform(0, 117).logpdf(shift)]).sum(1) - proposal.logpdf(points)
    x = trials["x"].to_numpy()[:, None]
    subj, item = (pd.get_dummies(trials[name]).to_numpy(float) for name in ("subj", "item"))
    design = np.hstack([subj, subj * x, item, item * x, x**0, x])
    gram, both = design.T @ design, np.full((n, 2), -np.inf)
    for k in np.flatnonzero(np.isfinite(logs)):
        blocks = [
            np.kron([[a, 0], [b * r, b * np.sqrt(1 - r * r)]], np.eye(size))
            for a, b, r, size in zip(sd[k, ::2], sd[k, 1::2], corr[k], (42, 16), strict=True)
        ]
        root, y = linalg.block_diag(*blocks, 0.6, 0.1) / sigma[k], np.log(trials["RT"].to_numpy() - shift[k])
        lower, residuals = np.linalg.cholesky(np.eye(118) + root.T @ gram @ root), (y - 6) / sigma[k]
        # The slope comes last, so the null is the same sum without its term.
        terms = 0.5 * linalg.solve_triangular(lower, root.T @ (residuals @ design), lower=True) ** 2 - np.log(
            lower.diagonal()
        )
        both[k] = (
            logs[k] + (stats.norm.logpdf(residuals) - np.log(sigma[k]) - y).sum() + terms.cumsum()[[-1, -2]]
        )
    exact, weights = special.logsumexp(both, axis=0) - np.log(n), special.softmax(both, axis=0) * n
    error = np.diff(weights).std() / np.sqrt(n)
    found = brt.bayes_factor(model, {"x": 0}, mcse=0.005, cores=1, random_seed=1)
    print(
        f"Dense: log marginal likelihoods {exact}, log BF10 {exact[0] - exact[1]:.3f} +- {error:.3f}. {found}"
    )
    assert abs(found.log_bf10 - (exact[0] - exact[1])) < 3 * np.hypot(found.mcse, error) < 0.04
