"""The arrays and labels of a test's data, and their forms as a frame and as a dataset."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..columns import Code
from ..names import whole_number
from ..records import Rows, freeze, storable, text_array
from .coding import Coding
from .ratings import Ratings, rotating_raters

_MATRICES = ("scores", "times", "options")


@dataclass(frozen=True, eq=False, repr=False)
class ResponseArrays:
    """What `Responses` holds.

    Attributes
    ----------
    scores : int8 array (persons, items)
        Categories from 0, with -1 where there is no answer.
    n_categories : int64 array (items,)
    persons, items
        Labels, in the order of the input. With raters, a column is an item as one rater scored it, such as
        ``"k1 by db01"``: see `base_items`, `item_of_column`, `raters` and `rater_of_column`.
    times : float64 array (persons, items) or None
        In `time_unit`, with NaN where missing. A censored time equals its item's limit.
    time_limit : float, or float64 array (items,) if the limits differ
        `time_limits` is always an array.
    options : int16 array (persons, items) or None
        With a key, the option chosen, as a position in `coding.options`; -1 without an answer or a key.
    groups : int64 array (persons,) or None
        Positions in `group_labels`, whose first is the reference group.
    coding
        The user's codes and column names.
    person_columns
        The frame's other person-level columns, for use as covariates. They are not saved with a fit.
    alerts, notes
        Faults that a fit would hide, and what `read_table` passed over.
    """

    scores: np.ndarray
    n_categories: np.ndarray
    persons: pd.Index
    items: tuple[str, ...]
    times: np.ndarray | None = None
    time_unit: str | None = None
    time_limit: float | np.ndarray = math.inf
    groups: np.ndarray | None = None
    group_labels: tuple[str, ...] = ()
    coding: Coding = field(default_factory=Coding)
    person_columns: pd.DataFrame | None = None
    alerts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    options: np.ndarray | None = None
    ratings: Ratings | None = None

    def __post_init__(self) -> None:
        freeze(self, scores=np.int8, n_categories=np.int64, times=np.float64, groups=np.int64)
        freeze(self, options=np.int16)
        if len(limits := np.unique(self.time_limit)) == 1:
            object.__setattr__(self, "time_limit", float(limits[0]))
        else:
            freeze(self, time_limit=np.float64)

    @property
    def time_limits(self) -> np.ndarray:
        """Each item's time limit, infinite where it has none."""
        return np.full(len(self.items), self.time_limit)

    @property
    def base_items(self) -> tuple[str, ...]:
        """The items, whoever rated them. Without raters these are `items`."""
        return self.items if self.ratings is None else self.ratings.items

    @property
    def item_of_column(self) -> np.ndarray:
        """Each column's position in `base_items`."""
        return np.arange(len(self.items)) if self.ratings is None else np.array(self.ratings.item_of_column)

    @property
    def raters(self) -> tuple[str, ...] | None:
        """The raters' labels, or None without raters."""
        return None if self.ratings is None else self.ratings.raters

    @property
    def rater_of_column(self) -> np.ndarray | None:
        """Each column's position in `raters`, or None without raters."""
        return None if self.ratings is None else np.array(self.ratings.rater_of_column)

    @property
    def score_codes(self) -> tuple[tuple[Code, ...], ...]:
        """For each item, the user's code of category 0, 1, ..."""
        return self.coding.codes or tuple(tuple(range(k)) for k in self.n_categories)

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The name of each item's time column in a wide frame."""
        if self.times is None:
            return ()
        return self.coding.time_columns or tuple(f"{item}_time" for item in self.items)

    @property
    def group_column(self) -> str:
        """The name of the column of groups."""
        return self.coding.group or "group"

    def with_outcomes(self, scores: np.ndarray, times: np.ndarray | None = None) -> Self:
        """Put simulated scores and times on the same persons, items and categories, with no checks."""
        coding = replace(self.coding, key=(), options=())
        return replace(self, scores=scores, times=times, options=None, coding=coding, alerts=(), notes=())

    def take(self, rows: Rows) -> Self:
        """Select persons by position, mask or slice, with no checks."""
        return replace(
            self,
            scores=self.scores[rows],
            persons=self.persons[rows],
            times=None if self.times is None else self.times[rows],
            options=None if self.options is None else self.options[rows],
            groups=None if self.groups is None else self.groups[rows],
            person_columns=None if self.person_columns is None else self.person_columns.iloc[rows],
            alerts=(),
        )

    def take_items(self, columns: Sequence[int] | np.ndarray) -> Self:
        """Select columns by position or mask, with no checks."""
        kept = np.arange(len(self.items))[np.asarray(columns)].tolist()

        def picked(labels: tuple) -> tuple:
            return labels and tuple(labels[j] for j in kept)

        coded = {name: picked(getattr(self.coding, name)) for name in ("codes", "key", "time_columns")}
        return replace(
            self,
            **{name: matrix[:, kept] for name, matrix in self._matrices().items()},  # type: ignore[arg-type]
            n_categories=self.n_categories[kept],
            items=picked(self.items),
            time_limit=self.time_limits[kept],
            coding=replace(self.coding, **coded),  # type: ignore[arg-type]
            ratings=self.ratings and self.ratings.take(kept),
            alerts=(),
        )

    def with_raters(self, raters: int, ratings: int) -> Self:
        """Have each person's answers scored by `ratings` of so many raters, in rotation: for a design."""
        whole_number("raters", raters, least=2)
        if whole_number("ratings", ratings) > raters or self.times is not None:
            raise ValueError(f"A rated design has no times, and ratings= is at most raters={raters}.")
        rows = rotating_raters(len(self.persons), raters, ratings)
        scores = self.scores[rows.person_of_row]
        rated = Ratings.of(scores >= 0, self.items, rows)
        return replace(
            self.take_items(rated.item_of_column),
            scores=rated.spread(scores, rows, len(self.persons)),
            items=rated.labels,
            ratings=rated,
        )

    def _matrices(self) -> dict[str, np.ndarray]:
        return {name: matrix for name in _MATRICES if (matrix := getattr(self, name)) is not None}

    def to_frame(self) -> pd.DataFrame:
        """Return a row per person, in the user's codes, with NaN where a cell is missing.

        The columns are the ids (if they came from a column; otherwise they are the index), the group
        (`group_column`), the other person-level columns, a score per item under the item's name, and a
        time per item (`time_columns`: as read from a wide frame, or else ``ITEM_time``).
        Keyed items have the options chosen. With raters there is a row per rating, as `from_long` reads it.
        """
        columns: dict[str, Any] = {self.coding.person: self.persons} if self.coding.person else {}
        if self.groups is not None:
            columns[self.group_column] = pd.Categorical.from_codes(self.groups, list(self.group_labels))
        if self.person_columns is not None:
            columns |= {name: c.array for name, c in self.person_columns.items() if name not in columns}
        if self.ratings is not None:
            return self._rating_frame(self.ratings, columns)
        for j, (item, codes, scores) in enumerate(
            zip(self.items, self.score_codes, self.scores.T, strict=True)
        ):
            if self.options is not None and self.coding.key[j]:
                codes, scores = self.coding.options, self.options[:, j]
            columns[item] = pd.Series([*codes, np.nan] if scores.min(initial=0) < 0 else codes).array[scores]
        if self.times is not None:
            columns |= dict(zip(self.time_columns, self.times.T, strict=True))
        return pd.DataFrame(columns, index=None if self.coding.person else self.persons)

    def _rating_frame(self, ratings: Ratings, by_person: dict[str, Any]) -> pd.DataFrame:
        rows, columns = np.nonzero(self.scores >= 0)
        starts = np.cumsum(self.n_categories) - self.n_categories
        codes = pd.Series([code for scale in self.score_codes for code in scale]).array
        names = self.coding.long_names()
        frame = pd.DataFrame({names["person"]: self.persons} | by_person).iloc[rows].reset_index(drop=True)
        frame[names["item"]] = pd.Categorical(ratings.items, ratings.items)[self.item_of_column[columns]]
        frame[names["rater"]] = np.array(ratings.raters)[np.array(ratings.rater_of_column)[columns]]
        frame[names["score"]] = codes[starts[columns] + self.scores[rows, columns]]
        return frame

    def to_dataset(self) -> xr.Dataset:
        """Return a dataset that netCDF can hold, with `scores` and `times` on (person, item).

        It has everything but `person_columns`, so that a shared fit holds no data that it did not use.
        """
        variables: dict[str, Any] = {name: (("person", "item"), m) for name, m in self._matrices().items()}
        if self.groups is not None:
            variables["groups"] = ("person", self.groups)
        plain = ("time_unit", "group_labels", "alerts", "notes")
        record = {name: getattr(self, name) for name in plain}
        record |= {"n_categories": self.n_categories.tolist(), "person_name": self.persons.name}
        record["time_limit"] = np.asarray(self.time_limit).tolist()
        if self.ratings is not None:
            record["ratings"] = asdict(self.ratings)
        coords = {"person": storable(self.persons), "item": text_array(self.items)}
        attrs = {"responses": json.dumps(record, default=float), "coding": self.coding.to_json()}
        return xr.Dataset(variables, coords, attrs)

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Undo `to_dataset`."""
        record = json.loads(dataset.attrs["responses"])
        persons = pd.Index(dataset["person"].to_numpy(), name=record.pop("person_name"))
        record |= {name: tuple(record[name]) for name in ("group_labels", "alerts", "notes")}
        record |= {name: dataset[name].to_numpy() for name in (*_MATRICES, "groups") if name in dataset}
        if "ratings" in record:
            record["ratings"] = Ratings(*map(tuple, record["ratings"].values()))
        items = tuple(map(str, dataset["item"].to_numpy()))
        return cls(persons=persons, items=items, coding=Coding.from_json(dataset.attrs["coding"]), **record)
