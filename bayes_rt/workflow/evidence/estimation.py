"""Estimating marginal likelihoods and Bayes factors to a requested error, for one data set."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from ...backend.graphs import Program
from ...backend.threads import one_blas_thread
from ...models.recipe import recipe_of
from ...priors import Prior
from ..fitted import explained
from ..normalisation import check_normalised
from ..sampling.posterior import CompiledModel, Posterior
from ..sampling.sampler import Run, Settings, draw_more, run_sampler
from ..simulation import Simulation, Simulator
from .bridge import Estimate, bridge
from .reweighting import MAX_PARETO_K, Reweighting
from .same_data import outcomes_of

METHODS = ("auto", "bridge", "conditional")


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

    @functools.cached_property
    def compiled(self) -> CompiledModel:
        return CompiledModel(self.model)

    def observations(self, simulation: Simulation | None) -> dict[str, np.ndarray]:
        if simulation is None:
            return {}
        if (self.recipe.family is None) != (simulation.data is None):
            raise ValueError("Data from a builder's model and from a model of your own cannot be exchanged.")
        return (
            simulation.observations
            if self.recipe.family is None
            else self.recipe.family.observations(simulation.data)
        )

    def fit(
        self, simulation: Simulation | None, settings: Settings, rng: np.random.Generator, bar: Any = None
    ) -> Run:
        data = self.recipe.record.data if simulation is None else simulation.data
        return run_sampler(Posterior(self.compiled, self.observations(simulation)), data, settings, rng, bar)

    def outcomes(self) -> dict[str, Any]:
        """What the model is a density of, in terms that a model of any other making can be held to."""
        if self.recipe.family is None:
            arrays = Program([self.model.rvs_to_values[rv] for rv in self.model.observed_RVs])({})
            stated = {}
        else:
            data = explained(self.recipe.record.data, Simulator(self.model)(np.random.default_rng(0)).data)
            stated = outcomes_of(data)
            fields = [getattr(data, name, None) for name in ("scores", "times", "outcome", "correct")]
            arrays = [
                own[own >= 0] if own.dtype.kind == "i" else own[~np.isnan(own)]
                for own in fields
                if own is not None
            ]
        values = np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
        return stated | {"the observed values or their scale": np.sort(values)}


def refined(
    run: Run, estimate: Callable[[Run], Estimate], target: float, rng: np.random.Generator, bar: Any
) -> tuple[Run, Estimate]:
    """Draw more until the error is small enough or the budget is spent."""
    with one_blas_thread():
        while (found := estimate(run)).error > target and (
            drawn := run.chains.points.shape[1]
        ) < run.settings.max_draws:
            wanted = drawn * min(max(1.3 * (found.error / target) ** 2 - 1, 0.5), 4)
            run = draw_more(run, min(math.ceil(wanted), run.settings.max_draws - drawn), rng, bar)
    return run, found


def _problems(run: Run, found: Estimate, target: float) -> tuple[str, ...]:
    short = f"The Monte Carlo error is {found.error:.3g}, above the {target:.3g} asked for; raise max_draws."
    return (*run.verdict.problems, *([] if found.error <= target else [short]))


def marginal(
    hypothesis: Hypothesis,
    simulation: Simulation | None,
    settings: Settings,
    target: float,
    rng: np.random.Generator,
    bar: Any = None,
    run: Run | None = None,
) -> Evidence:
    """The log marginal likelihood, from a run of the model if there is one already."""
    if not hypothesis.model.free_RVs:
        compiled = hypothesis.compiled
        (value,) = Program([compiled.log_density])(compiled.given(hypothesis.observations(simulation)))
        return Evidence(Estimate(float(value), 0.0), (), "exact")
    run = run or hypothesis.fit(simulation, settings, rng, bar)
    run, found = refined(run, lambda own: bridge(own, rng), target, rng, bar)
    return Evidence(found, _problems(run, found, target), "bridge", run)


def is_nested(alternative: Hypothesis, null: Hypothesis) -> bool:
    """Whether the null only fixes coefficients that the alternative can integrate out exactly."""
    full, reduced = alternative.recipe, null.recipe
    if (
        not full.gaussian
        or reduced.family is None
        or full.builder is not reduced.builder
        or full.family != reduced.family
    ):
        return False
    designs = [recipe.family.observations(recipe.record.data) for recipe in (full, reduced) if recipe.family]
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
    run: Run, above: Any, below: Any, target: float, rng: np.random.Generator, bar: Any
) -> tuple[Run, Evidence | None]:
    """A Bayes factor between two sets of priors by reweighting one run, if that can be trusted."""

    def estimate(own: Run) -> Estimate:
        ratio = Reweighting(own).ratio(above, below)
        # A hopeless estimate is given no error, so that no more is drawn for it.
        hopeful = ratio is not None and ratio.pareto_k <= MAX_PARETO_K and ratio.estimate.error < 3 * target
        return ratio.estimate if ratio is not None and hopeful else Estimate(math.nan, 0.0)

    run, found = refined(run, estimate, target, rng, bar)
    usable = math.isfinite(found.value) and found.error <= target
    return run, Evidence(found, _problems(run, found, target), "conditional", run) if usable else None


def difference(first: Evidence, second: Evidence) -> Evidence:
    """The Bayes factor of two marginal likelihoods."""
    estimate = Estimate(
        first.estimate.value - second.estimate.value, math.hypot(first.estimate.error, second.estimate.error)
    )
    problems = (
        *(f"Alternative: {own}" for own in first.problems),
        *(f"Null: {own}" for own in second.problems),
    )
    return Evidence(estimate, problems, "bridge")


class Contest:
    """Two hypotheses whose Bayes factor is wanted for one data set after another."""

    def __init__(self, alternative: Hypothesis, null: Hypothesis, method: str = "auto") -> None:
        self.alternative, self.null, self.method = alternative, null, method
        self.nested = method != "bridge" and is_nested(alternative, null)

    def __call__(
        self,
        simulation: Simulation | None,
        settings: Settings,
        target: float,
        rng: np.random.Generator,
        bar: Any = None,
    ) -> Evidence:
        run = found = None
        if self.nested:
            run = self.alternative.fit(simulation, settings, rng, bar)
            priors = [own.recipe.record.priors for own in (self.alternative, self.null)]
            run, found = conditional(run, priors[0], priors[1], target, rng, bar)
        if found is not None:
            return found
        if self.method == "conditional":
            raise ValueError(
                "The conditional route needs a mixed model whose null only fixes coefficients with normal "
                "priors, "
                'and a factor that is not extreme. Use method="auto".'
            )
        each = target / math.sqrt(2)
        first = marginal(self.alternative, simulation, settings, each, rng, bar, run)
        return difference(first, marginal(self.null, simulation, settings, each, rng, bar))
