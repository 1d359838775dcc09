"""Planning a sample size for a Bayes factor (Wang and Gelfand 2002)."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import checked_keywords
from ...data.names import whole_number
from ...priors import priors_from_dict
from ..studies.factor_calibration import SimulatedFactor
from ..studies.replication import Execution, Study
from .methods_text import describe_prior, describe_size
from .plans import Build, Plan, Setup, chances_row, make_plan, simulations_table


@checked_keywords
def plan_sample_size(
    build: Build,
    sizes: Sequence[Any],
    *,
    null: Mapping[str, Any],
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
    threshold: float = 10,
    power: float = 0.8,
    n_simulations: int = 200,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Plan:
    """Find the sample size at which a Bayes factor will probably be decisive.

    At each size, and under each hypothesis, it draws true values from the sampling priors, simulates data,
    and computes the factor under the fitting priors.

    Parameters
    ----------
    build
        ``build(size, priors)`` returns the model of a design of that size, with those priors.
    sizes
        Numbers; or anything else that `build` takes, such as (subjects, items), from the cheapest up.
    null
        What the null hypothesis fixes, such as ``{"x": 0}``.
    sampling_priors
        What you expect to be true: informative priors or numbers by name, or a pilot fit. A name that is
        left out takes its fitting prior.
    fitting_priors
        The priors of the planned analysis. A name that is left out takes its default.
    pilot
        A fit whose posterior gives the true values that `sampling_priors` leaves out.
    threshold
        A factor of at least this is evidence for H1, and one of at most its inverse is evidence for H0.
    power
        The chance of evidence for H1, if H1 is true, that a size must reach.
    n_simulations
        At each size, under each hypothesis.
    random_seed, cores, executor, checkpoint, progress
        As in `calibrate`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> def build(size, priors):
    ...     design = brt.latin_square(subjects=size, items=16, conditions={"x": [-0.5, 0.5]})
    ...     return brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms", priors=priors)
    >>> expected = {"Intercept": 6, "x": 0.05, "sigma": 0.4, "sd": [0.3, 0.05, 0.1, 0.03]}
    >>> brt.plan_sample_size(build, [80, 160], null={"x": 0}, sampling_priors=expected)  # doctest: +SKIP
    """
    setup = Setup.of(build, sizes, sampling_priors, fitting_priors, pilot, power)
    count = whole_number("n_simulations", n_simulations)
    if not threshold > 1 or not isinstance(null, Mapping) or not null:
        raise ValueError('A plan needs a threshold above 1, such as 10, and a null such as {"x": 0}.')
    fixed, studies, cells = priors_from_dict(null), [], []
    for size in setup.sizes:
        models = {"alternative": setup.fitted(size), "null": setup.fitted(size, fixed)}
        for truth in ("H1", "H0"):
            generator, draws = setup.generating(size, fixed if truth == "H0" else None)
            inputs = models | {"generators": [generator], "pilot": draws}
            studies.append(Study(f"{describe_size(size)} {truth}", SimulatedFactor, inputs, count))
            cells.append((size, truth))
    results, seed = Execution(random_seed, cores, executor, checkpoint, progress).run(studies, "Planning")
    rows, simulations = [], []
    for (size, truth), own in zip(cells, results, strict=True):
        simulations.append(simulations_table(own, ["log_bf10", "mcse"], size=size, truth=truth))
        logs = simulations[-1]["log_bf10"].where(simulations[-1]["status"] == "ok", 0).to_numpy()
        for_h1 = logs >= math.log(threshold)
        for_h0 = logs <= -math.log(threshold)
        shares = chances_row(
            size, {"p_for_h1": for_h1, "p_for_h0": for_h0, "p_undecided": ~(for_h1 | for_h0)}, own
        )
        rows.append({"size": size, "truth": truth} | shares)
    table = pd.DataFrame(rows)
    stated = " and ".join(f"{name} {describe_prior(value)}" for name, value in fixed.items())
    criterion = (
        f"At each size we simulated {count} data sets under the alternative and {count} under the null "
        f"hypothesis ({stated}), and computed the Bayes factor of each. A factor of at least {threshold:g} "
        f"counted as evidence for the alternative, and one of at most 1/{threshold:g} as evidence for the "
        "null."
    )
    chances = table.loc[table["truth"] == "H1", ["p_for_h1", "p_for_h1_lower", "p_for_h1_upper"]]
    texts = criterion, f"a Bayes factor of at least {threshold:g} if the effect exists"
    return make_plan(
        setup,
        table,
        chances,
        simulations,
        texts,
        criterion="bayes_factor",
        goal=threshold,
        power=power,
        random_seed=seed,
    )
