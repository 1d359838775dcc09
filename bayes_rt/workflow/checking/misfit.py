"""Which of many statistics a model fails to reproduce, allowing for their number."""

import numpy as np

# The chance that data which the model could have produced fail on any statistic.
FALSE_ALARM_RATE = 0.01


def standardise(values: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    """Each column's distances from its median, in units of its spread on that side. Undefined values get 0.

    Rows are data sets, the observed one among them, so that all are treated alike. `steps` keeps one
    observation in a rare category from counting as a large departure.
    """
    known = np.isfinite(values)
    middle = np.nanmedian(np.where(known | ~known.any(0), np.nan_to_num(values), np.nan), axis=0)
    gaps = np.where(known, values - middle, 0.0)
    above, below = (
        np.sqrt(2 * (side(gaps, 0) ** 2).sum(0) / np.maximum(known.sum(0), 1) + np.square(steps))
        for side in (np.maximum, np.minimum)
    )
    # A continuous statistic that mostly sits on a bound, such as a quantile at the time limit, has no scale.
    stuck = (np.asarray(steps) == 0) & ((known & (gaps == 0)).mean(0) > 0.1)
    return np.divide(
        gaps, np.where(gaps > 0, above, below), out=np.zeros(gaps.shape), where=(gaps != 0) & ~stuck
    )


def adjusted_probabilities(departures: np.ndarray) -> np.ndarray:
    """For each column, the share of rows whose largest departure anywhere reaches the first row's there.

    This is the single-step maximum test of Westfall and Young. It allows for the number of statistics and
    for their correlations.
    """
    largest = np.sort(departures.max(1))
    return 1 - np.searchsorted(largest, departures[0]) / len(largest)
