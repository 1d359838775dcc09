"""The tables that a test's response times add."""

from dataclasses import fields

import xarray as xr

from ...measurement.persons.dependence import Dependence, dependence
from ...models.record import Record
from .frames import Tables

_DEPENDENCE = [field.name for field in fields(Dependence) if field.name != "persons"]


def time_tables(
    fit: xr.DataTree, record: Record, hm_fit: xr.DataTree | None, prob: float, seed: int
) -> Tables:
    """Nothing for a model without times. They include ``persons`` if they had to score the persons."""
    if record.builder != "bihm":
        if hm_fit is not None:
            raise ValueError("hm_fit= goes with a fit of bihm.")
        return {}
    analysis = dependence(fit, hm_fit, prob=prob, random_seed=seed)
    tables = {f"dependence_{name}": getattr(analysis, name) for name in _DEPENDENCE}
    return {"persons": analysis.persons} | tables


def dependence_of(tables: Tables) -> Dependence:
    """The dependence analysis that the tables of a Bi-HM hold."""
    parts = {name: tables[f"dependence_{name}"] for name in _DEPENDENCE}
    parts |= {name: parts[name].set_index("item") for name in ("items", "residual_summary")}
    return Dependence(persons=tables["persons"], **parts)
