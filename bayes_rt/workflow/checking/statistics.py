"""The statistics that predictive checks show, in the terms of each kind of data."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data import Responses, Trials
from ..fitted import grouping_factors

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
            yield from _quantiles(name, *_runs([flat]), step=step)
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
    return (values > np.quantile(np.sort(values), (0.2, 0.4, 0.6, 0.8))[:, None]).sum(0, dtype=np.int8)


class _Cells:
    """The cells of a table of persons by items that count. Tables passed in and out are 0 in the others."""

    def __init__(self, seen: np.ndarray) -> None:
        self.seen, self.weights = seen, seen.astype(float)
        self.per_item, self.per_person = seen.sum(0), seen.sum(1)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Deviations from each item's mean."""
        return values - self.weights * (values.sum(0) / np.maximum(self.per_item, 1))

    def by_person(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each person's mean deviation from the items' means, and the residuals from both."""
        centred = self.centred(values)
        means = centred.sum(1) / np.maximum(self.per_person, 1)
        return means, centred - self.weights * means[:, None]

    def correlations(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between the matching columns of two tables."""
        return _cosines(self.centred(first), self.centred(second))


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    pairs = ((first, second), (first, first), (second, second))
    product, *squares = (np.einsum("i...,i...->...", *pair) for pair in pairs)
    return product / np.sqrt(squares[0] * squares[1])


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _cosines(first - first.mean(), second - second.mean())


def _score_statistics(data: Responses, cells: _Cells, paired: _Cells) -> Iterator[Statistic]:
    seen, top, items = cells.seen, data.n_categories - 1, data.items
    name = "proportion correct" if (top == 1).all() else "share of the top score"
    counts = cells.per_item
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
    # The rest score is a person's mean on the other items, less those items' means.
    deviations = cells.centred(np.maximum(data.scores, 0))
    rest = (deviations.sum(1, keepdims=True) - deviations) / np.maximum(cells.per_person - 1, 1)[:, None]
    with_rest = paired.correlations(shares * paired.weights, rest * paired.weights)
    yield Statistic("item-rest correlation", with_rest, "item", items)
    if 2 < len(items) <= _MOST_LEVELS:
        residuals = cells.by_person(shares)[1]
        residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-12)
        pairs = residuals.T @ residuals - 2 * np.eye(len(items))
        yield Statistic("largest residual correlation with another item", pairs.max(0), "item", items)
    if data.groups is not None:
        person, item = np.nonzero(seen)
        yield _means(name, shares[seen], data.groups[person], "group", data.group_labels)
        if len(data.group_labels) <= _MOST_CONDITIONS:
            labels = [f"{own}: {group}" for own in items for group in data.group_labels]
            places = item * len(data.group_labels) + data.groups[person]
            yield _means(name, shares[seen], places, "item and group", labels)


def _time_statistics(data: Responses, times: np.ndarray, cells: _Cells, both: _Cells) -> Iterator[Statistic]:
    seen, name, items = cells.seen, f"time ({data.time_unit})", data.items
    counts, by_item, log_times = cells.per_item, np.sort(times.T), np.log(np.where(seen, times, 1))
    yield from _quantiles(name, *_runs([times[seen]]))
    yield from _quantiles(name, by_item[~np.isnan(by_item)], counts, "item", items)
    if np.isfinite(data.time_limit):
        censored = (times >= data.time_limit).sum(0)
        yield Statistic("share censored", censored.sum() / counts.sum(), step=1 / counts.sum())
        yield Statistic("share censored", censored / counts, "item", items, 1 / counts)
    if data.groups is not None:
        members = (data.groups == group for group in range(len(data.group_labels)))
        parts = [times[rows][seen[rows]] for rows in members]
        yield from _quantiles(name, *_runs(parts), "group", data.group_labels)
    slowness = cells.by_person(log_times)[0]
    yield Statistic("SD of persons' mean log time", slowness[cells.per_person > 0].std())
    if len(items) > 1 and (present := both.per_person > 0).any():
        shares = data.scores / (data.n_categories - 1) * both.weights
        success, scores = both.by_person(shares)
        lateness = both.by_person(log_times * both.weights)[1]
        overall = _correlation(success[present], slowness[present])
        yield Statistic("correlation of persons' mean score and mean log time", overall)
        yield Statistic(TIME_ACCURACY, _correlation(scores[both.seen], lateness[both.seen]))
        yield Statistic(TIME_ACCURACY, both.correlations(scores, lateness), "item", items)
        fifths = _fifths(lateness[both.seen])
        yield _means(SCORE_BY_TIME, shares[both.seen], fifths, "fifth of responses", _FIFTHS)
        # A factor that raises all scores alike leaves no trace in their residuals, but shows here.
        by_success = both.correlations(success[:, None] * both.weights, lateness)
        yield Statistic(TIME_BY_SUCCESS, by_success, "item", items)


@statistics_for.register
def _(data: Responses) -> Measure:
    scored = _Cells(data.scores >= 0)
    paired = _Cells(scored.seen & (scored.per_person > 1)[:, None])
    timed = np.zeros_like(scored.seen) if data.times is None else ~np.isnan(data.times)
    time_cells = _Cells(timed), _Cells(timed & scored.seen)

    def measure(outcomes: Responses) -> Iterator[Statistic]:
        yield from _score_statistics(outcomes, scored, paired)
        if outcomes.times is not None:
            yield from _time_statistics(outcomes, outcomes.times, *time_cells)

    return measure


def _runs(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The levels' values, each level sorted, and the number in each."""
    return np.concatenate([np.sort(part) for part in parts]), np.array([len(part) for part in parts])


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
    members = [[np.flatnonzero(codes == n) for n in range(len(levels))] for _, codes, levels in partitions]

    def measure(trials: Trials) -> Iterator[Statistic]:
        outcome = trials.outcome
        yield Statistic(f"mean of {name}", outcome.mean())
        yield from _shape(name, outcome)
        yield from _quantiles(name, *_runs([outcome]))
        for (by, _, levels), rows in zip(partitions, members, strict=True):
            yield from _quantiles(name, *_runs([outcome[own] for own in rows]), by, levels)
        if trials.correct is not None:
            yield Statistic("proportion correct", trials.correct.mean(), step=1 / len(outcome))
            for by, codes, levels in [*partitions, ("fifth of times", _fifths(outcome), list(_FIFTHS))]:
                yield _means("proportion correct", trials.correct, codes, by, levels)

    return measure
