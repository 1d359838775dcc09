"""Marginal likelihoods against closed forms, and Bayes factors against published ones."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import real_data
from scipy import integrate, special, stats
from simulated import simulated

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.sampling.fits import posterior_of

Y = np.random.default_rng(0).normal(0.4, 1.3, 12)


def normal_inverse_gamma(y=Y):
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        pm.Normal("y", pm.Normal("mu", 0, 2 * pm.math.sqrt(variance)), pm.math.sqrt(variance), observed=y)
    return model


NORMAL_EXACT = stats.multivariate_t(shape=2 / 3 * (np.eye(12) + 4), df=6).logpdf(Y)


def beta_binomial():
    with pm.Model() as model:
        pm.Binomial("k", 20, pm.Beta("p", 0.7, 2), observed=1)
    return model, stats.betabinom(20, 0.7, 2).logpmf(1)


def lkj_alone():
    with pm.Model() as model:
        pm.LKJCorr("root", n=3, eta=2)
        pm.Dirichlet("shares", np.array([1.0, 2, 3]))
    return model, 0.0


def lkj_in_a_builder():
    """Only the correlation is free, so one-dimensional quadrature of the dense normal gives the answer."""
    design = brt.latin_square(subjects=10, items=4, conditions={"x": [-0.5, 0.5]})
    fixed = {"Intercept": 0, "sigma": 0.5, "sd": 1}
    frame = brt.simulate(
        brt.mixed_model("y ~ (x|subj)", design, family="normal", priors=fixed), {"corr": 0.7}, random_seed=1
    )
    z = np.column_stack([np.ones(40), frame.x])
    same = np.equal.outer(frame.subj.to_numpy(), frame.subj.to_numpy())

    def density(r):
        return (
            stats.multivariate_normal(cov=z @ [[1, r], [r, 1]] @ z.T * same + 0.25 * np.eye(40)).pdf(frame.y)
            * 0.75
            * (1 - r * r)
        )

    return brt.mixed_model("y ~ (x|subj)", frame, family="normal", priors=fixed), np.log(
        integrate.quad(density, -1, 1, epsabs=0)[0]
    )


@pytest.mark.parametrize(
    "make", [lambda: (normal_inverse_gamma(), NORMAL_EXACT), beta_binomial, lkj_alone, lkj_in_a_builder]
)
def test_closed_forms_lie_within_three_errors(make):
    model, exact = make()
    found = brt.marginal_likelihood(model, random_seed=1)
    assert found.reliable
    assert abs(found.log_value - exact) < 3 * found.mcse < 0.1


def test_the_reported_error_is_the_spread_over_seeds():
    found = brt.marginal_likelihood(normal_inverse_gamma(), repetitions=60, random_seed=1)
    assert 1 / 1.5 < np.std(found.repetitions, ddof=1) / (found.mcse * np.sqrt(60)) < 1.5
    assert abs(found.log_value - NORMAL_EXACT) < 3 * found.mcse


def test_it_draws_until_the_error_is_met_or_says_that_it_was_not():
    model = normal_inverse_gamma()
    assert brt.marginal_likelihood(model, draws=200, mcse=0.003, random_seed=1).mcse <= 0.003
    with pytest.warns(brt.ConvergenceWarning, match="raise max_draws"):
        assert not brt.marginal_likelihood(model, mcse=1e-5, max_draws=1000, random_seed=1).reliable


def test_what_has_no_marginal_likelihood_is_refused():
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), observed=Y)
    with pm.Model() as potential:
        pm.Potential("y", -(pm.Normal("mu") ** 2))
    with pm.Model() as ordered:
        pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
    for model, message in ((flat, "improper"), (potential, "Potential"), (ordered, "renormalising")):
        with pytest.raises(ValueError, match=message):
            brt.marginal_likelihood(model)


def test_models_of_different_data_are_refused():
    frame = pd.DataFrame({"rt": np.exp(6 + Y / 4)})
    ms = brt.mixed_model("rt ~ 1", frame, time_unit="ms")
    others = [
        brt.mixed_model("rt ~ 1", frame / 1000, time_unit="s"),
        brt.mixed_model("rt ~ 1", np.log(frame), family="normal"),
        brt.mixed_model("rt ~ 1", frame[1:], time_unit="ms"),
        brt.guessing_mixture(frame.assign(acc=np.arange(12) % 2), time_unit="ms", correct="acc"),
        normal_inverse_gamma(),
    ]
    for other in others:
        with pytest.raises(ValueError, match="not of the same data"):
            brt.bayes_factor(ms, other)


def known_sigma(y, mean):
    return brt.mixed_model(
        "y ~ 1", pd.DataFrame({"y": y}), family="normal", priors={"Intercept": mean, "sigma": 1}
    )


def test_gibsonwu_by_both_routes(reference_data):
    alternative = real_data.gibsonwu(reference_data)
    null = real_data.gibsonwu(reference_data, x=0)
    quick, bridged = (
        brt.bayes_factor(alternative, null, method=method, mcse=0.02, random_seed=1)
        for method in ("auto", "bridge")
    )
    assert (quick.method, bridged.method) == ("conditional", "bridge")
    assert quick.bf10 == pytest.approx(0.96, rel=0.08)
    assert abs(quick.log_bf10 - bridged.log_bf10) < 3 * np.hypot(quick.mcse, bridged.mcse)
    assert brt.marginal_likelihood(alternative, random_seed=1).log_value == pytest.approx(-3782.37, abs=0.1)
    assert brt.marginal_likelihood(null, random_seed=1).log_value == pytest.approx(-3782.33, abs=0.1)


@pytest.mark.parametrize(("width", "published"), [(5, 50.7), (500, 0.57)])
def test_n400(reference_data, width, published):
    model = real_data.n400(reference_data, x=Prior("Normal", mu=0, sigma=width))
    assert brt.bayes_factor(model, {"x": 0}, mcse=0.015, random_seed=1).bf10 == pytest.approx(
        published, rel=0.08
    )


def test_a_factor_near_ten_billion_leaves_the_conditional_route_and_is_right():
    y = 1.75 + np.random.default_rng(1).normal(size=40)

    def evidence(prior_sd):
        def density(sigma):
            return stats.multivariate_normal(cov=sigma**2 * np.eye(40) + prior_sd**2).pdf(
                y
            ) * stats.halfnorm.pdf(sigma, scale=2)

        return np.log(integrate.quad(density, 0.3, 8, epsabs=0, points=[1, 2])[0])

    priors = {"Intercept": Prior("Normal", mu=0, sigma=1), "sigma": Prior("HalfNormal", sigma=2)}
    found = brt.bayes_factor(
        brt.mixed_model("y ~ 1", pd.DataFrame({"y": y}), family="normal", priors=priors),
        {"Intercept": 0},
        random_seed=1,
    )
    assert 1e9 < found.bf10 < 1e13
    assert found.method == "bridge"
    assert abs(found.log_bf10 - (evidence(1) - evidence(0))) < 3 * found.mcse


@pytest.mark.parametrize("method", ["conditional", "bridge"])
def test_a_null_with_nothing_free(method):
    exact = stats.multivariate_normal(cov=np.eye(12) + 4).logpdf(Y) - stats.norm.logpdf(Y).sum()
    found = brt.bayes_factor(
        known_sigma(Y, Prior("Normal", mu=0, sigma=2)), known_sigma(Y, 0), method=method, random_seed=1
    )
    assert found.log_bf10 == pytest.approx(exact, abs=1e-6 + 3 * found.mcse)


def test_both_mirror_modes_count():
    """With only the two loadings free, the marginal likelihood is a sum over a grid that covers both."""
    fixed = {"discrimination": 1, "easiness": 0, "time_intensity": 3, "time_sd": 0.4, "speed_loading": 0.3}
    design = brt.bihm(brt.persons_by_items(persons=60, items=4, time_unit="s"), general="equal", priors=fixed)
    model = brt.bihm(
        simulated(design, 1, general_score_loading=1.2, general_time_loading=-0.3)[0],
        general="equal",
        priors=fixed,
    )
    grid = np.stack(np.meshgrid(np.arange(-4, 4, 0.1), np.arange(-1, 1, 0.025)), -1).reshape(-1, 2)
    exact = special.logsumexp(posterior_of(model).at(grid)[0]) + np.log(0.1 * 0.025)
    found = brt.marginal_likelihood(model, random_seed=1)
    assert abs(found.log_value - exact) < 3 * found.mcse < 0.1


def test_chess_favours_bihm(reference_data):
    data = real_data.chess(reference_data, np.inf)
    found = brt.bayes_factor(brt.bihm(data), brt.hm(data), mcse=0.1, random_seed=1)
    assert found.reliable
    assert found.log_bf10 > 100


def test_the_times_only_mixture_against_one_lognormal():
    """Few trials, so that averaging the likelihood over many draws from the priors gives the answer."""
    rng, n, batches = np.random.default_rng(1), 100_000, 80
    log_times = np.r_[rng.normal(6.5, 0.25, 12), rng.normal(5.4, 0.3, 4)][:, None]

    def normal(mean, sd):
        return np.exp(-0.5 * ((log_times - mean) / sd) ** 2) / sd

    def averages():
        engaged = rng.normal(6.4, 1, n)
        sigmas = rng.lognormal(-0.9, 0.45, (2, n))
        share = rng.beta(8, 2, n)
        guess = 6.4 + special.ndtri(rng.random(n) * special.ndtr(engaged - 6.4))
        both = share * normal(engaged, sigmas[0]) + (1 - share) * normal(guess, sigmas[1])
        return both.prod(0).mean(), normal(rng.normal(6.4, 1.2, n), abs(rng.normal(0, 0.8, n))).prod(0).mean()

    means = np.array([averages() for _ in range(batches)])
    error = np.hypot(*(means.std(0) / means.mean(0))) / np.sqrt(batches)
    frame = pd.DataFrame({"rt": np.exp(log_times[:, 0])})
    models = (
        brt.guessing_mixture(frame, time_unit="ms", family="lognormal"),
        brt.mixed_model("rt ~ 1", frame, time_unit="ms"),
    )
    found = brt.bayes_factor(*models, mcse=0.02, random_seed=1)
    assert abs(found.log_bf10 - np.log(np.divide(*means.mean(0)))) < 3 * np.hypot(found.mcse, error) < 0.11


def test_sensitivity_equals_separate_factors(reference_data):
    vary = {
        "x": [
            Prior("Normal", mu=0, sigma=0.02),
            Prior("Normal", mu=-0.1, sigma=1),
            Prior("Normal", mu=0, sigma=0.1, upper=0),
        ],
        "Intercept": [Prior("Normal", mu=5, sigma=0.1)],
        "sd": [Prior("HalfNormal", sigma=0.4), Prior("HalfNormal", sigma=0.03)],
    }
    table = brt.sensitivity(real_data.gibsonwu(reference_data), null={"x": 0}, vary=vary, random_seed=1)
    assert set(table["method"]) == {"reweighted", "fitted"}
    for row in table.itertuples():
        direct = brt.bayes_factor(
            real_data.gibsonwu(reference_data, x=row.x, Intercept=row.Intercept, sd=row.sd),
            {"x": 0},
            method="bridge",
            random_seed=2,
        )
        assert abs(row.log_bf10 - direct.log_bf10) < 3.5 * np.hypot(row.mcse, direct.mcse)


def test_sensitivity_follows_the_closed_form_from_one_fit():
    widths = np.geomspace(0.01, 100, 11)
    vary = {"Intercept": [Prior("Normal", mu=0, sigma=width) for width in widths]}
    model = known_sigma(Y, Prior("Normal", mu=0, sigma=1))
    table = brt.sensitivity(model, {"Intercept": 0}, vary, random_seed=1)
    exact = [
        stats.multivariate_normal(cov=np.eye(12) + width**2).logpdf(Y) - stats.norm.logpdf(Y).sum()
        for width in widths
    ]
    np.testing.assert_allclose(table["log_bf10"], exact, atol=1e-6)
    assert set(table["method"]) == {"reweighted"}
    with pytest.raises(ValueError, match="'Intercept'"):
        brt.sensitivity(model, {"Intercept": 0}, {"intercept": vary["Intercept"]})
