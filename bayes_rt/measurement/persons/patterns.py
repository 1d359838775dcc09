"""Answers as matrices, so that a sum over a person's items is a product with a table of curves."""

from typing import Any

import numpy as np
from scipy import sparse

from ...data.patterns import first_of_each, row_codes, starts
from ...parts.tests.response_functions import LogisticSteps
from ..items.bank import ItemBank

# Below this share of non-zero cells, a sparse product beats BLAS.
_SPARSE_SHARE = 0.08


def compact(matrix: np.ndarray) -> Any:
    """The matrix in the form, dense or sparse, that multiplies faster."""
    is_sparse = np.count_nonzero(matrix) < _SPARSE_SHARE * matrix.size
    return (sparse.csr_array(matrix) if is_sparse else matrix).astype(float, copy=False)


def category_starts(bank: ItemBank) -> np.ndarray:
    """Where each item's categories start in a table with a row for each item and category."""
    return starts(bank.n_categories)


def chosen(bank: ItemBank, scores: np.ndarray) -> Any:
    """Persons by categories of all items: 1 for the category given, and 0 elsewhere."""
    owner = np.repeat(np.arange(len(bank.items)), bank.n_categories)
    return compact(scores[:, owner] == (np.arange(len(owner)) - category_starts(bank)[owner]).astype(np.int8))


def merge(bank: ItemBank, scores: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge persons whose likelihoods of ability are proportional, and who agree in `others`.

    Returns the first person of each row, and each person's row. Of items with logistic, adjacent-category
    steps, only the weighted sum score matters.
    """
    summed = np.array([isinstance(function, LogisticSteps) for function in bank.functions]) & ~bank.cumulative
    # Rounding joins sums that differ only by the order of their terms.
    totals = (np.maximum(scores, 0) @ (summed * bank.discrimination[0])).round(10)
    rows = row_codes(np.packbits(scores >= 0, axis=1), scores[:, ~summed], totals, *others)
    return first_of_each(rows), rows


def largest_information(bank: ItemBank) -> np.ndarray:
    """About the most information that each item gives at any ability: the most at and between its steps."""
    largest, difficulty = bank.discrimination[0] ** 2 / 4, bank.difficulty[0]
    for item in np.flatnonzero(bank.n_categories > 2).tolist():
        steps = difficulty[bank.steps(item)]
        points = np.append(steps, np.linspace(steps.min(), steps.max(), 8 * len(steps) + 1))
        largest[item] = max(largest[item], bank.information(item, points).max())
    return largest


def score_moments(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, variance and fourth central moment of a score, from probabilities (categories, points)."""
    scores = np.arange(len(probabilities), dtype=float)
    mean = scores @ probabilities
    squares = (scores[:, None] - mean) ** 2
    weighted = probabilities * squares
    return mean, weighted.sum(0), (weighted * squares).sum(0)
