"""The posterior predictive check."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import Responses, checked_keywords
from ...data.names import brief, listing, whole_number
from ...measurement.summaries import DEFAULT_PROB, interval_ends
from ...models.recipe import Arrays, recipe_of
from ...models.record import LIKELIHOOD_GROUP, likelihood_draws, pick
from ..fitted import caveats, family_of, model_of, posterior_draws
from ..resources import integer_seed
from ..simulation import Simulator
from .densities import Densities
from .misfit import FALSE_ALARM_RATE, adjusted_probabilities, standardise
from .requests import By, Functions
from .response_statistics import response_advice
from .results import PredictiveCheck, bounded, check_table, measured, observed_like, outcomes_in
from .splits import requested_splits
from .statistics import Statistic

_LATENT_BATCH = 50


def _replicates(whole: pm.Model, part: pm.Model, draws: Arrays, rng: np.random.Generator) -> Iterator[Any]:
    """A data set for each draw. Left-out persons are new, but a trial comes from its own fitted person."""
    family, (fitted, checked) = family_of(part), (recipe_of(model).record.data for model in (whole, part))
    for start in range(0, len(next(iter(draws.values()))), _LATENT_BATCH):
        batch = pick(draws, slice(start, start + _LATENT_BATCH))
        if family.unit != "person":
            batch |= family.draw_latent(fitted, batch, rng)
        for n in range(len(next(iter(batch.values())))):
            yield family.simulate(checked, pick(batch, n), rng)[0]


def _adjusted(statistics: list[Statistic], values: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[slice]]:
    """The adjusted probability of each row of the table, and of each statistic over all its levels."""
    ends = np.cumsum([len(one.levels) for one in statistics])
    rows = [slice(end - len(one.levels), end) for one, end in zip(statistics, ends, strict=True)]
    steps = np.hstack([np.broadcast_to(one.step, len(one.levels)) for one in statistics])
    with np.errstate(all="ignore"):
        departures = np.abs(standardise(values, steps))
    # Many small departures count as well as one large one. The cube root makes their mean nearly normal.
    together = standardise(
        np.stack([np.cbrt((departures[:, span] ** 2).mean(1)) for span in rows], axis=1), 0.0
    )
    together *= [len(one.levels) > 1 for one in statistics]
    single, joint = np.split(adjusted_probabilities(np.hstack([departures, together])), ends[-1:])
    return single, np.minimum(joint, [single[span].min() for span in rows]), rows


def _misfit(statistic: Statistic, rows: pd.DataFrame) -> str:
    failed = rows[rows["misfit"]]
    if failed.empty:
        return f"The {statistic.name} misfits by {statistic.by}: a little in many places, and much in none."
    width = failed["predicted_upper"] - failed["predicted_lower"]
    worst = failed.loc[((failed["observed"] - failed["predicted"]).abs() / width).idxmax()]
    shown = worst[["observed", "predicted", "predicted_lower", "predicted_upper"]]
    figures = "observed {}, predicted {} ({} to {})".format(*map(brief, shown))
    if not statistic.by:
        return f"The {statistic.name} misfits: {figures}."
    return (
        f"The {statistic.name} misfits by {statistic.by}, at {len(failed)} of {len(rows)} "
        f"({listing(failed['level'], 4)}). At {worst['level']!r}: {figures}."
    )


@checked_keywords
def posterior_check(
    fit: xr.DataTree,
    *,
    model: pm.Model | None = None,
    by: By = None,
    statistics: Functions = None,
    n_simulations: int = 500,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = None,
) -> PredictiveCheck:
    """Simulate data from a fit, and say which features of the observed data it fails to reproduce.

    A statistic misfits if its departure from the simulations is one that under 1% of the simulated data
    sets reach on any statistic. So a correct model fails at most about 1% of checks, however many items
    there are. With much data even a harmless misfit fails: read its size in the table.

    Test models are simulated with new persons from the fitted population, and trial models with the fitted
    effects of their persons and items. Trials are checked in each condition and in crossed cells, with the
    differences between them.

    Parameters
    ----------
    fit
        From `sample` or `load`.
    model
        Needed only for the fit of your own PyMC model.
    by
        More conditions to check in, each alone and crossed: names of columns that the model uses, or Series
        with a value for each trial or person, such as ``trials["block"]``. For your own model, arrays along
        an axis of the outcome, or names of its `pm.Data`.
    statistics
        Your own, as functions by name. Each gets the data as `simulate` gives them (a frame, or for your own
        model a dict of arrays), and returns a number or a Series.
    n_simulations
        The number of simulated data sets, at least 100.
    prob
        The probability of the equal-tailed intervals.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> check = brt.posterior_check(hm_fit, random_seed=1)
    >>> check.passed, len(check.table[check.table["misfit"]])
    (True, 0)
    """
    n_simulations = whole_number("n_simulations", n_simulations, least=round(1 / FALSE_ALARM_RATE))
    interval_ends(prob)
    model, seed = model_of(fit, model), integer_seed(random_seed)
    rng, built = np.random.default_rng(seed), LIKELIHOOD_GROUP in fit
    names = [rv.name for rv in model.free_RVs]
    draws = (
        likelihood_draws(fit, n_simulations)
        if built
        else posterior_draws(fit["posterior"], names, n_simulations)
    )
    # A short fit's draws serve more than once.
    draws = pick(draws, np.arange(n_simulations) % len(next(iter(draws.values()))))
    part, columns, notes = bounded(model, by, rng)
    if built:
        simulated = _replicates(model, part, draws, rng)
    else:
        simulator = Simulator(model)
        simulated = (outcomes_in(simulator(rng, pick(draws, n))) for n in range(n_simulations))
    first = next(simulated)
    observed = observed_like(part, first)
    densities = Densities(observed, next(iter(requested_splits(columns)), None))

    def recorded() -> Iterator[Any]:
        for data in itertools.chain([first], simulated):
            densities.add(data)
            yield data

    found, values = measured(observed, recorded(), columns, statistics)
    single, joint, rows = _adjusted(found, values)
    table = check_table(found, values, prob, is_design=False)
    table = table.assign(adjusted_probability=single, misfit=single < FALSE_ALARM_RATE)
    rules = pd.DataFrame([(one.name, one.by) for one in found], columns=["statistic", "by"])
    rules = rules.assign(adjusted_probability=joint, passed=joint >= FALSE_ALARM_RATE)
    failed = np.flatnonzero(~rules["passed"])
    findings = [_misfit(found[n], table.iloc[rows[n]]) for n in failed]
    if isinstance(observed, Responses):
        findings[:0] = response_advice(fit, {found[n].name for n in failed}, draws)
    return PredictiveCheck(
        "posterior",
        table,
        rules,
        tuple(findings),
        notes + caveats(fit),
        n_simulations,
        prob,
        seed,
        densities.table(prob),
    )
