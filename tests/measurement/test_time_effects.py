"""Effects in the time unit are differences between cells, whatever the coding."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rt.data import read_trials
from bayes_rt.parts.trials.time_effects import cell_contrasts

RNG = np.random.default_rng(1)
# Unbalanced on purpose: cells count evenly, however many trials they have.
FRAME = pd.DataFrame(
    {
        "a": RNG.choice(["a1", "a2"], 200, p=[0.7, 0.3]),
        "b": RNG.choice(["b1", "b2"], 200, p=[0.4, 0.6]),
        "c": RNG.choice(["c1", "c2", "c3"], 200),
        "w": RNG.normal(50, 10, 200),
        "rt": RNG.lognormal(6, 0.3, 200),
    }
)
TABLE = pd.DataFrame([[400, 450], [430, 447]], ["a1", "a2"], ["b1", "b2"])
MEDIANS = TABLE.stack()[list(zip(FRAME["a"], FRAME["b"], strict=True))].to_numpy()


def effects(formula, medians, frame=FRAME, contrasts=None):
    """The effects of the coefficients that give each trial this median."""
    options = {"outcome": "rt", "is_time": True, "time_unit": "ms", "contrasts": contrasts}
    data = read_trials(frame, formulas={"mean": formula}, **options)
    coefficients = np.linalg.lstsq(data.predictors["mean"].matrix, np.log(medians))[0]
    cells, weights = cell_contrasts(data, "mean")
    return {term: row @ np.exp(cells @ coefficients) for term, row in weights.items()}


@given(st.floats(-3, 3), st.floats(0.1, 5), st.floats(-3, 3), st.floats(0.1, 5))
def test_any_numbers_for_a_two_by_two_design_give_the_same_effects(a_low, a_step, b_low, b_step):
    frame = FRAME.assign(a=a_low + a_step * (FRAME["a"] == "a2"), b=b_low + b_step * (FRAME["b"] == "b2"))
    assert effects("a*b", MEDIANS, frame) == pytest.approx({"a": 13.5, "b": 33.5, "a:b": -33})


@pytest.mark.parametrize(
    ("formula", "contrasts", "expected"),
    [
        ("a*b", None, {"a[a2]": 13.5, "b[b2]": 33.5, "a[a2]:b[b2]": -33}),
        ("a*b", {"a": "sum", "b": "sum"}, {"a[a1]": -13.5, "b[b1]": -33.5, "a[a1]:b[b1]": -33}),
        ("a*b", {"a": {"a1": -1, "a2": 1}}, {"a": 13.5, "b[b2]": 33.5, "a:b[b2]": -33}),
        ("a/b", None, {"a[a2]": 13.5, "a[a1]:b[b2]": 50, "a[a2]:b[b2]": 17}),
        ("0 + a:b", None, {}),
    ],
)
def test_text_factors_under_each_coding(formula, contrasts, expected):
    assert effects(formula, MEDIANS, contrasts=contrasts) == pytest.approx(expected)


def test_three_levels_and_a_covariate():
    medians = FRAME["c"].map({"c1": 400, "c2": 420, "c3": 470})
    assert effects("c", medians) == pytest.approx({"c[c2]": 20, "c[c3]": 70})
    assert effects("c", medians, contrasts={"c": "sum"}) == pytest.approx({"c[c1]": -45, "c[c2]": -15})
    found = effects("c + w", medians * np.exp(0.001 * (FRAME["w"] - FRAME["w"].mean())))
    assert found == pytest.approx({"c[c2]": 20, "c[c3]": 70, "w": 0.43}, rel=0.002)
    slopes = 400 * np.exp(0.001 * (FRAME["w"] - 50) * (FRAME["a"] == "a1"))
    assert effects("a*w", slopes, contrasts={"a": "sum"})["a[a1]:w"] == pytest.approx(0.4, rel=0.005)
