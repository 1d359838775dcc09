"""The tuned densities with a second pass, over the patterns whose persons have hidden scores.

They are densities of their own, so that other models do not wait for that pass to compile.
"""

import numpy as np

from ....backend.aliases import Address
from ....backend.kernels import integers, step
from ....backend.vector_math import add_scaled, fill
from .. import layout as at
from .. import moments as col
from ..density import log_likelihood, with_pieces
from ..grids import DONE, TOO_FINE
from ..layout import part
from ..line import integrate_line, lay_line
from ..plane import integrate_plane, lay_plane, pull_plane, tabulate_plane
from ..tables import add_counts, no_weights, pattern_curve, pull_table, tabulate
from .layers import integrate_hidden, make_work


@step
def _integrate_patterns(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    group: int,
    axes: tuple[np.ndarray, np.ndarray],
    prior: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    drawing: bool,
) -> int:
    """Add the expected counts to `weights`, and the hidden scores' gradient if all persons fit the grid."""
    (ability, general), rows = axes, integers(packed, at.PATTERN_ROW_START)
    work, terms = make_work(values, packed, ability, general)
    flat, added = np.empty(table.shape[1]), np.zeros(gradient.size)
    last = integers(packed, at.GROUP_PATTERN_START)[group + 1]
    for pattern in range(integers(packed, at.GROUP_HIDDEN_START)[group], last):
        pattern_curve(packed, pattern, table, 0, flat)
        for layer in range(general.size):
            fill(work.mass[layer], 0.0)
            for q in range(ability.size):
                work.surface[layer, q] = flat[q * general.size + layer] + prior[q]
        for row in range(rows[pattern], rows[pattern + 1]):
            outcome = integrate_hidden(packed, row, persons[row], work, terms, added, drawing)
            if outcome != DONE:
                return outcome
        for layer in range(general.size):
            for q in range(ability.size):
                flat[q * general.size + layer] = work.mass[layer, q]
        add_counts(packed, pattern, flat, 0, weights)
    add_scaled(gradient, added, 1.0)
    return DONE


@step
def _hidden_on_line(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    group: int,
    widen: float,
    gradient: np.ndarray,
    drawing: bool,
) -> int:
    first, last = col.group_rows(packed, group)
    ability = lay_line(values, packed, persons[first:last], group, widen)
    if not ability.size:
        return TOO_FINE
    nodes, every_item = (
        ability.reshape((1, ability.size)),
        np.ones(part(values, packed, at.DISCRIMINATION).size),
    )
    table = tabulate(values, packed, nodes, every_item)
    weights, axes, prior = (
        no_weights(packed, table, every_item),
        (ability, np.zeros(1)),
        np.zeros(ability.size),
    )
    outcome = _integrate_patterns(
        values, packed, persons, group, axes, prior, table, weights, gradient, drawing
    )
    if outcome == DONE:
        pull_table(values, packed, nodes, every_item, table, weights, gradient)
    return outcome


@step
def _hidden_on_plane(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    group: int,
    widen: float,
    gradient: np.ndarray,
    drawing: bool,
) -> int:
    axes = lay_plane(values, packed, persons, group, widen)
    if not axes[0].size:
        return TOO_FINE
    plane, prior = tabulate_plane(values, packed, axes[0], axes[1]), np.empty(axes[0].size)
    for q in range(prior.size):
        prior[q] = -0.5 * (axes[0][q] / part(values, packed, at.ABILITY_SD)[group]) ** 2
    outcome = _integrate_patterns(
        values, packed, persons, group, axes, prior, plane.table, plane.weights, gradient, drawing
    )
    if outcome == DONE:
        pull_plane(values, packed, plane, gradient)
    return outcome


@with_pieces
def one_factor_by_score(parameters: Address, gradient: Address, packed: Address, report: Address) -> float:
    return log_likelihood(integrate_line, _hidden_on_line, parameters, gradient, packed, report)


@with_pieces
def two_factors_by_score(parameters: Address, gradient: Address, packed: Address, report: Address) -> float:
    return log_likelihood(integrate_plane, _hidden_on_plane, parameters, gradient, packed, report)
