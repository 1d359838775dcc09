"""Columns of text cells become numbers, booleans or labels."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..names import listing

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "#NULL!")
# These can be labels ("None" is a common condition), so they mean missing only among numbers.
MISSING_NUMBER = ("na", "n/a", "nan", "none", "null", ".")

_LOOSE_NUMBER = r"[+-]?(?:[\d.,' ]*\d[.,]?(?:e[+-]?\d+)?|inf|infinity)"
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_OTHER_MARK = {".": ",", ",": "."}


def typed_frame(
    columns: dict[str, pd.Series],
    *,
    decimal: str | None,
    usual_decimal: str,
    text: Collection[str],
    missing: Sequence[str] | None,
) -> pd.DataFrame:
    """Give each column of categorical text its type.

    A number such as 1,234 reads two ways. The rest of its column decides, then the rest of the file,
    then `usual_decimal`, the mark that goes with this kind of file.
    """
    # Each distinct text is looked at once, so a million rows of scores cost little.
    cells = {name: pd.Series(column.cat.categories, dtype="str") for name, column in columns.items()}
    cells = {
        name: c.mask(c.isin(["", *(MISSING if missing is None else missing)])) for name, c in cells.items()
    }
    numbers = {name: _number_text(c, missing is None) for name, c in cells.items() if name not in text}
    marks = {name: _decimal_marks(c) for name, c in numbers.items() if c is not None}
    in_file = set().union(*marks.values())
    typed = {}
    for name, column in columns.items():
        values = cells[name]
        if (digits := numbers.get(name)) is not None:
            mark = decimal or _choose_mark(name, digits, marks[name] or in_file, usual_decimal)
            parsed = _parse(digits, mark)
            values = values if parsed is None else parsed
        elif name not in text and values.dropna().str.lower().isin(["true", "false"]).all():
            values = (values.str.lower() == "true").astype("boolean").mask(values.isna())
            values = values if values.hasnans else values.astype(bool)
        typed[name] = values.array.take(column.cat.codes.to_numpy())
    return pd.DataFrame(typed, copy=False)


def _number_text(cells: pd.Series, default_missing: bool) -> pd.Series | None:
    """The cells in ASCII if they all look like numbers, else None."""
    if not cells.dropna().str.isascii().all():
        cells = cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    cells = cells.str.lower()
    if default_missing:
        cells = cells.mask(cells.isin(MISSING_NUMBER))
    present = cells.dropna()
    # A leading zero marks an id, and so do more digits than a float can hold.
    if present.str.fullmatch(r"0\d+|\d{16,}").any() or not present.str.fullmatch(_LOOSE_NUMBER).all():
        return None
    return cells


def _pattern(mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}' ]\d{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity)"


def _decimal_marks(cells: pd.Series) -> set[str]:
    """The decimal mark that the column proves, if any."""
    present = cells.dropna()
    fitting = {mark for mark in ".," if present.str.fullmatch(_pattern(mark)).all()}
    return fitting if len(fitting) == 1 else set()


def _choose_mark(name: str, cells: pd.Series, proven: set[str], usual: str) -> str:
    if len(proven) == 1:
        return next(iter(proven))
    unusual = cells[cells.str.fullmatch(_EITHER_WAY) & cells.str.contains(_OTHER_MARK[usual], regex=False)]
    if len(unusual):
        raise ValueError(
            f"Column {name!r} has {listing(unusual, 3)}, where the mark could set off decimals or "
            "thousands. Say which mark is the decimal one, with decimal='.' or decimal=','."
        )
    return usual


def _parse(cells: pd.Series, mark: str) -> pd.Series | None:
    if not cells.dropna().str.fullmatch(_pattern(mark)).all():
        return None
    plain = cells.str.replace(f"[{_OTHER_MARK[mark]}' +]", "", regex=True).str.replace(mark, ".")
    values = plain.astype("float64[pyarrow]").astype(np.float64)
    # Items numbered 1.1 to 1.10 are labels: as numbers, two of them would merge.
    if plain.dropna().str.fullmatch(r"\d+\.[1-9]\d?").all() and values.nunique() < plain.nunique():
        return None
    return values.astype(np.int64) if plain.str.fullmatch(r"-?\d{1,15}").all() else values
