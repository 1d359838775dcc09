"""Calibration passes for a right posterior and fails for a wrong one."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.evidence.estimation import Hypothesis
from bayes_rt.workflow.studies.uniformity import ecdf_counts, simultaneous_band, uniformity_p_value

HERE = {"cores": 1, "random_seed": 1}


def normal_mean(prior_sd=1.0, noise=1.0):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, pm.Data("prior_sd", prior_sd))
        pm.Deterministic("positive", 1.0 * (mu > 0))  # its ranks are nearly all ties
        pm.Normal("y", mu, pm.Data("noise", noise), observed=np.zeros(4))
    return model


def test_p_values_of_uniform_ranks_are_uniform_and_the_band_agrees():
    ranks = np.random.default_rng(1).integers(100, size=(1000, 200))
    p_values = np.array([uniformity_p_value(row, 100) for row in ranks])
    assert stats.kstest(p_values, "uniform").statistic < 0.06
    low, high = simultaneous_band(200, 100, 0.05)
    outside = np.array(
        [((counts < low) | (counts > high)).any() for counts in (ecdf_counts(row, 100) for row in ranks)]
    )
    assert (outside == (p_values < 0.05)).mean() > 0.99
    assert uniformity_p_value(np.zeros(200, int), 100) < 1e-100


def test_a_users_model_passes_and_recovers_at_the_known_rate():
    result = brt.calibrate(normal_mean(), 300, **HERE)
    assert result.passed
    assert list(result.table.index) == ["mu", "positive", "log_likelihood"]
    row = result.recovery.loc["mu"]
    assert abs(row["mse"] - 0.2) < 3 * row["mse_mcse"]
    assert abs(row["coverage"] - 0.89) < 3 * row["coverage_mcse"]


def test_a_few_simulations_can_show_a_fault_but_not_that_there_is_none():
    small = brt.calibrate(normal_mean(), 8, **HERE)
    assert (small.passed, small.verdict) == (False, "inconclusive")
    assert "passed" not in repr(small) and "n_simulations=100" in repr(small)
    assert brt.calibrate(normal_mean(noise=0.02), 20, generator=normal_mean(), **HERE).verdict == "FAILED"


def test_recovery_at_a_fixed_truth_shows_the_priors_pull():
    row = brt.recovery(normal_mean(), 100, parameters={"mu": 2}, **HERE).loc["mu"]
    assert abs(row["bias"] + 0.4) < 3 * row["bias_mcse"]


@pytest.mark.parametrize("wrong", [{"prior_sd": 0.4}, {"noise": 0.5}], ids=["prior", "likelihood"])
def test_a_wrong_model_is_caught(wrong):
    assert not brt.calibrate(normal_mean(**wrong), 150, generator=normal_mean(), **HERE).table.loc[
        "mu", "passed"
    ]


def test_a_posterior_that_ignores_the_data_is_caught_by_the_likelihood_alone(monkeypatch):
    monkeypatch.setattr(
        Hypothesis, "observations", lambda self, simulation: simulation.observations | {"noise": 1e6}
    )
    monkeypatch.setattr("bayes_rt.workflow.studies.ranking._check_same_design", lambda *_: None)
    result = brt.calibrate(normal_mean(), 150, **HERE)
    assert not result.passed
    assert result.table["passed"].to_dict() == {"mu": True, "positive": True, "log_likelihood": False}


def test_failed_fits_are_counted_and_fail_the_check(monkeypatch):
    fit = Hypothesis.fit

    def fragile(self, simulation, *arguments):
        if simulation.truth["mu"] > 1:
            raise FloatingPointError("overflow")
        return fit(self, simulation, *arguments)

    monkeypatch.setattr(Hypothesis, "fit", fragile)
    result = brt.calibrate(normal_mean(), 40, **HERE)
    assert (
        result.n_failed == 40 - len(result.ranks) == result.fits["problem"].str.contains("overflow").sum() > 2
    )
    assert not result.passed


def test_the_hm_is_checked_with_persons_and_a_wrong_prior_in_it_is_caught():
    design = brt.persons_by_items(persons=30, items=3, time_unit="s")
    right = brt.calibrate(brt.hm(design), 100, **HERE)
    assert right.passed
    assert {"easiness[item2]", "ability[1]", "speed[5]", "log_likelihood"} <= set(right.table.index)
    wrong = brt.hm(design, priors={"discrimination": Prior("LogNormal", mu=1, sigma=0.3)})
    assert not brt.calibrate(wrong, 30, generator=brt.hm(design), **HERE).table.loc[
        "discrimination[item1]", "passed"
    ]
    with pytest.raises(ValueError, match="same design"):
        brt.calibrate(wrong, 30, generator=brt.hm(brt.persons_by_items(persons=31, items=3, time_unit="s")))


def test_bayes_factors_are_calibrated_and_a_planted_bias_is_caught():
    design = brt.latin_square(subjects=8, items=4, conditions={"x": [-0.5, 0.5]})
    model = brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms")
    result = brt.calibrate_bayes_factor(model, {"x": 0}, 100, **HERE)
    assert result.passed
    assert result.table["n"].sum() == 100
    assert brt.calibrate_bayes_factor(model, {"x": 0}, 8, **HERE).verdict == "inconclusive"
    # Averaging over items acts like this: variation that the fitted model leaves out passes for an effect.
    blind = brt.mixed_model(
        "rt ~ x + (x|subj) + (x|item)",
        design,
        time_unit="ms",
        priors={"sd": Prior("HalfNormal", sigma=[0.4, 0.01, 0.4, 0.01])},
    )
    varied = brt.mixed_model(
        "rt ~ x + (x|subj) + (x|item)", design, time_unit="ms", priors={"sd": [0.3, 1, 0.3, 1], "sigma": 0.1}
    )
    assert not brt.calibrate_bayes_factor(blind, {"x": 0}, 100, generators=[varied, {"x": 0}], **HERE).passed
