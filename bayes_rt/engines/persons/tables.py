"""The table of every category's log probability at every node, and the gradient that flows back."""

import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import inline, integers, loop, reals, step, view
from ...backend.lanes import LANES, add_to, empty_lanes, load, repeated, store
from ...backend.vector_math import add_scaled, fill
from ...parts.tests.logistic_steps import fill_log_probabilities, pull_back
from . import layout as at
from .layout import part


@step
def tabulate(values: np.ndarray, packed: Address, nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A row for each category of the wanted items, and last the sum of the adjacent items' category 0.

    `nodes` has a row of abilities and, for Bi-HM, a row of general factors.
    """
    slope = part(values, packed, at.DISCRIMINATION)
    intercepts = part(values, packed, at.INTERCEPT)
    step_start = integers(packed, at.STEP_START)
    graded = integers(packed, at.GRADED)
    table = empty_lanes(intercepts.size + slope.size + 1, nodes.shape[1])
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
def no_weights(packed: Address, table: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Room for the posterior weight on a table's rows. Only the rows that can get any are set to 0."""
    step_start = integers(packed, at.STEP_START)
    graded = integers(packed, at.GRADED)
    weights = empty_lanes(table.shape[0], table.shape[1])
    fill(weights[-1], 0.0)
    for j in range(wanted.size):
        if wanted[j]:
            for row in range(step_start[j] + j, (step_start[j + 1] if graded[j] else step_start[j]) + j + 1):
                fill(weights[row], 0.0)
    return weights


@step
def with_joined_rows(packed: Address, table: np.ndarray) -> np.ndarray:
    """A table's rows for single scores, followed by those for blocks of items."""
    pairs, step_start = integers(packed, at.JOINED_ROWS), integers(packed, at.STEP_START)
    first = step_start[-1] + step_start.size
    longer = empty_lanes(first + pairs.size // 2, table.shape[1])
    for row in range(first - 1):
        for q in range(0, table.shape[1], LANES):
            store(longer, (row, q), load(table, (row, q)))
    fill(longer[first - 1], 0.0)
    for n in range(0, pairs.size, 2):
        for q in range(0, table.shape[1], LANES):
            store(longer, (first + n // 2, q), load(longer, (pairs[n], q)) + load(longer, (pairs[n + 1], q)))
    return longer


@loop
def split_joined_rows(packed: Address, longer: np.ndarray, weights: np.ndarray) -> None:
    """Hand the weight on each block's row down to the rows of its scores, and add those to `weights`."""
    pairs = integers(packed, at.JOINED_ROWS)
    first = len(longer) - pairs.size // 2
    for n in range(pairs.size - 1, -1, -1):
        for q in range(0, longer.shape[1], LANES):
            add_to(longer, (pairs[n], q), load(longer, (first + n // 2, q)))
    for row in range(first - 1):
        add_scaled(weights[row], longer[row], 1.0)


@view
def _pattern_rows(packed: Address, pattern: int) -> tuple[np.ndarray, np.ndarray]:
    start = integers(packed, at.PATTERN_CELL_START)
    first, last = start[pattern], start[pattern + 1]
    return integers(packed, at.CELL)[first:last], reals(packed, at.CELL_SIGN)[first:last]


@inline
def pattern_curve(packed: Address, pattern: int, table: np.ndarray, first: int, curve: np.ndarray) -> None:
    """A pattern's log likelihood, without its linear terms, at the nodes from `first` on."""
    rows, signs = _pattern_rows(packed, pattern)
    # On curves this short a loop for each row would cost several times its work, so the rows run innermost.
    for q in range(0, curve.size, LANES):
        even = odd = repeated(0.0)
        for n in range(1, rows.size, 2):
            even += signs[n - 1] * load(table, (rows[n - 1], first + q))
            odd += signs[n] * load(table, (rows[n], first + q))
        if rows.size % 2:
            even += signs[-1] * load(table, (rows[-1], first + q))
        store(curve, q, even + odd)


@inline
def add_counts(packed: Address, pattern: int, mass: np.ndarray, first: int, weights: np.ndarray) -> None:
    """Add the posterior mass of a pattern's persons to the weights of its table rows."""
    rows, signs = _pattern_rows(packed, pattern)
    for q in range(0, mass.size, LANES):
        part_of_mass = load(mass, q)
        for n in range(rows.size):
            add_to(weights, (rows[n], first + q), signs[n] * part_of_mass)


@step
def pull_table(
    values: np.ndarray,
    packed: Address,
    nodes: np.ndarray,
    wanted: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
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
            rows, counts = table[first + j : last + j + 1], weights[first + j : last + j + 1]
            pull_back(
                rows, counts, intercepts[first:last], graded[j] > 0, d_intercepts[first:last], d_x, scratch
            )
            for axis in range(nodes.shape[0]):
                factor, total = nodes[axis], 0.0
                for q in range(d_x.size):
                    total += d_x[q] * factor[q]
                part(gradient, packed, at.GENERAL_SCORE_LOADING if axis else at.DISCRIMINATION)[j] += total
