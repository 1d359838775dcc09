"""Every table of a fit, computed once for the report and for files."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ..data import Responses, Trials, checked_keywords
from ..measurement.items.item_fit import item_fit, observed_means
from ..measurement.items.local_dependence import local_dependence
from ..measurement.items.tables import information, item_table
from ..measurement.persons.dependence import Dependence, dependence
from ..measurement.persons.person_fit import person_fit
from ..measurement.persons.scores import person_scores
from ..measurement.population import population_table
from ..measurement.summaries import DEFAULT_PROB, interval_ends
from ..measurement.trials.tables import group_effects, group_terms, guess_probabilities, guessing_rates
from ..models.record import Record, read_record
from ..workflow.checking.posterior_checks import posterior_check
from ..workflow.checking.prior_checks import prior_check
from ..workflow.checking.results import PredictiveCheck
from ..workflow.fitted import model_of
from ..workflow.resources import settled_seed
from ..workflow.sampling.convergence import verdict

type Tables = dict[str, pd.DataFrame]

_CHECK_DETAILS = ("findings", "notes", "n_simulations", "prob", "random_seed")
_DEPENDENCE = [field.name for field in fields(Dependence) if field.name != "persons"]


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its labels as columns. A user's name for them yields to a column of the same name."""
    if table.index.names == [None]:
        return table
    return table.reset_index(names=[f"{name}_id" if name in table else name for name in table.index.names])


def _test_tables(
    fit: xr.DataTree, record: Record, hm_fit: xr.DataTree | None, prob: float, seed: int
) -> Tables:
    analysis = dependence(fit, hm_fit, prob=prob, random_seed=seed) if record.builder == "bihm" else None
    persons = person_scores(fit, prob=prob) if analysis is None else analysis.persons
    tables = {
        "items": item_table(fit, prob),
        "persons": persons,
        "reliability": pd.Series(persons.attrs["reliability"], name="reliability")
        .rename_axis("score")
        .to_frame(),
        "information": information(fit, prob=prob),
        "item_fit": item_fit(fit),
        "observed_means": observed_means(fit, prob=prob),
        "local_dependence": local_dependence(fit),
        "person_fit": person_fit(fit),
    }
    return tables | {f"dependence_{name}": getattr(analysis, name) for name in _DEPENDENCE if analysis}


def _trial_tables(fit: xr.DataTree, record: Record, prob: float, seed: int) -> Tables:
    factors, tables = [group.factor for group in group_terms(record)], {}
    if factors:
        tables["group_effects"] = group_effects(fit, prob=prob, random_seed=seed)
    if record.builder == "guessing_mixture":
        guesses = guess_probabilities(fit)
        tables["guess_probabilities"] = guesses.rename_axis(guesses.index.name or "row")
        rates = {name: guessing_rates(fit, name, prob=prob, random_seed=seed) for name in factors}
        rates = rates or {"trials": guessing_rates(fit, prob=prob, random_seed=seed)}
        tables["guessing_rates"] = pd.concat(rates, names=["factor", "level"])
    return tables


def _check_tables(check: PredictiveCheck) -> Tables:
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


def dependence_of(tables: Tables) -> Dependence:
    """The dependence analysis that the tables of a Bi-HM hold."""
    parts = {name: tables[f"dependence_{name}"] for name in _DEPENDENCE}
    parts |= {name: parts[name].set_index("item") for name in ("items", "residual_summary")}
    return Dependence(persons=tables["persons"], **parts)


def signature(fit: xr.DataTree) -> tuple[str, ...]:
    """What tells one fit's tables from another's."""
    return tuple(fit.attrs[name] for name in ("bayes_rt_model", "random_seed", "verdict_details"))


@checked_keywords
def result_tables(
    fit: xr.DataTree,
    *,
    model: pm.Model | None = None,
    hm_fit: xr.DataTree | None = None,
    checks: bool = True,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = 0,
) -> Tables:
    """Every table of a fit, by a name that can serve as a file's.

    Labels are columns and no index holds anything, so ``to_csv(path, index=False)`` loses nothing. A fit that
    is split between modes has no estimates, since a mean over modes describes none of them.

    Parameters
    ----------
    fit
        From `sample` or `load`.
    model
        Your own PyMC model, whose fit gets predictive checks only with it.
    hm_fit
        For a Bi-HM, a fit of `hm` whose time residuals are set beside its own.
    checks : bool
        Whether to run the prior and the posterior check.
    prob : float
        The probability of the equal-tailed intervals.
    random_seed
        For the checks, and for effects and states that are drawn.

    Returns
    -------
    dict of name to DataFrame
        - Every fit: ``population``; ``prior_check`` and ``posterior_check``, each with its ``_rules``.
        - Tests: ``items``, ``persons``, ``reliability``, ``information``, ``item_fit``, ``observed_means``,
          ``local_dependence`` and ``person_fit``. Bi-HM adds those of `dependence`, as ``dependence_items``
          and so on.
        - Trials: ``group_effects``, and for the mixture ``guess_probabilities`` and ``guessing_rates``.

    Examples
    --------
    >>> tables = result_tables(fit)  # doctest: +SKIP
    >>> brt.write_report(fit, "report.html", tables=tables)  # doctest: +SKIP
    """
    interval_ends(prob)
    record = read_record(fit)
    seed = settled_seed(random_seed)
    split = verdict(fit).multimodal
    if hm_fit is not None and record.builder != "bihm":
        raise ValueError("hm_fit= goes with a fit of bihm.")
    tables = {"population": population_table(fit, prob)}
    if split:
        tables["population"] = tables["population"][["r_hat", "ess_bulk", "ess_tail"]]
    elif isinstance(record.data, Responses):
        tables |= _test_tables(fit, record, hm_fit, prob, seed)
    elif isinstance(record.data, Trials):
        tables |= _trial_tables(fit, record, prob, seed)
    if checks and (record.builder or model is not None):
        tables |= _check_tables(prior_check(model_of(fit, model), prob=prob, random_seed=seed))
        if not split:
            tables |= _check_tables(posterior_check(fit, model=model, prob=prob, random_seed=seed))
    tables = {name: flat(table) for name, table in tables.items()}
    tables["population"].attrs = {"fit": signature(fit), "prob": prob}
    return tables
