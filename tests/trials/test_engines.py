"""The kernels for sampled effects against the families' plain densities, and the choice of engine."""

import contract_trials
import numpy as np
import pymc as pm
import pytest
from simulated import assert_same_posterior, simulated

import bayes_rt as brt
from bayes_rt.backend.numpy_program import Program
from bayes_rt.engines.trials.choice import CELLS, GENERAL, choose_engine
from bayes_rt.engines.trials.design import DesignArrays
from bayes_rt.models.recipe import recipe_of
from bayes_rt.parts.variables import data_variables
from bayes_rt.workflow.simulation import Simulator

ENGINES = {
    "mixed_model": "integrated",
    "shifted, sigma": "integrated",
    **dict.fromkeys(["censored", "bernoulli", "joint_model", "guessing_mixture", "shifted mixture"], "cells"),
}


@pytest.mark.parametrize("name", ENGINES)
def test_effects_are_integrated_out_wherever_the_model_is_gaussian_in_them(name):
    recipe = recipe_of(contract_trials.MODELS[name]())
    assert choose_engine(recipe.family.likelihood, recipe.record.data).name == ENGINES[name]


@pytest.mark.parametrize("name", [name for name, engine in ENGINES.items() if engine == "cells"])
def test_the_kernel_the_general_engine_and_the_pointwise_likelihood_agree(name):
    simulator = Simulator(contract_trials.MODELS[name]())
    family = simulator.recipe.family
    for seed in range(8):
        simulation = simulator(np.random.default_rng(seed))
        # Each trial twice, so that cells and rows have weights.
        data = simulation.data.take(np.tile(np.arange(48), 2))
        with pm.Model():
            held, values = data_variables(family.observations(data)), data_variables(simulation.parameters)
        design = DesignArrays(*(held[field] for field in DesignArrays._fields))
        graphs = [
            one.log_density(family.likelihood, held["trial_outcomes"], design, values)
            for one in (CELLS, GENERAL)
        ]
        total, terms = Program(graphs)({})
        pointwise = family.log_likelihood(
            data, {key: value[None] for key, value in simulation.parameters.items()}
        )
        np.testing.assert_allclose(pointwise[0], terms, atol=1e-7)
        assert total == pytest.approx(terms.sum(), abs=1e-6)


def test_sampled_effects_give_the_posterior_of_integrated_ones():
    design = brt.latin_square(subjects=12, items=8, conditions={"x": [-0.5, 0.5]})
    options = {"time_unit": "ms", "family": "shifted_lognormal", "sigma": "x"}
    formula = "rt ~ x + (x|subj) + (1|item)"
    data, _ = simulated(brt.mixed_model(formula, design, **options), 1, sigma=0.4, sd=0.2)
    models = [brt.mixed_model(formula, data, persons=way, **options) for way in ("integrated", "sampled")]
    assert_same_posterior(*(brt.sample(model, random_seed=1) for model in models))
