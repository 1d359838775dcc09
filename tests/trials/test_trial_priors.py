"""Priors of single SDs and correlations, and defaults that do not depend on a predictor's unit or origin."""

import numpy as np
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.models.recipe import recipe_of
from bayes_rt.workflow.sampling.posterior import CompiledModel, Posterior
from bayes_rt.workflow.simulation import Simulator

RNG = np.random.default_rng(0)
DESIGN = brt.latin_square(subjects=8, items=12, conditions={"x": [-0.5, 0.5], "w": [-0.5, 0.5]})
FRAME = DESIGN.frame.assign(
    rt=RNG.lognormal(6, 0.4, 96), acc=RNG.random(96) < 0.7, z=stats.zscore(RNG.normal(size=96))
)


def posterior(formula, frame=FRAME, **options):
    return Posterior(CompiledModel(brt.mixed_model(formula, frame, **options)))


@pytest.mark.parametrize("options", [{"time_unit": "ms"}, {"time_unit": "ms", "sigma": "z"}])
def test_default_priors_give_the_same_posterior_in_any_unit_and_origin(options):
    formula = "rt ~ x * z + (z|subj)"
    usual = posterior(formula, **options)
    moved = posterior(formula, FRAME.assign(z=2000 + 10 * FRAME.z), **options)
    assert {"centred_Intercept", "centred_x", "centred_sd", "centred_corr"} <= set(moved.compiled.names)
    gaps = []
    for point in usual.flatten({"Intercept": 6}) + RNG.normal(0, 0.2, (4, usual.size)):
        values = {name: value[0] for name, value in usual.variables(point[None]).items()}
        scaled = {name: values[name] / 10 for name in ("z", "x:z", "sigma_z") if name in values}
        centred = {f"centred_{name}": value for name, value in values.items()}
        there = moved.flatten(values | centred | scaled | {"centred_sd": values["sd"] / [1, 10]})
        gaps.append(moved(there)[0] - usual(point)[0])
        derived = moved.variables(there[None])
        assert derived["Intercept"][0] == pytest.approx(values["Intercept"] - 200 * values["z"])
        assert derived["sd"][0, 1] == pytest.approx(values["sd"][1] / 10)
    assert np.ptp(gaps) < 1e-5


def test_sampled_effects_are_centred_with_their_predictor():
    usual = posterior("acc ~ z + (z|subj)", family="bernoulli")
    moved = posterior("acc ~ z + (z|subj)", FRAME.assign(z=2000 + FRAME.z), family="bernoulli")
    point = RNG.normal(size=usual.size)
    assert moved(point)[0] == pytest.approx(usual(point)[0], abs=1e-6)
    near, far = (one.variables(point[None]) for one in (usual, moved))
    np.testing.assert_allclose(far["subj_Intercept"], near["subj_Intercept"] - 2000 * near["subj_z"])


def test_a_stated_prior_refers_to_the_predictor_as_given():
    stated = {"Intercept": Prior("Normal", mu=6, sigma=1), "sd[subj: Intercept]": 0.3}
    model = brt.mixed_model("rt ~ z + (z|subj)", FRAME.assign(z=FRAME.z + 9), time_unit="ms", priors=stated)
    assert not [key for key in recipe_of(model).record.priors if key.startswith("centred")]
    simulator = Simulator(model)
    draws = [simulator(RNG).parameters for _ in range(300)]
    assert stats.kstest([draw["coefficients"][0] for draw in draws], stats.norm(6, 1).cdf).pvalue > 1e-3
    assert {draw["sd"][0] for draw in draws} == {0.3}


def test_a_sampled_effect_whose_sd_is_zero_leaves_the_model():
    without = posterior("acc ~ x + (w|subj)", family="bernoulli")
    fixed = posterior("acc ~ x + (w|subj) + (0 + x|subj)", family="bernoulli", priors={"sd[subj: x]": 0})
    point = RNG.normal(size=without.size)
    assert fixed(point)[0] == pytest.approx(without(point)[0])


def test_one_correlation_of_three_is_fixed_and_the_others_keep_their_conditional_prior():
    def draws(priors, count):
        simulator = Simulator(brt.mixed_model("rt ~ (x + w|subj)", DESIGN, time_unit="ms", priors=priors))
        return np.array([simulator(RNG).parameters["corr"] for _ in range(count)])

    ours = draws({"corr[subj: x, w]": 0.6}, 500)
    assert np.allclose(ours[:, 2], 0.6)
    # By rejection: LKJ(2) is proportional to the determinant.
    a, b = RNG.uniform(-1, 1, (2, 20_000))
    kept = RNG.random(20_000) < 1 - a**2 - b**2 - 0.36 + 1.2 * a * b
    for found, exact in ((ours[:, 0], a), (ours[:, 1], b), (ours[:, 0] - ours[:, 1], a - b)):
        assert stats.ks_2samp(found, exact[kept]).pvalue > 1e-3
    with pytest.raises(ValueError, match="share an effect"):
        draws(
            dict.fromkeys(["corr[subj: x, w]", "corr[subj: Intercept, w]", "corr[subj: Intercept, x]"], 0), 1
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "shifted_lognormal", "priors": {"shift": 900}}, "smallest time"),
        ({"family": "shifted_lognormal", "priors": {"shift": Prior("Normal", mu=99, sigma=9)}}, "lower=0"),
        ({"family": "bernoulli", "sigma": "x"}, "no sigma"),
        ({"sigma": "0 + x"}, "no intercept"),
        ({"priors": {"sd[subj: w]": 0}}, r"sd\[subj: Intercept\]"),
    ],
)
def test_faults(options, message):
    with pytest.raises(ValueError, match=message):
        brt.mixed_model("rt ~ x + (1|subj)", FRAME, time_unit="ms", **options)
