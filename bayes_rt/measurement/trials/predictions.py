"""What a fit of trials predicts for new rows of predictors."""

import numpy as np
import pandas as pd
import xarray as xr

from ...data import check_choice
from ...models.recipe import Arrays
from ...models.record import likelihood_draws, read_record, spaced
from ...models.trial_family import trial_family
from ...parts.trials.group_effects import correlated_pairs


def trial_draws(fit: xr.DataTree, max_draws: int | None) -> Arrays:
    """The likelihood's parameters. A mixture in the first format has its SDs and correlations elsewhere."""
    record, posterior, draws = (
        read_record(fit),
        fit["posterior"].to_dataset(),
        likelihood_draws(fit, max_draws),
    )
    groups, count = record.data.groups, len(draws["coefficients"])
    for name, size in (("sd", sum(len(g.terms) for g in groups)), ("corr", len(correlated_pairs(groups)))):
        if name not in draws and name in posterior:
            values = posterior[name].values.reshape(-1, size)
            draws[name] = values[spaced(len(values), count)]
        elif name not in draws:
            draws[name] = np.full((count, size), record.priors.get(name, 0.0))
    return draws


def predicted(
    fit: xr.DataTree,
    rows: pd.DataFrame,
    statistic: str = "mean",
    *,
    effects: str | None = None,
    max_draws: int | None = 1000,
    random_seed: int | np.random.Generator | None = 0,
) -> Arrays:
    """Draws of each outcome's mean or median, by the outcome's name, as (draws, rows).

    Times are in their unit and as if there were no limit; accuracy is a probability. A grouping factor that
    is a column of `rows` takes that level's effects. Other factors and new levels are averaged over their
    population (``effects="average"``, the default for means) or set to 0 ("zero", the default for medians).
    A mean is not averaged over effects on sigma, which would make it infinite.
    """
    check_choice("statistic", statistic, ("mean", "median"))
    if effects is not None:
        check_choice("value of effects=", effects, ("average", "zero"))
    record = read_record(fit)
    family, draws = trial_family(record), trial_draws(fit, max_draws)
    return family.predict(record.data, rows, draws, statistic, effects, np.random.default_rng(random_seed))
