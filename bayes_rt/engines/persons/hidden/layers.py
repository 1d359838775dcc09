"""The integral of a person with hidden scores: layer after layer, outwards from the heaviest.

Each layer has speed nodes of its own, around where speed would lie had every time-out come just after its
limit. A layer's window grows on any side whose edge holds weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....backend.aliases import Address
from ....backend.kernels import inline, integers, loop, reals, step
from ....backend.lanes import LANES, add_to, at_least, largest, load, repeated, store, total, whole_lanes
from ....backend.vector_math import add_scaled, exp, fill
from .. import layout as at
from .. import moments as col
from ..grids import DONE, TOO_FINE, TOO_NARROW
from ..layout import part
from ..moments import pick, take_moments
from .terms import (
    GENERAL,
    INTENSITY,
    LOADING,
    PER_SD,
    Terms,
    hidden_span,
    lay_heights,
    log_factors,
    make_terms,
    multiply_in,
    pull_layer,
    pull_terms,
)

_SPACING_IN_SDS = 1.1
# Nodes within this of a person's top log weight start in the window, with one more on each side.
_FADED = 12.0
_EDGE_WEIGHT = 1e-6
# An odd number of lanes, so that the rows of an array fall on different lines of the cache.
_MAX_SPEEDS = 65 * LANES
# Rows of the sums over layers: the first four moments of speed, and its product with the outer factor.
_CROSS = 4


class Work(NamedTuple):
    resolution: float
    overall: tuple[float, float]
    n_abilities: int
    ability: np.ndarray  # padded to whole lanes, like every axis of ability here
    general: np.ndarray  # one 0 in the HM
    surface: np.ndarray  # layer, ability: the log weight that a pattern's persons share
    mass: np.ndarray  # layer, ability: their summed posteriors
    posterior: np.ndarray  # layer, ability: of the person in hand, before it is normalised
    logs: np.ndarray  # ability, speed
    weights: np.ndarray
    line: np.ndarray
    speed_mass: np.ndarray
    layer_mass: np.ndarray
    moments: np.ndarray


class Gaussian(NamedTuple):
    """A layer's log integrand without the surface and the hidden scores, by ability a and speed s.

    level + on_ability a + on_speed s - (ability_precision a^2 + speed_precision s^2) / 2 - cross a s
    """

    level: float
    on_ability: float
    on_speed: float
    ability_precision: float
    speed_precision: float
    cross: float


@step
def make_work(
    values: np.ndarray, packed: Address, ability: np.ndarray, general: np.ndarray
) -> tuple[Work, Terms]:
    resolution = part(values, packed, at.RESOLUTION)[0]
    size, n_speeds = whole_lanes(ability.size), whole_lanes(int(_MAX_SPEEDS * resolution))
    padded, shape = np.empty(size), (general.size, size)
    for q in range(size):
        padded[q] = ability[min(q, ability.size - 1)]
    work = Work(
        resolution,
        col.overall_weights(values, packed),
        ability.size,
        padded,
        general,
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.empty((size, n_speeds)),
        np.empty((size, n_speeds)),
        np.empty(size),
        np.empty(n_speeds),
        np.empty(general.size),
        np.empty((_CROSS + 1, LANES)),
    )
    return work, make_terms(values, packed, padded, max(-general[0], general[-1]), n_speeds)


@inline
def _gaussian(person: np.ndarray, work: Work, general: float) -> Gaussian:
    linear, precision, cross = person[col.OUTER_LINEAR], person[col.OUTER_PRECISION], person[col.CROSS]
    on_speed, speed_precision = person[col.SPEED_LINEAR], person[col.SPEED_PRECISION]
    if work.general.size == 1:
        return Gaussian(0.0, linear, on_speed, precision, speed_precision, cross)
    level = general * (person[col.GENERAL_TILT] + linear - 0.5 * precision * general)
    return Gaussian(level, person[col.ABILITY_TILT], on_speed - cross * general, 0.0, speed_precision, 0.0)


@inline
def _along(work: Work, form: Gaussian, layer: int, q: int, speed: float, spread: float) -> Any:
    """The log weight at a lane of abilities, with speed integrated around a value if it has a variance."""
    a = load(work.ability, q)
    slope = form.on_speed - form.speed_precision * speed - form.cross * a
    level = form.level + speed * (form.on_speed - 0.5 * form.speed_precision * speed)
    by_ability = a * (form.on_ability - form.cross * speed - 0.5 * form.ability_precision * a)
    return load(work.surface, (layer, q)) + level + by_ability + 0.5 * spread * slope * slope


@loop
def _start(person: np.ndarray, work: Work) -> tuple[int, float]:
    """The layer and the ability of most weight, were the hidden scores 0 and their times missing."""
    top, best, ability = -math.inf, 0, 0.0
    for layer in range(0, work.general.size, 3):
        form = _gaussian(person, work, work.general[layer])
        for q in range(0, work.ability.size, LANES):
            peak = largest(_along(work, form, layer, q, 0.0, 1 / form.speed_precision))
            if peak > top and q + LANES <= work.n_abilities:
                top, best, ability = peak, layer, work.ability[q + LANES // 2]
    return best, ability


@inline
def _expected_speed(
    packed: Address, row: int, terms: Terms, form: Gaussian, ability: float, general: float
) -> float:
    linear, precision, cells = form.on_speed - form.cross * ability, form.speed_precision, terms.cells
    first, last = hidden_span(packed, row)
    for r in range(first, last):
        c = integers(packed, at.HIDDEN_TIME_CELL)[r]
        late = 0.6 * integers(packed, at.HIDDEN_TIMED_OUT)[r] / cells[c, PER_SD]
        early = (
            cells[c, INTENSITY] + cells[c, GENERAL] * general - reals(packed, at.HIDDEN_LOG_TIME)[r] - late
        )
        weight = cells[c, LOADING] * cells[c, PER_SD] ** 2
        linear, precision = linear + weight * early, precision + weight * cells[c, LOADING]
    return linear / precision


@inline
def _lay_speeds(
    packed: Address, row: int, terms: Terms, general: float, centre: float, spacing: float, width: int
) -> float:
    for s in range(width):
        terms.speeds[s] = centre + spacing * (s - width // 2)
    return lay_heights(packed, row, terms, general, width)


@loop
def _ability_window(
    packed: Address,
    row: int,
    work: Work,
    terms: Terms,
    form: Gaussian,
    layer: int,
    s: int,
    scale: float,
    top: float,
    centred_at: float,
    precision: float,
) -> tuple[int, int, float]:
    """The abilities that matter in a layer, if any, and the top log weight so far, from one speed."""
    line, speed = work.line, terms.speeds[s]
    for q in range(0, work.ability.size, LANES):
        # In the HM, speed follows ability away from the value at which it was centred.
        apart = load(work.ability, q) - centred_at
        values = _along(work, form, layer, q, speed, 0.0) + log_factors(packed, row, terms, q, s) + scale
        store(line, q, values + (0.5 * form.cross**2 / precision) * apart * apart)
    best, low, high = top, work.n_abilities, -1
    for q in range(work.n_abilities):
        best = line[q] if line[q] > best else best
    for q in range(work.n_abilities):
        if line[q] > best - _FADED:
            low, high = min(low, q), q
    return (max(low - 1, 0), min(high + 2, work.n_abilities), best) if high >= 0 else (0, 0, best)


@loop
def _weigh(
    packed: Address, row: int, work: Work, terms: Terms, form: Gaussian, layer: int, window: Any, unit: float
) -> tuple[float, float]:
    """Write a layer's weights and their margins. Returns their sum, and the log of their unit.

    That is `unit`, or if it is NaN about the largest weight.
    """
    low, high, width = window
    for s in range(0, width, LANES):
        speed = load(terms.speeds, s)
        level = form.level + speed * (form.on_speed - 0.5 * form.speed_precision * speed)
        for q in range(low, high):
            a = work.ability[q]
            by_ability = work.surface[layer, q] + a * (form.on_ability - 0.5 * form.ability_precision * a)
            store(work.logs, (q, s), level + by_ability - form.cross * a * speed)
            store(work.weights, (q, s), 1.0)
        store(work.speed_mass, s, 0.0)
    multiply_in(packed, row, terms, window, work.logs, work.weights)
    if unit != unit:
        peak = repeated(-math.inf)
        for q in range(low, high):
            for s in range(0, width, LANES):
                peak = at_least(peak, load(work.logs, (q, s)))
        unit = largest(peak)
    summed = 0.0
    for q in range(low, high):
        across = repeated(0.0)
        for s in range(0, width, LANES):
            weights = load(work.weights, (q, s)) * exp(at_least(load(work.logs, (q, s)) - unit, -200.0))
            store(work.weights, (q, s), weights)
            add_to(work.speed_mass, s, weights)
            across += weights
        work.line[q] = total(across)
        summed += work.line[q]
    return summed, unit


@loop
def _add_layer(work: Work, speeds: np.ndarray, layer: int, window: Any) -> None:
    low, high, width = window
    for s in range(0, width, LANES):
        speed, power = load(speeds, s), load(work.speed_mass, s)
        by_outer = power * work.general[layer]
        for q in range(low, high if work.general.size == 1 else low):
            by_outer += work.ability[q] * load(work.weights, (q, s))
        add_to(work.moments, (_CROSS, 0), by_outer * speed)
        for order in range(_CROSS):
            power *= speed
            add_to(work.moments, (order, 0), power)
    for q in range(low, high):
        work.posterior[layer, q] = work.line[q]


@loop
def _add_overall(person: np.ndarray, work: Work, layer: int, scale: float) -> None:
    for q in range(work.n_abilities):
        power = scale * work.posterior[layer, q]
        for order in range(col.DRAW):
            power *= work.overall[0] * work.ability[q] + work.overall[1] * work.general[layer]
            person[col.OVERALL + order] += power


@loop
def _draw(person: np.ndarray, work: Work, speeds: np.ndarray, layer: int, window: Any, summed: float) -> None:
    """Let a layer replace the draw so far, with its share of the weight so far."""
    low, high, width = window
    mass, uniform = work.layer_mass[layer], person[col.NORMAL_NOISE]
    if uniform * summed >= mass:
        person[col.NORMAL_NOISE] = (uniform * summed - mass) / (summed - mass)
        return
    person[col.NORMAL_NOISE] = uniform * summed / mass
    person[col.GENERAL + col.DRAW] = work.general[layer]
    q, place = pick(work.line[low:high], person[col.UNIFORM_NOISE] * mass)
    person[col.ABILITY + col.DRAW] = work.ability[low + q] + place * (work.ability[1] - work.ability[0])
    s, place = pick(work.weights[low + q, :width], person[col.UNIFORM_NOISE + 1] * work.line[low + q])
    person[col.SPEED + col.DRAW] = speeds[s] + place * (speeds[1] - speeds[0])


@loop
def _sum_layers(
    packed: Address, row: int, person: np.ndarray, work: Work, terms: Terms, spacing: float, drawing: bool
) -> Any:
    """Return the outcome, the sum of the weights, and the log of their unit."""
    start, ability = _start(person, work)
    top, unit, summed = -math.inf, math.nan, 0.0
    offset, width = 0.0, whole_lanes(int(2 * LANES * work.resolution))
    for direction in (1, -1):
        for layer in range(start - (direction < 0), work.general.size if direction > 0 else -1, direction):
            general = work.general[layer]
            form = _gaussian(person, work, general)
            centre = _expected_speed(packed, row, terms, form, ability, general)
            scale = _lay_speeds(packed, row, terms, general, centre + offset, spacing, width)
            low, high, top = _ability_window(
                packed,
                row,
                work,
                terms,
                form,
                layer,
                width // 2,
                scale,
                top,
                ability,
                person[col.SHARPEST_SPEED],
            )
            if low == high:
                break
            while True:
                wanted = unit - scale if summed else math.nan
                mass, used = _weigh(packed, row, work, terms, form, layer, (low, high, width), wanted)
                unit = used + scale
                heavy = _EDGE_WEIGHT * (summed + mass)
                below, above = work.line[low] > heavy, work.line[high - 1] > heavy
                slower, faster = work.speed_mass[0] > heavy, work.speed_mass[width - 1] > heavy
                if not (below or above or slower or faster):
                    break
                if (below and low == 0) or (above and high == work.n_abilities):
                    return TOO_NARROW, summed, unit
                more = 2 + (high - low) // 4
                low, high = max(low - more * below, 0), min(high + more * above, work.n_abilities)
                if slower or faster:
                    more = whole_lanes(width // 4)
                    offset += 0.5 * more * spacing * (int(faster) - int(slower))
                    width += more
                    if width > terms.speeds.size:
                        return TOO_FINE, summed, unit
                    scale = _lay_speeds(packed, row, terms, general, centre + offset, spacing, width)
            summed += mass
            work.layer_mass[layer] = mass
            _add_layer(work, terms.speeds, layer, (low, high, width))
            pull_layer(packed, row, terms, (low, high, width), work.ability, general, work.weights)
            if drawing:
                _draw(person, work, terms.speeds, layer, (low, high, width), summed)
    if work.general.size > 1 and work.layer_mass[0] + work.layer_mass[-1] > 10 * _EDGE_WEIGHT * summed:
        return TOO_NARROW, summed, unit
    return DONE if 0 < summed < 1e250 else TOO_FINE, summed, unit


@loop
def integrate_hidden(
    packed: Address,
    row: int,
    person: np.ndarray,
    work: Work,
    terms: Terms,
    gradient: np.ndarray,
    drawing: bool,
) -> int:
    """Write a person's likelihood and moments, and add to `work.mass` and to the hidden scores' gradient."""
    if not terms.run:
        return TOO_FINE
    spacing = _SPACING_IN_SDS / (math.sqrt(person[col.SHARPEST_SPEED]) * work.resolution)
    fill(work.layer_mass, 0.0)
    for order in range(_CROSS + 1):
        store(work.moments, (order, 0), 0.0)
    person[col.NORMAL_NOISE] = person[col.UNIFORM_NOISE + 2]
    outcome, summed, unit = _sum_layers(packed, row, person, work, terms, spacing, drawing)
    if outcome != DONE:
        return outcome
    fill(work.line, 0.0)
    fill(person[col.OVERALL : col.OVERALL + col.DRAW], 0.0)
    for layer in range(work.general.size):
        if work.layer_mass[layer]:
            add_scaled(work.line, work.posterior[layer], 1.0)
            add_scaled(work.mass[layer], work.posterior[layer], 1 / summed)
            if drawing:
                _add_overall(person, work, layer, 1 / summed)
            fill(work.posterior[layer], 0.0)
    take_moments(work.ability, work.line, person[col.ABILITY :])
    for order in range(_CROSS):
        person[col.SPEED + order] = total(load(work.moments, (order, 0))) / summed
    person[col.CROSS_MOMENT] = total(load(work.moments, (_CROSS, 0))) / summed
    volume = summed * spacing * (work.ability[1] - work.ability[0])
    if work.general.size > 1:
        take_moments(work.general, work.layer_mass, person[col.GENERAL :])
        volume *= work.general[1] - work.general[0]
        person[col.GENERAL + col.DRAW] += (person[col.NORMAL_NOISE] - 0.5) * (
            work.general[1] - work.general[0]
        )
        col.draw_overall(person, work.overall)
    person[col.LOG_LIKELIHOOD] = person[col.CONSTANT] + unit + math.log(volume)
    pull_terms(packed, row, terms, 1 / summed, gradient)
    return DONE
