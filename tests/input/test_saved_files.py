"""However a file was saved, the model gets the values and labels that went into it."""

import numpy as np
import pandas as pd
import pytest
from saved_files import SAVERS

import bayes_rt as brt
from bayes_rt.models.recipe import recipe_of


@pytest.mark.parametrize("saved", SAVERS)
@pytest.mark.parametrize("build_test", ["wide file", "long file"], indirect=True)
def test_scores_and_times(build_test, wide, saved):
    data, scores = recipe_of(build_test(wide, saved=saved)).record.data, wide.filter(like="_score")
    assert [item.lower() for item in data.items] == list(scores.columns.str.lower())
    assert list(data.persons) == list(wide["id"])
    np.testing.assert_array_equal(data.scores, scores.fillna(-1))
    np.testing.assert_array_equal(data.times, wide[scores.columns.str.replace("score", "rt")])


@pytest.mark.parametrize("saved", SAVERS)
@pytest.mark.parametrize("build_trials", ["mixed_model file", "guessing_mixture file"], indirect=True)
def test_trials(build_trials, trials, saved):
    data = recipe_of(build_trials(trials, saved)).record.data
    predictor = next(iter(data.predictors.values()))
    np.testing.assert_array_equal(data.outcome, trials["rt"])
    assert data.correct is None or list(data.correct) == list(trials["acc"])
    assert predictor.terms == ("Intercept", "kind[near]", "load")
    np.testing.assert_array_equal(predictor.matrix[:, 1:].T, [trials["kind"] == "near", trials["load"]])
    assert [predictor.groups[0].levels[code] for code in predictor.groups[0].codes] == list(trials["subj"])


@pytest.mark.parametrize("saved", [name for name in SAVERS if name != "fixed width"])
def test_item_tables(wide, through_command, tmp_path, saved):
    bank = pd.DataFrame(
        {
            "item": np.repeat(["Q10_score", "Q2_score"], 2),
            "step": [1, 2, 1, 2],
            "model": "gpcm",
            "discrimination": [1.125, 1.125, 0.75, 0.75],
            "difficulty": [-0.625, 1.25, 0.5, -0.25],
            "D": 1.7,
        }
    )
    path, _ = SAVERS[saved](bank, tmp_path / "bank")
    model = through_command(wide, {"scores": "Q*_score"}, {"name": "gpcm", "fixed_items": path.name})
    for table in (brt.item_table(path), pd.DataFrame(recipe_of(model).record.options["fixed_items"])):
        assert list(table["item"]) == list(bank["item"])
        np.testing.assert_allclose(table["discrimination"], 1.7 * bank["discrimination"])
        np.testing.assert_allclose(table["difficulty"], bank["difficulty"])


@pytest.mark.parametrize("saved", ["Excel's CSV UTF-8", "workbook", "SPSS", "Parquet"])
def test_blank_rows_are_counted_and_numbered_items_keep_their_names(tmp_path, saved):
    frame = pd.DataFrame({"item": pd.array([7, 12, 30]), "model": "rasch", "difficulty": [0.5, 1.5, 2.5]})
    path, _ = SAVERS[saved](frame, tmp_path / "bank")
    assert any("blank rows" in note for note in brt.read_table(path).attrs["notes"])
    assert list(brt.item_table(path)["item"]) == ["7", "12", "30"]


@pytest.mark.parametrize("saved", ["clean", "workbook", "SPSS", "Parquet"])
def test_missing_codes_and_text_columns_can_be_declared_in_every_format(tmp_path, saved):
    frame = pd.DataFrame(
        {"id": pd.array([7, 12, 30]), "age": [31, -99, 24], "school": ["north", "south", "?"]}
    )
    path, _ = SAVERS[saved](frame, tmp_path / "persons")
    table = brt.read_table(path, text="id", missing=["-99", "?"])
    assert list(table["id"]) == ["7", "12", "30"]
    assert table.isna().sum().to_dict() == {"id": 0, "age": 1, "school": 1} and table["age"].sum() == 55
