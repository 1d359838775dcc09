"""The summary of draws that every table gives."""

import numpy as np
from numpy.typing import ArrayLike

from ..data.names import check_share

DEFAULT_PROB = 0.89


def interval_ends(prob: float) -> tuple[float, float]:
    """The quantiles that end an equal-tailed interval of probability `prob`."""
    check_share("prob", prob, DEFAULT_PROB)
    return (1 - prob) / 2, (1 + prob) / 2


def summarise(name: str, draws: ArrayLike, prob: float = DEFAULT_PROB) -> dict[str, np.ndarray]:
    """The columns NAME (the mean), NAME_sd, NAME_lower and NAME_upper over the first axis of `draws`.

    One draw stands for given values, whose error is unknown, so its SD and interval are NaN.
    With the name "", the keys are mean, sd, lower and upper.

    Examples
    --------
    >>> {key: float(value) for key, value in summarise("x", [1, 2, 3], prob=0.5).items()}
    {'x': 2.0, 'x_sd': 1.0, 'x_lower': 1.5, 'x_upper': 2.5}
    """
    values, ends = np.asarray(draws, float), interval_ends(prob)
    if len(values) == 1:
        spread = [np.full(values.shape[1:], np.nan) for _ in range(3)]
    else:
        spread = [values.std(0, ddof=1), *np.quantile(values, ends, axis=0)]
    parts = ("sd", "lower", "upper")
    keys = [name, *(f"{name}_{part}" for part in parts)] if name else ["mean", *parts]
    return dict(zip(keys, [values.mean(0), *spread], strict=True))
