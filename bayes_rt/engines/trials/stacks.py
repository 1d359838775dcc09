"""Algebra of many small matrices at once. A stack is (rows, columns, matrices), so its loops vectorise."""

import math

import numpy as np

from ...backend.kernels import inline, loop, step
from ...backend.vector_math import fill, log


@inline
def _add_product(target: np.ndarray, left: np.ndarray, right: np.ndarray, sign: float) -> None:
    for n in range(target.size):
        target[n] += sign * left[n] * right[n]


@loop
def _multiply(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, flip_left: bool, flip_right: bool
) -> None:
    for a in range(out.shape[0]):
        for b in range(out.shape[1]):
            for c in range(left.shape[0]):
                first, second = (
                    left[c, a] if flip_left else left[a, c],
                    right[b, c] if flip_right else right[c, b],
                )
                _add_product(out[a, b], first, second, 1.0)


@step
def product(left: np.ndarray, right: np.ndarray, transposed: int) -> np.ndarray:
    """Square matrices times others. `transposed` is 0, or which of the two to transpose first: 1 or 2."""
    out = np.zeros(right.shape)
    _multiply(left, right, out, transposed == 1, transposed == 2)
    return out


@step
def repeated(matrix: np.ndarray, size: int, count: int) -> np.ndarray:
    """A stack of copies of a matrix's leading block."""
    out = np.empty((size, size, count))
    for a in range(size):
        for b in range(size):
            fill(out[a, b], matrix[a, b])
    return out


@loop
def cholesky(stack: np.ndarray) -> float:
    """Replace each matrix by its lower factor. The sum of their log determinants, or NaN if one has none."""
    total = 0.0
    for a in range(stack.shape[0]):
        for b in range(a + 1):
            rest, pivot = stack[a, b], stack[b, b]
            for c in range(b):
                _add_product(rest, stack[a, c], stack[b, c], -1.0)
            if a == b:
                for n in range(rest.size):
                    total += log(rest[n]) if 0 < rest[n] < math.inf else math.nan
                    rest[n] = math.sqrt(rest[n])
            else:
                for n in range(rest.size):
                    rest[n] /= pivot[n]
                fill(stack[b, a], 0.0)
    return total


@step
def inverse(lower: np.ndarray) -> np.ndarray:
    """Of lower triangular matrices."""
    out = np.zeros(lower.shape)
    for a in range(lower.shape[0]):
        fill(out[a, a], 1.0)
        for b in range(a + 1):
            rest, pivot = out[a, b], lower[a, a]
            for c in range(b, a):
                _add_product(rest, lower[a, c], out[c, b], -1.0)
            for n in range(rest.size):
                rest[n] /= pivot[n]
    return out
