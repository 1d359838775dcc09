"""Planning a sample size for the width of a posterior interval, or for the reliability of person scores."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import check_choice, checked_keywords
from ...data.names import check_share
from ...measurement.summaries import DEFAULT_PROB, interval_ends
from ...models.record import spaced
from ..evidence.estimation import Hypothesis
from ..evidence.nulls import quantities
from ..fitted import sampled_persons
from ..sampling.posterior import Posterior
from ..simulation import Simulation
from ..studies.integrands import Integrand
from ..studies.replication import Execution, Result, Study
from ..studies.settings import FACTOR_SETTINGS, outcome
from . import methods_text
from .assumptions import Assumptions, Build, Truths, TruthSimulator
from .fixed import Described, Search, plan_for
from .plans import Plan
from .search import Simulations
from .sizes import Size

# The ends of an interval need more effective draws than a mean over many persons does.
_WIDTH_ESS, _RELIABILITY_ESS, _N_PERSON_DRAWS = 800, 100, 40


def _posterior_draws(
    fitted: Hypothesis, simulation: Simulation, ess: int, rng: np.random.Generator
) -> tuple[Posterior, np.ndarray, Result]:
    """Flat draws, by importance sampling if its weights allow, and their status."""
    integrand = Integrand.of(fitted, simulation, rng)
    if integrand is not None and (points := integrand.resampled(ess, rng)) is not None:
        return integrand.posterior, points, outcome(())
    run = fitted.fit(simulation, replace(FACTOR_SETTINGS, draws=max(ess, 200), min_ess=ess / 2), rng)
    return run.posterior, run.chains.rows, outcome(run.verdict.problems)


class _SimulatedWidth:
    def __init__(self, model: pm.Model, truths: Truths, parameter: str, prob: float, share: float) -> None:
        self._fitted, self._simulator = Hypothesis(model), TruthSimulator(truths)
        self._ends, self._share = interval_ends(prob), share
        elements = quantities(model)
        wholes = {name: (name, slice(None)) for name, _ in elements.values()}
        check_choice("parameter", parameter, wholes | elements)
        found: tuple[str, int | slice] = wholes.get(parameter) or elements[parameter]
        self._variable, self._places = found
        self._fitted.compiled.given(self._fitted.observations(self._simulator(np.random.default_rng(0))))

    def __call__(self, rng: np.random.Generator) -> Result:
        posterior, points, status = _posterior_draws(self._fitted, self._simulator(rng), _WIDTH_ESS, rng)
        draws = posterior.variables(points)[self._variable].reshape(len(points), -1)[:, self._places]
        low, high = np.quantile(draws, self._ends, axis=0, method="median_unbiased")
        widths = np.sort(np.ravel(high - low))
        return status | {"width": widths[math.ceil(self._share * len(widths) - 1e-9) - 1]}


class _SimulatedReliability:
    def __init__(self, model: pm.Model, truths: Truths, parameter: str) -> None:
        self._fitted, self._simulator, self._parameter = Hypothesis(model), TruthSimulator(truths), parameter
        example = self._simulator(np.random.default_rng(0))
        variables = {*model.named_vars, *truths.model.named_vars}
        persons = [name for name in example.truth if name not in variables or name in sampled_persons(model)]
        if self._fitted.recipe.family is None:
            persons = [rv.name for rv in model.free_RVs if example.truth[rv.name].size > 1]
        check_choice("variable with a value for each person", parameter, persons)
        self._fitted.compiled.given(self._fitted.observations(example))

    def __call__(self, rng: np.random.Generator) -> Result:
        simulation, family = self._simulator(rng), self._fitted.recipe.family
        posterior, points, status = _posterior_draws(self._fitted, simulation, _RELIABILITY_ESS, rng)
        points = points[spaced(len(points), _N_PERSON_DRAWS)]
        found = posterior.variables(points)
        if family is not None and self._parameter not in found:
            found = family.draw_latent(simulation.data, posterior.parameters(points), rng)
        draws = found[self._parameter].reshape(len(points), -1)
        # What moves all persons together is doubt about the scale's origin, not about their order.
        draws = draws - draws.mean(1, keepdims=True)
        return status | {"reliability": 1 - draws.var(0, ddof=1).mean() / draws.var(1).mean()}


@dataclass(frozen=True)
class NarrowInterval:
    """The criterion that a share of a parameter's intervals are no wider than a goal."""

    parameter: str
    goal: float
    prob: float
    share: float
    name = "precision"
    truths = ("H1",)
    columns = ("width",)

    @property
    def success(self) -> str:
        some = f" for {self.share:.0%} of its elements" * (self.share < 1)
        return f"an interval of {self.parameter} no wider than {self.goal:g}{some}"

    def study(self, label: str, assumptions: Assumptions, size: Size, truth: str, count: int) -> Study:
        inputs = {"model": assumptions.fitted(size), "truths": assumptions.truths(size)}
        options = {"parameter": self.parameter, "prob": self.prob, "share": self.share}
        return Study(label, _SimulatedWidth, inputs | options, count, batch=4)

    def outcomes(self, simulations: pd.DataFrame) -> dict[str, pd.Series]:
        return {"p_precise": (simulations["width"] <= self.goal) & (simulations["status"] == "ok")}

    def rule(self, assumptions: Assumptions, size: Size) -> str:
        return (
            f"The aim is {self.success}, where an interval is the central {self.prob:.0%} of the posterior."
        )

    def results(self, simulations: Simulations, size: Size) -> str:
        return methods_text.describe_spread(simulations, size, "width")


@dataclass(frozen=True)
class ReliableScores:
    """The criterion that the persons' scores reach a reliability."""

    parameter: str
    goal: float
    name = "reliability"
    truths = ("H1",)
    columns = ("reliability",)

    @property
    def success(self) -> str:
        return f"a reliability of {self.parameter} of at least {self.goal:g}"

    def study(self, label: str, assumptions: Assumptions, size: Size, truth: str, count: int) -> Study:
        inputs = {"model": assumptions.fitted(size), "truths": assumptions.truths(size)}
        return Study(label, _SimulatedReliability, inputs | {"parameter": self.parameter}, count, batch=4)

    def outcomes(self, simulations: pd.DataFrame) -> dict[str, pd.Series]:
        return {"p_precise": (simulations["reliability"] >= self.goal) & (simulations["status"] == "ok")}

    def rule(self, assumptions: Assumptions, size: Size) -> str:
        return (
            f"The aim is {self.success}, where reliability is one less the persons' mean posterior variance "
            "over the variance between persons."
        )

    def results(self, simulations: Simulations, size: Size) -> str:
        return methods_text.describe_spread(simulations, size, "reliability")


@checked_keywords
def plan_precision(
    build: Build,
    sizes: Sequence[Any] | None = None,
    *,
    between: Sequence[Any] | Mapping[str, Any] | None = None,
    parameter: str | None = None,
    width: float | None = None,
    share: float = 1,
    reliability: float | None = None,
    prob: float = DEFAULT_PROB,
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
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
    """Find the sample size at which an interval will probably be narrow enough, or scores reliable enough.

    Parameters
    ----------
    parameter
        For a width: a variable of the model, or one element such as ``"effect_in_ms[x]"``. For a reliability:
        a variable with a value for each person, by default `ability`; `subj_x` is each subject's effect of x.
    width, prob
        The largest acceptable width of the equal-tailed interval, and that interval's probability.
    share
        Of a vector, such as a test's `difficulty`: the share of its intervals that must be so narrow.
    reliability
        In place of `width`: the least acceptable reliability. The size is then mostly the number of items.
    power
        The chance of success that a size must reach.
    build, sizes, between, sampling_priors, fitting_priors, pilot, other_truths, other_priors, n_simulations
        As in `plan_sample_size`, like the remaining arguments.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> def build(items, priors):
    ...     return brt.pcm(brt.persons_by_items(persons=100, items=items), priors=priors)
    >>> options = {"sampling_priors": {"ability_sd": 1.5}, "n_simulations": 5, "cores": 1, "random_seed": 1}
    >>> brt.plan_precision(build, [4, 30], reliability=0.8, **options).recommended_size
    30
    """
    search = Search.of(sizes, between, power, n_simulations)
    if (width is None) == (reliability is None) or (width is not None and parameter is None):
        raise TypeError("plan_precision takes either parameter= and width=, or reliability=.")
    if width is not None:
        if not width > 0 or not 0 < share <= 1:
            raise ValueError(f"width must be positive and share at most 1, not {width!r} and {share!r}.")
        criterion: Described = NarrowInterval(str(parameter), width, prob, share)
    else:
        assert reliability is not None
        check_share("reliability", reliability, 0.8)
        criterion = ReliableScores(parameter or "ability", float(reliability))
    assumptions = Assumptions.checked(build, search.smallest, sampling_priors, fitting_priors, pilot)
    execution = Execution(random_seed, cores, executor, checkpoint, progress)
    return plan_for(criterion, assumptions, search, (other_truths, other_priors), execution)
