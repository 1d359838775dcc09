"""Check the trials of an experiment, and build their predictors."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from .. import times as rules
from ..columns import as_code, as_codes, as_list, checked_frame, find_column, matching, read_numbers
from ..designs import Design
from ..guards.codes import check_codes
from ..guards.trials import trial_faults
from ..names import checked_keywords, counted, listing
from .matrices import Source, build_predictor
from .records import Trials


@checked_keywords
def read_trials(
    source: pd.DataFrame | Design | Trials,
    *,
    outcome: str,
    formulas: Mapping[str, str],
    is_time: bool,
    is_binary: bool = False,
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
    is_time, is_binary
        Whether the rules for times apply to the outcome, and whether it is 0 or 1.
    time_unit : {"ms", "s", "min"}
        Required for times.
    contrasts
        For a text predictor, its baseline level, ``"sum"``, a number for each level, or a matrix.
        By default the first level is the baseline.
        A numeric column named here is read as labels.
    missing_times
        Codes that mean no outcome; ``math.nan`` stands for blank cells. Such trials are left out, and
        counted in the notes. An undeclared blank is an error.
    time_limit
        Times at or above it are right-censored, and the accuracy of those trials is set to 0 and not used.
        ``math.inf`` says that many times equal to the largest are real.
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
    frame = checked_frame(source.frame if isinstance(source, Design) else source)
    limits.check_size("trials", len(frame), limits.MAX_TRIALS)
    is_design, notes = isinstance(source, Design), list(frame.attrs.get("notes", ()))
    column = pd.Series(1.0, frame.index) if is_design else _outcome_column(frame, outcome, is_binary)
    if is_binary and time_limit is not None:
        raise ValueError("An outcome of 0 and 1 has no time_limit=. joint_model takes times and accuracy.")
    if is_time or time_unit is not None or time_limit is not None:
        rules.check_time_options(time_unit, time_limit)
    limit = math.inf if time_limit is None else float(time_limit)
    values = _read_outcome(column, time_unit if is_time else None, missing_times)
    if (absent := np.isnan(values)).any():
        notes.append(f"Left out {counted(int(absent.sum()), 'trial')} whose {outcome} was declared missing.")
        frame, values = frame[~absent], values[~absent]
    if is_binary:
        _read_binary(pd.Series(values, frame.index, name=outcome), 'family="bernoulli"')
    accuracy = None if correct is None else np.ones(len(frame))
    if correct is not None and not is_design:
        answers = frame[find_column(frame.columns, correct, "correct")]
        accuracy = np.zeros(len(frame))
        accuracy[values < limit] = _read_binary(answers[values < limit], "Accuracy")
        if (values >= limit).any():
            notes.append(f"The accuracy of time-outs is not used, and their {correct} is shown as 0.")

    if not isinstance(contrasts, Mapping | None):
        raise TypeError("contrasts= gives the coding of each predictor, as in {'type': 'sum'}.")
    columns = Source(frame, contrasts or {})
    predictors = {name: build_predictor(formula, columns) for name, formula in formulas.items()}
    for name in columns.contrasts:
        find_column(list(columns.coding.contrasts), name, "contrasts", "predictor")
    for name in filter(None, (outcome, correct)):
        if _is_used(name, columns):
            raise ValueError(f"{name!r} is an outcome of the model, so it cannot be a predictor too.")
    used, unit = pd.DataFrame(columns.used, index=frame.index), None if is_binary else time_unit
    trials = Trials(values, outcome, unit, accuracy, predictors, used, correct, is_design, tuple(notes))
    if not is_design:
        for name, numbers in columns.numeric_columns.items():
            check_codes(name, numbers)
        factors = {group.factor: (group.codes, group.levels) for group in trials.groups}
        options: Any = {"time_unit": unit if is_time else None, "time_limit": time_limit}
        rules.stop_on(
            trial_faults(
                frame, values, outcome=outcome, used=used, factors=factors, check_times=check_times, **options
            )
        )
        values = np.minimum(values, limit)
    return replace(trials, outcome=values, time_limit=limit, coding=columns.coding)


def _outcome_column(frame: pd.DataFrame, outcome: str, is_binary: bool) -> pd.Series:
    """Find the outcome, and stop if it needs another family."""
    if not matching(frame.columns, outcome) and re.search(r"[(/*^]", outcome):
        raise ValueError(
            f"The outcome is a column, not an expression such as {outcome!r}. For log times, name the times "
            'themselves: family="lognormal" takes their log. Make anything else a column of the frame.'
        )
    column = frame[find_column(frame.columns, outcome, "outcome")]
    if (
        not is_binary
        and len(distinct := column.dropna().unique()) == 2
        and set(map(as_code, distinct)) == {0, 1}
    ):
        raise ValueError(f'The outcome {outcome!r} has only 0 and 1. Give family="bernoulli" in mixed_model.')
    return column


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


def _read_binary(column: pd.Series, what: str) -> np.ndarray:
    advice = f"{what} takes 1 or True for right and 0 or False for wrong: recode it, or leave those rows out."
    values = read_numbers(column, advice)
    if (other := ~np.isin(values, (0, 1))).any():
        raise ValueError(
            f"Column {column.name!r} has {listing(np.unique(values[other]), 5)} in "
            f"{counted(int(other.sum()), 'row')} ({listing(column.index[other], 5)}). {advice}"
        )
    return values
