"""Each term's function of speed: the density of a time, or the chance of a time-out.

With z = (log time - location + loading * speed) / scale, either z or sinh(tail * asinh(z) - skew) is
standard normal. The second is the sinh-arcsinh distribution of Jones and Pewsey (2009).

Values and derivatives lie in *slots*, by speed node. The first slots hold each cell's time-out, which is the
same for all persons. The next is 0 throughout, for a response without a time, and the rest hold the times
of the person in hand.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....backend.aliases import Address, Vector
from ....backend.kernels import inline, integers, loop, reals, step
from ....backend.lanes import LANES, add_to, at_least, load, sqrt, store, total
from ....backend.vector_math import LOG_2PI, exp, log, log_normal_cdf
from . import layout as at
from .layout import part

# Rows of a slot: the log of the term, and its derivatives by z, log scale, skew and tail.
VALUE, BY_Z, BY_SCALE, BY_SKEW, BY_TAIL = range(5)
# In the sums of derivatives, this row takes the place of the value.
_BY_LOADING = VALUE
# Columns of the table of cells.
LOCATION, PER_SCALE, LOADING, SKEW, TAIL, _CONSTANT, INFORMATION = range(7)


class Terms(NamedTuple):
    speeds: np.ndarray
    cells: np.ndarray
    skewed: bool
    slots: np.ndarray  # slot, row, speed node
    sums: np.ndarray  # cell, row, lane


@step
def time_cells(values: np.ndarray, packed: Address) -> np.ndarray:
    scale, skew, tail = (
        part(values, packed, at.SCALE),
        part(values, packed, at.SKEW),
        part(values, packed, at.TAIL),
    )
    cells = np.empty((scale.size, INFORMATION + 1))
    for c in range(scale.size):
        cell = cells[c]
        cell[LOCATION], cell[PER_SCALE] = part(values, packed, at.LOCATION)[c], 1 / scale[c]
        cell[LOADING] = part(values, packed, at.LOADING)[c]
        cell[SKEW], cell[TAIL] = (skew[c], tail[c]) if skew.size else (0.0, 1.0)
        cell[_CONSTANT] = math.log(cell[TAIL] / scale[c]) - 0.5 * LOG_2PI
        # What one time adds to the precision of speed, with room for the steep side of a skewed density.
        cell[INFORMATION] = (cell[LOADING] * cell[TAIL] / scale[c]) ** 2 * math.cosh(cell[SKEW])
        cell[INFORMATION] *= 1.5 if skew.size else 1.0
    return cells


@inline
def _unbend(z: Vector, skew: float, tail: float) -> tuple[Any, Any, Any, Any]:
    """asinh(z), its slope, and the sinh and cosh of tail * asinh(z) - skew."""
    root = sqrt(1.0 + z * z)
    arc = log(at_least(z + root, 1e-100))
    rising = exp(tail * arc - skew)
    falling = 1.0 / rising
    return arc, 1.0 / root, 0.5 * (rising - falling), 0.5 * (rising + falling)


@inline
def lay_time(terms: Terms, slot: int, cell: int, log_time: float, first: int, last: int) -> None:
    """Write the log density of a time, in its own unit, at the speed nodes from `first` to `last`."""
    cells, slots = terms.cells, terms.slots
    start = (log_time - cells[cell, LOCATION]) * cells[cell, PER_SCALE]
    slope, constant = cells[cell, LOADING] * cells[cell, PER_SCALE], cells[cell, _CONSTANT] - log_time
    skew, tail = cells[cell, SKEW], cells[cell, TAIL]
    for s in range(first, last, LANES):
        z = start + slope * load(terms.speeds, s)
        if terms.skewed:
            arc, arc_slope, sinh, cosh = _unbend(z, skew, tail)
            by_angle = sinh / cosh - sinh * cosh
            value = constant - 0.5 * sinh * sinh + log(cosh * arc_slope)
            by_z = (tail * by_angle - z * arc_slope) * arc_slope
            store(slots, (slot, BY_SKEW, s), 0.0 - by_angle)
            store(slots, (slot, BY_TAIL, s), arc * by_angle + 1 / tail)
        else:
            value, by_z = constant - 0.5 * z * z, 0.0 - z
        store(slots, (slot, VALUE, s), value)
        store(slots, (slot, BY_Z, s), by_z)
        store(slots, (slot, BY_SCALE, s), -1.0 - z * by_z)


@loop
def _lay_time_out(terms: Terms, cell: int, log_limit: float) -> None:
    own, slot = terms.cells[cell], terms.slots[cell]
    for s in range(0, terms.speeds.size, LANES):
        z = (log_limit - own[LOCATION] + own[LOADING] * load(terms.speeds, s)) * own[PER_SCALE]
        arc, arc_slope, sinh, cosh = _unbend(z, own[SKEW], own[TAIL])
        store(slot, (VALUE, s), sinh)
        for node in range(s, s + LANES):
            slot[VALUE, node], slot[BY_SKEW, node] = log_normal_cdf(-slot[VALUE, node])
        by_angle = 0.0 - load(slot, (BY_SKEW, s)) * cosh
        by_z = own[TAIL] * by_angle * arc_slope
        store(slot, (BY_Z, s), by_z)
        store(slot, (BY_SCALE, s), 0.0 - z * by_z)
        store(slot, (BY_SKEW, s), 0.0 - by_angle)
        store(slot, (BY_TAIL, s), arc * by_angle)


@step
def make_terms(packed: Address, cells: np.ndarray, skewed: bool, speeds: np.ndarray) -> Terms:
    n_cells, limits = cells.shape[0], reals(packed, at.LOG_LIMIT)
    slots = np.empty((n_cells + 1 + integers(packed, at.SIZES)[at.MOST_TERMS], BY_TAIL + 1, speeds.size))
    terms = Terms(speeds, cells, skewed, slots, np.zeros((n_cells, BY_TAIL + 1, LANES)))
    for row in range(BY_TAIL + 1):
        for s in range(0, speeds.size, LANES):
            store(slots, (n_cells, row, s), 0.0)
    for cell in range(n_cells):
        if limits[cell] == limits[cell]:
            _lay_time_out(terms, cell, limits[cell])
    return terms


@inline
def pull_term(terms: Terms, slot: int, cell: int, s: int, weights: Vector) -> None:
    """Add a term's derivatives, under its posterior weights at the speed nodes from `s` on."""
    slots, sums = terms.slots, terms.sums
    by_z = weights * load(slots, (slot, BY_Z, s))
    add_to(sums, (cell, BY_Z, 0), by_z)
    add_to(sums, (cell, _BY_LOADING, 0), by_z * load(terms.speeds, s))
    add_to(sums, (cell, BY_SCALE, 0), weights * load(slots, (slot, BY_SCALE, s)))
    if terms.skewed:
        add_to(sums, (cell, BY_SKEW, 0), weights * load(slots, (slot, BY_SKEW, s)))
        add_to(sums, (cell, BY_TAIL, 0), weights * load(slots, (slot, BY_TAIL, s)))


@loop
def pull_times(terms: Terms, packed: Address, gradient: np.ndarray) -> None:
    sums = terms.sums
    for c in range(sums.shape[0]):
        per_scale = terms.cells[c, PER_SCALE]
        part(gradient, packed, at.LOCATION)[c] -= per_scale * total(load(sums, (c, BY_Z, 0)))
        part(gradient, packed, at.LOADING)[c] += per_scale * total(load(sums, (c, _BY_LOADING, 0)))
        part(gradient, packed, at.SCALE)[c] += per_scale * total(load(sums, (c, BY_SCALE, 0)))
        if terms.skewed:
            part(gradient, packed, at.SKEW)[c] += total(load(sums, (c, BY_SKEW, 0)))
            part(gradient, packed, at.TAIL)[c] += total(load(sums, (c, BY_TAIL, 0)))
