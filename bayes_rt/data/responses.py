"""Scores and times of persons on items."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .records import freeze


@dataclass(frozen=True, eq=False)
class Responses:
    """Scores and times of persons on items."""

    scores: np.ndarray
    n_categories: np.ndarray
    persons: pd.Index
    items: tuple[str, ...]
    times: np.ndarray | None = None
    time_unit: str | None = None
    time_limit: float = math.inf
    groups: np.ndarray | None = None
    group_labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self, scores=np.int8, n_categories=np.int64, times=np.float64, groups=np.int64)

    @classmethod
    def from_wide(
        cls,
        frame: pd.DataFrame,
        *,
        scores: Any,
        times: Any = None,
        time_unit: Any = None,
        person: Any = None,
        group: Any = None,
        missing_scores: Any = (),
        missing_times: Any = (),
        time_limit: Any = None,
    ) -> "Responses":
        import fnmatch

        def pick(spec: Any, missing: Any) -> pd.DataFrame:
            part = frame[fnmatch.filter(frame.columns, spec) if isinstance(spec, str) else list(spec)]
            return part.mask(part.isin(missing))

        y = pick(scores, missing_scores)
        y = y - y.min().min()
        limit = math.inf if time_limit is None else float(time_limit)
        codes, labels = (None, ()) if group is None else pd.factorize(frame[group], sort=True)
        return cls(
            y.fillna(-1).to_numpy(),
            y.max().clip(lower=1).to_numpy() + 1,
            frame.index if person is None else pd.Index(frame[person]),
            tuple(y.columns),
            None if times is None else np.minimum(pick(times, missing_times).to_numpy(float), limit),
            time_unit,
            limit,
            codes,
            tuple(map(str, labels)),
        )

    def with_outcomes(self, scores: np.ndarray, times: np.ndarray | None = None) -> "Responses":
        return replace(self, scores=scores, times=times)

    def take(self, rows: Any) -> "Responses":
        return replace(
            self,
            scores=self.scores[rows],
            persons=self.persons[rows],
            times=None if self.times is None else self.times[rows],
            groups=None if self.groups is None else self.groups[rows],
        )
