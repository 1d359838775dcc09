"""Planning a sample size for a Bayes factor (Wang and Gelfand 2002)."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import checked_keywords
from ..simulation import Simulation
from ..studies.fast_factors import Decisive, FastFactor
from ..studies.replication import Execution, Result, Study
from ..studies.settings import outcome
from . import methods_text
from .assumptions import Assumptions, Build, Truths, TruthSimulator
from .fixed import Search, plan_for
from .plans import Plan
from .search import Simulations
from .sizes import Size

# Simulations take some milliseconds each, so they travel to workers together.
BATCH = 10
# A fit that has not quite converged does not move a log factor by this much.
_BEYOND_DOUBT = 2.0


def decided(factor: FastFactor, simulation: Simulation, threshold: float, rng: np.random.Generator) -> Result:
    """A factor that is precise enough to compare with a threshold, and whether that can be trusted."""
    found = factor(simulation, tolerance := Decisive(threshold), rng)
    (value, error), problems = found.estimate, found.problems
    is_plain = tolerance.distance(value) > _BEYOND_DOUBT + 5 * error
    return outcome(() if is_plain else problems) | {"log_bf10": value, "mcse": error}


class SimulatedFactor:
    def __init__(self, alternative: pm.Model, null: pm.Model, truths: Truths, threshold: float) -> None:
        self.factor, self.simulator = FastFactor(alternative, null), TruthSimulator(truths)
        self._threshold = threshold
        self.factor.prepare(self.simulator(np.random.default_rng(0)))

    def __call__(self, rng: np.random.Generator) -> Result:
        simulation = self.simulator(rng)
        effect = self.simulator.effect(simulation)
        return decided(self.factor, simulation, self._threshold, rng) | {"effect": effect}


@dataclass(frozen=True)
class DecisiveFactor:
    """The criterion that a Bayes factor reaches a threshold."""

    goal: float
    name = "bayes_factor"
    truths = ("H1", "H0")
    columns = ("effect", "log_bf10", "mcse")

    def __post_init__(self) -> None:
        if not isinstance(self.goal, Real) or not 1 < self.goal < math.inf:
            raise ValueError(f"threshold must be a number above 1, such as 10, not {self.goal!r}.")

    @property
    def success(self) -> str:
        return f"a Bayes factor of at least {self.goal:g} if the effect exists"

    def study(self, label: str, assumptions: Assumptions, size: Size, truth: str, count: int) -> Study:
        inputs = {
            "alternative": assumptions.fitted(size),
            "null": assumptions.fitted(size, "H0"),
            "truths": assumptions.truths(size, truth),
            "threshold": self.goal,
        }
        return Study(label, SimulatedFactor, inputs, count, BATCH)

    def outcomes(self, simulations: pd.DataFrame) -> dict[str, pd.Series]:
        return self.sides(simulations["log_bf10"].where(simulations["status"] == "ok", 0))

    def sides(self, logs: pd.Series) -> dict[str, pd.Series]:
        for_h1, for_h0 = logs >= math.log(self.goal), logs <= -math.log(self.goal)
        return {"p_for_h1": for_h1, "p_for_h0": for_h0, "p_undecided": ~(for_h1 | for_h0)}

    def rule(self, assumptions: Assumptions, size: Size) -> str:
        return (
            f"{methods_text.describe_null(assumptions, size)} A Bayes factor of at least {self.goal:g} "
            f"counts as evidence for the effect, and one of at most 1/{self.goal:g} as evidence for "
            "the null."
        )

    def results(self, simulations: Simulations, size: Size) -> str:
        chances = (simulations.chances(size, truth) for truth in self.truths)
        return methods_text.describe_evidence(
            methods_text.size_in_words(simulations.assumptions, size), *chances
        )


@checked_keywords
def plan_sample_size(
    build: Build,
    sizes: Sequence[Any] | None = None,
    *,
    between: Sequence[Any] | Mapping[str, Any] | None = None,
    null: Mapping[str, Any],
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
    threshold: float = 10,
    power: float = 0.8,
    other_truths: Mapping[str, Sequence[Any]] | None = None,
    other_priors: Mapping[str, Sequence[Any]] | None = None,
    n_simulations: int = 200,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Plan:
    """Find the sample size at which a Bayes factor will probably be decisive.

    Under each hypothesis it draws true values, simulates data, and computes the factor under the fitting
    priors, just precisely enough to tell its side of each threshold.

    Parameters
    ----------
    build
        ``build(size, priors)`` returns the model of a design of that size, with those priors.
    sizes
        Numbers to try; or anything else that `build` takes, such as (subjects, items), from the cheapest up.
    between
        In place of `sizes`, a range in which to find the size: ``(low, high)`` or ``(low, high, step)``. Two
        ranges give a contour. With ``{"subjects": (20, 400), "items": (8, 64)}`` `build` gets such a dict,
        and with ``((20, 400), (8, 64))`` a pair.
    null
        What the null hypothesis fixes, such as ``{"x": 0}``.
    sampling_priors
        What you expect to be true: informative priors or numbers by name, or a pilot fit. A term's effect may
        be stated as ``"effect_in_ms[x]"`` or ``"effect_in_accuracy[x]"``. What the answer depends on, such
        as `sigma` and `sd`, must come from here or from the pilot.
    fitting_priors
        The priors of the planned analysis. A name that is left out takes its default.
    pilot
        A fit whose posterior gives the true values that `sampling_priors` leaves out.
    threshold
        A factor of at least this is evidence for H1, and one of at most its inverse is evidence for H0.
    power
        The chance of evidence for H1, if H1 is true, that a size must reach.
    other_truths, other_priors
        Lists of other sampling priors and other fitting priors by name. The plan is made again with each,
        one at a time, for the table `sensitivity`.
    n_simulations
        Under each hypothesis, at each of `sizes` or at the size found. A search takes about seven times that.
    random_seed, cores, executor, checkpoint, progress
        As in `calibrate`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> def build(size, priors):
    ...     design = brt.latin_square(subjects=size, items=16, conditions={"x": [-0.5, 0.5]})
    ...     return brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms", priors=priors)
    >>> expected = {"Intercept": 6, "effect_in_ms[x]": 80, "sigma": 0.3, "sd": [0.3, 0.05, 0.1, 0.03]}
    >>> options = {"sampling_priors": expected, "n_simulations": 10, "cores": 1, "random_seed": 1}
    >>> brt.plan_sample_size(build, [4, 80], null={"x": 0}, **options).recommended_size
    80
    """
    criterion, search = DecisiveFactor(threshold), Search.of(sizes, between, power, n_simulations)
    assumptions = Assumptions.checked(
        build, search.smallest, sampling_priors, fitting_priors, pilot, null or {}
    )
    execution = Execution(random_seed, cores, executor, checkpoint, progress)
    return plan_for(criterion, assumptions, search, (other_truths, other_priors), execution)
