"""What is left of log times once the persons and items are accounted for."""

from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from ...parts.tests.times import mean_log_time
from .answers import Scoring


class TimeResiduals(NamedTuple):
    """Arrays of shape (persons, items), in units of each item's `time_sd`, and NaN without a time."""

    value: np.ndarray  # for a censored time, its expectation
    variance: np.ndarray  # 0 unless censored
    limit: np.ndarray  # the residual at which the time would be censored


def upper_tail_moments(limit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """E[z], E[z^2] and E[z^4] of a standard normal z above a finite limit."""
    first = np.sqrt(2 / np.pi) / erfcx(np.maximum(limit, -30) / np.sqrt(2))
    second = 1 + limit * first
    return first, second, 3 * second + limit**3 * first


def time_residuals(scoring: Scoring, persons: dict[str, np.ndarray]) -> TimeResiduals:
    """The residuals at the mean parameters and the given factors of the persons."""
    data, p = scoring.data, scoring.parameters
    assert data.times is not None
    expected = mean_log_time(p, {name: persons[name][:, None] for name in scoring.model.population.factors})
    value = (np.log(data.times) - expected) / p["time_sd"]
    censored = data.times >= data.time_limit
    limit = (np.log(data.time_limit) - expected) / p["time_sd"] + 0 * value
    variance = 0 * value
    first, second, _ = upper_tail_moments(limit[censored])
    value[censored], variance[censored] = first, second - first**2
    return TimeResiduals(value, variance, limit)
