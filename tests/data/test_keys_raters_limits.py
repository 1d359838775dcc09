"""Answer keys, raters, time limits by item and lists of globs."""

import math

import numpy as np
import pandas as pd
import pytest

from bayes_rt.data import DataWarning, Responses, persons_by_items

CHOICES = pd.DataFrame({"q1": list("ABbZ"), "q2": ["C", "A", None, "C"], "essay": [0, 2, 1, 2]})
RATED = pd.DataFrame(
    {"id": list("aabbc"), "by": ["x", "y", "y", "z", "x"], "k1": [1, 2, 3, 3, 1], "k2": [2, 1, 2, None, 1]}
)


def stored(data):
    return Responses.from_dataset(data.to_dataset())


@pytest.mark.parametrize("key", ["BC", "b, c", ["B", "C"], {"q2": "C", "q1": "B"}])
def test_a_key_scores_options_and_is_kept_for_new_persons(key):
    data = stored(Responses.from_wide(CHOICES, scores="q*", key=key, missing_scores="Z"))
    assert data.scores.tolist() == [[0, 1], [1, 0], [1, -1], [-1, 1]]
    assert data.coding.options == ("A", "B", "C")
    assert data.options.tolist() == [[0, 2], [1, 0], [1, -1], [-1, 2]]
    assert data.align(pd.DataFrame({"q2": ["c", "B"]})).scores.tolist() == [[-1, 1], [-1, 0]]
    assert data.align(data.to_frame()).scores.tolist() == data.scores.tolist()
    with pytest.raises(ValueError, match="'q1' has 0, but its options"):
        data.align(pd.DataFrame({"q1": [0]}))


def test_a_key_may_cover_some_items_and_accept_several_options():
    data = Responses.from_wide(CHOICES, scores=["q*", "essay"], key={"q1": ["A", "B"], "q2": "A"})
    assert data.scores.tolist() == [[1, 0, 0], [1, 1, 2], [1, -1, 1], [0, 0, 2]]
    assert data.n_categories.tolist() == [2, 2, 3]


@pytest.mark.parametrize(("key", "message"), [("B", "1 answer for 2 items"), ([2, 3], "key= has 2, 3 for")])
def test_a_key_that_cannot_be_right_stops(key, message):
    with pytest.raises(ValueError, match=message):
        Responses.from_wide(CHOICES, scores="q*", key=key)


def test_a_listed_key_needs_one_order_of_items():
    with pytest.raises(ValueError, match="not in that of their numbers"):
        Responses.from_wide(CHOICES[["q2", "q1"]], scores="q*", key="BC")
    assert Responses.from_wide(CHOICES, scores=["q2", "q1"], key="CB").scores[0].tolist() == [1, 0]
    frame = pd.DataFrame({"id": [1, 1, 2, 2], "item": list("baab"), "y": list("ABAB")})
    names = {"person": "id", "item": "item", "score": "y"}
    with pytest.raises(ValueError, match="different orders"):
        Responses.from_long(frame, **names, key="AB")
    assert Responses.from_long(frame, **names, key={"a": "B", "b": "A"}).scores.tolist() == [[1, 1], [0, 0]]


def test_raters_become_columns_with_their_items_categories():
    long = RATED.melt(["id", "by"], var_name="item", value_name="y")
    for data in (
        Responses.from_wide(RATED, scores="k*", person="id", rater="by"),
        stored(Responses.from_long(long, person="id", item="item", score="y", rater="by")),
    ):
        assert data.items == ("k1 by x", "k1 by y", "k1 by z", "k2 by x", "k2 by y")
        assert data.scores.tolist() == [[0, 1, -1, 1, 0], [-1, 2, 2, -1, 1], [0, -1, -1, 0, -1]]
        assert data.n_categories.tolist() == [3, 3, 3, 2, 2]
        assert (data.base_items, data.raters) == (("k1", "k2"), ("x", "y", "z"))
        assert data.item_of_column.tolist() == [0, 0, 0, 1, 1]
        assert data.rater_of_column.tolist() == [0, 1, 2, 0, 1]
        assert data.summary().items["n_answered"].to_dict() == {"k1": 5, "k2": 4}
        assert data.align(data.to_frame()).scores.tolist() == data.scores.tolist()
        assert data.align(RATED.iloc[[3]]).scores.tolist() == [[-1, -1, 2, -1, -1]]
        with pytest.raises(ValueError, match="Unknown rater 'w'"):
            data.align(RATED.assign(by="w").iloc[[3]])
    with pytest.raises(ValueError, match="one row per person, item and rater"):
        Responses.from_long(pd.concat([long, long[:1]]), person="id", item="item", score="y", rater="by")


def test_disconnected_raters_stop_by_name():
    frame = RATED.assign(by=["x", "y", "v", "z", "x"])
    with pytest.raises(ValueError, match=r"'v', 'z'; 'x', 'y'.*check_raters=False"):
        Responses.from_wide(frame, scores="k*", person="id", rater="by")
    with pytest.warns(DataWarning, match="dealt at random"):
        Responses.from_wide(frame, scores="k*", person="id", rater="by", check_raters=False)


def test_a_rated_design_links_its_raters():
    data = persons_by_items(persons=12, items=2, categories=[2, 4]).layout.with_raters(4, 2)
    assert (data.scores >= 0).sum(axis=1).tolist() == [4] * 12
    assert (data.scores >= 0).sum(axis=0).tolist() == [6] * 8
    assert data.n_categories.tolist() == [2] * 4 + [4] * 4
    assert data.align(data.to_frame()).scores.tolist() == data.scores.tolist()


def test_time_limits_by_item():
    times = np.random.default_rng(0).lognormal(2.8, 0.4, (50, 3))
    frame = pd.DataFrame(np.minimum(times, [18.01, 25, math.inf])).add_prefix("t")
    frame = frame.join(pd.DataFrame(times > 16).add_prefix("y"))
    options = {"scores": "y*", "times": "t*", "time_unit": "s"}
    data = stored(Responses.from_wide(frame, **options, time_limit={"y0": 18, "t1": 25}))
    assert data.time_limits.tolist() == [18, 25, math.inf]
    np.testing.assert_array_equal(data.times, np.minimum(times, data.time_limits))
    np.testing.assert_array_equal(data.align(frame).times, data.times)
    np.testing.assert_array_equal(data.align(data).times, data.times)
    assert "censored at 18 or 25" in repr(data)
    assert data.take_items([1]).time_limit == 25
    with pytest.raises(ValueError, match="more than 10% above time_limit=10 s"):
        Responses.from_wide(frame, **options, time_limit={"y0": 18, "t1": 10})


def test_lists_of_globs_pair_entry_by_entry():
    times = {"b1_rt": [5.0, 6], "a2_rt": [3.0, 4], "a1_rt": [1.0, 2]}
    frame = pd.DataFrame({"a1": [0, 1], "a2": [1, 1], "b1": [1, 0]} | times)
    data = Responses.from_wide(frame, scores=["b*", "a*"], times=["b*_rt", "a*_rt"], time_unit="s")
    assert data.items == ("b1", "a1", "a2")
    assert data.times.tolist() == [[5, 1, 3], [6, 2, 4]]


def test_items_that_nobody_rates_need_no_rater():
    keyed = pd.DataFrame({"id": list("abc"), "by": None, "k3": [1, 2, 2]})
    data = Responses.from_wide(pd.concat([RATED, keyed]), scores="k*", person="id", rater="by")
    assert data.items[-1] == "k3 by unrated" and data.scores[:, -1].tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="rater is missing for some scores of 'k1'"):
        Responses.from_wide(RATED.replace("z", None), scores="k*", person="id", rater="by")
