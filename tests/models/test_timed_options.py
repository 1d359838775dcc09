"""The options of the timed models, from the builder to the tables that read their fits."""

import numpy as np
import pandas as pd
import pytest
import real_data
from joint_data import as_responses, guessed_test, joint_data, pisa

import bayes_rt as brt
from bayes_rt.models.record import read_record

QUICK = {"draws": 300, "chains": 2, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_rt.ConvergenceWarning")


def options(model):
    return model.recipe.record.options


def test_the_data_decide_whether_time_outs_hide_their_scores():
    frame = pd.DataFrame({"a": [0, 1, 0], "b": [1, 0, 1], "a_time": [9, 3, 4], "b_time": [2, 5, 3]})
    data = as_responses(frame, time_limit=9)
    assert options(brt.hm(data))["time_outs"] == "scored"
    assert options(brt.hm(data, times="by_score"))["time_outs"] == "hidden"
    credited = as_responses(frame.assign(a=[1, 1, 0]), time_limit=9)
    assert options(brt.bihm(credited, times="by_score"))["time_outs"] == "scored"
    with pytest.raises(ValueError, match="time-out on 'a' has a score above the lowest"):
        brt.hm(credited, time_outs="hidden")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"times": "by_scores"}, "by_score"),
        ({"rapid_guessing": 0.25}, "True or False"),
        ({"time_outs": "wrong"}, "hidden"),
        ({"rapid_guessing": True, "persons": "sampled"}, "Leave it out"),
        ({"times": "by_score", "priors": {"time_shift": 0, "time_shift_sd": 1}}, "has no use"),
    ],
)
def test_bad_options_are_refused(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        brt.hm(brt.persons_by_items(persons=5, items=3, time_unit="s"), **given)


@pytest.fixture(scope="module")
def guessed():
    data, ability, guesses = guessed_test(200, 8, 1, 0.1)
    return (
        brt.sample(brt.hm(data, rapid_guessing=True), **QUICK),
        brt.sample(brt.hm(data), **QUICK),
        ability,
        guesses,
    )


def test_guesses_are_found_and_no_longer_drag_abilities_down(guessed):
    fit, hm_fit, ability, guesses = guessed
    responses = brt.guess_probabilities(fit, max_draws=50)
    assert np.mean((responses["p_guess"] > 0.5) == guesses.ravel()) > 0.98
    assert brt.guessing_rates(fit, by=[], max_draws=50)["guessing_rate"].item() == pytest.approx(
        0.1, abs=0.02
    )
    by_item = brt.guessing_rates(fit, by="item", max_draws=50)
    np.testing.assert_allclose(by_item["guessing_rate"], guesses.mean(0), atol=0.02)
    assert brt.guessing_rates(fit, max_draws=5).index.tolist() == read_record(fit).data.persons.tolist()
    ours, theirs = (brt.person_scores(one, max_draws=50)["ability"] for one in (fit, hm_fit))
    assert np.corrcoef(ours, ability)[0, 1] > np.corrcoef(theirs, ability)[0, 1]
    with pytest.raises(ValueError, match="rapid_guessing=True"):
        brt.guess_probabilities(hm_fit)


def test_the_model_of_the_guesses_fits_their_times_and_the_hm_does_not(guessed):
    fit, hm_fit = guessed[:2]
    assert (brt.time_fit(fit)["flag"] == "").all()
    assert brt.time_fit(hm_fit)["flag"].str.contains("skew").all()
    assert 0.01 < (brt.person_fit(fit)["time_p_value"] < 0.05).mean() < 0.1
    assert brt.posterior_check(fit, n_simulations=200, random_seed=1).passed


def test_a_saved_fit_gives_a_report(guessed, tmp_path):
    brt.save(guessed[0], tmp_path / "fit.nc")
    fit = brt.load(tmp_path / "fit.nc")
    tables = brt.result_tables(fit, checks=False)
    assert {"engagement", "time_skew", "time_tail", "time_unit"} <= set(tables["items"])
    brt.write_report(fit, tmp_path / "report.html", tables=tables)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "of the responses are rapid guesses" in page
    assert "Fit of each item" in page


BY_SCORE = {
    "discrimination": 1.3,
    "easiness": np.linspace(1, -1, 8),
    "time_intensity": np.linspace(2.6, 3.3, 8),
    "time_sd": 0.4,
    "time_shift_raw": np.linspace(-0.5, 0.1, 10),
    "time_sd_ratio_raw": -0.1,
    "speed_sd": 0.3,
    "ability_speed_corr": 0.6,
}


@pytest.fixture(scope="module")
def by_score():
    design = brt.persons_by_items(
        persons=800, items=8, categories=[2] * 6 + [3, 3], time_unit="s", time_limit=40
    )
    truth = brt.draw_parameters(model := brt.hm(design, times="by_score"), BY_SCORE, random_seed=1)
    frame = brt.simulate(model, truth, random_seed=1)
    return brt.sample(brt.hm(as_responses(frame, time_limit=40), times="by_score"), **QUICK), frame, truth


def test_shifts_by_score_are_recovered(by_score):
    fit, _, truth = by_score
    shifts = fit["posterior"]["time_shift"]
    errors = (shifts.mean(("chain", "draw")) - np.asarray(truth["time_shift"])) / shifts.std(
        ("chain", "draw")
    )
    assert np.abs(errors).max() < 3.5
    table = brt.item_table(fit).set_index(["item", "step"])
    assert table.loc[("item8", 2), "time_shift"] == pytest.approx(shifts.sel(item_score="item8: 2").mean())
    assert (brt.time_fit(fit, max_draws=10)["flag"] == "").all()


def test_the_contribution_of_times_is_the_difference_of_two_scorings(by_score):
    fit = by_score[0]
    table, data = brt.time_contribution(fit, max_draws=20), read_record(fit).data
    np.testing.assert_allclose(table["ability"], brt.person_scores(fit, max_draws=20)["ability"])
    untimed = data.with_outcomes(np.where(data.times >= 40, -1, data.scores), np.nan * data.times)
    alone = brt.person_scores(brt.item_table(fit), untimed)
    np.testing.assert_allclose(table["ability_without_times"], alone["ability"], atol=0.03)


def test_the_gain_in_precision_is_the_gain_against_the_truth():
    model = brt.hm(brt.persons_by_items(persons=2000, items=8, time_unit="s"))
    chosen = {name: value for name, value in BY_SCORE.items() if not name.endswith("_raw")}
    truth = brt.draw_parameters(model, chosen, random_seed=1)
    fit = brt.sample(brt.hm(as_responses(brt.simulate(model, truth, random_seed=2))), **QUICK)
    table = brt.time_contribution(fit, max_draws=20)
    errors = [np.mean((table[name] - truth["ability"]) ** 2) for name in ("ability_without_times", "ability")]
    assert table.attrs["summary"]["precision_gain"] == pytest.approx(errors[0] / errors[1] - 1, abs=0.08)


@pytest.mark.parametrize("kept", [6, 8])
def test_fixed_items_put_new_persons_and_items_on_the_old_scale_in_any_unit(by_score, kept, tmp_path):
    fit, frame, truth = by_score
    old, strong = brt.item_table(fit), np.asarray(truth["ability"]) > 0
    old[old["item"].isin([f"item{n + 1}" for n in range(kept)])].to_csv(tmp_path / "items.csv", index=False)
    new = frame[strong].apply(lambda column: column * 1000 if column.name.endswith("_time") else column)
    data = as_responses(new, time_unit="ms", time_limit=40_000)
    linked = brt.sample(brt.hm(data, times="by_score", fixed_items=tmp_path / "items.csv"), **QUICK)
    means, items = brt.population_table(linked)["mean"], brt.item_table(linked)
    assert means["ability_mean"] == pytest.approx(np.asarray(truth["ability"])[strong].mean(), abs=0.15)
    assert means["speed_mean"] == pytest.approx(np.asarray(truth["speed"])[strong].mean(), abs=0.04)
    np.testing.assert_allclose(
        items["time_intensity"], old["time_intensity"] + np.log(1000), atol=0.1 * (kept < 8) + 1e-9
    )
    np.testing.assert_allclose(items["time_shift"][:6], old["time_shift"][:6])


def test_fixed_items_must_come_from_the_same_model_or_from_scores_alone(by_score):
    table, data = brt.item_table(by_score[0]), read_record(by_score[0]).data
    with pytest.raises(ValueError, match='calibrated with times="by_score"'):
        brt.hm(data, fixed_items=table)
    with pytest.raises(ValueError, match="calibrated without bihm"):
        brt.bihm(data, times="by_score", fixed_items=table)
    with pytest.raises(ValueError, match="'item1' needs a positive 'time_sd'"):
        brt.hm(data, times="by_score", fixed_items=table.assign(time_sd=-1))
    scores = table[["item", "step", "model", "discrimination", "difficulty"]]
    for known in (scores, scores[:3]):
        model = brt.hm(data, times="by_score", fixed_items=known)
        assert "ability_mean" in model.named_vars and "speed_mean" not in model.named_vars
        assert model.named_vars_to_dims["time_intensity"] == ("item",)
    items = brt.item_table(brt.sample(model, **QUICK))
    np.testing.assert_allclose(items["time_intensity"], table["time_intensity"], atol=0.06)


def test_bihm_s_overall_ability_is_as_reliable_as_the_hm_s_ability():
    data = joint_data(300, 10, 1, general=False)
    fit = brt.sample(brt.bihm(data), **QUICK)
    scores = brt.person_scores(fit, plausible_values=1, max_draws=50)
    plain = brt.person_scores(brt.sample(brt.hm(data), **QUICK), max_draws=50)
    reliability = scores.attrs["reliability"]
    assert reliability["overall_ability"] == pytest.approx(plain.attrs["reliability"]["ability"], abs=0.03)
    assert reliability["ability"] < reliability["overall_ability"] - 0.1
    assert np.corrcoef(scores["overall_ability"], plain["ability"])[0, 1] > 0.99
    assert scores["overall_ability_pv1"].std() == pytest.approx(1, abs=0.15)
    anchored = brt.sample(brt.bihm(data, fixed_items=brt.item_table(fit)[:6]), **QUICK)
    assert np.corrcoef(brt.person_scores(anchored, max_draws=50)["general"], scores["general"])[0, 1] > 0.95


def check_row(check, statistic, level=""):
    table = check.table
    return table[(table["statistic"] == statistic) & (table["level"] == level)].iloc[0]


def test_times_by_score_predict_the_residual_correlation_of_chess(reference_data):
    fit = brt.sample(brt.hm(real_data.chess(reference_data), times="by_score"), **QUICK)
    check = brt.posterior_check(fit, n_simulations=200, random_seed=1)
    row = check_row(check, "time-accuracy residual correlation")
    assert row["predicted"] == pytest.approx(row["observed"], abs=0.02)


@pytest.mark.study
def test_both_options_predict_the_fastest_fifth_of_pisa(reference_data):
    data = pisa(reference_data)
    fit = brt.sample(brt.hm(data, times="by_score", rapid_guessing=True), random_seed=1)
    row = check_row(brt.posterior_check(fit, random_seed=1), "score by residual time", "fastest")
    assert row["predicted"] == pytest.approx(row["observed"], abs=0.02)
    elpd = brt.compare({"both": fit, "HM": brt.sample(brt.hm(data), random_seed=1)})["elpd"]
    assert elpd["both"] > elpd["HM"] + 300


RESIDUALS = {
    "lognormal": None,
    "shifted lognormal": lambda rng, shape: 0.4 + rng.lognormal(-0.6, 0.8, shape),
    "gamma": lambda rng, shape: rng.gamma(4, 0.25, shape),
    "Weibull": lambda rng, shape: rng.weibull(2, shape),
}


@pytest.mark.study
@pytest.mark.parametrize("name", RESIDUALS)
def test_no_guessing_is_found_where_there_is_none(name):
    fit = brt.sample(brt.hm(guessed_test(300, 10, 2, 0, RESIDUALS[name])[0], rapid_guessing=True), **QUICK)
    rate = brt.guessing_rates(fit, by=[], max_draws=100)["guessing_rate"].item()
    print(f"{name}: {rate:.4f}; {brt.verdict(fit)}")
    assert rate < 0.01
