"""The integral over ability, from a table of log probabilities that is computed here or given."""

import math
from typing import Any

import numpy as np

from ...backend.kernels import Address, integers, loop, reals, step
from ...backend.vector_math import add_scaled, fill
from . import layout as at
from . import moments as col
from .censoring import SpeedGrid, censored_items, integrate_censored, pull_censoring, speed_grid
from .grids import (
    DONE,
    FADED,
    NEGLIGIBLE,
    STRIDE,
    TOO_FINE,
    TOO_NARROW,
    column_range,
    lay_nodes,
    score_precision,
    spacing_for,
)
from .layout import part
from .moments import summarise_uncensored, weigh, without_speed
from .tables import (
    add_counts,
    no_weights,
    pattern_curve,
    pull_table,
    split_joined_rows,
    tabulate,
    with_joined_rows,
)

# At the sharpest posterior possible this errs by 2e-7, and real posteriors are wider.
_SPACING_IN_SDS = 1.1
_REACH_IN_SDS = 7.0


@loop
def _find_window(person: np.ndarray, nodes: np.ndarray, curve: np.ndarray, values: Any, window: Any) -> bool:
    """Write the first and last fine node that matter, and the top log weight, from the coarse nodes.

    Nothing matters beyond the outermost coarse nodes that do. False if the grid ends before that.
    """
    linear, precision = without_speed(person)
    top = -math.inf
    for q in range(nodes.size):
        values[q] = curve[q] + nodes[q] * (linear - 0.5 * precision * nodes[q])
        top = values[q] if values[q] > top else top
    low, high = 0, nodes.size - 1
    while low < high - 1 and values[low + 1] < top - NEGLIGIBLE:
        low += 1
    while high > low + 1 and values[high - 1] < top - NEGLIGIBLE:
        high -= 1
    window[0], window[1], window[2] = low * STRIDE, high * STRIDE, top
    return max(values[low], values[high]) < top - FADED


@step
def lay_line(
    values: np.ndarray, packed: Address, members: np.ndarray, group: int, widen: float
) -> np.ndarray:
    precision = column_range(members, col.SHARPEST_OUTER)[1]
    precision += score_precision(values, packed, group, at.DISCRIMINATION)
    low, high = column_range(members, col.PRIOR_ABILITY)
    reach = widen * _REACH_IN_SDS * part(values, packed, at.ABILITY_SD)[group]
    spacing = spacing_for(values, packed, precision, _SPACING_IN_SDS)
    return lay_nodes(low - reach, high + reach, spacing, STRIDE)


@step
def integrate_line(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    group: int,
    widen: float,
    gradient: Any,
    drawing: bool,
) -> int:
    """Integrate a group's persons, and add the gradient of their tabled probabilities."""
    first_row, last_row = col.group_rows(packed, group)
    members = persons[first_row:last_row]
    n_given = int(part(values, packed, at.N_GIVEN_NODES)[0])
    given = at.given_table(values, packed, n_given)
    nodes = given[0] if n_given else lay_line(values, packed, members, group, widen)
    if not nodes.size:
        return TOO_FINE
    # A prior narrower than the spacing would be falsely high wherever a node met its peak.
    if n_given and (nodes[1] - nodes[0]) ** 2 * column_range(members, col.SHARPEST_OUTER)[1] > 4:
        return TOO_FINE
    speeds = speed_grid(values, packed, persons, group, nodes, widen)
    if censored_items(packed, first_row, last_row).size and not speeds.nodes.size:
        return TOO_FINE

    every_item = np.ones(part(values, packed, at.DISCRIMINATION).size)
    if n_given:
        table, weights = given[1:], np.zeros((given.shape[0] - 1, n_given))
    else:
        table = tabulate(values, packed, nodes.reshape((1, nodes.size)), every_item)
        weights = no_weights(packed, table, every_item)
    joined = integers(packed, at.JOINED_ROWS).size > 0
    rows = with_joined_rows(packed, table) if joined else table
    on_rows = np.zeros(rows.shape) if joined else weights
    outcome = _integrate_rows(packed, persons, group, nodes, rows, speeds, on_rows, drawing, n_given > 0)
    if outcome != DONE:
        return outcome
    if joined:
        split_joined_rows(packed, on_rows, weights)
    if n_given:
        counts = at.given_table(gradient, packed, n_given)
        for row in range(weights.shape[0]):
            add_scaled(counts[row + 1], weights[row], 1.0)
    else:
        pull_table(values, packed, nodes.reshape((1, nodes.size)), every_item, table, weights, gradient)
    if speeds.nodes.size:
        pull_censoring(values, packed, nodes, speeds, gradient)
    return DONE


@step
def _integrate_rows(
    packed: Address,
    persons: np.ndarray,
    group: int,
    nodes: np.ndarray,
    table: np.ndarray,
    speeds: SpeedGrid,
    weights: np.ndarray,
    drawing: bool,
    given: bool,
) -> int:
    """Write each person's likelihood and moments, and add the expected counts to `weights`.

    Given nodes cannot be widened here. While sampling, a person beyond them counts with what they cover.
    """
    beyond, spacing = TOO_FINE if given else TOO_NARROW, nodes[1] - nodes[0]
    strict = drawing or not given
    n_coarse = nodes.size // STRIDE + 1
    # Padded to whole vectors; the padding is summed but never read.
    coarse_table = np.zeros((table.shape[0], -(-n_coarse // STRIDE) * STRIDE))
    coarse = np.empty((3, n_coarse + STRIDE))
    coarse_nodes, coarse_curve = coarse[0, :n_coarse], coarse[1, : coarse_table.shape[1]]
    for q in range(n_coarse):
        node = min(q * STRIDE, nodes.size - 1)
        coarse_nodes[q] = nodes[node]
        for cell in range(table.shape[0]):
            coarse_table[cell, q] = table[cell, node]
    curve = np.empty(nodes.size)
    mass = np.empty(nodes.size)
    posterior = np.empty(nodes.size)
    windows = np.empty((persons.shape[0], 3))

    patterns = integers(packed, at.GROUP_PATTERN_START)
    pattern_rows = integers(packed, at.PATTERN_ROW_START)
    counts = reals(packed, at.WEIGHT)
    for pattern in range(patterns[group], integers(packed, at.GROUP_HIDDEN_START)[group]):
        pattern_curve(packed, pattern, coarse_table, 0, coarse_curve)
        start, stop = nodes.size, 0
        for row in range(pattern_rows[pattern], pattern_rows[pattern + 1]):
            if censored_items(packed, row, row + 1).size:
                start, stop = 0, nodes.size
            elif (
                _find_window(persons[row], coarse_nodes, coarse_curve, coarse[2], windows[row]) or not strict
            ):
                start = min(start, int(windows[row, 0]))
                stop = max(stop, int(windows[row, 1]))
            else:
                return beyond
        pattern_curve(packed, pattern, table, start, curve[start:stop])
        fill(mass[start:stop], 0.0)
        for row in range(pattern_rows[pattern], pattern_rows[pattern + 1]):
            person, items = persons[row], censored_items(packed, row, row + 1)
            if items.size:
                drawn = integrate_censored(
                    person, col.ABILITY, items, nodes, curve, speeds, posterior, drawing
                )
                if drawn < 0:
                    return TOO_NARROW
                if strict and posterior[0] + posterior[-1] > 1e-8:
                    return beyond
                add_scaled(mass, posterior, 1.0)
                continue
            first = int(windows[row, 0])
            last = int(windows[row, 1])
            top = windows[row, 2]
            linear, precision = without_speed(person)
            weigh(nodes[first:last], curve[first:], linear, precision, top, posterior)
            total, _ = summarise_uncensored(
                person, col.ABILITY, nodes[first:last], posterior[: last - first], spacing, drawing
            )
            person[col.LOG_LIKELIHOOD] += top
            add_scaled(mass[first:last], posterior, counts[row] / total)
        add_counts(packed, pattern, mass[start:stop], start, weights)
    return DONE
