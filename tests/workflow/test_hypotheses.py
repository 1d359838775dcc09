"""Interval nulls, nulls about single elements, and what a factor says in words."""

import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.models.prior_listing import prior_table
from bayes_rt.workflow.evidence.nulls import null_model

Y = np.random.default_rng(0).normal(0.4, 1.3, 12)
SQUARE = brt.latin_square(subjects=10, items=4, conditions={"x": [-0.5, 0.5]})


def known_sigma(y=Y, width=2.0):
    priors = {"Intercept": Prior("Normal", mu=0.3, sigma=width), "sigma": 1}
    return brt.mixed_model("y ~ 1", pd.DataFrame({"y": y}), family="normal", priors=priors)


def log_odds(normal, lower, upper):
    outside = np.logaddexp(normal.logcdf(lower), normal.logsf(upper))
    return outside - special.logsumexp([normal.logcdf(upper), normal.logcdf(lower)], b=[1, -1])


def exact_factor(y, width, ends):
    variance = 1 / (len(y) + width**-2)
    posterior = stats.norm(variance * (y.sum() + 0.3 / width**2), variance**0.5)
    return log_odds(posterior, *ends) - log_odds(stats.norm(0.3, width), *ends)


@pytest.mark.parametrize("shift", [0, 20])
@pytest.mark.parametrize("ends", [(-0.1, 0.2), (-math.inf, 0), [-1, 0.5]])
def test_an_interval_of_a_coefficient_is_exact_however_far_out(ends, shift):
    found = brt.bayes_factor(known_sigma(Y + shift), {"Intercept": ends}, random_seed=1)
    assert found.log_bf10 == pytest.approx(exact_factor(Y + shift, 2, ends), abs=1e-4, rel=1e-6)
    assert found.reliable and "inf" not in str(found)


def test_sensitivity_of_an_interval_and_of_a_factor_beyond_floats():
    vary = {"Intercept": [Prior("Normal", mu=0.3, sigma=width) for width in (1, 3)]}
    table = brt.sensitivity(known_sigma(Y + 20), {"Intercept": (-0.1, 0.1)}, vary, random_seed=1)
    np.testing.assert_allclose(table["log_bf10"], [exact_factor(Y + 20, w, (-0.1, 0.1)) for w in (1, 3)])
    assert "inf" not in table.to_string() and (table["bf10"] > 1e308).all()


@pytest.fixture(scope="module")
def one_correlation():
    """A model in which only a correlation is free, and the log of its joint density by the dense normal."""
    design = brt.latin_square(subjects=40, items=4, conditions={"x": [-0.5, 0.5]})
    options = {"family": "normal", "priors": {"Intercept": 0, "sigma": 0.3, "sd": 1}}
    frame = brt.simulate(brt.mixed_model("y ~ (x|subj)", design, **options), {"corr": 0.8}, random_seed=1)
    z, same = np.column_stack([np.ones(160), frame.x]), np.equal.outer(*[frame.subj.to_numpy()] * 2)
    grid = np.linspace(-0.995, 0.995, 200)
    logs = [
        stats.multivariate_normal(cov=z @ [[1, r], [r, 1]] @ z.T * same + 0.09 * np.eye(160)).logpdf(frame.y)
        for r in grid
    ]
    return brt.mixed_model("y ~ (x|subj)", frame, **options), grid, np.array(logs)


@pytest.mark.parametrize(("ends", "method"), [((-1, 0.75), "posterior odds"), ((-math.inf, 0), "bridge")])
def test_an_interval_of_a_correlation_against_quadrature(one_correlation, ends, method):
    model, grid, logs = one_correlation
    prior, inside = 1 - grid**2, grid < ends[1]
    means = [special.logsumexp(logs[side], b=prior[side] / prior[side].sum()) for side in (~inside, inside)]
    found = brt.bayes_factor(model, {"corr[subj: Intercept, x]": ends}, random_seed=1)
    assert found.method == method and found.reliable
    assert abs(found.log_bf10 - (means[0] - means[1])) < 3 * found.mcse + 0.01
    assert "corr[subj: Intercept, x] ~ LKJ(eta=2) restricted" in found.statement


def doubled(priors):
    with pm.Model() as model:
        stated = priors.get("mu", Prior("Normal", mu=0.3, sigma=2))
        mu = model.register_rv(stated.dist(), "mu") if isinstance(stated, Prior) else stated
        pm.Deterministic("twice", 2 * pm.math.ones(()) * mu)
        pm.Normal("y", mu, 1, observed=Y)
    return model


def test_an_interval_of_a_derived_quantity_in_a_model_of_one_s_own():
    found = brt.bayes_factor(doubled({}), {"twice": (-1, 1)}, random_seed=1)
    assert abs(found.log_bf10 - exact_factor(Y, 2, (-0.5, 0.5))) < 3 * found.mcse <= 0.15
    with pytest.warns(brt.ConvergenceWarning, match="far stronger"):
        assert not brt.bayes_factor(doubled({}), {"twice": (-math.inf, -3)}, random_seed=1).reliable


def test_sensitivity_of_a_model_of_one_s_own():
    vary = {"mu": [Prior("Normal", mu=0, sigma=width) for width in (0.2, 5)]}
    table = brt.sensitivity(doubled, {"mu": 0}, vary, random_seed=1)
    exact = [stats.multivariate_normal(cov=np.eye(12) + width**2).logpdf(Y) for width in (0.2, 5)]
    assert (abs(table["log_bf10"] - exact + stats.norm.logpdf(Y).sum()) < 3 * table["mcse"] + 1e-3).all()
    with pytest.raises(ValueError, match="same model as the alternative"):
        brt.sensitivity(lambda priors: doubled({}), {"mu": 0}, vary)
    with pytest.raises(ValueError, match="same model for every prior of 'width'"):
        brt.sensitivity(doubled, {"mu": 0}, vary | {"width": [1, 2]})
    with pytest.raises(ValueError, match=r"build\(priors\)"):
        brt.sensitivity(doubled({}), {"mu": 0}, vary)


def test_a_null_about_one_sd_against_quadrature():
    options = {
        "family": "normal",
        "priors": {"Intercept": 0, "sigma": 0.5, "sd": Prior("HalfNormal", sigma=1)},
    }
    options["priors"] |= {"sd[subj: Intercept]": 0.7}
    frame = brt.simulate(
        brt.mixed_model("y ~ (x||subj)", SQUARE, **options), {"sd": [0.7, 0.8]}, random_seed=1
    )
    same = np.equal.outer(*[frame.subj.to_numpy()] * 2)

    def likelihood(sd):
        covariance = (0.49 + sd**2 * np.outer(frame.x, frame.x)) * same + 0.25 * np.eye(40)
        return stats.multivariate_normal(cov=covariance).pdf(frame.y)

    exact = integrate.quad(lambda sd: likelihood(sd) / likelihood(0) * stats.halfnorm.pdf(sd), 0, 6)[0]
    found = brt.bayes_factor(
        brt.mixed_model("y ~ (x||subj)", frame, **options), {"sd[subj: x]": 0}, random_seed=1
    )
    assert abs(found.log_bf10 - math.log(exact)) < 3 * found.mcse
    assert (found.alternative, found.null) == ("sd[subj: x] ~ HalfNormal(sigma=1)", "sd[subj: x] = 0")


def test_a_factor_states_both_hypotheses_and_the_prior():
    found = brt.bayes_factor(known_sigma(), {"Intercept": 0}, random_seed=1)
    exact = stats.norm.pdf(Y).prod() / stats.multivariate_normal(np.full(12, 0.3), np.eye(12) + 4).pdf(Y)
    assert found.statement == (
        f"In the normal mixed model y ~ 1, the data are {exact:.3g} times as probable under "
        "H0 (Intercept = 0) as under H1 (Intercept ~ Normal(mu=0.3, sigma=2)): "
        f"BF10 = {1 / exact:.3g}, with a Monte Carlo error under 0.1%."
    )
    assert found.statement in repr(found)


@pytest.mark.parametrize(
    ("null", "message"),
    [
        ({}, "changes nothing"),
        ({"x": (1, -1)}, "lower end below"),
        ({"x": (-1, 1), "sigma": 1}, "one at a time"),
        ({"sd": (0, 0.1)}, r"such as 'sd\[subj: Intercept\]'"),
        ({"sigma": (-math.inf, 0)}, "wholly outside"),
        ({"xx": (0, 1)}, "Did you mean 'x'"),
        ({"effect_in_ms[x]": 20}, "give an interval"),
    ],
)
def test_a_null_that_says_nothing_clear_is_refused(null, message):
    formula = "rt ~ x + (x|subj)"
    frame = brt.simulate(brt.mixed_model(formula, SQUARE, time_unit="ms"), {"Intercept": 6}, random_seed=1)
    with pytest.raises(ValueError, match=message):
        brt.bayes_factor(brt.mixed_model(formula, frame, time_unit="ms"), null)


def test_no_effect_in_ms_is_no_coefficient_and_the_priors_can_be_listed():
    model = brt.mixed_model("rt ~ x + (x|subj)", SQUARE, time_unit="ms", priors={"sd[subj: x]": 0.1})
    table = prior_table(null_model(model, {"effect_in_ms[x]": 0}))
    assert table.query("source == 'stated'")["prior"].to_dict() == {"x": 0, "sd[subj: x]": 0.1}
    assert table.loc["corr[subj: Intercept, x]", "prior"] == Prior("LKJ", eta=2)
    assert prior_table(doubled({})).index.tolist() == ["mu"]
