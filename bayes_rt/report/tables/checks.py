"""A predictive check as tables, and back."""

from ...workflow.checking.results import PredictiveCheck
from .frames import Tables

_CHECK_DETAILS = ("findings", "notes", "n_simulations", "prob", "random_seed")


def check_tables(check: PredictiveCheck) -> Tables:
    check.rules.attrs = {name: getattr(check, name) for name in _CHECK_DETAILS}
    return {f"{check.kind}_check": check.table, f"{check.kind}_check_rules": check.rules}


def check_of(tables: Tables, kind: str) -> PredictiveCheck | None:
    """The prior or posterior check that the tables hold."""
    if f"{kind}_check" not in tables:
        return None
    rules = tables[f"{kind}_check_rules"]
    return PredictiveCheck(
        kind, tables[f"{kind}_check"], rules, **{key: rules.attrs[key] for key in _CHECK_DETAILS}
    )
