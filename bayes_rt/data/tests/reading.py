"""Code and check the scores and times of a frame."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import times as rules
from ..columns import (
    Columns,
    as_codes,
    checked_frame,
    find_column,
    is_pattern,
    label_position,
    pair_columns,
    read_levels,
    select,
)
from ..names import listing
from .coding import Coding
from .layouts import Layout, long_layout, wide_layout
from .scores import Categories, choose_scales, encode


@dataclass(frozen=True)
class Options:
    """The arguments that wide and long frames share."""

    time_unit: str | None
    time_limit: float | None
    reference_group: Any
    categories: Categories
    missing_scores: Any
    missing_times: Any
    reverse: Columns
    check_times: bool


def read_wide(
    frame: pd.DataFrame,
    scores: Columns,
    times: Columns | None,
    names: dict[str, str | None],
    options: Options,
) -> dict[str, Any]:
    """Return the fields of `Responses` for a frame with a row per person."""
    frame, coding = _start(frame, names, options, timed=times is not None)
    candidates = [column for column in frame.columns if column not in (coding.person, coding.group)]
    items, time_columns = pair_columns(candidates, scores, times)
    layout = wide_layout(frame, dict(zip(items, items, strict=True)), time_columns, coding, options.time_unit)
    coding = replace(
        coding,
        score_pattern=str(scores) if is_pattern(candidates, scores) else None,
        time_columns=tuple(time_columns),
        other_columns=tuple(layout.person_columns.columns),
    )
    return _fields(layout, coding, options, frame)


def read_long(frame: pd.DataFrame, names: dict[str, str | None], options: Options) -> dict[str, Any]:
    """Return the fields of `Responses` for a frame with a row per response."""
    frame, coding = _start(frame, names, options, timed=names["time"] is not None)
    return _fields(long_layout(frame, coding, options.time_unit), coding, options, frame)


def _start(
    frame: Any, names: dict[str, str | None], options: Options, timed: bool
) -> tuple[pd.DataFrame, Coding]:
    frame = checked_frame(frame)
    if timed:
        rules.check_time_options(options.time_unit, options.time_limit)
    elif options.time_unit or options.time_limit not in (None, math.inf) or as_codes(options.missing_times):
        argument = "time=" if "time" in names else "times="
        raise ValueError(
            f"time_unit=, time_limit= and missing_times= describe times: name them in {argument}."
        )
    if options.reference_group is not None and names["group"] is None:
        raise ValueError("reference_group= needs group=, the column that holds the groups.")
    if unnamed := [role for role in ("person", "item", "score") if "item" in names and names[role] is None]:
        raise ValueError(f"A long frame needs a column for {unnamed[0]}=.")
    frame = with_index_columns(frame, names.values())
    found: dict[str, Any] = {
        role: find_column(frame.columns, name, role) for role, name in names.items() if name is not None
    }
    if len(set(found.values())) < len(found):
        raise ValueError(
            f"The arguments {listing(found)} need different columns, not {listing(found.values())}."
        )
    missing_scores = as_codes(options.missing_scores)
    missing_times = as_codes(options.missing_times)
    return frame, Coding(missing_scores=missing_scores, missing_times=missing_times, **found)


def with_index_columns(frame: pd.DataFrame, names: Any) -> pd.DataFrame:
    """Let a named level of the index serve as a column."""
    wanted = [n for n in names if n is not None and n in frame.index.names and n not in frame.columns]
    return frame.assign(**{name: frame.index.get_level_values(name) for name in wanted})


def _fields(layout: Layout, coding: Coding, options: Options, frame: pd.DataFrame) -> dict[str, Any]:
    faults = _time_faults(layout, options)
    reverse = select(layout.items, options.reverse, "reverse", "item")
    counts = dict(zip(layout.items, layout.cells.counts(coding.missing_scores), strict=True))
    try:
        scales = choose_scales(counts, options.categories, coding.missing_scores, layout.ordered)
        codes = tuple(scale[::-1] if item in reverse else scale for item, scale in scales.items())
        scores = encode(layout.cells, layout.items, codes, coding.missing_scores)
    except ValueError as error:
        faults.insert(0, str(error))
    rules.stop_on(faults)
    limit = math.inf if options.time_limit is None else float(options.time_limit)
    fields = {
        "scores": scores,
        "n_categories": [len(scale) for scale in codes],
        "persons": layout.persons,
        "items": layout.items,
        "times": layout.times and np.minimum(layout.times.values, limit, out=layout.times.values),
        "time_unit": options.time_unit,
        "time_limit": limit,
        "coding": replace(coding, codes=codes, reversed_items=tuple(reverse)),
        "person_columns": layout.person_columns,
        "notes": tuple(frame.attrs.get("notes", ())),
    }
    if coding.group is not None:
        groups, levels = read_levels(layout.person_columns[coding.group], "group")
        labels = [str(level) for level in levels]
        if options.reference_group is not None:
            first = label_position(labels, options.reference_group, "reference_group")
            groups = np.where(groups == first, 0, groups + (groups < first))
            labels.insert(0, labels.pop(first))
        fields |= {"groups": groups, "group_labels": tuple(labels)}
    return fields


def _time_faults(layout: Layout, options: Options) -> list[str]:
    if layout.times is None or options.time_unit is None:
        return []
    times = layout.times.values
    if np.isnan(times).all():
        return ["There are no times: every cell is blank or has a missing code."]
    faults = rules.range_faults(layout.times, options.time_unit, options.time_limit)
    faults += rules.pile_up_faults(layout.times, options.time_unit, options.time_limit, censors=True)
    if options.check_times:
        faults += rules.unit_faults(times, options.time_unit, rules.LONGEST_ITEM_MEDIAN)
        timed = times < (options.time_limit or math.inf)
        least = times.min(axis=1, where=timed, initial=math.inf)
        most = times.max(axis=1, where=timed, initial=0)
        faults += rules.repetition_faults(timed.sum(axis=1), least, most, "persons")
    return faults
