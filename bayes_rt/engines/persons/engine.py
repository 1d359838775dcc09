"""What an engine that integrates the persons out declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...backend.kernels import Density
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.observed import Observed
from ...parts.tests.part import Assumption


class Arrangement(NamedTuple):
    """Data as a kernel reads them. A row stands for one or more persons who have the same likelihood."""

    packed: np.ndarray
    row_of_person: np.ndarray
    n_rows: int
    rows: Any = None  # what an engine keeps of them for work outside its kernel


class Posteriors(NamedTuple):
    """Persons' posteriors at one draw of the parameters, with an entry for each row of the arrangement."""

    log_likelihood: np.ndarray
    moments: dict[str, np.ndarray]  # by factor: rows by the first four raw moments
    draws: dict[str, np.ndarray]  # by factor: one joint draw a row, if they were asked for


# Where in its posterior each row is drawn: at random, at a given share of the first factor, or not at all.
type Noise = np.random.Generator | float | None


@dataclass(frozen=True, eq=False)
class Engine:
    """A kernel, with the way in which a model's data and parameters reach it.

    Sampling puts `inputs` and `density` in the model's graph. Scoring runs the same two from Python.
    """

    model: ItemModel
    assumes: ClassVar[frozenset[Assumption]]
    density: ClassVar[Density]

    @property
    def reads(self) -> frozenset[str]:
        """The names of the parameters that it knows what to do with."""
        raise NotImplementedError

    def arrange(self, observed: Observed, merge: bool) -> Arrangement:
        raise NotImplementedError

    def inputs(self, p: Mapping[str, Any], observed: Observed, resolution: Any, widen: Any) -> list[Any]:
        """The graphs of the kernel's parameters. `widen` stretches a grid that is laid here."""
        raise NotImplementedError

    def integrate(self, values: list[np.ndarray], arranged: Arrangement, noise: Noise) -> Posteriors | None:
        """The rows' posteriors at the values of `inputs`, or None if the kernel finds no density there."""
        raise NotImplementedError

    def person_terms(self, p: Parameters, observed: Observed) -> np.ndarray | float:
        """What each person's log likelihood has beyond that of the row."""
        return 0.0
