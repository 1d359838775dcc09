"""Code and check the scores and times of a frame."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import times as rules
from ..columns import (
    Codes,
    Columns,
    as_code,
    as_codes,
    checked_frame,
    find_column,
    is_pattern,
    label_position,
    pair_columns,
    read_levels,
    select,
)
from ..guards.items import item_time_faults, unreached, unreached_faults
from ..names import check_choice, listing
from ..value_labels import labelled, labels_of
from .coding import Coding
from .distractors import key_alerts
from .keys import Key, code_answers, is_in_sequence, option_labels, read_key
from .layouts import RawAnswers, long_layout, wide_layout
from .ratings import Ratings
from .scores import Categories, Scales, choose_scales, declared_scales
from .screening import link_alerts, rater_alerts, reversal_alerts
from .strays import check_end_categories, check_labels, check_totals


@dataclass(frozen=True)
class Options:
    """The arguments that wide and long frames share."""

    time_unit: str | None
    time_limit: rules.TimeLimit
    reference_group: object
    key: Key
    categories: Categories
    missing_scores: Codes
    missing_times: Codes
    not_reached: str | None
    reverse: Columns
    check_times: bool
    check_raters: bool


def read_wide(
    frame: pd.DataFrame,
    scores: Columns,
    times: Columns | None,
    names: dict[str, str | None],
    options: Options,
) -> dict[str, Any]:
    """Return the fields of `Responses` for a frame with a row per person."""
    frame, coding = _start(frame, names, options, timed=times is not None)
    candidates = [name for name in frame.columns if name not in (coding.person, coding.group, coding.rater)]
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
    frame: pd.DataFrame, names: dict[str, str | None], options: Options, timed: bool
) -> tuple[pd.DataFrame, Coding]:
    frame = checked_frame(frame)
    if timed:
        rules.check_time_options(options.time_unit, None)
    elif options.time_unit or options.time_limit not in (None, math.inf) or as_codes(options.missing_times):
        argument = "time=" if "time" in names else "times="
        raise ValueError(
            f"time_unit=, time_limit= and missing_times= describe times: name them in {argument}."
        )
    if options.not_reached is not None:
        check_choice("not_reached", options.not_reached, ("missing", "wrong"))
        if not timed:
            raise ValueError("not_reached= is for zeros without times, and these data have no times.")
    if names["rater"] is not None and (timed or options.key is not None):
        raise ValueError("rater= is for rated scores, and goes with neither times nor key=.")
    if names["rater"] is not None and names["person"] is None:
        raise ValueError("rater= needs person=, the column that says whose work was rated.")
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
    found["not_reached"] = options.not_reached
    missing_scores = as_codes(options.missing_scores)
    missing_times = as_codes(options.missing_times)
    return frame, Coding(missing_scores=missing_scores, missing_times=missing_times, **found)


def with_index_columns(frame: pd.DataFrame, names: Iterable[str | None]) -> pd.DataFrame:
    """Let a named level of the index serve as a column."""
    wanted = [n for n in names if n is not None and n in frame.index.names and n not in frame.columns]
    return frame.assign(**{name: frame.index.get_level_values(name) for name in wanted})


def _fields(raw: RawAnswers, coding: Coding, options: Options, frame: pd.DataFrame) -> dict[str, Any]:
    limits = rules.item_limits(options.time_limit, raw.items, coding.time_columns)
    faults = (
        item_time_faults(raw.times, str(options.time_unit), limits, options.check_times) if raw.times else []
    )
    try:
        coding, scores, chosen = _coded(raw, coding, options, frame)
    except ValueError as error:
        raise ValueError("\n".join([str(error), *faults])) from None
    if raw.times and coding.not_reached is None:
        faults += unreached_faults(scores, raw.times, raw.in_known_order)
    rules.stop_on(faults)
    if raw.times and coding.not_reached == "missing":
        scores[unreached(scores, raw.times.values, raw.in_known_order)] = -1
        chosen = None if chosen is None else np.where(scores < 0, -1, chosen)
    limits[np.isnan(limits)] = math.inf
    fields = {
        "scores": scores,
        "options": chosen,
        "persons": raw.persons,
        "items": raw.items,
        "times": raw.times and np.minimum(raw.times.values, limits, out=raw.times.values),
        "time_unit": options.time_unit,
        "time_limit": limits,
        "person_columns": raw.person_columns,
        "notes": tuple(frame.attrs.get("notes", ())),
        "alerts": reversal_alerts(scores, raw.items) + key_alerts(scores, chosen, raw.items, coding),
    }
    if raw.rows is None:
        fields["alerts"] += link_alerts(scores >= 0, raw.items)
    else:
        ratings = Ratings.of(scores >= 0, raw.items, raw.rows)
        scores = ratings.spread(scores, raw.rows, len(raw.persons))
        fields["alerts"] += rater_alerts(scores >= 0, ratings, options.check_raters)
        fields |= {"scores": scores, "items": ratings.labels, "ratings": ratings, "time_limit": math.inf}
        coding = replace(coding, codes=tuple(coding.codes[j] for j in ratings.item_of_column))
    fields |= {"coding": coding, "n_categories": [len(scale) for scale in coding.codes]}
    if coding.group is not None:
        groups, levels = read_levels(labelled(raw.person_columns, coding.group), "group")
        labels = [str(level) for level in levels]
        if options.reference_group is not None:
            named = {
                str(code): label for code, label in labels_of(frame, coding.group).items() if label in labels
            }
            reference = named.get(str(as_code(options.reference_group)), options.reference_group)
            first = label_position(labels, reference, "reference_group")
            groups = np.where(groups == first, 0, groups + (groups < first))
            labels.insert(0, labels.pop(first))
        fields |= {"groups": groups, "group_labels": tuple(labels)}
    return fields


def _coded(
    raw: RawAnswers, coding: Coding, options: Options, frame: pd.DataFrame
) -> tuple[Coding, np.ndarray, np.ndarray | None]:
    """Return `coding` with each item's codes and key, the scores, and the options chosen."""
    missing = coding.missing_scores
    is_listed = coding.item is None and coding.score_pattern is None
    key = read_key(options.key, raw.items, is_listed or (raw.in_known_order and is_in_sequence(raw.items)))
    reverse = select(raw.items, options.reverse, "reverse", "item")
    declared = declared_scales(raw.items, options.categories, missing)
    scales: Scales = {item: (0, 1) for item, right in zip(raw.items, key, strict=False) if right}
    if both := [item for item in reverse if item in scales]:
        raise ValueError(f"Both key= and reverse= have {listing(both)}. Correct the key instead.")
    if key:
        coding = replace(coding, key=key, options=option_labels(raw.cells, raw.items, key, declared, missing))
    tallies = zip(raw.items, raw.cells.counts(missing), strict=True)
    counts = {item: tally for item, tally in tallies if item not in scales}
    undeclared = [item for item in counts if item not in declared]
    labels = {item: labels_of(frame, coding.score or item) for item in undeclared}
    check_labels(counts, {item: found for item, found in labels.items() if found or item in raw.ordered})
    check_totals(raw.cells, raw.items, missing, undeclared)
    if counts:
        scales |= choose_scales(counts, declared, missing, raw.ordered)
    coding = replace(coding, codes=tuple(scales[item] for item in raw.items))
    scores, chosen = code_answers(raw.cells, raw.items, coding)
    check_end_categories(scores, raw.items, {i: scales[i] for i in undeclared if i not in raw.ordered})
    for j in [j for j, item in enumerate(raw.items) if item in reverse]:
        scores[:, j] = np.where(scores[:, j] < 0, -1, len(coding.codes[j]) - 1 - scores[:, j])
    codes = tuple(scales[item][::-1] if item in reverse else scales[item] for item in raw.items)
    return replace(coding, codes=codes, reversed_items=tuple(reverse)), scores, chosen
