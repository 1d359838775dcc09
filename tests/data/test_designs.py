import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rt.data import between_subjects, latin_square, persons_by_items

CONDITIONS = {"x": [-0.5, 0.5], "cue": ["valid", "neutral", "invalid"]}


@given(st.integers(1, 3), st.integers(1, 3))
def test_a_latin_square_is_balanced_over_subjects_and_items(lists, sets):
    frame = latin_square(subjects=6 * lists, items=6 * sets, conditions=CONDITIONS).frame
    assert (pd.crosstab(frame["subj"], frame["item"]) == 1).all(axis=None)
    for unit, count in (("subj", sets), ("item", lists)):
        table = pd.crosstab(frame[unit], [frame["x"], frame["cue"]])
        assert table.shape[1] == 6
        assert (table == count).all(axis=None)


def test_between_subjects():
    frame = between_subjects(subjects=12, items=3, conditions=CONDITIONS).frame
    assert (frame.groupby("subj")[["x", "cue"]].nunique() == 1).all(axis=None)
    assert frame.value_counts(["x", "cue"]).tolist() == [6] * 6
    assert frame["cue"].cat.categories[0] == "valid"


def test_persons_by_items():
    given = np.array([[1, 0], [1, 1], [0, 1]], bool)
    layout = persons_by_items(
        persons=3, items=2, categories=[2, 5], time_unit="min", time_limit=0.5, groups=2, administered=given
    ).layout
    assert layout.scores.tolist() == [[0, -1], [0, 0], [-1, 0]]
    np.testing.assert_array_equal((layout.times > 0) & (layout.times < 0.5), given)
    assert (layout.n_categories.tolist(), layout.groups.tolist()) == ([2, 5], [0, 0, 1])
    assert persons_by_items(persons=3, items=2, groups={"b": 1, "a": 2}).layout.group_labels == ("b", "a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"persons": 2.5}, "whole number"),
        ({"categories": 1}, "at least 2"),
        ({"categories": [2, 3]}, "2 entries for 3 items"),
        ({"groups": {"a": 1}}, "add up to 1"),
        ({"administered": np.ones((3, 4))}, r"shape \(4, 3\)"),
        ({"time_limit": 30}, "time_unit="),
        ({"persons": 10**9}, "the limit is"),
    ],
)
def test_bad_tests(options, message):
    with pytest.raises(ValueError, match=message):
        persons_by_items(**{"persons": 4, "items": 3} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditions": {"x": [1, 1]}}, "distinct levels"),
        ({"conditions": {"item": [1, 2]}}, "another name"),
        ({"subjects": 2}, "never occur"),
        ({"subjects": 10**9}, "the limit is"),
    ],
)
def test_bad_experiments(options, message):
    with pytest.raises(ValueError, match=message):
        between_subjects(**{"subjects": 6, "conditions": CONDITIONS} | options)


def test_a_test_design_takes_limits_by_item_and_raters():
    timed = persons_by_items(persons=4, items=2, time_unit="s", time_limit={"item2": 1}).layout
    assert timed.time_limits.tolist() == [np.inf, 1] and timed.times[0].tolist() == [1, 0.5]
    rated = persons_by_items(persons=12, items=2, raters=4, ratings=3).layout
    assert len(rated.raters) == 4 and ((rated.scores >= 0).sum(1) == 2 * 3).all()
