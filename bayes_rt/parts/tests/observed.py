"""A test's data as the plain arrays that a model holds, and that a study swaps."""

from typing import Any, NamedTuple

import numpy as np

from ...data import Covariates, Responses


class Observed(NamedTuple):
    """Each field is an array, or the model's data variable of that name."""

    responses: Any  # scores, persons by columns; with times, a last axis of (score, time). Missing is -1.
    n_categories: Any
    time_limit: Any  # per column
    groups: Any
    n_groups: Any
    covariates: Any

    @classmethod
    def of(cls, data: Responses, covariates: Covariates | None, timed: bool) -> "Observed":
        n_persons, responses = len(data.scores), data.scores
        if timed:
            times = np.full(responses.shape, np.nan) if data.times is None else data.times
            responses = joined(responses, times)
        return cls(
            responses,
            data.n_categories,
            data.time_limits,
            np.zeros(n_persons, np.int64) if data.groups is None else data.groups,
            np.asarray(max(len(data.group_labels), 1)),
            np.empty((n_persons, 0)) if covariates is None else covariates.centred,
        )

    def take(self, rows: Any) -> "Observed":
        return self._replace(
            responses=self.responses[rows], groups=self.groups[rows], covariates=self.covariates[rows]
        )

    def split(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The scores, and the times if there are any."""
        if self.responses.ndim == 2:
            return self.responses, None
        return self.responses[..., 0].astype(np.int8), self.responses[..., 1]

    def check(self, n_categories: np.ndarray) -> None:
        """Stop at data, put into a model afterwards, that a kernel could not index."""
        scores, groups = self.split()[0], self.groups
        if (len(groups), len(self.covariates), scores.shape[1]) != (*[len(scores)] * 2, len(n_categories)):
            raise ValueError("The responses, items, groups and covariates of the model differ in size.")
        unknown = (scores.max(0) >= n_categories).any() or not np.array_equal(n_categories, self.n_categories)
        if unknown or not 0 <= groups.min() <= groups.max() < self.n_groups:
            raise ValueError("The model's data hold a score or a group that the model has no parameter for.")


def joined(scores: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Scores, and times with NaN where missing, as `Observed.responses`."""
    return scores if times is None else np.stack([scores, np.nan_to_num(times, nan=-1.0)], axis=-1)
