"""A test model with its persons integrated out: as a distribution in a graph, and run from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...backend.numpy_program import Program
from ...backend.pytensor_ops import log_density
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.observed import Observed, joined
from .choice import choose_engine
from .engine import Engine, Noise, Posteriors

# A draw is uniform within its grid cell, which at this resolution adds under 0.7% to its variance.
DRAWING_RESOLUTION = 4.0
# A grid that is laid in the graph is tried again, wider and finer by these factors.
_RETRIES = ((1.0, 1.0), (1.0, 2.0), (2.0, 2.0), (2.0, 8.0), (8.0, 8.0))


def _inputs(
    engine: Engine, p: dict[str, Graph], observed: Observed, resolution: Any, widen: Graph
) -> list[Any]:
    by_column = engine.model.by_column(p)
    if unknown := sorted(by_column.keys() - engine.reads):
        raise ValueError(f"The engine {type(engine).__name__} has no use for the parameter {unknown[0]!r}.")
    return engine.inputs(by_column, observed, resolution, widen)


@dataclass(frozen=True, eq=False)
class ItemResponses:
    """The law of a test's responses. It takes `Observed`, the resolution, then the named parameters."""

    engine: Engine
    names: tuple[str, ...]

    def _split(self, responses: Any, arguments: tuple[Any, ...]) -> tuple[Observed, Any, dict[str, Any]]:
        *design, resolution = arguments[: len(Observed._fields)]
        parameters = dict(zip(self.names, arguments[len(Observed._fields) :], strict=True))
        return Observed(responses, *design), resolution, parameters

    def _packed(self, *arrays: np.ndarray) -> np.ndarray:
        observed = Observed(*arrays)
        observed.check(self.engine.model.columns.sizes)
        return self.engine.arrange(observed, merge=True).packed

    def log_density(self, value: Any, template: Any, *arguments: Any) -> Graph:
        observed, resolution, p = self._split(value, arguments)
        inputs = _inputs(self.engine, p, observed, resolution, 1.0)
        return log_density(self.engine.density, inputs, self._packed, observed)

    def draw(self, rng: np.random.Generator, template: np.ndarray, *arguments: np.ndarray) -> np.ndarray:
        (observed, _, p), model = self._split(template, arguments), self.engine.model
        return joined(*model.respond(observed, p, model.population.draw(observed, p, rng), rng))


class Integrator:
    """Integrates the same persons at one draw of the parameters after another. Threads may share it.

    With `merge`, persons with the same likelihood share a row, and `row_of_person` says which. Random draws
    of persons need `merge=False`, and `resolution=DRAWING_RESOLUTION`.
    """

    def __init__(
        self, model: ItemModel, observed: Observed, merge: bool = True, engine: Engine | None = None
    ) -> None:
        self.engine, self._observed = engine or choose_engine(model), observed
        self.arranged = self.engine.arrange(observed, merge)
        self.row_of_person = self.arranged.row_of_person
        self._programs: dict[tuple[str, ...], tuple[list[Any], Program]] = {}

    def values(self, p: Parameters, resolution: float = 1.0, widen: float = 1.0) -> list[np.ndarray]:
        """The kernel's parameters, by the graph that sampling uses."""
        if tuple(p) not in self._programs:
            settings, graphs = (
                pt.dscalars(2),
                {name: pt.tensor(shape=(None,) * np.ndim(p[name])) for name in p},
            )
            observed = Observed(
                *(pt.tensor(dtype=a.dtype.name, shape=(None,) * a.ndim) for a in self._observed)
            )
            outputs = [pt.as_tensor(value) for value in _inputs(self.engine, graphs, observed, *settings)]
            self._programs[tuple(p)] = [*graphs.values(), *settings, *observed], Program(outputs)
        inputs, program = self._programs[tuple(p)]
        given = [*p.values(), np.asarray(resolution), np.asarray(widen), *self._observed]
        return program(dict(zip(inputs, given, strict=True)))

    def __call__(self, p: Parameters, noise: Noise = None, resolution: float = 1.0) -> Posteriors:
        """The rows' posteriors. Their log likelihood lacks the terms that `log_likelihood` adds."""
        grids = [(max(resolution, finer), widen) for widen, finer in _RETRIES]
        # Where the usual grid is already near the limit of nodes, a finer one does not fit.
        for grid in dict.fromkeys([*grids, (1.0, 1.0)]):
            if posteriors := self.engine.integrate(self.values(p, *grid), self.arranged, noise):
                return posteriors
        raise ValueError(
            "The persons cannot be integrated out at these parameters: they are invalid or extreme. "
            "Is ability_sd far too wide, or an item far too steep?"
        )

    def log_likelihood(self, p: Parameters) -> np.ndarray:
        """Each person's log likelihood, as a density of times in their own unit."""
        terms = self.engine.person_terms(self.engine.model.by_column(p), self._observed)
        return self(p).log_likelihood[self.row_of_person] + terms
