"""How a frame was read, kept so that new persons are read the same way."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from ..columns import Code


@dataclass(frozen=True)
class Coding:
    """The user's codes and columns.

    Attributes
    ----------
    codes
        For each item, the user's code of category 0, 1, ... A reversed item has them in reverse.
        Empty if the scores are their own codes.
    reversed_items, missing_scores, missing_times, not_reached
        As declared.
    key, options
        With `key=`: each item's right options (none for an item that holds scores), and all options.
    person, group, rater
        The columns of ids, groups and raters.
    score_pattern, time_columns, other_columns
        For a wide frame: the glob that chose the items, each item's time column, and the names
        (not the values) of the remaining columns.
    item, score, time
        The columns of a long frame.
    """

    codes: tuple[tuple[Code, ...], ...] = ()
    reversed_items: tuple[str, ...] = ()
    missing_scores: tuple[Code, ...] = ()
    missing_times: tuple[Code, ...] = ()
    person: str | None = None
    group: str | None = None
    score_pattern: str | None = None
    time_columns: tuple[str, ...] = ()
    other_columns: tuple[str, ...] = ()
    item: str | None = None
    score: str | None = None
    time: str | None = None
    rater: str | None = None
    not_reached: str | None = None
    key: tuple[tuple[Code, ...], ...] = ()
    options: tuple[Code, ...] = ()

    def long_names(self) -> dict[str, str]:
        """The columns of a frame with a row per rating: as they were read, or else named for their role."""
        return {role: getattr(self, role) or role for role in ("person", "item", "rater", "score")}

    def to_json(self) -> str:
        """Return text that a netCDF attribute can hold."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Coding":
        """Undo `to_json`."""
        return cls(**{name: _tuples(value) for name, value in json.loads(text).items()})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
