"""What every builder's model must do. A new model is one more row."""

import pickle
import warnings

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from brute_force import integrate_person
from scipy import special, stats
from simulated import simulated

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.data import Covariates
from bayes_rt.engines.persons.parameters import ItemModelParameters
from bayes_rt.models.builders import rebuild
from bayes_rt.models.recipe import recipe_of
from bayes_rt.workflow.sampling.posterior import CompiledModel, Posterior
from bayes_rt.workflow.simulation import Simulator

AGE = Covariates(np.linspace(-1, 1, 30)[:, None], ("age",))
ANCHORS = pd.DataFrame(
    {
        "item": ["item2", "item1", "item1"],
        "step": [1, 1, 2],
        "model": "gpcm",
        "discrimination": [0.8, 1.4, 1.4],
        "difficulty": [0.2, 0.5, -0.5],
    }
)


def items(categories=2, **options):
    return brt.persons_by_items(persons=30, items=4, categories=categories, **options)


def trials():
    return brt.latin_square(subjects=6, items=8, conditions={"x": [-0.5, 0.5], "w": [-1.0, 1.0]})


MIXED = [3, 2, 4, 3]
MODELS = {
    "hm": lambda data=None, **more: brt.hm(data or items(time_unit="s", time_limit=40), **more),
    "hm, graded, groups": lambda data=None, **more: brt.hm(
        data or items(MIXED, time_unit="ms", groups=2),
        scores="grm",
        speed_loadings=True,
        covariates=AGE,
        **more,
    ),
    "bihm": lambda data=None, **more: brt.bihm(data or items(time_unit="s"), **more),
    "fix-bihm, rsm": lambda data=None, **more: brt.bihm(
        data or items(3, time_unit="s"), general="equal", scores="rsm", **more
    ),
    "pcm": lambda data=None, **more: brt.pcm(data or items(MIXED, groups=2), **more),
    "rsm": lambda data=None, **more: brt.rsm(data or items(MIXED), **more),
    "gpcm, fixed items": lambda data=None, **more: brt.gpcm(
        data or items(MIXED), fixed_items=ANCHORS, **more
    ),
    "grm": lambda data=None, **more: brt.grm(data or items(MIXED), **more),
    "mixed_model": lambda data=None, **more: brt.mixed_model(
        "rt ~ x + w + (x + w|subj) + (1|item)", data or trials(), time_unit="ms", **more
    ),
    "guessing_mixture": lambda data=None, **more: brt.guessing_mixture(
        data or trials(),
        time_unit="ms",
        correct="acc",
        engaged="x + (x|subj)",
        guess="(1|subj)",
        engagement="w",
        chance=0.25,
        **more,
    ),
}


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
    if record.scores == "grm":  # sorted draws: the number of orders
        total += special.gammaln(record.data.n_categories).sum()
    if "item_mean" in names:
        sd, r = truth["item_sd"], truth["item_corr"]
        pairs = np.column_stack([truth["easiness"], truth["time_intensity"]])
        total += (
            stats.multivariate_normal(truth["item_mean"], np.outer(sd, sd) * [[1, r], [r, 1]])
            .logpdf(pairs)
            .sum()
        )
    if "corr_partial" in names:  # LKJ(2) in three dimensions, and the Jacobian from partial correlations
        total += np.log(np.linalg.det(correlation_matrix(truth["corr"])) / (3 * np.pi**2 / 16))
        total += 0.5 * np.log1p(-(truth["corr_partial"][:2] ** 2)).sum()
    if record.builder == "guessing_mixture":
        effects = np.column_stack(
            [truth[f"subj_{term}"] for term in ("engaged_Intercept", "engaged_x", "guess_Intercept")]
        )
        total += (
            stats.multivariate_normal(
                cov=np.outer(truth["sd"], truth["sd"]) * correlation_matrix(truth["corr"])
            )
            .logpdf(effects)
            .sum()
        )
        total -= scipy_prior(priors["guess_Intercept"]).logcdf(truth["engaged_Intercept"])
    return total


def correlation_matrix(corr):
    return np.array([[1, corr[0], corr[1]], [corr[0], 1, corr[2]], [corr[1], corr[2], 1]])


def exact_item_parameters(record, t):
    """From the named variables, by the cards' equations."""
    data, n_groups = record.data, max(len(record.data.group_labels), 1)
    n_steps, ones = data.n_categories - 1, np.ones(len(data.items))
    slope, difficulty = t.get("discrimination", ones), t["difficulty"]
    if record.options.get("fixed_items"):
        slope, difficulty = np.r_[1.4, 0.8, slope], np.r_[0.5, -0.5, 0.2, difficulty]

    def by_group(name, first):
        return np.r_[first, np.ravel(t.get(name, []))][-n_groups:]

    values = {"discrimination": slope, "intercept": -np.repeat(slope, n_steps) * difficulty}
    values |= {"ability_mean": by_group("ability_mean", 0), "ability_sd": by_group("ability_sd", 1)}
    values |= {
        name: np.ravel(t[name]) for name in ItemModelParameters._fields if name in t and name not in values
    }
    if "easiness" in t:
        mean_step = np.add.reduceat(difficulty, n_steps.cumsum() - n_steps) / n_steps
        np.testing.assert_allclose(t["easiness"], -slope * mean_step)
        values |= {
            "speed_loading": t.get("speed_loading", ones),
            "speed_mean": by_group("speed_mean", 0),
            "speed_sd": np.ravel(t.get("speed_sd", 1.0)),
        }
        values |= {name: ones * t[name] for name in t if name.startswith("general_")}
    return ItemModelParameters.of(values)


def exact_log_likelihood(record, t):
    data = record.data
    if record.builder == "mixed_model":
        f, y = data.frame, np.log(data.outcome)
        z = np.column_stack([np.ones(len(f)), f.x, f.w])
        between = np.outer(t["sd"][:3], t["sd"][:3]) * correlation_matrix(t["corr"])
        same = [np.equal.outer(f[name].to_numpy(), f[name].to_numpy()) for name in ("subj", "item")]
        covariance = (
            z @ between @ z.T * same[0] + t["sd"][3] ** 2 * same[1] + t["sigma"] ** 2 * np.eye(len(f))
        )
        return stats.multivariate_normal(z @ [t["Intercept"], t["x"], t["w"]], covariance).logpdf(y) - y.sum()
    if record.builder == "guessing_mixture":
        f, subj = data.frame, pd.factorize(data.frame.subj)[0]
        engaged = (
            t["engaged_Intercept"]
            + t["subj_engaged_Intercept"][subj]
            + f.x * (t["engaged_x"] + t["subj_engaged_x"][subj])
        )
        guess = t["guess_Intercept"] + t["subj_guess_Intercept"][subj]
        p = special.expit(special.logit(t["p_engaged"]) + f.w * t["engagement_w"])
        first = stats.lognorm.pdf(
            data.outcome, t["engaged_sigma"], scale=np.exp(engaged)
        ) * stats.bernoulli.pmf(data.correct, t["p_correct"])
        second = stats.lognorm.pdf(data.outcome, t["guess_sigma"], scale=np.exp(guess)) * stats.bernoulli.pmf(
            data.correct, 0.25
        )
        return np.log(p * first + (1 - p) * second).sum()
    p = exact_item_parameters(record, t)
    return sum(
        integrate_person(p, data, person, record.scores == "grm", record.covariates)[0]
        for person in range(len(data.scores))
    )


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
        exact_log_prior(record, truth, names) + exact_log_likelihood(record, truth) + jacobian, abs=1e-4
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
    # Covariates, and the mixture's sampled persons, belong to the design.
    data = (
        data
        if recipe.record.covariates or recipe.record.builder == "guessing_mixture"
        else data.take(np.arange(23))
    )
    swapped = Posterior(posterior.compiled, recipe.family.observations(data))
    fresh = Posterior(CompiledModel(build(data, priors=recipe.record.priors)))
    assert fresh.address == posterior.address
    assert swapped(swapped.flatten(truth))[0] == pytest.approx(fresh(fresh.flatten(truth))[0], abs=1e-9)
    assert swapped(swapped.flatten(truth))[0] != posterior(posterior.flatten(truth))[0]


def test_a_fit_is_labelled_and_survives_saving(case, tmp_path):
    _, model, truth, posterior = case
    with warnings.catch_warnings(action="ignore", category=brt.ConvergenceWarning):
        fit = brt.sample(model, draws=20, chains=2, max_draws=20, random_seed=1)
    assert not [dim for dim in fit.posterior.dims if "_dim_" in dim]
    brt.save(fit, tmp_path / "fit.nc")
    loaded = brt.load(tmp_path / "fit.nc")
    assert loaded.identical(fit)
    rebuilt = Posterior(CompiledModel(rebuild(loaded)))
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
@pytest.mark.parametrize("name", ["hm", "grm", "mixed_model", "guessing_mixture"])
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
        key for key in defaults if key in ("time_sd", "ability_sd", "discrimination", "sigma", "guess_sigma")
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
