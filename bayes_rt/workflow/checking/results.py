"""What the predictive checks share: their result, and the table of observed and simulated statistics."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ...backend.graphs import Program
from ...backend.threads import one_blas_thread
from ...data import Responses, Trials
from ...data.names import counted
from ...measurement.summaries import interval_ends
from ...models.recipe import recipe_of
from ..fitted import explained, with_units
from ..simulation import Simulation
from .response_statistics import response_measure
from .statistics import Measure, Statistic, array_measure
from .trial_statistics import trial_measure

# Larger data are checked on a random part, of this many responses or trials but at least this many persons.
_MOST_CELLS, _FEWEST_PERSONS = 60_000, 500


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """What a model predicts, beside what was observed.

    Attributes
    ----------
    kind : {"prior", "posterior"}
    table
        A row for each `statistic` and each `level` of `by` (both empty for the whole data set):
        `observed`, the median `predicted` with `predicted_lower` and `predicted_upper`, and the two-sided
        `tail_probability` of the observed value with its `tail_probability_mcse`. A posterior check adds
        `adjusted_probability`, which allows for the number of statistics, and `misfit`.
    rules
        What decided `passed`. Prior: a row for each `rule`, with the `share` of predictions that break it,
        its `mcse` and its `limit`. Posterior: a row for each `statistic` and `by`, with the
        `adjusted_probability` of its worst level or of all its levels together. Both have `passed`.
    findings
        What is implausible or misfits, in words.
    notes
        What the check left out.
    prob
        The probability of the predicted intervals.
    """

    kind: str
    table: pd.DataFrame
    rules: pd.DataFrame
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    n_simulations: int
    prob: float
    random_seed: int

    @property
    def passed(self) -> bool:
        """Whether there is no finding."""
        return not self.findings

    def __repr__(self) -> str:
        head = (
            f"{self.kind.capitalize()} predictive check: {'passed' if self.passed else 'FAILED'} "
            f"({counted(len(self.table), 'statistic')}, {counted(self.n_simulations, 'simulation')})"
        )
        overall = self.table[self.table["by"] == ""].set_index("statistic").rename_axis(None)
        shown = overall[["observed", "predicted", "predicted_lower", "predicted_upper"]].dropna(
            axis=1, how="all"
        )
        lines = [f"- {line}" for line in (*self.findings, *self.notes)]
        return "\n".join([head, *lines, shown.to_string(float_format="{:.4g}".format)])


def bounded(model: pm.Model, rng: np.random.Generator) -> tuple[pm.Model, tuple[str, ...]]:
    """The model, on a random part of its data if they are large, and a note that says so."""
    recipe = recipe_of(model)
    if recipe.family is None:
        return model, ()
    data = recipe.record.data
    if isinstance(data, Responses):
        total = len(data.scores)
        most = max(_MOST_CELLS // len(data.items), _FEWEST_PERSONS)
    else:
        total, most = len(data.outcome), _MOST_CELLS
    if total <= most:
        return model, ()
    note = f"The check uses a random {most:,} of the {counted(total, recipe.family.unit)}."
    return with_units(recipe, np.sort(rng.choice(total, most, replace=False))), (note,)


def outcomes_in(simulation: Simulation) -> Any:
    return simulation.observations if simulation.data is None else simulation.data


def observed_like(model: pm.Model, simulated: Any) -> Any:
    """The model's own outcomes, in the form of simulated ones."""
    if not isinstance(simulated, dict):
        return explained(recipe_of(model).record.data, simulated)
    if not simulated:
        raise ValueError("The model has no observed variable, so it predicts nothing to check.")
    values = Program([model.rvs_to_values[rv] for rv in model.observed_RVs])({})
    return {rv.name: np.asarray(own, rv.dtype) for rv, own in zip(model.observed_RVs, values, strict=True)}


def statistics_for(data: Any) -> Measure:
    """The function that measures data sets with the design of these data. Undefined values are NaN."""
    if isinstance(data, Responses):
        return response_measure(data)
    return trial_measure(data) if isinstance(data, Trials) else array_measure(data)


def measured(observed: Any, simulated: Iterable[Any]) -> tuple[list[Statistic], np.ndarray]:
    """The observed statistics, and a row of values for the observed data and then for each simulated set."""
    measure = statistics_for(observed)
    with np.errstate(all="ignore"), one_blas_thread():
        statistics = list(measure(observed))
        rows = [np.hstack([one.values for one in statistics])]
        rows += [np.hstack([one.values for one in measure(data)]) for data in simulated]
    return statistics, np.array(rows, float)


def check_table(
    statistics: list[Statistic], values: np.ndarray, prob: float, is_design: bool
) -> pd.DataFrame:
    names = [(one.name, one.by, str(level)) for one in statistics for level in one.levels]
    observed = np.where(is_design, np.nan, values[0])
    simulated = values[1:]
    with warnings.catch_warnings():
        # A statistic may be undefined in every simulation, as for an item that no one was given.
        warnings.simplefilter("ignore", RuntimeWarning)
        middle, lower, upper = np.nanquantile(simulated, (0.5, *interval_ends(prob)), axis=0)
    count = (~np.isnan(simulated)).sum(0) + 1
    tail = (np.minimum((simulated <= observed).sum(0), (simulated >= observed).sum(0)) + 1) / count
    tail = np.where(np.isnan(observed + middle), np.nan, np.minimum(tail, 0.5))
    return pd.DataFrame(names, columns=["statistic", "by", "level"]).assign(
        observed=observed,
        predicted=middle,
        predicted_lower=lower,
        predicted_upper=upper,
        tail_probability=2 * tail,
        tail_probability_mcse=2 * np.sqrt(tail * (1 - tail) / count),
    )
