"""Each doubtful input stops in every reader, in Python and on the command line, until it is declared."""

import math

import numpy as np
import pandas as pd
import pytest

from bayes_rt.models.recipe import recipe_of

FEW, MANY = [3, 40], list(range(0, 90, 5))


def scores_as(change):
    return lambda frame: frame.assign(**frame.filter(like="_score").map(change, na_action="ignore"))


def times_as(change):
    return lambda frame: frame.assign(**change(frame.filter(regex="rt$")))


def cells(rows, column, value, after=lambda frame: frame):
    def edit(frame):
        frame = after(frame)
        return frame.assign(**{column: frame[column].astype(object).mask(frame.index.isin(rows), value)})

    return edit


def data_of(model):
    return recipe_of(model).record.data


LETTERS = scores_as(lambda score: "aBc"[int(score)])
FROM_ONE = scores_as(lambda score: score + 1)
# The edit, what the message must hold, what settles it, and the rows of Q2 that then have no score.
SCORE_FAULTS = {
    "letters": (
        cells(FEW, "Q2_score", "Z", LETTERS),
        ["text", "categories=", "missing_scores="],
        {"categories": ["A", "B", "C"], "missing_scores": ["z"]},
        FEW,
    ),
    "a scale around 0": (scores_as(lambda score: score - 1), ["negative"], {"categories": [-1, 0, 1]}, []),
    "-1 for missing": (
        cells(FEW, "Q2_score", -1),
        ["-1 in 2 cells of 'Q2_score'"],
        {"missing_scores": [-1]},
        FEW,
    ),
    "a stray 99": (
        cells(FEW, "Q2_score", 99),
        ["99 in 2 cells of 'Q2_score'"],
        {"missing_scores": [99]},
        FEW,
    ),
    "zeros on a scale from 1": (
        cells(FEW, "Q2_score", 0, FROM_ONE),
        ["0 in 2 cells of 'Q2_score'", "missing_scores="],
        {"missing_scores": [0]},
        FEW,
    ),
    "half points": (
        scores_as(lambda score: score / 2),
        ["0.5", "categories="],
        {"categories": [0, 0.5, 1]},
        [],
    ),
}


@pytest.mark.parametrize("fault", SCORE_FAULTS)
def test_scores(build_test, wide, fault):
    edit, words, remedy, blank = SCORE_FAULTS[fault]
    with pytest.raises(ValueError) as stop:
        build_test(edit(wide).infer_objects())
    assert all(word in str(stop.value) for word in words), stop.value
    expected = wide.filter(like="_score").fillna(-1)
    expected.loc[blank, "Q2_score"] = -1
    np.testing.assert_array_equal(data_of(build_test(edit(wide).infer_objects(), **remedy)).scores, expected)


def test_scores_from_one_are_read_as_from_zero_and_say_so(build_test, wide):
    data = data_of(build_test(FROM_ONE(wide)))
    np.testing.assert_array_equal(data.scores, wide.filter(like="_score").fillna(-1))
    assert "Scores start at 1" in repr(data)


def test_an_unused_middle_category(build_test, wide):
    wide["Q2_score"] = wide["Q2_score"].replace(1, 2)
    with pytest.raises(ValueError, match=r"Nobody scored 1 on item 'Q2_score'.*categories="):
        build_test(wide)
    steps = data_of(build_test(wide, categories=[0, 1, 2])).summary().flagged_steps
    assert steps[["item", "step"]].to_numpy().tolist() == [["Q2_score", 1], ["Q2_score", 2]]


@pytest.mark.filterwarnings("ignore::bayes_rt.DataWarning")
def test_an_item_against_the_rest(build_test, wide):
    turned = wide.assign(Q2_score=2 - wide["Q2_score"])
    assert "'Q2_score' (r = -" in data_of(build_test(turned)).alerts[0]
    data = data_of(build_test(turned, reverse=["Q2_score"]))
    assert not data.alerts and list(data.scores[:, 0]) == list(wide["Q2_score"])


def test_a_person_twice(build_test, wide):
    with pytest.raises(ValueError, match=r"(?s)one row per person.*021"):
        build_test(pd.concat([wide, wide.iloc[[3]]], ignore_index=True))


@pytest.mark.parametrize("value", [0, -2.5, math.inf, 10000])
def test_a_code_among_the_times_of_a_test_costs_only_the_time(build_test, wide, value):
    wide.loc[FEW, "Q2_rt"] = value
    with pytest.raises(ValueError, match=r"2 times in '[^']*Q2.*missing_times="):
        build_test(wide)
    data = data_of(build_test(wide, missing_times=[value]))
    assert list(np.flatnonzero(np.isnan(data.times[:, 0]))) == FEW and (data.scores[:, 0] >= 0).all()


@pytest.mark.parametrize("value", [0, -2.5, math.inf, math.nan])
def test_a_code_among_the_times_of_trials_costs_only_those_trials(build_trials, trials, value):
    trials.loc[FEW, "rt"] = value
    with pytest.raises(ValueError, match=r"'rt'.*missing_times="):
        build_trials(trials)
    data = data_of(build_trials(trials, missing_times=[value]))
    assert list(data.outcome) == list(trials["rt"].drop(FEW)) and "Left out 2 trials" in repr(data)


def test_the_deadline_of_a_test(build_test, wide):
    wide.loc[MANY, "Q2_rt"] = 60
    with pytest.raises(ValueError, match=r"pile up at 60 s.*18 times.*time_limit=.*missing_times="):
        build_test(wide)
    with pytest.raises(ValueError, match=r"more than 10% above time_limit=50.*missing_times="):
        build_test(wide, time_limit=50)
    for limit in (60, math.inf):
        data = data_of(build_test(wide, time_limit=limit))
        assert data.time_limit == limit and (data.times == 60).sum() == len(MANY)


def test_the_deadline_of_trials(build_trials, trials):
    trials.loc[MANY, "rt"] = 2000
    with pytest.raises(ValueError, match=r"pile up at 2000 ms.*18 times.*time_limit=.*missing_times="):
        build_trials(trials)
    assert "18 " in next(
        line
        for line in repr(data_of(build_trials(trials, time_limit=2000))).split("\n")
        if "censored" in line
    )
    assert len(data_of(build_trials(trials, time_limit=math.inf)).outcome) == len(trials)


def test_the_unit_and_repeated_times_of_a_test(build_test, wide):
    with pytest.raises(ValueError, match="time_unit="):
        build_test(wide, time_unit=None)
    for edit, cause in (
        (times_as(lambda times: 1000 * times), "median time"),
        (
            times_as(lambda times: dict.fromkeys(times, times["Q2_rt"] + times.index / 1000)),
            "one time repeated",
        ),
    ):
        with pytest.raises(ValueError, match=f"{cause}.*check_times="):
            build_test(edit(wide).round(5), time_limit=math.inf)
        assert (
            data_of(build_test(edit(wide).round(5), check_times=False, time_limit=math.inf)).time_unit == "s"
        )


def test_the_unit_and_repeated_times_of_trials(build_trials, trials):
    with pytest.raises(ValueError, match="time_unit="):
        build_trials(trials, time_unit=None)
    with pytest.raises(ValueError, match=r"median time.*check_times="):
        build_trials(trials, time_unit="s")
    trials["rt"] = trials.groupby("subj")["rt"].transform("first")
    with pytest.raises(ValueError, match=r"one time repeated.*check_times="):
        build_trials(trials, time_limit=math.inf)
    assert len(data_of(build_trials(trials, time_limit=math.inf, check_times=False)).outcome) == len(trials)


@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        ({"person": "idd"}, "id"),
        ({"missing_score": [9]}, "missing_scores"),
        ({"reverse": "Q2_scor"}, "Q2_score"),
    ],
)
def test_a_misspelling_in_a_test(build_test, wide, options, nearest):
    with pytest.raises((TypeError, ValueError), match=f"Did you mean '{nearest}'"):
        build_test(wide, **options)


@pytest.mark.parametrize(
    ("options", "nearest"),
    [({"terms": "laod + (1|subj)"}, "load"), ({"terms": "(1|sbj)"}, "subj"), ({"contrast": {}}, "contrasts")],
)
def test_a_misspelling_in_trials(build_trials, trials, options, nearest):
    with pytest.raises((TypeError, ValueError), match=f"Did you mean '{nearest}'"):
        build_trials(trials, **options)


@pytest.mark.parametrize("column", ["load", "kind", "subj"])
def test_a_missing_predictor(build_trials, trials, column):
    trials.loc[FEW, column] = np.nan
    with pytest.raises(ValueError, match=f"'{column}' is missing.* in 2 rows"):
        build_trials(trials)


def test_a_text_predictor_shows_its_coding_and_takes_a_baseline(build_trials, trials):
    assert "'near' against the baseline 'far'" in repr(data_of(build_trials(trials)))
    data = data_of(build_trials(trials, contrasts={"kind": "near"}))
    assert "'far' against the baseline 'near'" in repr(data)
    assert list(next(iter(data.predictors.values())).matrix[:, 1]) == list(trials["kind"] == "far")


def test_trials_may_repeat(build_trials, trials):
    assert len(data_of(build_trials(pd.concat([trials, trials[:5]], ignore_index=True))).outcome) == 101


def test_too_much_data_is_refused(build_test, wide, monkeypatch):
    monkeypatch.setattr("bayes_rt.data.limits.MAX_CELLS", 700)
    with pytest.raises(ValueError, match=r"Too many cells.*the limit is 700"):
        build_test(wide)


def test_too_many_trials_are_refused(build_trials, trials, monkeypatch):
    monkeypatch.setattr("bayes_rt.data.limits.MAX_TRIALS", 90)
    with pytest.raises(ValueError, match="Too many trials: 96"):
        build_trials(trials)
