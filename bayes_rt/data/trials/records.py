"""Trial-level data: an outcome per row, and the design matrices of its predictors."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..names import counted
from ..records import freeze, storable
from ..summaries import TrialsSummary, summarise_trials


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """The effects that vary over the levels of one grouping factor.

    Attributes
    ----------
    factor, levels
        The grouping column, and its labels.
    codes : int64 array (trials,)
        Each trial's position in `levels`.
    matrix : float64 array (trials, terms)
    terms
        The names of the matrix's columns.
    blocks
        A number per term. Terms with the same number are correlated.
    """

    factor: str
    levels: tuple[str, ...]
    codes: np.ndarray
    matrix: np.ndarray
    terms: tuple[str, ...]
    blocks: tuple[int, ...]

    def __post_init__(self) -> None:
        freeze(self, codes=np.int64, matrix=np.float64)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor.

    Attributes
    ----------
    formula
        The right-hand side that it came from. This is a label, and is never evaluated again.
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


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """The trials of an experiment, as `read_trials` returns them.

    Attributes
    ----------
    outcome : float64 array (trials,)
    outcome_name, correct_name
        The columns that the outcome and the accuracy came from.
    time_unit
        The outcome's unit, if it is a time.
    correct : int8 array (trials,) or None
    predictors
        The linear predictors, by name.
    frame
        The raw predictor and grouping columns that the formulas use.
    is_design
        Whether `outcome` and `correct` are placeholders.
    notes
        What reading did to the data, such as leaving out trials whose time was declared missing.
    """

    outcome: np.ndarray
    outcome_name: str
    time_unit: str | None
    correct: np.ndarray | None
    predictors: dict[str, Predictor]
    frame: pd.DataFrame
    correct_name: str | None = None
    is_design: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self, outcome=np.float64, correct=np.int8)

    def __repr__(self) -> str:
        unit = f" in {self.time_unit}" if self.time_unit else ""
        lines = [f"Trials: {counted(len(self.outcome), 'trial')} of {self.outcome_name}{unit}"]
        lines += [f"{name}: {predictor.formula}" for name, predictor in self.predictors.items()]
        return "\n  ".join([*lines, *self._remarks()])

    def _remarks(self) -> list[str]:
        coding = (f"{name}: {text}" for p in self.predictors.values() for name, text in p.coding.items())
        return [*dict.fromkeys(coding), *self.notes]

    def summary(self) -> TrialsSummary:
        """Describe the outcome overall and by condition, and count the levels of grouping factors."""
        return summarise_trials(self)

    def with_outcomes(self, outcome: np.ndarray, correct: np.ndarray | None = None) -> "Trials":
        """Put simulated outcomes on the same predictors, with no checks."""
        return replace(self, outcome=outcome, correct=correct, is_design=False, notes=())

    def take(self, rows: Any) -> "Trials":
        """Select trials by position, mask or slice, with no checks."""
        return replace(
            self,
            outcome=self.outcome[rows],
            correct=None if self.correct is None else self.correct[rows],
            predictors={name: predictor.take(rows) for name, predictor in self.predictors.items()},
            frame=self.frame.iloc[rows],
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per trial: the predictor and grouping columns, the outcome and the accuracy."""
        frame = self.frame.copy()
        frame[self.outcome_name] = self.outcome.copy()
        if self.correct is not None:
            frame[self.correct_name or "correct"] = self.correct.astype(np.int64)
        return frame

    def to_dataset(self) -> xr.Dataset:
        """Return a dataset that netCDF can hold, with `outcome` and `correct` on the dimension `trial`."""
        variables: dict[str, Any] = {"outcome": ("trial", self.outcome)}
        if self.correct is not None:
            variables["correct"] = ("trial", self.correct)
        # Variables are numbered, since a user's column name need not be a valid netCDF name.
        predictors = {}
        for p, (name, predictor) in enumerate(self.predictors.items()):
            variables[f"matrix_{p}"] = (("trial", f"term_{p}"), predictor.matrix)
            for g, group in enumerate(predictor.groups):
                variables[f"codes_{p}_{g}"] = ("trial", group.codes)
                variables[f"matrix_{p}_{g}"] = (("trial", f"term_{p}_{g}"), group.matrix)
            groups = [[g.factor, g.levels, g.terms, g.blocks] for g in predictor.groups]
            predictors[name] = [predictor.formula, predictor.terms, predictor.coding, groups]
        columns = {}
        for c, (column, values) in enumerate(self.frame.items()):
            is_factor = isinstance(values.dtype, pd.CategoricalDtype)
            columns[column] = (
                [storable(values.cat.categories).tolist(), values.cat.ordered] if is_factor else None
            )
            variables[f"column_{c}"] = ("trial", storable(values.cat.codes if is_factor else values))
        plain = ("outcome_name", "time_unit", "correct_name", "is_design", "notes")
        record = {name: getattr(self, name) for name in plain} | {
            "predictors": predictors,
            "columns": columns,
        }
        return xr.Dataset(variables, {"trial": storable(self.frame.index)}, {"trials": json.dumps(record)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Trials":
        """Undo `to_dataset`. No formula is evaluated."""
        record = json.loads(dataset.attrs["trials"])
        predictors = {}
        for p, (name, (formula, terms, coding, stored)) in enumerate(record.pop("predictors").items()):
            groups = tuple(
                GroupTerm(
                    factor,
                    tuple(levels),
                    dataset[f"codes_{p}_{g}"].to_numpy(),
                    dataset[f"matrix_{p}_{g}"].to_numpy(),
                    tuple(names),
                    tuple(blocks),
                )
                for g, (factor, levels, names, blocks) in enumerate(stored)
            )
            matrix = dataset[f"matrix_{p}"].to_numpy()
            predictors[name] = Predictor(formula, matrix, tuple(terms), groups, coding)
        frame = pd.DataFrame(index=pd.Index(dataset["trial"].to_numpy()))
        for c, (column, factor) in enumerate(record.pop("columns").items()):
            values = dataset[f"column_{c}"].to_numpy()
            frame[column] = pd.Categorical.from_codes(values, *factor) if factor else values
        return cls(
            outcome=dataset["outcome"].to_numpy(),
            correct=dataset["correct"].to_numpy() if "correct" in dataset else None,
            predictors=predictors,
            frame=frame,
            **record | {"notes": tuple(record["notes"])},
        )
