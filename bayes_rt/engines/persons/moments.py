"""What is known of each person: the Gaussian part of the integrand, and the posterior moments.

Speed is tied to one other factor, the *outer* one: ability in the HM and the general factor in Bi-HM.
The Gaussian part of the log integrand is, with o for the outer factor and s for speed::

    CONSTANT + OUTER_LINEAR o + SPEED_LINEAR s - OUTER_PRECISION o^2 / 2 - SPEED_PRECISION s^2 / 2 - CROSS o s
"""

import math
from typing import Any

import numpy as np

from ...backend.aliases import Address
from ...backend.kernels import inline, integers, loop, reals, small_integers, step, view
from ...backend.vector_math import LOG_2PI, add_scaled, dot, exp, log
from . import layout as at
from .layout import part

# Columns of the table of persons.
(
    LOG_LIKELIHOOD,  # without the terms of the intercepts, which the categories' counts give
    CONSTANT,
    OUTER_LINEAR,
    OUTER_PRECISION,
    SPEED_LINEAR,
    SPEED_PRECISION,
    CROSS,
    ABILITY_TILT,  # Bi-HM: all that is linear in ability
    GENERAL_TILT,  # Bi-HM: what the scores add that is linear in the general factor
    PRIOR_ABILITY,
    PRIOR_SPEED,
    SHARPEST_OUTER,  # precisions if censored times were observed, which bound the true ones
    SHARPEST_SPEED,
    CROSS_MOMENT,
    NORMAL_NOISE,  # supplied by a caller who wants draws
    UNIFORM_NOISE,  # likewise, three columns
) = range(16)
# Each factor has its first four raw moments, then a uniform number that a draw of the factor replaces.
# Bi-HM reports the same of the overall ability, on which its scores load.
ABILITY, SPEED, GENERAL, OVERALL, WIDTH = 18, 23, 28, 33, 38
DRAW = 4


@inline
def group_rows(packed: Address, group: int) -> tuple[int, int]:
    patterns = integers(packed, at.GROUP_PATTERN_START)
    rows = integers(packed, at.PATTERN_ROW_START)
    return rows[patterns[group]], rows[patterns[group + 1]]


@inline
def overall_weights(values: np.ndarray, packed: Address) -> tuple[float, float]:
    """The direction of Bi-HM's summed score loadings: the weights of ability and the general factor."""
    step_start, on_ability, on_general = integers(packed, at.STEP_START), 0.0, 0.0
    for j, loading in enumerate(part(values, packed, at.GENERAL_SCORE_LOADING)):
        on_ability += (step_start[j + 1] - step_start[j]) * part(values, packed, at.DISCRIMINATION)[j]
        on_general += (step_start[j + 1] - step_start[j]) * loading
    length = math.hypot(on_ability, on_general)
    return (on_ability / length, on_general / length) if length else (1.0, 0.0)


@inline
def draw_overall(person: np.ndarray, weights: tuple[float, float]) -> None:
    person[OVERALL + DRAW] = weights[0] * person[ABILITY + DRAW] + weights[1] * person[GENERAL + DRAW]


@loop
def _score_sums(scores: np.ndarray, slope: np.ndarray, general: np.ndarray) -> tuple[float, float]:
    on_ability = on_general = 0.0
    for j in range(scores.size):
        on_ability += scores[j] * slope[j]
        on_general += scores[j] * general[j]
    return on_ability, on_general


# Rows of the table of the items' time parameters.
_INTENSITY, _LOADING, _GENERAL, _WEIGHT, _NORMALISER = range(5)
# Rows of the items' sums that follow the six of the moments.
_BY_SPEED, _BY_GENERAL = 6, 7


@step
def time_items(values: np.ndarray, packed: Address) -> np.ndarray:
    sd = part(values, packed, at.TIME_SD)
    general = part(values, packed, at.GENERAL_TIME_LOADING)
    items = np.zeros((5, sd.size))
    for j in range(sd.size):
        items[_INTENSITY, j] = part(values, packed, at.TIME_INTENSITY)[j]
        items[_LOADING, j] = part(values, packed, at.SPEED_LOADING)[j]
        items[_GENERAL, j] = general[j] if general.size else 0.0
        items[_WEIGHT, j] = 1 / (sd[j] * sd[j])
        items[_NORMALISER, j] = math.log(sd[j]) + 0.5 * LOG_2PI
    return items


@inline
def _add_times(
    log_times: np.ndarray, items: np.ndarray, first: int, person: np.ndarray, bifactor: bool
) -> None:
    intensity, loading, general = items[_INTENSITY, first:], items[_LOADING, first:], items[_GENERAL, first:]
    weights, normaliser = items[_WEIGHT, first:], items[_NORMALISER, first:]
    constant = on_speed = on_general = speed_precision = general_precision = cross = 0.0
    for j in range(log_times.size):
        time, f, h = log_times[j], loading[j], general[j]
        residual, weight, jacobian = time - intensity[j], weights[j], normaliser[j] + time
        if time != time:
            residual = weight = jacobian = 0.0
        constant += jacobian + 0.5 * weight * residual * residual
        on_speed += weight * f * residual
        speed_precision += weight * f * f
        if bifactor:
            on_general += weight * h * residual
            general_precision += weight * h * h
            cross += weight * f * h
    person[CONSTANT] -= constant
    person[SPEED_LINEAR] -= on_speed
    person[OUTER_LINEAR] += on_general
    person[SPEED_PRECISION] += speed_precision
    person[OUTER_PRECISION] += general_precision
    person[CROSS] -= cross


@inline
def _population(values: np.ndarray, packed: Address, group: int) -> tuple[float, float, float]:
    """The SDs and the correlation. A model without times gets a speed that nothing depends on."""
    speed_sd = part(values, packed, at.SPEED_SD)
    correlation = part(values, packed, at.CORRELATION)
    ability_sd = part(values, packed, at.ABILITY_SD)[group]
    return ability_sd, speed_sd[0] if speed_sd.size else 1.0, correlation[0] if correlation.size else 0.0


@inline
def _time_runs(packed: Address, row: int) -> tuple[int, int]:
    start = integers(packed, at.ROW_TIME_RUN_START)
    return start[row], start[row + 1]


@view
def _time_run(packed: Address, run: int) -> tuple[int, np.ndarray]:
    """The first column of a run of times, and their logs."""
    start = integers(packed, at.TIME_RUN_START)
    return integers(packed, at.TIME_RUN_COLUMN)[run], reals(packed, at.LOG_TIME)[start[run] : start[run + 1]]


@inline
def _sharpened(
    items: np.ndarray, j: int, outer: float, inner: float, cross: float
) -> tuple[float, float, float]:
    weight, f, h = items[_WEIGHT, j], items[_LOADING, j], items[_GENERAL, j]
    return outer + weight * h * h, inner + weight * f * f, cross - weight * f * h


@inline
def _sharpest_score(packed: Address, items: np.ndarray, hidden: int) -> int:
    """Among the time columns of a hidden response, that of the smallest SD."""
    start, first = integers(packed, at.HIDDEN_TERM_START), integers(packed, at.HIDDEN_TIME_CELL)[hidden]
    best = first
    for column in range(first, first + start[hidden + 1] - start[hidden]):
        best = column if items[_WEIGHT, column] > items[_WEIGHT, best] else best
    return best


@loop
def gather_evidence(values: np.ndarray, packed: Address, items: np.ndarray, persons: np.ndarray) -> None:
    """Fill in the Gaussian part of each person's integrand: the prior, the times and the score sums."""
    slope = part(values, packed, at.DISCRIMINATION)
    general = part(values, packed, at.GENERAL_SCORE_LOADING)
    bifactor, timed, second = general.size > 0, items.shape[1] > 0, general if general.size else slope
    ability_effect = part(values, packed, at.ABILITY_EFFECT)
    speed_effect = part(values, packed, at.SPEED_EFFECT)
    covariates = reals(packed, at.COVARIATES)
    scores = small_integers(packed, at.SCORE)
    row_runs = integers(packed, at.ROW_RUN_START)
    run_item = integers(packed, at.RUN_ITEM)
    run_start = integers(packed, at.RUN_START)
    row_hidden = integers(packed, at.ROW_HIDDEN_START)
    row_censored = integers(packed, at.ROW_CENSORED_START)
    censored = integers(packed, at.CENSORED_ITEM)
    for group in range(part(values, packed, at.ABILITY_SD).size):
        ability_sd, speed_sd, rho = _population(values, packed, group)
        free = 1 - rho * rho
        p_ability, p_speed = 1 / (free * ability_sd**2), 1 / (free * speed_sd**2)
        p_cross = -rho / (free * ability_sd * speed_sd)
        normaliser = (
            math.log(ability_sd * speed_sd) + 0.5 * math.log(free) + (1.5 if bifactor else 1) * LOG_2PI
        )
        group_ability = part(values, packed, at.ABILITY_MEAN)[group]
        group_speed = part(values, packed, at.SPEED_MEAN)[group] if timed else 0.0
        first, last = group_rows(packed, group)
        for row in range(first, last):
            person, own = persons[row], covariates[row * ability_effect.size :]
            ability = group_ability + dot(ability_effect, own)
            speed = group_speed + dot(speed_effect, own)
            on_ability, on_general = p_ability * ability + p_cross * speed, 0.0
            person[PRIOR_ABILITY], person[PRIOR_SPEED] = ability, speed
            person[SPEED_LINEAR] = p_speed * speed + p_cross * ability
            person[CONSTANT] = -normaliser - 0.5 * (on_ability * ability + person[SPEED_LINEAR] * speed)
            person[OUTER_LINEAR], person[OUTER_PRECISION] = 0.0, 1.0 if bifactor else p_ability
            person[SPEED_PRECISION], person[CROSS] = p_speed, p_cross
            for run in range(row_runs[row], row_runs[row + 1]):
                item, start, stop = run_item[run], run_start[run], run_start[run + 1]
                sums = _score_sums(scores[start:stop], slope[item:], second[item:])
                on_ability, on_general = on_ability + sums[0], on_general + sums[1]
            for run in range(*_time_runs(packed, row)):
                column, log_times = _time_run(packed, run)
                # With the flag written out, the HM gets a loop without the general factor's terms.
                if bifactor:
                    _add_times(log_times, items, column, person, True)
                else:
                    _add_times(log_times, items, column, person, False)
            person[ABILITY_TILT], person[GENERAL_TILT] = on_ability, on_general
            if not bifactor:
                person[OUTER_LINEAR] = on_ability
            outer, inner, cross = person[OUTER_PRECISION], person[SPEED_PRECISION], person[CROSS]
            for place in range(row_censored[row], row_censored[row + 1]):
                outer, inner, cross = _sharpened(items, censored[place], outer, inner, cross)
            for place in range(row_hidden[row], row_hidden[row + 1]):
                column = _sharpest_score(packed, items, place)
                outer, inner, cross = _sharpened(items, column, outer, inner, cross)
            person[SHARPEST_OUTER], person[SHARPEST_SPEED] = outer - cross * cross / inner, inner


@inline
def without_speed(person: np.ndarray) -> tuple[float, float]:
    """The outer factor's linear term and precision once speed is integrated out of the Gaussian part."""
    share = person[CROSS] / person[SPEED_PRECISION]
    linear = person[OUTER_LINEAR] - share * person[SPEED_LINEAR]
    return linear, person[OUTER_PRECISION] - share * person[CROSS]


@loop
def weigh(
    nodes: np.ndarray, curve: np.ndarray, linear: float, precision: float, top: float, out: np.ndarray
) -> None:
    """out = exp(curve + linear x - precision x^2 / 2 - top) at the nodes x."""
    for q in range(nodes.size):
        out[q] = exp(curve[q] + nodes[q] * (linear - 0.5 * precision * nodes[q]) - top)


@inline
def pick(weights: np.ndarray, share: float) -> tuple[int, float]:
    """The cell in which the weights' running sum passes `share`, and the place in it, from -1/2 to 1/2."""
    for q in range(weights.size):
        if share < weights[q]:
            return q, share / weights[q] - 0.5
        share -= weights[q]
    return weights.size - 1, 0.0


@loop
def take_moments(nodes: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> float:
    """Write the first four raw moments of weights on nodes, and return the weights' sum."""
    total = first = second = third = fourth = 0.0
    for q in range(nodes.size):
        x, weight = nodes[q], weights[q]
        square = weight * x * x
        total += weight
        first += weight * x
        second += square
        third += square * x
        fourth += square * x * x
    scale = 1 / total
    moments[0] = first * scale
    moments[1] = second * scale
    moments[2] = third * scale
    moments[3] = fourth * scale
    return total


@inline
def summarise_uncensored(person: np.ndarray, outer: int, area: float, top: float) -> None:
    """Write the likelihood, and from the outer factor's moments those of speed, which is normal given it.

    `area` is the integral of the outer factor's weights, from whose logs `top` was taken away.
    """
    x = person[outer:]
    v = 1 / person[SPEED_PRECISION]
    a, b = person[SPEED_LINEAR] * v, -person[CROSS] * v
    x1, x2, x3, x4 = b * x[0], b * b * x[1], b * b * b * x[2], b * b * b * b * x[3]
    y1, y2 = a + x1, a * (a + 2 * x1) + x2
    person[SPEED], person[SPEED + 1] = y1, y2 + v
    person[SPEED + 2] = a * (a * (a + 3 * x1) + 3 * x2) + x3 + 3 * v * y1
    person[SPEED + 3] = a * (a * (a * (a + 4 * x1) + 6 * x2) + 4 * x3) + x4 + 3 * v * (2 * y2 + v)
    person[CROSS_MOMENT] = a * x[0] + b * x[1]
    volume = area * math.sqrt(2 * math.pi * v)
    person[LOG_LIKELIHOOD] = person[CONSTANT] + 0.5 * a * person[SPEED_LINEAR] + top + log(volume)


@loop
def draw_uncensored(
    person: np.ndarray, outer: int, nodes: np.ndarray, weights: np.ndarray, total: float
) -> int:
    """Write a joint draw of the outer factor and speed, and return the outer node."""
    node, place = pick(weights, person[outer + DRAW] * total)
    x = person[outer + DRAW] = nodes[node] + place * (nodes[1] - nodes[0])
    mean = (person[SPEED_LINEAR] - person[CROSS] * x) / person[SPEED_PRECISION]
    person[SPEED + DRAW] = mean + person[NORMAL_NOISE] / math.sqrt(person[SPEED_PRECISION])
    return node


@inline
def _add_time_sums(
    log_times: np.ndarray, first: int, moments: Any, sums: np.ndarray, totals: np.ndarray
) -> None:
    """Add a person to the items' sums of log time by each factor, and of the factors' moments.

    A person who has most times adds the moments to `totals`, which stand for all items, and takes them back
    from the items that are missing.
    """
    n, speed, general, bifactor = log_times.size, moments[1], moments[3], moments[4] > 0
    by_speed, by_general, missing = sums[_BY_SPEED, first:], sums[_BY_GENERAL, first:], 0
    for j in range(n):
        seen = log_times[j] == log_times[j]
        by_speed[j] += log_times[j] * speed if seen else 0.0
        missing += not seen
    if bifactor:
        for j in range(n):
            by_general[j] += log_times[j] * general if log_times[j] == log_times[j] else 0.0
    if n == sums.shape[1] and 4 * missing < n:
        for k in range(len(moments)):
            totals[k] += moments[k]
        for j in range(n if missing else 0):
            if log_times[j] != log_times[j]:
                for k in range(len(moments)):
                    sums[k, j] -= moments[k]
    else:
        for k in range(len(moments) if bifactor else 3):
            row, moment = sums[k, first:], moments[k]
            for j in range(n):
                row[j] += moment if log_times[j] == log_times[j] else 0.0


@loop
def _pull_times(
    values: np.ndarray,
    packed: Address,
    items: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the time parameters' gradient, from the expected residuals e = log time - its mean."""
    plain = reals(packed, at.TIME_SUMS)
    d_general = part(gradient, packed, at.GENERAL_TIME_LOADING)
    for j in range(items.shape[1]):
        count, speed, speed_square = totals[0] + sums[0, j], totals[1] + sums[1, j], totals[2] + sums[2, j]
        eta, eta_square, cross = totals[3] + sums[3, j], totals[4] + sums[4, j], totals[5] + sums[5, j]
        intensity = items[_INTENSITY, j]
        f = items[_LOADING, j]
        h = items[_GENERAL, j]
        weight = items[_WEIGHT, j]
        # Sums of r = log time - intensity: alone, squared, and by each factor.
        r = plain[2 * j] - count * intensity
        r_square = plain[2 * j + 1] - intensity * (plain[2 * j] + r)
        r_speed, r_general = sums[_BY_SPEED, j] - intensity * speed, sums[_BY_GENERAL, j] - intensity * eta
        e_speed, e_general = r_speed + f * speed_square - h * cross, r_general + f * cross - h * eta_square
        e_square = r_square + f * (r_speed + e_speed) - h * (r_general + e_general)
        part(gradient, packed, at.TIME_INTENSITY)[j] += weight * (r + f * speed - h * eta)
        part(gradient, packed, at.SPEED_LOADING)[j] -= weight * e_speed
        sd = part(values, packed, at.TIME_SD)[j]
        part(gradient, packed, at.TIME_SD)[j] += (weight * e_square - count) / sd
        if d_general.size:
            d_general[j] += weight * e_general


@step
def spread_gradient(
    values: np.ndarray, packed: Address, items: np.ndarray, persons: np.ndarray, gradient: np.ndarray
) -> None:
    """Add the gradient of the Gaussian part, from each person's moments."""
    sums, totals = np.zeros((_BY_GENERAL + 1, items.shape[1])), np.zeros(_BY_SPEED)
    _sum_moments(values, packed, persons, sums, totals, gradient)
    _pull_times(values, packed, items, sums, totals, gradient)


@loop
def _sum_moments(
    values: np.ndarray,
    packed: Address,
    persons: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the gradient by the slopes and the population, and fill in the sums that `_pull_times` needs."""
    d_slope = part(gradient, packed, at.DISCRIMINATION)
    d_general = part(gradient, packed, at.GENERAL_SCORE_LOADING)
    bifactor, timed = d_general.size > 0, sums.shape[1] > 0
    d_ability_effect = part(gradient, packed, at.ABILITY_EFFECT)
    d_speed_effect = part(gradient, packed, at.SPEED_EFFECT)
    covariates = reals(packed, at.COVARIATES)
    scores = small_integers(packed, at.SCORE)
    row_runs = integers(packed, at.ROW_RUN_START)
    run_item = integers(packed, at.RUN_ITEM)
    run_start = integers(packed, at.RUN_START)
    weights = reals(packed, at.WEIGHT)
    for group in range(part(values, packed, at.ABILITY_SD).size):
        ability_sd, speed_sd, rho = _population(values, packed, group)
        k = 1 / (1 - rho * rho)
        # Sums over the group of the moments of the standardised ability a and speed b.
        n = sum_a = sum_b = aa = bb = ab = 0.0
        first, last = group_rows(packed, group)
        for row in range(first, last):
            person, weight, own = persons[row], weights[row], covariates[row * d_ability_effect.size :]
            ability, speed = person[ABILITY], person[SPEED]
            a, b = (ability - person[PRIOR_ABILITY]) / ability_sd, (speed - person[PRIOR_SPEED]) / speed_sd
            n, sum_a, sum_b = n + weight, sum_a + weight * a, sum_b + weight * b
            aa += weight * (a * a + (person[ABILITY + 1] - ability * ability) / ability_sd**2)
            bb += weight * (b * b + (person[SPEED + 1] - speed * speed) / speed_sd**2)
            if not bifactor:
                ab += weight * (a * b + (person[CROSS_MOMENT] - ability * speed) / (ability_sd * speed_sd))
            if d_ability_effect.size:
                add_scaled(d_ability_effect, own, weight * k * (a - rho * b) / ability_sd)
                add_scaled(d_speed_effect, own, weight * k * (b - rho * a) / speed_sd)
            eta = (
                (person[GENERAL], person[GENERAL + 1], person[CROSS_MOMENT]) if bifactor else (0.0, 0.0, 0.0)
            )
            moments = (1.0, speed, person[SPEED + 1], eta[0], eta[1], eta[2])
            for run in range(row_runs[row], row_runs[row + 1]):
                item, start, stop = run_item[run], run_start[run], run_start[run + 1]
                add_scaled(d_slope[item : item + stop - start], scores[start:stop], weight * ability)
                if bifactor:
                    add_scaled(d_general[item : item + stop - start], scores[start:stop], eta[0])
            for run in range(*_time_runs(packed, row)):
                column, log_times = _time_run(packed, run)
                _add_time_sums(log_times, column, moments, sums, totals)
        part(gradient, packed, at.ABILITY_MEAN)[group] += k * (sum_a - rho * sum_b) / ability_sd
        part(gradient, packed, at.ABILITY_SD)[group] += (k * (aa - rho * ab) - n) / ability_sd
        if timed:
            part(gradient, packed, at.SPEED_MEAN)[group] += k * (sum_b - rho * sum_a) / speed_sd
            part(gradient, packed, at.SPEED_SD)[0] += (k * (bb - rho * ab) - n) / speed_sd
        if timed and not bifactor:
            part(gradient, packed, at.CORRELATION)[0] += k * (
                n * rho + k * ((1 + rho * rho) * ab - rho * (aa + bb))
            )
