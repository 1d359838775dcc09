"""The factors that hidden scores add to the tuned kernels' integrand, and their gradient.

With times by score, a response whose score is hidden by a time-out, or missing, has the likelihood::

    P_0 * sum over scores k of (P_k / P_0) * f_k(time | speed, general)

So it stands in its person's pattern as a score of 0, and the sum is one more factor. For adjacent categories
P_k / P_0 is a function of ability times one of the general factor. A *layer* is the plane of ability and
speed at one value of the general factor; the HM has one layer.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....backend.aliases import Address, Vector
from ....backend.kernels import inline, integers, loop, reals, step
from ....backend.lanes import (
    LANES,
    add_to,
    at_least,
    at_most,
    largest,
    load,
    repeated,
    store,
    total,
    where_negative,
)
from ....backend.vector_math import LOG_2PI, exp, log, normal_tail_ratio, split_exponent
from .. import layout as at
from ..layout import part

# A response's factor is scaled to about 1 at its best speed, and kept above this.
_LOG_FLOOR = -60.0
# Columns of the table of cells. A time's z is (INTENSITY + GENERAL general - LOADING speed - log time) / sd.
INTENSITY, LOADING, GENERAL, PER_SD, _LOG_ODDS_BY_GENERAL = range(5)
# Rows of a term's sums: its posterior weight and its derivative by z, each alone and by two factors.
_WEIGHT, _WEIGHT_ABILITY, _WEIGHT_GENERAL, _SLOPE, _SLOPE_SPEED, _SLOPE_GENERAL = range(6)


class Terms(NamedTuple):
    """A term is one score of one hidden response of the person in hand."""

    cells: np.ndarray
    odds: np.ndarray  # cell, ability node
    run: int  # this many factors can be multiplied without overflow; 0 if not even one fits
    speeds: np.ndarray
    heights: np.ndarray  # term, speed node: all of a term but its odds by ability
    slopes: np.ndarray  # of the heights by z
    ratios: np.ndarray  # ability node, lane
    sums: np.ndarray  # term, row, lane


@inline
def hidden_span(packed: Address, row: int) -> tuple[int, int]:
    start = integers(packed, at.ROW_HIDDEN_START)
    return start[row], start[row + 1]


@step
def make_terms(
    values: np.ndarray, packed: Address, ability: np.ndarray, reach: float, n_speeds: int
) -> Terms:
    """`ability` is padded to whole lanes, and `reach` is the largest size of the general factor."""
    slope, intercepts = part(values, packed, at.DISCRIMINATION), part(values, packed, at.INTERCEPT)
    loading, step_start = part(values, packed, at.GENERAL_SCORE_LOADING), integers(packed, at.STEP_START)
    n_cells, bound = intercepts.size + slope.size, -_LOG_FLOOR
    cells, odds = np.zeros((n_cells, _LOG_ODDS_BY_GENERAL + 1)), np.empty((n_cells, ability.size))
    for j in range(slope.size):
        summed = 0.0
        for k in range(step_start[j + 1] - step_start[j] + 1):
            c = step_start[j] + j + k
            summed += intercepts[step_start[j] + k - 1] if k else 0.0
            cells[c, INTENSITY] = part(values, packed, at.TIME_INTENSITY)[c]
            cells[c, LOADING] = part(values, packed, at.SPEED_LOADING)[c]
            cells[c, PER_SD] = 1 / part(values, packed, at.TIME_SD)[c]
            if loading.size:
                cells[c, GENERAL] = part(values, packed, at.GENERAL_TIME_LOADING)[c]
                cells[c, _LOG_ODDS_BY_GENERAL] = k * loading[j]
            for q in range(0, ability.size, LANES):
                store(odds, (c, q), exp(k * slope[j] * load(ability, q) + summed))
            widest = abs(k * slope[j]) * max(-ability[0], ability[-1]) + abs(summed)
            bound = max(bound, widest + abs(cells[c, _LOG_ODDS_BY_GENERAL]) * reach)
    n_terms = integers(packed, at.MOST_HIDDEN_TERMS)[0]
    return Terms(
        cells,
        odds,
        int(600 / bound),
        np.empty(n_speeds),
        np.empty((n_terms, n_speeds)),
        np.empty((n_terms, n_speeds)),
        np.empty((ability.size, LANES)),
        np.zeros((n_terms, _SLOPE_GENERAL + 1, LANES)),
    )


@loop
def lay_heights(packed: Address, row: int, terms: Terms, general: float, width: int) -> float:
    """Write the terms at the first `width` speeds of a layer, and return the log of their common scale."""
    (first, last), cells, scales = hidden_span(packed, row), terms.cells, 0.0
    term_start, time_cell = integers(packed, at.HIDDEN_TERM_START), integers(packed, at.HIDDEN_TIME_CELL)
    for r in range(first, last):
        log_time, timed_out = reals(packed, at.HIDDEN_LOG_TIME)[r], integers(packed, at.HIDDEN_TIMED_OUT)[r]
        origin, n_terms = term_start[r] - term_start[first], term_start[r + 1] - term_start[r]
        nearest = repeated(-math.inf)
        for k in range(n_terms):
            c = time_cell[r] + k
            start = (cells[c, INTENSITY] + cells[c, GENERAL] * general - log_time) * cells[c, PER_SD]
            for s in range(0, width, LANES):
                z = start - cells[c, LOADING] * cells[c, PER_SD] * load(terms.speeds, s)
                store(terms.slopes, (origin + k, s), z)
                short = at_most(z, 0.0) if timed_out else z
                nearest = at_least(nearest, -0.5 * short * short)
        scale = largest(nearest)
        scales += scale if timed_out else scale - log_time - 0.5 * LOG_2PI
        for k in range(n_terms):
            c = time_cell[r] + k
            level = exp(cells[c, _LOG_ODDS_BY_GENERAL] * general) if k else 1.0
            for s in range(0, width, LANES):
                z = load(terms.slopes, (origin + k, s))
                bell = level * exp(at_least(-0.5 * z * z - scale, _LOG_FLOOR))
                if timed_out:
                    # Wherever z is positive, the scale is 0.
                    tail = bell * normal_tail_ratio(at_least(z, 0.0 - z))
                    height, slope = where_negative(z, tail, level - tail), bell * math.exp(-0.5 * LOG_2PI)
                else:
                    height = bell * cells[c, PER_SD]
                    slope = 0.0 - z * height
                store(terms.heights, (origin + k, s), height)
                store(terms.slopes, (origin + k, s), slope)
    return scales


@inline
def log_factors(packed: Address, row: int, terms: Terms, q: int, s: int) -> Any:
    """The log of the product of a person's factors, at a lane of abilities and one speed."""
    first, last = hidden_span(packed, row)
    term_start, time_cell = integers(packed, at.HIDDEN_TERM_START), integers(packed, at.HIDDEN_TIME_CELL)
    logs = repeated(0.0)
    for run in range(first, last, terms.run):
        product = repeated(1.0)
        for r in range(run, min(run + terms.run, last)):
            origin = term_start[r] - term_start[first]
            factor = repeated(terms.heights[origin, s])
            for k in range(1, term_start[r + 1] - term_start[r]):
                factor += load(terms.odds, (time_cell[r] + k, q)) * terms.heights[origin + k, s]
            product *= factor
        logs += log(product)
    return logs


@inline
def _lay_factor(terms: Terms, origin: int, cell: int, n_terms: int, low: Any, high: Any, s: int) -> None:
    """Write one response's factor to `ratios`, at some abilities and a lane of speeds."""
    lowest = load(terms.heights, (origin, s))
    odds = terms.odds[cell + min(n_terms - 1, 1)]
    height = load(terms.heights, (origin + 1, s)) if n_terms > 1 else repeated(0.0)
    for q in range(low, high):
        store(terms.ratios, (q, 0), lowest + odds[q] * height)
    for k in range(2, n_terms):
        odds, height = terms.odds[cell + k], load(terms.heights, (origin + k, s))
        for q in range(low, high):
            add_to(terms.ratios, (q, 0), odds[q] * height)


@loop
def multiply_in(
    packed: Address, row: int, terms: Terms, window: Any, logs: np.ndarray, weights: Vector
) -> None:
    """Multiply a person's factors into exp(logs) * weights, and leave the weights near 1."""
    (first, last), low, high = hidden_span(packed, row), np.uint64(window[0]), np.uint64(window[1])
    term_start, time_cell = integers(packed, at.HIDDEN_TERM_START), integers(packed, at.HIDDEN_TIME_CELL)
    for s in range(0, window[2], LANES):
        for run in range(first, last, terms.run):
            for r in range(run, min(run + terms.run, last)):
                origin, n_terms = term_start[r] - term_start[first], term_start[r + 1] - term_start[r]
                _lay_factor(terms, origin, time_cell[r], n_terms, low, high, s)
                for q in range(low, high):
                    store(weights, (q, s), load(weights, (q, s)) * load(terms.ratios, (q, 0)))
            for q in range(low, high):
                mantissa, rest = split_exponent(load(weights, (q, s)))
                store(weights, (q, s), mantissa)
                add_to(logs, (q, s), rest)


@loop
def pull_layer(
    packed: Address, row: int, terms: Terms, window: Any, ability: Vector, general: float, weights: Vector
) -> None:
    """Add a layer's posterior weights to the terms' sums."""
    (first, last), low, high = hidden_span(packed, row), np.uint64(window[0]), np.uint64(window[1])
    term_start, time_cell = integers(packed, at.HIDDEN_TERM_START), integers(packed, at.HIDDEN_TIME_CELL)
    ratios, sums = terms.ratios, terms.sums
    for r in range(first, last):
        origin, n_terms = term_start[r] - term_start[first], term_start[r + 1] - term_start[r]
        for s in range(0, window[2], LANES):
            _lay_factor(terms, origin, time_cell[r], n_terms, low, high, s)
            by_height, by_ability = repeated(0.0), repeated(0.0)
            for q in range(low, high):
                ratio = load(weights, (q, s)) / load(ratios, (q, 0))
                store(ratios, (q, 0), ratio)
                by_height += ratio
            for k in range(n_terms):
                t = origin + k
                if k:
                    odds, by_height, by_ability = terms.odds[time_cell[r] + k], repeated(0.0), repeated(0.0)
                    for q in range(low, high):
                        share = load(ratios, (q, 0)) * odds[q]
                        by_height, by_ability = by_height + share, by_ability + share * ability[q]
                height, slope = load(terms.heights, (t, s)), by_height * load(terms.slopes, (t, s))
                add_to(sums, (t, _WEIGHT, 0), by_height * height)
                add_to(sums, (t, _WEIGHT_ABILITY, 0), by_ability * height)
                add_to(sums, (t, _WEIGHT_GENERAL, 0), by_height * height * general)
                add_to(sums, (t, _SLOPE, 0), slope)
                add_to(sums, (t, _SLOPE_SPEED, 0), slope * load(terms.speeds, s))
                add_to(sums, (t, _SLOPE_GENERAL, 0), slope * general)


@inline
def _take(sums: np.ndarray, term: int, row: int) -> float:
    value = total(load(sums, (term, row, 0)))
    store(sums, (term, row, 0), 0.0)
    return value


@loop
def pull_terms(packed: Address, row: int, terms: Terms, scale: float, gradient: np.ndarray) -> None:
    """Add a person's sums, times `scale`, to the gradient, and clear them."""
    (first, last), sums = hidden_span(packed, row), terms.sums
    term_start, time_cell = integers(packed, at.HIDDEN_TERM_START), integers(packed, at.HIDDEN_TIME_CELL)
    bifactor = part(gradient, packed, at.GENERAL_TIME_LOADING).size > 0
    for r in range(first, last):
        j, log_time = integers(packed, at.HIDDEN_ITEM)[r], reals(packed, at.HIDDEN_LOG_TIME)[r]
        for k in range(term_start[r + 1] - term_start[r]):
            t, c = term_start[r] - term_start[first] + k, time_cell[r] + k
            weight, per_sd = scale * _take(sums, t, _WEIGHT), terms.cells[c, PER_SD]
            by_ability, by_general = _take(sums, t, _WEIGHT_ABILITY), _take(sums, t, _WEIGHT_GENERAL)
            for h in range(k):
                part(gradient, packed, at.INTERCEPT)[integers(packed, at.STEP_START)[j] + h] += weight
            part(gradient, packed, at.DISCRIMINATION)[j] += k * scale * by_ability
            on_intensity = scale * per_sd * _take(sums, t, _SLOPE)
            on_loading = -scale * per_sd * _take(sums, t, _SLOPE_SPEED)
            on_general = scale * per_sd * _take(sums, t, _SLOPE_GENERAL)
            on_scale = (terms.cells[c, INTENSITY] - log_time) * on_intensity
            on_scale += terms.cells[c, LOADING] * on_loading + terms.cells[c, GENERAL] * on_general
            on_scale += 0.0 if integers(packed, at.HIDDEN_TIMED_OUT)[r] else weight
            part(gradient, packed, at.TIME_INTENSITY)[c] += on_intensity
            part(gradient, packed, at.SPEED_LOADING)[c] += on_loading
            part(gradient, packed, at.TIME_SD)[c] -= per_sd * on_scale
            if bifactor:
                part(gradient, packed, at.GENERAL_SCORE_LOADING)[j] += k * scale * by_general
                part(gradient, packed, at.GENERAL_TIME_LOADING)[c] += on_general
