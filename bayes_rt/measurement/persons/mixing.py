"""Persons' posterior moments, mixed over the draws of a fit."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ...backend.threads import usable_cores
from ...data import Responses
from ...engines.persons.parameters import ItemModelParameters
from ...models.record import spaced
from ..items.bank import ItemBank
from .answers import Scoring

_POSITIVE = ("discrimination", "ability_sd", "time_sd", "speed_loading", "speed_sd")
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


def thinned(draws: ItemModelParameters, bank: ItemBank, size: int) -> ItemModelParameters:
    """Evenly spaced draws, moved so that they have the mean of all draws.

    That removes the noise of thinning from all that is linear in the parameters. Each move keeps a value
    in its range.
    """
    kept = spaced(len(draws.intercept), size)

    def shifted(values: np.ndarray) -> np.ndarray:
        return values[kept] + (values.mean(0) - values[kept].mean(0))

    def scaled(values: np.ndarray) -> np.ndarray:
        return values[kept] * (values.mean(0) / values[kept].mean(0))

    moved = {
        name: scaled(values) if name in _POSITIVE and (values > 0).all() else shifted(values)
        for name, values in draws._asdict().items()
    }
    moved["ability_speed_corr"] = np.tanh(shifted(np.arctanh(draws.ability_speed_corr)))
    for item in np.flatnonzero(bank.graded & (bank.n_categories > 2)).tolist():
        own = moved["intercept"][:, bank.steps(item)]
        own[:, 1:] = own[:, :1] + scaled(np.diff(draws.intercept[:, bank.steps(item)])).cumsum(1)
    return ItemModelParameters(**moved)


def mix(scoring: Scoring, size: int) -> Mixture:
    """The moments of each factor, averaged over `size` draws."""
    integrator = scoring.integrator()
    draws = thinned(scoring.draws, scoring.bank, size)
    size = len(draws.intercept)

    def summed(part: np.ndarray) -> dict[str, np.ndarray]:
        totals: dict[str, np.ndarray] = {}
        for n in part:
            for name, moments in integrator(draws.at(n)).moments.items():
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
