"""The mixed model with its group effects integrated out: density, simulator and exact posteriors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from ...backend.blas import routines
from ...backend.kernels import evaluate, pack
from ...backend.operations import log_density
from ...data import Trials
from ...data.patterns import first_of_each, row_codes
from ...parts.trials.group_effects import correlated_pairs
from . import mixed_kernel

MAX_COLUMNS, MAX_CROSSED = 4000, 100_000_000


class Layout(NamedTuple):
    """The design of a mixed model, as the model holds it. A factor that is absent has no terms."""

    predictors: Any  # trials by coefficients
    group_codes: Any  # trials by two factors
    group_predictors: Any  # trials by the terms of both factors, which is the order of the SDs
    group_sizes: Any  # two factors by (levels, terms)
    group_pairs: Any  # for each correlation, the places of its two SDs

    @classmethod
    def of(cls, trials: Trials) -> "Layout":
        (predictor,), n = trials.predictors.values(), len(trials.outcome)
        codes, sizes = np.zeros((n, 2), np.int64), np.zeros((2, 2), np.int64)
        for factor, group in enumerate(predictor.groups):
            codes[:, factor] = group.codes
            sizes[factor] = (len(group.levels), len(group.terms))
        matrix = np.column_stack([np.empty((n, 0)), *(group.matrix for group in predictor.groups)])
        return cls(predictor.matrix, codes, matrix, sizes, correlated_pairs(predictor.groups))

    def terms(self, factor: int) -> slice:
        first = self.group_sizes[:factor, 1].sum()
        return slice(first, first + self.group_sizes[factor, 1])

    def indicator(self, factor: int) -> Any:
        """Z: trials by a block of columns for each level."""
        (levels, k) = self.group_sizes[factor]
        values = self.group_predictors[:, self.terms(factor)]
        columns = self.group_codes[:, factor, None] * k + np.arange(k)
        return sparse.csr_array(
            (values.ravel(), columns.ravel(), np.arange(len(values) + 1) * k), (len(values), levels * k)
        )

    def mean(self, coefficients: np.ndarray, effects: list[np.ndarray]) -> np.ndarray:
        """Each trial's linear predictor, given a vector of levels for each SD."""
        factors = np.repeat([0, 1], self.group_sizes[:, 1])
        own = (
            self.group_predictors[:, n] * effect[self.group_codes[:, factors[n]]]
            for n, effect in enumerate(effects)
        )
        return sum(own, self.predictors @ coefficients)

    @property
    def order(self) -> list[int]:
        """The factors in the order of elimination: the larger first."""
        return [0, 1] if self.group_sizes[0].prod() >= self.group_sizes[1].prod() else [1, 0]


def _blocks(indicator: Any, values: np.ndarray, levels: int) -> np.ndarray:
    """Each level's Z'Z, flattened."""
    return (indicator.T @ values).reshape(levels, values.shape[1] ** 2)


def draw_effects(
    layout: Layout, sd: np.ndarray, corr: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Group effects from their population: a vector of levels for each SD."""
    correlations = np.eye(len(sd))
    correlations[layout.group_pairs[:, 1], layout.group_pairs[:, 0]] = corr
    root, effects = sd[:, None] * np.linalg.cholesky(correlations), []
    for factor, (levels, k) in enumerate(layout.group_sizes):
        effects += list(root[layout.terms(factor), layout.terms(factor)] @ rng.standard_normal((k, levels)))
    return effects


@dataclass(frozen=True)
class MixedOutcomes:
    """The law of the outcomes. Its arguments are a Layout, then coefficients, sigma, SDs and correlations."""

    lognormal: bool

    def linear(self, outcomes: np.ndarray) -> np.ndarray:
        return np.log(outcomes) if self.lognormal else outcomes

    def packed(self, outcomes: np.ndarray, *design: np.ndarray) -> np.ndarray:
        layout, y = Layout(*design), self.linear(outcomes)
        x, (first, second) = layout.predictors, layout.order
        least_squares = np.linalg.lstsq(x.T @ x, x.T @ y)[0] if x.size else np.empty(0)
        w = np.column_stack([x, y - x @ least_squares])
        z = [layout.indicator(first), layout.indicator(second)]
        own = [layout.group_predictors[:, layout.terms(factor)] for factor in (first, second)]
        (n1, k1), (n2, k2) = layout.group_sizes[layout.order]
        grams = _blocks(z[0], own[0], n1)
        cross = (z[0].T @ z[1]).toarray().reshape(n1, k1 * n2 * k2)
        patterns = row_codes(grams, cross)
        leaders = first_of_each(patterns)
        return pack(
            [
                [len(y), x.shape[1], n1, k1, n2, k2],
                routines(),
                layout.group_pairs,
                [layout.terms(first).start, layout.terms(second).start],
                least_squares,
                [-y.sum() if self.lognormal else 0.0],
                *(w.T @ w, z[0].T @ w, z[1].T @ w),
                patterns,
                np.bincount(patterns).astype(float),
                *(grams[leaders], cross[leaders], _blocks(z[1], own[1], n2)),
                layout.group_codes[:, layout.order],
                np.hstack(own),
            ]
        )

    def log_density(self, value: Any, template: Any, *arguments: Any) -> Any:
        size = len(Layout._fields)
        return log_density(mixed_kernel.mixed, arguments[size:], self.packed, [value, *arguments[:size]])

    def respond(self, mean: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        outcomes = mean + sigma * rng.standard_normal(len(mean))
        return np.exp(np.clip(outcomes, -700, 700)) if self.lognormal else outcomes

    def draw(self, rng: np.random.Generator, template: Any, *arguments: Any) -> np.ndarray:
        *design, coefficients, sigma, sd, corr = arguments
        layout = Layout(*design)
        return self.respond(layout.mean(coefficients, draw_effects(layout, sd, corr, rng)), sigma, rng)


class EffectsPosterior:
    """The group effects' exact posterior, at one draw of the parameters after another."""

    def __init__(self, law: MixedOutcomes, outcomes: np.ndarray, layout: Layout) -> None:
        self._law, self._outcomes, self._layout = law, outcomes, layout
        self._packed = law.packed(outcomes, *layout)

    def _solve(
        self, parameters: list[np.ndarray], noise: np.ndarray, n_trials: int
    ) -> tuple[list[np.ndarray], np.ndarray]:
        sizes, order = self._layout.group_sizes, self._layout.order
        report = np.concatenate([[n_trials], noise, np.zeros(n_trials)])
        evaluate(mixed_kernel.mixed.address, np.hstack(parameters), self._packed, report)
        *by_factor, leverages = np.split(report[1:], sizes[order].prod(1).cumsum())
        return [
            effect for factor in (0, 1) for effect in by_factor[order.index(factor)].reshape(sizes[factor]).T
        ], leverages

    def draw(self, parameters: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """A vector of levels for each SD."""
        return self._solve(parameters, rng.standard_normal(self._layout.group_sizes.prod(1).sum()), 0)[0]

    def log_likelihood(self, parameters: list[np.ndarray]) -> np.ndarray:
        """Each trial's density given all the others, which is what leaving one out needs."""
        noise = np.zeros(self._layout.group_sizes.prod(1).sum())
        effects, leverages = self._solve(parameters, noise, len(self._outcomes))
        y, kept = self._law.linear(self._outcomes), 1 - leverages
        residuals = (y - self._layout.mean(parameters[0], effects)) / kept
        return stats.norm.logpdf(residuals, scale=parameters[1] / np.sqrt(kept)) - (
            y if self._law.lognormal else 0
        )
