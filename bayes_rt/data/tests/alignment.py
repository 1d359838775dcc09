"""Put new persons on the items, coding, groups and time scale of data that were read before."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from .. import times as rules
from ..columns import (
    as_code,
    checked_frame,
    find_column,
    find_columns,
    glob,
    label_position,
    read_levels,
    shape_of,
)
from ..guards.clocks import mixed_unit_faults
from ..guards.items import unreached
from ..names import listing, unknown_name
from ..value_labels import labelled
from .arrays import ResponseArrays
from .keys import code_answers
from .layouts import RawAnswers, long_layout, wide_layout
from .ratings import RatedRows, Ratings
from .reading import with_index_columns
from .scores import Cells

# Persons differ in pace by a factor of ten or so; seconds and milliseconds differ by a thousand.
_OTHER_UNIT = 200


def align_frame[D: ResponseArrays](data: D, frame: pd.DataFrame) -> D:
    """Read a raw frame with the settings of `data`."""
    old = data.coding
    frame = with_index_columns(checked_frame(frame), [old.person, old.group, old.item, old.rater])
    wanted = {"person": old.person, "item": old.item, "score": old.score, "time": old.time}
    if data.ratings is not None:
        wanted |= old.long_names()
        for role in ("person", "rater"):
            find_column(frame.columns, wanted[role], role)
    wanted["group"] = None if data.groups is None else data.group_column
    found: dict[str, Any] = {role: _optional(frame, name) for role, name in wanted.items()}
    coding = replace(old, **found)
    if data.groups is not None and coding.group is None:
        raise ValueError(f"New persons need their group, in a column {data.group_column!r}.")
    if coding.item or coding.score:
        for role in ("person", "item", "score"):
            find_column(frame.columns, wanted[role], role)
        raw = long_layout(frame, coding, data.time_unit)
    else:
        items = data.base_items
        scores, times = (_item_columns(frame, items, names) for names in (items, data.time_columns))
        _check_extra_columns(data, frame, {*scores.values(), *times.values(), *found.values()}, len(scores))
        # A time counts even where its score column is absent.
        blank = [item for item in times if item not in scores]
        frame = frame.assign(**dict.fromkeys(blank, np.nan))
        scores = scores | {item: item for item in blank}
        raw = wide_layout(frame, scores, [times.get(item) for item in scores], coding, data.time_unit)
    if raw.times is not None:
        _check_pace(data, raw.times)
    groups = (
        None if coding.group is None else read_levels(labelled(raw.person_columns, coding.group), "group")
    )
    return _place(data, raw, groups, coded=True, keyed=True)


def align_responses[D: ResponseArrays](data: D, new: ResponseArrays) -> D:
    """Recode data that were read on their own, by way of the user's codes."""
    # Data that were never read from a frame have no codes but their categories.
    coded, scales = bool(new.coding.codes), new.score_codes
    values = list(dict.fromkeys(code for scale in scales for code in scale))
    if (new.ratings is None) != (data.ratings is None):
        raise ValueError("Either the new data or the fitted data have raters, but not both: see rater=.")
    # Data read without a key hold the options chosen, unless they are all 0 and 1.
    keyed = coded and not new.coding.key and not set(values) <= {0, 1}
    positions = np.empty(new.scores.shape, np.int16, order="F")
    for j, scale in enumerate(scales):
        positions[:, j] = np.array([*map(values.index, scale), -1])[new.scores[:, j]]
    table = None
    if new.times is not None and data.times is not None:
        factor = rules.SECONDS_PER_UNIT[str(new.time_unit)] / rules.SECONDS_PER_UNIT[str(data.time_unit)]
        times, censored = new.times * factor, new.times >= new.time_limit
        stated, fitted = new.time_limits, data.time_limits[_positions(data.items, new.items)]
        for j in np.flatnonzero(censored.any(axis=0)).tolist():
            if not math.isclose(stated[j] * factor, fitted[j]):
                raise ValueError(
                    f"The new times of {new.items[j]!r} are censored at time_limit={stated[j]:g} "
                    f"{new.time_unit}, but the fitted data have time_limit={fitted[j]:g} {data.time_unit}."
                )
            times[censored[:, j], j] = fitted[j]
        times[np.isin(new.times, [c for c in data.coding.missing_times if not isinstance(c, str)])] = np.nan
        table = rules.TimeTable(times, new.items, new.persons)
    columns = pd.DataFrame(index=new.persons) if new.person_columns is None else new.person_columns
    groups = None
    if data.groups is not None:
        if new.groups is not None:
            present, codes = np.unique(new.groups, return_inverse=True)
            groups = codes, pd.Index(new.group_labels)[present]
        elif column := _optional(columns, data.group_column):
            groups = read_levels(labelled(columns, column), "group")
        else:
            raise ValueError(f"New persons need one of the groups {listing(data.group_labels)}: give group=.")
    raw = RawAnswers(new.persons, new.items, Cells(positions, values), table, columns, {})
    return _place(data, raw, groups, coded, keyed)


def _optional(frame: pd.DataFrame, name: str | None) -> str | None:
    return find_columns(frame.columns, [name], "columns", optional=True)[0]


def _item_columns(frame: pd.DataFrame, items: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    """Each item's column, for the items whose column the frame has."""
    found = find_columns(frame.columns, names, "columns", optional=True)
    return {item: column for item, column in zip(items, found, strict=False) if column}


def _check_extra_columns(
    data: ResponseArrays, frame: pd.DataFrame, used: set[str | None], n_found: int
) -> None:
    """Stop at a column that looks like an item, or its time, but is none of ours."""
    known = {name.casefold() for name in data.coding.other_columns}
    extra = [column for column in frame.columns if column not in used and column.casefold() not in known]
    pattern = data.coding.score_pattern
    by_pattern = glob([*data.base_items, *extra], pattern) if pattern and pattern != "*" else {}
    names = [*data.base_items, *data.time_columns]
    shapes = set(map(shape_of, names))
    codes = {code for scale in (*data.score_codes, data.coding.options) for code in scale}
    for column in extra:
        values = set(map(as_code, frame[column].dropna().head(1000).map(str)))
        may_be_misspelt = n_found < len(data.base_items) and bool(values) and values <= codes
        if column in by_pattern or shape_of(column) in shapes or may_be_misspelt:
            raise unknown_name("item column", column, names)
    if not n_found:
        raise ValueError(f"The new frame has none of the items {listing(data.base_items)}.")


def _check_pace(data: ResponseArrays, table: rules.TimeTable) -> None:
    times = table.values
    usable = (times > 0) & np.isfinite(times)
    rules.stop_on(mixed_unit_faults(times[usable], {"new persons": (np.nonzero(usable)[0], table.rows)}))
    if data.times is None or not (times > 0).any() or not (data.times > 0).any():
        return
    new, old = (np.median(values[values > 0]) for values in (times, data.times))
    if not 1 / _OTHER_UNIT < new / old < _OTHER_UNIT:
        raise ValueError(
            f"The new times have a median of {new:.4g}, against {old:.4g} {data.time_unit} before. To give "
            "their own time_unit=, read them with Responses.from_wide or from_long first."
        )


def _positions(known: tuple[str, ...], labels: tuple[str, ...], kind: str = "item") -> list[int]:
    position = {label: j for j, label in enumerate(known)}
    found = [position[label] for label in find_columns(known, labels, "new data", kind)]
    if len(set(found)) < len(found):
        raise ValueError(f"The new data spell one {kind} in two ways, which differ in letter case.")
    return found


def _by_rater(data: ResponseArrays, raw: RawAnswers, rows: RatedRows) -> RawAnswers:
    """Give each pair of an item and a rater its column, under the labels that `data` has for them."""
    items = [data.base_items[j] for j in _positions(data.base_items, raw.items)]
    raters = data.raters or ()
    rows = replace(rows, raters=tuple(raters[r] for r in _positions(raters, rows.raters, "rater")))
    ratings = Ratings.of(raw.cells.positions >= 0, items, rows, keep_unrated=False)
    positions = ratings.spread(raw.cells.positions, rows, len(raw.persons))
    return replace(raw, items=ratings.labels, cells=Cells(positions, raw.cells.values), rows=None)


def _place[D: ResponseArrays](
    data: D, raw: RawAnswers, groups: tuple[np.ndarray, pd.Index] | None, coded: bool, keyed: bool
) -> D:
    """`coded` says that `raw` holds the user's codes and not categories; `keyed` that the key applies."""
    shape = len(raw.persons), len(data.items)
    limits.check_size("cells (persons x items)", math.prod(shape), limits.MAX_CELLS)
    if raw.rows is not None:
        raw = _by_rater(data, raw, raw.rows)
    columns = _positions(data.items, raw.items)
    known, key = data.score_codes, data.coding.key if keyed else ()
    coding = replace(
        data.coding,
        codes=tuple(known[j] if coded else tuple(range(data.n_categories[j])) for j in columns),
        key=key and tuple(key[j] for j in columns),
        missing_scores=data.coding.missing_scores if coded else (),
    )
    scores, options = np.full(shape, -1, np.int8), None
    scores[:, columns], chosen = code_answers(raw.cells, raw.items, coding)
    if chosen is not None:
        options = np.full(shape, -1, np.int16)
        options[:, columns] = chosen
    times = None if data.times is None else np.full(shape, np.nan)
    if times is not None and raw.times is not None:
        parts = raw.times.by_limit(data.time_limits[columns])
        rules.stop_on(
            [f for part, limit in parts for f in rules.range_faults(part, str(data.time_unit), limit)]
        )
        times[:, columns] = np.minimum(raw.times.values, data.time_limits[columns])
        if data.coding.not_reached == "missing":
            # Whether an item is timed at all shows in the fitted data, and not in a few new persons.
            timed = ~np.isnan(data.times).all(axis=0)  # type: ignore[arg-type]
            scores[unreached(scores, times, raw.in_known_order, timed)] = -1
    codes = None
    if groups is not None:
        places = np.array([label_position(data.group_labels, label, "group") for label in groups[1]])
        codes = places[groups[0]]
    return replace(
        data,
        scores=scores,
        options=options,
        times=times,
        persons=raw.persons,
        groups=codes,
        person_columns=raw.person_columns,
        alerts=(),
        notes=(),
    )
