"""Bi-HM's integral over ability and the general factor.

Persons with one pattern share a surface W[q, r] and differ by a factor on each axis, so a person's
integral is sum_qr E1[i, q] W[q, r] E2[i, r]: for all of them at once, a matrix product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import integers, loop, step
from ...backend.vector_math import add_scaled, dot, exp, fill, log
from . import layout as at
from . import moments as col
from .censoring import SpeedGrid, censored_items, integrate_censored, pull_censoring, speed_grid
from .grids import DONE, TOO_FINE, TOO_NARROW, VECTOR, column_range, lay_nodes, score_precision, spacing_for
from .layout import part
from .moments import draw_uncensored, pick, summarise_uncensored, take_moments, weigh, without_speed
from .tables import add_counts, no_weights, pattern_curve, pull_table, tabulate

# At the sharpest posterior possible this errs by 6e-6, and real posteriors are wider.
_SPACING_IN_SDS = 1.25
_REACH_IN_SDS = 6.2
_EDGE_WEIGHT = 1e-5
_MAX_NODES = 250_000
# Persons share a product while their factors stay within exp(this) of the first one's, far from underflow.
_LOG_RANGE = 250.0
_MAX_BATCH = 256


@loop
def _odds(
    values: np.ndarray, packed: Address, item: int, ability: np.ndarray, general: np.ndarray, out: np.ndarray
) -> None:
    """The factors of a two-category item's odds: along ability in out[0], the general factor in out[1]."""
    intercept = part(values, packed, at.INTERCEPT)[integers(packed, at.STEP_START)[item]]
    slope = part(values, packed, at.DISCRIMINATION)[item]
    loading = part(values, packed, at.GENERAL_SCORE_LOADING)[item]
    by_ability, by_general = out[0], out[1]
    for q in range(ability.size):
        by_ability[q] = exp(slope * ability[q] + intercept)
    for r in range(general.size):
        by_general[r] = exp(loading * general[r])


@step
def _log_odds_bounds(
    values: np.ndarray, packed: Address, ability: np.ndarray, general: np.ndarray
) -> np.ndarray:
    """For each item that needs no rows in the table, a bound on log(1 + odds); 0 for the others.

    Such an item has two categories and enters only through the table's total. Its odds are an outer
    product, so it costs one multiplication a node in place of an exponential and a logarithm.
    """
    slope = part(values, packed, at.DISCRIMINATION)
    loading = part(values, packed, at.GENERAL_SCORE_LOADING)
    step_start = integers(packed, at.STEP_START)
    listed = integers(packed, at.LISTED)
    bounds = np.zeros(slope.size)
    for j in range(slope.size):
        bound = 1 + abs(part(values, packed, at.INTERCEPT)[step_start[j]])
        bound += abs(slope[j]) * max(-ability[0], ability[-1]) + abs(loading[j]) * max(
            -general[0], general[-1]
        )
        if step_start[j + 1] - step_start[j] == 1 and not listed[j] and bound < _LOG_RANGE:
            bounds[j] = bound
    return bounds


@step
def _add_untabled(
    values: np.ndarray,
    packed: Address,
    ability: np.ndarray,
    general: np.ndarray,
    bounds: np.ndarray,
    total: Any,
) -> None:
    odds = np.empty((2, max(ability.size, general.size)))
    product = np.ones(total.size)
    held = 0.0
    for j in range(bounds.size):
        if bounds[j]:
            _odds(values, packed, j, ability, general, odds)
            for q in range(ability.size):
                row, scale, by_general = product[q * general.size :], odds[0, q], odds[1]
                for r in range(general.size):
                    row[r] *= 1 + scale * by_general[r]
            held += bounds[j]
        if held > 700 - _LOG_RANGE or (held and j == bounds.size - 1):
            for n in range(total.size):
                total[n] -= log(product[n])
            fill(product, 1.0)
            held = 0.0


@step
def _pull_untabled(
    values: np.ndarray,
    packed: Address,
    ability: np.ndarray,
    general: np.ndarray,
    bounds: np.ndarray,
    mass: np.ndarray,
    gradient: np.ndarray,
) -> None:
    odds = np.empty((2, max(ability.size, general.size)))
    for j in range(bounds.size):
        if bounds[j]:
            _odds(values, packed, j, ability, general, odds)
            total = on_ability = on_general = 0.0
            for q in range(ability.size):
                row, scale, by_general, correct = mass[q * general.size :], odds[0, q], odds[1], 0.0
                for r in range(general.size):
                    expected = row[r] * scale * by_general[r] / (1 + scale * by_general[r])
                    correct += expected
                    on_general += expected * general[r]
                total, on_ability = total + correct, on_ability + correct * ability[q]
            part(gradient, packed, at.INTERCEPT)[integers(packed, at.STEP_START)[j]] -= total
            part(gradient, packed, at.DISCRIMINATION)[j] -= on_ability
            part(gradient, packed, at.GENERAL_SCORE_LOADING)[j] -= on_general


@loop
def _integrate_general(
    packed: Address,
    persons: np.ndarray,
    first: int,
    axes: Any,
    shared: np.ndarray,
    along_q: np.ndarray,
    given_r: np.ndarray,
    along_r: np.ndarray,
    speeds: SpeedGrid,
    scratch: np.ndarray,
    drawing: bool,
) -> bool:
    """Join each person's times to the scores' weights `given_r`, and write E2 over the person's integral."""
    ability, general = axes
    zero, curve, posterior = scratch[0], scratch[1], scratch[2, : general.size]
    for i in range(given_r.shape[0]):
        person = persons[first + i]
        items = censored_items(packed, first + i, first + i + 1)
        factor, scores = along_r[i], given_r[i]
        tilt, total = person[col.GENERAL_TILT] - persons[first, col.GENERAL_TILT], 1.0
        if items.size:
            for r in range(general.size):
                curve[r] = log(scores[r] + 1e-300) + tilt * general[r]
            node = integrate_censored(person, col.GENERAL, items, general, curve, speeds, posterior, drawing)
            for r in range(general.size):
                factor[r] = posterior[r] / (scores[r] + 1e-300)
        else:
            linear, precision = without_speed(person)
            peak = 0.5 * linear * linear / precision
            weigh(general, zero, linear + tilt, precision, peak, factor)
            for r in range(general.size):
                posterior[r] = factor[r] * scores[r]
            total = take_moments(general, posterior, person[col.GENERAL :])
            summarise_uncensored(person, col.GENERAL, total * (general[1] - general[0]), peak)
            node = draw_uncensored(person, col.GENERAL, general, posterior, total) if drawing else 0
            for r in range(general.size):
                factor[r] /= total
        if node < 0 or not posterior[0] + posterior[-1] < _EDGE_WEIGHT * total:
            return False
        if drawing:
            for q in range(ability.size):
                curve[q] = along_q[i, q] * shared[q, node]
            node, place = pick(curve[: ability.size], person[col.ABILITY + col.DRAW] * scores[node])
            person[col.ABILITY + col.DRAW] = ability[node] + place * (ability[1] - ability[0])
    return True


@loop
def _integrate_ability(
    persons: np.ndarray, ability: np.ndarray, given_q: np.ndarray, along_q: np.ndarray, log_scale: float
) -> bool:
    log_scale += math.log(ability[1] - ability[0])
    for i in range(given_q.shape[0]):
        marginal, factor = given_q[i], along_q[i]
        for q in range(ability.size):
            marginal[q] *= factor[q]
        take_moments(ability, marginal, persons[i, col.ABILITY :])
        persons[i, col.LOG_LIKELIHOOD] += log_scale
        if marginal[0] + marginal[-1] > _EDGE_WEIGHT:
            return False
    return True


@step
def _report_overall(
    persons: np.ndarray,
    axes: Any,
    weights: np.ndarray,
    along_q: np.ndarray,
    shared: np.ndarray,
    along_r: np.ndarray,
) -> None:
    (ability, general), powered = axes, np.empty(shared.shape)
    for order in range(col.DRAW):
        for q in range(ability.size):
            row, lower = powered[q], powered[q] if order else shared[q]
            for r in range(general.size):
                row[r] = lower[r] * (weights[0] * ability[q] + weights[1] * general[r])
        given_r = np.dot(along_q, powered)
        for i in range(persons.shape[0]):
            persons[i, col.OVERALL + order] = dot(given_r[i], along_r[i])
    for i in range(persons.shape[0]):
        col.draw_overall(persons[i], weights)


@step
def _integrate_batch(
    packed: Address,
    persons: np.ndarray,
    first: int,
    last: int,
    ability: np.ndarray,
    general: np.ndarray,
    surface: np.ndarray,
    speeds: SpeedGrid,
    mass: np.ndarray,
    overall: tuple[float, float],
    drawing: bool,
) -> bool:
    """Integrate persons who share a log surface, and add their posterior to `mass`. False if too narrow."""
    n, n_q, n_r = last - first, ability.size, general.size
    tilt_q, tilt_r = persons[first, col.ABILITY_TILT], persons[first, col.GENERAL_TILT]
    shared, top = np.empty((n_q, n_r)), -math.inf
    for q in range(n_q):
        row, source, level = shared[q], surface[q * n_r :], tilt_q * ability[q]
        for r in range(n_r):
            row[r] = source[r] + level + tilt_r * general[r]
    flat = shared.reshape(n_q * n_r)
    # The surface is concave and smooth, so every fifth node finds its top well enough to scale by.
    for node in range(0, flat.size, 5):
        top = max(top, flat[node])
    for node in range(flat.size):
        flat[node] = exp(flat[node] - top)

    along_q = np.empty((n, n_q))
    along_r = np.empty((n, n_r))
    zero = np.zeros(max(n_q, n_r))
    for i in range(n):
        weigh(ability, zero, persons[first + i, col.ABILITY_TILT] - tilt_q, 0.0, 0.0, along_q[i])
    axes, scratch = (ability, general), np.zeros((3, max(n_q, n_r)))
    given_r = np.dot(along_q, shared)
    if not _integrate_general(
        packed, persons, first, axes, shared, along_q, given_r, along_r, speeds, scratch, drawing
    ):
        return False
    if not _integrate_ability(persons[first:last], ability, np.dot(along_r, shared.T), along_q, top):
        return False
    if drawing:
        _report_overall(persons[first:last], axes, overall, along_q, shared, along_r)
    together = np.dot(along_q.T, along_r).reshape(n_q * n_r)
    for node in range(flat.size):
        mass[node] += together[node] * flat[node]
    return True


@step
def lay_plane(
    values: np.ndarray, packed: Address, persons: np.ndarray, group: int, widen: float
) -> tuple[np.ndarray, np.ndarray]:
    """A group's nodes of ability and of the general factor, or none if that would take too many."""
    first_row, last_row = col.group_rows(packed, group)
    members = persons[first_row:last_row]
    sd = part(values, packed, at.ABILITY_SD)[group]
    reach = widen * _REACH_IN_SDS
    precision = 1 / sd**2 + score_precision(values, packed, group, at.DISCRIMINATION)
    low, high = column_range(members, col.PRIOR_ABILITY)
    ability = lay_nodes(
        low - reach * sd, high + reach * sd, spacing_for(values, packed, precision, _SPACING_IN_SDS), VECTOR
    )
    precision = column_range(members, col.SHARPEST_OUTER)[1]
    precision += score_precision(values, packed, group, at.GENERAL_SCORE_LOADING)
    low, high = -reach, reach
    for row in range(first_row, last_row):
        linear, sharpness = without_speed(persons[row])
        margin = reach / math.sqrt(sharpness)
        low = min(low, linear / sharpness - margin)
        high = max(high, linear / sharpness + margin)
    general = lay_nodes(low, high, spacing_for(values, packed, precision, _SPACING_IN_SDS), VECTOR)
    resolution = part(values, packed, at.RESOLUTION)[0]
    if not 0 < ability.size * general.size < _MAX_NODES * resolution**2:
        return np.empty(0), np.empty(0)
    return ability, general


class Plane(NamedTuple):
    ability: np.ndarray
    general: np.ndarray
    nodes: np.ndarray  # a row for each factor, ability changing slowest
    bounds: np.ndarray
    tabled: np.ndarray
    table: np.ndarray
    weights: np.ndarray


@step
def tabulate_plane(values: np.ndarray, packed: Address, ability: np.ndarray, general: np.ndarray) -> Plane:
    nodes = np.empty((2, ability.size * general.size))
    for q in range(ability.size):
        for r in range(general.size):
            nodes[0, q * general.size + r], nodes[1, q * general.size + r] = ability[q], general[r]
    bounds = _log_odds_bounds(values, packed, ability, general)
    tabled = np.empty(bounds.size)
    for j in range(bounds.size):
        tabled[j] = bounds[j] == 0
    table = tabulate(values, packed, nodes, tabled)
    _add_untabled(values, packed, ability, general, bounds, table[-1])
    return Plane(ability, general, nodes, bounds, tabled, table, no_weights(packed, table, tabled))


@step
def pull_plane(values: np.ndarray, packed: Address, plane: Plane, gradient: np.ndarray) -> None:
    pull_table(values, packed, plane.nodes, plane.tabled, plane.table, plane.weights, gradient)
    _pull_untabled(values, packed, plane.ability, plane.general, plane.bounds, plane.weights[-1], gradient)


@step
def integrate_plane(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    group: int,
    widen: float,
    gradient: np.ndarray,
    drawing: bool,
) -> int:
    """Integrate a group's persons, and add the gradient of their scores' probabilities."""
    first_row, last_row = col.group_rows(packed, group)
    ability, general = lay_plane(values, packed, persons, group, widen)
    if not ability.size:
        return TOO_FINE
    speeds = speed_grid(values, packed, persons, group, general, widen)
    if censored_items(packed, first_row, last_row).size and not speeds.nodes.size:
        return TOO_FINE

    plane, sd = tabulate_plane(values, packed, ability, general), part(values, packed, at.ABILITY_SD)[group]
    nodes, table, weights = plane.nodes, plane.table, plane.weights
    surface = np.empty(nodes.shape[1])
    mass = np.empty(nodes.shape[1])
    prior = np.empty(nodes.shape[1])
    for node in range(prior.size):
        prior[node] = -0.5 * (nodes[0, node] / sd) ** 2

    overall = col.overall_weights(values, packed)
    reach_q = max(-ability[0], ability[-1])
    reach_r = max(-general[0], general[-1])
    patterns = integers(packed, at.GROUP_PATTERN_START)
    pattern_rows = integers(packed, at.PATTERN_ROW_START)
    for pattern in range(patterns[group], integers(packed, at.GROUP_HIDDEN_START)[group]):
        pattern_curve(packed, pattern, table, 0, surface)
        add_scaled(surface, prior, 1.0)
        fill(mass, 0.0)
        first, stop = pattern_rows[pattern], pattern_rows[pattern + 1]
        while first < stop:
            last = first + 1
            while last < min(stop, first + _MAX_BATCH):
                apart = abs(persons[last, col.ABILITY_TILT] - persons[first, col.ABILITY_TILT]) * reach_q
                apart += abs(persons[last, col.GENERAL_TILT] - persons[first, col.GENERAL_TILT]) * reach_r
                if apart > _LOG_RANGE:
                    break
                last += 1
            if not _integrate_batch(
                packed, persons, first, last, ability, general, surface, speeds, mass, overall, drawing
            ):
                return TOO_NARROW
            first = last
        add_counts(packed, pattern, mass, 0, weights)

    pull_plane(values, packed, plane, gradient)
    if speeds.nodes.size:
        pull_censoring(values, packed, general, speeds, gradient)
    return DONE
