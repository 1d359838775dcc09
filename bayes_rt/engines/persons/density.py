"""The two compiled densities of test models: with one grid factor, and with Bi-HM's two."""

import functools
import math
from typing import Any

import numba
import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import (
    Density,
    Piece,
    inline,
    integers,
    is_null,
    loop,
    reals,
    view,
)
from . import layout as at
from . import moments as col
from .grids import DONE, TOO_FINE, TOO_NARROW
from .layout import part
from .line import integrate_line
from .moments import gather_evidence, spread_gradient, time_items
from .plane import integrate_plane

_WIDENING, _MAX_WIDENINGS = 1.3, 20
# Below this, rounding in the terms that an SD divides can pass for a high density.
_SMALLEST_SD = 1e-6


@loop
def _is_valid(values: np.ndarray, packed: Address) -> bool:
    for field in (at.ABILITY_SD, at.TIME_SD, at.SPEED_SD, at.SPEED_LOADING):
        for value in part(values, packed, field):
            if not value > (1e-100 if field == at.SPEED_LOADING else _SMALLEST_SD):
                return False
    intercepts = part(values, packed, at.INTERCEPT)
    step_start = integers(packed, at.STEP_START)
    for j in range(0 if part(values, packed, at.N_GIVEN_NODES)[0] else step_start.size - 1):
        for h in range(step_start[j] + 1, step_start[j + 1]):
            if integers(packed, at.GRADED)[j] and not intercepts[h] < intercepts[h - 1]:
                return False
    correlation = part(values, packed, at.CORRELATION)
    return correlation.size == 0 or abs(correlation[0]) < 1


@loop
def _total(values: np.ndarray, packed: Address, persons: np.ndarray, gradient: np.ndarray) -> float:
    total = 0.0
    counts = reals(packed, at.WEIGHT)
    reached = reals(packed, at.REACHED)
    for row in range(counts.size):
        total += counts[row] * persons[row, col.LOG_LIKELIHOOD]
    for h in range(reached.size):
        total += reached[h] * part(values, packed, at.INTERCEPT)[h]
        part(gradient, packed, at.INTERCEPT)[h] += reached[h]
    return total


@view
def _fields(vector: Address, packed: Address) -> np.ndarray:
    return numba.carray(vector, integers(packed, at.PARAMETER_START)[-1], np.float64)


@view
def _persons(table: Address, packed: Address) -> np.ndarray:
    return numba.carray(table, (reals(packed, at.WEIGHT).size, col.WIDTH), np.float64)


@Piece
def before_integrals(parameters: Address, derivatives: Address, packed: Address, table: Address) -> float:
    """Start the table of persons. Minus infinity if the parameters are not valid."""
    values = _fields(parameters, packed)
    if not _is_valid(values, packed):
        return -math.inf
    gather_evidence(values, packed, time_items(values, packed), _persons(table, packed))
    return 0.0


@Piece
def after_integrals(parameters: Address, derivatives: Address, packed: Address, table: Address) -> float:
    """The log likelihood, and the rest of its gradient, from the finished table of persons."""
    values, gradient, persons = (
        _fields(parameters, packed),
        _fields(derivatives, packed),
        _persons(table, packed),
    )
    spread_gradient(values, packed, time_items(values, packed), persons, gradient)
    return _total(values, packed, persons, gradient)


_before, _after = before_integrals.call, after_integrals.call
# The decorator of a density that calls `log_likelihood`.
with_pieces = functools.partial(Density, pieces=(before_integrals, after_integrals))


@numba.njit(inline="always")
def log_likelihood(
    integrate: Any,
    integrate_hidden: Any,
    parameters: Address,
    derivatives: Address,
    packed: Address,
    report: Address,
) -> float:
    size = integers(packed, at.PARAMETER_START)[-1]
    step_start = integers(packed, at.STEP_START)
    size += int(numba.carray(parameters, size, np.float64)[-1]) * (step_start[-1] + step_start.size)
    n_rows = reals(packed, at.WEIGHT).size
    values = numba.carray(parameters, size, np.float64)
    gradient = numba.carray(derivatives, size, np.float64)
    for value in values:
        if not abs(value) < 1e100:
            return -math.inf
    drawing = not is_null(report)
    persons = (
        numba.carray(report, (n_rows, col.WIDTH), np.float64) if drawing else np.empty((n_rows, col.WIDTH))
    )
    if _before(parameters, derivatives, packed, persons) < 0:
        return -math.inf
    for group in range(part(values, packed, at.ABILITY_SD).size):
        first, last = col.group_rows(packed, group)
        outcome, attempt = TOO_NARROW if last > first else DONE, 0
        while outcome == TOO_NARROW and attempt < _MAX_WIDENINGS:
            if drawing:
                _reset_draws(persons[first:last])
            outcome = integrate(values, packed, persons, group, _WIDENING**attempt, gradient, drawing)
            attempt += 1
        if outcome == DONE and _has_hidden(packed, group):
            outcome, attempt = TOO_NARROW, attempt - 1
        while outcome == TOO_NARROW and attempt < _MAX_WIDENINGS:
            outcome = integrate_hidden(values, packed, persons, group, _WIDENING**attempt, gradient, drawing)
            attempt += 1
        if outcome != DONE:
            return -math.inf
    return _after(parameters, derivatives, packed, persons)


@inline
def _has_hidden(packed: Address, group: int) -> bool:
    return (
        integers(packed, at.GROUP_HIDDEN_START)[group] < integers(packed, at.GROUP_PATTERN_START)[group + 1]
    )


@inline
def _refuse(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    group: int,
    widen: float,
    gradient: np.ndarray,
    drawing: bool,
) -> int:
    """Hidden scores need the densities of `hidden`."""
    return TOO_FINE


@inline
def _reset_draws(persons: np.ndarray) -> None:
    for row in range(persons.shape[0]):
        for n, factor in enumerate((col.ABILITY, col.SPEED, col.GENERAL)):
            persons[row, factor + col.DRAW] = persons[row, col.UNIFORM_NOISE + n]


@with_pieces
def one_factor(parameters: Address, gradient: Address, packed: Address, report: Address) -> float:
    return log_likelihood(integrate_line, _refuse, parameters, gradient, packed, report)


@with_pieces
def two_factors(parameters: Address, gradient: Address, packed: Address, report: Address) -> float:
    return log_likelihood(integrate_plane, _refuse, parameters, gradient, packed, report)
