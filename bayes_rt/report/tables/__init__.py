"""Every table of a fit, computed once for the report and for files."""

import numpy as np
import pymc as pm
import xarray as xr

from ...data import Responses, Trials, checked_keywords
from ...measurement.population import population_table
from ...measurement.summaries import DEFAULT_PROB, interval_ends
from ...models.record import read_record, with_model
from ...workflow.fitted import model_of
from ...workflow.resources import integer_seed
from ...workflow.sampling.convergence import verdict
from .checks import check_of, posterior_tables, prior_tables
from .frames import Tables, flat
from .items import item_tables
from .times import time_tables
from .trials import trial_tables

__all__ = ["Tables", "check_of", "flat", "posterior_tables", "prior_tables", "result_tables", "signature"]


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
        Your own PyMC model, whose fit gets predictive checks only with it. A loaded fit of `item_model`
        needs it too.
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
          ``local_dependence``, ``person_fit`` and ``score_table``; with groups ``dif``, with a key
          ``distractors``, and with raters ``raters``. Bi-HM adds those of `dependence`, as
          ``dependence_items`` and so on.
        - Trials: ``condition_means``, ``contrasts``, ``contrasts_by_level`` and ``group_effects``, and
          for the mixture ``guess_probabilities`` and ``guessing_rates``.
    """
    interval_ends(prob)
    fit = with_model(fit, model)
    record = read_record(fit)
    seed = integer_seed(random_seed)
    split = verdict(fit).multimodal
    if hm_fit is not None and not isinstance(record.data, Responses):
        raise ValueError("hm_fit= goes with a fit of bihm.")
    tables = {"population": population_table(fit, prob)}
    if split:
        tables["population"] = tables["population"][["r_hat", "ess_bulk", "ess_tail"]]
    elif isinstance(record.data, Responses):
        times = time_tables(fit, record, hm_fit, prob, seed)
        tables |= item_tables(fit, times.get("persons"), prob) | times
    elif isinstance(record.data, Trials):
        tables |= trial_tables(fit, record, prob, seed)
    tables = {name: flat(table) for name, table in tables.items()}
    if checks and (record.builder or model is not None):
        tables |= prior_tables(model_of(fit, model), prob, seed) | posterior_tables(fit, model, prob, seed)
    tables["population"].attrs = {"fit": signature(fit), "prob": prob}
    return tables
