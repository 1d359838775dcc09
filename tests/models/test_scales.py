"""Several correlated scales: against brute force, against TAM, and one scale at a time."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute_force import integrate_scales
from given_fits import fit_at
from scipy import stats

import bayes_rt as brt
from bayes_rt.models.recipe import recipe_of
from bayes_rt.workflow.simulation import Simulator


def scales_of(size, each=3):
    return {"abcde"[d]: [f"item{d * each + j + 1}" for j in range(each)] for d in range(size)}


def given(size, correlation, persons=5, builder=brt.pcm, **design):
    """A fit at known parameters, its record, those parameters with the matrix, and the true persons."""
    model = builder(
        brt.persons_by_items(persons=persons, items=3 * size, categories=3, **design), scales=scales_of(size)
    )
    matrix = np.where(np.eye(size), 1, correlation)
    simulation = Simulator(model)(np.random.default_rng(size), {"scale_corr": matrix})
    record = replace(recipe_of(model).record, data=simulation.data)
    return (
        fit_at(record, simulation.parameters),
        record,
        simulation.parameters | {"scale_corr": matrix},
        simulation.truth,
    )


# The grid serves the first three. A prior as thin as the fourth's, and four scales, need importance sampling.
@pytest.mark.parametrize(
    ("size", "correlation", "builder", "tolerance"),
    [
        (2, 0.7, brt.grm, 1e-4),
        (3, 0.6, brt.pcm, 1e-3),
        (3, -0.3, brt.gpcm, 1e-3),
        (3, 0.99, brt.pcm, 0.01),
        (4, 0.5, brt.pcm, 0.01),
    ],
)
def test_scores_and_likelihoods_equal_brute_force(size, correlation, builder, tolerance):
    fit, record, p, _ = given(size, correlation, builder=builder, groups=2)
    table, likelihood = brt.person_scores(fit), brt.log_likelihood(fit)
    for person in range(5):
        exact, points, weights = integrate_scales(
            p, record, scales_of(size), person, 21 if size > 3 else 61, 6
        )
        mean = weights @ points
        sd = np.sqrt(weights @ (points - mean) ** 2)
        row = table.loc[person]
        assert likelihood[person] == pytest.approx(exact, abs=tolerance)
        for scale, m, s in zip(scales_of(size), mean, sd, strict=True):
            assert [row[f"ability_{scale}"], row[f"ability_{scale}_sd"]] == pytest.approx(
                [m, s], abs=3 * tolerance * s
            )


def test_plausible_values_are_joint_draws():
    fit, record, p, _ = given(3, 0.6)
    many = record.data.take(np.zeros(4000, int))
    table = brt.person_scores(
        fit, replace(many, persons=pd.RangeIndex(4000)), plausible_values=1, random_seed=1
    )
    draws = table[[f"ability_{scale}_pv1" for scale in "abc"]].to_numpy()
    _, points, weights = integrate_scales(p, record, scales_of(3), 0)
    covariance = np.cov(points.T, aweights=weights, ddof=0)
    standard = np.linalg.solve(np.linalg.cholesky(covariance), (draws - weights @ points).T)
    np.testing.assert_allclose(standard.mean(1), 0, atol=4 / 4000**0.5)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=4 * (2 / 4000) ** 0.5)


def test_one_scale_is_scored_like_its_rows_of_the_item_table():
    fit, record, *_ = given(2, 0.7, persons=40, groups=2)
    table, joint = brt.item_table(fit), brt.person_scores(fit)
    assert table.scale.tolist() == ["a"] * 6 + ["b"] * 6
    alone = brt.person_scores(brt.one_scale(fit, "b"))
    tabled = brt.person_scores(table.query("scale == 'b'"), record.data.take_items([3, 4, 5]))
    np.testing.assert_allclose(alone[["ability", "ability_sd"]], tabled[["ability", "ability_sd"]], atol=1e-5)
    np.testing.assert_allclose(alone.wle, joint.wle_b)
    assert (joint.ability_b_sd**2).mean() < (alone.ability_sd**2).mean()
    assert set(brt.reliability(joint).index) == {"ability_a", "ability_b", "wle_a", "wle_b"}
    with pytest.raises(ValueError, match="one_scale"):
        brt.person_fit(fit)
    with pytest.raises(ValueError, match="measure the scales"):
        brt.person_scores(table, record.data)


def test_the_prior_of_the_correlations_is_lkj_and_one_can_be_fixed():
    design = brt.persons_by_items(persons=2, items=12)
    simulator, rng = Simulator(brt.pcm(design, scales=scales_of(4))), np.random.default_rng(1)
    draws = np.array([simulator(rng).truth["scale_corr"] for _ in range(400)])
    for pair in ((0, 1), (2, 3)):
        assert stats.kstest(draws[:, *pair], stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001
    fixed = brt.draw_parameters(brt.pcm(design, scales=scales_of(4), priors={"scale_corr[b, d]": 0.3}))
    assert fixed["scale_corr"][3, 1] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ({"a": "item*"}, "two or more"),
        ({"a": ["item1", "item2"], "b": ["item2", "item3", "item4"]}, "'item2' to several"),
        ({"a": ["item1", "item2", "item3"], "b": ["item4"]}, "at least two items"),
        ({"a": ["item1", "item2"], "b": ["item3", "item4"]}, "leaves out 'item5'"),
        ({"a": ["item1", "item2"], "b": ["item3", "itme4"]}, "item4"),
    ],
)
def test_each_item_has_one_scale(scales, message):
    with pytest.raises(ValueError, match=message):
        brt.pcm(brt.persons_by_items(persons=5, items=5), scales=scales)


def test_three_scales_of_a_questionnaire_agree_with_tam(reference_data):
    tam = json.loads((reference_data / "bfi_scales.json").read_text())
    data = brt.Responses.from_wide(
        brt.read_table(reference_data / "bfi.csv"), scores="*", reverse=tam["reversed"]
    )
    fit = brt.sample(brt.pcm(data, scales={name: f"{name}*" for name in tam["scales"]}), random_seed=1)
    table = brt.population_table(fit)
    assert brt.verdict(fit).converged and fit.posterior.scale_corr.shape[2:] == (3, 3)
    assert list(table.index[3:]) == ["scale_corr[A, C]", "scale_corr[A, E]", "scale_corr[C, E]"]
    expected = [*tam["sd"], *np.array(tam["corr"])[np.triu_indices(3, 1)]]
    assert (abs(table["mean"] - expected) < table["sd"] / 2).all()
