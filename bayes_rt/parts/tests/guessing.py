"""The 3PL: a right/wrong item that can be got right by a guess."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, PROBABILITY, SAMPLED_AS, named, normal_effects, parameter
from .coordinates import crude_floors
from .items import add_dim
from .part import Graphs
from .response_functions import ResponseFunction
from .scores import ScorePart

# Most items then lie between 0.07 and 0.4, about the 0.2 of five options.
_POOLED = {
    "guessing_mean": Prior("Normal", mu=-1.5, sigma=0.5),
    "guessing_sd": Prior("LogNormal", mu=-0.9, sigma=0.4),
}


def _three_parameters(
    ability: Graph, discrimination: Graph, intercepts: list[Graph], guessing: Graph
) -> list[Graph]:
    logit = discrimination * ability + intercepts[0]
    # The addend keeps an item without guessing finite far below its difficulty.
    floor, normaliser = pt.log(guessing + 1e-150), pt.softplus(logit)
    return [pt.log1p(-guessing) - normaliser, floor + pt.softplus(logit - floor) - normaliser]


THREE_PL = ResponseFunction(_three_parameters, ("discrimination", "intercept", "guessing"))


@dataclass(frozen=True, eq=False)
class Guessing(ScorePart):
    """Another score part, whose right/wrong items get a lower asymptote.

    `level` is True to estimate it, a number to fix it, and False if only the fixed items have one.
    """

    base: ScorePart
    level: bool | float

    @cached_property
    def _is_guessed(self) -> np.ndarray:
        """For each free item."""
        return (self.items.free_steps == 1) & (self.level is not False)

    @cached_property
    def _has_asymptote(self) -> np.ndarray:
        known = self.items.known
        has = np.isin(self.items.labels, [] if known is None else np.array(known.items)[known.guessing > 0])
        has[self.items.is_free] = self._is_guessed
        return has

    @property
    def functions(self) -> tuple[ResponseFunction, ...]:
        pairs = zip(self._has_asymptote, self.base.functions, strict=True)
        return tuple(THREE_PL if guessed else function for guessed, function in pairs)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(np.where(self._has_asymptote, "3pl", self.base.models).tolist())

    @property
    def equations(self) -> tuple[str, ...]:
        pooled = ("logit guessing ~ Normal(guessing_mean, guessing_sd)",) * (self.level is True)
        return (*self.base.equations, "P(right) = guessing + (1 - guessing) P(Y = 1)", *pooled)

    def defaults(self) -> dict[str, Any]:
        stated = _POOLED | {"guessing": None} if self.level is True else {"guessing": self.level}
        return self.base.defaults() | (stated if self._is_guessed.any() else {})

    def idle(self, priors: PriorTable) -> dict[str, str]:
        replaced = _POOLED if "guessing" in priors else {}
        return self.base.idle(priors) | dict.fromkeys(replaced, "A prior for guessing replaces its pooling")

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        guessed, guessing = self._is_guessed, pt.zeros(len(self.items.free))
        if guessed.any():
            labels = np.array(self.items.free)[guessed].tolist()
            dim = self.items.dim() if guessed.all() else add_dim("guessed_item", labels)
            levels = _levels(priors, dim, crude_floors(observed, self.items, guessed))
            places = pytensor.shared(np.flatnonzero(guessed))
            guessing = levels if guessed.all() else guessing[places].set(levels)
            observed = {**observed, "floor": guessing}
        return self.base.variables(priors, observed) | self.items.with_known({"guessing": guessing})


def _levels(priors: PriorTable, dim: str, crude: list[Graph]) -> pt.TensorVariable:
    if "guessing" in priors:
        return parameter(priors, "guessing", dim, PROBABILITY, closed=True)
    mean, sd = parameter(priors, "guessing_mean"), parameter(priors, "guessing_sd", None, POSITIVE)
    return named("guessing", pt.sigmoid(normal_effects(SAMPLED_AS["guessing"], mean, sd, dim, crude)), dim)
