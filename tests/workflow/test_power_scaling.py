import math

import arviz as az
import numpy as np
import pymc as pm
import pytest
from joint_data import joint_data
from scipy import stats

import bayes_rt as brt


def normal_mean(prior_mean, prior_sd, n):
    """A model, exact draws of its posterior, and the first-order shift of the mean in closed form."""
    rng = np.random.default_rng(1)
    y = rng.normal(size=n)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", prior_mean, prior_sd), observed=y)
    sd = (n + prior_sd**-2) ** -0.5
    centre = (y.sum() + prior_mean / prior_sd**2) * sd**2
    draws = rng.normal(centre, sd, (4, 1000))
    groups = {
        "posterior": {"mean": draws},
        "log_prior": {"mean": stats.norm.logpdf(draws, prior_mean, prior_sd)},
        "log_likelihood": {"y": stats.norm.logpdf(y, draws[..., None])},
    }
    return model, az.from_dict(groups), math.log(2) * (prior_mean - centre) * sd / prior_sd**2


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
@pytest.mark.parametrize(
    ("arguments", "diagnosis"),
    [((0, 10, 100), ""), ((3, 0.3, 30), "prior and data both matter"), ((0, 0.02, 3), "prior decides")],
)
def test_a_normal_mean_matches_scipy_densities_and_the_closed_form(arguments, diagnosis, caplog):
    model, fit, shift = normal_mean(*arguments)
    result = brt.prior_sensitivity(fit, model=model)
    row = result.table.loc["mean"]
    assert not caplog.records
    assert row["diagnosis"] == diagnosis and result.passed == (not diagnosis)
    assert row["shift"] == pytest.approx(shift, rel=0.05, abs=0.05)
    expected = az.psense_summary(fit).iloc[0]
    assert [row["prior"], row["likelihood"]] == pytest.approx(
        [expected["prior"], expected["likelihood"]], abs=2e-3
    )


def test_a_loaded_hm_scales_top_level_priors_and_names_the_one_at_fault(tmp_path):
    wrong = {"speed_sd": brt.Prior("LogNormal", mu=0, sigma=0.1)}
    model = brt.hm(joint_data(100, 4, 1, general=False), priors=wrong)
    brt.save(brt.sample(model, random_seed=1), tmp_path / "fit.nc")
    fit = brt.load(tmp_path / "fit.nc")
    result = brt.prior_sensitivity(fit)
    assert {rv.name for rv in model.free_RVs} - set(result.scaled) == {"easiness", "time_intensity"}
    assert result.table["prior"].idxmax() == "speed_sd" == result.table.loc["speed_sd", "most_sensitive_to"]
    assert result.findings[0].startswith("'speed_sd'") and result.findings[0] in repr(result)
    assert brt.prior_sensitivity(fit, priors=["item_corr"]).table.loc["speed_sd", "diagnosis"] == ""
    with pytest.raises(ValueError, match="Did you mean 'speed_sd'"):
        brt.prior_sensitivity(fit, priors=["speedsd"])


def test_a_mixture_s_person_effects_are_neither_scaled_nor_counted_as_parameters():
    options = {"time_unit": "ms", "correct": "acc", "engaged": "(1|subj)"}
    design = brt.latin_square(subjects=8, items=100, conditions={"x": [-0.5, 0.5]})
    values = {"engaged_Intercept": 6.5, "guess_Intercept": 5, "engaged_sigma": 0.3, "guess_sigma": 0.3}
    values |= {"p_engaged": 0.7, "sd": 0.2, "shift": 200}
    trials = brt.simulate(brt.guessing_mixture(design, **options), values, random_seed=1)
    fit = brt.sample(brt.guessing_mixture(trials, **options), random_seed=1)
    result = brt.prior_sensitivity(fit)
    assert set(result.scaled) == {*values, "p_correct"} and len(result.table) == 10  # with two medians
    assert brt.posterior_check(fit, random_seed=1).passed
    row = brt.compare({"mixture": fit}).iloc[0]
    assert "do not apply" in row["note"] and math.isnan(row["AIC"]) and row["unit"] == "trial"


def test_the_offsets_of_a_non_centred_hierarchy_are_part_of_the_model():
    rng, groups = np.random.default_rng(1), np.arange(40) % 8
    with pm.Model() as model:
        effects = pm.Normal("offsets", shape=8)[groups] * pm.HalfNormal("tau")
        linear = rng.normal(size=(40, 2)) @ pm.Normal("slopes", shape=2)
        pm.Normal("y", effects + linear, 1, observed=rng.normal(size=40))
    fit = brt.sample(model, draws=200, cores=1, random_seed=1)
    assert brt.prior_sensitivity(fit, model=model).scaled == ("tau", "slopes")
