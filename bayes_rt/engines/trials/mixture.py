"""The engaged/guessing mixture with its state summed out: density, simulator and each trial's state."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np

from ...backend.kernels import Density, evaluate, inline, integers, is_null, loop, pack, reals
from ...backend.operations import log_density
from ...backend.vector_math import LOG_2PI, exp, log, softplus
from ...data.patterns import first_of_each, row_codes, starts

# Places in the packed data. A cell holds trials with the same predictors and accuracy, and equal times
# in it are one weighted row.
SIZE, PART, INDEX, VALUE, CORRECT, CELL_START, LOG_TIME, WEIGHT, CHANCE, CONSTANT = range(10)
_IMPOSSIBLE = -1e30


class State(NamedTuple):
    """Engaged or guessing. The first two fields have a value for each trial."""

    log_odds: np.ndarray
    mean: np.ndarray  # of log time
    sigma: Any
    p_correct: Any


class Layout(NamedTuple):
    """The three linear predictors, as a model holds them.

    Column c adds term_values[trial, c] * coefficients[term_places[trial, c]] to predictor term_parts[c]:
    0 is the engaged log time, 1 the guessing log time and 2 the logit of engagement.
    """

    term_parts: Any
    term_places: Any
    term_values: Any
    n_coefficients: Any
    chance: Any

    def states(
        self, coefficients: np.ndarray, engaged_sigma: Any, guess_sigma: Any, p_correct: Any
    ) -> list[State]:
        terms = self.term_values.T * coefficients[self.term_places.T]
        engaged, guess, logit = (terms[self.term_parts == part].sum(0) for part in range(3))
        return [
            State(logit, engaged, engaged_sigma, p_correct),
            State(-logit, guess, guess_sigma, self.chance),
        ]


@inline
def _weigh_states(log_time: float, means: Any, scales: Any, levels: Any) -> tuple[float, ...]:
    """A trial's log-sum-exp; each state's probability; and each state's standardised residual."""
    ze, zg = (log_time - means[0]) * scales[0], (log_time - means[1]) * scales[1]
    first, second = levels[0] - 0.5 * ze * ze, levels[1] - 0.5 * zg * zg
    odds = exp(-abs(first - second))
    likelier = 1 / (1 + odds)
    engaged, guess = (likelier, odds * likelier) if first > second else (odds * likelier, likelier)
    return (first if first > second else second) + log(1 + odds), engaged, guess, ze, zg


@loop
def _sum_states(log_times: Any, weights: Any, means: Any, scales: Any, levels: Any) -> tuple[float, ...]:
    """A cell's log likelihood; the weight of the engaged state; and each state's sums of z and z^2."""
    total = engaged = engaged_z = engaged_square = guess_z = guess_square = 0.0
    for n in range(log_times.size):
        value, on_engaged, on_guess, ze, zg = _weigh_states(log_times[n], means, scales, levels)
        on_engaged, on_guess = weights[n] * on_engaged, weights[n] * on_guess
        total += weights[n] * value
        engaged += on_engaged
        engaged_z += on_engaged * ze
        engaged_square += on_engaged * ze * ze
        guess_z += on_guess * zg
        guess_square += on_guess * zg * zg
    return total, engaged, engaged_z, engaged_square, guess_z, guess_square


@Density
def mixture(parameters: Any, derivatives: Any, packed: Any, report: Any) -> float:
    """Parameters: coefficients, the two sigmas, p_correct. A report gets each row's density and P(guess)."""
    size = integers(packed, SIZE)[0]
    part = integers(packed, PART)
    correct = integers(packed, CORRECT)
    index = integers(packed, INDEX)
    value = reals(packed, VALUE)
    start = integers(packed, CELL_START)
    log_times = reals(packed, LOG_TIME)
    weights = reals(packed, WEIGHT)
    chance = reals(packed, CHANCE)[0]
    values = numba.carray(parameters, size + 3, np.float64)
    gradient = numba.carray(derivatives, size + 3, np.float64)
    out = numba.carray(report, 0 if is_null(report) else 2 * weights.size, np.float64)
    sigmas, p_correct = (values[size], values[size + 1]), values[size + 2]
    if not (sigmas[0] > 0 and sigmas[1] > 0 and 0 < p_correct <= 1):
        return -math.inf
    # By a cell's accuracy: wrong, right, or (at -1) not recorded.
    wrong = math.log1p(-p_correct) if p_correct < 1 else _IMPOSSIBLE
    engaged_level = (wrong, math.log(p_correct), 0.0)
    guess_level = (math.log1p(-chance), math.log(chance), 0.0)
    d_correct = (-1 / (1 - p_correct) if p_correct < 1 else 0.0, 1 / p_correct, 0.0)
    scales = (1 / sigmas[0], 1 / sigmas[1])
    log_sigmas = (math.log(sigmas[0]), math.log(sigmas[1]))
    total = reals(packed, CONSTANT)[0]
    linear = np.empty(3)
    counts = reals(packed, CONSTANT)[1:]
    for cell in range(correct.size):
        linear[0] = linear[1] = linear[2] = 0.0
        for column in range(part.size):
            linear[part[column]] += (
                value[cell * part.size + column] * values[index[cell * part.size + column]]
            )
        not_engaged = -softplus(linear[2])
        first = start[cell]
        last = start[cell + 1]
        levels = (
            linear[2] + not_engaged + engaged_level[correct[cell]] - log_sigmas[0],
            not_engaged + guess_level[correct[cell]] - log_sigmas[1],
        )
        means = (linear[0], linear[1])
        sums = _sum_states(log_times[first:last], weights[first:last], means, scales, levels)
        for row in range(first, last if out.size else first):
            states = _weigh_states(log_times[row], means, scales, levels)
            out[2 * row], out[2 * row + 1] = states[0] - log_times[row] - 0.5 * LOG_2PI, states[2]
        total += sums[0]
        linear[0], linear[1] = sums[2] * scales[0], sums[4] * scales[1]
        linear[2] = sums[1] - counts[cell] * exp(linear[2] + not_engaged)
        for column in range(part.size):
            gradient[index[cell * part.size + column]] += (
                value[cell * part.size + column] * linear[part[column]]
            )
        gradient[size] += (sums[3] - sums[1]) * scales[0]
        gradient[size + 1] += (sums[5] - counts[cell] + sums[1]) * scales[1]
        gradient[size + 2] += sums[1] * d_correct[correct[cell]]
    return total


def _arrange(outcomes: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The packed data, and each trial's row in them."""
    log_times = np.log(outcomes[:, 0])
    correct = outcomes[:, 1].astype(np.int64)
    cells = row_codes(layout.term_places, layout.term_values, correct)
    rows = row_codes(cells, log_times)
    first, leaders = first_of_each(rows), first_of_each(cells)
    order = np.argsort(cells[first], kind="stable")
    packed = pack(
        [
            [layout.n_coefficients],
            layout.term_parts,
            layout.term_places[leaders],
            layout.term_values[leaders],
            correct[leaders],
            starts(np.bincount(cells[first])),
            log_times[first[order]],
            np.bincount(rows)[order].astype(float),
            [layout.chance],
            np.concatenate([[-log_times.sum() - 0.5 * LOG_2PI * len(log_times)], np.bincount(cells)]),
        ]
    )
    return packed, np.argsort(order)[rows]


@dataclass(frozen=True)
class MixtureOutcomes:
    """The law of (time, correct), with correct -1 where it is not recorded.

    Its arguments are a Layout, then the coefficients, the two sigmas and p_correct.
    """

    def _packed(self, outcomes: np.ndarray, *design: np.ndarray) -> np.ndarray:
        return _arrange(outcomes, Layout(*design))[0]

    def log_density(self, value: Any, template: Any, *arguments: Any) -> Any:
        size = len(Layout._fields)
        return log_density(mixture, arguments[size:], self._packed, [value, *arguments[:size]])

    def draw(self, rng: np.random.Generator, template: Any, *arguments: Any) -> np.ndarray:
        size, n = len(Layout._fields), len(template)
        engaged, guess = Layout(*arguments[:size]).states(*arguments[size:])
        is_engaged = rng.logistic(size=n) < engaged.log_odds
        own = State(*(np.where(is_engaged, one, other) for one, other in zip(engaged, guess, strict=True)))
        log_times, correct = rng.normal(own.mean, own.sigma), rng.random(n) < own.p_correct
        return np.column_stack(
            [np.exp(np.clip(log_times, -700, 700)), np.where(template[:, 1] < 0, -1, correct)]
        )


class States:
    """Each trial's log likelihood and probability of being a guess, at one draw after another."""

    def __init__(self, outcomes: np.ndarray, layout: Layout) -> None:
        self._packed, self._row_of_trial = _arrange(outcomes, layout)

    def __call__(self, parameters: list[np.ndarray]) -> np.ndarray:
        report = np.zeros((self._row_of_trial.max() + 1, 2))
        evaluate(mixture.address, np.hstack(parameters), self._packed, report)
        return report[self._row_of_trial].T
