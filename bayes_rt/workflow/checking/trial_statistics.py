"""What predictive checks measure in the trials of an experiment."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...data import Trials
from ..fitted import grouping_factors
from .statistics import (
    FIFTHS,
    MOST_CONDITIONS,
    MOST_LEVELS,
    Measure,
    Statistic,
    fifths_of,
    means,
    quantiles,
    runs,
    shape,
)


def _partitions(data: Trials) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    """The splits of the trials: by condition, by quarter of a continuous predictor, by person or item."""
    factors = grouping_factors(data)
    for name, column in data.frame.items():
        if name not in factors and column.nunique() > MOST_CONDITIONS and column.dtype.kind in "iuf":
            column = pd.qcut(column, 4, duplicates="drop")
        codes, levels = pd.factorize(column, sort=True)
        if 1 < len(levels) <= MOST_LEVELS:
            yield str(name), codes, [str(level) for level in levels]


def trial_measure(data: Trials) -> Measure:
    name = data.outcome_name + (f" ({data.time_unit})" if data.time_unit else "")
    partitions = list(_partitions(data))
    members = [[np.flatnonzero(codes == n) for n in range(len(levels))] for _, codes, levels in partitions]

    def measure(trials: Trials) -> Iterator[Statistic]:
        outcome = trials.outcome
        yield Statistic(f"mean of {name}", outcome.mean())
        yield from shape(name, outcome)
        yield from quantiles(name, *runs([outcome]))
        for (by, _, levels), rows in zip(partitions, members, strict=True):
            yield from quantiles(name, *runs([outcome[own] for own in rows]), by, levels)
        if trials.correct is not None:
            yield Statistic("proportion correct", trials.correct.mean(), step=1 / len(outcome))
            for by, codes, levels in [*partitions, ("fifth of times", fifths_of(outcome), list(FIFTHS))]:
                yield means("proportion correct", trials.correct, codes, by, levels)

    return measure
