"""Where the nodes of a grid go.

The trapezoid rule errs by about 2 exp(-2 pi^2 s^2 / h^2) on a posterior with SD s at spacing h, and by
about exp(-2 pi^2 / (a h)) on a logistic curve of slope a. So h follows the largest precision that any
person's posterior can have, with a term for the steepest item.
"""

import math

import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import inline, integers, loop, reals, step
from ...backend.lanes import LANES
from ...backend.vector_math import exp
from ...parts.tests.logistic_steps import fill_log_probabilities
from . import layout as at
from .layout import part

VECTOR = 4
# What a kernel's attempt on a grid comes to.
DONE, TOO_NARROW, TOO_FINE = range(3)
# Nodes whose log weight is this far below a person's largest carry less than 1e-9 of the integral.
NEGLIGIBLE = 20.0
# Nodes this far below may be left out, at an error under 1e-7.
FADED = 16.0
# A coarse pass over every eighth node finds where a person's weight lies.
STRIDE = LANES
MAX_NODES = 20_000


@inline
def spacing_for(values: np.ndarray, packed: Address, precision: float, in_sds: float) -> float:
    """A spacing of at most `in_sds` posterior SDs.

    It moves in steps, so that between them the gradient is that of one fixed rule.
    """
    wanted = in_sds / (math.sqrt(precision) * part(values, packed, at.RESOLUTION)[0])
    return math.exp(np.floor(math.log(wanted) * 16) / 16)


@step
def lay_nodes(low: float, high: float, spacing: float, multiple: int) -> np.ndarray:
    """Whole multiples of the spacing that cover a range, or none if that would take too many.

    Their number is a multiple of `multiple`, since each leftover turn of a loop costs as much as a vector.
    """
    # Much further from zero, neighbouring nodes would round to one number.
    if not (0 <= (high - low) / spacing < MAX_NODES and abs(low) / spacing < 1e12):
        return np.empty(0)
    first = np.floor(low / spacing)
    needed = int(np.ceil(high / spacing) - first) + 1
    nodes = np.empty(-(-needed // multiple) * multiple)
    first -= (nodes.size - needed) // 2
    for q in range(nodes.size):
        nodes[q] = (first + q) * spacing
    return nodes


@loop
def column_range(persons: np.ndarray, column: int) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for row in range(persons.shape[0]):
        low = min(low, persons[row, column])
        high = max(high, persons[row, column])
    return low, high


@step
def _largest_variance(intercepts: np.ndarray) -> float:
    """The largest variance of an adjacent-category item's score, sought at and between its steps."""
    top = intercepts.size
    x, log_p = np.zeros(2 * top), np.empty((top + 1, 2 * top))
    for h in range(top):
        x[h] = -intercepts[h]
        x[top] -= intercepts[h] / top
        if h:
            x[top + h] = -0.5 * (intercepts[h] + intercepts[h - 1])
    fill_log_probabilities(x, intercepts, False, log_p)
    largest = 0.25
    for n in range(x.size):
        mean = square = 0.0
        for k in range(1, top + 1):
            p = exp(log_p[k, n])
            mean, square = mean + k * p, square + k * k * p
        largest = max(largest, square - mean * mean)
    return largest


@step
def score_precision(values: np.ndarray, packed: Address, group: int, field: int) -> float:
    """A bound on what any person's scores add to the precision of the factor with these loadings."""
    loadings = part(values, packed, field)
    intercepts = part(values, packed, at.INTERCEPT)
    step_start = integers(packed, at.STEP_START)
    graded = integers(packed, at.GRADED)
    pairs, total_row = integers(packed, at.JOINED_ROWS), intercepts.size + loadings.size
    curvature = np.zeros(total_row + 1 + pairs.size // 2)
    steepest = 0.0
    for j in range(loadings.size):
        first, top, square = step_start[j] + j, step_start[j + 1] - step_start[j], loadings[j] * loadings[j]
        variance = 0.25
        if graded[j]:
            for k in range(top + 1):
                curvature[first + k] = square * (0.5 if 0 < k < top else 0.25)
        else:
            if top > 1:
                variance = _largest_variance(intercepts[step_start[j] : step_start[j + 1]])
            curvature[first] = square * variance
            curvature[total_row] += square * variance
        steepest = max(steepest, square * variance)
    for n in range(pairs.size):
        curvature[total_row + 1 + n // 2] += curvature[pairs[n]]
    patterns = integers(packed, at.GROUP_PATTERN_START)
    cell_start = integers(packed, at.PATTERN_CELL_START)
    cells = integers(packed, at.CELL)
    signs = reals(packed, at.CELL_SIGN)
    largest = 0.0
    for pattern in range(patterns[group], patterns[group + 1]):
        total = 0.0
        for place in range(cell_start[pattern], cell_start[pattern + 1]):
            total += signs[place] * curvature[cells[place]]
        largest = max(largest, total)
    # An item's squared slope is four times its largest curvature, and `largest` may hold one of the four.
    return max(largest + steepest, 0.5 * largest + 3.5 * steepest)
