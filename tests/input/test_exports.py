"""Simulated trials, laid out as experiment software exports them, give the model of the clean table."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rdata

import bayes_rt as brt
from bayes_rt.cli.building import build_model, read_data
from bayes_rt.cli.schema import read_spec
from bayes_rt.models.recipe import recipe_of

CLEAN = pd.DataFrame({"subj": np.repeat([1, 2, 10], 8), "cond": ["easy", "hard"] * 12})
CLEAN["rt"] = np.random.default_rng(1).lognormal(6.3, 0.3, 24).round().astype(int)
BY_SUBJECT = list(CLEAN.groupby("subj"))


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def psychopy(folder):
    for subject, rows in BY_SUBJECT:
        trials = pd.DataFrame(
            {"cond": rows["cond"], "key_resp.rt": [f"[{time / 1000}]" for time in rows["rt"]]}
        )
        welcome = pd.DataFrame({"start.rt": [2.5], "key_resp.rt": "[]"})
        table = pd.concat([welcome, trials]).assign(subj=subject, **{"": ""})
        (folder / f"{subject}_task.csv").write_text(csv(table), encoding="utf-8-sig")
        (folder / f"{subject}_task.log").write_text("0.1 \tEXP \tCreated window")
    (folder / "3_task.csv").write_text("")
    return {"file": ".", "keep": {"key_resp.rt": "*"}}, "key_resp.rt", "s"


def jspsych(folder):
    for subject, rows in BY_SUBJECT:
        survey = {"trial_type": "survey", "rt": 8000.5, "response": {"age": "20"}, "subj": subject}
        trials = [trial | {"trial_type": "test", "response": "f"} for trial in rows.to_dict("records")]
        fixation = {
            "trial_type": "fixation",
            "rt": None,
            "stimulus": "<p>+</p>",
            "view_history": [{"page": 0}],
        }
        (folder / f"p{subject}.json").write_text(json.dumps([survey, fixation, *trials]))
    return {"file": "p*.json", "keep": {"trial_type": "test"}}, "rt", "ms"


def gorilla(folder):
    screens = pd.concat([CLEAN.assign(zone="response"), CLEAN.assign(zone="fixation", rt="LOADING DELAY")])
    table = screens.sort_index(kind="stable").rename(columns={"rt": "Reaction Time", "zone": "Zone Type"})
    (folder / "data.csv").write_text(csv(table) + "END OF FILE\n")
    return {"file": "data.csv", "keep": {"Zone Type": "response"}}, "`Reaction Time`", "ms"


def pcibex(folder):
    text = ""
    for subject, rows in BY_SUBJECT:
        text += "#\n# Results on Monday, 4 January\n# Columns below this comment are as follows:\n"
        text += f"# 1. subj.\n# 2. Label.\n# 3. Comments.\n{subject},consent,NULL\n"
        text += "# 3. cond.\n# 4. Reading time.\n# 5. Comments.\n"
        text += "".join(f'{subject},test,{row.cond},{row.rt},"Yes%2C she said\n' for row in rows.itertuples())
    (folder / "results.csv").write_text(text)
    return {"file": "results.csv", "comment": "#", "keep": {"Label": "test"}}, "`Reading time`", "ms"


def eprime_log(folder):
    def frame(level, **fields):
        lines = [f"Level: {level}", "*** LogFrame Start ***", *(f"{k}: {v}" for k, v in fields.items())]
        return "".join("\t" * (level - 1) + f"{line}\r\n" for line in [*lines, "*** LogFrame End ***"])

    for subject, rows in BY_SUBJECT:
        text = f"*** Header Start ***\r\nLevelName: Session\r\nsubj: {subject}\r\n*** Header End ***\r\n"
        text += frame(3, cond="easy", **{"Target.RT": 0}) + frame(2, Block="practice")
        text += "".join(frame(3, cond=row.cond, **{"Target.RT": row.rt}) for row in rows.itertuples())
        text += frame(2, Block="main") + frame(1, SessionTime="10:15:00")
        (folder / f"task-{subject}-1.txt").write_bytes(text.encode("utf-16"))
    return {"file": "task-*.txt", "keep": {"Block": "main"}}, "Target.RT", "ms"


def eprime_export(folder):
    table = pd.concat([CLEAN[:2].assign(cond="NULL", rt="NULL"), CLEAN]).rename(columns={"rt": "Target.RT"})
    (folder / "merged.txt").write_bytes(("C:\\lab\\merged.emrg3\n" + csv(table, sep="\t")).encode("utf-16"))
    return {"file": "merged.txt", "drop": {"cond": ""}}, "Target.RT", "ms"


def qualtrics(folder):
    questions = pd.DataFrame(
        [["Who\nare you?", "Which, then?", "Timing - Page Submit"]], columns=CLEAN.columns
    )
    ids = pd.DataFrame([{name: json.dumps({"ImportId": name}, separators=",:") for name in CLEAN}])
    (folder / "survey.csv").write_text(csv(pd.concat([questions, ids, CLEAN])))
    return {"file": "survey.csv"}, "rt", "ms"


def commented(folder):
    (folder / "a.csv").write_text(
        "".join(f"# Subject {s}, 2024\n{csv(r, header=False)}" for s, r in BY_SUBJECT)
    )
    return {"file": "a.csv", "comment": "#", "names": list(CLEAN)}, "rt", "ms"


def joined(folder):
    (folder / "a.csv").write_text("".join(csv(rows[np.roll(CLEAN.columns, s)]) for s, rows in BY_SUBJECT))
    return {"file": "a.csv"}, "rt", "ms"


def two_countries(folder):
    seconds = CLEAN.assign(rt=CLEAN["rt"] / 1000)
    (folder / "a.csv").write_text(csv(seconds[:8], sep=";", decimal=","))
    (folder / "b.csv.gz").write_bytes(gzip.compress(csv(seconds[8:].rename(columns=str.upper)).encode()))
    return {"file": ["a.csv", "b.csv.gz"]}, "rt", "s"


def stata(folder):
    CLEAN.to_stata(folder / "a.dta", write_index=False)
    return {"file": "a.dta"}, "rt", "ms"


def r_data(folder):
    rdata.write_rds(folder / "a.rds", CLEAN.astype({"cond": "category"}))
    return {"file": "a.rds"}, "rt", "ms"


def toml(value):
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{json.dumps(k) if ' ' in k else k} = {toml(v)}" for k, v in value.items()) + "}"
        )
    return json.dumps(value)


EXPORTS = [psychopy, jspsych, gorilla, pcibex, eprime_log, eprime_export, qualtrics]


@pytest.mark.parametrize("export", [*EXPORTS, commented, joined, two_countries, stata, r_data])
def test_a_spec_alone_takes_an_export_to_the_clean_model(tmp_path, export):
    reading, outcome, unit = export(tmp_path)
    data = "".join(f"{key} = {toml(value)}\n" for key, value in reading.items())
    model = f'name = "mixed_model"\nformula = "{outcome} ~ cond + (1|subj)"\ntime_unit = "{unit}"'
    (tmp_path / "spec.toml").write_text(f"[data]\n{data}[model]\n{model}")
    spec = read_spec(tmp_path / "spec.toml")
    trials = recipe_of(build_model(spec, read_data(spec))).record.data
    np.testing.assert_allclose(trials.outcome * (1000 if unit == "s" else 1), CLEAN["rt"])
    for name in ("subj", "cond"):
        assert trials.frame[name].astype(str).tolist() == CLEAN[name].astype(str).tolist()


def test_stacked_files_say_where_each_row_came_from(tmp_path):
    for name, text in {"a/p.csv": "id,x\n007,1\n", "b/p.csv": "y,id\n2,12\n", "b/.DS_Store": "\0"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    frame = brt.read_table(tmp_path / "*" / "*")
    expected = {"id": ["007", "12"], "x": [1, 0], "y": [0, 2], "file": ["a/p.csv", "b/p.csv"]}
    assert frame.fillna(0).to_dict("list") == expected and "are absent" in frame.attrs["notes"][1]
    (tmp_path / "b/notes.txt").write_text("a,b\n1,2\n3\n4,5")
    with pytest.raises(ValueError, match="Choose with a glob"):
        brt.read_table(tmp_path / "b")
    with pytest.raises(ValueError, match=r"notes\.txt: The table has 2 columns"):
        brt.read_table(tmp_path / "b/*")
    with pytest.raises(FileNotFoundError):
        brt.read_table(tmp_path / "*.tsv")


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "a.csv").write_text(text)
        return brt.read_table(tmp_path / "a.csv", **options)

    return write_and_read


def test_rows_are_chosen_by_value_glob_and_blank(read):
    text = "n,kind,ok\n1,Test_a,TRUE\n2,test_b.,false\n3,,true\n4,null,true\n"
    for options, rows in [
        ({"keep": {"kind": "*"}}, [1, 2]),
        ({"keep": {"kind": ["", "TEST_B"]}}, [2, 3, 4]),
        ({"keep": {"ok": True}, "drop": {"n": 3.0}}, [1, 4]),
    ]:
        assert read(text, **options)["n"].tolist() == rows
    with pytest.raises(ValueError, match="no row has 'tset' in 'kind', which has 'Test_a'"):
        read(text, keep={"kind": "tset"})


def test_a_level_called_null_is_kept_on_request(read):
    frame = read(csv(CLEAN.replace("easy", "null")), factors="cond")
    model = brt.mixed_model("rt ~ cond", frame, time_unit="ms")
    assert "'null' against the baseline 'hard'" in repr(recipe_of(model).record.data)


def test_labels_that_look_like_numbers_stay_as_they_are(read):
    frame = read("item,id,x\n1.1,1E5,1.10\n1.10,2E3,1.25\n2,17,1e+05\n")
    assert frame.to_dict("list") == {
        "item": ["1.1", "1.10", "2"],
        "id": ["1E5", "2E3", "17"],
        "x": [1.1, 1.25, 1e5],
    }


def test_a_point_for_thousands_stops_until_declared(read):
    text = "rt\tx\n366\t1\n1.561\t1\n480\t1\n512\t1\n"
    with pytest.raises(ValueError, match=r"'1\.561' among whole numbers.*decimal=','"):
        read(text)
    assert read(text, decimal=",")["rt"].tolist() == [366, 1561, 480, 512]


def test_errors_and_uncomputed_formulas_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "#REF!"], [2, 3], ["Total", "=SUM(B2:B3)"]):
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match=r"B2 \(#REF!\), B4 \(a formula without a value\)"):
        brt.read_table(path, footer=0)
    assert brt.read_table(path, footer=1, missing="#REF!").fillna(0).to_numpy().tolist() == [[1, 0], [2, 3]]
