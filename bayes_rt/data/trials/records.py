"""Trial-level data: an outcome per row, and the design matrices of its predictors."""

import functools
import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..contrasts import Contrast, contrast_from_words
from ..names import counted
from ..records import freeze, storable
from .matrices import Source, build_predictor
from .predictors import Coding, GroupTerm, Predictor, merge_groups
from .summaries import TrialsSummary, summarise_trials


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
    time_limit
        Times that equal it are right-censored.
    coding
        How the columns became numbers.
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
    time_limit: float = math.inf
    coding: Coding = field(default_factory=Coding)

    def __post_init__(self) -> None:
        freeze(self, outcome=np.float64, correct=np.int8)

    def __repr__(self) -> str:
        unit = f" in {self.time_unit}" if self.time_unit else ""
        lines = [f"Trials: {counted(len(self.outcome), 'trial')} of {self.outcome_name}{unit}"]
        lines += [f"{name}: {predictor.formula}" for name, predictor in self.predictors.items()]
        return "\n  ".join([*lines, *self._remarks()])

    def _remarks(self) -> list[str]:
        coding = (f"{name}: {text}" for p in self.predictors.values() for name, text in p.coding.items())
        censored = counted(int((self.outcome >= self.time_limit).sum()), "time")
        limit = [f"{censored} censored at {self.time_limit:g}"] if self.time_limit < math.inf else []
        return [*dict.fromkeys(coding), *limit, *self.notes]

    @functools.cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        """The effects of each grouping factor, over all predictors."""
        return merge_groups(self.predictors)

    @property
    def contrasts(self) -> dict[str, Contrast]:
        """The levels and the weights of each predictor that is a factor."""
        return self.coding.contrasts

    def at(self, frame: pd.DataFrame, centred: bool = False) -> "Trials":
        """A design on other rows, coded as these trials are.

        A grouping factor keeps its levels, and has the code -1 where its column is absent or its level new.
        With `centred`, numeric predictors are measured from their `Coding.origins`.
        """
        levels = {group.factor: group.levels for group in self.groups}
        source = Source(frame, {}, self.coding, Source(self.frame, {}), levels, centred)
        ones = np.ones(len(frame))
        return replace(
            self,
            outcome=ones,
            correct=None if self.correct is None else ones,
            predictors={name: build_predictor(p.formula, source) for name, p in self.predictors.items()},
            frame=frame,
            is_design=True,
            notes=(),
        )

    def summary(self) -> TrialsSummary:
        """Describe the outcome overall and by condition, and count the levels of grouping factors."""
        outcome = pd.Series(self.outcome, name=self.outcome_name)
        return summarise_trials(outcome, self.correct, self.frame, self.groups, repr(self))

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
            "time_limit": None if self.time_limit == math.inf else self.time_limit,
            "coding": asdict(self.coding),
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
        if coding := record.get("coding"):
            coding["contrasts"] = {name: Contrast(**stated) for name, stated in coding["contrasts"].items()}
        else:  # The first format has the coding only in words.
            words = {name: text for p in predictors.values() for name, text in p.coding.items()}
            coding = {"contrasts": {name: contrast_from_words(frame[name], words[name]) for name in words}}
        record |= {"coding": Coding(**coding), "time_limit": record.get("time_limit") or math.inf}
        return cls(
            outcome=dataset["outcome"].to_numpy(),
            correct=dataset["correct"].to_numpy() if "correct" in dataset else None,
            predictors=predictors,
            frame=frame,
            **record | {"notes": tuple(record["notes"])},
        )
