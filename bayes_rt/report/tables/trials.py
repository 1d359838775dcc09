"""The tables of a fit to trials."""

import pandas as pd
import xarray as xr

from ...measurement.trials.tables import group_effects, guess_probabilities, guessing_rates
from ...models.record import Record
from ...models.trial_family import trial_family
from .conditions import condition_tables
from .frames import Tables


def trial_tables(fit: xr.DataTree, record: Record, prob: float, seed: int) -> Tables:
    factors = [group.factor for group in record.data.groups]
    tables = condition_tables(fit, record.data, prob, seed)
    if factors:
        tables["group_effects"] = group_effects(fit, prob=prob, random_seed=seed)
    if trial_family(record).guesses:
        guesses = guess_probabilities(fit)
        if guesses.attrs["note"]:
            unknown = pd.DataFrame({"guessing_rate": [float("nan")], "note": [guesses.attrs["note"]]})
            return tables | {"guessing_rates": unknown}
        tables["guess_probabilities"] = guesses.rename_axis(guesses.index.name or "row")
        rates = {name: guessing_rates(fit, name, prob=prob, random_seed=seed) for name in factors}
        rates = rates or {"trials": guessing_rates(fit, prob=prob, random_seed=seed)}
        tables["guessing_rates"] = pd.concat(rates, names=["factor", "level"])
    return tables
