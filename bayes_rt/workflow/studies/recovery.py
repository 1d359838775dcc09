"""Recovery studies: bias, error and coverage over simulated data."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ...data import checked_keywords
from ...measurement.summaries import DEFAULT_PROB
from .ranking import against_truth
from .replication import Execution, Result
from .settings import count_failed


def recovery_table(results: list[Result], variables: list[str]) -> pd.DataFrame:
    figures = np.array([result["recovery"] for result in results if "recovery" in result])
    columns = {}
    for n, name in enumerate(("bias", "mse", "coverage")):
        columns[name] = figures[..., n].mean(0)
        columns[f"{name}_mcse"] = figures[..., n].std(0) / np.sqrt(max(len(figures) - 1, 1))
    table = pd.DataFrame(columns, pd.Index(variables, name="variable"))
    return table.assign(simulations=len(results), failed=count_failed(results))


@checked_keywords
def recovery(
    model: pm.Model,
    n_simulations: int = 100,
    *,
    parameters: Mapping[str, Any] | None = None,
    generator: pm.Model | None = None,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """How well a model recovers known values from simulated data.

    Parameters
    ----------
    parameters
        True values to hold in every simulation, as in `simulate`. The rest are drawn each time.
    model, n_simulations, generator, prob, random_seed, cores, executor, checkpoint, progress
        As in `calibrate`.

    Returns
    -------
    DataFrame
        For each variable, averaged over its elements (for persons, the first five): `bias` and `mse` of
        the posterior mean and the `coverage` of the interval, each with its Monte Carlo error; and the
        number of simulations and of failed fits.
    """
    study = against_truth(model, generator, parameters, prob, n_simulations)
    (results,), seed = Execution(random_seed, cores, executor, checkpoint, progress).run([study])
    table = recovery_table(results, list(study.ready.shared))
    table.attrs = {"random_seed": seed, "prob": prob}
    return table
