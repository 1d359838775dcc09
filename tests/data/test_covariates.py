import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayes_rt.data import Covariates, Responses, person_covariates

FRAME = pd.DataFrame(
    {
        "id": [3, 1, 0, 2, 4],
        "Q1": [0, 1, 1, 0, 1],
        "age": [30.0, 21, 45, 38, 27],
        "school": ["b", "a", "c", "a", "b"],
        "land": ["x", "y", "x", "y", "x"],
    }
)
AGES = FRAME[["age"]].to_numpy().tolist()


def responses(frame=FRAME, **options):
    return Responses.from_wide(frame, scores="Q*", person="id", **options)


def test_numbers_stay_as_they_are_and_text_is_coded():
    covariates = person_covariates(responses(), ["age", "school"])
    assert covariates.names == ("age", "school[b]", "school[c]")
    assert covariates.matrix[:3].tolist() == [[30, 1, 0], [21, 0, 0], [45, 0, 1]]
    assert "baseline 'a'" in repr(covariates)
    assert person_covariates(responses(), "school", contrasts={"school": "b"}).names == (
        "school[a]",
        "school[c]",
    )


def test_a_long_frame_keeps_its_person_level_columns():
    rows = pd.concat([FRAME.assign(item="a", trial=1), FRAME.assign(item="b", trial=2)])
    data = Responses.from_long(rows, person="id", item="item", score="Q1")
    assert person_covariates(data, "age").matrix.tolist() == AGES
    with pytest.raises(ValueError, match="Unknown person-level column 'trial'"):
        person_covariates(data, "trial")


def test_tables_are_matched_by_label():
    shuffled = FRAME.sort_values("age")
    for table in (shuffled[["id", "age"]], shuffled.set_index("id")["age"]):
        assert person_covariates(responses(), table).matrix.tolist() == AGES
    unlabelled = Responses.from_wide(FRAME, scores="Q*")
    assert person_covariates(unlabelled, shuffled["age"]).matrix.tolist() == AGES


def test_row_numbers_are_matched_by_position():
    frame = FRAME.assign(id=FRAME["id"] + 1)
    assert person_covariates(responses(frame), frame["age"]).matrix.tolist() == AGES
    assert person_covariates(responses(frame[1:]), frame["age"][1:]).matrix.tolist() == AGES[1:]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME["age"], "row numbers or ids"),
        (FRAME.assign(id=[3, 1, 0, 2, 9])[["id", "age"]], r"lacks 1 person \('4'\)"),
        (FRAME[["id", "age"]].assign(age=[1, np.nan, 2, 3, 4]), r"'age' is missing \(NaN\)"),
        (FRAME[["id", "school"]].replace("c", None), "'school' is missing"),
        (FRAME[["id"]].assign(one=2), "'one' is constant"),
        (
            FRAME[["id", "age"]].assign(born=2020 - FRAME["age"]),
            "'born' is collinear with 'age'",
        ),
        (["land"], "collinear with 'group y'"),
        ("agee", "Did you mean 'age'"),
    ],
)
def test_faults(table, message):
    with pytest.raises(ValueError, match=message):
        person_covariates(responses(group="land"), table)


def test_saved_covariates_code_new_persons(tmp_path):
    data = responses()
    person_covariates(data, ["school", "age"]).to_dataset().to_netcdf(tmp_path / "c.nc", engine="h5netcdf")
    loaded = Covariates.from_dataset(xr.load_dataset(tmp_path / "c.nc", engine="h5netcdf"))
    assert loaded.take([1]).matrix.tolist() == [[0, 0, 21]]
    new = pd.DataFrame({"Q1": [1], "age": 50, "school": "c"})
    assert loaded.apply(data.align(new)).matrix.tolist() == [[0, 1, 50]]
    with pytest.raises(ValueError, match="Unknown level of school 'd'"):
        loaded.apply(data.align(new.assign(school="d")))
    with pytest.raises(ValueError, match="covariate 'age'"):
        loaded.apply(data.align(new.drop(columns="age")))
