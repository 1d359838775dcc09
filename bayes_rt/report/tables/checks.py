"""A predictive check as tables, and back."""

import pandas as pd

from ...workflow.checking.results import PredictiveCheck
from .frames import Tables

_CHECK_DETAILS = ("findings", "notes", "n_simulations", "prob", "random_seed")


def check_tables(check: PredictiveCheck) -> Tables:
    check.rules.attrs = {name: getattr(check, name) for name in _CHECK_DETAILS}
    tables = {"": check.table, "_rules": check.rules, "_densities": check.densities}
    return {f"{check.kind}_check{end}": table for end, table in tables.items() if not table.empty}


def check_of(tables: Tables, kind: str) -> PredictiveCheck | None:
    """The prior or posterior check that the tables hold."""
    if f"{kind}_check" not in tables:
        return None
    rules = tables[f"{kind}_check_rules"]
    details = {key: rules.attrs[key] for key in _CHECK_DETAILS}
    densities = tables.get(f"{kind}_check_densities", pd.DataFrame())
    return PredictiveCheck(kind, tables[f"{kind}_check"], rules, **details, densities=densities)
