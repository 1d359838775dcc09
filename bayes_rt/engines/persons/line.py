"""The integral over ability, from a table of log probabilities that is computed here or given."""

import math
from typing import NamedTuple

import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import inline, integers, loop, reals, step
from ...backend.lanes import (
    LANES,
    add_to,
    at_least,
    empty_lanes,
    largest,
    load,
    repeated,
    store,
    total,
    where_negative,
    whole_lanes,
    zero_lanes,
)
from ...backend.vector_math import add_scaled, exp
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
from .moments import draw_uncensored, summarise_uncensored, take_moments, without_speed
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


class Scratch(NamedTuple):
    """Room for one pattern's and one person's numbers. The coarse nodes are padded to whole lanes."""

    coarse_table: np.ndarray
    coarse: (
        np.ndarray
    )  # rows of the nodes, their places among the fine ones, a pattern's curve and a person's
    fine: np.ndarray  # rows of a pattern's curve, its persons' summed posteriors and one person's
    windows: np.ndarray  # by person: the first and last fine node that matter, and the top log weight


_NODE, _PLACE, _COARSE_CURVE, _LOG_WEIGHT = range(4)
_CURVE, _MASS, _POSTERIOR = range(3)


@step
def _scratch(nodes: np.ndarray, table: np.ndarray, n_persons: int) -> Scratch:
    size = whole_lanes(nodes.size // STRIDE + 1)
    coarse_table, coarse = empty_lanes(table.shape[0], size), empty_lanes(4, size)
    for q in range(size):
        node = min(q * STRIDE, nodes.size - 1)
        coarse[_NODE, q], coarse[_PLACE, q] = nodes[node], min(q * STRIDE, nodes.size)
        for cell in range(table.shape[0]):
            coarse_table[cell, q] = table[cell, node]
    return Scratch(coarse_table, coarse, empty_lanes(3, nodes.size), np.empty((n_persons, 3)))


@inline
def _find_window(person: np.ndarray, coarse: np.ndarray, n_nodes: int, window: np.ndarray) -> bool:
    """The window reaches one coarse node past the outermost that matter. False if the grid ends before."""
    linear, precision = without_speed(person)
    peak = lowest = highest = repeated(-math.inf)
    for q in range(0, coarse.shape[1], LANES):
        x = load(coarse, (_NODE, q))
        value = load(coarse, (_COARSE_CURVE, q)) + x * (linear - 0.5 * precision * x)
        store(coarse, (_LOG_WEIGHT, q), value)
        peak = at_least(peak, value)
    top = largest(peak)
    for q in range(0, coarse.shape[1], LANES):
        spare, place = load(coarse, (_LOG_WEIGHT, q)) - (top - NEGLIGIBLE), load(coarse, (_PLACE, q))
        lowest = at_least(lowest, where_negative(spare, -math.inf, 0.0 - place))
        highest = at_least(highest, where_negative(spare, -math.inf, place))
    # Even where all is NaN, the window must lie inside the grid.
    window[0] = min(max(-largest(lowest) - STRIDE, 0), n_nodes - STRIDE)
    window[1] = max(min(largest(highest) + STRIDE, n_nodes), window[0] + STRIDE)
    window[2] = top
    return max(coarse[_LOG_WEIGHT, 0], coarse[_LOG_WEIGHT, coarse.shape[1] - 1]) < top - FADED


@inline
def _weigh_window(person: np.ndarray, nodes: np.ndarray, fine: np.ndarray, window: np.ndarray) -> float:
    """Write a person's weights and the two moments that the gradient needs, and return the weights' sum."""
    linear, precision = without_speed(person)
    summed = first = second = repeated(0.0)
    for q in range(int(window[0]), int(window[1]), LANES):
        x = load(nodes, q)
        weights = exp(load(fine, (_CURVE, q)) + x * (linear - 0.5 * precision * x) - window[2])
        store(fine, (_POSTERIOR, q), weights)
        summed, first, second = summed + weights, first + weights * x, second + weights * x * x
    mass = total(summed)
    person[col.ABILITY], person[col.ABILITY + 1] = total(first) / mass, total(second) / mass
    person[col.ABILITY + 2] = person[col.ABILITY + 3] = 0.0
    return mass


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
    gradient: np.ndarray,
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
        table, weights = given[1:], zero_lanes(given.shape[0] - 1, n_given)
    else:
        table = tabulate(values, packed, nodes.reshape((1, nodes.size)), every_item)
        weights = no_weights(packed, table, every_item)
    joined = integers(packed, at.JOINED_ROWS).size > 0
    rows = with_joined_rows(packed, table) if joined else table
    on_rows = zero_lanes(rows.shape[0], nodes.size) if joined else weights
    scratch = _scratch(nodes, rows, persons.shape[0])
    outcome = _integrate_rows(
        packed, persons, group, nodes, rows, speeds, on_rows, scratch, drawing, n_given > 0
    )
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


@loop
def _integrate_rows(
    packed: Address,
    persons: np.ndarray,
    group: int,
    nodes: np.ndarray,
    table: np.ndarray,
    speeds: SpeedGrid,
    weights: np.ndarray,
    scratch: Scratch,
    drawing: bool,
    given: bool,
) -> int:
    """Write each person's likelihood and moments, and add the expected counts to `weights`.

    Given nodes cannot be widened here. While sampling, a person beyond them counts with what they cover.
    """
    beyond, spacing = TOO_FINE if given else TOO_NARROW, nodes[1] - nodes[0]
    strict = drawing or not given
    coarse_table, coarse, fine, windows = scratch
    curve, mass, posterior = fine[_CURVE], fine[_MASS], fine[_POSTERIOR]
    patterns = integers(packed, at.GROUP_PATTERN_START)
    pattern_rows = integers(packed, at.PATTERN_ROW_START)
    counts = reals(packed, at.WEIGHT)
    for pattern in range(patterns[group], integers(packed, at.GROUP_HIDDEN_START)[group]):
        pattern_curve(packed, pattern, coarse_table, 0, coarse[_COARSE_CURVE])
        start, stop = nodes.size, 0
        for row in range(pattern_rows[pattern], pattern_rows[pattern + 1]):
            if censored_items(packed, row, row + 1).size:
                start, stop = 0, nodes.size
            elif _find_window(persons[row], coarse, nodes.size, windows[row]) or not strict:
                start = min(start, int(windows[row, 0]))
                stop = max(stop, int(windows[row, 1]))
            else:
                return beyond
        pattern_curve(packed, pattern, table, start, curve[start:stop])
        for q in range(start, stop, LANES):
            store(mass, q, 0.0)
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
            first, last = int(windows[row, 0]), int(windows[row, 1])
            summed = _weigh_window(person, nodes, fine, windows[row])
            if drawing:
                take_moments(nodes[first:last], posterior[first:], person[col.ABILITY :])
                draw_uncensored(person, col.ABILITY, nodes[first:last], posterior[first:last], summed)
            summarise_uncensored(person, col.ABILITY, summed * spacing, windows[row, 2])
            for q in range(first, last, LANES):
                add_to(mass, q, load(posterior, q) * (counts[row] / summed))
        add_counts(packed, pattern, mass[start:stop], start, weights)
    return DONE
