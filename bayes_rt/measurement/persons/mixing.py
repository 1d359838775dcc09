"""Persons' posterior moments, mixed over the draws of a fit."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ...backend.threads import usable_cores
from ...data import Responses
from ...models.record import count_draws, pick, spaced
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.logistic_steps import step_starts
from .answers import Scoring

_POSITIVE = ("discrimination", "ability_sd", "time_sd", "speed_loading", "speed_sd")
_UNBOUNDED = ("intercept", "time_intensity", "general_score_loading", "general_time_loading")
# Sums are made in this many parts whatever the number of threads, so that they repeat exactly.
_PARTS = 8
# Each thread holds about 500 bytes a row.
_ROWS_IN_ALL_THREADS = 1_500_000


class Mixture(NamedTuple):
    row_of_person: np.ndarray
    moments: dict[str, np.ndarray]  # by factor: rows by the first four raw moments
    spread: dict[str, np.ndarray]  # by factor: the SD over the draws of each row's mean


def enough_draws(fitted: Responses) -> int:
    """How many draws to mix over. The parameters' share in a score's variance falls as answers are added.

    It depends on the fitted data alone, so a person's score does not depend on who else is scored.
    """
    answers_per_item = np.count_nonzero(fitted.scores >= 0) / len(fitted.items)
    return int(np.clip(150_000 // max(answers_per_item, 1), 32, 400))


def thinned(draws: Parameters, model: ItemModel, size: int) -> dict[str, np.ndarray]:
    """Evenly spaced draws, moved so that they have the mean of all draws.

    That removes the noise of thinning from all that is linear in the parameters. Each move keeps a value
    in its range.
    """
    kept = spaced(count_draws(draws), size)

    def shifted(values: np.ndarray) -> np.ndarray:
        return values[kept] + (values.mean(0) - values[kept].mean(0))

    def scaled(values: np.ndarray) -> np.ndarray:
        return values[kept] * (values.mean(0) / values[kept].mean(0))

    def moved(name: str, values: np.ndarray) -> np.ndarray:
        if name == "ability_speed_corr":
            return np.tanh(shifted(np.arctanh(values)))
        if name in _POSITIVE and (values > 0).all():
            return scaled(values)
        # What may be a scale or a probability stays as drawn, if the move would take it out of that range.
        result, bounded = shifted(values), name not in _UNBOUNDED
        crosses = (values >= 0).all(0) & (result < 0).any(0) | (values <= 1).all(0) & (result > 1).any(0)
        return np.where(crosses & bounded, values[kept], result)

    thin, start = (
        {name: moved(name, values) for name, values in draws.items()},
        step_starts(model.columns.n_categories),
    )
    for item, function in enumerate(model.scores.functions):
        if function.cumulative:
            steps = np.s_[:, start[item] : start[item + 1]]
            intercepts = thin["intercept"][steps]
            intercepts[:, 1:] = intercepts[:, :1] + scaled(np.diff(draws["intercept"][steps])).cumsum(1)
    return thin


def mix(scoring: Scoring, size: int) -> Mixture:
    """The moments of each factor, averaged over `size` draws."""
    integrator = scoring.integrator()
    draws = thinned(scoring.draws, scoring.model, size)
    size = count_draws(draws)

    def summed(part: np.ndarray) -> dict[str, np.ndarray]:
        totals: dict[str, np.ndarray] = {}
        for n in part:
            for name, moments in integrator(pick(draws, n)).moments.items():
                if name not in totals:
                    totals[name] = np.zeros((len(moments), 5))
                totals[name][:, :4] += moments
                totals[name][:, 4] += moments[:, 0] ** 2
        return totals

    n_rows = int(integrator.row_of_person.max()) + 1
    threads = max(1, min(usable_cores(), _PARTS, _ROWS_IN_ALL_THREADS // n_rows))
    means: dict[str, np.ndarray] = {}
    with ThreadPoolExecutor(threads) as pool:
        for totals in pool.map(summed, np.array_split(np.arange(size), _PARTS)):
            means |= {name: means.get(name, 0) + total / size for name, total in totals.items()}
    return Mixture(
        integrator.row_of_person,
        {name: values[:, :4] for name, values in means.items()},
        {name: np.sqrt(np.maximum(values[:, 4] - values[:, 0] ** 2, 0)) for name, values in means.items()},
    )
