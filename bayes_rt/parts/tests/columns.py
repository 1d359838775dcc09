"""Which item parameters each column of scores uses. Raters and split items are bookkeeping here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...backend.aliases import Graph
from ...data import Responses
from ...data.columns import select
from ...data.names import listing
from ...data.patterns import starts
from ...data.tests.coding import Coding
from ...priors import Prior, PriorTable
from ..variables import SAMPLED_AS, named, parameter
from .items import add_dim
from .part import Graphs, Part
from .response_functions import PER_STEP

# A column that all groups share.
_EVERYBODY = -1


@dataclass(frozen=True, eq=False)
class Columns(Part):
    """The columns that the likelihood sums over.

    One is an item of the data, as one rater scored it, and for a split item in one group only.

    Attributes
    ----------
    items, n_categories, base_items
        What has parameters: each item, or each group's version of a split one; and the item that it is.
    labels, item, source, group, rater
        For each column: its name, and its places among `items`, the data's columns, groups and `raters`.
    """

    items: tuple[str, ...]
    n_categories: np.ndarray
    base_items: tuple[str, ...]
    labels: tuple[str, ...]
    item: np.ndarray
    source: np.ndarray
    group: np.ndarray
    raters: tuple[str, ...] = ()
    rater: np.ndarray | None = None

    @classmethod
    def of(cls, data: Responses, split_items: Sequence[str] = ()) -> "Columns":
        is_split = np.isin(data.base_items, split_items)[data.item_of_column]
        versions = np.where(is_split, len(data.group_labels), 1)
        source = np.repeat(np.arange(len(versions)), versions)
        group = np.where(is_split[source], np.arange(len(source)) - starts(versions)[source], _EVERYBODY)
        endings = np.array([*(f" [{label}]" for label in data.group_labels), ""], object)[group]
        base = np.array(data.base_items, object)[data.item_of_column[source]]
        item, items = pd.factorize(base + endings)
        first, raters = np.unique(item, return_index=True)[1], data.rater_of_column
        return cls(
            tuple(items),
            data.n_categories[source[first]],
            tuple(base[first]),
            tuple(np.array(data.items, object)[source] + endings),
            item,
            source,
            group,
            data.raters or (),
            None if raters is None else raters[source],
        )

    @property
    def is_split(self) -> bool:
        return bool((self.group != _EVERYBODY).any())

    @property
    def sizes(self) -> np.ndarray:
        """Each column's number of categories."""
        return self.n_categories[self.item]

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """For each step of each column: that column, and the step's place among the items' steps."""
        column = np.repeat(np.arange(len(self.item)), self.sizes - 1)
        within = np.arange(len(column)) - starts(self.sizes - 1)[column]
        return column, starts(self.n_categories - 1)[self.item[column]] + within

    @property
    def _averaging(self) -> np.ndarray:
        """The matrix that gives each rater the mean of all those whom shared items connect.

        Only such a set's differences can be told from the items' difficulties.
        """
        rated = sparse.csr_array((np.ones(len(self.item)), (self.rater, self.item)))
        sets = sparse.csgraph.connected_components(rated @ rated.T)[1]
        return (sets[:, None] == sets) / np.bincount(sets)[sets]

    @property
    def equations(self) -> tuple[str, ...]:
        rated = "a rater's severity adds to every difficulty, and the severities sum to 0"
        return (
            *(rated,) * bool(self.raters),
            *("a split item has parameters in each group",) * self.is_split,
        )

    def defaults(self) -> dict[str, Any]:
        return {"severity": Prior("Normal", mu=0, sigma=1.5)} if self.raters else {}

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        if not self.raters:
            return {}
        dim = add_dim("rater", self.raters)
        raw = parameter(priors, "severity", dim, variable_name=SAMPLED_AS["severity"])
        return {"severity": named("severity", raw - self._averaging @ raw, dim)}

    def parameters(self, p: Mapping[str, Graph], names: Sequence[str]) -> dict[str, Graph]:
        """The parameters with those of these names by column, for graphs or for arrays of draws."""
        if self.rater is None:
            return dict(p)
        column, step = self._steps
        mapped = {name: p[name][..., step if name == PER_STEP else self.item] for name in names}
        mapped[PER_STEP] -= (mapped["discrimination"] * p["severity"][..., self.rater])[..., column]
        return {name: values for name, values in p.items() if name != "severity"} | mapped

    def spread(self, data: Responses) -> Responses:
        """The data with these columns."""
        if not self.is_split or data.items == self.labels:
            return data
        wide = data.take_items(self.source)
        asked = (self.group == _EVERYBODY) | (self.group == np.asarray(data.groups)[:, None])
        return replace(wide.with_outcomes(np.where(asked, wide.scores, -1)), items=self.labels)

    def gather(self, scores: np.ndarray) -> np.ndarray:
        """Undo `spread`."""
        firsts = np.flatnonzero(np.diff(self.source, prepend=-1))
        return np.maximum.reduceat(scores, firsts, axis=1) if self.is_split else scores

    def by_item(self, data: Responses) -> Responses:
        """The data with a column for each of `items`, and with raters a row for each rating of a person."""
        data = self.spread(data)
        if data.ratings is None:
            return data
        scores = replace(data.ratings, items=self.items, item_of_column=tuple(self.item)).stacked(data.scores)
        codes = tuple(data.score_codes[column] for column in np.unique(self.item, return_index=True)[1])
        return Responses(
            scores, self.n_categories, pd.RangeIndex(len(scores)), self.items, coding=Coding(codes=codes)
        )


def items_to_split(data: Responses, selection: str | Sequence[str] | None) -> list[str]:
    """The items that `split_items=` names, once they are seen to leave the groups on one scale."""
    if selection is None or not len(selection):
        return []
    if len(data.group_labels) < 2:
        raise ValueError("split_items= gives items parameters in each group, so read the data with group=.")
    names = list(select(data.base_items, selection, "split_items", "item"))
    if len(names) == len(data.base_items):
        raise ValueError(
            "split_items= names every item. Some must be shared, to put the groups on one scale."
        )
    if taken := set(data.base_items) & {f"{name} [{group}]" for name in names for group in data.group_labels}:
        raise ValueError(
            f"A split item would be called {listing(sorted(taken))}, as another is. Rename that."
        )
    return names
