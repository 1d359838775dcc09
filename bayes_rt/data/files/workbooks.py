"""A sheet of an Excel workbook becomes a grid of text cells."""

import contextlib
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from .. import limits
from ..names import counted, listing, unknown_name
from .cells import cell_text
from .headers import HEAD_ROWS

_UNCOMPUTED = "a formula without a value"

type Faults = dict[tuple[int, int], str]


def sheet_grid(path: Path, sheet: str | None, notes: list[str]) -> tuple[pd.DataFrame, Faults]:
    """Return the cells, and by row and column from 0 those that hold an error or no computed value."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.check_size(f"bytes in {path.name}, once unpacked", unpacked, limits.MAX_FILE_BYTES)
        # openpyxl warns of styles and extensions that it passes over, and only values are read here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            sheet, rows, kinds = _read(path, sheet, notes, values=False)
            formulas = [place for place, kind in kinds.items() if kind == "f"]
            if formulas:
                _, rows, kinds = _read(path, sheet, [], values=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path.name} is not a readable workbook: {error}") from None
    faults = {(i, j): rows[i][j] for (i, j), kind in kinds.items() if kind == "e"}
    faults |= {(i, j): _UNCOMPUTED for i, j in formulas if rows[i][j] == "" and (i, j) not in kinds}
    for (i, j), fault in faults.items():
        rows[i][j] = fault
    width = max(map(len, rows), default=0)
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype="str"), faults


def _read(
    path: Path, sheet: str | None, notes: list[str], values: bool
) -> tuple[str, list[list[str]], Faults]:
    """The sheet's title and cells, and the type of each cell that is a formula, an error or empty text."""
    import openpyxl

    with contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=values)) as book:
        sheets = {page.title: page for page in book.worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # some programs record them wrongly
        if sheet is None:
            heads = {
                title: page.iter_rows(max_row=HEAD_ROWS, values_only=True) for title, page in sheets.items()
            }
            tables = (
                t for t, head in heads.items() if sum(len(row) - row.count(None) > 1 for row in head) > 1
            )
            sheet = next(tables, next(iter(sheets)))
        elif sheet not in sheets:
            raise unknown_name("sheet", sheet, sheets)
        rows, kinds = [], {}
        for i, row in enumerate(sheets[sheet].iter_rows()):
            rows.append([cell_text(cell.value) for cell in row])
            for j, cell in enumerate(row):
                if cell.data_type in ("e", "f") or (cell.data_type != "n" and rows[i][j] == ""):
                    kinds[i, j] = cell.data_type
    if len(sheets) > 1:
        notes.append(f"Sheet {sheet!r} was read, out of {listing(sheets)}; sheet= picks another.")
    return sheet, rows, kinds


def check_cells(faults: Faults, rows: pd.Index, missing: Collection[str]) -> None:
    """Stop at errors and uncomputed formulas in these rows, unless they were declared missing."""
    from openpyxl.utils import get_column_letter

    # SPSS exports a missing value as #NULL!.
    found = [
        f"{get_column_letter(j + 1)}{i + 1} ({fault})"
        for (i, j), fault in sorted(faults.items())
        if i in rows and fault not in (*missing, "#NULL!")
    ]
    if found:
        raise ValueError(
            f"The workbook has no value in {counted(len(found), 'cell')}: {', '.join(found[:8])}. Mend them, "
            "and save it in a spreadsheet program so that formulas are computed. An error that stands for a "
            "missing value can be listed in missing=."
        )
