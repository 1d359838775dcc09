"""Whether ranks are uniform, by the ECDF test of Säilynoja, Bürkner and Vehtari (2022)."""

import functools

import numpy as np
import scipy
from scipy import optimize


def _band(n: int, n_ranks: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """At each rank but the last, the counts at or below it whose binomial tails both exceed `level`."""
    at_most = scipy.stats.binom(n, np.arange(1, n_ranks) / n_ranks)
    level = max(level, 1e-15) * (1 + 1e-9)
    return at_most.ppf(level).astype(int), at_most.isf(level).astype(int)


@functools.lru_cache(maxsize=4096)
def _chance_of_leaving(n: int, n_ranks: int, level: float) -> float:
    """The exact probability that uniform ranks leave a band anywhere.

    Multinomial counts are Poisson counts given their total, so the paths that stay inside are a chain of
    convolutions.
    """
    if level < 1e-10:
        # Rounding would swamp the exact value, and the sum over the points bounds it.
        return 2 * n_ranks * level
    jumps = scipy.stats.poisson.pmf(np.arange(n + 1), n / n_ranks)
    paths = np.ones(1)
    first = 0
    short = jumps[: int(n / n_ranks + 12 * (n / n_ranks) ** 0.5 + 30)]
    for low, high in zip(*_band(n, n_ranks, level), strict=True):
        paths = np.convolve(paths, short)[low - first : high + 1 - first]
        first = low
        if not paths.size:
            return 1.0
    return float(
        np.clip(1 - paths @ jumps[n - first - np.arange(len(paths))] / scipy.stats.poisson.pmf(n, n), 0, 1)
    )


def ecdf_counts(ranks: np.ndarray, n_ranks: int) -> np.ndarray:
    return np.bincount(ranks, minlength=n_ranks).cumsum()[:-1]


def uniformity_p_value(ranks: np.ndarray, n_ranks: int) -> float:
    """The chance that uniform ranks from 0 to n_ranks - 1 stray as far into a tail as these do anywhere."""
    counts = ecdf_counts(ranks, n_ranks)
    at_most = scipy.stats.binom(len(ranks), np.arange(1, n_ranks) / n_ranks)
    return _chance_of_leaving(
        len(ranks), n_ranks, float(np.minimum(at_most.cdf(counts), at_most.sf(counts - 1)).min())
    )


def simultaneous_band(n: int, n_ranks: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Limits for `ecdf_counts` that uniform ranks leave with a probability of about alpha."""
    lowest = np.log(alpha / (4 * n_ranks))
    log_level = optimize.bisect(
        lambda level: _chance_of_leaving(n, n_ranks, np.exp(level)) - alpha, lowest, np.log(0.5), xtol=0.01
    )
    return _band(n, n_ranks, np.exp(log_level))
