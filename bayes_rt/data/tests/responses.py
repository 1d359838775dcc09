"""Scores and times of persons on the items of a test."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ..columns import Codes, Columns
from ..names import checked_keywords
from ..times import TimeLimit
from .alignment import align_frame, align_responses
from .arrays import ResponseArrays
from .keys import Key
from .reading import Options, read_long, read_wide
from .scores import Categories
from .screening import DataWarning
from .summary import ResponsesSummary, describe_coding, describe_size, summarise_responses


@dataclass(frozen=True, eq=False, repr=False)
class Responses(ResponseArrays):
    """Validated, read-only scores and times of persons on items.

    Make one with `from_wide` or `from_long`. The constructor itself checks nothing.

    `ResponseArrays` describes the attributes.
    """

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
        reference_group: object = None,
        rater: str | None = None,
        key: Key = None,
        categories: Categories = None,
        missing_scores: Codes = (),
        missing_times: Codes = (),
        time_limit: TimeLimit = None,
        not_reached: str | None = None,
        reverse: Columns = (),
        check_times: bool = True,
        check_raters: bool = True,
    ) -> Self:
        """Read a frame with a row per person.

        Parameters
        ----------
        scores, times
            A glob such as ``"Q*_score"``, or a list of columns and globs. Globs pair by what ``*``
            matched, and lists by position. Items are named after their score columns.
        time_unit : {"ms", "s", "min"}
            Required with times.
        person
            The column of ids. By default the frame's index labels the persons.
        group, reference_group
            The column of groups, and the one that fixes the scale. By default that is the first in
            sorted order, or in the order of a Categorical.
        rater
            The column of raters. The frame then has a row per person and rater.
        key
            The right options, if the columns hold the options chosen: a list or a string such as ``"BDAC"``
            in the order of the items, or a dict by item. An entry may be a list of right options. Any other
            answer is wrong, unless it is in `missing_scores`. Items that a dict leaves out hold scores.
        categories
            The valid scores from lowest to highest: one list, or a dict of lists by item or glob.
            For a keyed item, its valid options.
            By default scores are whole numbers from 0, or from 1 if the whole test starts there.
        missing_scores, missing_times
            Codes that mean no answer and no time. Blank cells are always missing.
        time_limit
            Times at or above it are right-censored. One number, or a dict by item, time column or glob.
            ``math.inf`` says that there was no limit.
        not_reached : {"missing", "wrong"}
            What zeros without times at the end of a record are. Required if there are many.
        reverse
            Items whose categories run from high to low.
        check_times
            False accepts times that look wrong: an implausible median, two units, time stamps, or one time
            repeated over items or persons.
        check_raters
            False accepts raters who share no person, which is sound if persons were dealt to them at random.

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
            time_unit=time_unit,
            time_limit=time_limit,
            reference_group=reference_group,
            key=key,
            categories=categories,
            missing_scores=missing_scores,
            missing_times=missing_times,
            not_reached=not_reached,
            reverse=reverse,
            check_times=check_times,
            check_raters=check_raters,
        )
        names = {"person": person, "group": group, "rater": rater}
        return cls._announced(read_wide(frame, scores, times, names, options))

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
        reference_group: object = None,
        rater: str | None = None,
        key: Key = None,
        categories: Categories = None,
        missing_scores: Codes = (),
        missing_times: Codes = (),
        time_limit: TimeLimit = None,
        not_reached: str | None = None,
        reverse: Columns = (),
        check_times: bool = True,
        check_raters: bool = True,
    ) -> Self:
        """Read a frame with a row per response.

        `person`, `item`, `score` and `time` name its columns, and the other arguments are those of
        `from_wide`. Persons and items come in the order of their first rows, or that of a Categorical.
        A pair without a row is missing, and a pair with two rows is an error, unless `rater` tells
        them apart.

        Examples
        --------
        >>> frame = pd.DataFrame({"id": [7, 7, 8], "item": ["Q2", "Q10", "Q2"], "y": [1, 0, 0]})
        >>> Responses.from_long(frame, person="id", item="item", score="y").scores.tolist()
        [[1, 0], [0, -1]]
        """
        names = {"person": person, "item": item, "score": score, "time": time, "group": group, "rater": rater}
        options = Options(
            time_unit=time_unit,
            time_limit=time_limit,
            reference_group=reference_group,
            key=key,
            categories=categories,
            missing_scores=missing_scores,
            missing_times=missing_times,
            not_reached=not_reached,
            reverse=reverse,
            check_times=check_times,
            check_raters=check_raters,
        )
        return cls._announced(read_long(frame, names, options))

    @classmethod
    def _announced(cls, fields: dict[str, Any]) -> Self:
        if alerts := fields["alerts"]:
            warnings.warn(
                "\n".join(alerts), DataWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),)
            )
        return cls(**fields)

    def summary(self) -> ResponsesSummary:
        """Count categories, missing cells and censored times, and flag items, steps and persons."""
        return summarise_responses(self)

    def align(self, new: "Responses | pd.DataFrame") -> Self:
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
