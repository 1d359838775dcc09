import csv

import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.data.files.spreadsheets import write_csv
from bayes_rt.data.tests.item_tables import read_item_table

HOSTILE = ["=1+1", "+a", "-b", "@SUM(A1)", "'=1+1", "'quoted", "阅读 1", "<b>", 'a,"b"', "NA"]


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_text_cannot_be_a_formula_and_numbers_stay_numbers(tmp_path, dtype):
    table = pd.DataFrame({"=x": -1.5}, index=pd.Index(HOSTILE, dtype=dtype, name="person"))
    write_csv(table, tmp_path / "table.csv")
    content = (tmp_path / "table.csv").read_bytes()
    header, *rows = csv.reader(content.decode("utf-8-sig").splitlines())
    assert content.startswith(b"\xef\xbb\xbf") and header == ["person", "'=x"]
    assert [row[0] for row in rows] == [f"'{label}" for label in HOSTILE[:5]] + HOSTILE[5:]
    assert {row[1] for row in rows} == {"-1.5"}


@pytest.mark.parametrize("labels", [HOSTILE, ["2.10", "3.20"], ["007", "8"], ["-1", "+1"], ["true", "false"]])
def test_an_item_table_reads_back_with_the_same_labels(tmp_path, labels):
    write_csv(pd.DataFrame({"item": labels, "model": "pcm", "difficulty": -0.125}), tmp_path / "items.csv")
    table = read_item_table(tmp_path / "items.csv")
    assert list(table.items) == labels and set(table.difficulty) == {-0.125}


def test_reading_says_that_it_took_an_apostrophe_away(tmp_path):
    write_csv(pd.DataFrame({"id": ["=a", "b"], "y": [0, 1]}), tmp_path / "table.csv")
    frame = brt.read_table(tmp_path / "table.csv")
    assert frame["id"].tolist() == ["=a", "b"] and "apostrophe" in frame.attrs["notes"][0]


def test_a_spreadsheet_error_is_no_label():
    frame = pd.DataFrame({"id": ["1", "#REF!", "3"], "Q1": [0, 1, 1]})
    with pytest.raises(ValueError, match="spreadsheet error '#REF!' in 1 row"):
        brt.Responses.from_wide(frame, scores="Q*", person="id")
