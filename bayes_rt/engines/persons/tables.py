"""The table of every category's log probability at every node, and the gradient that flows back."""

from typing import Any

import numpy as np

from ...backend.kernels import integers, loop, reals, step
from ...backend.vector_math import add_scaled, fill
from . import layout as at
from .item_response import fill_log_probabilities, pull_back
from .layout import part


@step
def tabulate(values: np.ndarray, packed: Any, nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A row for each category of the wanted items, and last the sum of the adjacent items' category 0.

    `nodes` has a row of abilities and, for Bi-HM, a row of general factors.
    """
    slope = part(values, packed, at.DISCRIMINATION)
    intercepts = part(values, packed, at.INTERCEPT)
    step_start = integers(packed, at.STEP_START)
    graded = integers(packed, at.GRADED)
    table = np.empty((intercepts.size + slope.size + 1, nodes.shape[1]))
    x = np.empty(nodes.shape[1])
    fill(table[-1], 0.0)
    for j in range(slope.size):
        if wanted[j]:
            fill(x, 0.0)
            add_scaled(x, nodes[0], slope[j])
            if nodes.shape[0] > 1:
                add_scaled(x, nodes[1], part(values, packed, at.GENERAL_SCORE_LOADING)[j])
            first, last = step_start[j], step_start[j + 1]
            fill_log_probabilities(x, intercepts[first:last], graded[j] > 0, table[first + j : last + j + 1])
            if not graded[j]:
                add_scaled(table[-1], table[first + j], 1.0)
    return table


@step
def no_weights(packed: Any, table: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Room for the posterior weight on a table's rows. Only the rows that can get any are set to 0."""
    step_start = integers(packed, at.STEP_START)
    graded = integers(packed, at.GRADED)
    weights = np.empty(table.shape)
    fill(weights[-1], 0.0)
    for j in range(wanted.size):
        if wanted[j]:
            for row in range(step_start[j] + j, (step_start[j + 1] if graded[j] else step_start[j]) + j + 1):
                fill(weights[row], 0.0)
    return weights


@loop
def pattern_curve(packed: Any, pattern: int, table: np.ndarray, first: int, curve: np.ndarray) -> None:
    """A pattern's log likelihood, without its linear terms, at the nodes from `first` on."""
    start = integers(packed, at.PATTERN_CELL_START)
    cells = integers(packed, at.CELL)[start[pattern] :]
    signs = reals(packed, at.CELL_SIGN)[start[pattern] :]
    count = start[pattern + 1] - start[pattern]
    fill(curve, 0.0)
    # Four rows a pass: on short curves the start of a loop costs as much as its work.
    for n in range(0, count - 3, 4):
        a, b = table[cells[n], first:], table[cells[n + 1], first:]
        c, d = table[cells[n + 2], first:], table[cells[n + 3], first:]
        sign_a, sign_b, sign_c, sign_d = signs[n], signs[n + 1], signs[n + 2], signs[n + 3]
        for q in range(curve.size):
            curve[q] += sign_a * a[q] + sign_b * b[q] + sign_c * c[q] + sign_d * d[q]
    for n in range(count - count % 4, count):
        add_scaled(curve, table[cells[n], first:], signs[n])


@loop
def credit_pattern(packed: Any, pattern: int, mass: np.ndarray, first: int, weights: np.ndarray) -> None:
    """Add the posterior mass of a pattern's persons to the weights of its table rows."""
    start = integers(packed, at.PATTERN_CELL_START)
    cells = integers(packed, at.CELL)
    signs = reals(packed, at.CELL_SIGN)
    for place in range(start[pattern], start[pattern + 1]):
        add_scaled(weights[cells[place], first : first + mass.size], mass, signs[place])


@step
def pull_table(
    values: np.ndarray, packed: Any, nodes: Any, wanted: Any, table: Any, weights: Any, gradient: np.ndarray
) -> None:
    """Add the gradient of sum(weights * table)."""
    intercepts = part(values, packed, at.INTERCEPT)
    d_intercepts = part(gradient, packed, at.INTERCEPT)
    step_start = integers(packed, at.STEP_START)
    graded = integers(packed, at.GRADED)
    d_x, scratch = np.empty(nodes.shape[1]), np.empty(nodes.shape[1])
    for j in range(wanted.size):
        if wanted[j]:
            first, last = step_start[j], step_start[j + 1]
            if not graded[j]:
                add_scaled(weights[first + j], weights[-1], 1.0)
            rows, own = table[first + j : last + j + 1], weights[first + j : last + j + 1]
            pull_back(
                rows, own, intercepts[first:last], graded[j] > 0, d_intercepts[first:last], d_x, scratch
            )
            for axis in range(nodes.shape[0]):
                factor, total = nodes[axis], 0.0
                for q in range(d_x.size):
                    total += d_x[q] * factor[q]
                part(gradient, packed, at.GENERAL_SCORE_LOADING if axis else at.DISCRIMINATION)[j] += total
