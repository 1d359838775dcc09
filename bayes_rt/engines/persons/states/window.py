"""One person's integrand on a window of the plane, and the posterior weights that flow back from it."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....backend.aliases import Address
from ....backend.kernels import inline, integers, loop, reals, step
from ....backend.lanes import LANES, add_to, at_least, largest, load, repeated, store, total, whole_lanes
from ....backend.vector_math import exp, log, split_exponent
from . import layout as at
from .guesses import Guesses, pull_state
from .terms import VALUE, Terms, lay_time, pull_term

# A response's likelihood is scaled to about 1 at its best node, and kept above this floor. So the product
# of a run of responses cannot underflow before its exponent is taken out.
_FLOOR, _RUN = 1e-25, 12
# The gradient passes over nodes with less of a person's posterior than this.
_NO_WEIGHT = 1e-7


class Scores(NamedTuple):
    """The table of scores, padded to whole lanes, with a spare cell that has probability 1."""

    nodes: np.ndarray
    logs: np.ndarray  # cell, node
    probabilities: np.ndarray
    counts: np.ndarray  # cell, node: the expected counts of separate responses
    coupled_counts: np.ndarray  # cell, node, lane


class Work(NamedTuple):
    """One person's numbers. All are indexed by node of the whole grid, and valid inside the window."""

    by_ability: np.ndarray  # the log likelihood of the separate responses' scores
    by_speed: np.ndarray  # and of their times, with the scales of the coupled ones
    engaged: np.ndarray  # coupled term, speed: its factor beside the probability of its score
    guessed: np.ndarray  # coupled response, speed
    logs: np.ndarray  # ability, speed
    weights: np.ndarray
    ability_mass: np.ndarray
    speed_mass: np.ndarray
    reach: np.ndarray  # at the first speed of a lane: the range of abilities that have weight there


class Window(NamedTuple):
    low: int  # ability nodes
    high: int
    first: int  # speed nodes, in whole lanes
    last: int


@step
def make_scores(nodes: np.ndarray, table: np.ndarray) -> Scores:
    n_cells, size = table.shape[0] + 1, whole_lanes(nodes.size) + LANES
    logs, probabilities = np.zeros((n_cells, size)), np.empty((n_cells, size))
    for cell in range(n_cells):
        for q in range(nodes.size if cell < table.shape[0] else 0):
            logs[cell, q] = table[cell, q]
        for q in range(0, size, LANES):
            store(probabilities, (cell, q), exp(load(logs, (cell, q))))
    return Scores(
        nodes, logs, probabilities, np.zeros((n_cells, size)), np.zeros((n_cells, nodes.size, LANES))
    )


@step
def make_work(packed: Address, n_abilities: int, n_speeds: int) -> Work:
    sizes, padded = integers(packed, at.SIZES), whole_lanes(n_abilities) + LANES
    return Work(
        np.empty(padded),
        np.empty(n_speeds),
        np.empty((sizes[at.MOST_TERMS], n_speeds)),
        np.empty((sizes[at.MOST_RESPONSES], n_speeds)),
        np.empty((n_abilities, n_speeds)),
        np.empty((n_abilities, n_speeds)),
        np.empty(padded),
        np.empty(n_speeds),
        np.empty((n_speeds, 2), np.uint64),
    )


@inline
def _spans(packed: Address, person: int) -> tuple[int, int, int]:
    """Where a person's responses start, where the coupled ones do, and where both end."""
    start = integers(packed, at.RESPONSE_START)
    return start[person], integers(packed, at.COUPLED_START)[person], start[person + 1]


@loop
def lay_speeds(
    packed: Address, person: int, terms: Terms, guesses: Guesses, work: Work, first: int, last: int
) -> None:
    """Write all that depends on speed alone."""
    start, coupled, end = _spans(packed, person)
    term_start, log_times = integers(packed, at.TERM_START), reals(packed, at.LOG_TIME)
    slots, cells, columns = (
        integers(packed, at.SLOT),
        integers(packed, at.TIME_CELL),
        integers(packed, at.COLUMN),
    )
    for r in range(start, end):
        for t in range(term_start[r], term_start[r + 1]):
            if slots[t] > terms.cells.shape[0]:
                lay_time(terms, slots[t], cells[t], log_times[r], first, last)
    scales, origin = 0.0, term_start[coupled]
    for r in range(coupled, end):
        peak = repeated(guesses.log_likelihood[r] if guesses.possible else -math.inf)
        for t in range(term_start[r], term_start[r + 1]):
            for s in range(first, last, LANES):
                peak = at_least(peak, load(terms.slots, (slots[t], VALUE, s)))
        scale = largest(peak)
        scales += scale
        as_guess = exp(guesses.log_likelihood[r] - scale) if guesses.possible else 0.0
        for s in range(first, last, LANES):
            engaged, guessed = repeated(1.0), repeated(_FLOOR)
            if guesses.possible:
                engaged = load(guesses.engaged, (columns[r], s))
                guessed += as_guess * load(guesses.guessing, (columns[r], s))
            store(work.guessed, (r - coupled, s), guessed)
            for t in range(term_start[r], term_start[r + 1]):
                # The bound keeps products clear of subnormal numbers, which are slow.
                value = at_least(load(terms.slots, (slots[t], VALUE, s)) - scale, -200.0)
                store(work.engaged, (t - origin, s), engaged * exp(value))
    for s in range(first, last, LANES):
        curve = repeated(scales)
        for t in range(term_start[start], origin):
            curve += load(terms.slots, (slots[t], VALUE, s))
        store(work.by_speed, s, curve)


@loop
def lay_abilities(
    packed: Address, person: int, scores: Scores, work: Work, speed_node: int, line: np.ndarray
) -> None:
    """Write what depends on ability alone, and to `line` the whole log likelihood along one speed."""
    start, coupled, end = _spans(packed, person)
    term_start, cells = integers(packed, at.TERM_START), integers(packed, at.SCORE_CELL)
    origin = term_start[coupled]
    for q in range(0, scores.nodes.size, LANES):
        curve = repeated(0.0)
        for t in range(term_start[start], origin):
            curve += load(scores.logs, (cells[t], q))
        store(work.by_ability, q, curve)
        for run in range(coupled, end, _RUN):
            product = repeated(1.0)
            for r in range(run, min(run + _RUN, end)):
                factor = repeated(work.guessed[r - coupled, speed_node])
                for t in range(term_start[r], term_start[r + 1]):
                    factor += load(scores.probabilities, (cells[t], q)) * work.engaged[t - origin, speed_node]
                product *= factor
            curve += log(product)
        store(line, q, curve)


@inline
def _others(
    scores: Scores, work: Work, cells: np.ndarray, origin: int, first: int, last: int, q: int, s: int
) -> Any:
    """The sum of some terms at one ability and a lane of speeds."""
    summed = repeated(0.0)
    for t in range(first, last):
        summed += scores.probabilities[cells[t], q] * load(work.engaged, (t - origin, s))
    return summed


@loop
def multiply_in(packed: Address, person: int, scores: Scores, work: Work, window: Window) -> None:
    """Multiply the coupled responses into exp(logs) * weights, and leave the weights near 1."""
    _, coupled, end = _spans(packed, person)
    term_start, cells = integers(packed, at.TERM_START), integers(packed, at.SCORE_CELL)
    origin, weights = term_start[coupled], work.weights
    low, high = np.uint64(window.low), np.uint64(window.high)
    for s in range(window.first, window.last, LANES):
        for run in range(coupled, end, _RUN):
            for r in range(run, min(run + _RUN, end)):
                t, stop = term_start[r], term_start[r + 1]
                curve, engaged = scores.probabilities[cells[t]], load(work.engaged, (t - origin, s))
                guessed = load(work.guessed, (r - coupled, s))
                if stop == t + 1:
                    for q in range(low, high):
                        store(weights, (q, s), load(weights, (q, s)) * (curve[q] * engaged + guessed))
                    continue
                for q in range(low, high):
                    factor = (
                        curve[q] * engaged + guessed + _others(scores, work, cells, origin, t + 1, stop, q, s)
                    )
                    store(weights, (q, s), load(weights, (q, s)) * factor)
            for q in range(low, high):
                mantissa, rest = split_exponent(load(weights, (q, s)))
                store(weights, (q, s), mantissa)
                add_to(work.logs, (q, s), rest)


@inline
def _find_reach(work: Work, window: Window) -> None:
    for s in range(window.first, window.last, LANES):
        low, high = window.low, window.high
        while low < high and largest(load(work.weights, (low, s))) < _NO_WEIGHT:
            low += 1
        while low < high and largest(load(work.weights, (high - 1, s))) < _NO_WEIGHT:
            high -= 1
        work.reach[s, 0], work.reach[s, 1] = low, high


@loop
def pull_responses(
    packed: Address, person: int, scores: Scores, terms: Terms, guesses: Guesses, work: Work, window: Window
) -> None:
    """Add the expected counts and the terms' derivatives, from weights and masses that each sum to 1."""
    start, coupled, end = _spans(packed, person)
    term_start, cells = integers(packed, at.TERM_START), integers(packed, at.SCORE_CELL)
    slots, time_cells = integers(packed, at.SLOT), integers(packed, at.TIME_CELL)
    origin, weights, columns = term_start[coupled], work.weights, integers(packed, at.COLUMN)
    _find_reach(work, window)
    for t in range(term_start[start], origin):
        for q in range(window.low, window.high, LANES):
            add_to(scores.counts, (cells[t], q), load(work.ability_mass, q))
        for s in range(window.first, window.last, LANES):
            pull_term(terms, slots[t], time_cells[t], s, load(work.speed_mass, s))
    for r in range(coupled, end):
        first, stop, as_guess = term_start[r], term_start[r + 1], repeated(0.0)
        for s in range(window.first, window.last, LANES):
            guessed, left = load(work.guessed, (r - coupled, s)), load(work.speed_mass, s)
            low, high = work.reach[s, 0], work.reach[s, 1]
            for t in range(first, stop):
                curve, engaged = scores.probabilities[cells[t]], load(work.engaged, (t - origin, s))
                counts, mass = scores.coupled_counts[cells[t]], repeated(0.0)
                if stop == first + 1:
                    for q in range(low, high):
                        term = curve[q] * engaged
                        share = load(weights, (q, s)) * term / (term + guessed)
                        add_to(counts, (q, 0), share)
                        mass += share
                else:
                    for q in range(low, high):
                        factor = guessed + _others(scores, work, cells, origin, first, stop, q, s)
                        share = load(weights, (q, s)) * curve[q] * engaged / factor
                        add_to(counts, (q, 0), share)
                        mass += share
                pull_term(terms, slots[t], time_cells[t], s, mass)
                left -= mass
            if guesses.possible:
                pull_state(guesses, columns[r], s, load(work.speed_mass, s), left)
                as_guess += left
        if guesses.possible:
            guesses.posterior[r] = total(as_guess)


@loop
def list_guesses(
    packed: Address,
    person: int,
    scores: Scores,
    guesses: Guesses,
    work: Work,
    q: int,
    s: int,
    out: np.ndarray,
) -> None:
    """Write each response's probability of being a guess: overall, and at one node."""
    _, coupled, end = _spans(packed, person)
    term_start, cells = integers(packed, at.TERM_START), integers(packed, at.SCORE_CELL)
    for r in range(coupled, end):
        guessed = factor = work.guessed[r - coupled, s]
        for t in range(term_start[r], term_start[r + 1]):
            factor += scores.probabilities[cells[t], q] * work.engaged[t - term_start[coupled], s]
        out[r, 0], out[r, 1] = min(max(guesses.posterior[r], 0.0), 1.0), guessed / factor


@loop
def pull_scores(scores: Scores, d_table: np.ndarray) -> None:
    for cell in range(d_table.shape[0]):
        for q in range(d_table.shape[1]):
            d_table[cell, q] += scores.counts[cell, q] + total(load(scores.coupled_counts, (cell, q, 0)))
