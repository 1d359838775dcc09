"""Check the trials of an experiment, and build their predictors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from .. import times as rules
from ..columns import as_codes, as_list, checked_frame, find_column, matching, read_numbers
from ..designs import Design
from ..names import checked_keywords, counted, listing
from .matrices import Source, build_predictor
from .records import Predictor, Trials


@checked_keywords
def read_trials(
    source: pd.DataFrame | Design | Trials,
    *,
    outcome: str,
    formulas: Mapping[str, str],
    is_time: bool,
    time_unit: str | None = None,
    correct: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    missing_times: Any = (),
    time_limit: float | None = None,
    check_times: bool = True,
) -> Trials:
    """Check a frame with a row per trial, and build the design matrices of its formulas.

    Parameters
    ----------
    source
        The trials. A `Design` gets placeholder outcomes, and `Trials` are returned as they are.
    outcome, correct
        The columns of the outcome and of accuracy (0 or 1).
    formulas
        Right-hand sides in the style of lme4, by name.
    is_time
        Whether the rules for times apply to the outcome.
    time_unit : {"ms", "s", "min"}
        Required for times.
    contrasts
        For a text predictor, its baseline level, ``"sum"``, or a number for each level. By default
        the first level is the baseline. A numeric column named here is read as labels.
    missing_times
        Codes that mean no outcome; ``math.nan`` stands for blank cells. Such trials are left out, and
        counted in the notes. An undeclared blank is an error.
    time_limit
        ``math.inf`` says that many times equal to the largest are real. These models have no censoring,
        so a time at a finite limit is an error.
    check_times
        False accepts an implausible median, and persons with one time repeated over all trials.

    Examples
    --------
    >>> frame = pd.DataFrame({"type": ["a", "b", "a"], "rt": [410, 520, 380]})
    >>> read_trials(frame, outcome="rt", formulas={"mean": "type"}, is_time=True, time_unit="ms")
    Trials: 3 trials of rt in ms
      mean: type
      type: treatment contrasts: 'b' against the baseline 'a'
    """
    if isinstance(source, Trials):
        return source
    if is_time or time_unit is not None:
        rules.check_time_options(time_unit, time_limit)
    frame = checked_frame(source.frame if isinstance(source, Design) else source)
    limits.check_size("trials", len(frame), limits.MAX_TRIALS)
    notes = list(frame.attrs.get("notes", ()))
    if isinstance(source, Design):
        values = np.ones(len(frame))
        accuracy = None if correct is None else values
    else:
        column = frame[find_column(frame.columns, outcome, "outcome")]
        values = _read_outcome(column, time_unit if is_time else None, missing_times)
        if (absent := np.isnan(values)).any():
            notes.append(
                f"Left out {counted(int(absent.sum()), 'trial')} whose {outcome} was declared missing."
            )
            frame, values = frame[~absent], values[~absent]
        accuracy = (
            None if correct is None else _read_correct(frame[find_column(frame.columns, correct, "correct")])
        )

    if not isinstance(contrasts, Mapping | None):
        raise TypeError("contrasts= gives the coding of each predictor, as in {'type': 'sum'}.")
    columns = Source(frame, contrasts or {})
    predictors = {name: build_predictor(formula, columns) for name, formula in formulas.items()}
    factors = list(dict.fromkeys(name for predictor in predictors.values() for name in predictor.coding))
    for name in columns.contrasts:
        find_column(factors, name, "contrasts", "predictor")
    for name in filter(None, (outcome, correct)):
        if _is_used(name, columns):
            raise ValueError(f"{name!r} is an outcome of the model, so it cannot be a predictor too.")
    if is_time and not isinstance(source, Design):
        table = rules.TimeTable(values[:, None], [outcome], frame.index, "row")
        faults = _time_faults(table, str(time_unit), time_limit)
        if check_times:
            faults += rules.unit_faults(values, str(time_unit), rules.LONGEST_TRIAL_MEDIAN)
            faults += _repetition_faults(values, predictors)
        rules.stop_on(faults)
    used = pd.DataFrame(columns.used, index=frame.index)
    is_design = isinstance(source, Design)
    return Trials(values, outcome, time_unit, accuracy, predictors, used, correct, is_design, tuple(notes))


def _is_used(name: str, columns: Source) -> bool:
    meant = matching(columns.frame.columns, name)
    return any(matching(columns.frame.columns, used) == meant for used in columns.used)


def _read_outcome(column: pd.Series, time_unit: str | None, missing: Any) -> np.ndarray:
    """Return the outcome with NaN for the trials that the user declared missing."""
    codes = as_codes(missing)
    if time_unit is None:
        values = read_numbers(column, "Correct it, or leave those rows out.", codes)
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"The outcome {column.name!r} is infinite in rows {listing(column.index[infinite])}."
            )
    else:
        values = rules.read_times(column, time_unit, codes)
    blank = column.isna().to_numpy()
    if column.dtype.kind not in "biufm":
        blank = blank | column.astype("str").str.strip().str.lower().isin(["", "nan"]).to_numpy()
    if blank.any() and len(codes) == len(as_list(missing)):
        raise ValueError(
            f"The outcome {column.name!r} is missing (NaN) in {counted(int(blank.sum()), 'row')} "
            f"({listing(column.index[blank], 5)}). To leave these trials out, drop the rows or give "
            "missing_times=[math.nan]."
        )
    if np.isnan(values).all():
        raise ValueError(f"The outcome {column.name!r} is missing in every row.")
    return values


def _read_correct(column: pd.Series) -> np.ndarray:
    advice = (
        "correct= takes 1 or True for right and 0 or False for wrong: recode it, or leave those rows out."
    )
    values = read_numbers(column, advice)
    if (other := ~np.isin(values, (0, 1))).any():
        raise ValueError(
            f"Column {column.name!r} has {listing(np.unique(values[other]), 5)} in "
            f"{counted(int(other.sum()), 'row')} ({listing(column.index[other], 5)}). {advice}"
        )
    return values


def _time_faults(table: rules.TimeTable, time_unit: str, time_limit: float | None) -> list[str]:
    faults = rules.range_faults(table, time_unit, time_limit)
    faults += rules.pile_up_faults(table, time_unit, time_limit, censors=False)
    if time_limit not in (None, math.inf) and (censored := table.values >= time_limit).any():
        faults.append(
            f"Trial-level models have no censoring, but {table.locate(censored)} reach time_limit=. Leave "
            "them out with missing_times=, or take them as real times with time_limit=math.inf."
        )
    return faults


def _repetition_faults(times: np.ndarray, predictors: dict[str, Predictor]) -> list[str]:
    factors = {group.factor: group.codes for predictor in predictors.values() for group in predictor.groups}
    faults = []
    for factor, codes in factors.items():
        count, least, most = pd.Series(times).groupby(codes).agg(["size", "min", "max"]).to_numpy().T
        faults += rules.repetition_faults(count, least, most, f"levels of {factor!r}")
    return faults
