"""A population with several correlated abilities, each measured by items of its own."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data import Responses
from ...data.columns import select
from ...data.names import listing
from ...priors import Prior, PriorTable
from ..correlations import correlations
from ..variables import REAL, Domain, named, normal_effects, parameter
from .items import add_dim, constant
from .observed import Observed
from .part import Assumption, Graphs
from .populations import Population

# Beyond this many scales the persons are sampled, since a product grid would be too large.
MOST_INTEGRATED = 3


@dataclass(frozen=True, eq=False)
class Scales(Population):
    """Multivariate normal abilities. Groups have means and SDs of their own, and share the correlations.

    The likelihood has means, SDs and effects as (group or covariate, scale) in one vector, and `scale_corr`
    by pair.
    """

    scales: tuple[str, ...]
    scale_of_column: np.ndarray

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(f"ability_{scale}" for scale in self.scales)

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset({Assumption.ONE_ABILITY})

    @property
    def integrable(self) -> bool:
        return len(self.scales) <= MOST_INTEGRATED

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            *super().equations,
            f"one ability for each of {', '.join(self.scales)}, correlated by scale_corr",
        )

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"scale_corr": Prior("LKJ", eta=2)}

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        parameters, size = super().variables(priors, observed), len(self.scales)
        pairs = list(itertools.combinations(range(size), 2))
        by_pair = correlations(priors, "scale_corr", {p: ", ".join(self.scales[d] for d in p) for p in pairs})
        dims = add_dim("scale", self.scales), add_dim("other_scale", self.scales)
        matrix = named("scale_corr", pt.concatenate([np.ones(1), by_pair])[_places(size)], dims)
        return parameters | {"scale_corr": matrix[np.triu_indices(size, 1)]}

    def _crossed(self, kind: str, labels: Sequence[str]) -> str:
        return add_dim(f"{kind}_scale", [f"{label}: {scale}" for label in labels for scale in self.scales])

    def _by_group(self, priors: PriorTable, name: str, first: float | None, domain: Domain = REAL) -> Graph:
        if len(self.groups) < 2:
            free = first is None
            return parameter(priors, name, add_dim("scale", self.scales), domain) if free else self._at(first)
        dim = (
            self._crossed("group", self.groups)
            if first is None
            else self._crossed("other_group", self.groups[1:])
        )
        others = parameter(priors, name, dim, domain)
        return others if first is None else pt.concatenate([self._at(first), others])

    def _at(self, value: Any) -> pt.TensorVariable:
        return constant(value, len(self.scales))

    def _covariate_units(self) -> np.ndarray:
        return np.repeat(super()._covariate_units(), len(self.scales))

    def _covariate_dim(self) -> str:
        assert self.covariates is not None
        return self._crossed("covariate", self.covariates.names)

    def means(self, observed: Observed, p: Mapping[str, Graph]) -> Graph:
        """Each person's prior means, of shape (persons, scales), for arrays or graphs."""
        means = p["ability_mean"].reshape((-1, len(self.scales)))[observed.groups]
        if "ability_effect" not in p:
            return means
        return means + observed.covariates @ p["ability_effect"].reshape((-1, len(self.scales)))

    def sds(self, observed: Observed, p: Mapping[str, Graph]) -> Graph:
        return p["ability_sd"].reshape((-1, len(self.scales)))[observed.groups]

    def correlation(self, p: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.append(1.0, p["scale_corr"])[_places(len(self.scales))]

    def draw(
        self, observed: Observed, p: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        z = (
            rng.standard_normal((len(observed.groups), len(self.scales)))
            @ np.linalg.cholesky(self.correlation(p)).T
        )
        return dict(zip(self.factors, (self.means(observed, p) + self.sds(observed, p) * z).T, strict=True))

    def factor_of(self, column: int) -> str:
        return self.factors[self.scale_of_column[column]]

    def sampled(self, observed: Observed, p: Mapping[str, Graph]) -> Graphs:
        """A variable for each scale, normal given those before it."""
        means, sds, size = self.means(observed, p), self.sds(observed, p), len(self.scales)
        abilities, residuals = {}, list[Any]()
        for d, (*row, diagonal) in enumerate(cholesky_rows(p["scale_corr"], size)):
            centre = means[:, d] + sds[:, d] * sum(w * z for w, z in zip(row, residuals, strict=True))
            ability = abilities[self.factors[d]] = normal_effects(
                self.factors[d], centre, sds[:, d] * diagonal, "person"
            )
            residuals.append((ability - centre) / (sds[:, d] * diagonal))
        return abilities


def cholesky_rows(by_pair: Graph, size: int) -> list[list[Any]]:
    """The lower factor of a correlation matrix, written out so that a graph needs no linear algebra."""
    places, rows = _places(size) - 1, list[list[Any]]()
    for d in range(size):
        row: list[Any] = []
        for e, earlier in enumerate(rows):
            row.append(
                (by_pair[places[d, e]] - sum(a * b for a, b in zip(row, earlier, strict=False))) / earlier[e]
            )
        rows.append([*row, pt.sqrt(1 - sum(weight**2 for weight in row)) if row else 1.0])
    return rows


def _places(size: int) -> np.ndarray:
    """For each entry of a correlation matrix, its place in a vector of 1 and then the pairs."""
    places = np.zeros((size, size), np.int64)
    places[np.triu_indices(size, 1)] = 1 + np.arange(size * (size - 1) // 2)
    return places + places.T


def items_by_scale(data: Responses, scales: Mapping[str, Any] | None) -> dict[str, list[str]] | None:
    """The items that `scales=` gives to each scale, once each item is seen to have exactly one."""
    if scales is None:
        return None
    if not isinstance(scales, Mapping) or len(scales) < 2:
        raise ValueError(
            f'scales= takes two or more names with their items, as in {{"a": "a*", "b": "b*"}}: not {scales}.'
        )
    chosen = {
        str(name): list(select(data.base_items, items, f"scales[{name!r}]", "item"))
        for name, items in scales.items()
    }
    if empty := [name for name, items in chosen.items() if len(items) < 2 and not (items and data.raters)]:
        raise ValueError(f"A scale needs at least two items, and {listing(empty)} has fewer.")
    counts = Counter(item for items in chosen.values() for item in items)
    if twice := [item for item, count in counts.items() if count > 1]:
        raise ValueError(f"An item belongs to one scale, but scales= gives {listing(twice)} to several.")
    if left := [item for item in data.base_items if item not in counts]:
        raise ValueError(
            f"scales= leaves out {listing(left)}. Give each a scale, or read the data without them."
        )
    if clash := [a for a in chosen for b in chosen if a in (f"{b}_sd", f"{b}_lower", f"{b}_upper")] or {
        "sd",
        "mean",
        "effect",
    } & set(chosen):
        raise ValueError(
            f"The scores of the scale {listing(sorted(clash))} would have a name that is taken. Rename it."
        )
    return chosen
