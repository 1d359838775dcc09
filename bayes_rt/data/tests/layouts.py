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
from .ratings import RatedRows, rated_rows
from .scores import Cells, Scales, read_cells


@dataclass(frozen=True)
class RawAnswers:
    """Raw scores and times by row and item, and a row per person of the other columns.

    A row is a person or, with `rows`, what one rater gave one person.
    """

    persons: pd.Index
    items: tuple[str, ...]
    cells: Cells
    times: TimeTable | None
    person_columns: pd.DataFrame
    ordered: Scales
    rows: RatedRows | None = None
    in_known_order: bool = True


def wide_layout(
    frame: pd.DataFrame, scores: dict[str, str], times: Sequence[str | None], coding: Coding, unit: str | None
) -> RawAnswers:
    """Lay out a row per person. `scores` maps items to columns, and `times` has a column or None for each."""
    limits.check_size("cells (persons x items)", len(frame) * len(scores), limits.MAX_CELLS)
    others = frame.drop(columns=[c for c in {*scores.values(), *times, coding.person, coding.rater} if c])
    rated = None
    if coding.rater is None:
        persons = _row_labels(frame, coding.person)
    else:
        owners, persons = read_levels(frame[coding.person], "person id", sort=False)
        persons = persons.rename(coding.person)
        rows, rated = rated_rows(owners, frame[coding.rater])
        _check_duplicates(frame, rows, coding, "person and rater")
        others = _person_level(others, owners, persons, coding)
    table = None
    if unit is not None and any(times):
        values = np.full((len(frame), len(scores)), np.nan)
        for j, column in enumerate(times):
            if column is not None:
                values[:, j] = read_times(frame[column], unit, coding.missing_times)
        table = TimeTable(values, [str(column) for column in times], persons)
    return RawAnswers(
        persons,
        tuple(scores),
        read_cells([frame[column] for column in scores.values()]),
        table,
        others,
        {item: codes for item, column in scores.items() if (codes := _ordered_codes(frame[column]))},
        rated,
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
            f"(rows {listing(ids.index[repeated[codes]])}). Keep one row each, name the raters of repeated "
            "rows in rater=, or read a row per response with Responses.from_long."
        )
    return labels[codes].rename(person or index.name)


def long_layout(frame: pd.DataFrame, coding: Coding, unit: str | None) -> RawAnswers:
    """Lay out a row per response. Persons and items keep the order in which they first appear."""
    owners, persons = read_levels(frame[coding.person], "person id", sort=False)
    columns, labels = read_levels(frame[coding.item], "item", sort=False)
    persons, items = persons.rename(coding.person), tuple(map(str, labels))
    rows, rated = (owners, None) if coding.rater is None else rated_rows(owners, frame[coding.rater])
    shape = int(rows.max()) + 1, len(items)
    limits.check_size(
        f"cells ({shape[0]:,} persons x {shape[1]:,} items)", shape[0] * shape[1], limits.MAX_CELLS
    )
    each = "person, item and rater" if rated else "person and item"
    _check_duplicates(frame, rows * len(items) + columns, coding, each)
    cells = read_cells([frame[coding.score]])
    positions = np.full(shape, -1, np.int16, order="F")
    positions[rows, columns] = cells.positions[:, 0]
    table = None
    if unit is not None and coding.time is not None:
        values = np.full(shape, np.nan)
        values[rows, columns] = read_times(frame[coding.time], unit, coding.missing_times)
        table = TimeTable(values, [f"{coding.time} of item {item}" for item in items], persons)
    ordered = _ordered_codes(frame[coding.score])
    return RawAnswers(
        persons,
        items,
        replace(cells, positions=positions),
        table,
        _person_level(frame, owners, persons, coding),
        dict.fromkeys(items, ordered) if ordered else {},
        rated,
        isinstance(frame[coding.item].dtype, pd.CategoricalDtype) or _in_one_order(rows, columns),
    )


def _in_one_order(rows: np.ndarray, columns: np.ndarray) -> bool:
    """Whether everyone's items come in the same order."""
    order = np.argsort(rows, kind="stable")
    return bool(((np.diff(rows[order]) > 0) | (np.diff(columns[order]) > 0)).all())


def _check_duplicates(frame: pd.DataFrame, cells: np.ndarray, coding: Coding, unit: str) -> None:
    repeated = pd.Index(cells).duplicated(keep=False)
    if repeated.any():
        names = [c for c in (coding.person, coding.item, coding.rater, coding.score, coding.time) if c]
        shown = frame.loc[repeated, names].iloc[np.argsort(cells[repeated], kind="stable")[:6]]
        others = "name their raters in rater=, or use a trial-level model, which allows repeats"
        raise ValueError(
            f"A test has one row per {unit}, but {int(repeated.sum()):,} rows are duplicates. "
            f"Keep one of each{'' if coding.rater else f', {others}'}.\n{shown.to_string()}"
        )


def _person_level(frame: pd.DataFrame, rows: np.ndarray, persons: pd.Index, coding: Coding) -> pd.DataFrame:
    """The other columns that have one value for each person."""
    first = np.unique(rows, return_index=True)[1]
    kept = []
    used = [coding.person, coding.item, coding.score, coding.time, coding.rater]
    for name in frame.columns.difference(used, sort=False):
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
