"""Predictions for trials that were not observed."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ...data import Design, GroupTerm, checked_keywords
from ...data.columns import checked_frame
from ...data.names import listing
from ...engines.trials.design import DesignArrays
from ...models.record import read_record
from ...models.trial_family import trial_family
from ..summaries import DEFAULT_PROB, interval_ends
from .conditions import Seed, quantity_of, row_draws, summary_table
from .predictions import trial_draws

_MOST_NUMBERS = 100_000_000


def _with_a_new_level(group: GroupTerm) -> GroupTerm:
    return replace(group, levels=(*group.levels, ""), codes=group.codes % (len(group.levels) + 1))


def _simulated(
    fit: xr.DataTree, rows: pd.DataFrame, max_draws: int | None, rng: np.random.Generator
) -> np.ndarray:
    """One outcome for each draw and row. Only each row's own spread is wanted, so new levels can be one."""
    record = read_record(fit)
    family, draws, new = trial_family(record), trial_draws(fit, max_draws), record.data.at(rows)
    predictors = {
        name: replace(one, groups=tuple(map(_with_a_new_level, one.groups)))
        for name, one in new.predictors.items()
    }
    new = replace(new, predictors=predictors, time_limit=math.inf)
    design, known = DesignArrays.of(new), family.effects(record.data, draws, rng)
    is_fitted = np.ones(design.term_starts[-1], bool)
    is_fitted[design.term_starts[1:] - 1] = False
    outcomes = np.empty((len(known), len(rows)))
    for n, fitted in enumerate(known):
        values = {name: value[n] for name, value in draws.items()}
        values["effects"] = design.draw_effects(values["sd"], values["corr"], rng)
        values["effects"][is_fitted] = fitted
        outcomes[n] = family.simulate(new, values | family.named_effects(new, values["effects"]), rng)[
            0
        ].outcome
    return outcomes


@checked_keywords
def predict(
    fit: xr.DataTree,
    trials: pd.DataFrame | Design,
    *,
    statistic: str | None = None,
    outcome: str | None = None,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 1000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Predict new trials from their predictors.

    A person or item that was fitted keeps its own effects. A new one, or a grouping column that is left out,
    stands for its population.

    Parameters
    ----------
    fit
        Of `mixed_model`, `joint_model` or `guessing_mixture`.
    trials
        A row for each trial, with every predictor of the model.
    statistic, outcome, prob, max_draws, random_seed
        As in `condition_means`.

    Returns
    -------
    DataFrame
        `trials`, with the posterior ``mean``, ``sd``, ``lower`` and ``upper`` of each row's median or mean.
        Except for accuracy, ``trial_lower`` and ``trial_upper`` bound a single such trial.

    Examples
    --------
    >>> predicted = predict(mixed_fit, pd.DataFrame({"x": [-0.5, 0.5], "subj": "someone new"}))
    """
    ends, quantity = interval_ends(prob), quantity_of(fit, outcome, statistic)
    rows = checked_frame(trials.frame if isinstance(trials, Design) else trials)
    if taken := [
        name for name in ("mean", "sd", "lower", "upper", "trial_lower", "trial_upper") if name in rows
    ]:
        raise ValueError(
            f"The result needs the names {listing(taken)}. Rename those columns, or leave them out."
        )
    sizes = fit["posterior"].sizes
    if len(rows) * min(max_draws or math.inf, sizes["chain"] * sizes["draw"]) > _MOST_NUMBERS:
        raise ValueError(
            f"Rows times draws may be at most {_MOST_NUMBERS:,}. Predict in parts, or lower max_draws=."
        )
    rng = np.random.default_rng(random_seed)
    table = summary_table(rows, row_draws(fit, rows, quantity, max_draws, rng), quantity, prob)
    if quantity.unit != "proportion":
        table["trial_lower"], table["trial_upper"] = np.quantile(
            _simulated(fit, rows, max_draws, rng), ends, axis=0
        )
    return table
