"""Persons with censored times, whose speed has no closed form and gets a grid of its own.

A censored time adds log Phi((intensity - loading speed + general loading general - log limit) / sd).
The table of these has one layer in the HM, and one for each node of the general factor in Bi-HM.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiling import inline, integers, loop, reals, step, view
from ..vector_math import add_scaled, exp, fill, log, log_normal_cdf
from . import layout as at
from . import persons as col
from .grids import NEGLIGIBLE, VECTOR, column_range, lay_nodes, spacing_for
from .layout import part
from .persons import pick, take_moments, weigh, without_speed

_SPACING_IN_SDS = 1.1
_REACH_IN_SDS = 7.0
_MAX_TABLE = 30_000_000
_MAX_TILT_STEPS, _LOG_RANGE = 20, 250.0
# Rows of a grid's scratch space, and of its notes on the outer nodes.
_CURVE, _MASS, _BASE = range(3)
_FIRST, _LAST, _SCALE, _MEAN = range(4)


class SpeedGrid(NamedTuple):
    nodes: np.ndarray
    table: np.ndarray  # layer, item, node
    slopes: np.ndarray  # of log Phi
    weights: np.ndarray
    tilts: np.ndarray  # HM: what moving some outer nodes up or down multiplies a speed's weight by
    joint: np.ndarray  # one person's weights, outer node by speed node
    notes: np.ndarray
    scratch: np.ndarray


@view
def censored_items(packed: Any, first_row: int, last_row: int) -> np.ndarray:
    start = integers(packed, at.ROW_CENSORED_START)
    return integers(packed, at.CENSORED_ITEM)[start[first_row] : start[last_row]]


@inline
def _argument(values: np.ndarray, packed: Any, item: int, outer: float) -> tuple[float, float]:
    """Phi's argument at speed 0, and its slope in speed."""
    general, sd = part(values, packed, at.GENERAL_TIME_LOADING), part(values, packed, at.TIME_SD)[item]
    mean = part(values, packed, at.TIME_INTENSITY)[item] + (general[item] * outer if general.size else 0.0)
    return (mean - reals(packed, at.LOG_LIMIT)[0]) / sd, -part(values, packed, at.SPEED_LOADING)[item] / sd


@step
def speed_grid(
    values: np.ndarray, packed: Any, persons: Any, group: int, outer: Any, widen: float
) -> SpeedGrid:
    """The grid for a group. It has no nodes if no time is censored, or if it would be too large."""
    first, last = col.group_rows(packed, group)
    items, n_items = censored_items(packed, first, last), part(values, packed, at.TIME_SD).size
    layers = outer.size if part(values, packed, at.GENERAL_TIME_LOADING).size else 1
    nodes = np.empty(0)
    if items.size:
        low, high = column_range(persons[first:last], col.PRIOR_SPEED)
        reach = widen * _REACH_IN_SDS * part(values, packed, at.SPEED_SD)[0]
        sharpest = column_range(persons[first:last], col.SHARPEST_SPEED)[1]
        # Censoring draws speed down, so the range reaches further that way.
        nodes = lay_nodes(
            low - 1.2 * reach, high + reach, spacing_for(values, packed, sharpest, _SPACING_IN_SDS), VECTOR
        )
        if nodes.size * (layers * n_items + outer.size) > _MAX_TABLE:
            nodes = np.empty(0)
    shape = (layers, n_items, nodes.size)
    table, slopes, seen = np.empty(shape), np.zeros(shape), np.zeros(n_items)
    for j in items:
        if not seen[j]:
            seen[j] = 1
            for layer in range(layers):
                start, slope = _argument(values, packed, j, outer[layer])
                for s in range(nodes.size):
                    table[layer, j, s], slopes[layer, j, s] = log_normal_cdf(start + slope * nodes[s])
    joint, notes = np.empty((outer.size, nodes.size)), np.empty((4, outer.size))
    # In the HM only the prior ties speed to ability, so the tie is the same for all persons.
    steps, tie = 0, -persons[first, col.CROSS] * (outer[1] - outer[0])
    if layers == 1 and nodes.size:
        steps = int(min(_MAX_TILT_STEPS, _LOG_RANGE / (abs(tie) * max(-nodes[0], nodes[-1]) + 1e-9)))
    tilts = np.empty((2 * steps + 1, nodes.size))
    for row in range(2 * steps + 1):
        for s in range(nodes.size):
            tilts[row, s] = exp(tie * (row - steps) * nodes[s])
    return SpeedGrid(nodes, table, slopes, np.zeros(shape), tilts, joint, notes, np.empty((3, nodes.size)))


@loop
def _integrate_speed(nodes: Any, curve: Any, linear: float, precision: float, out: Any) -> tuple[Any, ...]:
    """Weigh the speed nodes that matter at one outer node: their range, log scale, sum and mean."""
    # The curve only falls with speed, so the Gaussian part bounds the range from above.
    upper = (linear / precision + math.sqrt(2 * NEGLIGIBLE / precision) - nodes[0]) / (nodes[1] - nodes[0])
    last = int(min(max(upper, 0.0), nodes.size - 1))
    first, top = last, -math.inf
    while True:
        value = curve[first] + nodes[first] * (linear - 0.5 * precision * nodes[first])
        top = max(top, value)
        if value < top - NEGLIGIBLE or first == 0:
            break
        first = max(first - 3, 0)
    first = max(last + 1 - (last - first + VECTOR) // VECTOR * VECTOR, 0)
    x, weights = nodes[first : last + 1], out[first : last + 1]
    weigh(x, curve[first:], linear, precision, top, weights)
    total = moment = 0.0
    for s in range(x.size):
        total, moment = total + weights[s], moment + weights[s] * x[s]
    return first, last + 1, top, total, moment / total


@inline
def _tilt_speed(nodes: Any, base: Any, tilt: Any, window: Any, shift: float, out: Any) -> tuple[Any, ...]:
    """The same from the weights at another outer node, whose window can move by at most `shift` nodes."""
    first = max(int(window[0] + min(shift - 1, 0.0)), 0)
    last = min(
        first + (int(window[1] + max(shift + 1, 0.0)) - first + VECTOR - 1) // VECTOR * VECTOR, nodes.size
    )
    x, own, factor, weights = nodes[first:last], base[first:], tilt[first:], out[first:]
    total = moment = 0.0
    for s in range(x.size):
        weights[s] = own[s] * factor[s]
        total, moment = total + weights[s], moment + weights[s] * x[s]
    return first, last, window[2], total, moment / total


@loop
def settle_censored(
    person: Any, outer: int, items: Any, nodes: Any, curve: Any, grid: SpeedGrid, mass: Any, drawing: bool
) -> int:
    """Integrate one person over the outer nodes, where `curve` is the scores' log weight, and over speed.

    Writes the person's likelihood and moments, and the outer posterior to `mass`. Returns the outer node
    drawn, or -1 if the speed grid is too narrow.
    """
    speeds, joint, notes, layered = grid.nodes, grid.joint, grid.notes, grid.table.shape[0] > 1
    censoring, speed_mass, base = grid.scratch[_CURVE], grid.scratch[_MASS], grid.scratch[_BASE]
    spacing, speed_spacing = nodes[1] - nodes[0], speeds[1] - speeds[0]
    steps, window = grid.tilts.shape[0] // 2, (0, 0, 0.0)
    linear, precision = without_speed(person)
    start, best = 0, -math.inf
    for q in range(nodes.size):
        value = curve[q] + nodes[q] * (linear - 0.5 * precision * nodes[q])
        if value > best:
            start, best = q, value
    # The posterior is log-concave, so a walk each way from a likely node may stop where it has faded.
    q, direction, best, low, high = start, 1, -math.inf, start, start
    while q >= 0:
        if layered or q == start:
            fill(censoring, 0.0)
            for j in items:
                add_scaled(censoring, grid.table[q if layered else 0, j], 1.0)
        x = nodes[q]
        on_speed = person[col.SPEED_LINEAR] - person[col.CROSS] * x
        if 0 < abs(q - start) <= steps:
            shift = -person[col.CROSS] * (x - nodes[start]) / (person[col.SPEED_PRECISION] * speed_spacing)
            found = _tilt_speed(speeds, base, grid.tilts[steps + q - start], window, shift, joint[q])
        else:
            found = _integrate_speed(speeds, censoring, on_speed, person[col.SPEED_PRECISION], joint[q])
        first, last, top, total, mean = found
        if q == start and steps:
            window = (first, last, top)
            weigh(speeds, censoring, on_speed, person[col.SPEED_PRECISION], top, base)
        top += curve[q] + x * (person[col.OUTER_LINEAR] - 0.5 * person[col.OUTER_PRECISION] * x)
        notes[_FIRST, q], notes[_LAST, q], notes[_SCALE, q], notes[_MEAN, q] = first, last, top, mean
        mass[q], value = total, top + log(total)
        best, low, high = max(best, value), min(low, q), max(high, q)
        faded = not value > best - 0.8 * NEGLIGIBLE
        if direction < 0 and faded:
            break
        if direction > 0 and (faded or q == nodes.size - 1):
            q, direction = start, -1
        q += direction

    fill(mass[:low], 0.0)
    fill(mass[high + 1 :], 0.0)
    for q in range(low, high + 1):
        notes[_SCALE, q] = exp(notes[_SCALE, q] - best)
        mass[q] *= notes[_SCALE, q]
    total = take_moments(nodes[low : high + 1], mass[low:], person[outer:])
    person[col.LOG_LIKELIHOOD] = person[col.CONSTANT] + best + log(total * spacing * speed_spacing)
    person[col.CROSS_MOMENT] = 0.0
    fill(speed_mass, 0.0)
    for q in range(low, high + 1):
        first, last, scale = int(notes[_FIRST, q]), int(notes[_LAST, q]), notes[_SCALE, q] / total
        mass[q] /= total
        person[col.CROSS_MOMENT] += mass[q] * nodes[q] * notes[_MEAN, q]
        add_scaled(speed_mass[first:last], joint[q, first:], scale)
        if layered:
            for j in items:
                add_scaled(grid.weights[q, j, first:last], joint[q, first:], scale)
    if not layered:
        for j in items:
            add_scaled(grid.weights[0, j], speed_mass, 1.0)
    take_moments(speeds, speed_mass, person[col.SPEED :])
    if speed_mass[0] + speed_mass[-1] > 1e-8:
        return -1
    if drawing:
        start, place = pick(mass[: high + 1], person[outer + col.DRAW])
        person[outer + col.DRAW] = nodes[start] + place * spacing
        first, last = int(notes[_FIRST, start]), int(notes[_LAST, start])
        share = person[col.SPEED + col.DRAW] * mass[start] * total / notes[_SCALE, start]
        s, place = pick(joint[start, first:last], share)
        person[col.SPEED + col.DRAW] = speeds[first + s] + place * speed_spacing
    return start


@loop
def pull_censoring(
    values: np.ndarray, packed: Any, outer: Any, grid: SpeedGrid, gradient: np.ndarray
) -> None:
    """Add the gradient of the censored times."""
    speeds, d_general = grid.nodes, part(gradient, packed, at.GENERAL_TIME_LOADING)
    for layer in range(grid.table.shape[0]):
        for j in range(grid.table.shape[1]):
            weights, slopes, total, by_speed = grid.weights[layer, j], grid.slopes[layer, j], 0.0, 0.0
            for s in range(speeds.size):
                total += weights[s] * slopes[s]
                by_speed += weights[s] * slopes[s] * speeds[s]
            start, slope = _argument(values, packed, j, outer[layer])
            sd = part(values, packed, at.TIME_SD)[j]
            part(gradient, packed, at.TIME_INTENSITY)[j] += total / sd
            part(gradient, packed, at.SPEED_LOADING)[j] -= by_speed / sd
            part(gradient, packed, at.TIME_SD)[j] -= (start * total + slope * by_speed) / sd
            if d_general.size:
                d_general[j] += total * outer[layer] / sd
