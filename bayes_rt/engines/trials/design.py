"""The design of an experiment as the arrays that a model holds, and that every engine reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data import Trials
from ...parts.trials.group_effects import correlated_pairs

_FEWEST_SPARE = 5  # degrees of freedom


class DesignArrays(NamedTuple):
    """All linear predictors side by side. A part is a predictor's position among them.

    The group effects are one vector: term after term in the order of the SDs, each with all its levels.
    """

    predictors: Any  # trials by coefficients
    predictor_parts: Any
    group_predictors: Any  # trials by terms
    group_parts: Any
    group_places: Any  # trials by terms: where the trial's effect stands in the vector
    group_sizes: Any  # factors by (levels, terms)
    group_pairs: Any  # for each correlation, the places of its two SDs
    censored_at: Any

    @classmethod
    def of(cls, trials: Trials) -> "DesignArrays":
        """A trial of a level that was not fitted gets no effect of that factor."""
        names, groups, n = list(trials.predictors), trials.groups, len(trials.outcome)
        sizes = np.array([(len(group.levels), len(group.terms)) for group in groups], np.int64).reshape(-1, 2)
        codes = np.array([group.codes for group in groups for _ in group.terms], np.int64).reshape(-1, n).T
        matrices = [predictor.matrix for predictor in trials.predictors.values()]
        return cls(
            np.hstack(matrices),
            np.repeat(np.arange(len(names)), [matrix.shape[1] for matrix in matrices]),
            np.hstack([np.empty((n, 0)), *(group.matrix for group in groups)]) * (codes >= 0),
            np.array([names.index(name) for group in groups for name in group.predictors], np.int64),
            np.ascontiguousarray(np.maximum(codes, 0) + _term_starts(sizes)[:-1]),
            sizes,
            correlated_pairs(groups),
            np.asarray(float(trials.time_limit)),
        )

    @property
    def term_starts(self) -> np.ndarray:
        """Where each term's effects start, and where the last one's end."""
        return _term_starts(self.group_sizes)

    @property
    def term_factors(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.group_sizes)), self.group_sizes[:, 1])

    def etas(
        self, names: Sequence[str], coefficients: np.ndarray, effects: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Each trial's linear predictors, by name. Leading axes of the arguments are kept."""
        totals = [(coefficients * (self.predictor_parts == n)) @ self.predictors.T for n in range(len(names))]
        for term, part in enumerate(self.group_parts):
            totals[part] += self.group_predictors[:, term] * effects[..., self.group_places[:, term]]
        return dict(zip(names, totals, strict=True))

    def _columns(self, rows: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The first predictor's matrices at some trials: of its coefficients, and of all effects."""
        terms = self.group_parts == 0
        weights, places = self.group_predictors[rows][:, terms], self.group_places[rows][:, terms]
        grouped = sparse.csr_array(
            (weights.ravel(), places.ravel(), np.arange(len(weights) + 1) * terms.sum()),
            (len(weights), self.term_starts[-1]),
        )
        return sparse.csr_array(self.predictors[rows][:, self.predictor_parts == 0]), grouped

    def crude_effects(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The first predictor's effects by least squares, on what its coefficients leave of some values."""
        fixed, grouped = self._columns(rows)
        return _least_squares(grouped, values - fixed @ _least_squares(fixed, values))

    def residual_variance(self, rows: np.ndarray, values: np.ndarray) -> float:
        """Roughly what the first predictor leaves of the values of some trials, if its effects are free."""
        matrix = sparse.hstack(self._columns(rows))
        left = np.sum((values - matrix @ _least_squares(matrix, values)) ** 2)
        spare = len(values) - np.count_nonzero(abs(matrix).sum(0))
        variance = left / spare if spare >= _FEWEST_SPARE else values.var()
        return variance if variance > 1e-12 * (values**2).mean() else 1.0

    def covariance(self, sd: np.ndarray, corr: np.ndarray) -> np.ndarray:
        """That of all terms. Leading axes of the arguments are kept."""
        matrix = np.zeros((*sd.shape, sd.shape[-1])) + np.eye(sd.shape[-1])
        first, second = self.group_pairs.T
        matrix[..., first, second] = matrix[..., second, first] = corr
        return matrix * sd[..., None] * sd[..., None, :]

    def draw_effects(self, sd: np.ndarray, corr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Group effects from their population."""
        root = sd[:, None] * np.linalg.cholesky(self.covariance(np.ones(len(sd)), corr))
        effects = [np.zeros(0)]
        for factor, (levels, size) in enumerate(self.group_sizes):
            terms = self.term_factors == factor
            effects += list(root[terms][:, terms] @ rng.standard_normal((size, levels)))
        return np.concatenate(effects)


def _term_starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.repeat(sizes[:, 0], sizes[:, 1]))])


def _least_squares(matrix: Any, values: np.ndarray) -> np.ndarray:
    norms = sparse.linalg.norm(matrix, axis=0)
    scale = 1 / np.where(norms > 0, norms, 1)
    return scale * sparse.linalg.lsqr(matrix * scale, values, iter_lim=50)[0] if scale.size else scale
