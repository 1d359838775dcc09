"""The covariance of functions of ability under each person's posterior, in a few numbers a function."""

import numpy as np

from ..persons.score_posteriors import Grid


def covariance_factors(grid: Grid, weights: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Factors, of shape (n, rows, curves), whose products summed over n are the curves' covariances.

    `weights` has a posterior in each row, and `curves` a smooth function of the nodes in each. The factors
    are the curves' coefficients on polynomials that are orthonormal under the row's posterior, which takes a
    few numbers for each curve where the covariance itself would take one for each pair.
    """
    together = weights.mean(0)
    x, y = grid.ability - together @ grid.ability, grid.general
    x /= np.sqrt(together @ x**2)
    basis = np.array([x, y, x * x, x * y, y * y] if y.any() else [x, x**2, x**3, x**4])
    size = len(basis)
    means = weights @ basis.T
    curve_means = weights @ curves.T
    gram = (weights @ (basis[:, None] * basis).reshape(size**2, -1).T).reshape(-1, size, size)
    values, vectors = np.linalg.eigh(gram - means[:, None] * means[..., None])
    # A narrow posterior cannot tell the high powers from the low ones, and does not need them.
    floor = 1e-12 * np.trace(gram, axis1=1, axis2=2)[:, None]
    scale = np.where(values > floor, np.maximum(values, floor) ** -0.5, 0)
    moved = np.stack(
        [weights @ (curves * f).T - means[:, [n]] * curve_means for n, f in enumerate(basis)], axis=1
    )
    return np.moveaxis((vectors * scale[:, None]).mT @ moved, 1, 0)
