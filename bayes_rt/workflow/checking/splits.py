"""Statistics of an outcome in each condition, and their differences."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data.trials.cells import difference_label
from .statistics import MOST_CONDITIONS, MOST_LEVELS, Statistic, means, quantiles, runs

_MOST_CELLS, _MOST_CROSSED = 48, 5


@dataclass(frozen=True, eq=False)
class Split:
    """A division of the observations, and the differences between its levels that are of interest.

    `differences` has a row of weights over the levels for each of its labels.
    """

    name: str
    codes: np.ndarray
    levels: Sequence[str]
    differences: Mapping[str, np.ndarray]

    @functools.cached_property
    def members(self) -> list[np.ndarray]:
        sizes = np.bincount(self.codes, minlength=len(self.levels))
        return np.split(np.argsort(self.codes, kind="stable"), sizes.cumsum()[:-1])

    def with_differences(self, statistic: Statistic) -> Iterator[Statistic]:
        yield statistic
        if self.differences:
            weights = np.array(list(self.differences.values()))
            step = np.abs(weights * statistic.step).max(1)
            name = f"difference in {statistic.name}"
            yield Statistic(name, weights @ statistic.values, self.name, list(self.differences), step)


def split_by(name: str, column: pd.Series, is_condition: bool = True) -> Split:
    """By each value, or the quarters of a number with many. Conditions are set against the first."""
    if is_condition and column.nunique() > MOST_CONDITIONS and column.dtype.kind in "iuf":
        column = pd.qcut(column, 4, duplicates="drop")
    codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
    levels = [str(value) for value in values]
    compared = levels[1:] if is_condition and len(levels) <= MOST_CONDITIONS else []
    places = np.arange(len(levels))
    differences = {
        difference_label(level, levels[0]): 1.0 * (places == n) - (places == 0)
        for n, level in enumerate(compared, 1)
    }
    return Split(name, codes, levels, differences)


def _crossed(splits: Sequence[Split]) -> Split:
    """The cells that occur and, if all do, the differences of differences."""
    shape = [len(split.levels) for split in splits]
    cells, codes = np.unique(
        np.ravel_multi_index([split.codes for split in splits], shape), return_inverse=True
    )
    places = np.transpose(np.unravel_index(cells, shape))
    levels = [", ".join(split.levels[n] for split, n in zip(splits, cell, strict=True)) for cell in places]
    choices = itertools.product(*(split.differences.items() for split in splits))
    differences = {
        " x ".join(f"({label})" for label, _ in choice): functools.reduce(np.kron, [row for _, row in choice])
        for choice in (choices if len(cells) == np.prod(shape) else ())
    }
    return Split(" x ".join(split.name for split in splits), codes, levels, differences)


def with_cells(splits: Sequence[Split], most: int = _MOST_CELLS) -> list[Split]:
    """The splits, then the cells of each two and of all, as far as these are few and new."""
    leading = splits[:_MOST_CROSSED]
    sets = [*itertools.combinations(leading, 2), *([leading] if len(leading) > 2 else [])]
    cells = [(_crossed(chosen), max(len(split.levels) for split in chosen)) for chosen in sets]
    return [*splits, *(split for split, finest in cells if finest < len(split.levels) <= most)]


def requested_splits(by: pd.DataFrame) -> list[Split]:
    """Those of the columns that a user named."""
    splits = [split_by(str(name), column) for name, column in by.items()]
    for split in splits:
        if not 1 < len(split.levels) <= 5 * MOST_LEVELS:
            raise ValueError(
                f"by= takes columns with 2 to {5 * MOST_LEVELS:,} values, "
                f"and {split.name!r} has {len(split.levels):,}."
            )
    return with_cells(splits, MOST_LEVELS)


def shares_by(
    name: str, values: np.ndarray, split: Split, counted: np.ndarray | slice = slice(None)
) -> Iterator[Statistic]:
    """The means of values between 0 and 1, among those that count."""
    yield from split.with_differences(
        means(name, values[counted], split.codes[counted], split.name, split.levels)
    )


def values_by(
    name: str, values: np.ndarray, split: Split, step: float = 0.0, is_time: bool = False
) -> Iterator[Statistic]:
    """The quantiles at each level and, for conditions, the mean, the spread and the differences."""
    low, median, high = quantiles(
        name, *runs([values[rows] for rows in split.members]), split.name, split.levels, step
    )
    yield from (low, *split.with_differences(median), high)
    if split.differences:
        count = len(split.levels)
        sizes, linear = np.bincount(split.codes, minlength=count), np.log(values) if is_time else values
        mean = np.bincount(split.codes, values, count) / sizes
        squares = (linear - (np.bincount(split.codes, linear, count) / sizes)[split.codes]) ** 2
        spread = np.sqrt(np.bincount(split.codes, squares, count) / sizes)
        for label, found in ((f"mean of {name}", mean), (f"SD of {'log ' * is_time}{name}", spread)):
            yield from split.with_differences(Statistic(label, found, split.name, split.levels, step / sizes))
