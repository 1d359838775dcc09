"""Item response functions: written once in PyTensor, for sampling, simulation, scoring, plots and linking."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import pushforward

from ...backend.aliases import Graph
from ...backend.numpy_program import Program
from . import logistic_steps

# The one parameter with a value for each step. All others have one for each item.
PER_STEP = "intercept"
type Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ResponseFunction:
    """The log probability of each score of an item.

    `graph` takes the ability and then the `parameters`, elementwise, and returns a list with an entry for
    each score. It gets `intercept` as a list with an entry for each step.

    In the methods a row is a draw or an item. `ability` has the shape (n,) or (rows, n), each of the `values`
    (rows,), and the intercepts (rows, steps).
    """

    graph: Callable[..., Sequence[pt.TensorVariable]]
    parameters: tuple[str, ...]
    # Whether each step's intercept belongs to the logit of that score or more.
    cumulative: bool = False

    def graphs(self, ability: Graph, values: Mapping[str, Graph], size: int) -> list[pt.TensorVariable]:
        """For an item with `size` categories, each score's log probability, of shape (rows, n)."""
        arguments = [
            [values[name][:, step, None] for step in range(size - 1)]
            if name == PER_STEP
            else values[name][:, None]
            for name in self.parameters
        ]
        return list(self.graph(ability, *arguments))

    def log_probabilities(self, ability: np.ndarray, values: Values) -> np.ndarray:
        """Of shape (rows, scores, n)."""
        return self._run(ability, values, slopes=False)

    def with_slopes(self, ability: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and the derivatives of their logarithms by ability."""
        log_p, slopes = np.split(self._run(ability, values, slopes=True), 2, axis=1)
        return np.exp(log_p), slopes

    def draw(self, ability: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        """A score at each ability, for one row."""
        at_most = np.exp(self.log_probabilities(ability, values)[0, :-1]).cumsum(0)
        return (rng.random(len(ability)) > at_most).sum(0)

    def _run(self, ability: np.ndarray, values: Values, slopes: bool) -> np.ndarray:
        steps = values[PER_STEP].shape[1] if PER_STEP in self.parameters else 0
        inputs, program = _program(self, steps + 1, slopes)
        shape = np.broadcast_shapes(ability.shape, (len(values[self.parameters[0]]), 1))
        given = [np.broadcast_to(ability, shape), *(values[name] for name in self.parameters)]
        results = program(dict(zip(inputs, given, strict=True)))
        return np.stack([np.broadcast_to(result, shape) for result in results], axis=1)


@functools.lru_cache(maxsize=64)
def _program(function: ResponseFunction, size: int, slopes: bool) -> tuple[list[Any], Program]:
    ability = pt.dmatrix()
    values = {name: pt.dmatrix() if name == PER_STEP else pt.dvector() for name in function.parameters}
    outputs = function.graphs(ability, values, size)
    if slopes:
        outputs += pushforward(outputs, ability, pt.ones_like(ability), disconnected_outputs="ignore")
    return [ability, *values.values()], Program(outputs)


class LogisticSteps(ResponseFunction):
    """Steps that are logistic in one predictor. These have a compiled form, which the tuned engines share."""

    def log_probabilities(self, ability: np.ndarray, values: Values) -> np.ndarray:
        predictor = values["discrimination"][:, None] * ability
        return logistic_steps.log_probabilities(predictor, values[PER_STEP], self.cumulative)

    def with_slopes(self, ability: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        p = np.exp(self.log_probabilities(ability, values))
        if p.shape[1] == 2:
            slopes = np.stack([-p[:, 1], p[:, 0]], axis=1)
        else:
            slopes = logistic_steps.log_probability_slopes(p, self.cumulative)
        return p, slopes * values["discrimination"][:, None, None]

    def draw(self, ability: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        predictor = values["discrimination"][0] * ability
        return logistic_steps.draw_categories(predictor, values[PER_STEP][0], self.cumulative, rng)


def _adjacent(ability: Graph, discrimination: Graph, intercepts: list[Graph]) -> list[Graph]:
    """The logit of a step is that of its score against the one below."""
    predictor, beyond = discrimination * ability, 0.0
    # From the top down, the log odds of going past each score. No term is then positive, even by rounding.
    passing, stopping = list[Any](), list[Any]([0.0])
    for intercept in reversed(intercepts):
        odds = predictor + intercept + beyond
        beyond = pt.softplus(odds)
        passing, stopping = [odds - beyond, *passing], [-beyond, *stopping]
    return [
        reached + stop
        for reached, stop in zip(itertools.accumulate(passing, initial=0.0), stopping, strict=True)
    ]


def _graded(ability: Graph, discrimination: Graph, intercepts: list[Graph]) -> list[Graph]:
    """The logit of a step is that of its score or more. This form never subtracts probabilities."""
    logits = [discrimination * ability + intercept for intercept in intercepts]
    below = [-pt.softplus(logit) for logit in logits]
    gaps = [pt.log1mexp(higher - lower) for lower, higher in itertools.pairwise(intercepts)]
    terms = zip([0.0, *map(pt.add, logits, below)], [*below, 0.0], [0.0, *gaps, 0.0], strict=True)
    return [at_least + under_next + gap for at_least, under_next, gap in terms]


ADJACENT = LogisticSteps(_adjacent, ("discrimination", PER_STEP))
GRADED = LogisticSteps(_graded, ("discrimination", PER_STEP), cumulative=True)
