"""Options against the rest of the test, and the flag for a wrong key."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_rt as brt
from bayes_rt.data.tests.distractors import distractors, miskeyed


def read(frame, key):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", brt.DataWarning)
        return brt.Responses.from_wide(frame, scores=list(frame), key=key)


def choices(rng, persons, items):
    """Option A is right, and those who do not know it guess."""
    logits = rng.lognormal(0, 0.4, items) * (rng.normal(size=(persons, 1)) - rng.normal(0.3, 1.2, items))
    knows = rng.random((persons, items)) < expit(logits)
    return pd.DataFrame(np.where(knows, "A", rng.choice(list("ABCD"), knows.shape))).add_prefix("q")


def test_sat12_has_its_point_biserials_and_item_32_alone_is_flagged(reference_data):
    frame = pd.read_csv(reference_data / "sat12.csv")
    key = json.loads((reference_data / "sat12_3pl.json").read_text())["key"]
    data, right = read(frame, key), frame == key
    table = distractors(data)
    for row in table.query("n > 0").itertuples():
        chose = frame[row.item] == row.option
        assert row.share == pytest.approx(chose.mean())
        assert row.rest_corr == pytest.approx(chose.corr(right.drop(columns=row.item).sum(axis=1)))
    assert table.query("keyed").option.tolist() == key
    assert table.query("flag")[["item", "option"]].values.tolist() == [["Item.32", 3]]
    assert list(miskeyed(data.scores, data.options, data.items, data.coding)) == ["Item.32"]
    assert not distractors(read(frame, [*key[:-1], 3])).flag.any()


def test_a_wrong_key_is_found_among_missing_answers():
    rng = np.random.default_rng(0)
    frame = choices(rng, 600, 20)
    frame = frame.mask(rng.random(frame.shape) < 0.3)
    table = distractors(read(frame, "A" * 19 + "C"))
    assert table.query("flag")[["item", "option"]].values.tolist() == [["q19", "A"]]
    np.testing.assert_allclose(table.groupby("item").share.sum(), 1)


def test_right_keys_are_left_alone():
    rng = np.random.default_rng(1)
    sizes = [(30, 10), (100, 40), (400, 20), (60, 5)] * 50
    flagged = [distractors(read(choices(rng, *size), "A" * size[1])).flag.any() for size in sizes]
    assert sum(flagged) <= 1


def test_scored_data_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match="key="):
        distractors(brt.Responses.from_wide(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), scores=["a", "b"]))
