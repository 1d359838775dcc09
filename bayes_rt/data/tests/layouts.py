"""Wide and long frames become the same persons-by-items tables, not yet coded or checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .. import limits
from ..columns import as_codes, read_labels, read_levels
from ..names import counted, listing
from ..times import TimeTable, read_times
from .coding import Coding
from .scores import Cells, Scales, read_cells


@dataclass(frozen=True)
class Layout:
    """Raw scores and times by person and item, and a row per person of the other columns."""

    persons: pd.Index
    items: tuple[str, ...]
    cells: Cells
    times: TimeTable | None
    person_columns: pd.DataFrame
    ordered: Scales


def wide_layout(
    frame: pd.DataFrame, scores: dict[str, str], times: Sequence[str | None], coding: Coding, unit: str | None
) -> Layout:
    """Lay out a row per person. `scores` maps items to columns, and `times` has a column or None for each."""
    limits.check_size("cells (persons x items)", len(frame) * len(scores), limits.MAX_CELLS)
    persons = _row_labels(frame, coding.person)
    table = None
    if unit is not None and any(times):
        values = np.full((len(frame), len(scores)), np.nan)
        for j, column in enumerate(times):
            if column is not None:
                values[:, j] = read_times(frame[column], unit, coding.missing_times)
        table = TimeTable(values, [str(column) for column in times], persons)
    used = {*scores.values(), *times, coding.person}
    return Layout(
        persons,
        tuple(scores),
        read_cells([frame[column] for column in scores.values()]),
        table,
        frame[[column for column in frame.columns if column not in used]],
        {item: codes for item, column in scores.items() if (codes := _ordered_codes(frame[column]))},
    )


def _ordered_codes(column: pd.Series) -> tuple:
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    return as_codes(column.cat.categories) if is_ordered else ()


def _row_labels(frame: pd.DataFrame, person: str | None) -> pd.Index:
    index = frame.index
    if person is None and isinstance(index, pd.RangeIndex):
        return index
    # Frames that were stacked repeat their row numbers, which are then no ids.
    if person is None and index.name is None and index.dtype.kind in "iu" and index.has_duplicates:
        return pd.RangeIndex(len(frame))
    ids = frame[person] if person else pd.Series(index.to_flat_index(), name=index.name or "index")
    codes, labels = read_labels(ids, "person id")
    if len(labels) < len(ids):
        repeated = np.bincount(codes) > 1
        raise ValueError(
            f"A wide frame has one row per person, but {ids.name!r} repeats {listing(labels[repeated], 5)} "
            f"(rows {listing(ids.index[repeated[codes]])}). Keep one row each, or read a row per response "
            "with Responses.from_long."
        )
    return labels[codes].rename(person or index.name)


def long_layout(frame: pd.DataFrame, coding: Coding, unit: str | None) -> Layout:
    """Lay out a row per response. Persons and items keep the order in which they first appear."""
    rows, persons = read_levels(frame[coding.person], "person id", sort=False)
    columns, labels = read_levels(frame[coding.item], "item", sort=False)
    persons, items = persons.rename(coding.person), tuple(map(str, labels))
    shape = len(persons), len(items)
    limits.check_size(
        f"cells ({shape[0]:,} persons x {shape[1]:,} items)", shape[0] * shape[1], limits.MAX_CELLS
    )
    repeated = pd.Index(rows * len(items) + columns).duplicated(keep=False)
    if repeated.any():
        shown = frame.loc[repeated, [c for c in (coding.person, coding.item, coding.score, coding.time) if c]]
        shown = shown.iloc[np.lexsort((columns[repeated], rows[repeated]))[:6]]
        raise ValueError(
            f"A test has one row per person and item, but {int(repeated.sum()):,} rows are duplicates. "
            f"Keep one of each, or use a trial-level model, which allows repeats.\n{shown.to_string()}"
        )
    cells = read_cells([frame[coding.score]])
    positions = np.full(shape, -1, np.int16, order="F")
    positions[rows, columns] = cells.positions[:, 0]
    table = None
    if unit is not None and coding.time is not None:
        values = np.full(shape, np.nan)
        values[rows, columns] = read_times(frame[coding.time], unit, coding.missing_times)
        table = TimeTable(values, [f"{coding.time} of item {item}" for item in items], persons)
    ordered = _ordered_codes(frame[coding.score])
    return Layout(
        persons,
        items,
        replace(cells, positions=positions),
        table,
        _person_level(frame, rows, persons, coding),
        dict.fromkeys(items, ordered) if ordered else {},
    )


def _person_level(frame: pd.DataFrame, rows: np.ndarray, persons: pd.Index, coding: Coding) -> pd.DataFrame:
    """The other columns that have one value for each person."""
    first = np.unique(rows, return_index=True)[1]
    kept = []
    for name in frame.columns.difference([coding.person, coding.item, coding.score, coding.time], sort=False):
        if name == coding.group:
            codes = read_levels(frame[name], "group")[0]
        else:
            codes = pd.factorize(frame[name].map(str) if frame[name].dtype == object else frame[name])[0]
        varies = codes != codes[first][rows]
        if not varies.any():
            kept.append(name)
        elif name == coding.group:
            changing = persons[np.unique(rows[varies])]
            raise ValueError(
                f"The group {name!r} changes within {counted(len(changing), 'person')}: "
                f"{listing(changing, 5)}. Each person has one group; make ids unique across groups."
            )
    return frame[kept].iloc[first].set_axis(persons)
