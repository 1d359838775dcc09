"""Everything that is checked of an experiment's outcomes and rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .. import times as rules
from ..names import counted, listing
from .clocks import deadline_faults, mixed_unit_faults, stamp_faults
from .codes import check_codes

type Factors = Mapping[str, tuple[np.ndarray, Sequence[object]]]


def trial_faults(
    frame: pd.DataFrame,
    values: np.ndarray,
    *,
    outcome: str,
    used: pd.DataFrame,
    factors: Factors,
    time_unit: str | None,
    time_limit: float | None,
    check_times: bool,
) -> list[str]:
    """Describe what is doubtful in the outcomes `values`, which are times if they have a `time_unit`.

    `used` has the columns of the formulas, and `factors` each grouping factor's codes and levels.
    """
    faults = _copy_faults(used, values, factors) if check_times else []
    if time_unit is None:
        check_codes(outcome, values)
        return faults
    table = rules.TimeTable(values[:, None], [outcome], frame.index, "row")
    usable = (values > 0) & np.isfinite(values)
    units = {f"levels of {name!r}": (c[usable], pd.Index(levels)) for name, (c, levels) in factors.items()}
    if check_times and (mixed := mixed_unit_faults(values[usable], units)):
        return faults + mixed
    faults += rules.range_faults(table, time_unit, time_limit) + deadline_faults(table, time_unit, time_limit)
    if check_times:
        faults += rules.unit_faults(values, time_unit, rules.LONGEST_TRIAL_MEDIAN)
        timed = pd.Series(values[usable]).where(lambda times: times < (time_limit or np.inf))
        for who, (codes, _) in units.items():
            count, least, most = timed.groupby(codes).agg(["count", "min", "max"]).to_numpy().T
            faults += rules.repetition_faults(count, least, most, who)
        clocks = {f"each level of {name!r}": codes[usable] for name, (codes, _) in factors.items()}
        for who, codes in (clocks | {repr(outcome): np.zeros(usable.sum(), int)}).items():
            if stamps := stamp_faults(values[usable], codes, time_unit, who):
                return faults + stamps
    return faults


def _copy_faults(used: pd.DataFrame, values: np.ndarray, factors: Factors) -> list[str]:
    """Trials that are all there twice, or all those of some persons. Single repeats happen by chance."""
    table = used.set_axis(range(used.shape[1]), axis="columns").assign(outcome=values)
    rows = pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]
    first, copies = np.unique(rows, return_index=True, return_counts=True)[1:]
    if copies.max() == 1:
        return []
    outcomes = pd.Series(values[first])
    remedy = "Was a file or a sheet read twice? Keep one copy of each trial."
    # Where the outcome has few values, only its rarer ones can show that repeats are copies.
    if (times := np.gcd.reduce(copies)) > 1 and len(first) - outcomes.value_counts().max() >= 20:
        return [
            f"Every trial is there {times} times: {len(rows):,} rows are copies of {len(rows) // times:,}. "
            f"{remedy}"
        ]
    for name, (codes, levels) in factors.items():
        repeated = pd.Series(copies > 1).groupby(codes[first]).all()
        distinct = outcomes.groupby(codes[first]).nunique()
        rich = (distinct >= 8) & (5 * distinct >= np.bincount(codes)[distinct.index])
        suspects = repeated.index[repeated & rich]
        if copied := [levels[k] for k in suspects if np.array_equal(*np.array_split(rows[codes == k], 2))]:
            return [
                f"All trials come twice in {counted(len(copied), 'level')} of {name!r} ({listing(copied)}). "
                f"{remedy}"
            ]
    return []
