"""Planning a sample size for the width of a posterior interval."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import check_choice, checked_keywords
from ...data.names import whole_number
from ...measurement.summaries import DEFAULT_PROB, interval_ends
from ...models.recipe import Arrays
from ..evidence.estimation import Hypothesis
from ..simulation import Simulator
from ..studies.replication import Execution, Result, Study
from ..studies.settings import STUDY_SETTINGS, outcome, pilot_draw
from .methods_text import describe_size
from .plans import Build, Plan, Setup, chances_row, make_plan, simulations_table

# The ends of an interval need more draws than a rank does.
_PRECISE = replace(STUDY_SETTINGS, draws=1000, min_ess=400, max_draws=4000)


class _SimulatedWidth:
    def __init__(
        self, model: pm.Model, generator: pm.Model, pilot: Arrays, parameter: str, prob: float
    ) -> None:
        check_choice(
            "parameter", parameter, [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        )
        self._fitted, self._simulator = Hypothesis(model), Simulator(generator)
        self._pilot = pilot
        self._parameter = parameter
        self._ends = interval_ends(prob)
        self._fitted.compiled.given(self._fitted.observations(self._simulator(np.random.default_rng(0))))

    def __call__(self, rng: np.random.Generator) -> Result:
        run = self._fitted.fit(self._simulator(rng, pilot_draw(self._pilot, rng)), _PRECISE, rng)
        low, high = np.quantile(
            run.variables[self._parameter], self._ends, axis=(0, 1), method="median_unbiased"
        )
        return outcome(run.verdict.problems) | {"width": np.max(high - low)}


@checked_keywords
def plan_precision(
    build: Build,
    sizes: Sequence[Any],
    *,
    parameter: str,
    width: float,
    prob: float = DEFAULT_PROB,
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
    power: float = 0.8,
    n_simulations: int = 200,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Plan:
    """Find the sample size at which a parameter's interval will probably be narrow enough.

    Parameters
    ----------
    parameter
        A variable of the model. Of a vector, the widest interval counts.
    width, prob
        The largest acceptable width of the equal-tailed interval, and that interval's probability.
    power
        The chance of so narrow an interval that a size must reach.
    build, sizes, sampling_priors, fitting_priors, pilot, n_simulations
        As in `plan_sample_size`, like the remaining arguments.

    Examples
    --------
    >>> plan_precision(build, [80], parameter="x", width=0.05, sampling_priors=expected)  # doctest: +SKIP
    """
    setup = Setup.of(build, sizes, sampling_priors, fitting_priors, pilot, power)
    count = whole_number("n_simulations", n_simulations)
    if not width > 0:
        raise ValueError(f"width must be positive, not {width!r}.")
    studies = []
    for size in setup.sizes:
        generator, draws = setup.generating(size)
        inputs = {
            "model": setup.fitted(size),
            "generator": generator,
            "pilot": draws,
            "parameter": parameter,
            "prob": prob,
        }
        studies.append(Study(describe_size(size), _SimulatedWidth, inputs, count))
    results, seed = Execution(random_seed, cores, executor, checkpoint, progress).run(studies, "Planning")
    simulations = [
        simulations_table(own, ["width"], size=size) for size, own in zip(setup.sizes, results, strict=True)
    ]
    rows = [
        chances_row(
            size, {"p_precise": ((frame["width"] <= width) & (frame["status"] == "ok")).to_numpy()}, own
        )
        | {"median_width": frame["width"].median()}
        for size, frame, own in zip(setup.sizes, simulations, results, strict=True)
    ]
    table = pd.DataFrame(rows)
    texts = (
        f"At each size we simulated {count} data sets and took the width of the {prob:.0%} equal-tailed "
        f"posterior interval of {parameter}.",
        f"an interval of {parameter} no wider than {width:g}",
    )
    chances = table[["p_precise", "p_precise_lower", "p_precise_upper"]]
    return make_plan(
        setup,
        table,
        chances,
        simulations,
        texts,
        criterion="precision",
        goal=width,
        power=power,
        random_seed=seed,
    )
