import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rt.data import Responses, limits, read_table

CLEAN = "id,school,Q1,rt\n007,north,1,12.5\n010,south,0,1300.25\n011,north,NA,0.125\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "010", "011"],
        "school": ["north", "south", "north"],
        "Q1": [1, 0, np.nan],
        "rt": [12.5, 1300.25, 0.125],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data.csv", saved_as="utf-8", **options):
        (tmp_path / name).write_bytes(content.encode(saved_as))
        return read_table(tmp_path / name, **options)

    return write_and_read


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1300", "1.300"),
    "thousands spaces": EUROPEAN.replace("1300", "1\xa0300"),
    "thousands commas": CLEAN.replace("1300.25", '"1,300.25"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "blank rows": CLEAN.replace("\n010", "\n\n  \n,,,\n010") + ",,,\n\n",
    "title": "Pilot study, spring\n\n" + CLEAN,
    "title with many commas": "Lab, wave 1, spring, 2024, final\n" + CLEAN,
    "padded title": "Pilot study,,,\n,,,\n" + CLEAN,
    "metadata": "Exported,2024-01-02\nBy,lab\n" + CLEAN,
    "group names above": ",,scores,times\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",north", ', "north"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("5\n", "5,\n"),
    "exponent": CLEAN.replace("12.5", "1.25E+01"),
    "full-width digit": CLEAN.replace(",1,", ",\uff11,"),
    "dot for missing": CLEAN.replace("NA", "."),
}


@pytest.mark.parametrize("kind", SAME)
def test_ordinary_text_files_read_like_the_clean_one(read, kind):
    pd.testing.assert_frame_equal(read(SAME[kind]), EXPECTED)


def test_columns_aligned_with_spaces(read):
    pd.testing.assert_frame_equal(read(CLEAN.replace(",", "   "), "data.txt"), EXPECTED)


def test_one_column_with_decimal_commas(read):
    assert read("rt\n512,5\n600\n480,25\n").to_dict("list") == {"rt": [512.5, 600, 480.25]}


def test_fixed_width_title_without_a_header(read):
    rows = "S00001\n" + "".join(f"S0001{i}AB\n" for i in range(8))
    for content in (rows, "Survey\n" + rows):
        assert read(content, "a.txt", widths=[6, 1, 1])["V1"].tolist()[:2] == ["S00001", "S00010"]


def test_row_names_written_by_r(read):
    frame = read('"Q1" "Q2"\n"a" 1 0\n"b" 0 1\n', "data.txt")
    assert frame.to_dict("list") == {"V1": ["a", "b"], "Q1": [1, 0], "Q2": [0, 1]}


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("utf-8", "Vaë Râbé"),
        ("utf-8-sig", "Zürich"),
        ("utf-16", "北京"),
        ("utf-16-le", "Zürich"),
        ("cp1252", "São Paulo"),
        ("cp1251", "Новосибирск"),
        ("gbk", "第一中学"),
    ],
)
def test_encodings(read, encoding, label):
    frame = read(CLEAN.replace("north", label), saved_as=encoding)
    pd.testing.assert_frame_equal(frame, EXPECTED.replace("north", label))


def test_encoding_can_be_given(read):
    content = CLEAN.replace("north", "Москва")
    assert read(content, saved_as="cp1251", encoding="cp1251")["school"][0] == "Москва"
    with pytest.raises(ValueError, match="encoding="):
        read(content, saved_as="cp1251", encoding="utf-8")


def test_typed_formats(tmp_path):
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    EXPECTED.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    pyreadstat.write_sav(EXPECTED.fillna(9), tmp_path / "a.sav", missing_ranges={"Q1": [9]})
    for name in ("a.parquet", "a.xlsx", "a.sav"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), EXPECTED)


def test_workbook_with_notes_and_numbers_typed_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("data")
    for row in (["Title"], [], ["x", "rt"], ["0,5", 1.234], ["1,25", 2.345]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").to_dict("list") == {"x": [0.5, 1.25], "rt": [1.234, 2.345]}
    with pytest.raises(ValueError, match="Did you mean 'data'"):
        read_table(tmp_path / "a.xlsx", sheet="date")


def test_fixed_width_survey_in_letters(read):
    frame = read("001ABZ\n\n002bCD\n      \n003DA\n004CDA\n", "survey.txt", widths=[3, 1, 1, 1])
    data = Responses.from_wide(frame, scores="V*", person="V1", categories=list("ABCD"), missing_scores="Z")
    assert data.scores.tolist() == [[0, 1, -1], [1, 2, 3], [3, 0, -1], [2, 3, 0]]
    assert list(data.persons) == ["001", "002", "003", "004"]
    assert "Left out 2 blank rows of the file." in data.summary().notes


def test_fixed_width_names(read):
    rows = "".join(f"{i:<3}A  B\n" for i in range(8))
    frame = read("A survey of reading habits\nid Q1 Q2\n" + rows, "a.txt", widths=[3, 3, 2])
    assert frame.to_dict("list") == {"id": list(range(8)), "Q1": ["A"] * 8, "Q2": ["B"] * 8}
    assert list(read(rows, "a.txt", widths={"id": 3, "gap": -3, "Q2": 1})) == ["id", "Q2"]
    with pytest.raises(ValueError, match="covers 4 characters"):
        read(rows, "a.txt", widths=[3, 1])


def test_labels_stay_labels(read):
    frame = read("item,cue,id,ok\n1.1,None,12345678901234567890,TRUE\n1.10,=1+1,12345678901234567891,false\n")
    assert frame["item"].tolist() == ["1.1", "1.10"]
    assert frame["cue"].tolist() == ["None", "=1+1"]
    assert frame["id"].nunique() == 2
    assert frame["ok"].tolist() == [True, False]
    assert read("land,n\nNA,1\nDE,2\n", missing=[], text="n").to_numpy().tolist() == [
        ["NA", "1"],
        ["DE", "2"],
    ]


def test_a_mark_that_reads_two_ways_stops(read):
    content = "id;rt\n1;1.234\n2;987\n"
    with pytest.raises(ValueError, match=r"'rt' has '1\.234'.*decimal="):
        read(content)
    assert read(content, decimal=",")["rt"].tolist() == [1234, 987]
    assert read(content, decimal=".")["rt"].tolist() == [1.234, 987]


@pytest.mark.parametrize("last", ["Total,,1,1312.875\n", "Source: the lab\n"])
def test_a_footer_stops_until_declared(read, last):
    with pytest.raises(ValueError, match="footer="):
        read(CLEAN + last)
    pd.testing.assert_frame_equal(read(CLEAN + last, footer=1), EXPECTED)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("a,b\n", "a.csv", "no rows of data"),
        ("a,b,a\n1,2,3\n", "a.csv", "Two columns are named 'a'"),
        (CLEAN + "012,nor", "a.csv", "another length: '012,nor'"),
        (CLEAN, "a.xlsx", "not a readable workbook"),
        (CLEAN, "a.parquet", "not a readable"),
        (CLEAN, "a.sav", "not a readable"),
        (CLEAN, "a.xls", "save a.xls as CSV"),
    ],
)
def test_broken_files(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        read(CLEAN)


@given(st.lists(st.floats(allow_nan=False, width=64), min_size=1, max_size=8), st.sampled_from([",.", ";,"]))
def test_any_float_comes_back_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    pd.DataFrame({"id": range(len(values)), "x": values}).to_csv(
        path, index=False, sep=marks[0], decimal=marks[1]
    )
    assert read_table(path)["x"].tolist() == values


@pytest.mark.parametrize("name", ["chess", "dots600", "gg05_rc", "gibsonwu", "n400", "science", "timss"])
def test_real_files_read_as_pandas_reads_them(reference_data, name):
    frame = read_table(reference_data / f"{name}.csv")
    pd.testing.assert_frame_equal(frame, pd.read_csv(reference_data / f"{name}.csv"))
    assert frame.attrs["notes"] == []
