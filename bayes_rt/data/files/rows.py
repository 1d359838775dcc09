"""Choose the rows of a table by the values in its columns."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ..columns import as_code, as_list, find_column, glob, is_pattern, spelling_key
from ..names import counted, listing
from ..value_labels import labels_of
from .cells import MISSING, MISSING_NUMBER

type RowFilter = Mapping[str, object] | None

_NOTHING = {"", *(text.casefold() for text in (*MISSING, *MISSING_NUMBER)), "[]"}


def _conditions(stated: RowFilter, argument: str, prefix: str = "") -> Iterator[tuple[str, list[object]]]:
    if not isinstance(stated, Mapping | None):
        raise TypeError(
            f"{argument}= gives values by column, as in {{'trial_type': 'test'}}, not {stated!r}."
        )
    for name, wanted in (stated or {}).items():
        if isinstance(wanted, Mapping):
            # TOML reads the key key_resp.rt as a table in a table.
            yield from _conditions(wanted, argument, f"{prefix}{name}.")
        else:
            yield prefix + name, as_list(wanted) or [""]


def _matches(frame: pd.DataFrame, name: str, wanted: list[object], argument: str) -> np.ndarray:
    """Values match as numbers or in any letter case. A glob matches no missing cell, and "" only those."""
    column = find_column(frame.columns, name, argument)
    positions, distinct = pd.factorize(frame[column])
    texts, labels = [*map(str, distinct), ""], labels_of(frame, column)
    codes = [as_code(text) for text in texts]
    found = np.zeros(len(texts), bool)
    for value in wanted:
        if (code := as_code(value)) is None:
            hits = [text.casefold() in _NOTHING for text in texts]
        elif is_pattern(texts, value):
            matched = glob(texts, str(value))
            hits = [text in matched and text.casefold() not in _NOTHING for text in texts]
        elif isinstance(value, str) and value in texts:
            hits = [spelling_key(text) == spelling_key(value) for text in texts]
        else:
            hits = [
                c is not None and spelling_key(code) in (spelling_key(c), spelling_key(labels.get(c, c)))
                for c in codes
            ]
        if code is not None and not any(hits):
            raise ValueError(
                f"{argument}=: no row has {value!r} in {column!r}, which has {listing(texts[:-1], 12)}."
            )
        found |= hits
    return found[positions]


def chosen_rows(frame: pd.DataFrame, keep: RowFilter, drop: RowFilter, notes: list[str]) -> pd.DataFrame:
    """The rows that meet every condition of `keep` and none of `drop`."""
    kept = np.ones(len(frame), bool)
    for argument, stated in {"keep": keep, "drop": drop}.items():
        for name, wanted in _conditions(stated, argument):
            kept &= _matches(frame, name, wanted, argument) == (argument == "keep")
    if kept.all():
        return frame
    if not kept.any():
        raise ValueError("No row meets all the conditions of keep= and drop=.")
    notes.append(f"Kept {int(kept.sum()):,} of {counted(len(frame), 'row')}, as keep= and drop= say.")
    return frame[kept]
