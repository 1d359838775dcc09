"""What is left of log times once the persons and items are accounted for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import erfcx, expit, log_ndtr, ndtri_exp

from ...data.patterns import starts
from ...parts.tests.composition import Parameters
from ...parts.tests.response_functions import PER_STEP
from ...parts.tests.time_shapes import unbend
from ...parts.tests.times import mean_log_time
from .answers import Scoring


class TimeResiduals(NamedTuple):
    """Arrays of shape (persons, items) that are standard normal under the model, and NaN without a time."""

    value: np.ndarray  # for a censored time, its expectation
    variance: np.ndarray  # 0 unless censored
    limit: np.ndarray  # the residual at which the time would be censored


def upper_tail_moments(limit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """E[z], E[z^2] and E[z^4] of a standard normal z above a finite limit."""
    first = np.sqrt(2 / np.pi) / erfcx(np.maximum(limit, -30) / np.sqrt(2))
    second = 1 + limit * first
    return first, second, 3 * second + limit**3 * first


def score_probabilities(scoring: Scoring, p: Parameters, persons: Parameters) -> np.ndarray:
    """Of an engaged response, of shape (scores, persons, items), and 0 beyond an item's top score."""
    sizes, start = scoring.data.n_categories, starts(scoring.data.n_categories - 1)
    chances = np.zeros((sizes.max(), *scoring.data.scores.shape))
    for j, function in enumerate(scoring.model.functions):
        ability = persons["ability"]
        if scoring.has_general:
            ability = ability + p["general_score_loading"][j] / p["discrimination"][j] * persons["general"]
        values = {
            name: p[name][None, start[j] : start[j + 1]] if name == PER_STEP else p[name][j : j + 1]
            for name in function.parameters
        }
        chances[: sizes[j], :, j] = np.exp(function.log_probabilities(ability, values)[0])
    return chances


def _states(
    scoring: Scoring, p: Parameters, persons: Parameters, scores: np.ndarray, log_times: np.ndarray
) -> Iterator[tuple[np.ndarray | float, np.ndarray]]:
    """For each state of a response: its weight given the score, and the normal score of the time."""
    times, top = scoring.model.times, scoring.data.n_categories - 1
    assert times is not None
    by_person = {name: persons[name][:, None] for name in scoring.model.population.factors}

    def engaged(scores: np.ndarray) -> np.ndarray:
        given = times.given_scores(p, scores)
        z = (log_times - mean_log_time(given, by_person)) / given["time_sd"]
        return unbend(z, p["time_skew"], p["time_tail"]) if times.skewed else z

    if scoring.model.rapid_guessing is None and not (times.by_score and (scores < 0).any()):
        yield 1.0, engaged(scores)
        return
    share = 1.0
    if scoring.model.rapid_guessing is not None:
        logit = p["engagement"] + p["engagement_speed"] * by_person["speed"]
        share, chance = (
            expit(logit),
            np.where(scores < 0, 1, scipy.stats.binom.pmf(scores, top, p["guess_correct"])),
        )
        yield expit(-logit) * chance, (log_times - p["guess_Intercept"]) / p["guess_sigma"]
    for score, chance in enumerate(score_probabilities(scoring, p, persons)):
        yield share * chance * ((scores < 0) | (scores == score)), engaged(np.minimum(score, top))


def normal_scores(
    scoring: Scoring, p: Parameters, persons: Parameters, scores: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """The standard normal value with the rank that each time has given its person and any known score."""
    states = list(_states(scoring, p, persons, scores, np.log(times)))
    if len(states) == 1:
        return states[0][1]
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = [np.log(weight) for weight, _ in states]
        total = np.logaddexp.reduce(logs)
        below, above = (
            np.logaddexp.reduce([log + log_ndtr(sign * z) for log, (_, z) in zip(logs, states, strict=True)])
            - total
            for sign in (1, -1)
        )
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))


def visible_scores(scoring: Scoring) -> np.ndarray:
    return scoring.model.visible(scoring.model.observed(scoring.data)).split()[0]


def time_residuals(scoring: Scoring, persons: Parameters) -> TimeResiduals:
    """The residuals at the mean parameters and the given factors of the persons."""
    data, known = scoring.data, (scoring, scoring.parameters, persons, visible_scores(scoring))
    assert data.times is not None
    value = normal_scores(*known, data.times)
    limit, variance = normal_scores(*known, data.time_limits) + 0 * value, 0 * value
    censored = data.times >= data.time_limits
    first, second, _ = upper_tail_moments(limit[censored])
    value[censored], variance[censored] = first, second - first**2
    return TimeResiduals(value, variance, limit)
