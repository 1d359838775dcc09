"""Read a table from a file, as people and their programs save them."""

import csv
import io
import itertools
import os
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from . import limits
from .cells import typed_frame
from .columns import as_list, clean_text, find_column, shape_of
from .names import check_choice, checked_keywords, counted, listing, unknown_name
from .spreadsheets import unguarded

_HEAD = 100  # rows that decide the separator and the header
# A table has few letters to judge by, so every further candidate costs accuracy on these.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
_UNSUPPORTED = (".xls", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".dta", ".mat", ".zip", ".gz", ".json")
_SUMMARY_ROW = r"(grand )?(totals?|sum|mean|average|summe|gesamt|合计|总计):?"


@checked_keywords
def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    widths: Sequence[int] | Mapping[str, int] | None = None,
    names: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    footer: int | None = None,
    text: str | Sequence[str] = (),
    missing: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, fixed-width text, Excel (.xlsx), SPSS (.sav) or Parquet.

    Blank rows, a title above the header and stray spaces are passed over. Ids with leading zeros stay
    text. What was passed over is listed in ``frame.attrs["notes"]`` and in the summary of the data.

    Parameters
    ----------
    path
        A local file. Its extension gives the format, and any other than those above means text.
    encoding
        The encoding of a text or SPSS file. Detected by default.
    widths
        For fixed-width text, the characters in each column, as a list or by column name.
        A negative width skips characters.
    names
        Column names for a file that has none. The default is ``V1``, ``V2``, ...
    separator, decimal
        The field separator (``" "`` for runs of spaces) and the decimal mark. Detected by default.
    sheet
        The sheet of a workbook. The default is the first that holds a table.
    header
        Whether the table starts with column names. The default is yes, unless `names` is given or the
        first row of a fixed-width file looks like data.
    skip, footer
        How many rows to leave out above the table (detected by default) and at its end.
    text
        Columns to keep as text.
    missing
        The texts that mean missing, in place of ``NA``, ``N/A``, ``NaN`` and the like.
        An empty cell is always missing.

    Examples
    --------
    >>> frame = read_table("scores.csv")  # doctest: +SKIP
    >>> survey = read_table("survey.txt", widths={"id": 4, "Q1": 1, "Q2": 1})  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    limits.check_size(f"bytes in {path.name}", path.stat().st_size, limits.MAX_FILE_BYTES)
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"Cannot read {suffix} files; save {path.name} as CSV, .xlsx, .sav or Parquet.")
    if suffix in (".parquet", ".pq", ".sav", ".zsav"):
        return _read_typed(path, encoding)
    if decimal is not None:
        check_choice("decimal mark", decimal, ".,")
    for option, count in {"skip": skip, "footer": footer}.items():
        if count is not None and (not isinstance(count, int) or count < 0):
            raise ValueError(f"{option}= is a number of rows, not {count!r}.")
    if isinstance(widths, Mapping):
        names = [name for name, width in widths.items() if width > 0]
        widths = list(widths.values())

    notes: list[str] = []
    if suffix in (".xlsx", ".xlsm"):
        grid = _tidy(_sheet_grid(path, sheet, notes).iloc[skip:], notes).iloc[: -footer if footer else None]
    else:
        content = _without_footer(decode(path, encoding, notes), footer)
        if widths is None:
            grid, separator = _delimited_grid(content, separator, skip, path)
        else:
            grid = _fixed_grid(content, widths, skip, notes)
        grid = _tidy(grid, notes)
    if len(grid) == 0:
        raise ValueError(f"{path.name} is empty.")
    if header is None:
        header = _starts_with_names(grid) if widths is not None else names is None
    if header and skip is None and widths is None:
        grid = _below_title(grid, notes)
    columns = _named_columns(grid, header, names)
    if footer is None:
        _check_last_row(columns)
    frame = typed_frame(
        columns,
        decimal=decimal,
        usual_decimal="," if separator == ";" else ".",
        text=[find_column(columns, name, "text") for name in as_list(text)],
        missing=None if missing is None else [str(code) for code in as_list(missing)],
    )
    frame.attrs["notes"] = notes
    return frame


def _read_typed(path: Path, encoding: str | None) -> pd.DataFrame:
    import pyreadstat

    try:
        if path.suffix.lower().endswith("sav"):
            _, meta = pyreadstat.read_sav(path, metadataonly=True, encoding=encoding)
            limits.check_size("cells", (meta.number_rows or 0) * len(meta.column_names), limits.MAX_CELLS)
            frame = pd.DataFrame(pyreadstat.read_sav(path, encoding=encoding)[0])
        else:
            shape = pyarrow.parquet.read_metadata(path)
            limits.check_size("cells", shape.num_rows * shape.num_columns, limits.MAX_CELLS)
            frame = pd.read_parquet(path)
    except (pyreadstat.ReadstatError, pa.ArrowException) as error:
        raise ValueError(f"{path.name} is not a readable {path.suffix} file: {error}") from None
    for name in frame.columns[frame.dtypes == "str"]:
        frame[name] = frame[name].str.strip().replace("", np.nan)
    return frame.rename(columns=lambda name: clean_text(str(name)))


def decode(path: Path, encoding: str | None, notes: list[str]) -> str:
    """The text of a file. An encoding that had to be guessed is added to `notes`."""
    import chardet

    raw = path.read_bytes()
    name = encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise ValueError(f"{path.name} does not look like text. If it is, give encoding=.")
    if encoding is None and not name.lower().startswith(("utf", "ascii")):
        notes.append(f"The file was decoded as {name}; encoding= overrides that.")
    try:
        return raw.decode(name).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot read {path.name} as {name}; give another encoding=. ({error})") from None


def _without_footer(content: str, footer: int | None) -> str:
    for _ in range(footer or 0):
        content = content.rstrip(",; \t\r\n")
        content = content[: max(content.rfind("\n"), content.rfind("\r")) + 1]
    return content


def _delimited_grid(
    content: str, separator: str | None, skip: int | None, path: Path
) -> tuple[pd.DataFrame, str]:
    stream = io.StringIO(content, newline=None)
    lines = list(itertools.islice(stream, skip, (skip or 0) + _HEAD))
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):
        separator, lines = separator or declared[1], lines[1:]
    if separator is None and re.fullmatch(
        r"[^,;\t|]+\n(?:-?\d+(?:,\d+)?\n)+", "".join(lines).rstrip() + "\n"
    ):
        separator = ";"  # one column, whose commas can only be decimal ones
    if separator is None:
        # On a tie the comma loses, since it also occurs inside numbers.
        candidates = "\t;|," if path.suffix.lower() in (".csv", ".tsv") else "\t;|, "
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
    if top and len(grid) and _starts_with_names(grid.iloc[:_HEAD]):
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
        raise ValueError(
            f"The table has {counted(width, 'column')}, but {counted(len(ragged), 'row')} of another length: "
            f"{listing([row[:80] for row in ragged], 3)}. Mend or remove such rows; if the table was "
            "misread, give separator=, skip= or footer=."
        )
    return table.to_pandas().set_axis(range(width), axis="columns")


def _fixed_grid(content: str, widths: Sequence[int], skip: int | None, notes: list[str]) -> pd.DataFrame:
    if np.ndim(widths) != 1 or np.asarray(widths).dtype.kind != "i" or not all(widths):
        raise ValueError(f"widths= is a list of whole numbers of characters, not {widths!r}.")
    lines = pd.Series(content.splitlines()[skip:], dtype="str")
    limits.check_size("cells", len(lines) * len(widths), limits.MAX_CELLS)
    ends = np.cumsum(np.abs(widths)).tolist()
    spans = [(end - width, end) for width, end in zip(widths, ends, strict=True) if width > 0]
    grid = pd.DataFrame({k: lines.str.slice(*span).str.strip() for k, span in enumerate(spans)})
    if skip is None:
        head = grid.iloc[:_HEAD]
        title = max((k for k in range(min(5, len(head) - 5)) if _starts_with_names(head.iloc[k:])), default=0)
        # With no header, a title may fit in the first column, where it looks like none of the ids.
        shapes = head[0].map(shape_of)
        if len(head) > 5 and not head.iloc[0, 1:].any() and shapes.iloc[0] not in shapes.iloc[1:].to_numpy():
            title = max(title, int(shapes.nunique() <= 3))
        grid, lines = _from_row(grid, title, notes), lines.iloc[title:]
    too_long = lines[lines.str.rstrip().str.len() > ends[-1]]
    if len(too_long):
        raise ValueError(
            f"widths= covers {ends[-1]} characters, but there is more on {counted(len(too_long), 'line')}, "
            f"first on line {too_long.index[0] + (skip or 0) + 1}: {too_long.iloc[0][:80]!r}. Add a width "
            "(a negative one skips characters), or pass over a title with skip=."
        )
    return grid


def _sheet_grid(path: Path, sheet: str | None, notes: list[str]) -> pd.DataFrame:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.check_size(f"bytes in {path.name}, once unpacked", unpacked, limits.MAX_FILE_BYTES)
        # openpyxl warns of styles and extensions that it passes over, and only values are read here.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            pd.ExcelFile(path, engine="openpyxl") as book,
        ):
            titles = [str(title) for title in book.sheet_names]
            if sheet is None:
                heads = {
                    t: pd.read_excel(book, t, header=None, nrows=_HEAD).notna().sum(axis=1) for t in titles
                }
                sheet = next((t for t, filled in heads.items() if (filled > 1).sum() > 1), titles[0])
            elif sheet not in titles:
                raise unknown_name("sheet", sheet, titles)
            cells = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path.name} is not a readable workbook: {error}") from None
    if len(titles) > 1:
        notes.append(f"Sheet {sheet!r} was read, out of {listing(titles)}; sheet= picks another.")
    return cells.map(_cell_text)


def _cell_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    # The extra zero keeps a true number such as 1.234 from reading as thousands.
    return "" if np.isnan(value) else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))


def _tidy(grid: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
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
    if not filled.all():
        notes.append(f"Left out {counted(int((~filled).sum()), 'blank row')} of the file.")
    return pd.DataFrame(columns)[filled]


def _is_number(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.fullmatch(r"[+-]?[\d.,]+")


def _starts_with_names(grid: pd.DataFrame) -> bool:
    first = grid.iloc[0]
    recurs = any((column == column.iloc[0]).sum() > 1 for _, column in grid.items())
    return (
        len(grid) > 1 and first.is_unique and not (recurs or _is_number(first).any() or (first == "").any())
    )


def _below_title(grid: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Start at the header: the first row that fills most columns, unless a fuller row of names follows."""
    head = grid.iloc[:_HEAD].astype("str")
    filled = (head != "").sum(axis=1).to_numpy()
    row = int(np.argmax(2 * filled > filled.max()))
    while row + 1 < len(head) and filled[row] < filled.max():
        below = head.iloc[row + 1]
        is_names = _starts_with_names(head.iloc[row + 1 :].loc[:, below != ""])
        if filled[row + 1] < filled[row] or not is_names:
            break
        row += 1
    return _from_row(grid, row, notes)


def _from_row(grid: pd.DataFrame, row: int, notes: list[str]) -> pd.DataFrame:
    if row:
        notes.append(f"Left out {counted(row, 'row')} above the header; skip= overrides that.")
    return grid.iloc[row:]


def _named_columns(grid: pd.DataFrame, header: bool, names: Sequence[str] | None) -> dict[str, pd.Series]:
    body = grid.iloc[int(header) :]
    if len(body) == 0:
        raise ValueError("The file has no rows of data below its header.")
    if names is None:
        names = list(grid.iloc[0]) if header else [f"V{k + 1}" for k in range(grid.shape[1])]
    if len(names) != grid.shape[1]:
        raise ValueError(f"names= has {counted(len(names), 'name')} for {counted(grid.shape[1], 'column')}.")
    columns = {}
    for k, name in enumerate(names):
        column = body[k].cat.remove_unused_categories()
        if name in columns:
            raise ValueError(
                f"Two columns are named {name!r}. Rename one, or say where the header is with skip=, "
                "or that there is none with header=False."
            )
        if name or (column.cat.categories != "").any():
            columns[name or f"V{k + 1}"] = column
    return columns


def _check_last_row(columns: dict[str, pd.Series]) -> None:
    name, label = next((name, column.iloc[-1]) for name, column in columns.items() if column.iloc[-1])
    if re.fullmatch(_SUMMARY_ROW, label.lower()) and (columns[name] == label).sum() == 1:
        raise ValueError(
            f"The last row has {label!r} in column {name!r}, so it looks like a summary and not data. "
            "Leave it out with footer=1, or keep it with footer=0."
        )
