"""Times in two units, time-outs that nobody declared, and time stamps given as durations."""

import math

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from ..names import brief, counted, listing
from ..times import SECONDS_PER_UNIT, TimeTable, pile_up_faults

# Seconds and milliseconds differ by a thousand, and persons and items far less.
_UNIT_RATIO = 250
# One refresh of a screen, in seconds. Times often cluster this far apart, so no window is narrower.
_FRAME = 0.02
_OVERRIDE = "If they are right, give check_times=False."


def _unit_boundary(times: np.ndarray, gap: float) -> float | None:
    """A time in the widest gap, if the gap is a factor of `gap` and its sides differ as two units do."""
    ordered = np.sort(times)
    if len(ordered) < 2:
        return None
    k = int(np.argmax(ordered[1:] / ordered[:-1])) + 1
    apart = ordered[k] >= gap * ordered[k - 1] and np.median(ordered[k:]) >= _UNIT_RATIO * np.median(
        ordered[:k]
    )
    return math.sqrt(ordered[k] * ordered[k - 1]) if apart else None


def mixed_unit_faults(times: np.ndarray, units: dict[str, tuple[np.ndarray, pd.Index]]) -> list[str]:
    """Name the persons or items, or else count the single times, that are in another unit than the rest.

    `times` are positive. `units` gives, for a plural such as "persons", each time's level and the labels.
    """
    for who, (codes, labels) in units.items():
        groups = pd.Series(times).groupby(codes)
        medians = groups.median()[groups.size() > 1]
        if boundary := _unit_boundary(medians.to_numpy(), gap=15):
            odd, rest = sorted((medians[medians < boundary], medians[medians > boundary]), key=len)
            return [
                f"Times seem to be in two units: the median is {brief(odd.median())} for {len(odd):,} of the "
                f"{who} ({listing(labels[odd.index], 12)}) and {brief(rest.median())} for the others. "
                f"Convert them all to time_unit=. {_OVERRIDE}"
            ]
    if boundary := _unit_boundary(times, gap=20):
        short, long = times[times < boundary], times[times > boundary]
        # A key that was held down gives whole milliseconds, and seconds have decimals.
        if min(len(short), len(long)) >= 3 and np.mean(short % 1 > 0) > 0.5:
            return [
                f"Times seem to be in two units: {counted(len(short), 'time')} near "
                f"{brief(np.median(short))} and {len(long):,} near {brief(np.median(long))}. Convert them "
                f"all to time_unit= or, if 1.561 stands for 1561, read the file with decimal=','. {_OVERRIDE}"
            ]
    return []


def _late_cluster(times: np.ndarray, frame: float, level: float) -> float | None:
    """Where a cluster starts that is denser than the times below it, which no tail of real times is."""
    ordered = np.sort(times)
    steps = np.diff(ordered)
    if not steps.any():
        return None
    tick, found = steps[steps > 0].min(), []
    # A few time-outs may come later still than the rest.
    for top in {ordered[-1], ordered[-1 - len(ordered) // 200]}:
        span = top - ordered[len(ordered) // 20]
        for width in max(frame, tick) * 2.0 ** np.arange(8):
            if width > min(span / 5, top / 8):
                break
            below = max(4 * width, span / 4)
            low, start, end = np.searchsorted(
                ordered, np.array([top - width - below, top - width, top]) + tick / 2
            )
            inside, total, share = end - start - 1, end - low - 1, width / (width + below)
            if inside >= 4 and inside > 2.5 * share * (total - inside) / (1 - share):
                found.append((bdtrc(inside - 1, total, share), -inside, ordered[start]))
    return float(min(found)[2]) if found and min(found)[0] < level else None


def deadline_faults(table: TimeTable, time_unit: str, time_limit: float | None) -> list[str]:
    """Describe time-outs that `time_limit` does not account for: exact or late, in all columns or in some."""
    if time_limit == math.inf:
        return []
    times, frame = table.values, _FRAME / SECONDS_PER_UNIT[time_unit]
    usable = (times > 0) & np.isfinite(times)
    advice = "so that time-outs count as censored. If they are real times, give time_limit=math.inf."
    reached = (times >= (time_limit or math.inf)).any(axis=0)
    faults = [] if reached.any() else pile_up_faults(table, time_unit, time_limit)
    start = None if faults or reached.any() else _late_cluster(times[usable], frame, 1e-5)
    # One slow person's times may lie close together.
    if start and (times >= start).any(axis=1).sum() > 3:
        faults.append(
            f"Times crowd together from {start:.6g} {time_unit}, at the top of their range: "
            f"{table.locate(usable & (times >= start))}. Give the deadline as time_limit=, {advice}"
        )
    if faults or times.shape[1] == 1:
        return faults
    starts = {
        table.columns[j]: start
        for j in np.flatnonzero(~reached).tolist()
        if (start := _late_cluster(times[usable[:, j], j], frame, 1e-4 / times.shape[1]))
    }
    if starts:
        shown = ", ".join(f"{name!r} at {start:.6g}" for name, start in list(starts.items())[:12])
        faults.append(
            f"Times pile up at the top of their range in {counted(len(starts), 'item')}: {shown} "
            f"{time_unit}. Give the deadlines in time_limit=, as a dict by item, {advice}"
        )
    return faults


def stamp_faults(times: np.ndarray, codes: np.ndarray, time_unit: str, who: str) -> list[str]:
    """Describe times that are a running clock within each level of `codes`.

    A clock advances in fairly even steps. The gaps between sorted durations are often tiny, so a table
    that was merely sorted by time passes.
    """
    # A running clock shows in any few levels.
    rows = np.flatnonzero(codes <= np.searchsorted(np.cumsum(np.bincount(codes)), 20_000))[:100_000]
    series, codes = pd.Series(times[rows]), codes[rows]
    size = np.median(np.unique(codes, return_counts=True)[1]) if len(codes) else 0
    steps = series.groupby(codes).diff().dropna()
    if size < 4 or len(steps) < 20:
        return []
    rising = (steps > 0).mean() >= (0.9 if size >= 10 else 0.99)
    if rising:
        steps = steps[steps > 0]
    elif size >= 8 and len(steps) >= 200:
        series = series.sort_values()
        steps = series.groupby(codes[series.index]).diff().dropna()
    else:
        return []
    typical = steps.groupby(codes[steps.index]).transform("median")
    evenness = (steps / typical).fillna(0).quantile(0.1)
    if (
        evenness > (0.25 if rising and size >= 10 else 0.4)
        and typical.median() * SECONDS_PER_UNIT[time_unit] > 0.1
    ):
        return [
            f"The times of {who} advance in steps of about {brief(typical.median())} {time_unit}, so they "
            f"look like cumulative time stamps. Give the duration of each response. {_OVERRIDE}"
        ]
    return []
