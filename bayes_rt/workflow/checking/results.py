"""What the predictive checks share: their result, and the table of observed and simulated statistics."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ...backend.numpy_program import Program
from ...backend.threads import one_blas_thread
from ...data import Responses, Trials
from ...data.names import counted
from ...measurement.summaries import interval_ends
from ...models.recipe import recipe_of
from ..fitted import explained, with_units
from ..simulation import Simulation
from .array_statistics import array_measure
from .requests import By, Functions, by_columns, function_measure, person_measure
from .response_statistics import response_measure
from .splits import requested_splits
from .statistics import Statistic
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
    densities
        Of a posterior check: for each `outcome` and `level`, the smoothed density at each `value`, observed
        and predicted. With `log_scale` it is the density of the log.
    """

    kind: str
    table: pd.DataFrame
    rules: pd.DataFrame
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    n_simulations: int
    prob: float
    random_seed: int
    densities: pd.DataFrame = field(default_factory=pd.DataFrame)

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


def bounded(
    model: pm.Model, by: By, rng: np.random.Generator
) -> tuple[pm.Model, pd.DataFrame, tuple[str, ...]]:
    """The model and the columns of `by`, for a random part of large data, and a note that says so."""
    recipe, columns = recipe_of(model), by_columns(model, by)
    data = recipe.record.data
    if isinstance(data, Responses):
        total, most, unit = len(data.scores), max(_MOST_CELLS // len(data.items), _FEWEST_PERSONS), "person"
    else:
        total, most, unit = len(data.outcome) if isinstance(data, Trials) else 0, _MOST_CELLS, "trial"
    if total <= most:
        return model, columns, ()
    rows = np.sort(rng.choice(total, most, replace=False))
    note = f"The check uses a random {most:,} of the {counted(total, unit)}."
    return with_units(recipe, rows), columns if columns.empty else columns.iloc[rows], (note,)


def outcomes_in(simulation: Simulation) -> Any:
    return simulation.observations if simulation.data is None else simulation.data


def observed_like(model: pm.Model, simulated: Any) -> Any:
    """The model's own outcomes, in the form of simulated ones."""
    if not isinstance(simulated, dict):
        return explained(recipe_of(model).record.data, simulated)
    if not simulated:
        raise ValueError("The model has no observed variable, so it predicts nothing to check.")
    values = Program([model.rvs_to_values[rv] for rv in model.observed_RVs])({})
    return {
        rv.name: np.asarray(value, rv.dtype) for rv, value in zip(model.observed_RVs, values, strict=True)
    }


def measured(
    observed: Any, simulated: Iterable[Any], by: pd.DataFrame, functions: Functions
) -> tuple[list[Statistic], np.ndarray]:
    """The observed statistics, and a row of values for the observed data and then for each simulated set."""
    splits, measures = requested_splits(by), [function_measure(functions, by)]
    if isinstance(observed, Responses):
        measures += [response_measure(observed), person_measure(observed, splits)]
    else:
        measures.append((trial_measure if isinstance(observed, Trials) else array_measure)(observed, splits))

    def measure(data: Any) -> list[Statistic]:
        return [statistic for part in measures for statistic in part(data)]

    with np.errstate(all="ignore"), one_blas_thread():
        statistics = measure(observed)
        rows = [np.hstack([one.values for one in statistics])]
        rows += [np.hstack([one.values for one in measure(data)]) for data in simulated]
    if (repeated := pd.Index([(one.name, one.by) for one in statistics]).duplicated()).any():
        raise ValueError(
            f"The check has a statistic {statistics[repeated.argmax()].name!r} already. Name yours otherwise."
        )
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
