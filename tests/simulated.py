"""Simulated data sets, and comparisons of posteriors, for tests and benchmarks."""

import arviz as az
import numpy as np

import bayes_rt as brt
from bayes_rt.workflow.simulation import Simulator


def simulated(model, seed, **parameters):
    """Data of a model's design, as a builder takes them, and the truth behind them."""
    simulator = Simulator(model)
    simulation = simulator(np.random.default_rng(seed), simulator.checked(parameters))
    return simulation.data, simulation.truth


def timed_test(builder, persons, items, seed, *, missing=0.0, time_limit=np.inf, **parameters):
    """A simulated test in seconds whose items are like those of a real one."""
    rng = np.random.default_rng(seed)
    asked = rng.random((persons, items)) >= missing
    design = brt.persons_by_items(
        persons=persons, items=items, time_unit="s", time_limit=time_limit, administered=asked
    )
    usual = {
        "discrimination": rng.lognormal(0.1, 0.3, items),
        "easiness": rng.normal(0.3, 1.1, items),
        "time_intensity": rng.normal(3, 0.4, items),
        "time_sd": rng.uniform(0.35, 0.6, items),
    }
    if builder is brt.hm:
        usual |= {"speed_sd": 0.3, "ability_speed_corr": 0.4}
    else:
        usual |= {
            "speed_loading": rng.uniform(0.2, 0.4, items),
            "general_score_loading": rng.normal(0.3, 0.7, items),
            "general_time_loading": rng.normal(0.05, 0.2, items),
        }
    return simulated(builder(design), seed, **usual | parameters)


def rating_scale(builder, persons, items, categories, seed, *, missing=0.0):
    rng = np.random.default_rng(seed)
    asked = rng.random((persons, items)) >= missing if missing else None
    design = brt.persons_by_items(persons=persons, items=items, categories=categories, administered=asked)
    steps = rng.normal(0, 0.7, (items, 1)) + (np.linspace(-1.5, 1.5, categories - 1) if categories > 2 else 0)
    spread = {"ability_sd": 1.2} if builder is brt.pcm else {"discrimination": rng.lognormal(0.2, 0.3, items)}
    return simulated(builder(design), seed, difficulty=steps.ravel(), **spread)


def mean(fit, name):
    return fit.posterior[name].mean(("chain", "draw")).values


def sd(fit, name):
    return fit.posterior[name].std(("chain", "draw")).values


def assert_same_posterior(first, second):
    """Means within 4.5 Monte Carlo errors, and SDs within 15%, for every variable of the first."""
    for name in first.posterior.data_vars:
        errors = [az.mcse(fit, var_names=[name])[name].values for fit in (first, second)]
        assert np.abs((mean(first, name) - mean(second, name)) / np.hypot(*errors)).max() < 4.5, name
        spreads = [
            np.subtract(*fit.posterior[name].quantile([0.9, 0.1], ("chain", "draw")).values)
            for fit in (first, second)
        ]
        np.testing.assert_allclose(*spreads, rtol=0.15, err_msg=name)
