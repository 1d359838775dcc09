"""Planning a sequential design with a largest size (Schönbrodt and Wagenmakers 2018)."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special

from ...data import checked_keywords
from ...data.names import whole_number
from ...measurement.summaries import DEFAULT_PROB, interval_ends
from ..studies.fast_factors import FastFactor
from ..studies.replication import Execution, Result, Study
from ..studies.settings import outcome
from . import methods_text
from .assumptions import Assumptions, Build, Truths, TruthSimulator
from .fixed import scenarios
from .looks import early_part
from .plans import SequentialPlan
from .power import DecisiveFactor, decided
from .search import chances_of
from .sizes import are_numbers, listed_sizes

_MAX_LOOKS = 200


class _SimulatedStudy:
    """Simulates all the data that a study could collect, and looks at more of them until it can stop."""

    def __init__(self, looks: list[tuple[pm.Model, pm.Model]], truths: Truths, threshold: float) -> None:
        self._simulator, self._threshold = TruthSimulator(truths), threshold
        self._looks = [(FastFactor(*models), early_part(models[0], looks[-1][0])) for models in looks]
        factor, cut = self._looks[0]
        factor.prepare(cut(self._simulator(np.random.default_rng(0))))

    def __call__(self, rng: np.random.Generator) -> Result:
        simulation, path, problems = self._simulator(rng), [], []
        for factor, cut in self._looks:
            found = decided(factor, cut(simulation), self._threshold, rng)
            path.append(found["log_bf10"] if found["status"] == "ok" else math.nan)
            problems += [found["problem"]] * (found["status"] != "ok")
            if abs(path[-1]) >= math.log(self._threshold):
                break
        return outcome(problems[:1]) | {"effect": self._simulator.effect(simulation), "path": path}


def _simulate(
    assumptions: Assumptions, looks: list[float], criterion: DecisiveFactor, count: int, execution: Execution
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each simulated study, and one for each of its looks."""
    models = [(assumptions.fitted(size), assumptions.fitted(size, "H0")) for size in looks]
    inputs = {"looks": models, "threshold": criterion.goal}
    studies = [
        Study(
            f"sequential {truth}",
            _SimulatedStudy,
            inputs | {"truths": assumptions.truths(looks[-1], truth)},
            count,
            2,
        )
        for truth in criterion.truths
    ]
    rows, steps = [], []
    for truth, results in zip(criterion.truths, execution.run(studies, "Planning")[0], strict=True):
        for number, result in enumerate(results):
            # A study that broke down is counted as undecided at the last look.
            path, labels = result.get("path", [math.nan] * len(looks)), {"truth": truth, "simulation": number}
            rows.append(labels | {"size": looks[len(path) - 1], "log_bf10": path[-1]} | result)
            steps += [labels | {"size": n, "log_bf10": log} for n, log in zip(looks, path, strict=False)]
    columns = ["truth", "simulation", "effect", "size", "log_bf10", "status", "problem"]
    return pd.DataFrame(rows, columns=columns), pd.DataFrame(steps)


def _endings(simulations: pd.DataFrame, criterion: DecisiveFactor) -> pd.DataFrame:
    rows = []
    for truth, ended in simulations.groupby("truth", sort=False):
        sizes, counts = ended["size"], {"simulations": len(ended), "failed": (ended["status"] != "ok").sum()}
        lower, upper = sizes.mean() + special.ndtri(interval_ends(DEFAULT_PROB)) * sizes.sem()
        means = {"mean_size": sizes.mean(), "mean_size_lower": lower, "mean_size_upper": upper}
        rows.append({"truth": truth} | chances_of(criterion.sides(ended["log_bf10"])) | means | counts)
    return pd.DataFrame(rows)


def _by_look(simulations: pd.DataFrame, looks: list[float], criterion: DecisiveFactor) -> pd.DataFrame:
    rows = []
    for truth, ended in simulations.groupby("truth", sort=False):
        for size in looks:
            so_far = criterion.sides(ended["log_bf10"].where(ended["size"] <= size))
            rows.append(
                {"truth": truth, "size": size} | chances_of({"p_end": ended["size"] == size} | so_far)
            )
    return pd.DataFrame(rows)


def _sensitivity_row(table: pd.DataFrame) -> dict[str, float]:
    """The chance of the right result and the mean size, under each truth."""
    row = {}
    for ending in table.to_dict("records"):
        truth = ending["truth"].lower()
        for end in ("", "_lower", "_upper"):
            row[f"p_for_{truth}{end}"] = ending[f"p_for_{truth}{end}"]
            row[f"mean_size_{truth}{end}"] = ending[f"mean_size{end}"]
    return row


@checked_keywords
def plan_sequential(
    build: Build,
    looks: Sequence[float],
    *,
    null: Mapping[str, Any],
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
    threshold: float = 10,
    other_truths: Mapping[str, Sequence[Any]] | None = None,
    other_priors: Mapping[str, Sequence[Any]] | None = None,
    n_simulations: int = 200,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> SequentialPlan:
    """Find how a study will end that collects data until its Bayes factor is decisive.

    Each simulated study looks at one growing data set. It stops at the first look whose factor is at least
    `threshold` or at most its inverse, or else at the last.

    Parameters
    ----------
    build
        ``build(size, priors)`` returns the model of a design of that size. A larger design must contain the
        smaller ones, as those of `latin_square`, `between_subjects` and `persons_by_items` do.
    looks
        The sizes at which the factor is computed, such as ``range(20, 201, 20)``.
    n_simulations
        The number of studies under each hypothesis.
    null, sampling_priors, fitting_priors, pilot, threshold, other_truths, other_priors
        As in `plan_sample_size`, like the remaining arguments.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> def build(size, priors):
    ...     design = brt.latin_square(subjects=size, items=16, conditions={"x": [-0.5, 0.5]})
    ...     return brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms", priors=priors)
    >>> expected = {"Intercept": 6, "effect_in_ms[x]": 80, "sigma": 0.3, "sd": [0.3, 0.05, 0.1, 0.03]}
    >>> options = {"sampling_priors": expected, "n_simulations": 10, "cores": 1, "random_seed": 1}
    >>> plan = brt.plan_sequential(build, [20, 40, 80], null={"x": 0}, **options)
    >>> float(plan.table.set_index("truth").loc["H1", "p_for_h1"])
    1.0
    """
    criterion, sizes = DecisiveFactor(threshold), listed_sizes(looks, "looks")
    if not are_numbers(sizes) or len(sizes) > _MAX_LOOKS:
        raise ValueError(
            f"looks= takes up to {_MAX_LOOKS} numbers, such as range(20, 201, 20), for build to take."
        )
    count = whole_number("n_simulations", n_simulations)
    assumptions = Assumptions.checked(build, sizes[0], sampling_priors, fitting_priors, pilot, null or {})
    varied = list(scenarios(assumptions, sizes[0], other_truths, other_priors))
    execution = Execution(random_seed, cores, executor, checkpoint, progress).seeded()
    simulations, paths = _simulate(assumptions, sizes, criterion, count, execution)
    table = _endings(simulations, criterion)
    rows = [{"varied": "nothing", "assumption": "as planned"} | _sensitivity_row(table)]
    for labels, changed in varied:
        other = _simulate(changed, sizes, criterion, count, execution)[0]
        rows.append(labels | _sensitivity_row(_endings(other, criterion)))
    statement = methods_text.describe_endings(table)
    effects = simulations.loc[simulations["truth"] == "H1", "effect"]
    sentences = [
        methods_text.describe_assumptions(assumptions, sizes[-1], effects, sequential=True),
        criterion.rule(assumptions, sizes[-1]),
        methods_text.describe_looks(assumptions, sizes, count),
        statement,
        methods_text.describe_error(table),
    ]
    return SequentialPlan(
        table,
        _by_look(simulations, sizes, criterion),
        simulations,
        paths,
        threshold,
        statement,
        " ".join(sentences),
        execution.seed,
        methods_text.reproduction_note(assumptions, sizes[-1], table, execution.seed),
        pd.DataFrame(rows) if varied else None,
    )
