"""Persons' posteriors over any number of scales, by importance sampling.

Each scale's likelihood is replaced by the Gaussian that leaves the posterior the same mean and variance
(expectation propagation). The joint Gaussian that results is close enough to need few points.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

_ROUNDS = 3
# The proposal is this much wider than the Gaussian, to cover skewed tails.
_INFLATION = 1.12
_POINTS = 512


class Weighted(NamedTuple):
    points: np.ndarray  # persons, points, scales
    weights: np.ndarray  # persons, points; summing to 1
    log_likelihood: np.ndarray


@functools.cache
def even_normals(scales: int) -> np.ndarray:
    """A fixed, even set of standard normal points, with exactly their mean and covariance."""
    half = special.ndtri(scipy.stats.qmc.Sobol(scales, rng=0).random(_POINTS // 2))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.concatenate([half, -half])[None]


def _gaussian(
    nodes: np.ndarray, curves: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of each person's approximate posterior."""
    added, pull, prior_pull = np.zeros(mean.shape), np.zeros(mean.shape), np.matvec(precision, mean)
    for turn in range(_ROUNDS + 1):
        covariance = np.linalg.inv(precision + added[..., None] * np.eye(len(nodes)))
        centre, variance = np.matvec(covariance, prior_pull + pull), np.einsum("ndd->nd", covariance)
        if turn == _ROUNDS:
            break
        others, others_pull = 1 / variance - added, centre / variance - pull
        weights = special.softmax(
            curves + nodes * (others_pull[..., None] - 0.5 * others[..., None] * nodes), -1
        )
        first = (weights * nodes).sum(-1)
        spread = np.maximum((weights * nodes**2).sum(-1) - first**2, 0.1 * (nodes[:, 1] - nodes[:, 0]) ** 2)
        added = np.maximum(1 / spread - others, 0)
        pull = first * (others + added) - others_pull
    return centre, covariance


def _interpolated(nodes: np.ndarray, curves: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The sum over scales of a cubic through the four nodes about each point."""
    place = (points - nodes[:, 0]) / (nodes[:, 1] - nodes[:, 0])
    place = np.clip(place, 0, nodes.shape[1] - 1).transpose(0, 2, 1)
    before = np.clip(place.astype(np.int64), 1, nodes.shape[1] - 3)
    a, b, c, d = (np.take_along_axis(curves, before + step, -1) for step in (-1, 0, 1, 2))
    t = place - before
    return (b + t * (c - b + (t - 1) * ((c - 2 * b + a) / 2 + (t + 1) * (d - a + 3 * (b - c)) / 6))).sum(1)


def weigh_points(
    nodes: np.ndarray, curves: np.ndarray, mean: np.ndarray, covariance: np.ndarray, normals: np.ndarray
) -> Weighted:
    """Weighted points of each person's posterior.

    Parameters
    ----------
    nodes, curves
        Each scale's nodes, and there each person's log likelihood, of shape (persons, scales, nodes).
    mean, covariance
        Each person's prior mean, and the covariance that they share.
    normals
        Standard normal points, of shape (1 or persons, points, scales).
    """
    precision = np.linalg.inv(covariance)
    centre, spread = _gaussian(nodes, curves, mean, precision)
    root = _INFLATION * np.linalg.cholesky(spread)
    points = centre[:, None] + normals @ root.mT
    deviations = points - mean[:, None]
    logs = 0.5 * ((normals**2).sum(-1) - (deviations @ precision * deviations).sum(-1))
    logs += _interpolated(nodes, curves, points)
    total = special.logsumexp(logs, 1)
    volume = np.linalg.slogdet(root)[1] - 0.5 * np.linalg.slogdet(covariance)[1] - np.log(normals.shape[1])
    return Weighted(points, np.exp(logs - total[:, None]), total + volume)
