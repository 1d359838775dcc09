"""Tests that are awkward but not wrong are fitted as they are by every builder, and flagged."""

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.models.builders import TEST_BUILDERS

LABELS = ["<b>", "$x^", "=1+1", "数学", "Q10", "Q2"]


def read(scores, items=None, **options):
    frame = pd.DataFrame(scores, columns=items).rename(columns=str)
    times = pd.DataFrame(np.random.default_rng(2).lognormal(3, 0.4, frame.shape)).add_prefix("time")
    times = times.where(frame.notna().to_numpy())
    return brt.Responses.from_wide(
        frame.join(times), scores=list(frame), times=list(times), time_unit="s", **options
    )


@pytest.mark.parametrize("builder", [b for b in TEST_BUILDERS.values() if b is not brt.item_model])
def test_extremes_blanks_gaps_and_separate_forms(builder, wide):
    scores = wide.filter(like="_score").to_numpy(copy=True)
    scores[:, 0], scores[:, 1], scores[0], scores[1] = (
        2,
        np.where(scores[:, 1] == 1, 2, scores[:, 1]),
        2,
        np.nan,
    )
    scores[:60, 3:] = scores[60:, :3] = np.nan
    with pytest.warns(brt.DataWarning, match="disconnected"):
        data = read(scores, LABELS, categories=[0, 1, 2])
    fit = brt.sample(builder(data), draws=500, random_seed=1)
    items, persons = brt.item_table(fit), brt.person_scores(fit)
    assert list(items["item"].unique()) == LABELS
    assert np.isfinite(items[["discrimination", "difficulty", "difficulty_sd"]]).all(axis=None)
    flags = items.groupby("item")["flag"].first()
    assert "no variation" in flags["<b>"] and "rests on the prior" in flags["$x^"]
    assert list(persons["flag"][:2]) == ["perfect score", "no answers"]
    assert np.isfinite(persons["ability"]).all()
    assert persons["ability"][1] == pytest.approx(0, abs=1e-6) and persons["n_answered"][1] == 0
    np.testing.assert_allclose(brt.reliability(persons), brt.reliability(persons.drop(1)), rtol=1e-12)
