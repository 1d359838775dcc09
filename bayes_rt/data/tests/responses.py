"""Scores and times of persons on the items of a test."""

import json
import math
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..columns import Code, Columns
from ..names import checked_keywords
from ..records import freeze, storable, text_array
from ..summaries import ResponsesSummary, describe_coding, describe_size, summarise_responses
from .alignment import align_frame, align_responses
from .coding import Coding
from .reading import Options, read_long, read_wide
from .scores import Categories
from .screening import DataWarning, find_alerts


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Validated, read-only scores and times of persons on items.

    Make one with `from_wide` or `from_long`. The constructor itself checks nothing.

    Attributes
    ----------
    scores : int8 array (persons, items)
        Categories from 0, with -1 where there is no answer.
    n_categories : int64 array (items,)
    persons, items
        Labels, in the order of the input.
    times : float64 array (persons, items) or None
        In `time_unit`, with NaN where missing. A censored time equals `time_limit`.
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
    time_limit: float = math.inf
    groups: np.ndarray | None = None
    group_labels: tuple[str, ...] = ()
    coding: Coding = field(default_factory=Coding)
    person_columns: pd.DataFrame | None = None
    alerts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self, scores=np.int8, n_categories=np.int64, times=np.float64, groups=np.int64)

    def __repr__(self) -> str:
        alerts = [f"Warning: {alert}" for alert in self.alerts]
        return "Responses: " + "\n  ".join([*describe_size(self), *describe_coding(self), *alerts])

    @classmethod
    @checked_keywords
    def from_wide(
        cls,
        frame: pd.DataFrame,
        *,
        scores: Columns,
        times: Columns | None = None,
        time_unit: str | None = None,
        person: str | None = None,
        group: str | None = None,
        reference_group: Any = None,
        categories: Categories = None,
        missing_scores: Any = (),
        missing_times: Any = (),
        time_limit: float | None = None,
        reverse: Columns = (),
        check_times: bool = True,
    ) -> "Responses":
        """Read a frame with a row per person.

        Parameters
        ----------
        scores, times
            A glob such as ``"Q*_score"``, or a list of columns. Globs pair by what ``*`` matched, and
            lists by position. Items are named after their score columns.
        time_unit : {"ms", "s", "min"}
            Required with times.
        person
            The column of ids. By default the frame's index labels the persons.
        group, reference_group
            The column of groups, and the one that fixes the scale. By default that is the first in
            sorted order, or in the order of a Categorical.
        categories
            The valid scores from lowest to highest: one list, or a dict of lists by item or glob.
            By default scores are whole numbers from 0, or from 1 if the whole test starts there.
        missing_scores, missing_times
            Codes that mean no answer and no time. Blank cells are always missing.
        time_limit
            Times at or above it are right-censored. ``math.inf`` says that there was no limit.
        reverse
            Items whose categories run from high to low.
        check_times
            False accepts an implausible median, and persons with one time repeated over all items.

        Raises
        ------
        ValueError
            If the data can be read in more than one way. The message names the argument that settles it.

        Warns
        -----
        DataWarning
            If an item runs against the rest, or the design is disconnected.

        Examples
        --------
        >>> frame = pd.DataFrame({"id": ["a", "b", "c"], "Q1": [1, 2, 3], "Q2": [1, 9, 2]})
        >>> Responses.from_wide(frame, scores="Q*", person="id", missing_scores=[9]).scores.tolist()
        [[0, 0], [1, -1], [2, 1]]
        """
        options = Options(
            time_unit,
            time_limit,
            reference_group,
            categories,
            missing_scores,
            missing_times,
            reverse,
            check_times,
        )
        return cls._screened(read_wide(frame, scores, times, {"person": person, "group": group}, options))

    @classmethod
    @checked_keywords
    def from_long(
        cls,
        frame: pd.DataFrame,
        *,
        person: str,
        item: str,
        score: str,
        time: str | None = None,
        time_unit: str | None = None,
        group: str | None = None,
        reference_group: Any = None,
        categories: Categories = None,
        missing_scores: Any = (),
        missing_times: Any = (),
        time_limit: float | None = None,
        reverse: Columns = (),
        check_times: bool = True,
    ) -> "Responses":
        """Read a frame with a row per response.

        `person`, `item`, `score` and `time` name its columns, and the other arguments are those of
        `from_wide`. Persons and items come in the order of their first rows, or that of a Categorical.
        A pair without a row is missing, and a pair with two rows is an error.

        Examples
        --------
        >>> frame = pd.DataFrame({"id": [7, 7, 8], "item": ["Q2", "Q10", "Q2"], "y": [1, 0, 0]})
        >>> Responses.from_long(frame, person="id", item="item", score="y").scores.tolist()
        [[1, 0], [0, -1]]
        """
        names = {"person": person, "item": item, "score": score, "time": time, "group": group}
        options = Options(
            time_unit,
            time_limit,
            reference_group,
            categories,
            missing_scores,
            missing_times,
            reverse,
            check_times,
        )
        return cls._screened(read_long(frame, names, options))

    @classmethod
    def _screened(cls, fields: dict[str, Any]) -> "Responses":
        alerts = find_alerts(fields["scores"], fields["items"])
        if alerts:
            warnings.warn(
                "\n".join(alerts), DataWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),)
            )
        return cls(**fields, alerts=alerts)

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

    def summary(self) -> ResponsesSummary:
        """Count categories, missing cells and censored times, and flag items, steps and persons."""
        return summarise_responses(self)

    def with_outcomes(self, scores: np.ndarray, times: np.ndarray | None = None) -> "Responses":
        """Put simulated scores and times on the same persons, items and categories, with no checks."""
        return replace(self, scores=scores, times=times, alerts=(), notes=())

    def take(self, rows: Any) -> "Responses":
        """Select persons by position, mask or slice, with no checks."""
        return replace(
            self,
            scores=self.scores[rows],
            persons=self.persons[rows],
            times=None if self.times is None else self.times[rows],
            groups=None if self.groups is None else self.groups[rows],
            person_columns=None if self.person_columns is None else self.person_columns.iloc[rows],
            alerts=(),
        )

    def align(self, new: "Responses | pd.DataFrame") -> "Responses":
        """Put new persons on these data's items, score coding, groups, time unit and time limit.

        A frame is read with these data's column names and missing codes, so even one person is coded
        rightly. Items that the new persons lack are missing. An unknown item, code or group is an error.

        Examples
        --------
        >>> data = Responses.from_wide(pd.DataFrame({"Q1": [1, 2, 3], "Q2": [1, 2, 3]}), scores="Q*")
        >>> data.align(pd.DataFrame({"Q2": [3]})).scores.tolist()
        [[-1, 2]]
        """
        return align_responses(self, new) if isinstance(new, Responses) else align_frame(self, new)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per person, in the user's codes, with NaN where a cell is missing.

        The columns are the ids (if they came from a column; otherwise they are the index), the group
        (`group_column`), the other person-level columns, a score per item under the item's name, and a
        time per item (`time_columns`: as read from a wide frame, or else ``ITEM_time``).
        """
        columns: dict[str, Any] = {self.coding.person: self.persons} if self.coding.person else {}
        if self.groups is not None:
            columns[self.group_column] = pd.Categorical.from_codes(self.groups, list(self.group_labels))
        if self.person_columns is not None:
            columns |= {name: c.array for name, c in self.person_columns.items() if name not in columns}
        for item, codes, scores in zip(self.items, self.score_codes, self.scores.T, strict=True):
            columns[item] = pd.Series([*codes, np.nan] if scores.min(initial=0) < 0 else codes).array[scores]
        if self.times is not None:
            columns |= dict(zip(self.time_columns, self.times.T, strict=True))
        return pd.DataFrame(columns, index=None if self.coding.person else self.persons)

    def to_dataset(self) -> xr.Dataset:
        """Return a dataset that netCDF can hold, with `scores` and `times` on (person, item).

        It has everything but `person_columns`, so that a shared fit holds no data that it did not use.
        """
        variables: dict[str, Any] = {"scores": (("person", "item"), self.scores)}
        if self.times is not None:
            variables["times"] = (("person", "item"), self.times)
        if self.groups is not None:
            variables["groups"] = ("person", self.groups)
        plain = ("time_unit", "time_limit", "group_labels", "alerts", "notes")
        record = {name: getattr(self, name) for name in plain}
        record |= {"n_categories": self.n_categories.tolist(), "person_name": self.persons.name}
        coords = {"person": storable(self.persons), "item": text_array(self.items)}
        attrs = {"responses": json.dumps(record, default=float), "coding": self.coding.to_json()}
        return xr.Dataset(variables, coords, attrs)

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Responses":
        """Undo `to_dataset`."""
        record = json.loads(dataset.attrs["responses"])
        persons = pd.Index(dataset["person"].to_numpy(), name=record.pop("person_name"))
        record |= {name: tuple(record[name]) for name in ("group_labels", "alerts", "notes")}
        record |= {
            name: dataset[name].to_numpy() for name in ("scores", "times", "groups") if name in dataset
        }
        items = tuple(map(str, dataset["item"].to_numpy()))
        return cls(persons=persons, items=items, coding=Coding.from_json(dataset.attrs["coding"]), **record)
