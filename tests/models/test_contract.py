"""What every builder's model must do. A new model is one more row."""

import pickle
import warnings

import cloudpickle
import contract_items
import contract_trials
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from simulated import simulated

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.data import Trials
from bayes_rt.models.builders import rebuild
from bayes_rt.models.recipe import recipe_of
from bayes_rt.models.record import with_model
from bayes_rt.workflow.sampling.posterior import CompiledModel, Posterior
from bayes_rt.workflow.simulation import Simulator

MODELS = contract_items.MODELS | contract_trials.MODELS


def oracle(record):
    return contract_trials if isinstance(record.data, Trials) else contract_items


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    build = MODELS[request.param]
    data, truth = simulated(build(), seed=3)
    model = build(data)
    return build, model, truth, Posterior(CompiledModel(model))


def scipy_prior(prior):
    given = {name: np.array(value) for name, value in prior.parameters.items()}
    return {
        "Normal": lambda: stats.norm(given["mu"], given["sigma"]),
        "HalfNormal": lambda: stats.halfnorm(scale=given["sigma"]),
        "LogNormal": lambda: stats.lognorm(given["sigma"], scale=np.exp(given["mu"])),
        "Beta": lambda: stats.beta(given["alpha"], given["beta"]),
        "LKJ": lambda: stats.beta(given["eta"], given["eta"], loc=-1, scale=2),
    }[prior.distribution]()


def exact_log_prior(record, truth, names):
    """The density of the free variables on their own scales, as the cards state it."""
    priors = record.priors
    total = sum(
        scipy_prior(priors[key]).logpdf(truth[name]).sum()
        for name in names
        if (key := name.removesuffix("_raw")) in priors
    )
    return total + oracle(record).exact_joint_prior(record, truth, names)


def test_density_equals_an_independent_one_with_every_constant_and_jacobian(case):
    _, model, truth, posterior = case
    point, names = posterior.flatten(truth), posterior.compiled.names

    def free(points):
        variables = posterior.variables(points)
        return np.hstack([variables[name].reshape(len(points), -1) for name in names])

    np.testing.assert_allclose(free(point[None])[0], np.hstack([truth[name] for name in names]), rtol=1e-9)
    steps = 1e-6 * np.eye(len(point))
    jacobian = np.linalg.slogdet((free(point + steps) - free(point - steps)) / 2e-6)[1]
    record = recipe_of(model).record
    assert posterior(point)[0] == pytest.approx(
        exact_log_prior(record, truth, names) + oracle(record).exact_log_likelihood(record, truth) + jacobian,
        abs=1e-4,
    )
    differences = (posterior.at(point + steps)[0] - posterior.at(point - steps)[0]) / 2e-6
    np.testing.assert_allclose(posterior(point)[1], differences, rtol=1e-4, atol=1e-3)


def test_points_that_only_a_divergence_reaches_are_improbable_and_do_no_harm(case):
    *_, truth, posterior = case
    usual = posterior.flatten(truth)
    before = posterior(usual)
    rng = np.random.default_rng(0)
    shape = (6000, posterior.size)
    scales = rng.choice([10, 30, 100, 1000], (shape[0], 1))
    jumps = rng.normal(0, scales, shape) * (rng.random(shape) < rng.choice([0.1, 1], (shape[0], 1)))
    assert posterior.at(usual + jumps)[0].max() < before[0] + 2 * posterior.size
    after = posterior(usual)
    assert after[0] == before[0] and np.array_equal(after[1], before[1])


def test_swapped_data_of_another_size_give_the_density_of_a_fresh_model_without_compiling(case):
    build, model, truth, posterior = case
    recipe = recipe_of(model)
    data = simulated(build(), seed=4)[0]
    # Covariates, and sampled group effects, belong to the design.
    data = data if recipe.record.covariates or "effects" in recipe.parameters else data.take(np.arange(23))
    swapped = Posterior(posterior.compiled, recipe.family.observations(data))
    fresh = Posterior(CompiledModel(build(data, priors=recipe.record.priors)))
    assert fresh.address == posterior.address
    assert swapped(swapped.flatten(truth))[0] == pytest.approx(fresh(fresh.flatten(truth))[0], abs=1e-9)
    assert swapped(swapped.flatten(truth))[0] != posterior(posterior.flatten(truth))[0]


def test_a_fit_is_labelled_and_survives_saving(case, tmp_path):
    _, model, truth, posterior = case
    with warnings.catch_warnings(action="ignore", category=brt.ConvergenceWarning):
        fit = brt.sample(model, draws=20, tune=20, chains=2, max_draws=20, random_seed=1)
    assert not [dim for dim in fit.posterior.dims if "_dim_" in dim]
    brt.save(fit, tmp_path / "fit.nc")
    loaded = brt.load(tmp_path / "fit.nc")
    assert loaded.identical(fit)
    rebuilt = Posterior(CompiledModel(rebuild(with_model(loaded, model))))
    assert rebuilt(rebuilt.flatten(truth))[0] == pytest.approx(
        posterior(posterior.flatten(truth))[0], abs=1e-9
    )


def test_a_pickled_model_keeps_its_recipe(case):
    _, model, truth, posterior = case
    copy = pickle.loads(cloudpickle.dumps(model))
    assert recipe_of(copy).record.builder == recipe_of(model).record.builder
    assert (
        Posterior(CompiledModel(copy))(posterior.flatten(truth))[0] == posterior(posterior.flatten(truth))[0]
    )


# PyMC says this of its own truncated normal, which guess_Intercept has.
@pytest.mark.filterwarnings("ignore:Numba will use object mode to run truncated_normal")
@pytest.mark.parametrize("name", contract_items.PRIOR_DRAWS + contract_trials.PRIOR_DRAWS)
def test_pymc_draws_outcomes_from_the_prior(name):
    model = MODELS[name]()
    (outcome,) = model.observed_RVs
    drawn = (
        pm.sample_prior_predictive(60, model=model, random_seed=1).prior_predictive[outcome.name].values[0]
    )
    simulator, rng = Simulator(model), np.random.default_rng(1)
    key = "responses" if "responses" in model.named_vars else "trial_outcomes"
    ours = np.array([simulator.recipe.family.observations(simulator(rng).data)[key] for _ in range(300)])
    assert stats.ks_2samp(*(own.reshape(len(own), -1).mean(1) for own in (drawn, ours))).pvalue > 1e-3


@pytest.mark.parametrize("name", MODELS)
def test_priors_are_listed_can_be_fixed_and_refuse_unknown_names(name):
    build = MODELS[name]
    defaults = brt.default_priors(build())
    key = next(
        key
        for key in defaults
        if key in ("time_sd", "ability_sd", "discrimination", "sigma", "guess_sigma", "sd")
    )
    fixed = build(priors={key: 0.5})
    assert key in build().named_vars
    assert key not in fixed.named_vars
    assert brt.default_priors(fixed) == defaults
    with pytest.raises(ValueError, match=f"'{key}'"):
        build(priors={key + "s": 1})
    with pytest.raises(ValueError, match="lower=0"):
        build(priors={key: Prior("Normal", mu=0, sigma=1)})
    with pytest.raises(TypeError, match="priors"):
        build(prior={})
    with pytest.raises(ValueError, match="design"):
        brt.sample(build())
