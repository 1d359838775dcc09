"""Rated scores: a column for each item as each rater scored it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .. import limits
from ..columns import label_text, read_levels
from ..names import listing

# Stands in for the rater of items that nobody rates, such as a listening section that a key scores.
UNRATED = "unrated"


@dataclass(frozen=True)
class RatedRows:
    """Rows that each hold what one rater gave one person: their positions among the persons and `raters`."""

    person_of_row: np.ndarray
    rater_of_row: np.ndarray
    raters: tuple[str, ...]


def rated_rows(persons: np.ndarray, raters: pd.Series) -> tuple[np.ndarray, RatedRows]:
    """Number the pairs of a person and a rater in the order in which they first appear."""
    if (blank := label_text(raters).fillna("").str.strip() == "").any() and not blank.all():
        raters = label_text(raters).mask(blank, UNRATED)
    codes, labels = read_levels(raters, "rater")
    rows, pairs = pd.factorize(persons * len(labels) + codes)
    return rows, RatedRows(pairs // len(labels), pairs % len(labels), tuple(map(str, labels)))


@dataclass(frozen=True)
class Ratings:
    """The item and the rater of each column of scores, as positions in `items` and `raters`."""

    items: tuple[str, ...]
    raters: tuple[str, ...]
    item_of_column: tuple[int, ...]
    rater_of_column: tuple[int, ...]

    @classmethod
    def of(
        cls, rated: np.ndarray, items: Sequence[str], rows: RatedRows, keep_unrated: bool = True
    ) -> "Ratings":
        """Make a column for each pair that occurs in the (rows, items) mask `rated`, item by item."""
        occurs = np.zeros((len(rows.raters), len(items)), bool)
        np.logical_or.at(occurs, rows.rater_of_row, rated)
        present = occurs.any(axis=1)
        if keep_unrated:
            occurs[present.argmax(), ~occurs.any(axis=0)] = True
        item, rater = np.nonzero(occurs[present].T)
        raters = tuple(label for label, kept in zip(rows.raters, present, strict=True) if kept)
        return cls(tuple(items), raters, tuple(item.tolist()), tuple(rater.tolist()))

    @property
    def labels(self) -> tuple[str, ...]:
        """A label for each column, such as ``"k1 by db01"``."""
        pairs = zip(self.item_of_column, self.rater_of_column, strict=True)
        labels = pd.Index([f"{self.items[item]} by {self.raters[rater]}" for item, rater in pairs])
        if labels.has_duplicates:
            raise ValueError(
                f"Two ratings are both called {listing(labels[labels.duplicated()])}; rename one."
            )
        return tuple(labels)

    def take(self, columns: Sequence[int]) -> "Ratings":
        """Select columns, and the items and raters that they have."""
        items, item = np.unique(np.take(self.item_of_column, columns), return_inverse=True)
        raters, rater = np.unique(np.take(self.rater_of_column, columns), return_inverse=True)
        labels = tuple(self.items[j] for j in items), tuple(self.raters[r] for r in raters)
        return Ratings(*labels, tuple(item.tolist()), tuple(rater.tolist()))

    def spread(self, cells: np.ndarray, rows: RatedRows, n_persons: int) -> np.ndarray:
        """Turn (rows, items) into (persons, columns), with -1 where there is no rating."""
        shape = n_persons, len(self.item_of_column)
        limits.check_size("cells (persons x items x raters)", shape[0] * shape[1], limits.MAX_CELLS)
        table = np.full(shape, -1, cells.dtype)
        by_label = {label: np.flatnonzero(rows.rater_of_row == r) for r, label in enumerate(rows.raters)}
        for column, (item, rater) in enumerate(zip(self.item_of_column, self.rater_of_column, strict=True)):
            at = by_label[self.raters[rater]]
            table[rows.person_of_row[at], column] = cells[at, item]
        return table

    def stacked(self, scores: np.ndarray) -> np.ndarray:
        """Undo `spread`: a row for each person and rater who met, and a column per item."""
        persons, columns = np.nonzero(scores >= 0)
        rows, pairs = pd.factorize(persons * len(self.raters) + np.take(self.rater_of_column, columns))
        table = np.full((len(pairs), len(self.items)), -1, scores.dtype)
        table[rows, np.take(self.item_of_column, columns)] = scores[persons, columns]
        return table


def rotating_raters(persons: int, raters: int, ratings: int) -> RatedRows:
    """Deal each person to `ratings` raters who follow each other in a ring, which links all raters."""
    person, turn = np.divmod(np.arange(persons * ratings), ratings)
    return RatedRows(person, (person + turn) % raters, tuple(f"rater{r + 1}" for r in range(raters)))
