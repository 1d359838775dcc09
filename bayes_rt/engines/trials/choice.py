"""The engines that compute the likelihood of trials, what each assumes, and the choice among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data import Trials
from ...parts.trials.families import PYTENSOR, Bernoulli, Gaussian
from ...parts.trials.likelihood import TrialLikelihood
from . import cells, mixed
from .design import DesignArrays


@dataclass(frozen=True)
class Engine:
    """A way to compute a likelihood. One that `integrates` takes SDs and correlations in place of effects."""

    name: str
    integrates: bool
    assumes: Callable[[TrialLikelihood, Trials], bool]
    log_density: Callable[[TrialLikelihood, Any, DesignArrays, Mapping[str, Any]], Any]

    def __repr__(self) -> str:
        return self.name


def _is_gaussian_in_effects(likelihood: TrialLikelihood, data: Trials) -> bool:
    return (
        isinstance(likelihood.outcome, Gaussian)
        and not likelihood.has_accuracy
        and likelihood.chance is None
        and data.time_limit == np.inf
        and not any("sigma" in group.predictors for group in data.groups)
    )


def _has_kernel(likelihood: TrialLikelihood, data: Trials) -> bool:
    return isinstance(likelihood.outcome, Gaussian | Bernoulli)


def _always(likelihood: TrialLikelihood, data: Trials) -> bool:
    return True


def _graph(
    likelihood: TrialLikelihood, outcomes: Any, design: DesignArrays, values: Mapping[str, Any]
) -> Graph:
    """Each trial's log density, as the family states it."""
    terms = design.group_predictors * values["effects"][design.group_places]
    etas = {
        name: design.predictors @ (values["coefficients"] * pt.eq(design.predictor_parts, part))
        + (terms * pt.eq(design.group_parts, part)).sum(1)
        for part, name in enumerate(likelihood.predictors)
    }
    y, correct = (outcomes[:, 0], outcomes[:, 1]) if likelihood.has_accuracy else (outcomes, None)
    states = likelihood.states(etas, values, PYTENSOR)
    return likelihood.log_density(y, correct, design.censored_at, states, PYTENSOR)


INTEGRATED = Engine("integrated", True, _is_gaussian_in_effects, mixed.log_density_graph)
CELLS = Engine("cells", False, _has_kernel, cells.log_density_graph)
GENERAL = Engine("general", False, _always, _graph)


def choose_engine(likelihood: TrialLikelihood, data: Trials) -> Engine:
    """The fastest engine whose assumptions hold."""
    return next(engine for engine in (INTEGRATED, CELLS, GENERAL) if engine.assumes(likelihood, data))


def draw_trials(
    likelihood: TrialLikelihood, design: DesignArrays, values: Mapping[str, Any], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Outcomes and accuracy at one value of the coefficients, the effects and the other parameters."""
    etas = design.etas(likelihood.predictors, values["coefficients"], values["effects"])
    return likelihood.draw(design.censored_at, likelihood.states(etas, values), rng)


@dataclass(frozen=True)
class TrialOutcomes:
    """The law of the outcomes, with accuracy as a second column if it is observed.

    Its arguments are DesignArrays, and then the parameters in `names`.
    """

    likelihood: TrialLikelihood
    engine: Engine

    @property
    def names(self) -> tuple[str, ...]:
        last = ("sd", "corr") if self.engine.integrates else ("effects",)
        return ("coefficients", *self.likelihood.scalars, *last)

    def _split(self, arguments: tuple[Any, ...]) -> tuple[DesignArrays, dict[str, Any]]:
        size = len(DesignArrays._fields)
        return DesignArrays(*arguments[:size]), dict(zip(self.names, arguments[size:], strict=True))

    def log_density(self, value: Any, template: Any, *arguments: Any) -> Graph:
        return self.engine.log_density(self.likelihood, value, *self._split(arguments))

    def draw(self, rng: np.random.Generator, template: np.ndarray, *arguments: np.ndarray) -> np.ndarray:
        design, values = self._split(arguments)
        if self.engine.integrates:
            values["effects"] = design.draw_effects(values["sd"], values["corr"], rng)
        y, correct = draw_trials(self.likelihood, design, values, rng)
        return y if correct is None else np.column_stack([y, correct])
