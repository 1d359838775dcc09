"""Everything that is checked of the times of a test."""

import math

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from .. import times as rules
from ..names import counted, listing
from .clocks import deadline_faults, mixed_unit_faults, stamp_faults

# Patterns that run through all persons show in evenly spaced ones, enough to fill this many cells.
_SAMPLED_CELLS = 500_000


def item_time_faults(
    table: rules.TimeTable, time_unit: str, limits: np.ndarray, check_times: bool
) -> list[str]:
    """Describe what is doubtful in the times of persons on items. `limits` is NaN where none was declared."""
    times, faults = table.values, []
    if np.isnan(times).all():
        return ["There are no times: every cell is blank or has a missing code."]
    usable = (times > 0) & np.isfinite(times)
    if check_times and usable.any() and np.max(times, where=usable, initial=0) > 200 * times[usable].min():
        persons, items = np.nonzero(usable)
        units = {"persons": (persons, table.rows), "items": (items, pd.Index(table.columns))}
        faults += mixed_unit_faults(times[usable], units)
    for part, limit in table.by_limit(limits):
        faults += rules.range_faults(part, time_unit, limit) + deadline_faults(part, time_unit, limit)
    if check_times:
        faults += rules.unit_faults(times, time_unit, rules.LONGEST_ITEM_MEDIAN)
        timed = usable & (times < np.where(np.isnan(limits), math.inf, limits))
        faults += rules.repetition_faults(*_ranges(times, timed, axis=1), "persons")
        count, least, most = _ranges(times, timed, axis=0)
        if (constant := (count >= 8) & (least == most)).any():
            faults.append(
                f"Everyone has the same time on {listing(np.array(table.columns)[constant])} "
                f"({table.distinct(timed & constant)} {time_unit}), which measures no speed. List that time "
                "in missing_times=, or blank the column."
            )
        step = -(-times.size // _SAMPLED_CELLS)
        sample = np.where(timed[::step], times[::step], np.nan)
        faults += _shared_time_faults(sample, table)
        faults += stamp_faults(sample[sample > 0], np.nonzero(sample > 0)[0], time_unit, "each person")
    return faults


def _ranges(times: np.ndarray, timed: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    least = times.min(axis=axis, where=timed, initial=math.inf)
    return timed.sum(axis=axis), least, times.max(axis=axis, where=timed, initial=0)


def _shared_time_faults(times: np.ndarray, table: rules.TimeTable) -> list[str]:
    """Items that have the same times, as those on one page do."""
    # Equal times are neighbours once a person's are sorted, which spares comparing all pairs of items.
    order = np.argsort(times, axis=1, kind="stable")
    tied = np.diff(np.take_along_axis(times, order, axis=1), axis=1) == 0
    pairs, counts = np.unique((order[:, :-1] * times.shape[1] + order[:, 1:])[tied], return_counts=True)
    twins = []
    for pair in np.sort(pairs[np.argsort(-counts)[: times.shape[1]]]).tolist():
        j, k = divmod(pair, times.shape[1])
        both = times[:, [j, k]][~np.isnan(times[:, [j, k]]).any(axis=1)]
        if len(both) >= 8 and len(np.unique(both[:, 0])) >= 5 and np.mean(both[:, 0] == both[:, 1]) > 0.95:
            twins.append(f"{table.columns[j]!r} and {table.columns[k]!r}")
    if not twins:
        return []
    return [
        f"Two items have the same times: {'; '.join(twins[:6])}. If they shared a page, keep the time for "
        "one and blank the other, or add their scores to make one item. To fit them so, give "
        "check_times=False."
    ]


def unreached(
    scores: np.ndarray, times: np.ndarray, in_order: bool, timed_items: np.ndarray | None = None
) -> np.ndarray:
    """Mark the zeros without times that end a record, or all of them where the order of items is unknown."""
    blank = np.isnan(times)
    timed_items = ~blank.all(axis=0) if timed_items is None else timed_items
    zeros = blank & (scores == 0) & timed_items
    return zeros & _trailing((blank & (scores <= 0)) | ~timed_items) if in_order else zeros


def _trailing(cells: np.ndarray) -> np.ndarray:
    return np.logical_and.accumulate(cells[:, ::-1], axis=1)[:, ::-1]


def unreached_faults(scores: np.ndarray, table: rules.TimeTable, in_order: bool) -> list[str]:
    """Describe zeros without times at the end of records, if they are too many to be lost times."""
    blank = np.isnan(table.values)
    suspects = unreached(scores, table.values, in_order)
    if (records := int(suspects.any(axis=1).sum())) < 3:
        return []
    untimed = (_trailing(blank) if in_order else blank) & (scores >= 0) & ~blank.all(axis=0)
    wrong = ((~blank & (scores == 0)).sum(axis=0) + 1) / ((~blank & (scores >= 0)).sum(axis=0) + 2)
    zeros, total = int((untimed & (scores == 0)).sum()), int(untimed.sum())
    expected = float(np.average(wrong, weights=untimed.sum(axis=0)))
    if total - zeros > 0.3 * total * (1 - expected) or bdtrc(zeros - 1, total, expected) > 1e-4:
        return []
    return [
        f"{counted(records, 'record')} {'end in' if in_order else 'have'} zeros without times, as if the "
        f"items were not reached: {table.locate(suspects)}. Say what they are, with not_reached='missing' or "
        "not_reached='wrong'."
    ]
