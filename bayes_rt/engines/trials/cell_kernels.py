"""The densities of trials given their group effects, with and without a state of guessing.

A cell holds trials with the same predictors, accuracy and censoring. Equal outcomes in it are one weighted
row. The parameters are the coefficients, the effects, sigma, the shift, the guesses' sigma and p_correct.
"""

import math

import numba
import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import Density, inline, integers, is_null, loop, reals, step
from ...backend.vector_math import LOG_2PI, add_scaled, dot, exp, log, log_normal_cdf, softplus
from .columns import gather, scatter

# Places in the packed data.
(
    TRAITS,  # the number of coefficients and effects; is the outcome Gaussian, a time, shifted; any accuracy
    FIXED_ROLE,
    FIXED_VALUE,
    GROUP_ROLE,
    GROUP_VALUE,
    GROUP_PLACE,
    CORRECT,  # of each cell: 0, 1, or -1 if it is not observed
    CENSORED,
    COUNT,
    CELL_START,
    OUTCOME,  # of each row
    LINEAR,  # the outcome, or the log of a time
    WEIGHT,
    CHANCE,
) = range(14)
LOCATION, LOG_SIGMA, ACCURACY, GUESS, ENGAGEMENT = range(5)
ROLES = {"sigma": LOG_SIGMA, "accuracy": ACCURACY, "guess": GUESS, "engagement": ENGAGEMENT}
# The log of a time at or below the shift, and the log of probability 0.
_FAR_BELOW, _IMPOSSIBLE = -1e15, -1e30


@loop
def _fill_predictors(packed: Address, values: np.ndarray, eta: np.ndarray) -> None:
    fixed, grouped, n = integers(packed, FIXED_ROLE), integers(packed, GROUP_ROLE), eta.shape[1]
    for column in range(fixed.size):
        add_scaled(eta[fixed[column]], reals(packed, FIXED_VALUE)[column * n :], values[column])
    for column in range(grouped.size):
        places = integers(packed, GROUP_PLACE)[column * n :]
        gather(eta[grouped[column]], reals(packed, GROUP_VALUE)[column * n :], places, values[fixed.size :])


@loop
def _fill_gradient(packed: Address, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """From the derivatives by each cell's predictors to those by the coefficients and the effects."""
    fixed, grouped, n = integers(packed, FIXED_ROLE), integers(packed, GROUP_ROLE), slopes.shape[1]
    for at in range(gradient.size - 4):
        gradient[at] = 0.0
    for column in range(fixed.size):
        gradient[column] = dot(slopes[fixed[column]], reals(packed, FIXED_VALUE)[column * n :])
    for column in range(grouped.size):
        places, sums = integers(packed, GROUP_PLACE)[column * n :], gradient[fixed.size :]
        scatter(slopes[grouped[column]], reals(packed, GROUP_VALUE)[column * n :], places, sums)


@step
def _shifted(packed: Address, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's outcome on the predictor's scale, and by how much that falls as the shift rises."""
    outcomes = reals(packed, OUTCOME)
    if not integers(packed, TRAITS)[3]:
        return reals(packed, LINEAR), outcomes  # the second is then of no use
    linear, fall = np.empty(outcomes.size), np.empty(outcomes.size)
    for row in range(outcomes.size):
        rest = outcomes[row] - shift
        linear[row] = log(rest) if rest > 0 else _FAR_BELOW
        fall[row] = 1 / rest if rest > 0 else 0.0
    return linear, fall


@loop
def _accuracy(correct: np.ndarray, counts: np.ndarray, eta: np.ndarray) -> float:
    """The Bernoulli log likelihood. The log odds are replaced by their derivatives."""
    total = 0.0
    for cell in range(eta.size):
        sign, count = 2.0 * correct[cell] - 1, counts[cell] if correct[cell] >= 0 else 0.0
        against = -sign * eta[cell]
        odds = exp(-abs(against))
        total -= count * ((against if against > 0 else 0.0) + log(1 + odds))
        eta[cell] = count * sign * (1.0 if against > 0 else odds) / (1 + odds)
    return total


@loop
def _gaussian(
    packed: Address, linear: np.ndarray, fall: np.ndarray, sigma: float, eta: np.ndarray, gradient: np.ndarray
) -> float:
    """The Gaussian log likelihood. The location and log sigma are replaced by their derivatives."""
    start, weights, counts = integers(packed, CELL_START), reals(packed, WEIGHT), reals(packed, COUNT)
    censored, is_time = integers(packed, CENSORED), integers(packed, TRAITS)[2]
    total, d_sigma, d_shift, log_sigma = 0.0, 0.0, 0.0, math.log(sigma)
    for cell in range(counts.size):
        mean, scale, first = eta[LOCATION, cell], exp(-eta[LOG_SIGMA, cell]) / sigma, start[cell]
        if censored[cell]:
            z = (linear[first] - mean) * scale
            value, hazard = log_normal_cdf(-z)
            total += counts[cell] * value
            d_mean, d_log_sigma = counts[cell] * hazard * scale, counts[cell] * hazard * z
            d_shift += d_mean * fall[first]
        else:
            sums = squares = 0.0
            for at in range(first, start[cell + 1]):
                row = np.uint64(at)
                z = (linear[row] - mean) * scale
                sums += weights[row] * z
                squares += weights[row] * z * z
                total -= is_time * weights[row] * (linear[row] if linear[row] > _FAR_BELOW else -_IMPOSSIBLE)
                d_shift += weights[row] * (z * scale + 1) * fall[row]
            total -= 0.5 * squares + counts[cell] * (0.5 * LOG_2PI + log_sigma + eta[LOG_SIGMA, cell])
            d_mean, d_log_sigma = sums * scale, squares - counts[cell]
        eta[LOCATION, cell], eta[LOG_SIGMA, cell] = d_mean, d_log_sigma
        d_sigma += d_log_sigma
    gradient[0], gradient[1] = d_sigma / sigma, d_shift
    return total


@Density
def one_state(parameters: Address, derivatives: Address, packed: Address, report: Address) -> float:
    """A Gaussian outcome, accuracy, or both."""
    traits, counts = integers(packed, TRAITS), reals(packed, COUNT)
    size = traits[0]
    values = numba.carray(parameters, size + 4, np.float64)
    gradient = numba.carray(derivatives, size + 4, np.float64)
    if not values[size] > 0:
        return -math.inf
    eta, total = np.zeros((3, counts.size)), 0.0
    _fill_predictors(packed, values, eta)
    if traits[1]:
        linear, fall = _shifted(packed, values[size + 1])
        total += _gaussian(packed, linear, fall, values[size], eta, gradient[size:])
    if traits[4]:
        total += _accuracy(integers(packed, CORRECT), counts, eta[ACCURACY])
    else:
        add_scaled(eta[ACCURACY], eta[ACCURACY], -1.0)
    _fill_gradient(packed, eta, gradient)
    return total


@inline
def _weigh(engaged: float, guess: float) -> tuple[float, float, float]:
    """The log of the sum of two joint log probabilities, and each one's share."""
    odds = exp(-abs(engaged - guess))
    likelier = 1 / (1 + odds)
    shares = (likelier, odds * likelier) if engaged > guess else (odds * likelier, likelier)
    return (engaged if engaged > guess else guess) + log(1 + odds), shares[0], shares[1]


@inline
def _weigh_time(
    linear: float, log_time: float, means: np.ndarray, scales: np.ndarray, levels: np.ndarray
) -> tuple[float, ...]:
    """A row's log likelihood; each state's probability; and each state's standardised residual."""
    ze, zg = (linear - means[0]) * scales[0], (log_time - means[1]) * scales[1]
    if_engaged = levels[0] - 0.5 * ze * ze - linear if linear > _FAR_BELOW else _IMPOSSIBLE
    value, engaged, guess = _weigh(if_engaged, levels[1] - 0.5 * zg * zg - log_time)
    # A share is never quite 0, so the residual of an impossible time must not count.
    return value, engaged, guess, ze if linear > _FAR_BELOW else 0.0, zg


@loop
def _sum_times(
    rows: np.ndarray, first: int, last: int, means: np.ndarray, scales: np.ndarray, levels: np.ndarray
) -> tuple[float, ...]:
    """A cell's log likelihood; its engaged trials; and the derivatives by each state's z and log sigma."""
    linear, fall, log_times, weights = rows
    total = engaged = engaged_z = engaged_spread = guess_z = guess_spread = d_shift = 0.0
    for at in range(first, last):
        n = np.uint64(at)
        value, on_engaged, on_guess, ze, zg = _weigh_time(linear[n], log_times[n], means, scales, levels)
        on_engaged, on_guess = weights[n] * on_engaged, weights[n] * on_guess
        total += weights[n] * value
        engaged += on_engaged
        engaged_z += on_engaged * ze
        engaged_spread += on_engaged * (ze * ze - 1)
        guess_z += on_guess * zg
        guess_spread += on_guess * (zg * zg - 1)
        d_shift += on_engaged * (ze * scales[0] + 1) * fall[n]
    return total, engaged, engaged_z, engaged_spread, guess_z, guess_spread, d_shift


@loop
def _sum_time_outs(
    rows: np.ndarray, row: int, means: np.ndarray, scales: np.ndarray, shares: np.ndarray
) -> tuple[float, ...]:
    """The same for a censored cell, which has one row."""
    linear, fall, log_times, weights = rows
    ze, zg = (linear[row] - means[0]) * scales[0], (log_times[row] - means[1]) * scales[1]
    late, late_guess = log_normal_cdf(-ze), log_normal_cdf(-zg)
    value, engaged, guess = _weigh(shares[0] + late[0], shares[1] + late_guess[0])
    count = weights[row]
    pull, guess_pull = count * engaged * late[1] * (linear[row] > _FAR_BELOW), count * guess * late_guess[1]
    d_shift = pull * scales[0] * fall[row]
    return count * value, count * engaged, pull, pull * ze, guess_pull, guess_pull * zg, d_shift


@loop
def _answers(correct: np.ndarray, p_correct: float, eta: np.ndarray, out: np.ndarray) -> None:
    """The log probability of each cell's answer if engaged. The log odds are replaced by its derivative."""
    base = math.log(p_correct) - math.log1p(-p_correct) if p_correct < 1 else -_IMPOSSIBLE
    for cell in range(eta.size):
        sign = 2.0 * correct[cell] - 1
        against = -sign * (base + eta[cell])
        odds = exp(-abs(against))
        out[cell] = -(against if against > 0 else 0.0) - log(1 + odds) if correct[cell] >= 0 else 0.0
        eta[cell] = sign * (1.0 if against > 0 else odds) / (1 + odds) if correct[cell] >= 0 else 0.0


@Density
def two_states(parameters: Address, derivatives: Address, packed: Address, report: Address) -> float:
    """Engaged responses and lognormal guesses. A report gets each row's log density and P(guess)."""
    size, counts, start = integers(packed, TRAITS)[0], reals(packed, COUNT), integers(packed, CELL_START)
    correct, censored, chance = (
        integers(packed, CORRECT),
        integers(packed, CENSORED),
        reals(packed, CHANCE)[0],
    )
    values = numba.carray(parameters, size + 4, np.float64)
    gradient = numba.carray(derivatives, size + 4, np.float64)
    out = numba.carray(report, 0 if is_null(report) else 2 * start[counts.size], np.float64)
    sigmas, p_correct = (values[size], values[size + 2]), values[size + 3]
    if not (sigmas[0] > 0 and sigmas[1] > 0 and 0 < p_correct <= 1):
        return -math.inf
    eta, answers = np.zeros((5, counts.size)), np.empty(counts.size)
    _fill_predictors(packed, values, eta)
    _answers(correct, p_correct, eta[ACCURACY], answers)
    linear, fall = _shifted(packed, values[size + 1])
    rows = (linear, fall, reals(packed, LINEAR), reals(packed, WEIGHT))
    by_chance = (math.log1p(-chance), math.log(chance), 0.0)  # the last is at -1
    scales = (1 / sigmas[0], 1 / sigmas[1])
    constants = (math.log(sigmas[0]) + 0.5 * LOG_2PI, math.log(sigmas[1]) + 0.5 * LOG_2PI)
    total = d_sigma = d_shift = d_guess_sigma = d_accuracy = 0.0
    for cell in range(counts.size):
        first, last, not_engaged = start[cell], start[cell + 1], -softplus(eta[ENGAGEMENT, cell])
        shares = (eta[ENGAGEMENT, cell] + not_engaged, not_engaged)
        means = (eta[LOCATION, cell], eta[GUESS, cell])
        levels = (
            shares[0] + answers[cell] - constants[0],
            shares[1] + by_chance[correct[cell]] - constants[1],
        )
        if censored[cell]:
            sums = _sum_time_outs(rows, first, means, scales, shares)
            if out.size:
                out[2 * first], out[2 * first + 1] = sums[0] / counts[cell], 1 - sums[1] / counts[cell]
        else:
            sums = _sum_times(rows, first, last, means, scales, levels)
            for row in range(first, last if out.size else first):
                states = _weigh_time(linear[row], rows[2][row], means, scales, levels)
                out[2 * row], out[2 * row + 1] = states[0], states[2]
        total += sums[0]
        eta[LOCATION, cell], eta[GUESS, cell] = sums[2] * scales[0], sums[4] * scales[1]
        eta[ENGAGEMENT, cell] = sums[1] - counts[cell] * exp(shares[0])
        eta[ACCURACY, cell] *= sums[1]
        d_sigma, d_guess_sigma, d_shift = d_sigma + sums[3], d_guess_sigma + sums[5], d_shift + sums[6]
        d_accuracy += eta[ACCURACY, cell]
    _fill_gradient(packed, eta, gradient)
    gradient[size], gradient[size + 1], gradient[size + 2] = (
        d_sigma * scales[0],
        d_shift,
        d_guess_sigma * scales[1],
    )
    gradient[size + 3] = d_accuracy / (p_correct * (1 - p_correct)) if p_correct < 1 else 0.0
    return total
