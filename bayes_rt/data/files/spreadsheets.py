"""CSV files that are safe to open in a spreadsheet, and that `read_table` reads back."""

import re
from pathlib import Path

import pandas as pd

# Text that a spreadsheet would run as a formula. Leading apostrophes count, so the guard can be undone.
_FORMULA = re.compile(r"'*\s*[=+@-]")


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cells: pd.Series) -> pd.Series:
    """Take away the apostrophe that keeps text such as ``=1+1`` from being a formula."""
    return cells.mask(cells.str.match(f"'{_FORMULA.pattern}"), cells.str.slice(1))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table, with its index if that has a name. Numbers stay numbers, and text stays text."""
    if any(name is not None and name not in table.columns for name in table.index.names):
        table = table.reset_index()
    safe = pd.DataFrame(
        {
            name: column.astype(object).map(_guarded) if column.dtype.kind == "O" else column
            for name, column in table.items()
        }
    )
    # Without the byte-order mark, Excel reads UTF-8 in the system's own encoding.
    safe.rename(columns=_guarded).to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")
