import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bayes_rt.data import DataWarning, Responses, read_table


def simulated(persons=200, items=6, categories=2, seed=0):
    """Graded scores Q1.. from 0, and times T1.. in seconds."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(persons, 1)) + rng.normal(size=(persons, items))
    scores = np.digitize(latent, np.linspace(-2, 2, categories + 1)[1:-1])
    names = np.arange(1, items + 1)
    times = pd.DataFrame(rng.lognormal(2.5, 0.5, scores.shape), columns=names).add_prefix("T")
    return pd.DataFrame(scores, columns=names).add_prefix("Q").join(times)


def wide(frame, **options):
    return Responses.from_wide(frame, scores="Q*", **options)


def long(frame, times=None, **options):
    """Read the same wide frame by way of the long form."""
    rows = frame.filter(regex=r"^Q").melt(ignore_index=False, var_name="item", value_name="y")
    if times:
        rows["t"] = frame.filter(regex=r"^T").melt()["value"].to_numpy()
    rows = rows.join(frame.filter(regex=r"^[^QT]")).reset_index(names="id")
    return Responses.from_long(rows, person="id", item="item", score="y", time=times and "t", **options)


@pytest.fixture(params=[wide, long])
def read(request):
    return request.param


TIMED = {"times": "T*", "time_unit": "s"}


def changed(frame, column, rows, value):
    values = frame[column].astype(object if isinstance(value, str) else float)
    values.iloc[rows] = value
    return frame.assign(**{column: values})


def test_values_and_types(read):
    frame = simulated(categories=3)
    data = read(frame, **TIMED)
    np.testing.assert_array_equal(data.scores, frame.filter(like="Q").to_numpy(np.int8), strict=True)
    np.testing.assert_array_equal(data.times, frame.filter(like="T"))
    assert data.n_categories.tolist() == [3] * 6
    with pytest.raises(ValueError, match="read-only"):
        data.scores[0, 0] = 1


def test_labels_and_order_are_kept(read):
    frame = pd.DataFrame({"Q10": [0, 1, 1], "Q2": [0, 0, 1], "Q<b>": [1, 0, 1]}, index=["010", "007", "张三"])
    data = read(frame)
    assert (list(data.persons), data.items) == (["010", "007", "张三"], ("Q10", "Q2", "Q<b>"))


def test_columns_pair_by_what_the_star_matched():
    frame = pd.DataFrame({"Q10_rt": [10.0, 11], "Q2_score": [0, 1], "q10_SCORE": [1, 0], " Q2_rt": [2.0, 3]})
    for scores, times in [
        ("Q*_score", "Q*_rt"),
        (["Q2_score", "Q10_score"], ["Q2_rt", "Q10_rt"]),
        (["Q2_score", "Q10_score"], "Q*_rt"),
        ("Q*_score", ["Q10_rt", "Q2_rt"]),
    ]:
        data = Responses.from_wide(frame, scores=scores, times=times, time_unit="s")
        assert data.times.tolist() == [[2, 10], [3, 11]]
    with pytest.raises(ValueError, match="no single partner for 'Q3_rt'"):
        Responses.from_wide(frame.assign(Q3_rt=1), scores="Q*_score", times="Q*_rt", time_unit="s")
    with pytest.raises(ValueError, match="lists 1 column, but times= lists 2"):
        Responses.from_wide(frame, scores=["Q2_score"], times=["Q2_rt", "Q10_rt"], time_unit="s")


def test_a_wide_glob_leaves_times_and_other_columns_alone():
    frame = pd.DataFrame({"Y1": [0, 1], "Y1_t": [3.0, 4], "y2": [1, 0], "Y2_t": [5.0, 6], "year": 2020})
    assert Responses.from_wide(frame, scores="Y*", times="Y*_t", time_unit="s").items == ("Y1", "y2")


def test_letters(read):
    frame = pd.DataFrame({"Q1": ["A", " b", "Z", "D"], "Q2": ["c", "z", "", "A"]})
    data = read(frame, categories=list("ABCD"), missing_scores=["Z"])
    assert data.scores.tolist() == [[0, 2], [1, -1], [-1, -1], [3, 0]]
    with pytest.raises(ValueError, match=r"text: 'A' in 2 cells.*categories="):
        read(frame)
    with pytest.raises(ValueError, match=r"'Z' in 2 cells.*missing_scores="):
        read(frame, categories=list("ABCD"))


def test_booleans_text_digits_and_ordered_categoricals():
    rating = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"Q1": [True, False], "Q2": ["1.0", " 0"], "Q3": rating, "Q4": pd.array([None, 1])})
    assert wide(frame).scores.tolist() == [[1, 1, 2, -1], [0, 0, 0, 1]]


def test_scores_from_one(read):
    scores = simulated(categories=5).filter(like="Q")
    data = read(scores + 1)
    np.testing.assert_array_equal(data.scores, scores)
    assert "start at 1" in repr(data)


@pytest.mark.parametrize(
    ("categories", "start", "value"),
    [(2, 0, 9), (2, 0, 2), (2, 0, -1), (5, 1, 99), (5, 1, 0), (5, 1, 2.5), (5, 1, "?"), (5, 0, math.inf)],
)
def test_stray_scores_stop_until_declared(read, categories, start, value):
    clean = simulated(categories=categories).filter(like="Q")
    frame = changed(clean + start, "Q3", [4, 9], value)
    with pytest.raises(ValueError, match=r"in 2 cells of 'Q3'.*missing_scores=.*categories=") as error:
        read(frame)
    assert f"{value!r} in" in str(error.value)
    np.testing.assert_array_equal(read(frame, missing_scores=value).scores, changed(clean, "Q3", [4, 9], -1))


@pytest.mark.parametrize("codes", [[-3, -2, -1, 0, 1, 2, 3], [0, 0.5, 1], [2, 3, 4]])
def test_other_scales_stop_until_declared(read, codes):
    clean = simulated(categories=len(codes)).filter(like="Q")
    frame = clean.map(codes.__getitem__)
    with pytest.raises(ValueError, match="categories="):
        read(frame)
    np.testing.assert_array_equal(read(frame, categories=codes).scores, clean)


def test_scales_from_zero_and_from_one_in_one_test(read):
    frame = simulated().assign(Q6=simulated(categories=5)["Q6"] + 1)
    with pytest.raises(ValueError, match="'Q6' have none"):
        read(frame)
    assert read(frame, categories={"Q6": range(1, 6)}).n_categories.tolist() == [2, 2, 2, 2, 2, 5]


def test_an_unused_middle_category(read):
    frame = simulated(categories=4).replace({"Q2": {1: 0}})
    with pytest.raises(ValueError, match="Nobody scored 1 on item 'Q2'"):
        read(frame)
    data = read(frame, categories={"Q2": [0, 1, 2, 3]})
    assert data.n_categories[1] == 4
    assert data.summary().flagged_steps[["item", "step"]].to_numpy().tolist() == [["Q2", 1], ["Q2", 2]]


def test_extreme_items_and_persons_are_kept_and_flagged(read):
    frame = pd.DataFrame({"Q1": [1, 1, None, 1], "Q2": [1, 0, None, 0], "Q3": [1, 1, None, 0], "Q4": np.nan})
    data = read(frame)
    summary = data.summary()
    assert data.n_categories.tolist() == [2] * 4
    assert summary.flagged_persons.to_numpy().tolist() == [[2, "no answers"], [0, "perfect score"]]
    assert summary.flagged_items["item"].tolist() == ["Q1", "Q4"]
    assert summary.categories["count"].tolist() == [0, 3, 2, 1, 1, 2, 0, 0]
    assert "all right" in repr(summary)


@pytest.mark.parametrize("items", [["Q2"], ["Q1", "Q3", "Q4", "Q8"]])
def test_items_against_the_rest(read, items):
    clean = simulated(items=9, categories=4)
    frame = clean.assign(**{item: 3 - clean[item] for item in items})
    with pytest.warns(DataWarning, match=f"'{items[0]}'.*reverse=") as caught:
        data = read(frame)
    assert [warning.filename for warning in caught] == [__file__]
    assert data.summary().flagged_items["item"].tolist() == items
    assert "against the rest" in repr(data)
    np.testing.assert_array_equal(read(frame, reverse=items).scores, clean.filter(like="Q"))


def test_item_rest_correlation_is_pearsons():
    scores = simulated(categories=4).filter(like="Q")
    z = (scores - scores.mean()) / scores.std()
    expected = [z[item].corr(z.drop(columns=item).sum(axis=1)) for item in z]
    np.testing.assert_allclose(wide(scores).summary().items["item_rest_corr"], expected, atol=1e-5)


def test_a_disconnected_design_is_named(read):
    frame = simulated().filter(like="Q").astype(float)
    frame.iloc[:100, :3] = frame.iloc[100:, 3:] = np.nan
    with pytest.warns(DataWarning, match="disconnected.*'Q1', 'Q2', 'Q3'; 'Q4', 'Q5', 'Q6'"):
        assert "disconnected" in repr(read(frame))
    frame.iloc[0, 2] = 1
    assert read(frame).alerts == ()


@pytest.mark.parametrize("pool", [40, 400])
def test_a_simulated_adaptive_test_raises_no_alarm(pool):
    rng = np.random.default_rng(1)
    ability, difficulty = rng.normal(size=1000), rng.normal(size=pool)
    estimate = np.zeros(1000)
    scores = np.full((1000, pool), -1)
    rows = np.arange(1000)
    for step in range(20):
        item = (
            abs(estimate[:, None] - difficulty) + rng.random(scores.shape) / 5 + 99 * (scores >= 0)
        ).argmin(1)
        scores[rows, item] = ability - difficulty[item] > rng.logistic(size=1000)
        estimate += (scores[rows, item] - 0.5) / (1 + step / 4)
    person, item = np.nonzero(scores >= 0)
    frame = pd.DataFrame({"p": person, "i": item, "y": scores[person, item]})
    data = Responses.from_long(frame, person="p", item="i", score="y")
    np.testing.assert_array_equal(data.scores, scores[:, list(map(int, data.items))])


def test_duplicates_are_shown():
    frame = pd.DataFrame({"id": ["a", "b", "a "], "item": "Q1", "y": [0, 1, 1]})
    with pytest.raises(ValueError, match=r"(?s)2 rows are duplicates.*a +Q1 +0.*a +Q1 +1"):
        Responses.from_long(frame, person="id", item="item", score="y")
    with pytest.raises(ValueError, match=r"repeats 'a' \(rows 0, 2\)"):
        Responses.from_wide(frame, person="id", scores="y")


@pytest.mark.parametrize("value", [0, -1, math.inf, 9999, "timeout"])
def test_impossible_times(read, value):
    frame = changed(simulated(), "T2", [3], value)
    with pytest.raises(ValueError, match=f"{value}.*missing_times="):
        read(frame, **TIMED)
    data = read(frame, **TIMED, missing_times=[value])
    assert np.argwhere(np.isnan(data.times)).tolist() == [[3, 1]]
    assert data.scores[3, 1] == frame["Q2"][3]


@pytest.mark.parametrize("decimals", [0, 3])
def test_a_time_limit(read, decimals):
    frame = simulated().round(decimals).clip(upper=25)
    with pytest.raises(ValueError, match=r"pile up at 25 s.*time_limit=.*missing_times=.*math\.inf"):
        read(frame, **TIMED)
    with pytest.raises(ValueError, match="pile up at 25 s"):
        read(frame, **TIMED, time_limit=25_000)
    assert read(frame, **TIMED, time_limit=math.inf).time_limit == math.inf
    data = read(changed(frame, "T1", [0], 27), **TIMED, time_limit=25)
    assert data.times[0, 0] == 25
    assert data.summary().items["censored_share"]["Q2"] == (frame["T2"] == 25).mean()
    with pytest.raises(ValueError, match=r"28, more than 10% above.*missing_times="):
        read(changed(frame, "T1", [0], 28), **TIMED, time_limit=25)


def test_time_units(read):
    frame = simulated()
    with pytest.raises(ValueError, match="time_unit="):
        read(frame, times="T*")
    with pytest.raises(ValueError, match=r"median time is 11\.73 ms.*check_times=False"):
        read(frame, times="T*", time_unit="ms")
    assert read(frame, times="T*", time_unit="ms", check_times=False).time_unit == "ms"
    durations = frame.assign(**{t: pd.to_timedelta(frame[t], unit="s") for t in frame.filter(like="T")})
    data = read(durations, times="T*", time_unit="ms")
    np.testing.assert_allclose(data.times, 1000 * frame.filter(like="T"), rtol=1e-6)


def test_one_time_repeated_over_items(read):
    frame = simulated()
    frame = frame.assign(**dict.fromkeys(frame.filter(like="T"), frame["T1"]))
    with pytest.raises(ValueError, match=r"200 of 200 persons.*check_times=False"):
        read(frame, **TIMED)
    assert read(frame, **TIMED, check_times=False).times[0, 5] == frame["T1"][0]


def test_small_clean_data_pass():
    for seed in range(20):
        frame = simulated(60, 8, 2 + seed % 3, seed)
        assert wide(np.ceil(frame), **TIMED).times.max() == math.ceil(frame.max().max())
    assert wide(simulated(3000, 3, 21)).n_categories.tolist() == [21] * 3
    assert wide(simulated(1, 1400)).scores.shape == (1, 1400)


def test_groups(read):
    frame = simulated(4, 2).assign(land=[158.0, 36.0, 158.0, 40.0], school=["s10", "s2 ", "s2", "s10"])
    data = read(frame, group="land")
    assert (data.group_labels, data.groups.tolist()) == (("36", "40", "158"), [2, 0, 2, 1])
    data = read(frame, group="LAND", reference_group=158)
    assert (data.group_labels, data.groups.tolist()) == (("158", "36", "40"), [0, 1, 0, 2])
    assert read(frame, group="school").group_labels == ("s2", "s10")
    ordered = frame.assign(g=pd.Categorical(list("abab"), list("cba")))
    assert read(ordered, group="g").group_labels == ("b", "a")
    with pytest.raises(ValueError, match="group 'land' is missing"):
        read(changed(frame, "land", [1], np.nan), group="land")


def test_a_group_cannot_change_within_a_person():
    frame = pd.DataFrame({"id": 1, "item": ["a", "b"], "y": [0, 1], "g": ["x", "y"]})
    with pytest.raises(ValueError, match="changes within 1 person"):
        Responses.from_long(frame, person="id", item="item", score="y", group="g")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"group": "shcool"}, ValueError, "Did you mean 'school'"),
        ({"reverse": ["Q1x"]}, ValueError, "Did you mean 'Q1'"),
        ({"times": "T*", "time_unit": "mins"}, ValueError, "Did you mean 'min'"),
        ({"missing_score": [9]}, TypeError, "Did you mean 'missing_scores'"),
        ({"categories": 5}, ValueError, "two or more distinct scores"),
        ({"categories": [0, 1], "missing_scores": [1]}, ValueError, "Both categories="),
        ({"categories": range(200)}, ValueError, "limit is 127"),
        ({"time_limit": 30}, ValueError, "describe times"),
        (TIMED | {"time_limit": -1}, ValueError, "positive number"),
    ],
)
def test_bad_options(read, options, error, message):
    with pytest.raises(error, match=message):
        read(simulated(20).assign(school="a"), **options)


def test_too_many_cells_are_refused():
    frame = pd.DataFrame({"p": range(30_000), "i": range(30_000), "y": 1})
    with pytest.raises(ValueError, match="30,000 persons x 30,000 items"):
        Responses.from_long(frame, person="p", item="i", score="y")


def test_memory_of_a_large_test():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (1_000_000, 30), np.int8)).add_prefix("Q")
    tracemalloc.start()
    data = wide(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    np.testing.assert_array_equal(data.scores[-1], frame.iloc[-1])


@pytest.fixture
def fitted(read):
    frame = simulated(categories=4).clip(upper=30)
    frame[frame.filter(like="Q").columns] += 1
    frame = changed(frame.assign(Q2=5 - frame["Q2"], land=["b", "a"] * 100, secret="private"), "Q1", [0], 9)
    return read(frame, **TIMED, time_limit=30, reverse="Q2", missing_scores=9, missing_times=0, group="land")


def assert_same(left, right):
    for name in ("scores", "times", "groups", "n_categories"):
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name), strict=True)
    assert list(left.persons) == list(right.persons)
    for name in ("items", "time_unit", "time_limit", "group_labels", "coding"):
        assert getattr(left, name) == getattr(right, name)


def test_netcdf_round_trip(fitted, tmp_path):
    fitted.to_dataset().to_netcdf(tmp_path / "data.nc", engine="h5netcdf")
    assert_same(Responses.from_dataset(xr.load_dataset(tmp_path / "data.nc", engine="h5netcdf")), fitted)
    assert b"private" not in (tmp_path / "data.nc").read_bytes()


def test_frame_round_trip(fitted):
    assert_same(fitted.align(fitted.to_frame()), fitted)
    assert_same(fitted.align(fitted.take([5, 0])), fitted.take([5, 0]))
    assert_same(fitted.align(fitted.take([5, 0]).to_frame()), fitted.take([5, 0]))


def test_one_new_person(fitted):
    times = {fitted.time_columns[1]: 31.0, fitted.time_columns[2]: 0, fitted.time_columns[3]: 4.0}
    new = fitted.align(pd.DataFrame({"Q3": [3], "q2": 4, "Q1": 9, "land": "b", "age": 31} | times))
    assert new.scores.tolist() == [[-1, 0, 2, -1, -1, -1]]
    np.testing.assert_array_equal(new.times, [[np.nan, 30, np.nan, 4, np.nan, np.nan]])
    assert new.groups.tolist() == [1]


def test_new_persons_read_on_their_own(fitted):
    frame = pd.DataFrame({"Q2": [3, 4], "T2": [1500, 30_000], "land": "b"})
    new = fitted.align(wide(frame, times="T*", time_unit="ms", categories=[3, 4], time_limit=30_000))
    assert (new.scores[:, 1].tolist(), new.times[:, 1].tolist()) == ([1, 0], [1.5, 30])
    with pytest.raises(ValueError, match="censored at time_limit=28000"):
        fitted.align(wide(frame, times="T*", time_unit="ms", categories=[3, 4], time_limit=28_000))


def test_new_persons_in_long_form():
    data = long(simulated(categories=3))
    new = data.align(pd.DataFrame({"id": "x", "item": ["Q6", "Q1"], "y": [2, 1]}))
    assert new.scores.tolist() == [[1, -1, -1, -1, -1, 2]]
    with pytest.raises(ValueError, match="Unknown item 'Q7'"):
        data.align(pd.DataFrame({"id": "x", "item": ["Q7"], "y": [2]}))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Q1": 0, "land": "a"}, "0 in 1 cell of 'Q1'"),
        ({"Q1": 1, "Q99": 1, "land": "a"}, "Unknown item column 'Q99'"),
        ({"Q1": 1, "land": "c"}, "Unknown group 'c'"),
        ({"Q1": 1}, "need their group"),
        ({"land": "a"}, "none of the items"),
    ],
)
def test_new_persons_that_do_not_fit(fitted, columns, message):
    with pytest.raises(ValueError, match=message):
        fitted.align(pd.DataFrame(columns, index=[0]))


def test_new_times_in_another_unit_stop():
    frame = simulated()
    with pytest.raises(ValueError, match="time_unit="):
        wide(frame, **TIMED).align(frame[["Q1"]].assign(T1=12_000))


@pytest.mark.filterwarnings("ignore::bayes_rt.data.DataWarning")
@given(arrays(np.int8, st.tuples(st.integers(1, 6), st.integers(1, 4)), elements=st.integers(-1, 2)))
def test_any_scores_survive_coding(scores):
    scores[0, 0] = 1
    frame = pd.DataFrame(np.array(list("abcZ"))[scores]).add_prefix("Q")
    for read in (wide, long):
        data = read(frame, categories=list("ABC"), missing_scores="z")
        np.testing.assert_array_equal(data.scores, scores)
        np.testing.assert_array_equal(data.align(data.to_frame()).scores, scores)


def test_chess(reference_data):
    frame = read_table(reference_data / "chess.csv")
    options = {"scores": "Y*", "times": "RT*", "time_unit": "s", "person": "person"}
    with pytest.raises(ValueError, match=r"(?s)9 in 120 cells.*10000 s.*120 times.*30 s.*792 times"):
        Responses.from_wide(frame, **options)
    data = Responses.from_wide(frame, **options, missing_scores=[9], missing_times=[10000], time_limit=30)
    assert (data.times == 30).sum() == 792
    assert data.summary().flagged_persons.query("flag == 'no answers'")["person"].tolist() == [147, 201, 209]


def test_real_tests_without_times(reference_data):
    timss = Responses.from_wide(read_table(reference_data / "timss.csv"), scores="M0*", group="IDCNTRY")
    assert timss.n_categories.tolist() == [2, 2, 3, 3, 2, 2, 3, 3, 2, 2, 2]
    assert timss.group_labels == ("36", "158")
    for name, expected in {"science": [4] * 4, "linking_mixed_form_x": [2] * 12 + [4] * 3 + [5] * 4}.items():
        data = Responses.from_wide(read_table(reference_data / f"{name}.csv"), scores="*")
        assert data.n_categories.tolist() == expected


def test_aligning_looks_at_each_column_name_a_fixed_number_of_times(monkeypatch):
    from bayes_rt.data import columns

    frame = pd.DataFrame({f"Q{j}": [0, 1] for j in range(300)})
    data = Responses.from_wide(frame, scores="Q*")
    seen = []
    folded = columns._folded
    monkeypatch.setattr(columns, "_folded", lambda name: seen.append(name) or folded(name))
    assert (data.align(frame.rename(columns=str.lower)).scores == data.scores).all()
    assert len(seen) < 30 * 300
