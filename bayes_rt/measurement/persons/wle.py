"""Warm's weighted likelihood estimate of ability."""

import numpy as np
from numpy.polynomial import polynomial

from ..items.bank import ItemBank
from .answers import Scoring
from .patterns import chosen, compact, largest_information, merge

# The nodes, counted from the one before a root, through which a polynomial is laid.
_STENCIL = np.arange(-2, 4)
_TO_COEFFICIENTS = np.linalg.inv(np.vander(_STENCIL, increasing=True))
# Below this share of its largest value, a test's information is lost in rounding.
_NO_INFORMATION = 1e-14


def weighted_likelihood(scoring: Scoring) -> tuple[np.ndarray, np.ndarray]:
    """Each person's WLE and its standard error, NaN without answers.

    It solves ``d log L / d theta + J / (2 I) = 0``, with I the information and J the sum of P' P'' / P over
    the categories of the answered items. Of several roots, it is the one of highest weighted likelihood.
    """
    bank, estimates = scoring.bank, []
    largest = largest_information(bank)
    nodes = search_nodes(bank, largest)
    slopes, information, bend = (
        np.concatenate(parts)
        for parts in zip(*(_curves(bank, j, nodes) for j in range(len(largest))), strict=True)
    )
    for block in scoring.blocks(len(nodes)):
        first, rows = merge(bank, block.data.scores)
        scores = block.data.scores[first]
        answered = compact(scores >= 0)
        total = answered @ information
        usable = total > _NO_INFORMATION * (answered @ largest)[:, None]
        total[~usable] = 1.0
        rise = chosen(bank, scores) @ slopes + usable * (answered @ bend) / (2 * total)
        estimates.append(best_root(nodes, rise, total, usable)[:, rows])
    estimate, error = np.concatenate(estimates, axis=1)
    return estimate, error


def search_nodes(bank: ItemBank, largest: np.ndarray) -> np.ndarray:
    """Abilities that are close together among the steep items, and thin out towards the farthest root."""
    difficulty, weights = bank.difficulty[0], largest[bank.step_items]
    scale = 0.5 / np.sqrt(largest.max())
    centre = np.average(difficulty, weights=weights)
    core = 3 * np.sqrt(np.average((difficulty - centre) ** 2, weights=weights)) + 4 * scale
    margin = (np.log(len(difficulty)) + 6) / bank.discrimination[0, bank.step_items]
    step = 0.3 * scale / core
    low, high = np.arcsinh(
        (np.array([(difficulty - margin).min(), (difficulty + margin).max()]) - centre) / core
    )
    return centre + core * np.sinh(np.arange(low - 3 * step, high + 4 * step, step))


def _curves(bank: ItemBank, item: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slopes of an item's log probabilities, its information I and Warm's J."""
    p, slopes = (values[0] for values in bank.probabilities_and_slopes(item, nodes))
    step = 1e-4 / bank.discrimination[0, item]
    change = (bank.information(item, nodes + step) - bank.information(item, nodes - step)) / (2 * step)
    # The derivative of I is 2 J minus the third moment of the slopes.
    squares = p * slopes**2
    return slopes, squares.sum(0)[None], (change + (squares * slopes).sum(0)) / 2


def best_root(nodes: np.ndarray, rise: np.ndarray, information: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """For each row, where the integral of `rise` peaks, and the standard error there."""
    height = ((rise[:, :-1] + rise[:, 1:]) * np.diff(nodes)).cumsum(1)
    peaks = (rise[:, :-1] > 0) & (rise[:, 1:] <= 0) & usable[:, :-1] & usable[:, 1:]
    before = np.where(peaks, height, -np.inf)[:, 2:-2].argmax(1) + 2
    found = np.flatnonzero(peaks[np.arange(len(rise)), before])
    near = found, before[found] + _STENCIL[:, None]
    curve = _TO_COEFFICIENTS @ rise[near]
    low = np.zeros(len(found))
    high = np.ones(len(found))
    for _ in range(30):
        middle = (low + high) / 2
        rising = polynomial.polyval(middle, curve, tensor=False) > 0
        low = np.where(rising, middle, low)
        high = np.where(rising, high, middle)
    result = np.full((2, len(rise)), np.nan)
    result[0, found] = polynomial.polyval(low, _TO_COEFFICIENTS @ nodes[near[1]], tensor=False)
    log_information = polynomial.polyval(low, _TO_COEFFICIENTS @ np.log(information[near]), tensor=False)
    result[1, found] = np.exp(-0.5 * log_information)
    return result
