"""Read a table from a file or from many, as people and their programs save them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from .. import limits
from ..columns import as_list, find_columns, label_text
from ..names import check_choice, checked_keywords, counted, listing
from ..value_labels import ValueLabels, as_factor, labels_of
from .cells import typed_frame, with_decimal_points
from .exports import EPRIME_MARK, IBEX_MARK, eprime_grid, ibex_grid, json_grid
from .grids import delimited_grid, fixed_grid, tidy, without_footer, without_remarks
from .headers import below_title, check_last_row, named_columns, starts_with_names
from .rows import RowFilter, chosen_rows
from .sources import JSON, TYPED, WORKBOOKS, Source, decode, file_labels, find_files, format_of, is_one_file
from .typed import read_typed
from .workbooks import Faults, check_cells, sheet_grid


@dataclass(frozen=True)
class _FileOptions:
    """The arguments of `read_table` that find the cells in one file."""

    encoding: str | None
    widths: Sequence[int] | None
    names: Sequence[str] | None
    separator: str | None
    sheet: str | None
    header: bool | None
    skip: int | None
    footer: int | None
    comment: str | None
    missing: list[str]


@checked_keywords
def read_table(
    path: Source,
    *,
    keep: RowFilter = None,
    drop: RowFilter = None,
    comment: str | None = None,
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
    factors: str | Sequence[str] = (),
    missing: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, fixed-width text, JSON, Excel (.xlsx), SPSS (.sav), Stata (.dta), R (.rds) or Parquet.

    Blank rows, a title above the header and stray spaces are passed over. Ids with leading zeros stay
    text. What was passed over is listed in ``frame.attrs["notes"]`` and in the summary of the data.
    The labels that SPSS and Stata give to values are in ``frame.attrs["value_labels"]``.

    Parameters
    ----------
    path
        A file, whose extension gives the format: any other than those above means text, which may be
        compressed (.gz). Or a glob, a folder or a list of files. These are stacked by column name, and a
        column ``file`` says where each row came from.
    keep, drop
        Values by column, as in ``{"trial_type": "test"}``. A row stays if it meets every entry of `keep`
        and none of `drop`. An entry is a value, a glob (``"*"`` for any value, ``""`` for none) or a list.
    comment
        Lines that start with this are left out.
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
    factors
        Columns to make Categorical: each distinct value, or its SPSS or Stata label, is then a level.
    missing
        The texts that mean missing, in place of ``NA``, ``N/A``, ``NaN`` and the like.
        An empty cell is always missing.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "p1.csv").write_text("screen,rt\\nfixation,\\ntest,512\\n")
    ...     _ = Path(folder, "p2.csv").write_text("rt;screen\\n498;test\\n")
    ...     read_table(folder, keep={"screen": "test"})
      screen   rt    file
    0   test  512  p1.csv
    1   test  498  p2.csv
    """
    if decimal is not None:
        check_choice("decimal mark", decimal, ".,")
    for option, count in {"skip": skip, "footer": footer}.items():
        if count is not None and (not isinstance(count, int) or count < 0):
            raise ValueError(f"{option}= is a number of rows, not {count!r}.")
    if isinstance(widths, Mapping):
        names = [name for name, width in widths.items() if width > 0]
        widths = list(widths.values())
    codes = [str(code) for code in as_list(missing)]
    options = _FileOptions(encoding, widths, names, separator, sheet, header, skip, footer, comment, codes)
    paths = find_files(path)
    is_typed = format_of(paths[0]) in TYPED
    if any((format_of(other) in TYPED) != is_typed for other in paths):
        raise ValueError(
            f"Cannot stack text or workbooks with {listing(sorted(set(map(format_of, paths)) & set(TYPED)))} "
            "files."
        )

    notes: list[str] = []
    frame = _read_file(paths[0], options, notes) if is_one_file(path) else _stacked(paths, options, notes)
    if len(frame) == 0:
        raise ValueError(
            f"{paths[0].name} {'has no rows of data below its header' if frame.shape[1] else 'is empty'}."
        )
    n_rows, frame = len(frame), chosen_rows(frame, keep, drop, notes)
    as_text = find_columns(frame.columns, as_list(text), "text")
    as_levels = find_columns(frame.columns, as_list(factors), "factors")
    if is_typed:
        frame = frame.assign(**{name: label_text(frame[name]) for name in as_text})
    else:
        usual = frame.attrs["usual_decimal"]
        declared = None if missing is None else codes
        frame = typed_frame(frame, decimal=decimal, usual_decimal=usual, text=as_text, missing=declared)
    if not is_typed or (len(frame) < n_rows and frame.index.name is None and frame.index.dtype.kind == "i"):
        frame = frame.reset_index(drop=True)
    frame = frame.assign(**{name: as_factor(frame[name], labels_of(frame, name)) for name in as_levels})
    frame.attrs["notes"] = notes
    return frame


def _read_file(path: Path, options: _FileOptions, notes: list[str]) -> pd.DataFrame:
    """A typed frame, or one of categorical text with the decimal mark that is usual in such a file."""
    if format_of(path) in TYPED:
        frame, labels = read_typed(path, options.encoding, options.missing, notes)
        frame.attrs = {"value_labels": labels} if labels else {}
        return frame
    header, names, widths, skip = options.header, options.names, options.widths, options.skip
    separator = options.separator
    faults: Faults = {}
    if format_of(path) in WORKBOOKS:
        grid, faults = sheet_grid(path, options.sheet, notes)
        grid = tidy(grid.iloc[skip:], notes).iloc[: -options.footer if options.footer else None]
    else:
        content = without_footer(decode(path, options.encoding, notes), options.footer)
        if (export := _export_grid(content, path, names)) is not None:
            grid, header, names, skip = export, True, None, 0
        elif widths is None:
            grid, separator = delimited_grid(
                without_remarks(content, options.comment, notes), separator, skip, path
            )
        else:
            grid = fixed_grid(without_remarks(content, options.comment, notes), widths, skip, notes)
        grid = tidy(grid, notes)
    if len(grid) == 0:
        return pd.DataFrame()
    if header is None:
        header = starts_with_names(grid) if widths is not None else names is None
    if header and skip is None and widths is None:
        grid = below_title(grid, notes)
    frame = named_columns(grid, header, names, notes)
    if options.footer is None and len(frame):
        check_last_row(frame)
    if faults:
        check_cells(faults, grid.index, options.missing)
    frame.attrs["usual_decimal"] = "," if separator == ";" else "."
    return frame


def _export_grid(content: str, path: Path, names: Sequence[str] | None) -> pd.DataFrame | None:
    if format_of(path) in JSON:
        return json_grid(content if content.strip() else "[]", by_line=format_of(path) != ".json")
    if content.startswith(EPRIME_MARK):
        return eprime_grid(content)
    return ibex_grid(content, names) if IBEX_MARK in content[:10_000] else None


def _stacked(paths: list[Path], options: _FileOptions, notes: list[str]) -> pd.DataFrame:
    """The files' rows, under the columns that any of them has, and a column that names the file."""
    frames: dict[str, pd.DataFrame] = {}
    remarks: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    for path, label in zip(paths, file_labels(paths), strict=True):
        found: list[str] = []
        try:
            frame = _read_file(path, options, found)
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
        if len(frame) and frame.columns.str.casefold().is_unique:
            frame.columns = [spelling.setdefault(name.casefold(), name) for name in frame.columns]
        if len(frame):
            frames[label] = frame
        for note in found if len(frame) else ["Left out, having no rows."]:
            remarks.setdefault(note, []).append(label)
    if not frames:
        return pd.DataFrame()
    columns = list(dict.fromkeys(name for frame in frames.values() for name in frame.columns))
    limits.check_size("cells", sum(map(len, frames.values())) * len(columns), limits.MAX_CELLS)
    if short := [label for label, frame in frames.items() if frame.shape[1] < len(columns)]:
        lacking = [name for name in columns if any(name not in frames[label] for label in short)]
        remarks[f"Some of the columns {listing(lacking, 4)} are absent, and count as blank."] = short
    source = "source_file" if "file" in spelling else "file"
    notes.append(f"Stacked {counted(len(frames), 'file')}, named in the column {source!r}.")
    notes += [f"{listing(labels, 2)}: {note}" for note, labels in list(remarks.items())[:8]]
    if len({frame.attrs.get("usual_decimal") for frame in frames.values()}) > 1:
        frames = {label: with_decimal_points(frame) for label, frame in frames.items()}
    stack = pd.concat(frames.values(), ignore_index=True)
    stack[source] = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    stack.attrs = _shared_attrs(frames)
    return stack if format_of(paths[0]) in TYPED else stack.astype("str").fillna("").astype("category")


def _shared_attrs(frames: Mapping[str, pd.DataFrame]) -> dict[str, object]:
    labels = ValueLabels()
    for label, frame in frames.items():
        for name, named in frame.attrs.get("value_labels", {}).items():
            if any(
                labels.setdefault(name, {}).setdefault(value, text) != text for value, text in named.items()
            ):
                raise ValueError(f"{label} labels the values of {name!r} otherwise than the files before it.")
    return {"value_labels": labels} if labels else next(iter(frames.values())).attrs
