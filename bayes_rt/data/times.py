"""The rules for response times, in tests and in experiments."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from .columns import Code, read_numbers, select
from .names import check_choice, counted, listing

type TimeLimit = float | Mapping[str, float] | None

SECONDS_PER_UNIT: dict[str, float] = {"ms": 0.001, "s": 1.0, "min": 60.0}

# A timer stops a little late; a time further past the limit than this is something else.
LIMIT_TOLERANCE = 1.1
# Plausible medians, in seconds. Trials of experiments are shorter than items of tests.
SHORTEST_MEDIAN = 0.1
LONGEST_ITEM_MEDIAN = 300.0
LONGEST_TRIAL_MEDIAN = 100.0


@dataclass(frozen=True)
class TimeTable:
    """Times as (rows, columns) with NaN for missing, and the labels that messages need."""

    values: np.ndarray
    columns: Sequence[str]
    rows: pd.Index
    row_name: str = "person"

    def take(self, columns: np.ndarray) -> "TimeTable":
        """Select columns by a mask."""
        if columns.all():
            return self
        names = [name for name, kept in zip(self.columns, columns, strict=True) if kept]
        return TimeTable(self.values[:, columns], names, self.rows, self.row_name)

    def by_limit(self, limits: np.ndarray) -> list[tuple["TimeTable", float | None]]:
        """Split into the columns that share a limit, which is None where `limits` has NaN."""
        parts = [(limits == limit, float(limit)) for limit in np.unique(limits[~np.isnan(limits)])]
        return [(self.take(kept), limit) for kept, limit in [*parts, (np.isnan(limits), None)] if kept.any()]

    def locate(self, mask: np.ndarray) -> str:
        """Say how many cells a mask marks, and where."""
        columns = [self.columns[j] for j in np.flatnonzero(mask.any(axis=0)).tolist()]
        first = self.rows[int(mask.any(axis=1).argmax())]
        return f"{counted(int(mask.sum()), 'time')} in {listing(columns, 3)} (first: {self.row_name} {first})"

    def distinct(self, mask: np.ndarray) -> str:
        """List the values that a mask marks."""
        values = np.unique(self.values[mask])
        return ", ".join(map(_show, values[:5])) + (", ..." if len(values) > 5 else "")


def _show(value: float) -> str:
    return f"{value:.15g}"


def check_time_options(time_unit: str | None, time_limit: object) -> None:
    """Check the unit, which is never guessed, and the limit."""
    if time_unit is None:
        raise ValueError(f"Times need their unit: give time_unit= as one of {listing(SECONDS_PER_UNIT)}.")
    check_choice("time_unit", time_unit, SECONDS_PER_UNIT)
    if time_limit is not None:
        _check_limit(time_limit)


def _check_limit(limit: object) -> None:
    if not isinstance(limit, Real) or isinstance(limit, bool) or not float(limit) > 0:
        raise ValueError(f"time_limit= is one positive number, or math.inf for none, not {limit!r}.")


def item_limits(time_limit: TimeLimit, items: Sequence[str], time_columns: Sequence[str] = ()) -> np.ndarray:
    """Each item's limit, NaN where none was declared. A mapping names items, time columns or globs."""
    if not isinstance(time_limit, Mapping):
        if time_limit is not None:
            _check_limit(time_limit)
        return np.full(len(items), math.nan if time_limit is None else time_limit, float)
    position = {name: j for names in (time_columns, items) for j, name in enumerate(names)}
    limits = np.full(len(items), math.nan)
    for name, limit in time_limit.items():
        _check_limit(limit)
        limits[[position[found] for found in select(position, name, "time_limit", "item")]] = limit
    return limits


def read_times(column: pd.Series, time_unit: str, missing: Sequence[Code]) -> np.ndarray:
    """Return a column as floats in `time_unit`, with NaN where it is blank or has a missing code."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / SECONDS_PER_UNIT[time_unit]
    return read_numbers(column, "If it means that there is no time, list it in missing_times=.", missing)


def range_faults(table: TimeTable, time_unit: str, time_limit: float | None) -> list[str]:
    """Describe impossible times, and times far past the limit."""
    times, faults = table.values, []
    if (impossible := (times <= 0) | np.isinf(times)).any():
        faults.append(
            f"Times must be positive and finite, but found {table.distinct(impossible)}: "
            f"{table.locate(impossible)}. If these stand for no time, list them in missing_times=."
        )
    if time_limit is not None and (late := (times > LIMIT_TOLERANCE * time_limit) & ~impossible).any():
        faults.append(
            f"Found {table.distinct(late)}, more than 10% above time_limit={_show(time_limit)} {time_unit}: "
            f"{table.locate(late)}. List codes for no time in missing_times=, or correct time_limit=."
        )
    return faults


def pile_up_faults(table: TimeTable, time_unit: str, time_limit: float | None) -> list[str]:
    """Describe pile-ups at the largest times that `time_limit` does not account for."""
    times, faults = table.values, []
    if time_limit is not None and (time_limit == math.inf or (times >= time_limit).any()):
        return []
    usable = times[(times > 0) & np.isfinite(times)]
    remedy = (
        "If it is a deadline, give it as time_limit=, so that these times count as censored; if it is a "
        "code for no time, list it in missing_times=."
    )
    for value in _pile_ups(usable):
        pile = times == value
        faults.append(
            f"Times pile up at {_show(value)} {time_unit}, at the top of their range: {table.locate(pile)}, "
            f"{pile.sum() / usable.size:.1%} of all. {remedy} If they are real, give time_limit=math.inf."
        )
    for code in (99, 999, 9999):
        near = np.unique(usable[abs(usable - code) < 0.1 * code], return_counts=True)
        count, others = near[1][near[0] == code].sum(), near[1][near[0] != code]
        if not faults and count >= 6 + 3 * others.max(initial=0):
            faults.append(
                f"The time {code} is far commoner than its neighbours: {table.locate(times == code)}. If it "
                "is a code for no time, list it in missing_times=. If it is real, give time_limit=math.inf."
            )
    return faults


def _pile_ups(times: np.ndarray) -> list[float]:
    """The largest values that recur far more than rounding explains, or stand apart as 9999 does."""
    values, counts = np.unique(times, return_counts=True)
    piles = []
    for k in range(len(values) - 1, max(len(values) - 4, -1), -1):
        # Ties among the lower values show how coarse the clock is; the margin is Poisson's.
        lower = counts[:k] - 1 if k else np.zeros(1)
        ties = max(np.median(lower[-7:]), min(lower.mean(), 0.5))
        is_code = k and values[k] > 10 * values[k - 1] and re.fullmatch(r"9{3,}|10{3,}", _show(values[k]))
        if not is_code and counts[k] < 4 + 1.5 * ties + 4 * math.sqrt(ties):
            break
        piles.append(float(values[k]))
    return piles


def unit_faults(times: np.ndarray, time_unit: str, longest: float) -> list[str]:
    """Describe a median that is implausible in the declared unit."""
    usable = times[times > 0]
    median = float(np.median(usable, overwrite_input=True)) if usable.size else math.nan
    seconds = median * SECONDS_PER_UNIT[time_unit]
    # Whoever records minutes expects long tasks.
    if seconds < SHORTEST_MEDIAN or seconds > (2 * LONGEST_ITEM_MEDIAN if time_unit == "min" else longest):
        return [
            f"The median time is {median:.4g} {time_unit}, which is implausible for one response. "
            "Check time_unit=; if it is right, give check_times=False."
        ]
    return []


def repetition_faults(count: np.ndarray, least: np.ndarray, most: np.ndarray, who: str) -> list[str]:
    """Describe persons whose times are all the same, from each one's count, minimum and maximum."""
    several = int((count > 1).sum())
    same = int(((count > 1) & (least == most)).sum())
    if 2 * same > several:
        return [
            f"{same:,} of {several:,} {who} have one time repeated over all their responses, which looks "
            "like a total or a mean. Give each response its own time, or give check_times=False."
        ]
    return []


def stop_on(faults: list[str]) -> None:
    """Raise all faults at once, so that one more run can settle them all."""
    if faults:
        raise ValueError("\n".join(faults))
