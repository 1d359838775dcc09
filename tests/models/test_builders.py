"""The builders' options and refusals."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from simulated import simulated

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.backend.numpy_program import Program
from bayes_rt.models.recipe import recipe_of
from bayes_rt.workflow.sampling.fits import posterior_of
from bayes_rt.workflow.simulation import Simulator

TIMED = brt.persons_by_items(persons=20, items=3, time_unit="s")
SQUARE = brt.latin_square(subjects=8, items=4, conditions={"x": [-0.5, 0.5]})


def free_names(model):
    return {variable.name for variable in model.free_RVs}


def test_a_prior_for_an_item_parameter_takes_it_out_of_the_hierarchy():
    one = brt.hm(TIMED, priors={"easiness": Prior("Normal", mu=0, sigma=2.5)})
    assert one.coords["item_parameter"] == ("time_intensity",)
    assert "item_corr" not in free_names(one)
    assert np.mean([brt.draw_parameters(one, random_seed=seed)["item_mean"] for seed in range(30)]) > 2
    both = {"easiness": Prior("Normal"), "time_intensity": Prior("Normal", mu=3)}
    assert not free_names(brt.hm(TIMED, priors=both)) & {"item_mean", "item_sd", "item_corr"}
    with pytest.raises(ValueError, match="replaces the item hierarchy"):
        brt.hm(TIMED, priors=both | {"item_sd": 1})


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"ability_speed_corr": 1}, "between -1 and 1"),
        ({"ability_speed_corr": Prior("Normal")}, "lower=-1, upper=1"),
        ({"time_sd": [0.3, 0.4]}, "one for each item"),
        ({"speed_sd": [0.3, 0.4]}, "one number"),
    ],
)
def test_a_prior_that_does_not_suit_its_variable_is_refused(priors, message):
    with pytest.raises(ValueError, match=message):
        brt.hm(TIMED, priors=priors)


def test_builders_name_what_they_need():
    with pytest.raises(TypeError, match="from_wide"):
        brt.pcm(pd.DataFrame({"a": [0, 1]}))
    with pytest.raises(ValueError, match="needs response times"):
        brt.hm(brt.persons_by_items(persons=5, items=2))
    with pytest.raises(ValueError, match="'sampled'"):
        brt.hm(TIMED, persons="sample")
    with pytest.raises(ValueError, match="'rt'"):
        brt.mixed_model("rt ~ x", SQUARE.frame, time_unit="ms")
    with pytest.raises(ValueError, match="Rename"):
        brt.mixed_model("rt ~ sigma", brt.Design(SQUARE.frame.rename(columns={"x": "sigma"})), time_unit="ms")


def test_default_priors_that_would_distort_a_normal_outcome_are_refused():
    frame = SQUARE.frame.assign(y=np.random.default_rng(0).normal(500, 100, 32))
    with pytest.raises(ValueError, match="Give priors= for Intercept, x, sigma"):
        brt.mixed_model("y ~ x", frame, family="normal")
    assert "x" in free_names(brt.mixed_model("y ~ x", frame, family="normal", time_unit="ms"))


def test_a_default_slope_prior_follows_the_unit_of_its_predictor():
    design = brt.Design(SQUARE.frame.assign(tiny=SQUARE.frame.x / 1000))
    scales = [
        brt.default_priors(brt.mixed_model(f"rt ~ {name}", design, time_unit="ms"))[name].parameters["sigma"]
        for name in ("x", "tiny")
    ]
    assert scales[1] == pytest.approx(1000 * scales[0])


@pytest.mark.parametrize("builder", [brt.pcm, brt.hm])
def test_a_covariate_gives_the_same_posterior_in_any_unit_and_origin(builder):
    data = simulated(builder(TIMED), 0)[0]
    x = pd.DataFrame({"x": np.random.default_rng(0).normal(size=20)})
    plain, year = (posterior_of(builder(data, covariates=v)) for v in (x, 1990 + 365 * x))
    for point in np.random.default_rng(1).normal(0, 0.5, (3, plain.size)):
        assert year(point)[0] == pytest.approx(plain(point)[0], abs=1e-8)
        effects = [posterior.variables(point[None])["ability_effect"] for posterior in (plain, year)]
        np.testing.assert_allclose(effects[0], 365 * effects[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discrimination": 2.0}, "other than 1"),
        ({"item": "other"}, "No item of fixed_items"),
    ],
)
def test_fixed_items_must_be_items_of_the_model(change, message):
    table = pd.DataFrame(
        [{"item": "item1", "model": "2pl", "discrimination": 1.0, "difficulty": 0.3} | change]
    )
    with pytest.raises(ValueError, match=message):
        brt.pcm(TIMED, fixed_items=table)


def test_rating_scale_offsets_sum_to_zero_and_are_shared():
    truth = brt.draw_parameters(
        brt.rsm(brt.persons_by_items(persons=5, items=3, categories=4)), random_seed=1
    )
    np.testing.assert_allclose(
        truth["difficulty"].reshape(3, 3), truth["location"][:, None] + truth["step_offset"]
    )
    assert truth["step_offset"].sum() == pytest.approx(0, abs=1e-12)


def test_three_correlated_effects_have_lkj_marginals():
    design = brt.latin_square(subjects=4, items=4, conditions={"x": [-0.5, 0.5], "w": [-1, 1]})
    simulator = Simulator(brt.mixed_model("rt ~ (x + w|subj)", design, time_unit="ms"))
    rng = np.random.default_rng(1)
    for draws in np.array([simulator(rng).truth["corr"] for _ in range(1500)]).T:
        assert stats.kstest(draws, stats.beta(2.5, 2.5, loc=-1, scale=2).cdf).pvalue > 1e-3


def test_a_recipe_counts_only_while_the_model_is_the_one_built():
    data = simulated(brt.pcm(TIMED), 0)[0]
    extended = brt.pcm(data)
    weighted = brt.pcm(data)
    changed = brt.pcm(data)
    assert recipe_of(extended).record.builder == "pcm"
    with extended:
        pm.Normal("extra")
    with weighted:
        pm.Potential("pull", -weighted["ability_sd"])
    pm.set_data({"responses": 1 - data.scores}, model=changed)
    for model in (extended, weighted, changed, pm.do(brt.pcm(data), {"ability_sd": 1.0})):
        assert recipe_of(model).family is None


@pytest.mark.parametrize("scores", ["gpcm", "grm"])
def test_the_sampled_form_integrates_to_the_integrated_one(scores):
    """For one person, by summing the textbook graph over a grid of ability and speed."""
    design = brt.persons_by_items(persons=1, items=4, categories=[2, 4, 3, 2], time_unit="s", time_limit=20)
    data, truth = simulated(
        brt.hm(design, scores=scores),
        1,
        time_intensity=[2.5, 3, 3.5, 4],
        time_sd=0.5,
        speed_sd=0.3,
        discrimination=1.2,
    )
    assert 0 < (data.times == 20).sum() < 4

    def likelihood(persons):
        model = brt.hm(data, scores=scores, persons=persons)
        terms = [pm.logp(rv, model.rvs_to_values[rv], warn_rvs=False).sum() for rv in model.observed_RVs]
        program = Program(terms, model.free_RVs)
        return lambda **own: sum(program({rv: np.asarray((truth | own)[rv.name]) for rv in model.free_RVs}))

    sampled = likelihood("sampled")
    z = np.linspace(-6, 6, 25)
    rho = truth["ability_speed_corr"]
    grid = [
        sampled(ability=[a], speed=[0.3 * (rho * a + np.sqrt(1 - rho**2) * e)])
        + stats.norm.logpdf([a, e]).sum()
        for a in z
        for e in z
    ]
    assert np.log(np.exp(grid).sum() / 4) == pytest.approx(likelihood("integrated")(), abs=1e-4)


def test_simulate_uses_what_is_given_and_gives_a_frame_that_the_reader_takes():
    model = brt.hm(brt.persons_by_items(persons=4000, items=2, time_unit="s"))
    given = {
        "easiness": [0, 2],
        "discrimination": 1e-3,
        "time_intensity": [1, 3],
        "time_sd": 0.4,
        "speed_sd": 0.3,
    }
    frame = brt.simulate(model, given, random_seed=1)
    data = brt.Responses.from_wide(
        frame, scores=["item1", "item2"], times=["item1_time", "item2_time"], time_unit="s"
    )
    np.testing.assert_allclose(data.scores.mean(0), [0.5, 0.881], atol=0.03)
    np.testing.assert_allclose(np.log(data.times).mean(0), [1, 3], atol=0.03)
    np.testing.assert_allclose(np.cov(np.log(data.times).T), [[0.25, 0.09], [0.09, 0.25]], atol=0.02)
    pd.testing.assert_frame_equal(frame, brt.simulate(model, given, random_seed=1))
    for bad, message in [
        ({"speed_sdd": 1}, "'speed_sd'"),
        ({"speed_sd": -1}, "outside"),
        ({"difficulty": 0}, "derived"),
        ({"easiness": [1, 2, 3]}, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            brt.simulate(model, bad)
