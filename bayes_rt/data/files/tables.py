"""Read a table from a file, as people and their programs save them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .. import limits
from ..columns import as_codes, as_list, clean_text, find_column, find_columns, label_text
from ..names import check_choice, checked_keywords
from .cells import typed_frame
from .grids import delimited_grid, fixed_grid, sheet_grid, tidy, without_blank_rows, without_footer
from .headers import below_title, check_last_row, named_columns, starts_with_names

# A table has few letters to judge by, so every further candidate costs accuracy on these.
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "cp1251",
    "gb18030",
]
_UNSUPPORTED = (".xls", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".dta", ".mat", ".zip", ".gz", ".json")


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
        return _read_typed(path, encoding, as_list(text), as_list(missing))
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
        grid = tidy(sheet_grid(path, sheet, notes).iloc[skip:], notes).iloc[: -footer if footer else None]
    else:
        content = without_footer(decode(path, encoding, notes), footer)
        if widths is None:
            grid, separator = delimited_grid(content, separator, skip, path)
        else:
            grid = fixed_grid(content, widths, skip, notes)
        grid = tidy(grid, notes)
    if len(grid) == 0:
        raise ValueError(f"{path.name} is empty.")
    if header is None:
        header = starts_with_names(grid) if widths is not None else names is None
    if header and skip is None and widths is None:
        grid = below_title(grid, notes)
    columns = named_columns(grid, header, names)
    if footer is None:
        check_last_row(columns)
    frame = typed_frame(
        columns,
        decimal=decimal,
        usual_decimal="," if separator == ";" else ".",
        text=[find_column(columns, name, "text") for name in as_list(text)],
        missing=None if missing is None else [str(code) for code in as_list(missing)],
    )
    frame.attrs["notes"] = notes
    return frame


def _read_typed(path: Path, encoding: str | None, text: list[str], missing: list[str]) -> pd.DataFrame:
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
    notes: list[str] = []
    # A row that has a label of its own in the index is not blank.
    if frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.name is None:
        frame = without_blank_rows(frame, frame.notna().any(axis=1).to_numpy(), notes).reset_index(drop=True)
    frame = frame.rename(columns=lambda name: clean_text(str(name)))
    if missing:
        frame = frame.mask(frame.isin([*missing, *as_codes(missing)]))
    for name in find_columns(frame.columns, text, "text"):
        frame[name] = label_text(frame[name])
    frame.attrs["notes"] = notes
    return frame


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
