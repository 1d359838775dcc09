import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.backend.numpy_program import Program
from bayes_rt.priors import merge_priors


@given(st.floats(-50, 50), st.floats(0.01, 50), st.booleans())
def test_a_prior_is_a_value_that_survives_a_dict(mu, sigma, truncated):
    prior = Prior("Normal", sigma=sigma, mu=[mu, 1], **({"lower": mu} if truncated else {}))
    again = Prior.from_dict(prior.to_dict())
    assert again == prior
    assert hash(again) == hash(prior)
    assert prior != Prior("Normal", mu=[mu, 1], sigma=2 * sigma)


@pytest.mark.parametrize(
    "prior",
    [
        Prior("Normal", mu=0.5, sigma=0.2, lower=0.4),
        Prior("Cauchy", alpha=0, beta=1, lower=0),
        Prior("StudentT", nu=3, sigma=1, upper=0),
        Prior("Gamma", alpha=2, beta=1, upper=3),
        Prior("LKJ", eta=2.5),
        Prior("Uniform", lower=-1, upper=0.5),
    ],
    ids=repr,
)
def test_a_prior_integrates_to_one_over_its_support(prior):
    ends = np.arctan(prior.support)
    angles = ends[0] + (np.arange(4000) + 0.5) * np.ptp(ends) / 4000
    assert integrate.trapezoid(
        np.exp(prior.log_density(np.tan(angles))) / np.cos(angles) ** 2, angles
    ) == pytest.approx(1, abs=1e-3)


def test_lkj_is_a_scaled_beta():
    values = np.linspace(-0.9, 0.9, 7)
    np.testing.assert_allclose(
        Prior("LKJ", eta=4).log_density(values), stats.beta(4, 4, loc=-1, scale=2).logpdf(values)
    )


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("Normall", {}, "'Normal'"),
        ("Normal", {"mu": 0, "sigam": 1}, "'sigma'"),
        ("Normal", {"sigma": 0}, "sigma > 0"),
        ("Normal", {"mu": float("nan")}, "finite"),
        ("Normal", {"mu": "1"}, "finite number"),
        ("Normal", {"lower": 2, "upper": 1}, "lower must be below"),
        ("Flat", {}, "improper"),
        ("LKJ", {}, "eta"),
        ("LKJ", {"eta": 2, "lower": 0}, "lower"),
    ],
)
def test_a_bad_prior_is_refused_when_made(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        Prior(name, **parameters)


def test_overrides_replace_defaults_by_name():
    defaults = {"a": Prior("Normal"), "b": Prior("Normal"), "optional": None}
    assert merge_priors(defaults, {"b": np.int64(2)}) == {"a": Prior("Normal"), "b": 2.0}
    with pytest.raises(ValueError, match="finite number"):
        merge_priors(defaults, {"a": "Normal(0, 1)"})


def test_default_time_priors_shift_with_the_unit():
    seconds, milliseconds = (
        brt.default_priors("hm", time_unit=unit)["item_mean"].parameters["mu"] for unit in ("s", "ms")
    )
    np.testing.assert_allclose(np.subtract(milliseconds, seconds), [0, np.log(1000)])


@pytest.mark.parametrize(
    ("prior", "whole"),
    [
        (Prior("SkewNormal", alpha=3, mu=0.1, sigma=2, lower=-0.2, upper=3), stats.skewnorm(3, 0.1, 2)),
        (Prior("SkewNormal", alpha=-2, mu=1, sigma=1, lower=0), stats.skewnorm(-2, 1, 1)),
        (Prior("HalfStudentT", nu=3, sigma=2, upper=2), stats.t(3, 0, 2)),
        (Prior("HalfStudentT", nu=3, sigma=2, lower=0.5), stats.t(3, 0, 2)),
        (Prior("Cauchy", alpha=0, beta=2, lower=0), stats.cauchy(0, 2)),
    ],
)
def test_truncated_families_have_their_density_and_draws(prior, whole):
    low, high = whole.cdf(prior.support)
    assert prior.log_density(1.0) == pytest.approx(whole.logpdf(1.0) - np.log(high - low))
    with pm.Model() as model:
        model.register_rv(prior.dist(), "x")
    drawn = Program([prior.dist(shape=(2000,))])({}, np.random.default_rng(1))[0]
    for draws in (drawn, brt.sample(model, random_seed=1).posterior["x"].values.ravel()[::4]):
        assert stats.kstest((whole.cdf(draws) - low) / (high - low), "uniform").pvalue > 0.001
