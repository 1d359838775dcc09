"""The statistics that predictive checks show, in the terms of each kind of data."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data import Responses, Trials
from .fitted import grouping_factors

TIME_ACCURACY = "time-accuracy residual correlation"
SCORE_BY_TIME = "score by residual time"
TIME_BY_SUCCESS = "correlation of residual time and mean score"
DEPENDENCE = (TIME_ACCURACY, SCORE_BY_TIME, TIME_BY_SUCCESS)

_QUANTILES = {"10% quantile": 0.1, "median": 0.5, "90% quantile": 0.9}
_FIFTHS = ("fastest", "fast", "middle", "slow", "slowest")
_MOST_SCORE_BINS = 41
_MOST_CONDITIONS = 12
_MOST_LEVELS = 200


@dataclass(frozen=True, eq=False)
class Statistic:
    """One quantity of a data set, overall or for each level of `by`.

    `step` is what one observation changes in a statistic that counts, and 0 in a continuous one.
    """

    name: str
    values: Any
    by: str = ""
    levels: Sequence[Any] = ("",)
    step: Any = 0.0


Measure = Callable[[Any], Iterator[Statistic]]


@functools.singledispatch
def statistics_for(data: Any) -> Measure:
    """The function that measures data sets with the design of these data. Undefined values are NaN."""
    binary = {name: np.isin(values, (0, 1)).all() for name, values in data.items()}

    def measure(outcomes: dict[str, np.ndarray]) -> Iterator[Statistic]:
        for name, values in outcomes.items():
            step = float(values.dtype.kind != "f")
            flat = values.ravel().astype(float)
            yield Statistic(f"mean of {name}", flat.mean(), step=step / flat.size)
            if step and binary[name]:
                continue
            yield from _shape(name, flat, step)
            yield from _quantiles(name, np.sort(flat), np.array([flat.size]), step=step)
            if step:
                yield Statistic(f"share of zeros in {name}", np.mean(flat == 0), step=1 / flat.size)

    return measure


def _shape(name: str, values: np.ndarray, step: float = 0.0) -> Iterator[Statistic]:
    deviations = values - values.mean()
    yield Statistic(f"SD of {name}", values.std(), step=step / values.size)
    yield Statistic(f"skewness of {name}", np.mean(deviations * deviations * deviations) / values.std() ** 3)
    yield Statistic(f"minimum of {name}", values.min(), step=step)
    yield Statistic(f"maximum of {name}", values.max(), step=step)


def _quantiles(
    name: str,
    ordered: np.ndarray,
    sizes: np.ndarray,
    by: str = "",
    levels: Sequence[Any] = ("",),
    step: float = 0.0,
) -> Iterator[Statistic]:
    """From consecutive runs of the given sizes, each sorted."""
    first, padded = np.cumsum(sizes) - sizes, np.append(ordered, np.nan)
    for label, share in _QUANTILES.items():
        place = np.where(sizes > 0, first + share * (sizes - 1), -1)
        low = padded[np.floor(place).astype(int)]
        high = padded[np.ceil(place).astype(int)]
        yield Statistic(f"{label} of {name}", low + place % 1 * (high - low), by, levels, step)


def _means(name: str, values: np.ndarray, codes: np.ndarray, by: str, levels: Sequence[Any]) -> Statistic:
    sizes = np.bincount(codes, minlength=len(levels))
    return Statistic(name, np.bincount(codes, values, len(levels)) / sizes, by, levels, 1 / sizes)


def _fifths(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.quantile(values, (0.2, 0.4, 0.6, 0.8)), values)


def _mean(values: np.ndarray, seen: np.ndarray, axis: int) -> np.ndarray:
    return np.where(seen, values, 0).sum(axis, keepdims=True) / seen.sum(axis, keepdims=True)


def _centred(values: np.ndarray, seen: np.ndarray, axis: int = 0) -> np.ndarray:
    """Deviations from the mean of the cells that are seen, and 0 in the others."""
    return np.where(seen, values - _mean(values, seen, axis), 0)


def _correlations(first: np.ndarray, second: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Between the matching columns of two matrices."""
    first, second = _centred(first, seen), _centred(second, seen)
    return (first * second).sum(0) / np.sqrt((first * first).sum(0) * (second * second).sum(0))


def _rest_scores(data: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Each person's mean score on the other items, less those items' means; and where that is defined."""
    seen = data.scores >= 0
    deviations = _centred(data.scores, seen)
    others = seen.sum(1, keepdims=True) - 1
    return (deviations.sum(1, keepdims=True) - deviations) / np.maximum(others, 1), seen & (others > 0)


def _residuals(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """What is left without the item's mean and then the person's."""
    return _centred(_centred(values, seen), seen, axis=1)


def _score_statistics(data: Responses) -> Iterator[Statistic]:
    seen, top, items = data.scores >= 0, data.n_categories - 1, data.items
    name = "proportion correct" if (top == 1).all() else "share of the top score"
    counts = seen.sum(0)
    shares = np.maximum(data.scores, 0) / top
    yield Statistic(name, shares.sum() / counts.sum(), step=1 / counts.sum())
    yield Statistic(name, shares.sum(0) / counts, "item", items, 1 / counts)
    if graded := [(j, k) for j in np.flatnonzero(top > 1) for k in range(top[j] + 1)]:
        codes, sizes = data.score_codes, counts[[j for j, _ in graded]]
        used = np.array([np.count_nonzero(data.scores[:, j] == k) for j, k in graded])
        labels = [f"{items[j]}: {codes[j][k]}" for j, k in graded]
        yield Statistic("category share", used / sizes, "item and category", labels, 1 / sizes)

    present, highest = seen.any(1), int((seen @ top).max())
    sums = np.maximum(data.scores, 0).sum(1)[present]
    width = highest // _MOST_SCORE_BINS + 1
    labels = [
        f"{low}" if width == 1 else f"{low} to {min(low + width - 1, highest)}"
        for low in range(0, highest + 1, width)
    ]
    in_bins = np.bincount(sums // width, minlength=len(labels))
    yield Statistic("share of persons", in_bins / len(sums), "sum score", labels, 1 / len(sums))
    yield Statistic("SD of sum scores", sums.std(), step=1 / len(sums))
    yield Statistic("item-rest correlation", _correlations(shares, *_rest_scores(data)), "item", items)
    if 2 < len(items) <= _MOST_LEVELS:
        residuals = _residuals(shares, seen)
        residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-12)
        pairs = residuals.T @ residuals - 2 * np.eye(len(items))
        yield Statistic("largest residual correlation with another item", pairs.max(0), "item", items)
    if data.groups is not None:
        person, item = np.nonzero(seen)
        yield _means(name, shares[seen], data.groups[person], "group", data.group_labels)
        if len(data.group_labels) <= _MOST_CONDITIONS:
            cells = [f"{own}: {group}" for own in items for group in data.group_labels]
            places = item * len(data.group_labels) + data.groups[person]
            yield _means(name, shares[seen], places, "item and group", cells)


def _time_statistics(data: Responses, times: np.ndarray) -> Iterator[Statistic]:
    seen = ~np.isnan(times)
    name = f"time ({data.time_unit})"
    items = data.items
    counts = seen.sum(0)
    by_item = np.sort(times.T)
    log_times = np.log(times)
    yield from _quantiles(name, np.sort(times[seen]), counts.sum(keepdims=True))
    yield from _quantiles(name, by_item[~np.isnan(by_item)], counts, "item", items)
    if np.isfinite(data.time_limit):
        censored = (times >= data.time_limit).sum(0)
        yield Statistic("share censored", censored.sum() / counts.sum(), step=1 / counts.sum())
        yield Statistic("share censored", censored / counts, "item", items, 1 / counts)
    if data.groups is not None:
        groups = data.groups[np.nonzero(seen)[0]]
        yield from _quantiles(
            name, *_runs(times[seen], groups, len(data.group_labels)), "group", data.group_labels
        )
    slowness = _mean(_centred(log_times, seen), seen, axis=1)
    yield Statistic("SD of persons' mean log time", slowness[seen.any(1)].std())

    both, shares = seen & (data.scores >= 0), data.scores / (data.n_categories - 1)
    if len(items) > 1 and both.any():
        success = _mean(_centred(shares, both), both, axis=1)
        overall = _correlations(success, slowness, both.any(1, keepdims=True))
        yield Statistic("correlation of persons' mean score and mean log time", overall)
        scores = _residuals(shares, both)
        lateness = _residuals(log_times, both)
        yield Statistic(TIME_ACCURACY, _correlations(scores[both], lateness[both], both[both]))
        yield Statistic(TIME_ACCURACY, _correlations(scores, lateness, both), "item", items)
        yield _means(SCORE_BY_TIME, shares[both], _fifths(lateness[both]), "fifth of responses", _FIFTHS)
        # A factor that raises all scores alike leaves no trace in their residuals, but shows here.
        yield Statistic(TIME_BY_SUCCESS, _correlations(success, lateness, both), "item", items)


@statistics_for.register
def _(data: Responses) -> Measure:
    def measure(outcomes: Responses) -> Iterator[Statistic]:
        yield from _score_statistics(outcomes)
        if outcomes.times is not None:
            yield from _time_statistics(outcomes, outcomes.times)

    return measure


def _runs(values: np.ndarray, codes: np.ndarray, n_levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The values sorted within levels, and the number in each."""
    order = np.argsort(values)
    # Small integers are sorted in linear time.
    within = np.argsort(codes[order].astype(np.min_scalar_type(n_levels)), kind="stable")
    return values[order[within]], np.bincount(codes, minlength=n_levels)


def _partitions(data: Trials) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    """The splits of the trials: by condition, by quarter of a continuous predictor, by person or item."""
    factors = grouping_factors(data)
    for name, column in data.frame.items():
        if name not in factors and column.nunique() > _MOST_CONDITIONS and column.dtype.kind in "iuf":
            column = pd.qcut(column, 4, duplicates="drop")
        codes, levels = pd.factorize(column, sort=True)
        if 1 < len(levels) <= _MOST_LEVELS:
            yield str(name), codes, [str(level) for level in levels]


@statistics_for.register
def _(data: Trials) -> Measure:
    name = data.outcome_name + (f" ({data.time_unit})" if data.time_unit else "")
    partitions = list(_partitions(data))

    def measure(trials: Trials) -> Iterator[Statistic]:
        outcome = trials.outcome
        yield Statistic(f"mean of {name}", outcome.mean())
        yield from _shape(name, outcome)
        yield from _quantiles(name, np.sort(outcome), np.array([len(outcome)]))
        for by, codes, levels in partitions:
            yield from _quantiles(name, *_runs(outcome, codes, len(levels)), by, levels)
        if trials.correct is not None:
            yield Statistic("proportion correct", trials.correct.mean(), step=1 / len(outcome))
            for by, codes, levels in [*partitions, ("fifth of times", _fifths(outcome), list(_FIFTHS))]:
                yield _means("proportion correct", trials.correct, codes, by, levels)

    return measure
