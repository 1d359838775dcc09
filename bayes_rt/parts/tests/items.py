"""The items that have parameters, some of which may be known beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data.patterns import starts
from ...data.tests.item_tables import ItemTable, locate_items
from ...priors import PriorTable
from ..variables import REAL, Domain, parameter

# The parameters with a value for each score of an item.
BY_SCORE = ("time_shift", "time_sd_ratio")


def add_dim(name: str, labels: Any) -> str:
    pm.modelcontext(None).add_coord(name, labels)
    return name


def constant(value: float, length: int) -> pt.TensorVariable:
    return pytensor.shared(np.full(length, float(value)))


def step_labels(items: Any, n_steps: np.ndarray) -> list[str]:
    return [
        f"{item}: {step}" for item, count in zip(items, n_steps, strict=True) for step in range(1, count + 1)
    ]


def per_step(values: Graph, n_steps: np.ndarray) -> pt.TensorVariable:
    """Repeat an item's value for each of its steps."""
    if (n_steps == 1).all():
        return values
    return values[pytensor.shared(np.repeat(np.arange(len(n_steps)), n_steps))]


@dataclass(frozen=True, eq=False)
class Items:
    """A model's items. Variables run over the free ones, and `with_known` puts the fixed ones among them."""

    labels: tuple[str, ...]
    n_categories: np.ndarray
    known: ItemTable | None = None

    @cached_property
    def is_free(self) -> np.ndarray:
        return ~np.isin(self.labels, () if self.known is None else self.known.items)

    @property
    def free(self) -> list[str]:
        return [label for label, free in zip(self.labels, self.is_free, strict=True) if free]

    @property
    def free_steps(self) -> np.ndarray:
        """The number of steps of each free item."""
        return self.n_categories[self.is_free] - 1

    @property
    def for_times(self) -> "Items":
        """The same items, of which none is fixed if the fixed ones come without time parameters."""
        return self if self.known is None or self.known.timing else Items(self.labels, self.n_categories)

    def dim(self) -> str:
        return "item" if self.known is None else add_dim("free_item", self.free)

    def steps_dim(self) -> str:
        """The dimension of the free items' steps, which is that of the items if each has one."""
        if (self.free_steps == 1).all():
            return self.dim()
        return add_dim(self.dim().replace("item", "step"), step_labels(self.free, self.free_steps))

    def parameter(self, priors: PriorTable, name: str, domain: Domain = REAL, **options: Any) -> Graph:
        """A variable with a value for each free item, or 1 for each in a model that has no such prior."""
        if name not in priors:
            return constant(1, len(self.free))
        return parameter(priors, name, self.dim(), domain, **options)

    def with_known(self, free: Mapping[str, Graph]) -> dict[str, pt.TensorVariable]:
        """The free items' parameters by name, with the fixed items' values in their places."""
        if self.known is None:
            return dict(free)
        sides = [locate_items(side, self.labels, self.n_categories) for side in (self.free, self.known.items)]
        places = [(*side, _scores_of(side[0], self.n_categories)) for side in sides]
        by_item, by_step, by_score = (
            pytensor.shared(np.argsort(np.concatenate(p))) for p in zip(*places, strict=True)
        )
        known = known_parameters(self.known) | _known_times(self.known)
        if lacking := [name for name in free if name not in known]:
            raise ValueError(f"This model needs {lacking[0]!r} for each item in fixed_items=.")
        return {
            name: pt.concatenate([values, pytensor.shared(np.array(known[name]))])[
                by_step if name == "intercept" else by_score if name in BY_SCORE else by_item
            ]
            for name, values in free.items()
        }


def _scores_of(items: np.ndarray, n_categories: np.ndarray) -> np.ndarray:
    """The places of some items' scores among those of all."""
    first = starts(n_categories)
    return np.array([first[j] + score for j in items for score in range(n_categories[j])], np.int64)


def known_parameters(table: ItemTable) -> dict[str, np.ndarray]:
    """An item table's values, as the likelihood names them."""
    intercept = -np.repeat(table.discrimination, table.n_categories - 1) * table.difficulty
    return {"discrimination": table.discrimination, "intercept": intercept, "guessing": table.guessing}


def _known_times(table: ItemTable) -> dict[str, np.ndarray]:
    first, values = starts(table.n_categories - 1)[:-1], {}
    for name, by_step in table.timing.items():
        # A table has no row for the lowest score, whose value follows from the centring.
        if name == "time_shift":
            values[name] = np.insert(by_step, first, -np.add.reduceat(by_step, first))
        elif name == "time_sd_ratio":
            values[name] = np.insert(by_step, first, 1 / np.multiply.reduceat(by_step, first))
        else:
            values[name] = by_step[first]
    return values
