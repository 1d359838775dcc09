"""Delimited text, fixed-width text and worksheets become one grid of text cells."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .. import limits
from ..columns import shape_of
from ..names import counted, listing
from .headers import END_OF_FILE, HEAD_ROWS, from_row, starts_with_names
from .sources import format_of
from .spreadsheets import unguarded


def without_footer(content: str, footer: int | None) -> str:
    for _ in range(footer or 0):
        content = content.rstrip(",; \t\r\n")
        content = content[: max(content.rfind("\n"), content.rfind("\r")) + 1]
    return content


def without_remarks(content: str, comment: str | None, notes: list[str]) -> str:
    """Leave out comments, and the line with which Gorilla ends a file."""
    if comment is not None and (not isinstance(comment, str) or not comment):
        raise ValueError(f"comment= is the text that starts a comment line, such as '#', not {comment!r}.")
    remarks = {END_OF_FILE: f'"?{END_OF_FILE}"?[,;\t "]*'} | (
        {comment: f"{re.escape(comment)}[^\r\n]*"} if comment else {}
    )
    for start, pattern in remarks.items():
        if start in content:
            content, count = re.subn(rf"(?<![^\r\n]){pattern}(?:\r\n?|\n|\Z)", "", content)
            notes += [f"Left out {counted(count, 'line')} starting with {start!r}."] * bool(count)
    return content


def delimited_grid(
    content: str, separator: str | None, skip: int | None, path: Path
) -> tuple[pd.DataFrame, str]:
    stream = io.StringIO(content, newline=None)
    lines = list(itertools.islice(stream, skip, (skip or 0) + HEAD_ROWS))
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):
        separator, lines = separator or declared[1], lines[1:]
    if separator is None and re.fullmatch(
        r"[^,;\t|]+\n(?:-?\d+(?:,\d+)?\n)+", "".join(lines).rstrip() + "\n"
    ):
        separator = ";"  # one column, whose commas can only be decimal ones
    if separator is None:
        # On a tie the comma loses, since it also occurs inside numbers.
        candidates = "\t;|," if format_of(path) in (".csv", ".tsv") else "\t;|, "
        support = {mark: _usual_width(lines, mark) for mark in candidates}
        separator = max(candidates, key=lambda mark: support[mark][1] if support[mark][0] > 1 else 0)
    if len(separator) != 1:
        raise ValueError(f"separator= is one character, not {separator!r}.")
    width = _usual_width(lines, separator)[0]
    rows = _split(lines, separator)
    # Titles, and a header without the data's last separator, are narrower or wider than the table.
    top = list(itertools.takewhile(lambda row: len(row) != width, rows))
    if top and len(top[-1]) == width - 1 > 1 and rows[len(top)][-1].strip():
        top[-1].insert(0, "")  # R leaves the column of row names without a name
    body = "".join(lines[len(top) :]) + stream.read()
    if separator == " ":
        body = re.sub(r"(?m)^ +| +$| +(?= )", "", body)
    grid = _parse_rows(body, separator, width) if body.strip() else pd.DataFrame()
    if top and len(grid) and starts_with_names(grid.iloc[:HEAD_ROWS]):
        top = [[separator.join(row)] if len(row) > width else row for row in top]  # a title with commas
    if top:
        above = pd.DataFrame(list(itertools.zip_longest(*top, fillvalue="")), dtype="str").T
        grid = pd.concat([above, grid.astype("str")], ignore_index=True).fillna("")
    return grid, separator


def _split(lines: list[str], separator: str) -> list[list[str]]:
    lines = [line.strip() for line in lines] if separator == " " else lines
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"The file is not a table of text: {error}") from None


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of fields in a row, and how many rows have it."""
    counts = Counter(len(row) for row in _split(lines, separator) if "".join(row).strip())
    wide = {width: count for width, count in counts.items() if width > 1 and 4 * count >= counts.total()}
    return max((wide or counts).items(), key=lambda pair: pair[::-1], default=(1, 0))


def _parse_rows(body: str, separator: str, width: int) -> pd.DataFrame:
    limits.check_size("cells", body.count("\n") * width, limits.MAX_CELLS)
    ragged: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row.text)
        return "skip"

    columns = [str(k) for k in range(width)]
    if '"' in body:
        # A quote opens a field only if it comes first.
        body = re.sub(rf'({re.escape(separator)}) +"', r'\1"', body)
    table = pyarrow.csv.read_csv(
        pa.BufferReader((body + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=columns, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.dictionary(pa.int32(), pa.string()))
        ),
    )
    if ragged:
        advice = (
            "pass over comments with comment='#'" if ragged[0].startswith("#") else "Mend or remove such rows"
        )
        raise ValueError(
            f"The table has {counted(width, 'column')}, but {counted(len(ragged), 'row')} of another length: "
            f"{listing([row[:80] for row in ragged], 3)}. {advice.capitalize()}; if the table was "
            "misread, give separator=, skip= or footer=."
        )
    return table.to_pandas().set_axis(range(width), axis="columns")


def fixed_grid(content: str, widths: Sequence[int], skip: int | None, notes: list[str]) -> pd.DataFrame:
    if np.ndim(widths) != 1 or np.asarray(widths).dtype.kind != "i" or not all(widths):
        raise ValueError(f"widths= is a list of whole numbers of characters, not {widths!r}.")
    lines = pd.Series(content.splitlines()[skip:], dtype="str")
    limits.check_size("cells", len(lines) * len(widths), limits.MAX_CELLS)
    ends = np.cumsum(np.abs(widths)).tolist()
    spans = [(end - width, end) for width, end in zip(widths, ends, strict=True) if width > 0]
    grid = pd.DataFrame({k: lines.str.slice(*span).str.strip() for k, span in enumerate(spans)})
    if skip is None:
        head = grid.iloc[:HEAD_ROWS]
        title = max((k for k in range(min(5, len(head) - 5)) if starts_with_names(head.iloc[k:])), default=0)
        # With no header, a title may fit in the first column, where it looks like none of the ids.
        shapes = head[0].map(shape_of)
        if len(head) > 5 and not head.iloc[0, 1:].any() and shapes.iloc[0] not in shapes.iloc[1:].to_numpy():
            title = max(title, int(shapes.nunique() <= 3))
        grid, lines = from_row(grid, title, notes), lines.iloc[title:]
    too_long = lines[lines.str.rstrip().str.len() > ends[-1]]
    if len(too_long):
        raise ValueError(
            f"widths= covers {ends[-1]} characters, but there is more on {counted(len(too_long), 'line')}, "
            f"first on line {too_long.index[0] + (skip or 0) + 1}: {too_long.iloc[0][:80]!r}. Add a width "
            "(a negative one skips characters), or pass over a title with skip=."
        )
    return grid


def tidy(grid: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Strip the cells, hold them as categories, and leave out blank rows."""
    columns, filled = {}, np.zeros(len(grid), bool)
    for k, (_, column) in enumerate(grid.items()):
        codes, raw = pd.factorize(column)
        cells = pd.Series(raw, dtype="str").str.strip(" \t\r\n\0\xa0\u3000\ufeff\u200b")
        if not cells.str.isascii().all():
            cells = cells.map(lambda cell: unicodedata.normalize("NFC", cell))
        if cells.str.startswith("'").any() and not (plain := unguarded(cells)).equals(cells):
            notes.append(f"Left out the apostrophe before =, +, - or @ in column {k + 1}.")
            cells = plain
        merged, labels = pd.factorize(cells)
        columns[k] = pd.Categorical.from_codes(merged[codes], labels)
        filled |= (cells != "").to_numpy()[codes]
    return without_blank_rows(pd.DataFrame(columns, grid.index), filled, notes)


def without_blank_rows(table: pd.DataFrame, filled: np.ndarray, notes: list[str]) -> pd.DataFrame:
    if filled.all():
        return table
    notes.append(f"Left out {counted(int((~filled).sum()), 'blank row')} of the file.")
    return table[filled]
