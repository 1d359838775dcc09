"""Trial models against other packages, simulated truths and brute force."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from contract_trials import MODELS
from simulated import mean, sd

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.engines.trials.design import DesignArrays
from bayes_rt.workflow.sampling.fits import posterior_of
from bayes_rt.workflow.sampling.geometry import Mirror, find_modes
from bayes_rt.workflow.simulation import Simulator

CROSSED = " ~ x + (x|subj) + (x|item)"


def fitted(model):
    fit = brt.sample(model, random_seed=1)
    assert brt.verdict(fit).converged
    return fit


def test_bernoulli_agrees_with_lme4(reference_data):
    reference = json.loads((reference_data / "verbal_aggression_glmer.json").read_text())
    frame = brt.read_table(reference_data / "verbal_aggression.csv")
    fit = fitted(brt.mixed_model(reference["formula"], frame, family="bernoulli"))
    for name, estimate in reference["estimate"].items():
        assert mean(fit, name.strip("()")) == pytest.approx(estimate, abs=reference["se"][name] / 3)


@pytest.mark.parametrize("family", ["bernoulli", "shifted_lognormal"])
def test_posteriors_agree_with_brms(reference_data, family):
    frame = brt.read_table(reference_data / "gg05_rc.csv")
    frame["x"] = (frame["condition"] == "objgap") - 0.5
    outcome, centre, spread, slope, size = (
        ("qcorrect", 0, 1.5, 0.5, 1) if family == "bernoulli" else ("RT", 6, 0.6, 0.1, 0.5)
    )
    priors = {
        "Intercept": Prior("Normal", mu=centre, sigma=spread),
        "x": Prior("Normal", mu=0, sigma=slope),
        "sd": Prior("HalfNormal", sigma=size),
    }
    names = {"b_Intercept": "Intercept", "b_x": "x", "sd_subj__x": "sd[subj: x]", "sd_item__x": "sd[item: x]"}
    if family != "bernoulli":
        priors |= {"sigma": Prior("HalfNormal", sigma=1), "shift": Prior("Uniform", lower=0, upper=117)}
        names |= {"ndt": "shift", "sigma": "sigma"}
    model = brt.mixed_model(outcome + CROSSED, frame, family=family, time_unit="ms", priors=priors)
    table = brt.population_table(fitted(model))
    reference = json.loads((reference_data / "gg05_rc_brms.json").read_text())[family]["h1"]["posterior"]
    for row in (row for row in reference if row["_row"] in names):
        ours = table.loc[names[row["_row"]]]
        assert ours["mean"] == pytest.approx(row["Estimate"], abs=0.15 * row["Est.Error"])
        assert ours["sd"] == pytest.approx(row["Est.Error"], rel=0.1)


def test_censoring_recovers_the_effect_that_a_deadline_shrinks():
    design = brt.latin_square(subjects=40, items=40, conditions={"x": [-0.5, 0.5]})
    formula, truth = "rt ~ x + (1|subj) + (1|item)", {"Intercept": 6.3, "x": 0.2, "sigma": 0.35, "sd": 0.15}
    frame = brt.simulate(brt.mixed_model(formula, design, time_unit="ms"), truth, random_seed=1)
    limit = frame["rt"].quantile(0.75)
    cut = frame.assign(rt=frame["rt"].clip(upper=limit))
    whole, censored, capped = (
        fitted(brt.mixed_model(formula, trials, time_unit="ms", time_limit=at))
        for trials, at in ((frame, None), (cut, limit), (cut, np.inf))
    )
    assert mean(censored, "x") == pytest.approx(mean(whole, "x"), abs=float(sd(whole, "x")))
    assert mean(capped, "x") < mean(whole, "x") - 2 * sd(whole, "x")


TIMES = {
    "ex-Gaussian": lambda rng, n: rng.normal(400, 40, n) + rng.exponential(150, n),
    "inverse Gaussian": lambda rng, n: 200 + rng.wald(350, 900, n),
    "shifted lognormal": lambda rng, n: 250 + rng.lognormal(5.5, 0.6, n),
}


def guessing_rate(times):
    model = brt.guessing_mixture(pd.DataFrame({"rt": times.round()}), time_unit="ms")
    return brt.guessing_rates(fitted(model))["guessing_rate"].item()


@pytest.mark.parametrize("kind", TIMES)
def test_skew_is_not_guessing_but_fast_guesses_are_found(kind):
    rng = np.random.default_rng(0)
    times = TIMES[kind](rng, 1500)
    assert guessing_rate(times) < 0.05
    times[:225] = rng.lognormal(np.log(200), 0.25, 225)
    assert guessing_rate(rng.permutation(times)) == pytest.approx(0.15, abs=0.03)


def test_no_rate_is_given_where_a_second_state_takes_up_the_shape():
    times = 250 + 300 * np.random.default_rng(0).weibull(1.5, 1500)
    fit = fitted(brt.guessing_mixture(pd.DataFrame({"rt": times.round()}), time_unit="ms"))
    with pytest.warns(brt.DataWarning, match="do not tell guesses from skew"):
        assert np.isnan(brt.guessing_rates(fit)["guessing_rate"].item())
    table = brt.population_table(fit)
    assert table.loc["p_engaged"].isna().all() and "from skew" in table.attrs["note"]


@pytest.mark.parametrize("name", ["mixed_model", "censored", "bernoulli", "joint_model", "shifted mixture"])
def test_predictions_are_the_means_and_medians_of_simulated_new_persons(name):
    simulator, rng, n = Simulator(MODELS[name]()), np.random.default_rng(0), 40_000
    family, data = simulator.recipe.family, simulator.recipe.record.data
    values = simulator(rng).parameters
    values |= {key: 0.4 + 0 * values[key] for key in values if key.endswith("sigma") or key == "sd"}
    if name == "censored":  # a mean is that of a person with the typical sigma
        values["sd"][2] = 0
    row = pd.DataFrame({"x": [0.5], "w": [-1.0]})
    new = data.at(row.loc[[0] * n])
    # Each trial gets a person and an item of its own.
    levels = {"levels": tuple(map(str, range(n))), "codes": np.arange(n)}
    predictors = {
        key: replace(one, groups=tuple(replace(group, **levels) for group in one.groups))
        for key, one in new.predictors.items()
    }
    new = replace(new, predictors=predictors, time_limit=np.inf)
    effects = DesignArrays.of(new).draw_effects(values["sd"], values["corr"], rng)
    trials = family.simulate(new, values | {"effects": effects}, rng)[0].to_frame()
    draws = {key: value[None] for key, value in values.items()}
    for column, predicted in family.predict(data, row, draws, "mean").items():
        assert predicted.item() == pytest.approx(trials[column].mean(), abs=4 * trials[column].sem())
    if family.outcome.is_time:
        median = family.predict(data, row, draws, "median", "average")["rt"].item()
        assert (trials["rt"] < median).mean() == pytest.approx(0.5, abs=2 / np.sqrt(n))


def test_very_precise_trials_put_the_mode_at_the_subjects_differences():
    """From effects of 0, a search ends where sigma takes up all that differs between subjects."""
    formulas = {"time": "rt ~ x + (1|subj)", "accuracy": "acc ~ x + (1|subj)", "time_unit": "ms"}
    design = brt.latin_square(subjects=8, items=16, conditions={"x": [-0.5, 0.5]})
    truth = {"time_Intercept": 6.5, "time_x": 0.1, "sigma": 0.005, "sd": 0.5}
    model = brt.joint_model(
        brt.simulate(brt.joint_model(design, **formulas), truth, random_seed=1), **formulas
    )
    posterior, rng = posterior_of(model), np.random.default_rng(1)
    best = find_modes(posterior, [{}], Mirror.of(posterior, rng), rng)[0]
    assert posterior.variables(best.gaussian.centre[None])["sigma"] == pytest.approx(0.005, rel=0.2)
