import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joint_data import guessed_test, joint_data

import bayes_rt as brt
from bayes_rt.workflow.checking.response_statistics import response_measure


def row(check, statistic, by="", level=""):
    return check.table.set_index(["statistic", "by", "level"]).sort_index().loc[statistic, by, level]


@given(st.integers(0, 1000), st.floats(0, 0.6))
def test_statistics_match_pandas(seed, missing):
    rng = np.random.default_rng(seed)
    layout = brt.persons_by_items(persons=30, items=4, categories=3, time_unit="s").layout
    scores = pd.DataFrame(rng.integers(0, 3, (30, 4))).mask(rng.random((30, 4)) < missing)
    times = pd.DataFrame(rng.lognormal(size=(30, 4))).mask(rng.random((30, 4)) < missing)
    data = layout.with_outcomes(scores.fillna(-1).to_numpy(), times.to_numpy())
    with np.errstate(all="ignore"):
        found = {(one.name, one.by): one.values for one in response_measure(data)(data)}
    sums = scores.dropna(how="all").sum(axis=1)
    both = scores.notna() & times.notna()
    residuals = [(own - own.mean()).T for own in (scores[both], np.log(times[both]))]
    first, second = ((own - own.mean()).T for own in residuals)
    expected = {
        ("share of the top score", "item"): scores.mean() / 2,
        ("category share", "item and category"): np.ravel(
            [(scores == k).sum() / scores.count() for k in range(3)], "F"
        ),
        ("SD of sum scores", ""): sums.std(ddof=0),
        ("90% quantile of time (s)", "item"): times.quantile(0.9),
        ("median of time (s)", ""): times.stack().median(),
        ("time-accuracy residual correlation", "item"): first.corrwith(second),
    }
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, atol=1e-9, err_msg=str(key))


def checked_hm(data, seed=1):
    return brt.posterior_check(brt.sample(brt.hm(data), draws=300, random_seed=seed), random_seed=seed)


def points_to_bihm(check):
    return not check.passed and "Bi-HM" in check.findings[0] and "next step" in check.findings[0]


def test_the_hm_passes_on_its_own_data_and_points_to_bihm_on_that_model_s():
    assert checked_hm(joint_data(300, 10, 1, general=False)).passed
    assert points_to_bihm(checked_hm(joint_data(300, 10, 1, general=True)))


def test_chess_points_to_times_by_score(reference_data):
    codes = {"missing_scores": [9], "missing_times": [10000], "time_limit": 30}
    frame = brt.read_table(reference_data / "chess.csv")
    check = checked_hm(brt.Responses.from_wide(frame, scores="Y*", times="RT*", time_unit="s", **codes))
    assert check.findings[0].index('times="by_score"') < check.findings[0].index("Bi-HM")
    assert row(check, "share censored")["observed"] == pytest.approx(792 / 10240)


def test_rapid_guesses_point_to_their_option():
    assert "rapid_guessing=True" in checked_hm(guessed_test(300, 10, 1, 0.1)[0]).findings[0]


def checked_2pl(data):
    fit = brt.sample(brt.gpcm(data), draws=300, random_seed=1)
    return brt.posterior_check(fit, random_seed=1), fit


def test_the_2pl_fails_on_sat12_for_its_guesses_and_passes_on_its_own_data(reference_data):
    key = json.loads((reference_data / "sat12_3pl.json").read_text())["key"]
    frame = (brt.read_table(reference_data / "sat12.csv") == key).astype(int)
    check, fit = checked_2pl(brt.Responses.from_wide(frame, scores=list(frame)))
    assert not check.passed
    assert "guessing=True" in check.findings[0]
    items, rng = brt.item_table(fit), np.random.default_rng(1)
    logits = items["discrimination"].to_numpy() * (rng.normal(size=(600, 1)) - items["difficulty"].to_numpy())
    clean = pd.DataFrame(1 * (logits > rng.logistic(size=logits.shape)), columns=frame.columns)
    assert checked_2pl(brt.Responses.from_wide(clean, scores=list(frame)))[0].passed


def test_a_loaded_score_model_ignores_times_and_finds_an_item_that_measures_nothing(tmp_path):
    data = joint_data(600, 8, 1, general=False)
    scores = data.scores.copy()
    scores[:, 2] = np.random.default_rng(1).integers(0, 2, 600)
    fit = brt.sample(brt.pcm(data.with_outcomes(scores, data.times)), draws=300, random_seed=1)
    brt.save(fit, tmp_path / "fit.nc")
    check = brt.posterior_check(brt.load(tmp_path / "fit.nc"), random_seed=1)
    assert not check.table["statistic"].str.contains("time").any()
    assert row(check, "item-rest correlation", "item", "item3")["misfit"]
    assert any("item-rest correlation" in line and "'item3'" in line for line in check.findings)


@pytest.mark.study
@pytest.mark.filterwarnings("ignore::bayes_rt.ConvergenceWarning")
def test_false_alarms_and_power():
    alarms = sum(not checked_hm(joint_data(200, 10, n, general=False), n).passed for n in range(60))
    found = sum(points_to_bihm(checked_hm(joint_data(200, 10, n, general=True), n)) for n in range(20))
    print(f"False alarms: {alarms} of 60. Bi-HM data found: {found} of 20.")
    assert alarms <= 3 and found >= 16
