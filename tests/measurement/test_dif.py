"""DIF contrasts against TAM's, against the truth of simulations, and against their own errors."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from given_fits import fit_at, simulated
from item_oracle import answers
from real_data import timss

import bayes_rt as brt
from bayes_rt import dif
from bayes_rt.models.record import read_record


def with_dif(rng, builder, categories, shifts, persons=2000, groups=2, missing=0.0):
    """A fit at the first group's truth, to data whose last group finds the items harder by `shifts`."""
    record, values, truth = simulated(rng, builder, persons, categories, groups=groups, missing=missing)
    table, data = brt.item_table(fit_at(record, values)), record.data
    table["difficulty"] += np.repeat(shifts, np.subtract(categories, 1))
    moved = answers(rng, table, truth["ability"]).to_numpy()
    scores = np.where((data.groups == groups - 1)[:, None] & (data.scores >= 0), moved, data.scores)
    record = replace(record, data=data.with_outcomes(scores))
    # Scatter marks the slopes as estimated.
    return fit_at(record, values, rng, 4, 0 if builder == "pcm" else 1e-3)


def test_timss_agrees_with_tam(reference_data):
    model = brt.pcm(timss(reference_data, group="IDCNTRY"))
    table = dif(brt.sample(model, chains=2, random_seed=1, progress=False)).set_index("item")
    peer = pd.Series(json.loads((reference_data / "timss_dif.json").read_text())["contrast"])
    np.testing.assert_allclose(table.contrast - table.contrast.mean(), peer[table.index], atol=0.02)
    assert set(table.group) == {"158"} and table.grade["M032166"] == "C"


@pytest.mark.parametrize(
    ("builder", "categories"), [("pcm", [2] * 20), ("gpcm", [2, 2, 3, 4] * 3), ("grm", [4] * 8)]
)
def test_a_quarter_of_the_items_shifted_one_way_do_not_set_the_scale(builder, categories):
    rng, shifted = np.random.default_rng(0), np.arange(len(categories)) < len(categories) / 4
    table = pd.concat(
        dif(with_dif(rng, builder, categories, 0.7 * shifted)).assign(true=0.7 * shifted) for _ in range(8)
    )
    found = (table.grade != "A").groupby(table.true).mean()
    assert found[0.7] >= 0.9 and found[0] <= 0.05
    errors = table.contrast - table.true
    assert abs(errors.mean()) < 0.04
    assert 0.8 < (errors / table.contrast_sd).std() < 1.25


def test_each_group_is_set_against_the_reference_on_the_items_that_they_share():
    rng = np.random.default_rng(1)
    fit = with_dif(rng, "pcm", [2, 3] * 4, [-1.2] + [0] * 7, persons=4500, groups=3, missing=0.2)
    table = dif(fit)
    assert table.query("grade != 'A'")[["item", "grade"]].values.tolist() == [["item1", "C"]]
    row = table.iloc[8]
    assert row.contrast == pytest.approx(-1.2, abs=3 * row.contrast_sd) and not row.anchor
    named = dif(fit, anchors="item1")
    np.testing.assert_allclose(named.contrast[8:], table.contrast[8:] - row.contrast, atol=1e-9)
    assert named.anchor.sum() == 2


def test_splitting_an_item_leaves_its_contrast_and_gives_each_group_its_score_table():
    rng = np.random.default_rng(4)
    whole = with_dif(rng, "pcm", [2, 3] * 4, [1.0] + [0] * 7)
    model = brt.pcm(read_record(whole).data, split_items="item1")
    fit = brt.sample(model, draws=300, chains=2, random_seed=1, progress=False)
    table, items = dif(fit), brt.item_table(fit)
    np.testing.assert_allclose(table.contrast, dif(whole).contrast, atol=0.02)
    assert table.contrast[0] == pytest.approx(items.difficulty[1] - items.difficulty[0], abs=0.05)
    data = read_record(fit).data
    keys = pd.DataFrame({"group": np.array(data.group_labels)[data.groups], "raw_score": data.scores.sum(1)})
    for source in (fit, items):
        np.testing.assert_allclose(
            keys.merge(brt.score_table(source), how="left").wle, brt.person_scores(fit).wle, atol=1e-3
        )
    assert list(brt.item_fit(fit).n_answered[:3]) == [1000, 1000, 2000]
    with pytest.raises(ValueError, match="a version for each group"):
        brt.equate(brt.link(fit, whole))


def test_a_fit_without_groups_is_refused_with_the_remedy():
    record, values, _ = simulated(np.random.default_rng(2), "pcm", 50, [2] * 4)
    with pytest.raises(ValueError, match="group="):
        dif(fit_at(record, values))


@pytest.mark.parametrize("builder", ["hm", "bihm"])
def test_models_with_times_and_covariates_show_no_dif_where_there_is_none(builder):
    rng = np.random.default_rng(3)
    record, values, _ = simulated(rng, builder, 1500, [2, 3] * 6, groups=2, covariate=True, missing=0.1)
    table = dif(fit_at(record, values, rng, 4, 1e-3))
    assert 0.5 < np.sqrt(((table.contrast / table.contrast_sd) ** 2).mean()) < 1.5
