"""The factors of plans against quadrature, and their errors against their spread."""

import math

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.workflow.planning.power import decided
from bayes_rt.workflow.simulation import Simulation, Simulator
from bayes_rt.workflow.studies import fast_factors
from bayes_rt.workflow.studies.fast_factors import Decisive, FastFactor

PRIORS = {"Intercept": Prior("Normal", mu=0, sigma=2), "x": Prior("Normal", mu=0, sigma=1)}
PRIORS |= {"sigma": 1, "sd": Prior("HalfNormal", sigma=1)}


@pytest.fixture(scope="module")
def slopes():
    """Few subjects, whose slopes' SD sets the width of the effect's posterior; and the exact log factor."""
    design = brt.latin_square(subjects=6, items=8, conditions={"x": [-0.5, 0.5]})
    models = [
        brt.mixed_model("y ~ x + (0 + x|subj)", design, family="normal", priors=PRIORS | null)
        for null in ({}, {"x": 0})
    ]
    simulator = Simulator(models[0])
    simulation = simulator(np.random.default_rng(1), simulator.checked({"x": 1, "sd": 0.4}))
    x, subject = design.frame["x"].to_numpy(), design.frame["subj"].to_numpy()
    grid, products = np.arange(0.01, 6, 0.02), np.outer(x, x)

    def log_marginal(prior_variance):
        fixed = np.eye(len(x)) + 4 + prior_variance * products
        laws = (
            stats.multivariate_normal(cov=fixed + sd**2 * products * (subject == subject[:, None]))
            for sd in grid
        )
        return special.logsumexp(
            [law.logpdf(simulation.data.outcome) for law in laws] + stats.halfnorm.logpdf(grid)
        )

    return FastFactor(*models), simulation, log_marginal(1) - log_marginal(0)


def test_errors_are_honest_and_shrink_only_near_a_threshold(slopes):
    factor, simulation, exact = slopes
    rng = np.random.default_rng(1)
    rough = np.array([factor(simulation, Decisive(1e6), rng).estimate for _ in range(30)])
    assert np.sqrt(np.mean(((rough[:, 0] - exact) / rough[:, 1]) ** 2)) < 1.5
    sharp = factor(simulation, Decisive(math.exp(abs(exact))), rng)
    assert sharp.method == "importance"
    assert sharp.estimate.error <= 0.01 < np.median(rough[:, 1])
    assert sharp.estimate.value == pytest.approx(exact, abs=0.03)


def squared(free):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.3) if free else 0.0
        pm.Normal("y", mu**2, observed=np.zeros(3))
    return model


def test_a_second_mode_is_not_left_out():
    y, grid = np.array([1.0, 1.4, 1.8]), np.arange(-6, 6, 0.01)
    heights = stats.norm.logpdf(y, grid[:, None] ** 2).sum(1) + stats.norm.logpdf(grid, 0.3)
    exact = special.logsumexp(heights) + math.log(0.01) - stats.norm.logpdf(y).sum()
    factor, simulation = FastFactor(squared(True), squared(False)), Simulation(None, {"y": y}, {}, {})
    found = factor(simulation, lambda _: 0.02, np.random.default_rng(1)).estimate
    assert found.value == pytest.approx(exact, abs=max(4 * found.error, 0.02))


def test_nuts_takes_over_from_bad_weights_and_its_doubts_count_only_near_a_threshold(slopes, monkeypatch):
    factor, simulation, exact = slopes
    monkeypatch.setattr(fast_factors, "paired_ratio", lambda *_: fast_factors.Estimate(0.0, math.inf))
    unreachable = fast_factors.replace(fast_factors.FACTOR_SETTINGS, min_ess=1e6, max_draws=600)
    monkeypatch.setattr(fast_factors, "FACTOR_SETTINGS", unreachable)
    rng = np.random.default_rng(1)
    far, near = (decided(factor, simulation, threshold, rng) for threshold in (1e6, math.exp(abs(exact))))
    assert (far["status"], near["status"]) == ("ok", "unconverged")
    assert near["log_bf10"] == pytest.approx(exact, abs=4 * near["mcse"])
