"""What predictive checks measure in the trials of an experiment."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...data import Trials
from ..fitted import grouping_factors
from .splits import Split, shares_by, split_by, values_by, with_cells
from .statistics import FIFTHS, MOST_LEVELS, Measure, Statistic, fifths_of, quantiles, runs, shape

_FEWEST_LEVELS = 5


def outcome_label(data: Trials) -> str:
    return data.outcome_name + (f" ({data.time_unit})" if data.time_unit else "")


def is_binary(data: Trials) -> bool:
    return data.time_unit is None and bool(np.isin(data.outcome, (0, 1)).all())


def _effect_spread(name: str, values: np.ndarray, condition: Split, factor: Split) -> Iterator[Statistic]:
    """How much a difference between two conditions varies over persons or items, which needs a slope."""
    cells, size = 2 * factor.codes + condition.codes, 2 * len(factor.levels)
    counts = np.bincount(cells, minlength=size)
    if (complete := counts.reshape(-1, 2).all(1)).sum() >= _FEWEST_LEVELS:
        effects = np.diff((np.bincount(cells, values, size) / counts).reshape(-1, 2)[complete])
        yield Statistic(f"SD over {factor.name} of the effect of {condition.name} on {name}", effects.std())


def trial_measure(data: Trials, requested: Sequence[Split] = ()) -> Measure:
    """The function that measures data sets with the design of these data."""
    name, is_time, binary, factors = (
        outcome_label(data),
        data.time_unit is not None,
        is_binary(data),
        grouping_factors(data),
    )
    columns = [split_by(str(key), column, key not in factors) for key, column in data.frame.items()]
    columns = [split for split in columns if len(split.levels) > 1]
    conditions, groups = (
        [split for split in columns if (split.name in factors) == kind] for kind in (False, True)
    )
    shown = [split for split in (*with_cells(conditions), *groups) if len(split.levels) <= MOST_LEVELS]
    splits = {split.name: split for split in (*requested, *shown)} | {split.name: split for split in shown}
    slopes = [(split, group) for split in conditions[:4] if len(split.levels) == 2 for group in groups]
    limit = data.time_limit

    def shares(label: str, values: np.ndarray, counted: np.ndarray) -> Iterator[Statistic]:
        yield Statistic(label, np.divide(values[counted].sum(), counted.sum()), step=1 / len(values))
        for split in splits.values():
            yield from shares_by(label, values, split, counted)

    def measure(trials: Trials) -> Iterator[Statistic]:
        outcome, everywhere = trials.outcome, np.ones(len(trials.outcome), bool)
        if binary:
            yield from shares(f"proportion of {name}", outcome, everywhere)
            for group in groups:
                rates = np.bincount(group.codes, outcome) / np.bincount(group.codes)
                yield Statistic(f"SD over {group.name} of the proportion of {name}", rates.std())
        else:
            yield Statistic(f"mean of {name}", outcome.mean())
            yield from shape(name, outcome)
            yield from quantiles(name, *runs([outcome]))
            for split in splits.values():
                yield from values_by(name, outcome, split, is_time=is_time)
        for pair in slopes:
            yield from _effect_spread(
                "log " * is_time + data.outcome_name, np.log(outcome) if is_time else outcome, *pair
            )
        if np.isfinite(limit):
            yield from shares("share censored", outcome >= limit, everywhere)
        if trials.correct is not None:
            # A time-out has no response whose accuracy the model could explain.
            answered = outcome < limit
            yield from shares("proportion correct", trials.correct, answered)
            by_time = Split("fifth of times", fifths_of(outcome), FIFTHS, {})
            yield from shares_by("proportion correct", trials.correct, by_time, answered)

    return measure
