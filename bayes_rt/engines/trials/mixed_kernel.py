"""The density of a linear mixed model with up to two crossed grouping factors integrated out.

In units of sigma, the outcomes have the covariance V = I + Z1 D1 Z1' + Z2 D2 Z2'. The first factor is
eliminated level by level, with K = (D1^-1 + Z1'Z1)^-1 = T'T. That leaves H = Z2'Z2 - C'KC for the second,
where C = Z1'Z2, and one Cholesky factor L of I + F'HF, where D2 = FF'. Levels of the first factor that
have the same design, as in a Latin square, are one *pattern* and share all of this.
"""

import math
from typing import Any

import numba
import numpy as np

from ...backend.blas import factor_and_solve, subtract_gram
from ...backend.kernels import Density, integers, is_null, loop, reals, step
from ...backend.vector_math import LOG_2PI, add_scaled, dot, log

# Places in the packed data. W is [X, y], with y less its least-squares fit to keep sums of squares exact.
(
    SIZES,  # trials, coefficients, then the levels and the terms of each factor
    ROUTINES,
    PAIRS,  # for each correlation, the places of its two SDs
    FIRST_SD,  # the place of each factor's first SD
    LEAST_SQUARES,
    LOG_JACOBIAN,
    W_W,
    Z1_W,
    Z2_W,
    PATTERN,  # of each level of the first factor
    PATTERN_COUNT,
    Z1_Z1,  # by pattern
    Z1_Z2,  # by pattern
    Z2_Z2,  # by level
    CODES,  # of each trial, in both factors
    Z,
) = range(16)


@loop
def _cholesky(matrix: np.ndarray) -> bool:
    """In place, for a few rows. False if the matrix is not positive definite."""
    for a in range(matrix.shape[0]):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            if a == b and not rest > 0:
                return False
            matrix[b, a] = 0.0
            matrix[a, b] = math.sqrt(rest) if a == b else rest / matrix[b, b]
    return True


@loop
def _multiply(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, transpose_left: bool, transpose_right: bool
) -> None:
    """A product of small square matrices."""
    size = out.shape[0]
    for a in range(size):
        for b in range(size):
            total = 0.0
            for c in range(size):
                total += (left[c, a] if transpose_left else left[a, c]) * (
                    right[b, c] if transpose_right else right[c, b]
                )
            out[a, b] = total


@step
def _covariance_root(
    sd: np.ndarray, corr: np.ndarray, pairs: np.ndarray, first: int, size: int, sigma: float
) -> Any:
    root = np.zeros((size, size))
    for a in range(size):
        root[a, a] = 1.0
    for n in range(corr.size):
        if first <= pairs[2 * n] < first + size:
            root[pairs[2 * n + 1] - first, pairs[2 * n] - first] = corr[n]
    valid = _cholesky(root)
    for a in range(size):
        for b in range(size):
            root[a, b] *= sd[first + a] / sigma if valid else math.nan
    return root


@loop
def _times_root(flat: np.ndarray, root: np.ndarray) -> None:
    """Multiply each level's block of columns by the lower triangular root, in place."""
    size = root.shape[0]
    for a in range(size):
        for c in range(a, size):
            own, other, scale = flat[a:], flat[c:], root[c, a]
            for n in range(0, flat.size, size):
                at = np.uint64(n)
                own[at] = scale * other[at] + (0.0 if c == a else own[at])


@step
def _eliminate_first(packed: Any, root: np.ndarray, n_columns: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Each pattern's T; the rows T C, weighted for the pattern's count; and the log determinant."""
    counts, size = reals(packed, PATTERN_COUNT), root.shape[0]
    grams = reals(packed, Z1_Z1).reshape((counts.size, size, size))
    cross = reals(packed, Z1_Z2)
    solved = np.empty(grams.shape)
    rows = np.zeros((counts.size * size, n_columns))
    inner = np.empty((size, size))
    half = np.empty((size, size))
    log_determinant = 0.0
    for pattern in range(counts.size):
        _multiply(grams[pattern], root, half, False, False)
        _multiply(root, half, inner, True, False)
        for a in range(size):
            inner[a, a] += 1
        if not _cholesky(inner):
            return solved, rows, math.nan
        for a in range(size):
            log_determinant += 2 * counts[pattern] * log(inner[a, a])
            for b in range(size):
                rest = root[b, a]
                for c in range(a):
                    rest -= inner[a, c] * solved[pattern, c, b]
                solved[pattern, a, b] = rest / inner[a, a]
                weight = math.sqrt(counts[pattern]) * solved[pattern, a, b]
                add_scaled(rows[pattern * size + a], cross[(pattern * size + b) * n_columns :], weight)
    return solved, rows, log_determinant


@step
def _apply(matrix: np.ndarray, vector: np.ndarray, n_rows: int) -> np.ndarray:
    """A flattened matrix times a vector."""
    out = np.empty(n_rows)
    for row in range(n_rows):
        out[row] = dot(vector, matrix[row * vector.size :])
    return out


@step
def _first_effects(
    packed: Any, solved: Any, sums: Any, by_second: Any, noise: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Given the second factor's effects: the first's, and Z1' of the residuals from both."""
    size, pattern_of = solved.shape[1], integers(packed, PATTERN)
    grams = reals(packed, Z1_Z1).reshape(solved.shape)
    effects, residuals = np.zeros(sums.size), np.empty(sums.size)
    for level in range(pattern_of.size):
        pattern, at = pattern_of[level], level * size
        for a in range(size):
            residuals[at + a] = sums[at + a] - by_second[pattern * size + a]
        for a in range(size):
            standard = noise[at + a] if noise.size else 0.0
            for b in range(size):
                standard += solved[pattern, a, b] * residuals[at + b]
            for b in range(size):
                effects[at + b] += solved[pattern, a, b] * standard
        for a in range(size):
            for b in range(size):
                residuals[at + a] -= grams[pattern, a, b] * effects[at + b]
    return effects, residuals


@step
def _first_information(packed: Any, solved: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """The sum over the first factor's levels of Z1' V^-1 Z1."""
    counts, size = reals(packed, PATTERN_COUNT), solved.shape[1]
    grams = reals(packed, Z1_Z1).reshape(solved.shape)
    work = np.empty((3, size, size))
    total = np.zeros((size, size))
    left, middle, product = work[0], work[1], work[2]
    for pattern in range(counts.size):
        # With N = I - Z1'Z1 K, this is N (Z1'Z1 - M N'), where M holds the products of the whitened rows.
        _multiply(solved[pattern], solved[pattern], product, True, False)
        _multiply(grams[pattern], product, left, False, False)
        for a in range(size):
            for b in range(size):
                left[a, b] = (a == b) - left[a, b]
                middle[a, b] = dot(whitened[pattern * size + a], whitened[pattern * size + b])
        _multiply(middle, left, product, False, True)
        for a in range(size):
            for b in range(size):
                for c in range(size):
                    total[a, b] += counts[pattern] * left[a, c] * (grams[pattern, c, b] - product[c, b])
    return total


@step
def _leverages(
    packed: Any, solved: np.ndarray, whitened: np.ndarray, unit: np.ndarray, out: np.ndarray
) -> None:
    """The diagonal of I - V^-1."""
    k1, k2 = solved.shape[1], integers(packed, SIZES)[5]
    codes = integers(packed, CODES)
    z = reals(packed, Z)
    pattern_of = integers(packed, PATTERN)
    for trial in range(out.size):
        own = z[trial * (k1 + k2) :]
        row = np.zeros(unit.shape[1])
        out[trial] = 0.0
        for a in range(k2):
            add_scaled(row, unit[codes[2 * trial + 1] * k2 + a], own[k1 + a])
        for a in range(k1):
            pattern = pattern_of[codes[2 * trial]]
            standard = dot(solved[pattern, a], own)
            out[trial] += standard * standard
            for b in range(k1):
                add_scaled(row, whitened[pattern * k1 + b], -standard * solved[pattern, a, b])
        out[trial] += dot(row, row)


@loop
def _credit_covariance(
    packed: Any, factor: int, residuals: Any, information: Any, values: Any, gradient: Any
) -> float:
    """Write the gradient of one factor's SDs and correlations, and return the sum of SD times gradient."""
    sizes = integers(packed, SIZES)
    pairs = integers(packed, PAIRS)
    size = information.shape[0]
    sigma, first = values[sizes[1]], integers(packed, FIRST_SD)[factor]
    sd, d_sd = values[sizes[1] + 1 + first :], gradient[sizes[1] + 1 + first :]
    for a in range(size):
        for b in range(size):
            outer = 0.0
            for at in range(0, residuals.size, size):
                outer += residuals[at + a] * residuals[at + b]
            information[a, b] = (outer / sigma**2 - information[a, b]) / sigma**2
        d_sd[a] = information[a, a] * sd[a]
    for n in range(pairs.size // 2):
        a, b, at = pairs[2 * n] - first, pairs[2 * n + 1] - first, sizes[1] + 1 + sizes[3] + sizes[5] + n
        if 0 <= a < size:
            gradient[at] = information[a, b] * sd[a] * sd[b]
            d_sd[a] += information[a, b] * values[at] * sd[b]
            d_sd[b] += information[a, b] * values[at] * sd[a]
    return dot(sd[:size], d_sd)


@Density
def mixed(parameters: Any, derivatives: Any, packed: Any, report: Any) -> float:
    """Parameters: coefficients, sigma, SDs, correlations.

    A report has the number of leverages wanted; noise for each factor's effects, which becomes a posterior
    draw (or the mean, for zero noise); and then room for the leverages.
    """
    sizes = integers(packed, SIZES)
    pairs = integers(packed, PAIRS)
    routines = integers(packed, ROUTINES)
    n, p, n1, k1, n2, k2 = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]
    m, length = n2 * k2, p + 1 + k1 + k2 + pairs.size // 2
    values = numba.carray(parameters, length, np.float64)
    gradient = numba.carray(derivatives, length, np.float64)
    reported = 0 if is_null(report) else 1 + n1 * k1 + m + int(numba.carray(report, 1, np.float64)[0])
    out = numba.carray(report, reported, np.float64)[1:]
    sigma, sd, corr = values[p], values[p + 1 : p + 1 + k1 + k2], values[p + 1 + k1 + k2 :]
    # Beyond this ratio, rounding in the residual sum of squares can pass for a high density.
    if not 1e6 * sigma > math.sqrt(dot(sd, sd)):
        return -math.inf
    first_root = _covariance_root(sd, corr, pairs, integers(packed, FIRST_SD)[0], k1, sigma)
    root = _covariance_root(sd, corr, pairs, integers(packed, FIRST_SD)[1], k2, sigma)
    to_residual = np.ones(p + 1)
    for a in range(p):
        to_residual[a] = reals(packed, LEAST_SQUARES)[a] - values[a]
    solved, rows, log_determinant = _eliminate_first(packed, first_root, m)
    cross = reals(packed, Z1_Z2)
    n_rows = rows.shape[0]
    sums = _apply(reals(packed, Z1_W), to_residual, n1 * k1)

    # The rows to whiten: C, H, Z2' of the residuals from the first factor, and for a report the identity.
    whitened = np.zeros((n_rows + m + 1 + (m if out.size else 0), m))
    gram = np.zeros((m, m))
    flat, remaining = whitened.reshape(whitened.size), whitened[n_rows + m]
    for row in range(m):
        add_scaled(gram[row, row - row % k2 : row - row % k2 + k2], reals(packed, Z2_Z2)[row * k2 :], 1.0)
        if out.size:
            whitened[n_rows + m + 1 + row, row] = 1.0
    subtract_gram(routines, gram, rows)
    add_scaled(flat[: n_rows * m], cross, 1.0)
    add_scaled(flat[n_rows * m : (n_rows + m) * m], gram.reshape(m * m), 1.0)
    second_residuals = _apply(reals(packed, Z2_W), to_residual, m)
    by_pattern = np.zeros(n_rows)
    alone = _first_effects(packed, solved, sums, by_pattern, out[:0])[0]
    for level in range(n1):
        for a in range(k1):
            by_pattern[integers(packed, PATTERN)[level] * k1 + a] += alone[level * k1 + a]
    for row in range(n_rows):
        add_scaled(second_residuals, cross[row * m :], -by_pattern[row])
    add_scaled(remaining, second_residuals, 1.0)
    _times_root(flat, root)
    lower = np.zeros((m, m))
    for row in range(m):
        lower[row, row] = 1.0
        for a in range(row % k2, k2):
            add_scaled(lower[row, : row + 1], whitened[n_rows + row - row % k2 + a], root[a, row % k2])
    if not factor_and_solve(routines, lower, whitened):
        return -math.inf

    fitted = _apply(reals(packed, W_W), to_residual, p + 1)
    squares = (dot(fitted, to_residual) - dot(sums, alone) - dot(remaining, remaining)) / sigma**2
    if out.size:
        add_scaled(remaining, out[n1 * k1 :], sigma)
    second = np.zeros(m)
    for row in range(m - 1, -1, -1):
        log_determinant += 2 * log(lower[row, row])
        standard = remaining[row] / lower[row, row]
        add_scaled(remaining[:row], lower[row], -standard)
        for a in range(row % k2, k2):
            second[row - row % k2 + a] += root[a, row % k2] * standard
    for at in range(min(out.size, n1 * k1)):
        out[at] *= sigma
    first, first_residuals = _first_effects(
        packed, solved, sums, _apply(cross, second, n_rows), out[: n1 * k1]
    )
    if out.size:
        for at in range(n1 * k1 + m):
            out[at] = first[at] if at < n1 * k1 else second[at - n1 * k1]
        _leverages(packed, solved, whitened, whitened[n_rows + m + 1 :], out[n1 * k1 + m :])

    information = np.zeros((k2, k2))
    for row in range(m):
        add_scaled(fitted, reals(packed, Z2_W)[row * (p + 1) :], -second[row])
        second_residuals[row] -= dot(second, gram[row])
        for b in range(k2):
            other = row - row % k2 + b
            information[row % k2, b] += gram[row, other] - dot(
                whitened[n_rows + row], whitened[n_rows + other]
            )
    for row in range(n1 * k1):
        add_scaled(fitted, reals(packed, Z1_W)[row * (p + 1) :], -first[row])
    add_scaled(gradient[:p], fitted, 1 / sigma**2)
    spread = _credit_covariance(
        packed, 0, first_residuals, _first_information(packed, solved, whitened), values, gradient
    )
    spread += _credit_covariance(packed, 1, second_residuals, information, values, gradient)
    # Scaling sigma and every SD together scales V, which gives sigma's gradient from the others'.
    gradient[p] = (squares - n - spread) / sigma
    return reals(packed, LOG_JACOBIAN)[0] - 0.5 * (
        n * (LOG_2PI + 2 * math.log(sigma)) + log_determinant + squares
    )
