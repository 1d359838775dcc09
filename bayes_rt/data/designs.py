"""Studies that have no outcomes yet, for prior checks, calibration and planning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from . import limits
from .names import checked_keywords, counted, listing, whole_number
from .tests.responses import Responses
from .times import check_time_options, item_limits


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """An experiment without outcomes: a row per trial, with its predictors and ids.

    Examples
    --------
    >>> Design(pd.DataFrame({"subj": [1, 1, 2, 2], "x": [-0.5, 0.5, -0.5, 0.5]}))
    Design: 4 trials, with columns 'subj', 'x'
    """

    frame: pd.DataFrame

    def __post_init__(self) -> None:
        if not isinstance(self.frame, pd.DataFrame):
            raise TypeError(
                f"A Design takes a DataFrame with a row per trial, not {type(self.frame).__name__}."
            )
        if len(self.frame) == 0:
            raise ValueError("A Design needs at least one row.")
        object.__setattr__(self, "frame", self.frame.copy())

    def __repr__(self) -> str:
        return f"Design: {counted(len(self.frame), 'trial')}, with columns {listing(self.frame.columns)}"


@dataclass(frozen=True, eq=False, repr=False)
class ItemDesign:
    """A test without outcomes, as `persons_by_items` makes it.

    `layout` holds placeholder scores and times, missing where an item is not administered.
    """

    layout: Responses

    def __repr__(self) -> str:
        persons, items = self.layout.scores.shape
        timed = f", timed in {self.layout.time_unit}" if self.layout.times is not None else ""
        return f"ItemDesign: {counted(persons, 'person')} x {counted(items, 'item')}{timed}"


@checked_keywords
def latin_square(*, subjects: int, items: int, conditions: Mapping[str, Sequence[Any]]) -> Design:
    """Make a design in which each subject sees each item once, and conditions rotate over both.

    Subject s sees item i in cell (s + i) mod C of the C crossed conditions. The design is exactly
    balanced when both counts are multiples of C.

    Parameters
    ----------
    subjects, items
        How many there are. The columns ``subj`` and ``item`` number them from 1.
    conditions
        The levels of each factor, as numbers or text. Several factors are crossed. The first level of
        a text factor is its baseline.

    Examples
    --------
    >>> latin_square(subjects=2, items=2, conditions={"x": [-0.5, 0.5]}).frame
       subj  item    x
    0     1     1 -0.5
    1     1     2  0.5
    2     2     1  0.5
    3     2     2 -0.5
    """
    return _crossed(subjects, items, conditions, rotate=True)


@checked_keywords
def between_subjects(*, subjects: int, conditions: Mapping[str, Sequence[Any]], items: int = 1) -> Design:
    """Make a design in which each subject sees all items in one condition.

    The arguments are those of `latin_square`. `subjects` is the total, dealt to the conditions in turn.

    Examples
    --------
    >>> between_subjects(subjects=4, conditions={"x": [-0.5, 0.5]}).frame["x"].tolist()
    [-0.5, 0.5, -0.5, 0.5]
    """
    return _crossed(subjects, items, conditions, rotate=False)


def _crossed(subjects: int, items: int, conditions: Mapping[str, Sequence[Any]], rotate: bool) -> Design:
    n_trials = whole_number("subjects", subjects) * whole_number("items", items)
    limits.check_size("trials", n_trials, limits.MAX_TRIALS)
    if not isinstance(conditions, Mapping):
        raise TypeError("conditions= gives the levels of each factor, as in {'x': [-0.5, 0.5]}.")
    for name, levels in conditions.items():
        if name in ("subj", "item"):
            raise ValueError(f"The design has its own column {name!r}; give the condition another name.")
        if np.ndim(levels) != 1 or len(set(levels)) < max(len(levels), 2) or pd.isna(list(levels)).any():
            raise ValueError(
                f"Condition {name!r} needs a list of two or more distinct levels, not {levels!r}."
            )
    n_cells = math.prod(len(levels) for levels in conditions.values())
    if n_cells > (subjects + items - 1 if rotate else subjects):
        raise ValueError(f"Some of the {n_cells} conditions would never occur; raise subjects=.")
    subject, item = np.divmod(np.arange(n_trials), items)
    frame = pd.DataFrame({"subj": subject + 1, "item": item + 1})
    cell, stride = (subject + rotate * item) % n_cells, n_cells
    for name, levels in conditions.items():
        stride //= len(levels)
        codes, labels = cell // stride % len(levels), pd.Index(levels)
        is_number = labels.dtype.kind in "iuf"
        frame[name] = labels[codes] if is_number else pd.Categorical.from_codes(codes, labels)
    return Design(frame)


@checked_keywords
def persons_by_items(
    *,
    persons: int,
    items: int,
    categories: int | Sequence[int] = 2,
    time_unit: str | None = None,
    time_limit: float | Mapping[str, float] = math.inf,
    groups: int | Mapping[Any, int] | None = None,
    administered: ArrayLike | None = None,
    raters: int | None = None,
    ratings: int = 2,
) -> ItemDesign:
    """Make a test without outcomes.

    Parameters
    ----------
    persons, items
        How many there are. Persons are numbered from 0, and items are named ``item1``, ``item2``, ...
    categories
        The number of score categories, for all items or for each.
    time_unit : {"ms", "s", "min"}, optional
        Give it for a test that records times.
    time_limit
        Times are censored here: one limit, or a limit by item name or glob.
    groups
        A number of equal groups, or the size of each by label. The first is the reference group.
    administered : boolean array (persons, items), optional
        Who gets which item. By default everyone gets all.
    raters, ratings
        For a rated test: how many raters there are, and how many of them, in rotation, score each person.

    Examples
    --------
    >>> persons_by_items(persons=200, items=20, time_unit="s")
    ItemDesign: 200 persons x 20 items, timed in s
    """
    shape = (whole_number("persons", persons), whole_number("items", items))
    limits.check_size("cells (persons x items)", math.prod(shape), limits.MAX_CELLS)
    counts = [categories] * items if np.ndim(categories) == 0 else list(np.asarray(categories))
    if len(counts) != items:
        raise ValueError(f"categories= has {len(counts)} entries for {counted(items, 'item')}.")
    n_categories = np.array([whole_number("categories", count, least=2) for count in counts])
    limits.check_size("categories in an item", n_categories.max(), limits.MAX_CATEGORIES)
    given = np.ones(shape, bool) if administered is None else np.asarray(administered)
    if given.shape != shape or not ((given == 0) | (given == 1)).all() or not given.any():
        raise ValueError(f"administered= must be a boolean matrix of shape {shape}, with some cell True.")
    given = given.astype(bool, copy=False)
    names, times = tuple(f"item{j + 1}" for j in range(items)), None
    by_item = np.nan_to_num(item_limits(time_limit, names), nan=math.inf, posinf=math.inf)
    if time_unit is not None or time_limit != math.inf:
        check_time_options(time_unit, None)
        times = np.where(given, np.minimum(1.0, by_item / 2), np.nan)
    codes, labels = _groups(groups, persons)
    layout = Responses(
        scores=given.astype(np.int8) - 1,
        n_categories=n_categories,
        persons=pd.RangeIndex(persons),
        items=names,
        times=times,
        time_unit=time_unit,
        time_limit=by_item,
        groups=codes,
        group_labels=labels,
    )
    return ItemDesign(layout if raters is None else layout.with_raters(raters, ratings))


def _groups(
    groups: int | Mapping[Any, int] | None, persons: int
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    if groups is None:
        return None, ()
    if not isinstance(groups, Mapping):
        if whole_number("groups", groups) > persons:
            raise ValueError(f"groups={groups} is more than the {counted(persons, 'person')}.")
        groups = {f"group{g + 1}": persons // groups + (g < persons % groups) for g in range(groups)}
    sizes = [whole_number(f"groups[{label!r}]", size) for label, size in groups.items()]
    if sum(sizes) != persons:
        raise ValueError(f"The sizes in groups= add up to {sum(sizes):,}, but persons={persons}.")
    return np.repeat(np.arange(len(sizes)), sizes), tuple(map(str, groups))
