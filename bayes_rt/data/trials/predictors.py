"""Linear predictors: design matrices, the effects that vary over grouping factors, and their coding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..contrasts import Contrast
from ..records import freeze


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """The effects that vary over the levels of one grouping factor.

    Attributes
    ----------
    factor, levels
        The grouping column, and its labels.
    codes : int64 array (trials,)
        Each trial's position in `levels`. In new rows, -1 stands for a level that was not fitted.
    matrix : float64 array (trials, terms)
    terms
        The names of the matrix's columns.
    blocks
        A number per term. Terms with the same number are correlated.
    predictors
        In `Trials.groups`, the linear predictor of each term.
    """

    factor: str
    levels: tuple[str, ...]
    codes: np.ndarray
    matrix: np.ndarray
    terms: tuple[str, ...]
    blocks: tuple[int, ...]
    predictors: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self, codes=np.int64, matrix=np.float64)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor.

    Attributes
    ----------
    formula
        The right-hand side that it came from.
    matrix : float64 array (trials, terms)
    terms
        The names of the matrix's columns.
    groups
        One `GroupTerm` per grouping factor.
    coding
        For each text predictor, its contrasts in words.
    """

    formula: str
    matrix: np.ndarray
    terms: tuple[str, ...]
    groups: tuple[GroupTerm, ...] = ()
    coding: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        freeze(self, matrix=np.float64)

    def take(self, rows: Any) -> "Predictor":
        """Select trials. Grouping factors keep all their levels."""
        groups = tuple(replace(g, codes=g.codes[rows], matrix=g.matrix[rows]) for g in self.groups)
        return replace(self, matrix=self.matrix[rows], groups=groups)


@dataclass(frozen=True)
class Coding:
    """What turns the columns of new rows into numbers as it did for the fitted ones.

    Attributes
    ----------
    contrasts
        Of each column that is a factor.
    origins
        Of each numeric predictor: its mean if 0 lies outside its range, and otherwise 0.
    moments
        The mean and the SD behind each ``center()`` and ``scale()``.
    """

    contrasts: dict[str, Contrast] = field(default_factory=dict)
    origins: dict[str, float] = field(default_factory=dict)
    moments: dict[str, list[float]] = field(default_factory=dict)


def prefixed(predictor: str, term: str) -> str:
    """A term's name in a model: ``x`` in a mixed model's formula, and ``time_x`` or ``sigma_x`` elsewhere."""
    return term if predictor == "mean" else f"{predictor}_{term}"


def merge_groups(predictors: Mapping[str, Predictor]) -> tuple[GroupTerm, ...]:
    """One term for each grouping factor over all predictors, whose leading blocks are correlated."""
    by_factor: dict[str, list[tuple[int, str, GroupTerm]]] = {}
    for place, (name, predictor) in enumerate(predictors.items()):
        for group in predictor.groups:
            by_factor.setdefault(group.factor, []).append((place, name, group))
    return tuple(
        replace(
            members[0][2],
            matrix=np.hstack([group.matrix for *_, group in members]),
            terms=tuple(prefixed(name, term) for _, name, group in members for term in group.terms),
            blocks=tuple(
                block and block * len(predictors) + place
                for place, _, group in members
                for block in group.blocks
            ),
            predictors=tuple(name for _, name, group in members for _ in group.terms),
        )
        for members in by_factor.values()
    )
