"""Means, SDs and quantiles of distributions known by their first four moments."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri

from ...data.patterns import first_of_each, row_codes

# In SDs. A narrower bend suits steep items and a wider one flat items; the quantiles differ by hundredths.
_BEND_WIDTH = 2.2
# Flatter shapes are on their way to two modes. There the bent normal stands only if it agrees this well, in
# SDs, with the density of greatest entropy.
_LEAST_BENT_KURTOSIS, _SAME_QUANTILE = 2.65, 0.02
_NODES = np.linspace(-7, 7, 141)
# The density of greatest entropy is the standard normal times exp(a polynomial of degree four).
_POWERS = _NODES ** np.arange(1, 5)[:, None]
_PRODUCTS = (_POWERS[:, None] * _POWERS).reshape(16, -1)
_ROWS_AT_ONCE = 5000


def describe(raw: np.ndarray, shares: Sequence[float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, SD and quantiles, of shape (rows, shares), from raw moments of shape (rows, 4).

    The quantiles are those of a transformed normal with these moments. Shapes beyond its reach, such as two
    modes, get the density of greatest entropy within seven SDs.

    Examples
    --------
    >>> describe(np.array([[0.0, 1.0, 0.0, 3.0]]), [0.975])[2].round(2).tolist()
    [[1.96]]
    """
    mean, second, third, fourth = raw.T
    sd = np.sqrt(second - mean**2)
    skew = (third - mean * (3 * second - 2 * mean**2)) / sd**3
    kurtosis = (fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))) / sd**4
    # Shapes this close share their standard quantiles to 0.001, and a large test has few distinct ones.
    shapes = np.column_stack([skew, kurtosis]).round(3)
    codes = row_codes(shapes)
    distinct = shapes[first_of_each(codes)]
    parts = np.split(distinct, range(_ROWS_AT_ONCE, len(distinct), _ROWS_AT_ONCE))
    standard = np.concatenate([_standard_quantiles(part, np.array(shares)) for part in parts])
    return mean, sd, mean[:, None] + sd[:, None] * standard[codes]


def _standard_quantiles(shapes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    quantiles, fits = _bent_normal_quantiles(shapes, shares)
    if (rest := np.flatnonzero(~fits | (shapes[:, 1] < _LEAST_BENT_KURTOSIS))).size:
        better = grid_quantiles(_NODES, _greatest_entropy(shapes[rest]), np.arange(len(rest)), shares)
        matters = ~fits[rest] | (np.abs(better - quantiles[rest]).max(1) > _SAME_QUANTILE)
        quantiles[rest[matters]] = better[matters]
    return quantiles


def _bent(z: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """For each row of `bends`, a function of z that joins two slopes smoothly and stretches the tails."""
    return z + (bends[:, :1] + bends[:, 1:] * z) * np.sqrt(_BEND_WIDTH**2 + z * z)


def _bent_normal_quantiles(shapes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard quantiles of a bent normal with each row's shape, and whether a rising bend has that shape.

    A perfect scorer's posterior has one tail from the items and one from the prior, and so has this family.
    """
    z, weights = hermegauss(24)
    weights /= weights.sum()

    def shape_of(bends: np.ndarray) -> np.ndarray:
        y = _bent(z, bends)
        y -= (y @ weights)[:, None]
        square = y * y
        variance = square @ weights
        return np.column_stack([(square * y) @ weights / variance**1.5, square**2 @ weights / variance**2])

    bends = np.zeros((len(shapes), 2))
    for _ in range(12):
        reached = shape_of(bends)
        slopes = np.stack([(shape_of(bends + 1e-6 * unit) - reached) / 1e-6 for unit in np.eye(2)], axis=-1)
        step = np.linalg.solve(slopes, (shapes - reached)[..., None])[..., 0]
        bends = np.clip(bends + np.clip(step, -0.2, 0.2), (-2, -0.2), (2, 2))
    y, points = _bent(z, bends), ndtri(shares)
    mean = (y @ weights)[:, None]
    rising = (np.diff(_bent(np.linspace(-1, 1, 17) * np.abs(points).max(initial=2.5), bends)) > 0).all(1)
    quantiles = (_bent(points, bends) - mean) / np.sqrt((y - mean) ** 2 @ weights)[:, None]
    return quantiles, rising & (np.abs(shape_of(bends) - shapes).max(1) < 1e-3)


def _greatest_entropy(shapes: np.ndarray) -> np.ndarray:
    """Weights on the nodes with mean 0, variance 1 and each row's skewness and kurtosis."""
    target = np.column_stack([np.zeros(len(shapes)), np.ones(len(shapes)), shapes])

    def weigh(coefficients: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = coefficients @ _POWERS - 0.5 * _NODES**2
        top = logs.max(1)
        weights = np.exp(np.maximum(logs - top[:, None], -500))
        total = weights.sum(1)
        return weights / total[:, None], top + np.log(total) - (coefficients * target[rows]).sum(1)

    # Newton's method on the convex dual, with a step that shrinks where it fails and grows where it works.
    rows = np.arange(len(shapes))
    coefficients = np.zeros((len(shapes), 4))
    length = np.ones(len(shapes))
    weights, dual = weigh(coefficients, rows)
    for _ in range(500):
        reached = weights[rows] @ _POWERS.T
        unsettled = np.abs(reached - target[rows]).max(1) > 1e-4
        rows, reached = rows[unsettled], reached[unsettled]
        if not rows.size:
            break
        curvature = (weights[rows] @ _PRODUCTS.T).reshape(-1, 4, 4) - reached[:, None] * reached[..., None]
        step = np.linalg.solve(curvature, (target[rows] - reached)[..., None])[..., 0]
        trial = coefficients[rows] + length[rows, None] * step
        new_weights, new_dual = weigh(trial, rows)
        better = new_dual < dual[rows]
        moved = rows[better]
        coefficients[moved] = trial[better]
        weights[moved] = new_weights[better]
        dual[moved] = new_dual[better]
        length[rows] = np.where(better, np.minimum(2 * length[rows], 1), length[rows] / 4)
    return weights


def grid_quantiles(
    nodes: np.ndarray, weights: np.ndarray, rows: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Quantiles of smooth densities, given as rows of weights on evenly spaced nodes.

    `rows` picks a density for each row of the result, and `shares` has the shape (n,) or (len(rows), n).
    """
    # The distribution function at the cells' ends, with the midpoint rule's first correction.
    below = np.clip(weights[:, :-1].cumsum(1) + np.diff(weights) / 24, 1e-12, 1 - 1e-12)
    size, rows = below.shape[1], rows[:, None]
    # Offsets by row let one search serve all rows.
    place = np.searchsorted((below + np.arange(len(below))[:, None]).ravel(), shares + rows)
    cell = np.clip(place - rows * size, 1, size - 1)
    # On the probit scale the distribution function is nearly straight.
    low, high = ndtri(below[rows, cell - 1]), ndtri(below[rows, cell])
    within = np.clip((ndtri(shares) - low) / np.maximum(high - low, 1e-12), 0, 1)
    return nodes[cell] + (nodes[1] - nodes[0]) * (within - 0.5)
