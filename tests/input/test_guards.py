"""Numbers that are not what they seem stop by name in every reader, and clean data do not."""

import json
import math

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from clean_data import clean_experiment, clean_test, long_form

import bayes_rt as brt
from bayes_rt.data import read_trials
from bayes_rt.data.guards.codes import check_codes

RNG = np.random.default_rng(2)
ABILITY = RNG.normal(size=(2000, 1))
SCALE = pd.DataFrame(np.digitize(ABILITY + RNG.logistic(0, 0.6, (2000, 6)), [-1.5, -0.5, 0.4, 1.2]) + 1)
SCALE = SCALE.add_prefix("q")
CODED = RNG.random(SCALE.shape) < 0.05
TIMES = [f"Q{n}_rt" for n in (2, 10, 3, 4, 5, 6)]


@pytest.fixture(params=["wide", "long"])
def read_test(request):
    def read(frame, **options):
        options = {"person": "id", "time_unit": "s"} | options
        if request.param == "wide":
            return brt.Responses.from_wide(frame, scores="Q*_score", times="Q*_rt", **options)
        return brt.Responses.from_long(long_form(frame), item="item", score="y", time="rt", **options)

    return read


@pytest.fixture(params=["wide", "long"])
def read_scores(request):
    def read(frame, **options):
        if request.param == "wide":
            return brt.Responses.from_wide(frame, scores="q*", **options)
        rows = frame.melt(ignore_index=False).rename_axis("id")
        return brt.Responses.from_long(rows, person="id", item="variable", score="value", **options)

    return read


def experiment(frame, formula="kind + (1|subj) + (1|item)", outcome="rt", time_unit="ms", **options):
    options |= {"time_unit": time_unit, "is_time": time_unit is not None}
    return read_trials(frame, outcome=outcome, formulas={"mean": formula}, **options)


@pytest.fixture
def study():
    rng = np.random.default_rng(3)
    frame = brt.latin_square(subjects=20, items=24, conditions={"kind": ["near", "far"]}).frame
    return frame.astype({"kind": "str"}).assign(
        rt=rng.lognormal(6.3, 0.4, 480).round(), age=18 + frame["subj"]
    )


TIME_FAULTS = {
    "persons in ms": (
        lambda f: f.assign(**f[TIMES].mul(np.where(f.index < 2, 1000, 1), axis=0)),
        r"two units.*2 of the persons \('000', '007'\)",
    ),
    "an item in ms": (lambda f: f.assign(Q3_rt=1000 * f["Q3_rt"]), r"two units.*1 of the items \('[^']*Q3"),
    "stamps": (lambda f: f.assign(**f[TIMES].cumsum(axis=1)), "time stamps"),
    "a constant": (lambda f: f.assign(Q3_rt=12), r"same time on '[^']*Q3"),
    "a page": (lambda f: f.assign(Q5_rt=f["Q3_rt"]), r"same times: '[^']*Q3[^']*' and '[^']*Q5"),
}


@pytest.mark.parametrize("fault", TIME_FAULTS)
def test_doubtful_times_of_a_test(read_test, wide, fault):
    edit, message = TIME_FAULTS[fault]
    with pytest.raises(ValueError, match=message):
        read_test(edit(wide))
    data = read_test(edit(wide), check_times=False, time_limit=math.inf)
    np.testing.assert_array_equal(data.times, edit(wide)[TIMES])


@pytest.mark.parametrize("lateness", [0, 0.05])
def test_a_deadline_on_one_item(read_test, wide, lateness):
    late = wide["Q3_rt"] >= 14
    wide.loc[late, "Q3_rt"] = 14 + np.linspace(0, lateness, late.sum()).round(3)
    for limit in (None, 100):
        with pytest.raises(ValueError, match=r"1 item: '[^']*Q3[^']*' at 14\b.*time_limit="):
            read_test(wide, time_limit=limit)
    data = read_test(wide, time_limit={"Q3*": 14})
    assert (data.times >= data.time_limits).sum(axis=0).tolist() == [0, 0, late.sum(), 0, 0, 0]


def test_items_that_were_not_reached(read_test, wide):
    wide.loc[:29, ["Q5_score", "Q6_score"]], wide.loc[:29, ["Q5_rt", "Q6_rt"]] = 0, np.nan
    with pytest.raises(ValueError, match=r"30 records end in zeros without times.*not_reached="):
        read_test(wide)
    for choice, score in {"wrong": 0, "missing": -1}.items():
        data = read_test(wide, not_reached=choice)
        assert (data.scores[:30, 4:] == score).all() and (data.scores[30:] >= 0).all()
    new = long_form(wide[:1]) if data.coding.item else wide[:1]
    assert data.align(new).scores.tolist() == data.scores[:1].tolist()


@pytest.mark.parametrize(
    ("frame", "codes", "message"),
    [
        (SCALE.mask(np.eye(2000, 6, dtype=bool), 6), [6], "end at 5: those who have 6 "),
        (SCALE.mask(CODED, RNG.integers(6, 8, SCALE.shape)), [6, 7], "end at 5: those who have 6, 7 "),
        (SCALE.mask(CODED, 0), [0], "start at 1: those who have 0 "),
        (SCALE.assign(q0=6 - SCALE["q0"], q1=6 - SCALE["q1"]).mask(CODED, 6), [6], "who have 6 "),
        ((SCALE > 2).astype(int).mask(CODED, 2), [2], "end at 1: those who have 2 "),
    ],
)
@pytest.mark.filterwarnings("ignore::bayes_rt.DataWarning")
def test_codes_just_past_the_scale(read_scores, frame, codes, message):
    with pytest.raises(ValueError, match=message):
        read_scores(frame)
    np.testing.assert_array_equal(read_scores(frame, missing_scores=codes).scores < 0, frame.isin(codes))
    assert (read_scores(frame, categories=np.unique(frame)).scores >= 0).all()


def test_one_stray_code_shows_among_many_persons():
    frame = pd.concat([SCALE] * 40, ignore_index=True)
    frame.iloc[1:13:2] = frame.iloc[1:13:2].mask(np.eye(6, dtype=bool), 6)
    with pytest.raises(ValueError, match="who have 6 "):
        brt.Responses.from_wide(frame, scores="q*")


@pytest.mark.parametrize(
    "total", [SCALE.sum(axis=1), SCALE["q1"] + 6 - SCALE["q2"], SCALE.mean(axis=1).round(2)]
)
def test_a_total_among_the_items(read_scores, total):
    with pytest.raises(ValueError, match="'q_all' is a sum or mean"):
        read_scores(SCALE.assign(q_all=total))


def test_an_item_that_is_unrelated_to_the_rest_is_flagged():
    frame = SCALE.assign(q3=SCALE["q3"].sample(frac=1, random_state=1).to_numpy())
    summary = brt.Responses.from_wide(frame, scores="q*").summary()
    assert summary.flagged_items["item"].tolist() == ["q3"] and "perhaps miskeyed: 'q3'" in repr(summary)


def test_the_miskeyed_item_of_sat12_is_flagged_from_its_scores_alone(reference_data):
    key = json.loads((reference_data / "sat12_3pl.json").read_text())["key"]
    scored = brt.read_table(reference_data / "sat12.csv") == key
    flagged = brt.Responses.from_wide(scored, scores="*").summary().flagged_items["item"].tolist()
    assert "Item.32" in flagged and len(flagged) <= 2


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels(tmp_path, suffix):
    frame = SCALE.mask(CODED, 6).assign(school=np.arange(2000) % 3 + 1, age=np.arange(2000) % 50 + 18)
    labels = {
        "q0": {1: "Never", 6: "Don't know"},
        "school": {1: "West", 2: "North", 3: "South"},
        "age": {67: "Refused"},
    }
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / f"a.{suffix}", variable_value_labels=labels)
    read = brt.read_table(tmp_path / f"a.{suffix}")
    with pytest.raises(ValueError, match='6, labelled "Don\'t know"'):
        brt.Responses.from_wide(read, scores="q*")
    data = brt.Responses.from_wide(read, scores="q*", missing_scores=[6])
    assert brt.person_covariates(data, "school").names == ("school[North]", "school[South]")
    assert experiment(read, "school", "age", None, check_times=False).predictors["mean"].matrix.shape[1] == 3
    with pytest.raises(ValueError, match="67, labelled 'Refused'"):
        brt.person_covariates(data, "age")
    grouped = brt.Responses.from_wide(
        read, scores="q*", missing_scores=[6], group="school", reference_group=2
    )
    assert grouped.group_labels == ("North", "West", "South")
    assert len(brt.read_table(tmp_path / f"a.{suffix}", drop={"school": "west", "age": 67})) == 1306


TRIAL_FAULTS = {
    "subjects in s": (
        lambda f: f.assign(rt=f["rt"].where(f["subj"] > 2, f["rt"] / 1000)),
        r"'subj' \('1', '2'\)",
    ),
    "items in s": (
        lambda f: f.assign(rt=f["rt"].where(f["item"] > 3, f["rt"] / 1000)),
        r"'item' \('1', '2', '3'\)",
    ),
    "thousands": (lambda f: f.assign(rt=f["rt"].where(f["rt"] < 1000, f["rt"] / 1000)), "decimal="),
    "late": (lambda f: f.assign(rt=np.minimum(f["rt"], 800 + f.index % 50)), r"crowd together.*time_limit="),
    "twice": (lambda f: pd.concat([f, f]), "Every trial is there 2 times"),
    "one file twice": (lambda f: pd.concat([f, f[f["subj"] == 7]]), r"twice in 1 level of 'subj' \('7'\)"),
    "stamps": (lambda f: f.assign(rt=f.groupby("subj")["rt"].cumsum()), "time stamps"),
    "shuffled stamps": (
        lambda f: f.assign(rt=f.groupby("subj")["rt"].cumsum()).sample(frac=1, random_state=0),
        "stamps",
    ),
    "999 ms": (lambda f: f.assign(rt=f["rt"].mask(f.index % 30 == 0, 999)), "999 is far commoner"),
    "NULL": (
        lambda f: f.assign(kind=f["kind"].mask(f.index < 3, "NULL")),
        r"'kind' is missing \('NULL'\) in 3",
    ),
    "undefined": (
        lambda f: f.assign(subj=f["subj"].astype(str).replace("3", "undefined")),
        "'subj' is missing",
    ),
    "999 years": (lambda f: f.assign(age=f["age"].replace(20, 999)), "'age' runs from 19 to 38, but has 999"),
}


@pytest.mark.parametrize("fault", TRIAL_FAULTS)
def test_doubtful_trials(study, fault):
    edit, message = TRIAL_FAULTS[fault]
    with pytest.raises(ValueError, match=message):
        experiment(edit(study), "kind + age + (1|subj) + (1|item)")


def test_trials_sorted_by_time_are_no_time_stamps(study):
    assert len(experiment(study.sort_values(["subj", "rt"])).outcome) == 480


@pytest.mark.parametrize(
    "values", [[18, 25, 31, 998, 999], [-99, 0.2, 1.4, 3], [1, 2] * 5 + [9], [-9, 40, 41, 45, 44]]
)
def test_codes_among_measurements(values):
    with pytest.raises(ValueError, match="code for a missing value"):
        check_codes("x", np.array(values, float))
    for real in ([18, 60, 99], [-1, 0, 1], [1, 3, 9], [-1, 1], [200, 999, 650]):
        check_codes("x", np.array(real, float))


def test_covariates_are_the_same_in_any_unit_and_origin():
    data = brt.Responses.from_wide(SCALE.assign(z=ABILITY, ms=1e12 + 1e3 * ABILITY), scores="q*")
    plain, other = (brt.person_covariates(data, name) for name in ("z", "ms"))
    np.testing.assert_allclose(other.standardised, plain.standardised, atol=1e-5)
    stored = type(other).from_dataset(other.take(slice(2)).to_dataset())
    np.testing.assert_array_equal(stored.apply(data.take([5])).standardised, other.standardised[[5]])


def test_new_persons_are_guarded_too(wide):
    wide["age"] = 18 + wide.index % 20
    data = brt.Responses.from_wide(wide, scores="Q*_score", times="Q*_rt", time_unit="s", person="id")
    with pytest.raises(ValueError, match="has 999 in 1 row"):
        brt.person_covariates(data, "age").apply(data.align(wide[:1].assign(age=999)))
    with pytest.raises(ValueError, match="two units"):
        data.align(TIME_FAULTS["persons in ms"][0](wide))


def test_no_guard_stops_the_reference_data(reference_data):
    for name, formula, outcome, unit in [
        ("dots", "diff + emphasis + block + trial + (1|subj)", "rt", "ms"),
        ("gibsonwu", "type + (1|subj) + (1|item)", "rt", "ms"),
        ("gg05_rc", "condition + (1|subj) + (1|item)", "RT", "ms"),
        ("n400", "cloze + (1|subj) + (1|item)", "n400", None),
    ]:
        frame = brt.read_table(reference_data / f"{name}.csv")
        assert len(experiment(frame, formula, outcome, unit).outcome) == len(frame)
    for name, options in {
        "science": {"scores": "*"},
        "bfi": {"scores": "*", "reverse": ["A1", "C4", "C5", "E1", "E2"]},
        "ratings": {"scores": "k*", "person": "idstud", "rater": "rater"},
        "pisa": {"scores": "y_*", "times": "RT_*", "time_unit": "s"},
    }.items():
        assert not brt.Responses.from_wide(brt.read_table(reference_data / f"{name}.csv"), **options).alerts


def false_alarms(seeds):
    """The messages that clean data get, apart from those for a category that nobody used."""
    found = []
    for seed in seeds:
        frame, options = clean_test(np.random.default_rng(seed))
        trials, unit = clean_experiment(np.random.default_rng(seed))
        for read in (
            lambda: brt.Responses.from_wide(frame, **options),  # noqa: B023
            lambda: experiment(trials, "x + age + (1|subj) + (1|item)", "y", unit, is_binary=unit is None),  # noqa: B023
        ):
            try:
                read()
            except ValueError as error:
                found += (
                    [] if str(error).startswith(("Nobody scored", "No score is")) else [(seed, str(error))]
                )
    return found


@pytest.mark.filterwarnings("ignore::bayes_rt.DataWarning")
@pytest.mark.parametrize("n_seeds", [100, pytest.param(2000, marks=pytest.mark.study)])
def test_at_most_one_clean_data_set_in_200_is_stopped(n_seeds):
    found = false_alarms(range(n_seeds))
    assert len(found) <= 2 * n_seeds / 200, found
