"""The compiled density: where each person's window lies, and the population's part of the integrand.

Speed has one even grid, on which engagement and time-outs are tabled once for all persons. A person's window
starts from a crude posterior, and grows on any side whose edge still holds weight.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from ....backend.aliases import Address
from ....backend.kernels import Density, inline, integers, is_null, loop, reals, step
from ....backend.lanes import LANES, add_to, at_least, largest, load, repeated, store, total, whole_lanes
from ....backend.vector_math import LOG_2PI, exp
from .. import moments as col
from ..grids import column_range, lay_nodes
from ..moments import pick, take_moments
from . import layout as at
from .guesses import Guesses, make_guesses, pull_guesses
from .layout import part
from .terms import INFORMATION, LOADING, LOCATION, PER_SCALE, Terms, make_terms, pull_times, time_cells
from .window import (
    Scores,
    Window,
    Work,
    lay_abilities,
    lay_speeds,
    list_guesses,
    make_scores,
    make_work,
    multiply_in,
    pull_responses,
    pull_scores,
)

# Skewed times and guesses bend a posterior away from the normal, for which this would err by 2e-6.
_SPACING_IN_SDS = 1.2
# The trapezoid rule errs by exp(-2 pi d / spacing) on a function with a pole at distance d from the real
# line. That is one scale for the sinh-arcsinh density, and pi for a logit.
_SPACING_IN_POLES = 0.5
_REACH_IN_SDS, _WINDOW_IN_SDS = 8.0, 5.0
# Ability nodes within this of the top log weight start in the window, with one more on each side.
_FADED = 10.0
_EDGE_WEIGHT = 1e-5
_SMALLEST_SD = 1e-6
_MAX_WORK = 50_000_000


class Population(NamedTuple):
    """One person's bivariate normal prior."""

    ability: float
    speed: float
    ability_sd: float
    speed_sd: float
    corr: float


@inline
def _population(values: np.ndarray, packed: Address, person: int) -> Population:
    return Population(
        part(values, packed, at.PRIOR_ABILITY)[person],
        part(values, packed, at.PRIOR_SPEED)[person],
        part(values, packed, at.ABILITY_SD)[integers(packed, at.GROUP)[person]],
        part(values, packed, at.SPEED_SD)[0],
        part(values, packed, at.CORRELATION)[0],
    )


@loop
def _is_valid(values: np.ndarray, packed: Address) -> bool:
    for value in values:
        if not abs(value) < 1e100:
            return False
    for field in (at.ABILITY_SD, at.SPEED_SD, at.SCALE, at.TAIL, at.GUESS_SD):
        for value in part(values, packed, field):
            if not value > _SMALLEST_SD:
                return False
    return abs(part(values, packed, at.CORRELATION)[0]) < 1


@loop
def _resolves_abilities(values: np.ndarray, packed: Address, nodes: np.ndarray, crude: np.ndarray) -> bool:
    """Where prior and times leave ability narrower than the spacing, a node at its peak is falsely high."""
    left = (column_range(crude, 1)[0] / part(values, packed, at.SPEED_SD)[0]) ** 2
    unexplained = 1 - part(values, packed, at.CORRELATION)[0] ** 2 * (1 - left)
    narrowest = math.inf
    for sd in part(values, packed, at.ABILITY_SD):
        narrowest = min(narrowest, sd)
    return (nodes[1] - nodes[0]) ** 2 < 4 * unexplained * narrowest**2


@loop
def _extreme_speed(
    packed: Address, cells: np.ndarray, person: int, mean: float, sd: float, side: int
) -> float:
    """The lowest (side -1) or highest speed that the prior and some of a person's times suggest."""
    response_start, term_start = integers(packed, at.RESPONSE_START), integers(packed, at.TERM_START)
    log_times, time_cells, speed = reals(packed, at.LOG_TIME), integers(packed, at.TIME_CELL), mean
    for _ in range(3):
        linear, precision = mean / sd**2, 1 / sd**2
        for r in range(response_start[person], response_start[person + 1]):
            c = time_cells[term_start[r]]
            weight, early = cells[c, LOADING] * cells[c, PER_SCALE] ** 2, cells[c, LOCATION] - log_times[r]
            if side * weight * (early - cells[c, LOADING] * speed) > 0:
                linear, precision = linear + weight * early, precision + weight * cells[c, LOADING]
        speed = linear / precision
    return speed


@step
def _speed_grid(values: np.ndarray, packed: Address, cells: np.ndarray, crude: np.ndarray) -> np.ndarray:
    """The nodes of speed, after writing a row of `crude` for each person.

    It holds the mean and SD of speed were all times normal and engaged, and with guessing its two extremes.
    """
    response_start, term_start = integers(packed, at.RESPONSE_START), integers(packed, at.TERM_START)
    log_times, time_cells = reals(packed, at.LOG_TIME), integers(packed, at.TIME_CELL)
    sd, corr = part(values, packed, at.SPEED_SD)[0], part(values, packed, at.CORRELATION)[0]
    slope = part(values, packed, at.ENGAGEMENT_SPEED)
    low, high, sharpest = math.inf, -math.inf, 0.0
    for person in range(crude.shape[0]):
        mean, precision = part(values, packed, at.PRIOR_SPEED)[person], 1 / sd**2
        linear, sharpness = mean * precision, precision / (1 - corr * corr)
        for r in range(response_start[person], response_start[person + 1]):
            if log_times[r] == log_times[r]:
                c = time_cells[term_start[r]]
                weight = cells[c, LOADING] * cells[c, PER_SCALE] ** 2
                linear += weight * (cells[c, LOCATION] - log_times[r])
                precision += weight * cells[c, LOADING]
                sharpness += max(cells[c, INFORMATION], cells[time_cells[term_start[r + 1] - 1], INFORMATION])
        if slope.size:
            sharpness += (response_start[person + 1] - response_start[person]) * slope[0] ** 2 / 8
        crude[person, 0], crude[person, 1] = linear / precision, 1 / math.sqrt(precision)
        for side in range(2 * slope.size):
            crude[person, 2 + side] = _extreme_speed(packed, cells, person, mean, sd, 2 * side - 1)
        low, high = min(low, mean, crude[person, 0]), max(high, mean, crude[person, 0])
        sharpest = max(sharpest, sharpness)
    wanted = _SPACING_IN_SDS / math.sqrt(sharpest)
    if slope.size:
        wanted = min(wanted, _SPACING_IN_POLES * math.pi / abs(slope[0]))
    for c in range(part(values, packed, at.SKEW).size):
        wanted = min(wanted, _SPACING_IN_POLES / abs(cells[c, LOADING] * cells[c, PER_SCALE]))
    # It moves in steps, so that between them the gradient is that of one fixed rule.
    spacing = math.exp(np.floor(math.log(wanted / part(values, packed, at.RESOLUTION)[0]) * 16) / 16)
    return lay_nodes(low - _REACH_IN_SDS * sd, high + _REACH_IN_SDS * sd, spacing, LANES)


@inline
def _speed_window(speeds: np.ndarray, low: float, high: float) -> tuple[int, int]:
    """Whole lanes of nodes that cover a range."""
    spacing = speeds[1] - speeds[0]
    size = min(whole_lanes(int((high - low) / spacing) + 2), speeds.size)
    first = int((0.5 * (low + high) - speeds[0]) / spacing + 1 - 0.5 * size)
    first = min(max(first, 0), speeds.size - size)
    return first, first + size


@inline
def _ability_window(
    nodes: np.ndarray, line: np.ndarray, prior: Population, speed: float, speed_sd: float
) -> tuple[int, int]:
    """The nodes that matter, from the log likelihood along a line and what speed says about ability."""
    mean = prior.ability + prior.corr * prior.ability_sd * (speed - prior.speed) / prior.speed_sd
    variance = prior.ability_sd**2 * (1 - prior.corr**2 * (1 - (speed_sd / prior.speed_sd) ** 2))
    top, low, high = -math.inf, nodes.size - 1, 0
    for q in range(nodes.size):
        line[q] -= 0.5 * (nodes[q] - mean) ** 2 / variance
        top = max(top, line[q])
    for q in range(nodes.size):
        if line[q] > top - _FADED:
            low, high = min(low, q), q
    return max(min(low, high) - 1, 0), min(high + 2, nodes.size)


@loop
def _weigh(
    packed: Address,
    person: int,
    prior: Population,
    scores: Scores,
    speeds: np.ndarray,
    work: Work,
    window: Window,
) -> float:
    """Write the posterior weights and their margins, and return the log of the integrand's sum."""
    free = 1 - prior.corr**2
    for s in range(window.first, window.last, LANES):
        b = (load(speeds, s) - prior.speed) / prior.speed_sd
        level, slope = load(work.by_speed, s) - (0.5 / free) * b * b, (prior.corr / free) * b
        for q in range(window.low, window.high):
            a = (scores.nodes[q] - prior.ability) / prior.ability_sd
            store(work.logs, (q, s), level + slope * a + (work.by_ability[q] - (0.5 / free) * a * a))
            store(work.weights, (q, s), 1.0)
    multiply_in(packed, person, scores, work, window)
    peak, summed = repeated(-math.inf), repeated(0.0)
    for s in range(window.first, window.last, LANES):
        for q in range(window.low, window.high):
            peak = at_least(peak, load(work.logs, (q, s)))
    top = largest(peak)
    for s in range(window.first, window.last, LANES):
        store(work.speed_mass, s, 0.0)
        for q in range(window.low, window.high):
            weights = load(work.weights, (q, s)) * exp(at_least(load(work.logs, (q, s)) - top, -200.0))
            store(work.weights, (q, s), weights)
            summed += weights
    scale = 1 / total(summed)
    for q in range(window.low, window.high):
        row = repeated(0.0)
        for s in range(window.first, window.last, LANES):
            weights = load(work.weights, (q, s)) * scale
            store(work.weights, (q, s), weights)
            add_to(work.speed_mass, s, weights)
            row += weights
        work.ability_mass[q] = total(row)
    store(work.ability_mass, window.high, 0.0)
    return top - math.log(scale * prior.ability_sd * prior.speed_sd * math.sqrt(free)) - LOG_2PI


@inline
def _grown(work: Work, window: Window, n_abilities: int) -> Window:
    low, high, first, last = window
    n_speeds, more = work.speed_mass.size, max(2, (high - low) // 4)
    if work.ability_mass[low] > _EDGE_WEIGHT:
        low = max(low - more, 0)
    if work.ability_mass[high - 1] > _EDGE_WEIGHT:
        high = min(high + more, n_abilities)
    more = whole_lanes((last - first) // 4)
    below, above = work.speed_mass[first] > _EDGE_WEIGHT, work.speed_mass[last - 1] > _EDGE_WEIGHT
    size = min(last - first + more * below + more * above, n_speeds)
    first = min(max(first - more * below, 0), n_speeds - size)
    return Window(low, high, first, first + size)


@inline
def _with_disengaged(window: Window, prior: Population, speeds: np.ndarray, guesses: Guesses) -> Window:
    """For a person who may have guessed throughout, with the speeds at which that is likeliest."""
    side = 1 if guesses.guessing[0, speeds.size - 1] > guesses.guessing[0, 0] else -1
    far = min(max(prior.speed + side * _WINDOW_IN_SDS * prior.speed_sd, speeds[0]), speeds[speeds.size - 1])
    first, last = _speed_window(speeds, min(far, speeds[window.first]), max(far, speeds[window.last - 1]))
    return Window(window.low, window.high, first, last)


@loop
def _integrate(
    packed: Address,
    person: int,
    prior: Population,
    crude: np.ndarray,
    scores: Scores,
    terms: Terms,
    guesses: Guesses,
    work: Work,
) -> tuple[float, Window]:
    """A person's log likelihood, and the window on which `work` now holds the posterior."""
    speeds, nodes, (speed, speed_sd) = terms.speeds, scores.nodes, (crude[0], crude[1])
    low, high = speed - _WINDOW_IN_SDS * speed_sd, speed + _WINDOW_IN_SDS * speed_sd
    if guesses.possible:
        # Where guesses explain some of the times, the others make a mode of their own.
        low, high = min(low, crude[2]), max(high, crude[3])
    first, last = _speed_window(speeds, low, high)
    lay_speeds(packed, person, terms, guesses, work, first, last)
    lay_abilities(packed, person, scores, work, (first + last) // 2, work.ability_mass)
    lowest, highest = _ability_window(nodes, work.ability_mass, prior, speed, speed_sd)
    window, start = Window(lowest, highest, first, last), integers(packed, at.RESPONSE_START)
    as_guesses = 0.0 if guesses.possible else -math.inf
    for r in range(start[person], start[person + 1] if guesses.possible else 0):
        as_guesses += guesses.log_likelihood[r]
    while True:
        value = _weigh(packed, person, prior, scores, speeds, work, window)
        value += math.log((nodes[1] - nodes[0]) * (speeds[1] - speeds[0]))
        grown = _grown(work, window, nodes.size)
        if as_guesses > value - _FADED:
            grown, as_guesses = _with_disengaged(grown, prior, speeds, guesses), -math.inf
        if grown == window:
            return value, window
        if grown.first != window.first or grown.last != window.last:
            lay_speeds(packed, person, terms, guesses, work, grown.first, grown.last)
        window = grown


@loop
def _take_moments(nodes: np.ndarray, speeds: np.ndarray, work: Work, window: Window, row: np.ndarray) -> None:
    low, high, first, last = window
    take_moments(nodes[low:high], work.ability_mass[low:], row[col.ABILITY :])
    take_moments(speeds[first:last], work.speed_mass[first:], row[col.SPEED :])
    product = repeated(0.0)
    for s in range(first, last, LANES):
        for q in range(low, high):
            product += nodes[q] * load(speeds, s) * load(work.weights, (q, s))
    row[col.CROSS_MOMENT] = total(product)


@inline
def _draw(
    nodes: np.ndarray, speeds: np.ndarray, work: Work, window: Window, row: np.ndarray
) -> tuple[int, int]:
    """Write a joint draw of the factors, and return its nodes."""
    q, place = pick(work.ability_mass[window.low : window.high], row[col.UNIFORM_NOISE])
    q += window.low
    row[col.ABILITY + col.DRAW] = nodes[q] + place * (nodes[1] - nodes[0])
    share = row[col.UNIFORM_NOISE + 1] * work.ability_mass[q]
    s, place = pick(work.weights[q, window.first : window.last], share)
    s += window.first
    row[col.SPEED + col.DRAW] = speeds[s] + place * (speeds[1] - speeds[0])
    return q, s


@inline
def _pull_population(
    packed: Address, person: int, prior: Population, row: np.ndarray, gradient: np.ndarray
) -> None:
    """The gradient of a person's prior, from the moments of the standardised ability a and speed b."""
    ability, speed, rho, k = row[col.ABILITY], row[col.SPEED], prior.corr, 1 / (1 - prior.corr**2)
    a, b = (ability - prior.ability) / prior.ability_sd, (speed - prior.speed) / prior.speed_sd
    aa = a * a + (row[col.ABILITY + 1] - ability * ability) / prior.ability_sd**2
    bb = b * b + (row[col.SPEED + 1] - speed * speed) / prior.speed_sd**2
    ab = a * b + (row[col.CROSS_MOMENT] - ability * speed) / (prior.ability_sd * prior.speed_sd)
    group = integers(packed, at.GROUP)[person]
    part(gradient, packed, at.PRIOR_ABILITY)[person] += k * (a - rho * b) / prior.ability_sd
    part(gradient, packed, at.PRIOR_SPEED)[person] += k * (b - rho * a) / prior.speed_sd
    part(gradient, packed, at.ABILITY_SD)[group] += (k * (aa - rho * ab) - 1) / prior.ability_sd
    part(gradient, packed, at.SPEED_SD)[0] += (k * (bb - rho * ab) - 1) / prior.speed_sd
    part(gradient, packed, at.CORRELATION)[0] += k * (rho + k * ((1 + rho * rho) * ab - rho * (aa + bb)))


@Density
def summed_states(parameters: Address, derivatives: Address, packed: Address, report: Address) -> float:
    """The log likelihood. A report holds the table of persons, and any list of guesses after it."""
    start, n_persons = integers(packed, at.PARAMETER_START), integers(packed, at.GROUP).size
    n_nodes = int(numba.carray(parameters, start[at.NODES], np.float64)[start[at.N_NODES]])
    shape = (reals(packed, at.LOG_LIMIT).size, n_nodes)
    first_cell = start[at.NODES] + n_nodes
    values = numba.carray(parameters, first_cell + shape[0] * n_nodes, np.float64)
    gradient = numba.carray(derivatives, values.size, np.float64)
    if not _is_valid(values, packed):
        return -math.inf
    cells, crude = time_cells(values, packed), np.empty((n_persons, 4))
    speeds, sizes = _speed_grid(values, packed, cells, crude), integers(packed, at.SIZES)
    if not 0 < speeds.size * (2 * n_nodes + 5 * shape[0] + 7 * sizes[at.MOST_TERMS]) < _MAX_WORK:
        return -math.inf
    nodes = values[start[at.NODES] : first_cell]
    if not _resolves_abilities(values, packed, nodes, crude):
        return -math.inf
    scores = make_scores(nodes, values[first_cell:].reshape(shape))
    terms = make_terms(packed, cells, part(values, packed, at.SKEW).size > 0, speeds)
    guesses, work = make_guesses(values, packed, speeds), make_work(packed, n_nodes, speeds.size)

    reporting, n_listed = not is_null(report), guesses.posterior.size * sizes[at.LISTS_GUESSES]
    size = n_persons * col.WIDTH
    reported = (
        numba.carray(report, size + 2 * n_listed, np.float64) if reporting else np.empty(size + 2 * n_listed)
    )
    persons, listed = reported[:size].reshape((n_persons, col.WIDTH)), reported[size:].reshape((n_listed, 2))
    summed = _sum_persons(
        values, packed, crude, scores, terms, guesses, work, persons, listed, reporting, gradient
    )
    pull_scores(scores, gradient[first_cell:].reshape(shape))
    pull_times(terms, packed, gradient)
    if guesses.possible:
        pull_guesses(values, packed, guesses, speeds, gradient)
    return summed if abs(summed) < math.inf else -math.inf


@loop
def _sum_persons(
    values: np.ndarray,
    packed: Address,
    crude: np.ndarray,
    scores: Scores,
    terms: Terms,
    guesses: Guesses,
    work: Work,
    persons: np.ndarray,
    listed: np.ndarray,
    drawing: bool,
    gradient: np.ndarray,
) -> float:
    summed = 0.0
    for person in range(persons.shape[0]):
        prior, row = _population(values, packed, person), persons[person]
        value, window = _integrate(packed, person, prior, crude[person], scores, terms, guesses, work)
        row[col.LOG_LIKELIHOOD] = value
        summed += value
        _take_moments(scores.nodes, terms.speeds, work, window, row)
        _pull_population(packed, person, prior, row, gradient)
        pull_responses(packed, person, scores, terms, guesses, work, window)
        if drawing:
            q, s = _draw(scores.nodes, terms.speeds, work, window, row)
            if listed.size:
                list_guesses(packed, person, scores, guesses, work, q, s, listed)
    return summed
