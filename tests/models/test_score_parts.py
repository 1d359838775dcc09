"""The 3PL, a user's own response function, raters and split items, from the builder to the tables."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from contract_items import two_parameters
from given_fits import fit_at
from scipy import special, stats

import bayes_rt as brt
from bayes_rt.engines.persons.choice import choose_engine
from bayes_rt.engines.persons.integrator import Integrator
from bayes_rt.models.builders import item_model_of
from bayes_rt.models.recipe import recipe_of
from bayes_rt.workflow.sampling.fits import posterior_of

PRIORS = brt.default_priors("gpcm")
DESIGN = brt.persons_by_items(persons=300, items=8)
TRUTH = {"discrimination": np.linspace(0.8, 2, 8), "difficulty": np.linspace(-1.5, 1.5, 8)}


@pytest.fixture(scope="module")
def data():
    return brt.Responses.from_wide(brt.simulate(brt.gpcm(DESIGN), TRUTH, random_seed=1), scores="item*")


@pytest.fixture(scope="module")
def sat12(reference_data):
    reference = json.loads((reference_data / "sat12_3pl.json").read_text())
    with pytest.warns(brt.DataWarning, match="Item.32"):
        frame = brt.read_table(reference_data / "sat12.csv")
        return brt.Responses.from_wide(frame, scores="Item*", key=reference["key"]), reference


def test_the_3pl_has_mirts_likelihood_from_a_table_and_as_fixed_items(sat12):
    data, reference = sat12
    table = pd.DataFrame(reference["items"]).assign(model="3pl")
    assert brt.log_likelihood(table, data).sum() == pytest.approx(reference["log_likelihood_3pl"], abs=0.01)
    posterior = posterior_of(brt.gpcm(data, fixed_items=table))
    prior = stats.norm(0, 1.5).logpdf(0) + stats.lognorm(0.6).logpdf(1)
    assert posterior(np.zeros(2))[0] - prior == pytest.approx(reference["log_likelihood_3pl"], abs=0.01)


def test_the_2pl_typed_by_hand_has_the_density_of_gpcm(sat12):
    ours, typed = (
        posterior_of(model)
        for model in (brt.gpcm(sat12[0]), brt.item_model(sat12[0], two_parameters, priors=PRIORS))
    )
    estimates = {"discrimination": 0.9, "difficulty": -special.logit(sat12[0].scores.mean(0)) / 0.8}
    points = ours.flatten(estimates) + np.random.default_rng(1).normal(0, 0.2, (5, ours.size))
    np.testing.assert_allclose(typed.at(points)[0], ours.at(points)[0], atol=1e-8, rtol=0)
    np.testing.assert_allclose(typed.at(points)[1], ours.at(points)[1], atol=1e-6)


def test_a_3pl_without_guessing_is_the_2pl(data):
    p = {"discrimination": TRUTH["discrimination"], "intercept": TRUTH["difficulty"]}
    p |= {"ability_mean": np.zeros(1), "ability_sd": np.ones(1)}
    plain, guessed = (
        fit_at(recipe_of(brt.gpcm(data, guessing=g)).record, p | c)
        for g, c in ((False, {}), (0, {"guessing": np.zeros(8)}))
    )
    np.testing.assert_allclose(brt.log_likelihood(guessed), brt.log_likelihood(plain), atol=1e-7)


@pytest.mark.parametrize("level", [-0.1, 1, "yes", [0.2]])
def test_a_guessing_level_is_a_probability(level):
    with pytest.raises(ValueError, match="guessing="):
        brt.gpcm(DESIGN, guessing=level)


def test_the_weakest_get_an_item_right_at_its_guessing_level():
    model = brt.gpcm(brt.persons_by_items(persons=20_000, items=2), guessing=True)
    frame = brt.simulate(
        model, {"guessing": [0.1, 0.3], "difficulty": 40, "discrimination": 1}, random_seed=1
    )
    np.testing.assert_allclose(frame.mean(), [0.1, 0.3], atol=0.012)


def test_a_3pl_fit_gives_a_table_that_scores_like_it(data):
    record = recipe_of(brt.gpcm(data, guessing=True)).record
    values = {
        "discrimination": TRUTH["discrimination"],
        "intercept": -TRUTH["difficulty"],
        "guessing": np.full(8, 0.2),
    }
    fit = fit_at(record, values | {"ability_mean": np.zeros(1), "ability_sd": np.ones(1)})
    table = brt.item_table(fit)
    half = 0.2 + 0.8 * special.expit(table.discrimination * (table.thurstonian_threshold - table.difficulty))
    np.testing.assert_allclose(half, 0.5)
    columns = ["ability", "ability_sd", "wle"]
    np.testing.assert_allclose(
        brt.person_scores(table, data)[columns], brt.person_scores(fit)[columns], atol=1e-6
    )


def test_a_pcm_table_carries_its_population(reference_data):
    frame = brt.read_table(reference_data / "timss.csv")
    for group in (None, "IDCNTRY"):
        data = brt.Responses.from_wide(frame, scores="M0*", group=group)
        fit = brt.sample(brt.pcm(data), random_seed=1)
        np.testing.assert_allclose(
            brt.person_scores(brt.item_table(fit), data).ability, brt.person_scores(fit).ability, atol=0.02
        )


def ideal_point(ability, location, height):
    """Agreement peaks at the item's location, and falls to exactly 0 in floating point."""
    agree = height * pt.exp(-((ability - location) ** 4))
    return [pt.log(1 - agree), pt.log(agree)]


def normal_ogive(ability, slope, location):
    right = 0.5 * (1 + pt.erf(slope * (ability - location) / 2**0.5))
    return [pt.log(1 - right), pt.log(right)]


@pytest.mark.parametrize(
    ("response", "fixed", "right"),
    [
        (ideal_point, {"height": 0.9}, lambda x, b: 0.9 * np.exp(-((x - b) ** 4))),
        (normal_ogive, {"slope": 1.5}, lambda x, b: special.ndtr(1.5 * (x - b))),
    ],
)
def test_curves_of_any_shape_are_integrated(data, response, fixed, right):
    posterior = posterior_of(
        brt.item_model(data, response, priors=fixed | {"location": PRIORS["difficulty"]})
    )
    location, x = np.linspace(-0.5, 0.5, 8), np.linspace(-8, 8, 4001)
    p = right(x, location[:, None])
    joint = np.where(data.scores[..., None], p, 1 - p).prod(1) @ stats.norm.pdf(x) * (x[1] - x[0])
    value, gradient = posterior(location)
    assert value == pytest.approx(np.log(joint).sum() + stats.norm(0, 2).logpdf(location).sum(), abs=0.01)
    assert np.abs(gradient).min() > 0


@pytest.mark.parametrize(
    ("response", "error", "message"),
    [
        (
            lambda ability, difficulty: [-pt.softplus(ability), -pt.softplus(difficulty - ability)],
            ValueError,
            "sum to",
        ),
        (
            lambda ability, difficulty: [1 - (p := pt.sigmoid(ability - difficulty)), p],
            ValueError,
            "log probability",
        ),
        (lambda ability, difficulty: pt.sigmoid(ability - difficulty), ValueError, "a list"),
        (lambda ability, difficulty: [np.log(1 / 3) + 0 * difficulty] * 3, ValueError, "returns 3"),
        (
            lambda ability, difficulty, slope: two_parameters(ability, slope, difficulty),
            ValueError,
            "'slope'",
        ),
        (lambda ability, ability_sd: two_parameters(ability, 1, ability_sd), ValueError, "Rename"),
        ("2pl", TypeError, "function"),
    ],
)
def test_a_faulty_response_function_is_named(response, error, message):
    with pytest.raises(error, match=message):
        brt.item_model(DESIGN, response, priors={"difficulty": PRIORS["difficulty"]})


def test_a_loaded_fit_of_a_users_function_takes_the_model(data, tmp_path):
    model = brt.item_model(data, two_parameters, priors=PRIORS)
    fit, reference = brt.sample(model, random_seed=1), brt.sample(brt.gpcm(data), random_seed=1)
    scores = brt.person_scores(fit)
    np.testing.assert_allclose(
        scores[["ability", "ability_sd"]], brt.person_scores(reference)[["ability", "ability_sd"]], atol=0.02
    )
    brt.save(fit, tmp_path / "fit.nc")
    loaded = brt.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        brt.item_table(loaded).difficulty, brt.item_table(reference).difficulty, atol=0.05
    )
    for function in (brt.person_scores, brt.information, brt.posterior_check):
        with pytest.raises(ValueError, match="model="):
            function(loaded)
    pd.testing.assert_frame_equal(brt.person_scores(loaded, model=model), scores)
    assert brt.posterior_check(loaded, model=model, n_simulations=200, random_seed=1).passed
    other = brt.item_model(
        data,
        lambda ability, discrimination, difficulty: two_parameters(-ability, discrimination, difficulty),
        priors=PRIORS,
    )
    with pytest.raises(ValueError, match="not the model of this fit"):
        brt.person_scores(loaded, model=other)
    factor = brt.bayes_factor(model, brt.gpcm(data), random_seed=1)
    assert abs(factor.log_bf10) < 0.25


def test_a_users_function_can_be_planned_for():
    def build(persons, priors):
        design = brt.persons_by_items(persons=persons, items=4, groups=2)
        return brt.item_model(design, two_parameters, priors=PRIORS | priors)

    truth = {"discrimination": 1.5, "difficulty": 0, "ability_mean": 1.5, "ability_sd": 1}
    plan = brt.plan_sample_size(
        build,
        sizes=[300],
        null={"ability_mean": 0},
        sampling_priors=truth,
        n_simulations=4,
        cores=1,
        random_seed=1,
    )
    assert plan.table.query("truth == 'H1'").p_for_h1.tolist() == [1]


@pytest.mark.parametrize("scores", ["integrated", "sampled"])
def test_a_split_item_is_a_column_for_each_group(scores):
    design = brt.persons_by_items(persons=2000, items=5, groups=2)
    model = brt.pcm(design, split_items="item2", persons=scores)
    truth = {"difficulty": [0, -1, 1, 0, 0, 0], "ability_mean": 0, "ability_sd": 1}
    frame = brt.simulate(model, truth, random_seed=1)
    assert list(model.coords["item"][1:3]) == [f"item2 [{label}]" for label in design.layout.group_labels]
    np.testing.assert_allclose(frame.groupby("group").item2.mean(), [0.697, 0.303], atol=0.045)


def test_split_items_are_recovered_and_preferred():
    design = brt.persons_by_items(persons=1000, items=6, groups=2)
    truth = {"difficulty": [0, -0.5, 0.5, 1, -1, 0.3, 0], "ability_mean": 0.5, "ability_sd": 1}
    frame = brt.simulate(brt.pcm(design, split_items="item2"), truth, random_seed=2)
    data = brt.Responses.from_wide(frame, scores="item*", group="group")
    models = {"split": brt.pcm(data, split_items=["item2"]), "shared": brt.pcm(data)}
    fits = {name: brt.sample(model, random_seed=1) for name, model in models.items()}
    table = brt.item_table(fits["split"])
    assert (abs(table.difficulty - truth["difficulty"]) < 3 * table.difficulty_sd).all()
    assert table.n_answered.tolist() == [1000, 500, 500, 1000, 1000, 1000, 1000]
    np.testing.assert_allclose(
        brt.person_scores(table, data).ability, brt.person_scores(fits["split"]).ability, atol=0.02
    )
    assert brt.compare(fits, random_seed=1).index[0] == "split"
    assert brt.bayes_factor(*models.values(), random_seed=1).log_bf10 > 5
    for selection, message in (("item*", "every item"), ("itme2", "item2")):
        with pytest.raises(ValueError, match=message):
            brt.pcm(data, split_items=selection)
    with pytest.raises(ValueError, match="group="):
        brt.pcm(DESIGN, split_items="item1")


def test_parts_that_no_engine_takes_are_refused():
    timed = brt.persons_by_items(persons=5, items=3, time_unit="s")
    bifactor, guessed = (
        recipe_of(model).family.model for model in (brt.bihm(timed), brt.hm(timed, guessing=True))
    )
    with pytest.raises(ValueError, match="nearest engine assumes"):
        choose_engine(replace(bifactor, scores=guessed.scores))
    plain = item_model_of(recipe_of(brt.pcm(DESIGN)).record)
    with pytest.raises(ValueError, match="no use for the parameter 'slipping'"):
        Integrator(plain, plain.observed(DESIGN.layout))({"slipping": np.zeros(8)})
