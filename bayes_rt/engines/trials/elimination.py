"""The Gaussian posterior of crossed group effects.

In units of sigma the effects are u = F v with standard normal v. The factor with the most effects is
eliminated level by level, with K = F (I + F'GF)^-1 F' and G = Z1'Z1. That leaves H = Z2'Z2 - sum C'KC for all
the others, where C is a level's Z1'Z2, and one Cholesky factor of I + F'HF.

A level's C is a *template* plus a few *deviations*. The subjects of a Latin square share one template for
each list, and a missing trial is a deviation, so the sum costs far less than a dense product.
"""

import math
from typing import Any

import numpy as np

from ...backend.aliases import Address
from ...backend.blas import factor, invert_factored, multiply, subtract_gram
from ...backend.kernels import integers, loop, reals, step
from ...backend.vector_math import add_scaled, dot, log
from .stacks import cholesky, inverse, product, repeated

# Places in the packed data. The first factor's effects lead, term after term; the others' go level by level.
(
    ROUTINES,
    TERM_START,  # where each term's first effect stands, and then the number of effects
    TERM_STRIDE,
    TERM_LEVELS,
    TERM_FACTOR,
    TEMPLATE,  # of each level
    DEVIATION_LEVEL,
    DEVIATION_COLUMN,
    DEVIATION_VALUE,  # deviations by terms
    PAIR_START,  # of each level's pairs of deviations
    PAIR_PLACE,  # in H, below the diagonal
    PAIR_VALUE,  # entries of K's lower triangle by pairs
) = range(12)


@loop
def _mix_rows(packed: Address, root: np.ndarray, first: int, flat: np.ndarray, to_effects: bool) -> None:
    """Multiply a flattened matrix in place by the other factors' F', or with `to_effects` by F."""
    start, stride, size = integers(packed, TERM_START), integers(packed, TERM_STRIDE), root.shape[0]
    width = flat.size // max(start[size] - start[first], 1)
    for place in range(first, size):
        a = first + size - 1 - place if to_effects else place
        for level in range(integers(packed, TERM_LEVELS)[a]):
            at = level * stride[a] - start[first]
            row = flat[(at + start[a]) * width : (at + start[a] + 1) * width]
            for n in range(width):
                row[n] *= root[a, a]
            for c in range(first, size):
                weight = root[a, c] if to_effects else root[c, a]
                if c != a and weight != 0:
                    add_scaled(row, flat[(at + start[c]) * width :], weight)


@loop
def _mix_both_sides(
    packed: Address, root: np.ndarray, first: int, matrix: np.ndarray, flat: np.ndarray, to_effects: bool
) -> None:
    """F' M F or F M F' in place, for a symmetric matrix of which only the lower triangle is given."""
    for a in range(matrix.shape[0]):
        for b in range(a):
            matrix[b, a] = matrix[a, b]
    _mix_rows(packed, root, first, flat, to_effects)
    for a in range(matrix.shape[0]):
        for b in range(a):
            matrix[b, a], matrix[a, b] = matrix[a, b], matrix[b, a]
    _mix_rows(packed, root, first, flat, to_effects)


@step
def _by_template(packed: Address, stack: np.ndarray, count: int) -> np.ndarray:
    """The sum of a stack over the levels of each template."""
    template, out = integers(packed, TEMPLATE), np.zeros((stack.shape[0], stack.shape[1], count))
    for a in range(stack.shape[0]):
        for b in range(stack.shape[1]):
            for level in range(template.size):
                out[a, b, template[level]] += stack[a, b, level]
    return out


@step
def _by_level(packed: Address, stack: np.ndarray) -> np.ndarray:
    """Each level's matrix in a stack of the templates'."""
    template = integers(packed, TEMPLATE)
    out = np.empty((stack.shape[0], stack.shape[1], template.size))
    for a in range(stack.shape[0]):
        for b in range(stack.shape[1]):
            for level in range(template.size):
                out[a, b, level] = stack[a, b, template[level]]
    return out


@step
def _subtract_templates(
    packed: Address, gram: np.ndarray, templates: np.ndarray, root: np.ndarray, whitened: np.ndarray
) -> None:
    """Take T'KT off the lower triangle. `whitened` is each level's K without its F on either side."""
    size, count, m = templates.shape
    summed = _by_template(packed, whitened, count)
    cholesky(summed)
    weights, rows = product(repeated(root, size, count), summed, 0), np.zeros((size * count, m))
    for a in range(size):
        for b in range(size):
            for n in range(count):
                add_scaled(rows[a * count + n], templates[b, n], weights[b, a, n])
    subtract_gram(integers(packed, ROUTINES), gram, rows)


@step
def _subtract_deviations(packed: Address, gram: np.ndarray, templates: np.ndarray, gain: np.ndarray) -> None:
    """Take T'KE + E'KT + E'KE off the lower triangle, for the deviations E and each level's K in `gain`."""
    size, count, m = templates.shape
    levels, columns = integers(packed, DEVIATION_LEVEL), integers(packed, DEVIATION_COLUMN)
    values, template = reals(packed, DEVIATION_VALUE), integers(packed, TEMPLATE)
    pulled = np.zeros(templates.shape)
    for a in range(size):
        for b in range(size):
            for n in range(levels.size):
                pulled[a, template[levels[n]], columns[n]] += gain[a, b, levels[n]] * values[n * size + b]
    _subtract_products(gram, templates.reshape((size * count, m)), pulled.reshape((size * count, m)))
    _subtract_pairs(packed, gram.reshape(m * m), gain, np.empty(m * (m + 1) // 2))


@loop
def _subtract_products(gram: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for column in range(gram.shape[0]):
        for row in range(left.shape[0]):
            add_scaled(gram[column, : column + 1], left[row], -right[row, column])
            add_scaled(gram[column, : column + 1], right[row], -left[row, column])


@loop
def _subtract_pairs(packed: Address, flat: np.ndarray, gain: np.ndarray, work: np.ndarray) -> None:
    start, places, values = (
        integers(packed, PAIR_START),
        integers(packed, PAIR_PLACE),
        reals(packed, PAIR_VALUE),
    )
    for level in range(gain.shape[2]):
        sums, at = work[: start[level + 1] - start[level]], start[level]
        for n in range(sums.size):
            sums[n] = 0.0
        for a in range(gain.shape[0]):
            for b in range(a + 1):
                add_scaled(sums, values[at:], gain[a, b, level])
                at += places.size
        ours = places[start[level] :]
        for n in range(sums.size):
            flat[np.uint64(ours[n])] -= sums[n]


@loop
def _add_pairs(packed: Address, flat: np.ndarray, spread: np.ndarray, work: np.ndarray) -> None:
    """The transpose of `_subtract_pairs`: add E S E' to each level's spread. S has its diagonal halved."""
    start, places, values = (
        integers(packed, PAIR_START),
        integers(packed, PAIR_PLACE),
        reals(packed, PAIR_VALUE),
    )
    for level in range(spread.shape[2]):
        entries, at, ours = work[: start[level + 1] - start[level]], start[level], places[start[level] :]
        for n in range(entries.size):
            entries[n] = flat[np.uint64(ours[n])]
        for a in range(spread.shape[0]):
            for b in range(a + 1):
                total = dot(entries, values[at:])
                spread[a, b, level] += total
                spread[b, a, level] += total
                at += places.size


@step
def _spread(packed: Address, templates: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the covariance S of the other factors' effects: each level's C S C', and each template's T S."""
    size, count, m = templates.shape
    crossed, shape = np.empty(templates.shape), (size * count, m)
    multiply(integers(packed, ROUTINES), templates.reshape(shape), covariance, crossed.reshape(shape))
    shared = np.empty((size, size, count))
    for a in range(size):
        for b in range(a + 1):
            for n in range(count):
                shared[a, b, n] = shared[b, a, n] = dot(crossed[a, n], templates[b, n])
    spread = _by_level(packed, shared)
    levels, columns = integers(packed, DEVIATION_LEVEL), integers(packed, DEVIATION_COLUMN)
    values, template = reals(packed, DEVIATION_VALUE), integers(packed, TEMPLATE)
    if levels.size:
        for a in range(size):
            for b in range(size):
                for n in range(levels.size):
                    term = crossed[a, template[levels[n]], columns[n]] * values[n * size + b]
                    spread[a, b, levels[n]] += term
                    spread[b, a, levels[n]] += term
        for n in range(m):
            covariance[n, n] *= 0.5
        _add_pairs(packed, covariance.reshape(m * m), spread, np.empty(m * (m + 1) // 2))
        for n in range(m):
            covariance[n, n] *= 2
    return spread, crossed


@step
def _others_given_first(packed: Address, templates: np.ndarray, first: np.ndarray, sums: np.ndarray) -> None:
    """sums -= C' first, for a stack of the first factor's effects."""
    size, count, _ = templates.shape
    summed = _by_template(packed, first, count)
    levels, columns = integers(packed, DEVIATION_LEVEL), integers(packed, DEVIATION_COLUMN)
    values = reals(packed, DEVIATION_VALUE)
    for a in range(size):
        for n in range(count):
            add_scaled(sums, templates[a, n], -summed[a, 0, n])
        for n in range(levels.size):
            sums[columns[n]] -= values[n * size + a] * first[a, 0, levels[n]]


@step
def _first_given_others(packed: Address, templates: np.ndarray, others: np.ndarray, sums: np.ndarray) -> Any:
    """A stack of sums - C others."""
    size, count, _ = templates.shape
    shared = np.empty((size, 1, count))
    for a in range(size):
        for n in range(count):
            shared[a, 0, n] = -dot(others, templates[a, n])
    out = _by_level(packed, shared)
    add_scaled(out.reshape(out.size), sums, 1.0)
    levels, columns = integers(packed, DEVIATION_LEVEL), integers(packed, DEVIATION_COLUMN)
    values = reals(packed, DEVIATION_VALUE)
    for a in range(size):
        for n in range(levels.size):
            out[a, 0, levels[n]] -= values[n * size + a] * others[columns[n]]
    return out


@loop
def _solve(lower: np.ndarray, vector: np.ndarray, noise: np.ndarray) -> tuple[float, float]:
    """Replace b by L^-T (L^-1 b + noise). Return the log determinant of L L', and the square of L^-1 b."""
    log_determinant = 0.0
    for row in range(vector.size):
        vector[row] = (vector[row] - dot(vector[:row], lower[row])) / lower[row, row]
        log_determinant += 2 * log(lower[row, row])
    square = dot(vector, vector)
    add_scaled(vector[: noise.size], noise, 1.0)
    for row in range(vector.size - 1, -1, -1):
        vector[row] /= lower[row, row]
        add_scaled(vector[:row], lower[row], -vector[row])
    return log_determinant, square


@loop
def _add_moments(
    packed: Address,
    means: np.ndarray,
    first: np.ndarray,
    others: np.ndarray,
    sigma: float,
    moments: np.ndarray,
) -> None:
    """E[v v'] - I, summed over each factor's levels, from the means and covariances of v."""
    start, factors, size = integers(packed, TERM_START), integers(packed, TERM_FACTOR), first.shape[0]
    for a in range(factors.size):
        for b in range(a + 1):
            total, stride = 0.0, integers(packed, TERM_STRIDE)[a]
            for level in range(integers(packed, TERM_LEVELS)[a] if factors[a] == factors[b] else 0):
                row, column = start[a] + level * stride, start[b] + level * stride
                total += means[row] * means[column] / sigma**2 - (a == b)
                total += first[a, b, level] if a < size else others[row - start[size], column - start[size]]
            moments[a, b, 0] = moments[b, a, 0] = total


@step
def eliminate(
    packed: Address,
    root: np.ndarray,
    sigma: float,
    grams: np.ndarray,
    templates: np.ndarray,
    gram: np.ndarray,
    sums: np.ndarray,
    noise: np.ndarray,
) -> Any:
    """The posterior of the effects, given G, the templates, Z2'Z2 (which is overwritten) and Z' residuals.

    Returns the log determinant of the outcomes' covariance; the part of the residuals' sum of squares that
    the effects explain; their means, or a draw if there is `noise`; the moments of `_add_moments`; and the
    blocks of their covariance: K, C S C', T S and S.
    """
    size, n_levels, m = grams.shape[0], grams.shape[2], gram.shape[0]
    split, routines, flat = size * n_levels, integers(packed, ROUTINES), gram.reshape(m * m)
    first_root = repeated(root, size, n_levels)
    lower = product(first_root, product(grams, first_root, 0), 1)
    for a in range(size):
        for level in range(n_levels):
            lower[a, a, level] += 1
    log_determinant = cholesky(lower)
    whitening = inverse(lower)
    whitened = product(whitening, whitening, 1)
    half = product(whitened, first_root, 2)
    gain = product(first_root, half, 0)

    _subtract_templates(packed, gram, templates, root, whitened)
    if integers(packed, DEVIATION_LEVEL).size:
        _subtract_deviations(packed, gram, templates, gain)
    _mix_both_sides(packed, root, size, gram, flat, np.bool_(False))
    for n in range(m):
        gram[n, n] += 1
    if not factor(routines, gram):
        log_determinant = math.nan

    alone = product(gain, sums[:split].reshape((size, 1, n_levels)), 0)
    means, effects = sums.copy(), np.zeros(sums.size)
    _others_given_first(packed, templates, alone, means[split:])
    _mix_rows(packed, root, size, means[split:], np.bool_(False))
    log_rest, explained = _solve(gram, means[split:], noise[split:])
    explained += dot(sums[:split], alone.reshape(split))
    add_scaled(effects[split:], means[split:], 1.0)
    _mix_rows(packed, root, size, effects[split:], np.bool_(True))
    first = product(half, _first_given_others(packed, templates, effects[split:], sums), 0)
    if noise.size:
        drawn = product(whitening, noise[:split].reshape(first.shape), 1)
        add_scaled(first.reshape(split), drawn.reshape(split), 1.0)
    add_scaled(effects[:split], product(first_root, first, 0).reshape(split), 1.0)
    standard = first.reshape(split)
    for n in range(split):
        means[n] = standard[n]

    invert_factored(routines, gram)
    covariance = gram.copy()
    _mix_both_sides(packed, root, size, covariance, covariance.reshape(m * m), np.bool_(True))
    spread, crossed = _spread(packed, templates, covariance)
    unsure = product(product(half, spread, 0), half, 2)
    add_scaled(whitened.reshape(whitened.size), unsure.reshape(unsure.size), 1.0)
    moments = np.empty((root.shape[0], root.shape[0], 1))
    _add_moments(packed, means, whitened, gram, sigma, moments)
    return log_determinant + log_rest, explained, effects, moments, (gain, spread, crossed, covariance)
