"""The tables that a test's response times add."""

from dataclasses import fields

import pandas as pd
import xarray as xr

from ...measurement.items.time_fit import time_fit
from ...measurement.persons.dependence import Dependence, dependence
from ...measurement.persons.time_contribution import time_contribution
from ...measurement.trials.tables import guess_probabilities, guessing_rates
from ...models.builders import item_model_of
from ...models.record import Record
from .frames import Tables

_DEPENDENCE = [field.name for field in fields(Dependence) if field.name != "persons"]
# Each of the three tables of guesses integrates the persons once for each draw.
_GUESS_DRAWS = 300


def time_tables(
    fit: xr.DataTree, record: Record, hm_fit: xr.DataTree | None, prob: float, seed: int
) -> Tables:
    """Nothing for a model without times. They include ``persons`` if they had to score the persons."""
    model = item_model_of(record)
    if hm_fit is not None and not model.population.general:
        raise ValueError("hm_fit= goes with a fit of bihm.")
    if model.times is None:
        return {}
    tables = {"time_fit": time_fit(fit, random_seed=seed), "time_contribution": time_contribution(fit)}
    if model.rapid_guessing is not None:
        tables["guess_probabilities"] = guess_probabilities(fit, max_draws=_GUESS_DRAWS)
        rates = {
            factor: guessing_rates(fit, factor, prob=prob, max_draws=_GUESS_DRAWS, random_seed=seed)
            for factor in ("item", "person")
        }
        tables["rapid_guessing_rates"] = pd.concat(rates, names=["factor", "level"])
    if model.population.general:
        analysis = dependence(fit, hm_fit, prob=prob, random_seed=seed)
        tables["persons"] = analysis.persons
        tables |= {f"dependence_{name}": getattr(analysis, name) for name in _DEPENDENCE}
    return tables


def dependence_of(tables: Tables) -> Dependence:
    """The dependence analysis that the tables of a Bi-HM hold."""
    parts = {name: tables[f"dependence_{name}"] for name in _DEPENDENCE}
    parts |= {name: parts[name].set_index("item") for name in ("items", "residual_summary")}
    return Dependence(persons=tables["persons"], **parts)
