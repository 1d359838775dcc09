"""Persons with censored times, whose speed has no closed form and gets a grid of its own.

A censored time adds log Phi((intensity - loading speed + general loading general - log limit) / sd).
The table of these has one layer in the HM, and one for each node of the general factor in Bi-HM. It is
filled only where some person has weight.

These terms are concave, so their tangent plane bounds them from above. With the plane in their place a
person's integrand is Gaussian in speed, which tells the few nodes that can matter.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import inline, integers, loop, reals, step, view
from ...backend.vector_math import add_scaled, exp, fill, log, log_normal_cdf
from . import layout as at
from . import moments as col
from .grids import FADED, VECTOR, column_range, lay_nodes, spacing_for
from .layout import part
from .moments import pick, take_moments

_SPACING_IN_SDS = 1.1
_REACH_IN_SDS = 7.0
# At the usual resolution. Only the few cells that get filled take memory.
_MAX_TABLE = 60_000_000
# The tangent is moved until its bound peaks this near the integrand's own value.
_CLOSE_GAP, _MAX_TURNS = 0.7, 25
# A wider gap could overflow the weights.
_WIDEST_GAP = 500.0

# Phi's argument is _START + _BY_OUTER outer + _BY_SPEED speed.
_START, _BY_OUTER, _BY_SPEED = range(3)


class SpeedGrid(NamedTuple):
    nodes: np.ndarray
    arguments: np.ndarray  # by item
    table: np.ndarray  # item, layer, node
    slopes: np.ndarray  # of log Phi
    weights: np.ndarray
    filled: np.ndarray  # item, layer: the range of nodes at which those three hold values
    joint: np.ndarray  # one person's weights: for each outer node, a run of speed nodes
    firsts: np.ndarray  # for each outer node, where its run starts
    scratch: np.ndarray


@view
def censored_items(packed: Address, first_row: int, last_row: int) -> np.ndarray:
    start = integers(packed, at.ROW_CENSORED_START)
    return integers(packed, at.CENSORED_ITEM)[start[first_row] : start[last_row]]


@step
def speed_grid(
    values: np.ndarray, packed: Address, persons: np.ndarray, group: int, outer: np.ndarray, widen: float
) -> SpeedGrid:
    """The grid for a group. It has no nodes if no time is censored, or if it would be too large."""
    first, last = col.group_rows(packed, group)
    general = part(values, packed, at.GENERAL_TIME_LOADING)
    sd = part(values, packed, at.TIME_SD)
    n_items = sd.size if censored_items(packed, first, last).size else 0
    layers, nodes = outer.size if general.size else 1, np.empty(0)
    if n_items:
        low, high = column_range(persons[first:last], col.PRIOR_SPEED)
        reach = widen * _REACH_IN_SDS * part(values, packed, at.SPEED_SD)[0]
        sharpest = column_range(persons[first:last], col.SHARPEST_SPEED)[1]
        spacing = spacing_for(values, packed, sharpest, _SPACING_IN_SDS)
        # Censoring draws speed down, so the range reaches further that way.
        nodes = lay_nodes(low - 1.2 * reach, high + reach, spacing, VECTOR)
        cells = nodes.size * (layers * n_items + outer.size)
        if cells > _MAX_TABLE * part(values, packed, at.RESOLUTION)[0] ** 2:
            nodes = np.empty(0)
    arguments = np.empty((n_items, 3))
    shape = (n_items, layers, nodes.size)
    for j in range(n_items):
        start = part(values, packed, at.TIME_INTENSITY)[j] - reals(packed, at.LOG_LIMIT)[j]
        arguments[j, _START] = start / sd[j]
        arguments[j, _BY_OUTER] = general[j] / sd[j] if general.size else 0.0
        arguments[j, _BY_SPEED] = -part(values, packed, at.SPEED_LOADING)[j] / sd[j]
    return SpeedGrid(
        nodes,
        arguments,
        np.empty(shape),
        np.empty(shape),
        np.empty(shape),
        np.zeros((n_items, layers, 2), np.int64),
        np.empty(outer.size * nodes.size),
        np.empty(outer.size, np.int64),
        np.empty((2, nodes.size)),
    )


@loop
def _extend_table(grid: SpeedGrid, item: int, layer: int, outer: float, first: int, last: int) -> None:
    filled, argument = grid.filled[item, layer], grid.arguments[item]
    low, high = (filled[0], filled[1]) if filled[1] else (first, first)
    start = argument[_START] + argument[_BY_OUTER] * outer
    table, slopes, weights = grid.table[item, layer], grid.slopes[item, layer], grid.weights[item, layer]
    for begin, end in ((first, low), (high, last)):
        for s in range(begin, end):
            table[s], slopes[s] = log_normal_cdf(start + argument[_BY_SPEED] * grid.nodes[s])
            weights[s] = 0.0
    filled[0], filled[1] = min(first, low), max(last, high)


@inline
def _add_censoring(
    grid: SpeedGrid, items: np.ndarray, layer: int, outer: float, first: int, out: np.ndarray
) -> None:
    """Add the items' terms at the speed nodes from `first` on."""
    for j in items:
        if first < grid.filled[j, layer, 0] or first + out.size > grid.filled[j, layer, 1]:
            _extend_table(grid, j, layer, outer, first, first + out.size)
        add_scaled(out, grid.table[j, layer, first:], 1.0)


@inline
def _profile(nodes: np.ndarray, curve: np.ndarray, linears: Any, precisions: Any, out: np.ndarray) -> int:
    """Write the top over speed of the curve plus a Gaussian part, and return the node where that peaks."""
    (on_outer, on_speed), (outer_precision, speed_precision, cross) = linears, precisions
    share = cross / speed_precision
    linear, precision = on_outer - share * on_speed, outer_precision - share * cross
    level = 0.5 * on_speed * on_speed / speed_precision
    for q in range(nodes.size):
        out[q] = curve[q] + level + nodes[q] * (linear - 0.5 * precision * nodes[q])
    peak, top = 0, -math.inf
    for q in range(nodes.size):
        if out[q] > top:
            peak, top = q, out[q]
    return peak


@loop
def _bound(
    person: np.ndarray,
    items: np.ndarray,
    nodes: np.ndarray,
    curve: np.ndarray,
    arguments: np.ndarray,
    out: np.ndarray,
) -> tuple[Any, ...]:
    """Write a bound on the log integrand at each outer node, less the integrand's value near its peak.

    Newton's method finds that place. Returns the bound's peak, that value, and the bound's term in speed.
    """
    on_outer, on_speed = person[col.OUTER_LINEAR], person[col.SPEED_LINEAR]
    precisions = (person[col.OUTER_PRECISION], person[col.SPEED_PRECISION], person[col.CROSS])
    linears, bent = (on_outer, on_speed), precisions
    peak, top, d_speed = 0, 0.0, 0.0
    for _ in range(_MAX_TURNS):
        q = _profile(nodes, curve, linears, bent, out)
        x = nodes[q]
        s = (linears[1] - bent[2] * x) / bent[1]
        value = d_outer = d_speed = xx = ss = xs = 0.0
        for j in items:
            by_outer, by_speed = arguments[j, _BY_OUTER], arguments[j, _BY_SPEED]
            z = arguments[j, _START] + by_outer * x + by_speed * s
            term, slope = log_normal_cdf(z)
            bend = min(max(slope * (z + slope), 0.0), 1.0)
            value, d_outer, d_speed = value + term, d_outer + slope * by_outer, d_speed + slope * by_speed
            xx, ss, xs = xx + bend * by_outer**2, ss + bend * by_speed**2, xs + bend * by_outer * by_speed
        top = curve[q] + value + x * (on_outer - 0.5 * precisions[0] * x - precisions[2] * s)
        top += s * (on_speed - 0.5 * precisions[1] * s)
        peak = _profile(nodes, curve, (on_outer + d_outer, on_speed + d_speed), precisions, out)
        shift = value - d_outer * x - d_speed * s - top
        for q in range(nodes.size):
            out[q] += shift
        if out[peak] < _CLOSE_GAP:
            break
        linears = (on_outer + d_outer + xx * x + xs * s, on_speed + d_speed + ss * s + xs * x)
        bent = (precisions[0] + xx, precisions[1] + ss, precisions[2] + xs)
    return peak, top, on_speed + d_speed


@loop
def _weigh_window(
    person: np.ndarray,
    items: np.ndarray,
    nodes: np.ndarray,
    curve: np.ndarray,
    grid: SpeedGrid,
    bound: np.ndarray,
) -> Any:
    """Write the weights of the nodes that matter to the grid's `joint` and `firsts`.

    Returns the range of outer nodes, the length of their runs (0 if there is no sound one) and the log scale.
    """
    speeds, firsts, layered = grid.nodes, grid.firsts, grid.table.shape[1] > 1
    peak, top, linear = _bound(person, items, nodes, curve, grid.arguments, bound)
    # A bound below the integrand means that rounding has swamped both.
    if not -_CLOSE_GAP < bound[peak] < _WIDEST_GAP:
        return 0, 0, 0, top
    low, high = peak, peak + 1
    while low > 0 and bound[low - 1] > -FADED:
        low -= 1
    while high < nodes.size and bound[high] > -FADED:
        high += 1
    precision, cross, per_node = person[col.SPEED_PRECISION], person[col.CROSS], 1 / (speeds[1] - speeds[0])
    reach = math.sqrt(2 * (FADED + bound[peak]) / precision) * per_node
    width = int(min(2 * reach + VECTOR, speeds.size)) // VECTOR * VECTOR
    for q in range(low, high):
        centre = ((linear - cross * nodes[q]) / precision - speeds[0]) * per_node
        firsts[q] = int(min(max(centre + 1 - 0.5 * width, 0.0), speeds.size - width))

    # What does not depend on the outer node is summed once.
    left = min(firsts[low], firsts[high - 1])
    right = max(firsts[low], firsts[high - 1]) + width
    shared, reached = grid.scratch[0, left:right], speeds[left:]
    for s in range(shared.size):
        shared[s] = reached[s] * (person[col.SPEED_LINEAR] - 0.5 * precision * reached[s])
    if not layered:
        _add_censoring(grid, items, 0, 0.0, left, shared)
    joint = grid.joint[: (high - low) * width]
    for q in range(low, high):
        x, first = nodes[q], firsts[q]
        level = curve[q] + x * (person[col.OUTER_LINEAR] - 0.5 * person[col.OUTER_PRECISION] * x) - top
        run, own, common = joint[(q - low) * width :][:width], speeds[first:], shared[first - left :]
        for s in range(width):
            run[s] = level + common[s] - cross * x * own[s]
        if layered:
            _add_censoring(grid, items, q, x, first, run)
    for n in range(joint.size):
        joint[n] = exp(joint[n])
    return low, high, width, top


@loop
def integrate_censored(
    person: np.ndarray,
    outer: int,
    items: np.ndarray,
    nodes: np.ndarray,
    curve: np.ndarray,
    grid: SpeedGrid,
    mass: np.ndarray,
    drawing: bool,
) -> int:
    """Integrate one person over the outer nodes, where `curve` is the scores' log weight, and over speed.

    Writes the person's likelihood and moments, and the outer posterior to `mass`. Returns the outer node
    drawn, or -1 if the speed grid is too narrow.
    """
    low, high, width, top = _weigh_window(person, items, nodes, curve, grid, mass)
    if not width:
        return -1
    speeds, firsts, speed_mass = grid.nodes, grid.firsts, grid.scratch[1]
    left = min(firsts[low], firsts[high - 1])
    right = max(firsts[low], firsts[high - 1]) + width
    fill(mass, 0.0)
    fill(speed_mass, 0.0)
    product = 0.0
    for q in range(low, high):
        run, own, sums = grid.joint[(q - low) * width :], speeds[firsts[q] :], speed_mass[firsts[q] :]
        total = moment = 0.0
        for s in range(width):
            total, moment = total + run[s], moment + run[s] * own[s]
            sums[s] += run[s]
        mass[q], product = total, product + nodes[q] * moment
    total = take_moments(nodes[low:high], mass[low:], person[outer:])
    if not speed_mass[0] + speed_mass[-1] < 1e-8 * total:
        return -1
    spacing, speed_spacing, scale = nodes[1] - nodes[0], speeds[1] - speeds[0], 1 / total
    take_moments(speeds[left:right], speed_mass[left:], person[col.SPEED :])
    person[col.CROSS_MOMENT] = product * scale
    person[col.LOG_LIKELIHOOD] = person[col.CONSTANT] + top + log(total * spacing * speed_spacing)
    for q in range(low, high):
        mass[q] *= scale
    for j in items:
        if grid.table.shape[1] == 1:
            add_scaled(grid.weights[j, 0, left:right], speed_mass[left:], scale)
            continue
        for q in range(low, high):
            add_scaled(grid.weights[j, q, firsts[q] :][:width], grid.joint[(q - low) * width :], scale)
    if not drawing:
        return 0
    q, place = pick(mass[low:high], person[outer + col.DRAW])
    person[outer + col.DRAW] = nodes[low + q] + place * spacing
    s, place = pick(grid.joint[q * width :][:width], person[col.SPEED + col.DRAW] * mass[low + q] * total)
    person[col.SPEED + col.DRAW] = speeds[firsts[low + q] + s] + place * speed_spacing
    return low + q


@loop
def pull_censoring(
    values: np.ndarray, packed: Address, outer: np.ndarray, grid: SpeedGrid, gradient: np.ndarray
) -> None:
    """Add the gradient of the censored times."""
    d_general = part(gradient, packed, at.GENERAL_TIME_LOADING)
    for j in range(grid.table.shape[0]):
        total = by_outer = by_speed = 0.0
        for layer in range(grid.table.shape[1]):
            first, last = grid.filled[j, layer, 0], grid.filled[j, layer, 1]
            weights, slopes = grid.weights[j, layer, first:last], grid.slopes[j, layer, first:]
            speeds, own = grid.nodes[first:], 0.0
            for s in range(weights.size):
                own += weights[s] * slopes[s]
                by_speed += weights[s] * slopes[s] * speeds[s]
            total, by_outer = total + own, by_outer + own * outer[layer]
        argument, sd = grid.arguments[j], part(values, packed, at.TIME_SD)[j]
        by_argument = (
            argument[_START] * total + argument[_BY_OUTER] * by_outer + argument[_BY_SPEED] * by_speed
        )
        part(gradient, packed, at.TIME_INTENSITY)[j] += total / sd
        part(gradient, packed, at.SPEED_LOADING)[j] -= by_speed / sd
        part(gradient, packed, at.TIME_SD)[j] -= by_argument / sd
        if d_general.size:
            d_general[j] += by_outer / sd
