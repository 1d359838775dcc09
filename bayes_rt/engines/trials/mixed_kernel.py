"""The density of a Gaussian mixed model with all its group effects integrated out.

Without a shift or a formula for sigma the data enter by their sums of squares and products. With either, the
trials' residuals and precisions are computed anew at each point.
"""

import math
from typing import Any

import numba
import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import Density, integers, is_null, loop, reals, step
from ...backend.vector_math import LOG_2PI, add_scaled, dot, exp, log
from .columns import gather, scatter
from .elimination import PAIR_VALUE, TEMPLATE, TERM_START, eliminate
from .stacks import cholesky, inverse, product

# Places in the packed data, after those of `elimination`. W is [X, y], with y less its least-squares fit to
# keep sums of squares exact.
(
    SIZES,  # trials; coefficients of the mean and of log sigma; the first factor's terms; templates
    TRAITS,  # is the outcome a time, and is it shifted
    SD_PLACE,  # of each term among the parameters' SDs
    PAIRS,  # for each correlation, its two terms
    Z1_Z1,
    TEMPLATES,
    Z2_Z2,
    LEAST_SQUARES,
    LOG_JACOBIAN,
    W_W,
    W_Z,
    OUTCOME,
    X,  # coefficients by trials
    Z,  # terms by trials
    Z_PLACE,
) = range(PAIR_VALUE + 1, PAIR_VALUE + 16)


@step
def _roots(
    packed: Address, sd: np.ndarray, corr: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The Cholesky factors of the correlations, as a stack of one, and of the covariance over sigma^2."""
    pairs, lower, root = (
        integers(packed, PAIRS),
        np.zeros((sd.size, sd.size, 1)),
        np.zeros((sd.size, sd.size)),
    )
    for a in range(sd.size):
        lower[a, a, 0] = 1.0
    for n in range(corr.size):
        lower[pairs[2 * n + 1], pairs[2 * n], 0] = corr[n]
    valid = math.isfinite(cholesky(lower))
    for a in range(sd.size):
        for b in range(a + 1):
            root[a, b] = lower[a, b, 0] * sd[integers(packed, SD_PLACE)[a]] / sigma
    return lower, root, valid


@step
def _covariance_gradient(
    packed: Address, lower: np.ndarray, moments: np.ndarray, sd: np.ndarray, gradient: np.ndarray
) -> float:
    """Write the derivatives by the SDs and correlations, and return the sum of those by the log SDs.

    By Fisher's identity they are posterior means of the derivatives of the effects' prior.
    """
    pairs, whitening = integers(packed, PAIRS), inverse(lower)
    left = product(whitening, moments, 1)
    by_log_sd, by_corr, total = product(left, lower, 2), product(left, whitening, 0), 0.0
    for a, place in enumerate(integers(packed, SD_PLACE)):
        total += by_log_sd[a, a, 0]
        gradient[place] = by_log_sd[a, a, 0] / sd[place] if sd[place] > 0 else 0.0
    for n in range(pairs.size // 2):
        gradient[sd.size + n] = by_corr[pairs[2 * n], pairs[2 * n + 1], 0]
    return total


@step
def _stored_grams(packed: Address) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Z1'Z1 by level, the templates of Z1'Z2, and a copy of Z2'Z2."""
    size, count, start = integers(packed, SIZES)[3], integers(packed, SIZES)[4], integers(packed, TERM_START)
    m = start[start.size - 1] - start[size]
    return (
        reals(packed, Z1_Z1).reshape((size, size, integers(packed, TEMPLATE).size)),
        reals(packed, TEMPLATES).reshape((size, count, m)),
        reals(packed, Z2_Z2).copy().reshape((m, m)),
    )


@step
def _weighted_grams(packed: Address, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same with a weight for each trial. Each level is then a template of its own."""
    n, size, start = weights.size, integers(packed, SIZES)[3], integers(packed, TERM_START)
    z, places, n_levels = reals(packed, Z), integers(packed, Z_PLACE), integers(packed, TEMPLATE).size
    m = start[start.size - 1] - start[size]
    grams, templates, gram = np.zeros((size, size, n_levels)), np.zeros((size, n_levels, m)), np.zeros((m, m))
    for a in range(start.size - 1):
        for b in range(0 if a < size else size, start.size - 1):
            for t in range(n):
                value, column = weights[t] * z[a * n + t] * z[b * n + t], places[b * n + t] - start[size]
                if b < size:
                    grams[a, b, places[t]] += value
                elif a < size:
                    templates[a, places[t], column] += value
                else:
                    gram[places[a * n + t] - start[size], column] += value
    return grams, templates, gram


@step
def _leverages(packed: Address, blocks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The posterior variance of each trial's sum of effects, over its residual variance. No deviations."""
    gain, spread, crossed, covariance = blocks
    n, size, start = weights.size, gain.shape[0], integers(packed, TERM_START)
    z, places, template = reals(packed, Z), integers(packed, Z_PLACE), integers(packed, TEMPLATE)
    out, pulled = np.zeros(n), np.empty(size)
    for t in range(n):
        for a in range(size):
            pulled[a] = 0.0
            for b in range(size):
                pulled[a] += gain[a, b, places[t]] * z[b * n + t]
        for a in range(size):
            rest = z[a * n + t]
            for b in range(size):
                rest += spread[a, b, places[t]] * pulled[b]
            for b in range(size, start.size - 1):
                rest -= 2 * crossed[a, template[places[t]], places[b * n + t] - start[size]] * z[b * n + t]
            out[t] += pulled[a] * rest
        for a in range(size, start.size - 1):
            for b in range(size, start.size - 1):
                entry = covariance[places[a * n + t] - start[size], places[b * n + t] - start[size]]
                out[t] += z[a * n + t] * entry * z[b * n + t]
        out[t] *= weights[t]
    return out


@loop
def _from_sums(packed: Address, values: np.ndarray, fitted: np.ndarray, sums: np.ndarray) -> float:
    """Write W' and Z' times the residuals from the coefficients, and return their sum of squares."""
    p, squares = fitted.size - 1, 0.0
    for a in range(p + 1):
        gap = reals(packed, LEAST_SQUARES)[a] - values[a] if a < p else 1.0
        add_scaled(fitted, reals(packed, W_W)[a * (p + 1) :], gap)
        add_scaled(sums, reals(packed, W_Z)[a * sums.size :], gap)
    for a in range(p + 1):
        squares += fitted[a] * (reals(packed, LEAST_SQUARES)[a] - values[a] if a < p else 1.0)
    return squares


@step
def _from_trials(packed: Address, values: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Any:
    """Write the trials' precisions over sigma's, and Z' times the weighted residuals.

    Returns the residuals, their weighted sum of squares, and the log of the Jacobian and the precisions'
    roots.
    """
    n, p, q = integers(packed, SIZES)[0], integers(packed, SIZES)[1], integers(packed, SIZES)[2]
    y, x, shift = reals(packed, OUTCOME), reals(packed, X), values[p + q + 1]
    residuals, weighted, constant = y.copy(), np.zeros(n), 0.0
    for t in range(n if integers(packed, TRAITS)[0] else 0):
        residuals[t] = log(y[t] - shift) if y[t] > shift else math.nan
        constant -= residuals[t]
    for a in range(p + q):
        add_scaled(residuals if a < p else weighted, x[a * n :], -values[a])
    for t in range(n):
        constant += weighted[t]
        weights[t] = exp(2 * weighted[t])
        weighted[t] = weights[t] * residuals[t]
    for a in range(integers(packed, SD_PLACE).size):
        scatter(weighted, reals(packed, Z)[a * n :], integers(packed, Z_PLACE)[a * n :], sums)
    return residuals, dot(weighted, residuals), constant


@step
def _trial_gradient(
    packed: Address, values: np.ndarray, trials: np.ndarray, effects: np.ndarray, gradient: np.ndarray
) -> None:
    """Write the derivatives by the coefficients and the shift, given residuals, weights and leverages."""
    residuals, weights, leverages = trials
    n, p, q = integers(packed, SIZES)[0], integers(packed, SIZES)[1], integers(packed, SIZES)[2]
    y, shift, precision = reals(packed, OUTCOME), values[p + q + 1], 1 / values[p + q] ** 2
    pull, d_shift = np.zeros(n), 0.0
    for a in range(integers(packed, SD_PLACE).size):
        gather(pull, reals(packed, Z)[a * n :], integers(packed, Z_PLACE)[a * n :], effects)
    for t in range(n):
        residuals[t] -= pull[t]
        pull[t] = precision * weights[t] * residuals[t]
        d_shift += (pull[t] + 1) / (y[t] - shift)
    for t in range(leverages.size):
        residuals[t] = pull[t] * residuals[t] + leverages[t] - 1
    for a in range(p + q):
        gradient[a] = dot(pull if a < p else residuals, reals(packed, X)[a * n :])
    gradient[p + q + 1] = d_shift if integers(packed, TRAITS)[1] else 0.0


@Density
def mixed(parameters: Address, derivatives: Address, packed: Address, report: Address) -> float:
    """Parameters: coefficients of the mean and of log sigma, sigma, the shift, SDs, correlations.

    A report has the number of leverages wanted; noise for the effects, which becomes a posterior draw (or
    the mean, for zero noise); and then room for the leverages.
    """
    n, p, q = integers(packed, SIZES)[0], integers(packed, SIZES)[1], integers(packed, SIZES)[2]
    first_sd, n_terms = p + q + 2, integers(packed, SD_PLACE).size
    length, n_effects = (
        first_sd + n_terms + integers(packed, PAIRS).size // 2,
        integers(packed, TERM_START)[n_terms],
    )
    values = numba.carray(parameters, length, np.float64)
    gradient = numba.carray(derivatives, length, np.float64)
    wanted = 0 if is_null(report) else int(numba.carray(report, 1, np.float64)[0])
    out = numba.carray(report, 0 if is_null(report) else 1 + n_effects + wanted, np.float64)[1:]
    sigma, sd, by_trial = (
        values[p + q],
        values[first_sd : first_sd + n_terms],
        q > 0 or integers(packed, TRAITS)[1],
    )

    sums, fitted, weights = np.zeros(n_effects), np.zeros(p + 1), np.ones(n if by_trial or wanted else 0)
    residuals, heaviest = weights, 1.0
    if by_trial:
        residuals, squares, constant = _from_trials(packed, values, weights, sums)
        for t in range(n if q else 0):
            heaviest = max(heaviest, weights[t])
    else:
        squares, constant = _from_sums(packed, values, fitted, sums), reals(packed, LOG_JACOBIAN)[0]
    lower, root, valid = _roots(packed, sd, values[first_sd + n_terms :], sigma)
    # Beyond this ratio, rounding in the residual sum of squares can pass for a high density.
    if not (valid and 1e6 * sigma > math.sqrt(heaviest * dot(sd, sd))):
        return -math.inf

    grams, templates, gram = _weighted_grams(packed, weights) if q else _stored_grams(packed)
    noise = np.zeros(n_effects if out.size else 0)
    add_scaled(noise, out, sigma)
    log_determinant, explained, effects, moments, blocks = eliminate(
        packed, root, sigma, grams, templates, gram, sums, noise
    )
    leverages = _leverages(packed, blocks, weights) if q or wanted else weights[:0]
    for at in range(out.size):
        out[at] = effects[at] if at < n_effects else leverages[at - n_effects]

    if by_trial:
        _trial_gradient(packed, values, (residuals, weights, leverages), effects, gradient)
    for a in range(0 if by_trial else p):
        gradient[a] = (fitted[a] - dot(effects, reals(packed, W_Z)[a * n_effects :])) / sigma**2
    squares = (squares - explained) / sigma**2
    # Scaling sigma and every SD together scales the covariance, which gives sigma's gradient from the
    # others'.
    gradient[p + q] = (
        squares - n - _covariance_gradient(packed, lower, moments, sd, gradient[first_sd:])
    ) / sigma
    density = constant - 0.5 * (n * (LOG_2PI + 2 * math.log(sigma)) + log_determinant + squares)
    return density if squares >= 0 else -math.inf
