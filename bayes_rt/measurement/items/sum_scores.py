"""The distribution of a sum score."""

from collections.abc import Iterable

import numpy as np

from .bank import ItemBank


def sum_probabilities(items: Iterable[np.ndarray]) -> np.ndarray:
    """P(sum = s) from each item's probabilities, all of shape (draws, scores, points): Lord and Wingersky."""
    so_far = np.ones((1, 1, 1))
    for p in items:
        size, length = p.shape[1], so_far.shape[1]
        longer = np.zeros((len(p), length + size - 1, p.shape[2]))
        for score in range(size):
            longer[:, score : score + length] += so_far * p[:, score, None]
        so_far = longer
    return so_far


def score_distribution(bank: ItemBank, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The probability of each sum score, of shape (draws, scores), for `theta` of shape (draws, points)."""
    result = np.empty((bank.n_draws, bank.starts[-1] + 1))
    for chunk in bank.chunks(theta.shape[1] * (1 + len(bank.items) // 4)):
        part = bank.at(chunk)
        given = sum_probabilities(part.probabilities(item, theta[chunk]) for item in range(len(bank.items)))
        result[chunk] = np.einsum("dsn,dn->ds", given, weights[chunk])
    return result
