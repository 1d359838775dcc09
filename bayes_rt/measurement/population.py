"""The parameters of a fit that belong to no single item or person."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Trials
from ..data.names import checked_keywords
from ..models.record import read_record
from ..parts.variables import stated_name
from ..priors import split_element
from .diagnostics import diagnostics, effective_size, tail_size
from .summaries import DEFAULT_PROB, interval_ends, summarise
from .trials.skew import doubt_about_guesses

_COLUMNS = ["mean", "sd", "lower", "upper", "mcse", "r_hat", "ess_bulk", "ess_tail"]


@checked_keywords
def population_table(fit: xr.DataTree, prob: float = DEFAULT_PROB) -> pd.DataFrame:
    """Summarise every posterior variable that is not indexed by item, step, person or grouping level.

    For a test model these are the groups' means and SDs, the covariates' effects, `speed_sd`,
    `ability_speed_corr`, the item hierarchy and the RSM's shared steps. For a model of trials they are the
    coefficients and the SDs and correlations of the group effects.

    Parameters
    ----------
    fit : DataTree
    prob : float
        The probability of the equal-tailed intervals.

    Returns
    -------
    DataFrame
        Indexed by ``parameter``, as ``name`` or ``name[label]``, with ``mean``, ``sd``, ``lower``, ``upper``,
        ``mcse`` (the Monte Carlo error of the mean), ``r_hat``, ``ess_bulk`` and ``ess_tail``. A value that
        never varies has no diagnostics. What fixes the scale, such as the first group's mean, has no row.
        A mixture's `p_engaged` is NaN where `guessing_rates` gives no rate, and ``attrs["note"]`` says why.

    Examples
    --------
    >>> lower, upper = population_table(hm_fit).loc["ability_speed_corr", ["lower", "upper"]]
    """
    interval_ends(prob)
    rows = {name: _describe(draws, prob) for name, draws in population_draws(fit)}
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="parameter"), _COLUMNS, dtype=float)
    record = read_record(fit)
    if (
        "p_engaged" in rows
        and isinstance(record.data, Trials)
        and (doubt := doubt_about_guesses(fit, record))
    ):
        table.loc["p_engaged"], table.attrs["note"] = np.nan, doubt
    return table


def population_draws(fit: xr.DataTree) -> Iterator[tuple[str, np.ndarray]]:
    """Each row's name in `population_table`, and its draws of shape (chains, draws)."""
    record = read_record(fit)
    units = {"item", "step", "free_item", "free_step", "guessed_item", "item_score", "person", "trial"}
    if isinstance(record.data, Trials):
        units |= {group.factor for predictor in record.data.predictors.values() for group in predictor.groups}
    # Only in the RSM do all items share their step offsets.
    if record.options.get("scores") in ("pcm", "gpcm", "grm"):
        units.add("offset")
    posterior, order = fit["posterior"].to_dataset(), list(record.options.get("scales") or ())
    for name, variable in posterior.items():
        # A builder's other form of a parameter, or a part of one, is shown under the parameter's name.
        is_internal = stated_name(str(name)) != name or split_element(str(name))[0] in set(posterior) - {name}
        if units.intersection(variable.dims) or (record.builder and is_internal):
            continue
        variable = variable.transpose(..., "chain", "draw")
        labels = itertools.product(*(map(str, variable[dim].values) for dim in variable.dims[:-2]))
        for label, draws in zip(labels, variable.values.reshape(-1, *variable.shape[-2:]), strict=True):
            if order and "other_scale" in variable.dims and order.index(label[0]) >= order.index(label[1]):
                continue
            yield f"{name}[{', '.join(label)}]" if label else str(name), draws.astype(float)


def _describe(draws: np.ndarray, prob: float) -> dict[str, np.ndarray | float]:
    """One row, from draws of shape (chains, draws)."""
    row: dict[str, np.ndarray | float] = dict(summarise("", draws.ravel(), prob))
    if not np.ptp(draws) > 1e-12 * np.abs(draws).max():
        return row
    (r_hat,), (bulk,) = diagnostics(draws[None])
    return row | {
        "mcse": draws.std(ddof=1) / np.sqrt(effective_size(draws)),
        "r_hat": r_hat if len(draws) > 1 else np.nan,
        "ess_bulk": bulk,
        "ess_tail": tail_size(draws),
    }
