"""A plan simulates from what the user assumed, or stops and says what is wrong with that."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from normal_mean import FITTING, one_mean

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.planning.assumptions import Assumptions, TruthSimulator

NUISANCE = {"Intercept": 6, "sigma": 0.3, "sd": [0.25, 0.05]}


def reading(size, priors, levels=(-0.5, 0.5), **options):
    design = brt.latin_square(subjects=size, items=8, conditions={"x": levels})
    return brt.mixed_model("rt ~ x + (x|subj)", design, priors=priors, **options or {"time_unit": "ms"})


def simulated(build, size, sampling, pilot=None, null=None, truth="H1", count=1):
    assumptions = Assumptions.checked(build, size, sampling, None, pilot, null)
    simulator, rng = TruthSimulator(assumptions.truths(size, truth)), np.random.default_rng(1)
    return [simulator(rng) for _ in range(count)]


@pytest.fixture(scope="module")
def pilot():
    frame = brt.simulate(reading(30, {}), NUISANCE | {"x": 0.1}, random_seed=1)
    model = brt.mixed_model("rt ~ x + (x|subj)", frame, time_unit="ms")
    return brt.sample(model, chains=2, cores=1, random_seed=1)


@pytest.mark.parametrize("levels", [(-0.5, 0.5), (0, 1), (-1, 1)])
def test_an_effect_in_ms_is_the_difference_of_the_medians_under_any_coding(levels):
    def build(size, priors):
        return reading(size, priors, levels)

    (simulation,) = simulated(build, 10, NUISANCE | {"effect_in_ms[x]": 30}, null={"x": 0})
    assert np.diff(np.exp(6 + simulation.truth["x"] * np.array(levels))).item() == pytest.approx(30)


def test_a_difference_in_accuracy_is_that_of_the_simulated_data():
    def build(size, priors):
        return reading(size, priors, family="bernoulli")

    truths = {"effect_in_accuracy[x]": -0.1, "Intercept": 1.5, "sd": [1.5, 0.5], "corr": 0}
    frame = pd.concat(one.data.to_frame() for one in simulated(build, 500, truths, null={"x": 0}, count=10))
    assert frame.groupby("x")["rt"].mean().diff().iloc[-1] == pytest.approx(-0.1, abs=0.012)
    with pytest.raises(ValueError, match="an accuracy is a proportion"):
        simulated(build, 10, truths | {"effect_in_accuracy[x]": 5})


def test_a_pilot_gives_all_but_the_stated_effect_which_keeps_its_distribution(pilot):
    effect = {"effect_in_ms[x]": Prior("Normal", mu=30, sigma=5)}
    truths = pd.DataFrame([one.truth for one in simulated(reading, 10, effect, pilot, {"x": 0}, count=200)])
    effects = np.exp(truths["Intercept"].astype(float)) * 2 * np.sinh(truths["x"].astype(float) / 2)
    assert (effects.mean(), effects.std()) == pytest.approx((30, 5), abs=1.1)
    assert np.isin(truths["sigma"].astype(float), pilot.posterior["sigma"]).all()
    (under_null,) = simulated(reading, 10, effect, pilot, {"effect_in_ms[x]": 0}, "H0")
    assert under_null.parameters["coefficients"][1] == 0
    options = {"null": {"x": 0}, "pilot": pilot, "n_simulations": 2, "cores": 1}
    methods = brt.plan_sample_size(reading, [12], sampling_priors=effect, **options).methods
    for part in ("12 subjects", "30 ms (SD 5 across simulations)", "pilot study with 30 subjects"):
        assert part in methods


def test_a_pilot_gives_the_other_elements_of_a_vector_that_the_null_splits(pilot):
    (simulation,) = simulated(reading, 10, {}, pilot, {"sd[subj: x]": 0}, "H0")
    first, second = simulation.parameters["sd"]
    assert second == 0 and first in pilot.posterior["sd"].values[..., 0]


def test_a_pilot_alone_gives_the_effect_too():
    frame = pd.DataFrame({"y": np.random.default_rng(1).normal(3, 1, 50)})
    fit = brt.sample(brt.mixed_model("y ~ 1", frame, family="normal", priors=FITTING), random_seed=1)
    options = {"fitting_priors": FITTING, "null": {"Intercept": 0}, "cores": 1, "random_seed": 1}
    plan = brt.plan_sample_size(one_mean, [20], sampling_priors=fit, n_simulations=20, **options)
    logs = plan.simulations.groupby("truth")["log_bf10"].mean()
    assert logs["H1"] == pytest.approx(400 / 42 * float(fit.posterior["Intercept"].mean()) ** 2, rel=0.15)
    assert logs["H0"] < 0 and "as in the pilot" in plan.methods


def rasch(items, priors):
    return brt.pcm(brt.persons_by_items(persons=60, items=items), priors=priors)


def test_a_longer_test_repeats_the_pilots_items_and_without_a_pilot_has_ordinary_ones():
    frame = brt.simulate(rasch(3, {}), {"difficulty": [-1, 0, 1], "ability_sd": 1}, random_seed=1)
    fit = brt.sample(
        brt.pcm(brt.Responses.from_wide(frame, scores="item*")), chains=2, cores=1, random_seed=1
    )
    difficulty = simulated(rasch, 6, {}, fit)[0].truth["difficulty"]
    assert (difficulty[::2] == difficulty[1::2]).all() and np.isin(
        difficulty, fit.posterior["difficulty"]
    ).all()
    drawn = [one.truth["difficulty"] for one in simulated(rasch, 30, {"ability_sd": 1}, count=20)]
    assert np.std(drawn) == pytest.approx(1, abs=0.15)


def ignoring(size, priors):
    return reading(size, {})


def overriding(size, priors):
    return reading(size, priors | {"sigma": Prior("HalfNormal", sigma=1)})


def unseeded(size, priors):
    with pm.Model() as model:
        slope = priors["x"] if "x" in priors else pm.Normal("x")
        pm.Normal("y", slope * np.random.default_rng().normal(size=size), observed=np.ones(size))
    return model


def treatment_coded(size, priors):
    return reading(size, priors, (0, 1))


EXPECTED = NUISANCE | {"x": 0.1}
WIDE = {"x": Prior("Normal", mu=0, sigma=50)}


@pytest.mark.parametrize(
    ("build", "changes", "message"),
    [
        (ignoring, {}, "same model whatever priors says of 'x'"),
        (overriding, {}, "same model whatever priors says of 'sigma'"),
        (unseeded, {"sampling_priors": {"x": 1}}, "fixed seed"),
        (reading, {"fitting_priors": {"x": 0}}, "compared with itself"),
        (reading, {"sampling_priors": EXPECTED | {"x": 30}}, r"another unit.*effect_in_ms\[TERM\]"),
        (reading, {"sampling_priors": EXPECTED | {"x": Prior("Normal", mu=30, sigma=5)}}, "another unit"),
        (reading, {"sampling_priors": EXPECTED | {"sigma": 120}}, "sigma reach 120"),
        (reading, {"sampling_priors": EXPECTED | {"Intercept": 400}}, "Intercept reach 400"),
        (reading, {"sampling_priors": EXPECTED | {"Intercept": -0.9}}, "simulated times run from"),
        (reading, {"sampling_priors": EXPECTED | {"x": 30}, "fitting_priors": WIDE}, "simulated times"),
        (reading, {"sampling_priors": {"x": 0.1}}, "depends on 'sigma', 'sd'"),
        (
            reading,
            {
                "sampling_priors": {"x": 0.1, "sigma": 0.3},
                "fitting_priors": {"sd": Prior("HalfNormal", sigma=1)},
            },
            "depends on 'sd'",
        ),
        (reading, {"sampling_priors": NUISANCE}, "depends on 'x'"),
        (
            reading,
            {"sampling_priors": {"effect_in_ms[x]": 30, "sigma": 0.3, "sd": 0.1}},
            "depends on 'Intercept'",
        ),
        (reading, {"sampling_priors": EXPECTED | {"x": 0}}, "at its null value"),
        (reading, {"sampling_priors": EXPECTED | {"effect_in_ms[x]": 30}}, "both x and"),
        (reading, {"sampling_priors": NUISANCE | {"effect_in_s[x]": 0.03}}, r"mean 'effect_in_ms\[x\]'"),
        (reading, {"null": {"x": (-0.1, 0.1)}}, "point null"),
        (reading, {"sizes": None, "between": (40, 20)}, "a higher one"),
    ],
)
def test_assumptions_that_would_mislead_are_refused(build, changes, message):
    with pytest.raises(ValueError, match=message):
        brt.plan_sample_size(
            build, **{"sizes": [10], "null": {"x": 0}, "sampling_priors": EXPECTED} | changes
        )


def test_a_pilot_on_another_scale_is_refused(pilot):
    with pytest.raises(ValueError, match=r"coded as \[-0.5, 0.5\] in the pilot"):
        simulated(treatment_coded, 10, {}, pilot)
    with pytest.raises(ValueError, match="family is 'lognormal'"):
        simulated(lambda size, priors: reading(size, priors, family="bernoulli"), 10, {}, pilot)


def test_a_large_effect_under_a_narrow_prior_is_a_fair_question():
    narrow = {"x": Prior("Normal", mu=0, sigma=0.01)}
    assumptions = Assumptions.checked(reading, 10, EXPECTED | {"x": 0.9}, narrow, None, {"x": 0})
    assert TruthSimulator(assumptions.truths(10))(np.random.default_rng(1)).truth["x"] == 0.9
