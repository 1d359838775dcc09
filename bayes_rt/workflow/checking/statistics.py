"""The statistics that predictive checks show: what the kinds of data share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_QUANTILES = {"10% quantile": 0.1, "median": 0.5, "90% quantile": 0.9}
FIFTHS = ("fastest", "fast", "middle", "slow", "slowest")
MOST_CONDITIONS = 12
MOST_LEVELS = 200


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


def shape(name: str, values: np.ndarray, step: float = 0.0) -> Iterator[Statistic]:
    deviations = values - values.mean()
    yield Statistic(f"SD of {name}", values.std(), step=step / values.size)
    yield Statistic(f"skewness of {name}", np.mean(deviations * deviations * deviations) / values.std() ** 3)
    yield Statistic(f"minimum of {name}", values.min(), step=step)
    yield Statistic(f"maximum of {name}", values.max(), step=step)


def quantiles(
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


def means(name: str, values: np.ndarray, codes: np.ndarray, by: str, levels: Sequence[Any]) -> Statistic:
    sizes = np.bincount(codes, minlength=len(levels))
    return Statistic(name, np.bincount(codes, values, len(levels)) / sizes, by, levels, 1 / sizes)


def quantiles_of(values: np.ndarray, *shares: float) -> np.ndarray:
    """As `np.quantile`, which on a few thousand values spends most of its time on other things."""
    return np.interp(np.multiply(shares, len(values) - 1), np.arange(len(values)), np.sort(values))


def fifths_of(values: np.ndarray) -> np.ndarray:
    return (values > quantiles_of(values, 0.2, 0.4, 0.6, 0.8)[:, None]).sum(0, dtype=np.int8)


def runs(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The levels' values, each level sorted, and the number in each."""
    return np.concatenate([np.sort(part) for part in parts]), np.array([len(part) for part in parts])
