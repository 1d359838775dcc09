"""Columns of text cells become numbers, booleans or labels."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..names import listing

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "#NULL!")
# These can be labels ("None" is a common condition), so they mean missing only among numbers.
MISSING_NUMBER = ("na", "n/a", "nan", "none", "null", "undefined", ".")

_LOOSE_NUMBER = r"[+-]?(?:[\d.,' ]*\d[.,]?(?:e[+-]?\d+)?|inf|infinity)"
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_PLAIN = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:\n|\Z))++")
_OTHER_MARK = {".": ",", ",": "."}


def cell_text(value: object) -> str:
    """A cell of a workbook or of JSON as a text file would have it."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    # The extra zero keeps a true number such as 1.234 from reading as thousands.
    return "" if np.isnan(value) else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))


def with_decimal_points(table: pd.DataFrame) -> pd.DataFrame:
    """Rewrite the decimal commas of a file with semicolons, so that it stacks with files that have points."""
    if table.attrs["usual_decimal"] == ",":
        pointed = {
            name: column.astype("str").str.replace(
                r"^-?\d+,\d+$", lambda found: cell_text(float(found[0].replace(",", "."))), regex=True
            )
            for name, column in table.items()
        }
        table = pd.DataFrame(pointed)
        table.attrs["usual_decimal"] = "."
    return table


def typed_frame(
    table: pd.DataFrame,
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
    columns = {name: column.array.remove_unused_categories() for name, column in table.items()}
    blanks = ["", *(MISSING if missing is None else missing)]
    plain = {
        name: values
        for name, column in columns.items()
        if name not in text
        and decimal != ","
        and (values := _plain(column.categories.tolist(), blanks)) is not None
    }
    cells = {
        name: pd.Series(column.categories, dtype="str")
        for name, column in columns.items()
        if name not in plain
    }
    cells = {name: c.mask(c.isin(blanks)) for name, c in cells.items()}
    numbers = {name: _number_text(c, missing is None) for name, c in cells.items() if name not in text}
    marks = {name: _decimal_marks(c) for name, c in numbers.items() if c is not None}
    in_file = set().union(*marks.values(), "." * any(np.any(values % 1 > 0) for values in plain.values()))
    typed = {}
    for name, column in columns.items():
        if name in plain:
            typed[name] = plain[name][column.codes]
            continue
        values = cells[name]
        if (digits := numbers.get(name)) is not None:
            mark = decimal or _choose_mark(name, digits, marks[name] or in_file, usual_decimal)
            if decimal is None and not marks[name]:
                _check_thousands(name, digits, mark)
            parsed = _parse(digits, mark)
            values = values if parsed is None else parsed
        elif name not in text and values.dropna().str.lower().isin(["true", "false"]).all():
            values = (values.str.lower() == "true").astype("boolean").mask(values.isna())
            values = values if values.hasnans else values.astype(bool)
        typed[name] = values.array.take(column.codes)
    return pd.DataFrame(typed, table.index, copy=False)


def _plain(texts: list[str], blanks: Collection[str]) -> np.ndarray | None:
    """The numbers, if they are written so plainly that none of the rules below could read them otherwise."""
    lines = "\n".join(text for text in texts if text not in blanks)
    if not _PLAIN.fullmatch(lines) or any("\n" in text for text in texts):
        return None
    if "." not in lines:
        is_complete = not any(text in blanks for text in texts)
        return np.array(
            [np.nan if text in blanks else int(text) for text in texts], int if is_complete else float
        )
    # Three decimals may be thousands, and 1.10 may be a label.
    if not re.search(r"(?m)\.(\d{1,2}|\d{4,})$|^-?0\.", lines) or re.search(r"(?m)\.10$", lines):
        return None
    return np.array([np.nan if text in blanks else float(text) for text in texts])


def _number_text(cells: pd.Series, default_missing: bool) -> pd.Series | None:
    """The cells in ASCII if they all look like numbers, else None."""
    if not cells.dropna().str.isascii().all():
        cells = cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    cells = cells.str.lower()
    if cells.str.startswith("[").any():
        # PsychoPy writes a time as a list of one, and no response as an empty list.
        cells = cells.str.replace(r"^\[([^,]*)\]$", r"\1", regex=True).replace("", np.nan)
    if default_missing:
        cells = cells.mask(cells.isin(MISSING_NUMBER))
    present = cells.dropna()
    # A leading zero marks an id. So do more digits than a float can hold, and an exponent as in 1E5.
    if present.str.fullmatch(r"0\d+|\d{16,}|\d+e\d+").any() or not present.str.fullmatch(_LOOSE_NUMBER).all():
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


def _check_thousands(name: str, cells: pd.Series, mark: str) -> None:
    """Stop where 1.561 stands among whole numbers such as 366, far below which it would fall as a decimal."""
    marked = cells[cells.str.fullmatch(_EITHER_WAY) & cells.str.contains(mark, regex=False)]
    whole = cells[cells.str.fullmatch(r"\d{1,3}")].astype(float)
    if (
        len(marked)
        and len(whole) > 2
        and whole.median() > 10 * marked.str.slice(0, -4).astype(float).median()
    ):
        raise ValueError(
            f"Column {name!r} has {listing(marked, 3)} among whole numbers such as {whole.median():.0f}, so "
            f"the mark seems to set off thousands. If so give decimal={_OTHER_MARK[mark]!r}, and if not "
            f"decimal={mark!r}."
        )


def _parse(cells: pd.Series, mark: str) -> pd.Series | None:
    if not cells.dropna().str.fullmatch(_pattern(mark)).all():
        return None
    plain = cells.str.replace(f"[{_OTHER_MARK[mark]}' +]", "", regex=True).str.replace(mark, ".")
    values = plain.astype("float64[pyarrow]").astype(np.float64)
    # Items numbered 1.1 to 1.10 are labels: no format for numbers writes both 1.9 and 1.10.
    if plain.dropna().str.fullmatch(r"\d+(\.[1-9]\d{0,2})?").all() and all(
        plain.str.fullmatch(pattern).any() for pattern in (r"\d+\.\d", r"\d+\.10")
    ):
        return None
    return values.astype(np.int64) if plain.str.fullmatch(r"-?\d{1,15}").all() else values
