import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from item_oracle import curves, random_table, table_of

import bayes_rt as brt
from bayes_rt.data.tests.item_tables import read_item_table
from bayes_rt.measurement.items.bank import item_bank

MIXED = ["rasch", "2pl", "3pl", "pcm", "gpcm", "grm"]
seeds = st.integers(0, 10**6)


@pytest.fixture
def table():
    return random_table(np.random.default_rng(0), MIXED, steps=3)


@given(seeds)
def test_curves_and_information_equal_the_plain_formulas(seed):
    table = random_table(np.random.default_rng(seed), MIXED)
    theta = np.linspace(-4, 4, 9)
    bank, plain = item_bank(table), curves(table, theta)
    above, below = curves(table, theta + 1e-5), curves(table, theta - 1e-5)
    each = brt.information(table, theta, per_item=True)
    for j, name in enumerate(bank.items):
        np.testing.assert_allclose(bank.probabilities(j, theta)[0], plain[name], atol=1e-12)
        fisher = (((above[name] - below[name]) / 2e-5) ** 2 / plain[name]).sum(0)
        np.testing.assert_allclose(each.query("item == @name").information, fisher, atol=1e-6)
    whole = brt.information(table, theta)
    np.testing.assert_allclose(whole.standard_error**-2, each.groupby("theta").information.sum())


@given(seeds, st.sampled_from([0.1, 1, 10]), st.sampled_from([2, 4, 20]))
def test_thresholds_solve_their_equations(seed, spread, steps):
    table = random_table(np.random.default_rng(seed), MIXED, steps=steps)
    table["difficulty"] *= spread
    for name, rows in brt.item_table(table).groupby("item"):
        p = curves(rows, rows.thurstonian_threshold)[name]
        np.testing.assert_allclose(np.diag(1 - p.cumsum(0)), 0.5, atol=1e-7)
        p = curves(rows, rows.expected_score_threshold)[name]
        np.testing.assert_allclose(np.arange(len(p)) @ p, rows.step - 0.5, atol=1e-7)


@pytest.mark.parametrize(
    ("steps", "thurstonian", "expected", "disordered"),
    [
        ([-0.5, 1.7], [-0.5959, 1.7959], [-0.7336, 1.9336], [False, False]),
        ([1.3, -0.6], [0.1578, 0.5422], [-0.3107, 1.0107], [False, True]),
    ],
)
def test_worked_thresholds(steps, thurstonian, expected, disordered):
    result = brt.item_table(table_of([{"item": "q", "model": "pcm", "a": 1, "b": steps}]))
    np.testing.assert_allclose(result.thurstonian_threshold, thurstonian, atol=5e-5)
    np.testing.assert_allclose(result.expected_score_threshold, expected, atol=5e-5)
    assert result.disordered.tolist() == disordered
    assert result.difficulty_sd.isna().all()


def test_thresholds_match_tam(reference_data):
    items = json.loads((reference_data / "timss_pcm.json").read_text())["items"]
    result = brt.item_table(
        table_of({"item": i["item"], "model": "pcm", "a": 1, "b": i["delta"]} for i in items)
    )
    for ours, theirs, tolerance in [
        ("thurstonian_threshold", "thurstonian", 1e-4),
        ("thurstonian_threshold", "thurstonian_exact", 1e-7),
        ("expected_score_threshold", "expected_score_thresholds", 1e-7),
    ]:
        np.testing.assert_allclose(result[ours], np.concatenate([i[theirs] for i in items]), atol=tolerance)
    assert result.disordered.sum() == 4


@pytest.mark.parametrize(("file", "model"), [("timss_gpcm", "gpcm"), ("science_grm", "grm")])
def test_information_matches_mirt(reference_data, file, model):
    peer = json.loads((reference_data / f"{file}.json").read_text())
    table = table_of({"item": i["item"], "model": model, "a": i["slope"], "b": i["b"]} for i in peer["items"])
    result = brt.information(table, peer["test_information"]["theta"])
    np.testing.assert_allclose(result.information, peer["test_information"]["information"], atol=1e-6)


def test_draws_are_summarised_like_their_tables_one_by_one(table):
    rng, one = np.random.default_rng(1), item_bank(table)
    many = one.at(np.zeros(15, int)).rescaled(rng.lognormal(0, 0.3, 15), rng.normal(0, 0.5, 15))
    many = replace(many, intercept=many.intercept + rng.normal(0, 0.03, many.intercept.shape))
    singles = np.array([brt.item_table(many.at([d])).expected_score_threshold for d in range(15)])
    result = brt.item_table(many, prob=0.5)
    np.testing.assert_allclose(result.expected_score_threshold, singles.mean(0), atol=1e-7)
    np.testing.assert_allclose(result.expected_score_threshold_sd, singles.std(0, ddof=1), atol=1e-7)
    np.testing.assert_allclose(
        result.expected_score_threshold_upper, np.quantile(singles, 0.75, 0), atol=1e-7
    )


def test_an_untidy_file_and_our_own_output_read_like_the_table(table, tmp_path):
    untidy = table.assign(discrimination=table.discrimination / 1.7, D=1.7, model=table.model.str.upper())
    untidy["guessing"] = untidy.guessing.replace(0, np.nan)
    untidy.sample(frac=1, random_state=1).rename(columns=str.title).to_csv(tmp_path / "bank.csv", index=False)
    brt.item_table(table).to_csv(tmp_path / "ours.csv", index=False)
    clean = read_item_table(table)
    for source in (tmp_path / "bank.csv", tmp_path / "ours.csv", table.set_index(["item", "step"])):
        read = read_item_table(source).select(clean.items)
        assert read.models == clean.models
        for name in ("n_categories", "graded", "discrimination", "difficulty", "guessing"):
            np.testing.assert_allclose(getattr(read, name), getattr(clean, name))


@pytest.mark.parametrize(
    ("row", "column", "value", "message"),
    [
        (4, "step", 1, "same item and step.*'q3'"),
        (5, "step", 4, "without a gap.*'q3'"),
        (4, "step", np.nan, "'step' is missing"),
        (10, "difficulty", -9, "must rise.*'q5'"),
        (7, "discrimination", 9, "differs within.*'q4'"),
        (1, "discrimination", 0, "must be positive.*'q1'"),
        (1, "discrimination", np.nan, "'discrimination' is missing.*'q1'"),
        (0, "difficulty", "hard", "finite number.*'q0'.*'hard'"),
        (0, "difficulty", np.inf, "finite number"),
        (2, "guessing", np.nan, "'guessing' is missing.*'q2'"),
        (2, "guessing", 25, "below 1"),
        (6, "guessing", 0.2, "one step"),
        (0, "model", "rash", "Did you mean 'rasch'"),
        (0, "item", None, "'item' is blank"),
    ],
)
def test_a_faulty_cell_is_named(table, row, column, value, message):
    faulty = table.astype(object)
    faulty.loc[row, column] = value
    with pytest.raises(ValueError, match=message):
        read_item_table(faulty)


def test_faulty_columns_and_arguments_are_named(table):
    with pytest.raises(ValueError, match="Rename 'guesing'"):
        read_item_table(table.rename(columns={"guessing": "guesing"}))
    with pytest.raises(ValueError, match="no column 'difficulty'"):
        read_item_table(table.drop(columns="difficulty"))
    with pytest.raises(ValueError, match="intercepts"):
        read_item_table(table.assign(d=-table.difficulty))
    with pytest.raises(ValueError, match="several steps needs"):
        read_item_table(table.assign(model="2pl"))
    with pytest.raises(ValueError, match="no rows"):
        read_item_table(table.iloc[:0])
    with pytest.raises(ValueError, match="Did you mean 'q1'"):
        read_item_table(table).select(["Q1"])
    with pytest.raises(ValueError, match="prob must"):
        brt.item_table(table, prob=89)
    with pytest.raises(TypeError, match="Expected a fit"):
        brt.item_table(pd.Series([1.0]))
