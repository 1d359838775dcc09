"""One table, saved in each way that spreadsheets, Windows and other programs do."""

import json

import pandas as pd
import pyreadstat


def _with_blank_rows(frame):
    return frame.reset_index(drop=True).reindex([0, 1, -1, *range(2, len(frame)), -2]).reset_index(drop=True)


def _text(encoding="utf-8", suffix="csv", title="", edit=lambda frame: frame, **options):
    def save(frame, stem):
        text = edit(frame).to_csv(index=False, lineterminator="\r\n", **options)
        stem.with_suffix(f".{suffix}").write_bytes((title + text).encode(encoding))
        return stem.with_suffix(f".{suffix}"), {}

    return save


def _workbook(frame, stem):
    with pd.ExcelWriter(path := stem.with_suffix(".xlsx")) as book:
        pd.DataFrame([["Spring results"]]).to_excel(book, index=False, header=False)
        _with_blank_rows(frame).to_excel(book, index=False, startrow=2)
    return path, {}


def _spss(frame, stem):
    blank = _with_blank_rows(frame)
    texts = dict.fromkeys(blank.select_dtypes("str"), "")
    pyreadstat.write_sav(blank.fillna(texts), path := stem.with_suffix(".sav"))
    return path, {}


def _parquet(frame, stem):
    _with_blank_rows(frame).to_parquet(path := stem.with_suffix(".parquet"))
    return path, {}


def _fixed_width(frame, stem):
    rows = [frame.columns, *frame.astype("str").fillna("").to_numpy()]
    text = "".join("".join(cell.ljust(20) for cell in row) + "\r\n" for row in rows)
    (path := stem.with_suffix(".txt")).write_text(text + "\r\n", encoding="utf-8", newline="")
    return path, {"widths": [20] * frame.shape[1]}


def _spaced(frame):
    return (" " + frame.astype("str") + "  ").rename(columns=" {} ".format)


# Each takes a frame and a path without a suffix, and returns the file and the options that reading it needs.
SAVERS = {
    "clean": _text(),
    "Excel's CSV UTF-8": _text("utf-8-sig", edit=_with_blank_rows),
    "German Excel": _text("cp1252", title="Frühjahr, Größe der Stichprobe\r\n\r\n", sep=";", decimal=","),
    "Chinese Excel": _text("gb18030", title="二零二六年春季学期期末考试成绩\r\n"),
    "Excel's Unicode text": _text("utf-16", "txt", sep="\t"),
    "stray spaces": _text(edit=_spaced),
    "capital headers": _text(edit=lambda frame: frame.rename(columns=str.upper)),
    "workbook": _workbook,
    "SPSS": _spss,
    "Parquet": _parquet,
    "fixed width": _fixed_width,
}


def spec_text(**tables):
    """TOML, as Notepad saves it."""

    def value(own):
        if isinstance(own, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {value(part)}" for key, part in own.items()) + "}"
        return json.dumps(own).replace("Infinity", "inf").replace("NaN", "nan")

    lines = [
        line
        for name, table in tables.items()
        for line in (f"[{name}]", *(f"{key} = {value(own)}" for key, own in table.items()))
    ]
    return "\r\n".join(lines).encode("utf-8-sig")
