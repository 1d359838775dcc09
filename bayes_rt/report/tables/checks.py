"""The predictive checks as tables, and back."""

import pandas as pd
import pymc as pm
import xarray as xr

from ...measurement.summaries import DEFAULT_PROB
from ...models.builders import BUILDERS
from ...models.recipe import build
from ...models.record import Record
from ...workflow.checking.posterior_checks import posterior_check
from ...workflow.checking.prior_checks import prior_check
from ...workflow.checking.results import PredictiveCheck
from ...workflow.sampling.convergence import verdict
from .frames import Tables, flat

_CHECK_DETAILS = ("findings", "notes", "n_simulations", "prob", "random_seed")


def _check_tables(check: PredictiveCheck) -> Tables:
    check.rules.attrs = {name: getattr(check, name) for name in _CHECK_DETAILS}
    tables = {"": check.table, "_rules": check.rules, "_densities": check.densities}
    return {f"{check.kind}_check{end}": flat(table) for end, table in tables.items() if not table.empty}


def prior_tables(model: pm.Model | Record, prob: float = DEFAULT_PROB, seed: int = 0) -> Tables:
    """Of a model, or of a builder's record, which is easier to send to another process."""
    built = build(BUILDERS[str(model.builder)], model) if isinstance(model, Record) else model
    return _check_tables(prior_check(built, prob=prob, random_seed=seed))


def posterior_tables(
    fit: xr.DataTree, model: pm.Model | None = None, prob: float = DEFAULT_PROB, seed: int = 0
) -> Tables:
    """A fit that is split between modes has none."""
    if verdict(fit).multimodal:
        return {}
    return _check_tables(posterior_check(fit, model=model, prob=prob, random_seed=seed))


def check_of(tables: Tables, kind: str) -> PredictiveCheck | None:
    """The prior or posterior check that the tables hold."""
    if f"{kind}_check" not in tables:
        return None
    rules = tables[f"{kind}_check_rules"]
    details = {key: rules.attrs[key] for key in _CHECK_DETAILS}
    densities = tables.get(f"{kind}_check_densities", pd.DataFrame())
    return PredictiveCheck(kind, tables[f"{kind}_check"], rules, **details, densities=densities)
