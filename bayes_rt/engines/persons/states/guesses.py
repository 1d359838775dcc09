"""The guessing state: how likely it is at each speed, and what a guess looks like."""

import math
from typing import NamedTuple

import numpy as np

from ....backend.aliases import Address, Vector
from ....backend.kernels import inline, integers, loop, reals, step
from ....backend.lanes import LANES, add_to, load, store, total
from ....backend.vector_math import LOG_2PI, exp, log_normal_cdf
from . import layout as at
from .layout import part


class Guesses(NamedTuple):
    possible: bool
    engaged: np.ndarray  # column, speed node: the prior probability
    guessing: np.ndarray  # one less that, without its rounding
    by_logit: np.ndarray  # column, speed node
    log_likelihood: np.ndarray  # per response, were it a guess
    posterior: np.ndarray  # per response, the probability that it is one


@step
def make_guesses(values: np.ndarray, packed: Address, speeds: np.ndarray) -> Guesses:
    engagement = part(values, packed, at.ENGAGEMENT)
    shape, size = (engagement.size, speeds.size), integers(packed, at.COLUMN).size if engagement.size else 0
    guesses = Guesses(
        engagement.size > 0, np.empty(shape), np.empty(shape), np.zeros(shape), np.empty(size), np.empty(size)
    )
    for column in range(engagement.size):
        for s in range(0, speeds.size, LANES):
            odds = exp(engagement[column] + part(values, packed, at.ENGAGEMENT_SPEED)[0] * load(speeds, s))
            store(guesses.guessing, (column, s), 1.0 / (1.0 + odds))
            store(guesses.engaged, (column, s), odds / (1.0 + odds))
    if guesses.possible:
        _guess_likelihoods(values, packed, guesses, values, False)
    return guesses


@loop
def _guess_likelihoods(
    values: np.ndarray, packed: Address, guesses: Guesses, gradient: np.ndarray, pulling: bool
) -> None:
    """Write each response's log likelihood as a guess, or add its derivatives under the posterior."""
    mean, sd = part(values, packed, at.GUESS_MEAN)[0], part(values, packed, at.GUESS_SD)[0]
    by_score, d_by_score = part(values, packed, at.GUESS_SCORE), part(gradient, packed, at.GUESS_SCORE)
    log_times, cells = reals(packed, at.LOG_TIME), integers(packed, at.GUESS_CELL)
    term_start, slots = integers(packed, at.TERM_START), integers(packed, at.SLOT)
    constant, d_mean, d_sd = -math.log(sd) - 0.5 * LOG_2PI, 0.0, 0.0
    for r in range(cells.size):
        z, slot, scored = (log_times[r] - mean) / sd, slots[term_start[r]], cells[r] < by_score.size
        value = by_mean = by_sd = 0.0
        if slot > by_score.size:
            value, by_mean, by_sd = constant - log_times[r] - 0.5 * z * z, z, z * z - 1
        elif slot < by_score.size:
            value, by_mean = log_normal_cdf(-z)
            by_sd = z * by_mean
        if pulling:
            weight = guesses.posterior[r]
            d_mean, d_sd = d_mean + weight * by_mean, d_sd + weight * by_sd
            if scored:
                d_by_score[cells[r]] += weight
        else:
            guesses.log_likelihood[r] = value + (by_score[cells[r]] if scored else 0.0)
    if pulling:
        part(gradient, packed, at.GUESS_MEAN)[0] += d_mean / sd
        part(gradient, packed, at.GUESS_SD)[0] += d_sd / sd


@inline
def pull_state(guesses: Guesses, column: int, s: int, mass: Vector, guessed: Vector) -> None:
    """Add one response's derivative by the logit of engagement, from the posterior mass that guessed."""
    add_to(guesses.by_logit, (column, s), mass * load(guesses.guessing, (column, s)) - guessed)


@loop
def pull_guesses(
    values: np.ndarray, packed: Address, guesses: Guesses, speeds: np.ndarray, gradient: np.ndarray
) -> None:
    for column in range(guesses.by_logit.shape[0]):
        for s in range(0, speeds.size, LANES):
            by_logit = load(guesses.by_logit, (column, s))
            part(gradient, packed, at.ENGAGEMENT)[column] += total(by_logit)
            part(gradient, packed, at.ENGAGEMENT_SPEED)[0] += total(by_logit * load(speeds, s))
    _guess_likelihoods(values, packed, guesses, gradient, True)
