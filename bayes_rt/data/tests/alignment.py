"""Put new persons on the items, coding, groups and time scale of data that were read before."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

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
from ..names import listing, unknown_name
from .layouts import Layout, long_layout, wide_layout
from .reading import with_index_columns
from .scores import Cells, encode

if TYPE_CHECKING:
    from .responses import Responses

# Persons differ in pace by a factor of ten or so; seconds and milliseconds differ by a thousand.
_OTHER_UNIT = 200


def align_frame(data: "Responses", frame: pd.DataFrame) -> "Responses":
    """Read a raw frame with the settings of `data`."""
    old = data.coding
    frame = with_index_columns(checked_frame(frame), [old.person, old.group, old.item])
    wanted = {"person": old.person, "item": old.item, "score": old.score, "time": old.time}
    wanted["group"] = None if data.groups is None else data.group_column
    found: dict[str, Any] = {role: _optional(frame, name) for role, name in wanted.items()}
    coding = replace(old, **found)
    if data.groups is not None and coding.group is None:
        raise ValueError(f"New persons need their group, in a column {data.group_column!r}.")
    if coding.item or coding.score:
        for role in ("person", "item", "score"):
            find_column(frame.columns, wanted[role], role)
        layout = long_layout(frame, coding, data.time_unit)
    else:
        scores, times = (_item_columns(frame, data.items, names) for names in (data.items, data.time_columns))
        _check_extra_columns(data, frame, {*scores.values(), *times.values(), *found.values()}, len(scores))
        # A time counts even where its score column is absent.
        blank = [item for item in times if item not in scores]
        frame = frame.assign(**dict.fromkeys(blank, np.nan))
        scores = scores | {item: item for item in blank}
        layout = wide_layout(frame, scores, [times.get(item) for item in scores], coding, data.time_unit)
    if layout.times is not None:
        _check_pace(data, layout.times.values)
    groups = None if coding.group is None else read_levels(layout.person_columns[coding.group], "group")
    return _place(data, layout, groups, coded=True)


def align_responses(data: "Responses", new: "Responses") -> "Responses":
    """Recode data that were read on their own, by way of the user's codes."""
    # Data that were never read from a frame have no codes but their categories.
    coded, scales = bool(new.coding.codes), new.score_codes
    values = list(dict.fromkeys(code for scale in scales for code in scale))
    positions = np.empty(new.scores.shape, np.int16, order="F")
    for j, scale in enumerate(scales):
        positions[:, j] = np.array([*map(values.index, scale), -1])[new.scores[:, j]]
    table = None
    if new.times is not None and data.times is not None:
        factor = rules.SECONDS_PER_UNIT[str(new.time_unit)] / rules.SECONDS_PER_UNIT[str(data.time_unit)]
        times, censored = new.times * factor, new.times >= new.time_limit
        if censored.any():
            if not math.isclose(new.time_limit * factor, data.time_limit):
                raise ValueError(
                    f"The new times are censored at time_limit={new.time_limit:g} {new.time_unit}, but the "
                    f"fitted data have time_limit={data.time_limit:g} {data.time_unit}."
                )
            times[censored] = data.time_limit
        times[np.isin(new.times, [c for c in data.coding.missing_times if not isinstance(c, str)])] = np.nan
        table = rules.TimeTable(times, new.items, new.persons)
    columns = pd.DataFrame(index=new.persons) if new.person_columns is None else new.person_columns
    groups = None
    if data.groups is not None:
        if new.groups is not None:
            present, codes = np.unique(new.groups, return_inverse=True)
            groups = codes, pd.Index(new.group_labels)[present]
        elif column := _optional(columns, data.group_column):
            groups = read_levels(columns[column], "group")
        else:
            raise ValueError(f"New persons need one of the groups {listing(data.group_labels)}: give group=.")
    return _place(
        data, Layout(new.persons, new.items, Cells(positions, values), table, columns, {}), groups, coded
    )


def _optional(frame: pd.DataFrame, name: str | None) -> str | None:
    return find_columns(frame.columns, [name], "columns", optional=True)[0]


def _item_columns(frame: pd.DataFrame, items: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    """Each item's column, for the items whose column the frame has."""
    found = find_columns(frame.columns, names, "columns", optional=True)
    return {item: column for item, column in zip(items, found, strict=False) if column}


def _check_extra_columns(data: "Responses", frame: pd.DataFrame, used: set[str | None], n_found: int) -> None:
    """Stop at a column that looks like an item, or its time, but is none of ours."""
    known = {name.casefold() for name in data.coding.other_columns}
    extra = [column for column in frame.columns if column not in used and column.casefold() not in known]
    pattern = data.coding.score_pattern
    by_pattern = glob([*data.items, *extra], pattern) if pattern and pattern != "*" else {}
    names = [*data.items, *data.time_columns]
    shapes = set(map(shape_of, names))
    codes = {code for scale in data.score_codes for code in scale}
    for column in extra:
        values = set(map(as_code, frame[column].dropna().head(1000).map(str)))
        may_be_misspelt = n_found < len(data.items) and bool(values) and values <= codes
        if column in by_pattern or shape_of(column) in shapes or may_be_misspelt:
            raise unknown_name("item column", column, names)
    if not n_found:
        raise ValueError(f"The new frame has none of the items {listing(data.items)}.")


def _check_pace(data: "Responses", times: np.ndarray) -> None:
    if data.times is None or not (times > 0).any() or not (data.times > 0).any():
        return
    new, old = (np.median(values[values > 0]) for values in (times, data.times))
    if not 1 / _OTHER_UNIT < new / old < _OTHER_UNIT:
        raise ValueError(
            f"The new times have a median of {new:.4g}, against {old:.4g} {data.time_unit} before. To give "
            "their own time_unit=, read them with Responses.from_wide or from_long first."
        )


def _place(
    data: "Responses", layout: Layout, groups: tuple[np.ndarray, pd.Index] | None, coded: bool
) -> "Responses":
    shape = len(layout.persons), len(data.items)
    limits.check_size("cells (persons x items)", math.prod(shape), limits.MAX_CELLS)
    position = {item: j for j, item in enumerate(data.items)}
    columns = [position[item] for item in find_columns(data.items, layout.items, "new data", "item")]
    if len(set(columns)) < len(columns):
        raise ValueError("The new data spell one item in two ways, which differ in letter case.")
    known = data.score_codes
    scales = [known[j] if coded else range(data.n_categories[j]) for j in columns]
    scores = np.full(shape, -1, np.int8)
    scores[:, columns] = encode(
        layout.cells, layout.items, scales, data.coding.missing_scores if coded else ()
    )
    times = None if data.times is None else np.full(shape, np.nan)
    if times is not None and layout.times is not None:
        rules.stop_on(rules.range_faults(layout.times, str(data.time_unit), data.time_limit))
        times[:, columns] = np.minimum(layout.times.values, data.time_limit)
    codes = None
    if groups is not None:
        places = np.array([label_position(data.group_labels, label, "group") for label in groups[1]])
        codes = places[groups[0]]
    return replace(
        data,
        scores=scores,
        times=times,
        persons=layout.persons,
        groups=codes,
        person_columns=layout.person_columns,
        alerts=(),
        notes=(),
    )
