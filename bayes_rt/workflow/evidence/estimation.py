"""Estimating marginal likelihoods and Bayes factors to a requested error, for one data set."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from tqdm import tqdm

from ...backend.numpy_program import Program
from ...backend.threads import one_blas_thread
from ...models.recipe import recipe_of
from ...priors import Prior, PriorTable
from ..fitted import explained, family_of
from ..normalisation import check_normalised
from ..sampling.posterior import CompiledModel, Posterior
from ..sampling.runs import Run, draw_more, run_sampler
from ..sampling.settings import Settings
from ..simulation import Simulation, Simulator
from .bridge import Estimate, bridge
from .importance import estimate_integrals
from .reweighting import MAX_PARETO_K, Reweighting
from .same_data import outcomes_of
from .sampled_effects import EffectsIntegral

METHODS = ("auto", "bridge", "conditional", "importance")
_NO_ROUTE = {
    "conditional": "The conditional route needs a mixed model whose null only fixes coefficients with normal "
    'priors, and a factor that is not extreme. Use method="auto".',
    "importance": "The importance route needs a mixed or joint model whose group effects are sampled and "
    'have a nearly normal posterior. Use method="auto".',
}


@dataclass(frozen=True, eq=False)
class Evidence:
    """An estimate, the run behind it, and whatever speaks against trusting it."""

    estimate: Estimate
    problems: tuple[str, ...]
    method: str
    run: Run | None = None


class Hypothesis:
    """A model that is compiled when first needed, and fitted to its own data or to simulated ones."""

    def __init__(self, model: pm.Model, assume_normalised: bool = False) -> None:
        check_normalised(
            model, ", or pass assume_normalised=True if you have included its constant", assume_normalised
        )
        self.model, self.recipe = model, recipe_of(model)
        self.is_built = self.recipe.builder is not None

    @functools.cached_property
    def compiled(self) -> CompiledModel:
        return CompiledModel(self.model)

    @functools.cached_property
    def effects_integral(self) -> EffectsIntegral | None:
        """For a model whose group effects are sampled: the route that needs no sampler and no compiling."""
        return EffectsIntegral.of(self.model)

    def data(self, simulation: Simulation | None) -> Any:
        return self.recipe.record.data if simulation is None else simulation.data

    def observations(self, simulation: Simulation | None) -> dict[str, np.ndarray]:
        if simulation is None:
            return {}
        if self.is_built == (simulation.data is None):
            raise ValueError("Data from a builder's model and from a model of your own cannot be exchanged.")
        return (
            family_of(self.model).observations(simulation.data) if self.is_built else simulation.observations
        )

    def fit(
        self,
        simulation: Simulation | None,
        settings: Settings,
        rng: np.random.Generator,
        bar: tqdm | None = None,
    ) -> Run:
        posterior = Posterior(self.compiled, self.observations(simulation))
        return run_sampler(posterior, self.data(simulation), settings, rng, bar)

    def outcomes(self) -> dict[str, Any]:
        """What the model is a density of, in terms that a model of any other making can be held to."""
        if not self.is_built:
            arrays = Program([self.model.rvs_to_values[rv] for rv in self.model.observed_RVs])({})
            stated = {}
        else:
            data = explained(self.recipe.record.data, Simulator(self.model)(np.random.default_rng(0)).data)
            stated = outcomes_of(data, family_of(self.model))
            fields = [getattr(data, name, None) for name in ("scores", "times", "outcome", "correct")]
            arrays = [
                field[field >= 0] if field.dtype.kind == "i" else field[~np.isnan(field)]
                for field in fields
                if field is not None
            ]
        values = np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
        return stated | {"the observed values or their scale": np.sort(values)}


def refined(
    run: Run, estimate: Callable[[Run], Estimate], target: float, rng: np.random.Generator, bar: tqdm | None
) -> tuple[Run, Estimate]:
    """Draw more until the error is small enough or the budget is spent."""
    with one_blas_thread():
        while (found := estimate(run)).error > target and (
            drawn := run.chains.points.shape[1]
        ) < run.settings.max_draws:
            wanted = drawn * min(max(1.3 * (found.error / target) ** 2 - 1, 0.5), 4)
            run = draw_more(run, min(math.ceil(wanted), run.settings.max_draws - drawn), rng, bar)
    return run, found


def run_problems(run: Run | None, found: Estimate, target: float) -> tuple[str, ...]:
    short = f"The Monte Carlo error is {found.error:.3g}, above the {target:.3g} asked for; raise max_draws."
    return (*(run.verdict.problems if run else ()), *([] if found.error <= target else [short]))


def by_importance(
    sides: list[Hypothesis],
    simulation: Simulation | None,
    error_wanted: Callable[[float], float],
    most: int,
    rng: np.random.Generator,
) -> Evidence | None:
    """The marginal likelihood of a model with sampled effects, or the Bayes factor of two.

    None for other models, and where the weights are too uneven.
    """
    integrals = [(side.effects_integral, side.data(simulation)) for side in sides if side.effects_integral]
    if len(integrals) < len(sides):
        return None
    with one_blas_thread():
        samplers = [integral.sampler(data, rng) for integral, data in integrals]
        found = estimate_integrals(samplers, error_wanted, most, rng)
    return found and Evidence(found, run_problems(None, found, error_wanted(found.value)), "importance")


def marginal(
    hypothesis: Hypothesis,
    simulation: Simulation | None,
    settings: Settings,
    target: float,
    rng: np.random.Generator,
    bar: tqdm | None = None,
    run: Run | None = None,
    method: str = "auto",
) -> Evidence:
    """The log marginal likelihood, from a run of the model if there is one already."""
    if not hypothesis.model.free_RVs:
        compiled = hypothesis.compiled
        (value,) = Program([compiled.log_density])(compiled.given(hypothesis.observations(simulation)))
        return Evidence(Estimate(float(value), 0.0), (), "exact")
    if run is None and method != "bridge":
        most = settings.chains * settings.max_draws
        if sampled := by_importance([hypothesis], simulation, lambda _: target, most, rng):
            return sampled
    if method == "importance":
        raise ValueError(_NO_ROUTE[method])
    run = run or hypothesis.fit(simulation, settings, rng, bar)
    run, found = refined(run, lambda longer: bridge(longer, rng), target, rng, bar)
    return Evidence(found, run_problems(run, found, target), "bridge", run)


def is_nested(alternative: Hypothesis, null: Hypothesis) -> bool:
    """Whether the null only fixes coefficients that the alternative can integrate out exactly."""
    full, reduced = alternative.recipe, null.recipe
    if not full.gaussian or full.builder is not reduced.builder or full.family != reduced.family:
        return False
    designs = [family_of(side.model).observations(side.data(None)) for side in (alternative, null)]
    changed = [name for name, prior in full.record.priors.items() if prior != reduced.record.priors.get(name)]
    return (
        full.gaussian == reduced.gaussian
        and all(np.array_equal(values, designs[1][name]) for name, values in designs[0].items())
        and bool(changed)
        and all(
            name in full.gaussian and not isinstance(reduced.record.priors[name], Prior) for name in changed
        )
    )


def conditional(
    run: Run, above: PriorTable, below: PriorTable, target: float, rng: np.random.Generator, bar: tqdm | None
) -> tuple[Run, Evidence | None]:
    """A Bayes factor between two sets of priors by reweighting one run, if that can be trusted."""

    def estimate(longer: Run) -> Estimate:
        ratio = Reweighting(longer).ratio(above, below)
        # A hopeless estimate is given no error, so that no more is drawn for it.
        hopeful = (
            ratio is not None
            and ratio.pareto_k <= MAX_PARETO_K
            and ratio.estimate.error < max(3 * target, 0.06)
        )
        return ratio.estimate if ratio is not None and hopeful else Estimate(math.nan, 0.0)

    run, found = refined(run, estimate, target, rng, bar)
    usable = math.isfinite(found.value) and found.error <= target
    return run, Evidence(found, run_problems(run, found, target), "conditional", run) if usable else None


def difference(first: Evidence, second: Evidence) -> Evidence:
    """The Bayes factor of two marginal likelihoods."""
    estimate = Estimate(
        first.estimate.value - second.estimate.value, math.hypot(first.estimate.error, second.estimate.error)
    )
    problems = (
        *(f"Alternative: {problem}" for problem in first.problems),
        *(f"Null: {problem}" for problem in second.problems),
    )
    methods = dict.fromkeys(side.method for side in (first, second) if side.method != "exact")
    return Evidence(estimate, problems, " and ".join(methods) or "exact")


class FactorEstimator:
    """Two hypotheses whose Bayes factor is wanted for one data set after another."""

    def __init__(self, alternative: Hypothesis, null: Hypothesis, method: str = "auto") -> None:
        self.alternative, self.null, self.method = alternative, null, method
        self.nested = method in ("auto", "conditional") and is_nested(alternative, null)

    def by_importance(
        self,
        simulation: Simulation | None,
        error_wanted: Callable[[float], float],
        most: int,
        rng: np.random.Generator,
    ) -> Evidence | None:
        """The factor to an error that may depend on its log, if importance sampling serves both models."""
        return by_importance([self.alternative, self.null], simulation, error_wanted, most, rng)

    def __call__(
        self,
        simulation: Simulation | None,
        settings: Settings,
        target: float,
        rng: np.random.Generator,
        bar: tqdm | None = None,
    ) -> Evidence:
        run = found = None
        paired = (
            self.method in ("auto", "importance")
            and self.alternative.effects_integral
            and self.null.effects_integral
        )
        if paired:
            found = self.by_importance(
                simulation, lambda _: target, settings.chains * settings.max_draws, rng
            )
        elif self.nested:
            run = self.alternative.fit(simulation, settings, rng, bar)
            priors = [side.recipe.record.priors for side in (self.alternative, self.null)]
            run, found = conditional(run, priors[0], priors[1], target, rng, bar)
        if found is not None:
            return found
        if self.method == "conditional" or (paired and self.method == "importance"):
            raise ValueError(_NO_ROUTE[self.method])
        each, method = target / math.sqrt(2), "bridge" if paired else self.method
        first = marginal(self.alternative, simulation, settings, each, rng, bar, run, method)
        return difference(first, marginal(self.null, simulation, settings, each, rng, bar, None, method))
