import json
import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayes_rt.data import Trials, latin_square, read_table, read_trials, split_formula

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "subj": np.repeat([10, 2, 7, 4], 12),
        "item": np.tile(["Q10", "Q2", "Q3"], 16),
        "type": ["subj-ext", "obj-ext"] * 24,
        "cue": RNG.choice(["a", "b/c", "d"], 48),
        "x": RNG.normal(size=48),
        "z": RNG.random(48),
        "rt": RNG.lognormal(6, 0.3, 48),
        "acc": RNG.random(48) < 0.8,
    }
)


def read(formula="x + (1|subj)", frame=FRAME, **options):
    defaults = {"outcome": "rt", "is_time": True, "time_unit": "ms"}
    return read_trials(frame, formulas={"mean": formula}, **defaults | options)


def predictor(formula, **options):
    return read(formula, **options).predictors["mean"]


def with_cell(column, value):
    return FRAME.assign(**{column: [value, *FRAME[column][1:]]})


@pytest.mark.parametrize(
    "formula",
    [
        "x*z",
        "type*cue + x",
        "0 + cue + type",
        "x:type",
        "(x + z + type)**2 - x:z",
        "np.log(z) + I(x**2)",
    ],
)
def test_matrices_equal_those_of_formulae(formula):
    from formulae import design_matrices

    expected = design_matrices(formula, FRAME).common.as_dataframe()
    expected = expected.rename(columns=lambda name: name.replace("/", "_"))
    ours = predictor(formula)
    assert sorted(ours.terms) == sorted(expected.columns)
    np.testing.assert_allclose(ours.matrix, expected[list(ours.terms)])


def test_a_slope_within_each_level():
    nested = predictor("type/x")
    assert nested.terms[2:] == ("type[obj-ext]:x", "type[subj-ext]:x")
    np.testing.assert_array_equal(nested.matrix[:, 2], FRAME["x"] * (FRAME["type"] == "obj-ext"))


def test_functions():
    x, z = FRAME["x"], FRAME["z"]
    matrix = predictor("scale(z) + I(-x^2 / 2) + I(x > 0) - 1").matrix
    np.testing.assert_allclose(matrix, np.column_stack([(z - z.mean()) / z.std(), -(x**2) / 2, x > 0]))
    assert predictor("C(subj)").terms == ("Intercept", "C(subj)[4]", "C(subj)[7]", "C(subj)[10]")


@pytest.mark.parametrize(
    ("choice", "term", "values", "shown"),
    [
        ("treatment", "type[subj-ext]", [1, 0], "baseline 'obj-ext'"),
        ("subj-ext", "type[obj-ext]", [0, 1], "baseline 'subj-ext'"),
        ("sum", "type[obj-ext]", [-1, 1], "-1 for 'subj-ext'"),
        ({"obj-ext": 0.5, "subj-ext": -0.5}, "type", [-0.5, 0.5], "obj-ext = +0.5"),
    ],
)
def test_contrasts(choice, term, values, shown):
    trials = read("type + (type|subj)", contrasts={"type": choice})
    for part in (trials.predictors["mean"], *trials.predictors["mean"].groups):
        assert (part.terms, part.matrix[:2, 1].tolist()) == (("Intercept", term), values)
    assert shown in repr(trials)


@pytest.mark.parametrize(
    ("formula", "terms", "blocks"),
    [
        ("(x|subj)", ("Intercept", "x"), (0, 0)),
        ("(1 + x||subj)", ("Intercept", "x"), (0, 1)),
        ("(1|subj) + (0 + x + z|subj)", ("Intercept", "x", "z"), (0, 1, 1)),
        ("(x - 1|subj)", ("x",), (0,)),
    ],
)
def test_group_terms(formula, terms, blocks):
    (group,) = predictor(formula).groups
    assert (group.terms, group.blocks, group.levels) == (terms, blocks, ("2", "4", "7", "10"))
    assert group.codes[::12].tolist() == [3, 0, 2, 1]
    np.testing.assert_array_equal(group.matrix, FRAME.assign(Intercept=1)[list(terms)])


def test_powers_group_from_the_right_and_bind_before_signs():
    z = FRAME["z"]
    matrix = predictor("0 + I(2^z^2) + I(2^-z^2) + I((2^z)^2)").matrix
    np.testing.assert_allclose(matrix, np.column_stack([2 ** (z**2), 2 ** -(z**2), 4**z]))


def test_true_and_false_are_levels_of_a_factor():
    assert predictor("0 + acc").terms == ("acc[False]", "acc[True]")
    nested = predictor("acc/x")
    assert nested.terms == ("Intercept", "acc", "acc[False]:x", "acc[True]:x")
    np.testing.assert_array_equal(nested.matrix[:, 1:3].T, [FRAME["acc"], FRAME["x"] * ~FRAME["acc"]])


MATRIX = pd.DataFrame({"ab": [-0.5, 0.5, 0], "rest": [-1, -1, 2]}, index=["a", "b/c", "d"])


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        (MATRIX[::-1], ("ab", "rest")),
        (MATRIX.to_dict(), ("ab", "rest")),
        (MATRIX.T.to_dict("list"), (1, 2)),
        (MATRIX.to_numpy(), (1, 2)),
        (MATRIX.to_numpy().tolist(), (1, 2)),
    ],
)
def test_a_contrast_matrix_in_any_form(choice, names):
    made = predictor("cue", contrasts={"cue": choice})
    assert made.terms == ("Intercept", *(f"cue[{name}]" for name in names))
    np.testing.assert_array_equal(made.matrix[:, 1:], MATRIX.loc[FRAME["cue"]])


def test_new_rows_are_coded_as_the_fitted_ones_even_in_the_first_format():
    contrasts = {"cue": "sum", "type": {"obj-ext": 0.5, "subj-ext": -0.5}, "item": "Q3"}
    trials = read("cue * scale(z) + type + item + (x|subj)", contrasts=contrasts)
    stored = trials.to_dataset()
    record = {key: value for key, value in json.loads(stored.attrs["trials"]).items() if key != "coding"}
    for fitted in (
        trials.take(slice(9)),
        Trials.from_dataset(stored.assign_attrs(trials=json.dumps(record))),
    ):
        new = fitted.at(FRAME.loc[[40, 3]].assign(subj=[4, 99]))
        np.testing.assert_allclose(new.predictors["mean"].matrix, trials.predictors["mean"].matrix[[40, 3]])
        assert new.groups[0].codes.tolist() == [1, -1]
    assert trials.at(FRAME[:2].drop(columns="subj")).groups[0].codes.tolist() == [-1, -1]
    with pytest.raises(ValueError, match="level of cue"):
        trials.at(FRAME.assign(cue="e"))


def test_crossed_and_nested_factors():
    assert predictor("(1|subj) + (1|item)").groups[1].levels == ("Q2", "Q3", "Q10")
    nested = predictor("(1|subj/item)").groups[1]
    assert (nested.factor, len(nested.levels), nested.levels[nested.codes[0]]) == ("subj:item", 12, "10:Q10")


def test_headers_in_another_case_keep_the_formulas_names():
    trials = read(frame=FRAME.rename(columns=str.upper))
    assert trials.predictors["mean"].terms == ("Intercept", "x")
    pd.testing.assert_frame_equal(trials.to_frame(), FRAME[["x", "subj", "rt"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "typ"}, "Did you mean 'type'"),
        ({"outcome": "rts"}, "Did you mean 'rt'"),
        ({"formula": "x z"}, "unexpected 'z'"),
        ({"formula": "x | subj"}, "own brackets"),
        ({"formula": "(x|subj"}, "Cannot read the formula"),
        ({"formula": "x^2"}, r"I\(x \*\* 2\)"),
        ({"formula": "print(x)"}, "Unknown function"),
        ({"formula": "log(x)"}, r"'log\(x\)' is missing"),
        ({"formula": "x + I(2*x)"}, "collinear with 'x'"),
        ({"formula": "(1|subj) + (x|subj)"}, "two brackets"),
        ({"formula": "rt"}, "cannot be a predictor"),
        ({"formula": "type", "contrasts": {"type": "summ"}}, "Did you mean 'sum'"),
        ({"formula": "type", "contrasts": {"tpye": "sum"}}, "Did you mean 'type'"),
        ({"formula": "type", "contrasts": {"type": {"obj-ext": 1}}}, "lacks 'subj-ext'"),
        ({"formula": "type", "frame": with_cell("type", "Subj-ext")}, "look like one label"),
        ({"formula": "type", "frame": with_cell("type", None)}, "'type' is missing in 1 row"),
        ({"frame": with_cell("x", np.nan)}, r"'x' is missing \(NaN\)"),
        ({"frame": with_cell("x", "?")}, r"also text \('\?'\)"),
        ({"frame": with_cell("subj", np.nan)}, "'subj' is missing"),
        ({"frame": FRAME.assign(subj=1)}, "one level"),
        ({"frame": with_cell("acc", 2), "correct": "acc"}, "'acc' has 2"),
        ({"frame": with_cell("acc", np.nan), "correct": "acc"}, "'acc' has nan"),
        ({"outcome": "log(rt)"}, 'family="lognormal" takes their log'),
        ({"outcome": "acc", "time_unit": None}, 'family="bernoulli"'),
        ({"outcome": "acc", "time_unit": None, "is_time": False}, 'family="bernoulli"'),
        ({"is_time": False, "is_binary": True}, "takes 1 or True"),
        ({"formula": "cue", "contrasts": {"cue": np.eye(2)}}, "one for each level"),
        ({"formula": "cue", "contrasts": {"cue": np.eye(3)}}, "collinear"),
        ({"time_unit": None}, "time_unit="),
        ({"time_unit": "s"}, "check_times=False"),
        ({"frame": FRAME.assign(rt=FRAME["subj"] * 100)}, "4 of 4 levels of 'subj'"),
    ],
)
def test_faults(options, message):
    with pytest.raises(ValueError, match=message):
        read(**options)


@pytest.mark.parametrize("value", [0, -5, math.inf, math.nan, "none"])
def test_trials_without_a_time_are_left_out_only_if_declared(value):
    with pytest.raises(ValueError, match="missing_times="):
        read(frame=with_cell("rt", value))
    trials = read(frame=with_cell("rt", value), missing_times=[value], correct="acc")
    np.testing.assert_array_equal(trials.outcome, FRAME["rt"][1:])
    np.testing.assert_array_equal(trials.correct, FRAME["acc"][1:])
    np.testing.assert_array_equal(trials.predictors["mean"].matrix[:, 1], FRAME["x"][1:])
    assert "Left out 1 trial " in repr(trials)


def test_a_deadline():
    frame = FRAME.assign(rt=FRAME["rt"].clip(upper=500))
    with pytest.raises(ValueError, match=r"censored.*math\.inf"):
        read(frame=frame)
    late = FRAME["rt"] >= 500
    trials = read(
        frame=frame.assign(rt=frame.rt + 9 * late, acc=frame.acc.mask(late)), time_limit=500, correct="acc"
    )
    assert trials.time_limit == 500 and f"{late.sum()} times censored at 500" in repr(trials)
    np.testing.assert_array_equal(trials.outcome, frame["rt"])
    np.testing.assert_array_equal(trials.correct, FRAME["acc"] & ~late)
    assert read(frame=frame, time_limit=math.inf).outcome.max() == 500
    assert len(read(frame=frame, missing_times=500).outcome) == (FRAME["rt"] < 500).sum()


def test_other_outcomes_have_no_time_rules():
    frame = FRAME.assign(rt=FRAME["x"].clip(upper=0))
    np.testing.assert_array_equal(read(frame=frame, is_time=False, time_unit=None).outcome, frame["rt"])


def test_a_design_gets_placeholders():
    trials = read(frame=latin_square(subjects=4, items=2, conditions={"x": [-0.5, 0.5]}), correct="acc")
    assert trials.is_design
    assert trials.outcome.tolist() == trials.correct.tolist() == [1] * 8
    simulated = trials.with_outcomes(np.arange(8.0), np.zeros(8))
    assert not simulated.is_design
    assert simulated.take([3, 1]).to_frame().to_dict("list") == {
        "x": [-0.5, 0.5], "subj": [2, 1], "rt": [3, 1], "acc": [0, 0]
    }  # fmt: skip


def test_netcdf_round_trip(tmp_path):
    frame = FRAME.assign(cue=pd.Categorical(FRAME["cue"], ["d", "a", "b/c"]))
    trials = read("cue * x + type + (x||subj) + (1|item)", frame, correct="acc")
    trials.to_dataset().to_netcdf(tmp_path / "t.nc", engine="h5netcdf")
    loaded = Trials.from_dataset(xr.load_dataset(tmp_path / "t.nc", engine="h5netcdf"))
    pd.testing.assert_frame_equal(loaded.to_frame(), trials.to_frame())
    xr.testing.assert_identical(loaded.to_dataset(), trials.to_dataset())
    assert repr(loaded) == repr(trials)
    assert loaded.predictors["mean"].groups[0].blocks == (0, 1)


def test_summary():
    summary = read("type + (1|subj)", correct="acc").summary()
    expected = FRAME.groupby("type").agg({"rt": "median", "acc": "mean"})
    np.testing.assert_allclose(summary.conditions[["median", "accuracy"]], expected)
    assert summary.factors.to_numpy().tolist() == [["subj", 4, 12, 12]]


def test_a_formula_needs_an_outcome():
    with pytest.raises(ValueError, match="one ~"):
        split_formula("x + (1|subj)")


@pytest.mark.parametrize(
    ("name", "formula", "levels"),
    [
        ("gibsonwu", "type + (type|subj) + (type|item)", [37, 15]),
        ("gg05_rc", "condition + (1|subj) + (1|item)", [42, 16]),
        ("dots", "diff * emphasis + (diff|subj)", [20]),
    ],
)
def test_real_experiments(reference_data, name, formula, levels):
    groups = predictor(formula, frame=read_table(reference_data / f"{name}.csv")).groups
    assert [len(group.levels) for group in groups] == levels


def test_the_summary_has_a_row_for_each_value_of_a_numeric_condition():
    frame = pd.DataFrame({"x": [-0.5, 0.5, -0.5, 0.5], "rt": [400, 520, 380, 500]}, index=[0, 1, 0, 1])
    trials = read_trials(frame, outcome="rt", formulas={"mean": "x"}, is_time=True, time_unit="ms")
    assert trials.summary().conditions[["level", "mean"]].to_numpy().tolist() == [["-0.5", 390], ["0.5", 510]]
