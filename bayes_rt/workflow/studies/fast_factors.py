"""Bayes factors of simulated data sets, each only as precise as its use needs.

Both marginal likelihoods are importance sampled from their modes with the same random numbers. What the two
posteriors share then cancels in the ratio, however far from normal it is. Sampling stops when the error is
small enough for the value found, and sampling takes over where the weights cannot be trusted.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pymc as pm
from scipy import special

from ..evidence.bridge import Estimate
from ..evidence.estimation import Evidence, FactorEstimator, Hypothesis, marginal
from ..evidence.importance import Proposal
from ..evidence.reweighting import pareto_k
from ..simulation import Simulation
from .integrands import DRAWS_TO_ADAPT, MAX_PARETO_K, Integrand, gaussian_names, refitted, standard_proposal
from .settings import FACTOR_SETTINGS

# The error wanted of a log factor, given its value.
type Tolerance = Callable[[float], float]

# That of `bayes_factor` by default. Sampling is never asked for less, and takes over where the
# weights give more.
FULL_PRECISION = 0.05
_FIRST_DRAWS, _MOST_DRAWS = 32, 16_384
_FEWEST_EFFECTIVE = 15


@dataclass(frozen=True)
class Decisive:
    """The tolerance for a factor of which only the side of a threshold, and of its inverse, matters."""

    threshold: float

    def distance(self, log_factor: float) -> float:
        return abs(abs(log_factor) - math.log(self.threshold))

    def __call__(self, log_factor: float) -> float:
        # Five errors, since the error of importance sampling is itself unsure.
        return max(self.distance(log_factor) / 5, 0.01)


class Density(Protocol):
    """A log density of rows of `size` roughly standard normal scores."""

    @property
    def size(self) -> int: ...

    def __call__(self, scores: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class _Constant:
    """The likelihood of a model that has no free variable."""

    value: float
    size: int = 0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.full(len(scores), self.value)


def _leading(proposal: Proposal, size: int) -> Proposal:
    """The marginal of the first coordinates."""
    location, scale, skew = (part[:size] for part in (proposal.location, proposal.scale, proposal.skew))
    return Proposal(location, scale, skew, proposal.root[:size, :size])


def _ratio(logs: np.ndarray, wanted: Tolerance) -> Estimate:
    """From log weights of shape (hypothesis, sign of the antithetic pair, pair). The error is cautious."""
    totals = special.logsumexp(logs, axis=(1, 2))
    if not np.isfinite(totals).all():
        return Estimate(0.0, math.inf)
    value, weights = float(totals[0] - totals[1]), np.exp(logs - totals[:, None, None])
    error = float(np.linalg.norm((weights[0] - weights[1]).sum(0)))
    if logs[0].size <= _FIRST_DRAWS or (weights**2).sum((1, 2)).max() > 1 / _FEWEST_EFFECTIVE:
        # The estimate is a weighted mean of the draws' ratios, whose spread bounds what bad weights can do.
        heavier = weights.sum(0) >= np.median(weights.sum(0))
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(logs[0][heavier] - logs[1][heavier] - value, posinf=50, neginf=-50)
        return Estimate(value, max(2 * error, float(np.sqrt(np.mean(gaps**2)))))
    decides = error <= wanted(value) < 2 * error or logs[0].size >= _MOST_DRAWS
    heavy_tailed = decides and max(pareto_k(side.reshape(1, -1)) for side in weights) > MAX_PARETO_K
    return Estimate(value, 2 * error if heavy_tailed else error)


def paired_ratio(
    densities: Sequence[Density], nested: bool, wanted: Tolerance, rng: np.random.Generator
) -> Estimate:
    """The log ratio of two integrals. If `nested`, the second's scores are the leading ones of the first."""
    size = max(density.size for density in densities)
    proposals = [standard_proposal(density.size) for density in densities]
    logs, count, spent, is_adapted = np.empty((2, 2, 0)), _FIRST_DRAWS, 0, False
    while True:
        normals = rng.standard_normal((count // 2, size))
        normals = np.vstack([normals, -normals])
        drawn = [proposal.at(normals[:, : len(proposal.scale)]) for proposal in proposals]
        new = np.array([density(at) - log_q for density, (at, log_q) in zip(densities, drawn, strict=True)])
        logs, spent = np.concatenate([logs, new.reshape(2, 2, -1)], axis=2), spent + count
        found = _ratio(logs, wanted)
        at_best = found.error * math.sqrt(logs[0].size / _MOST_DRAWS)
        hopeless = spent >= _MOST_DRAWS // 8 and at_best > 2 * max(wanted(found.value), FULL_PRECISION)
        if found.error <= wanted(found.value) or spent >= _MOST_DRAWS or hopeless:
            return found
        if size and count >= DRAWS_TO_ADAPT * size and np.isfinite(new).any(1).all():
            if nested:
                # One proposal for both posteriors keeps their errors alike.
                pooled = refitted(drawn[0][0], special.logsumexp(special.log_softmax(new, axis=1), axis=0))
                proposals = [_leading(pooled, density.size) for density in densities]
            else:
                proposals = [refitted(at, side) for (at, _), side in zip(drawn, new, strict=True)]
            logs, is_adapted = logs if is_adapted else logs[..., :0], True
        count = min(3 * spent if spent < 16 * _FIRST_DRAWS else spent, _MOST_DRAWS - spent)


class FastFactor:
    """Two hypotheses, whose factor is wanted for one simulated data set after another."""

    def __init__(self, alternative: pm.Model, null: pm.Model) -> None:
        self.sides = Hypothesis(alternative), Hypothesis(null)
        self._full = FactorEstimator(*self.sides)
        self._exact = [gaussian_names(side) for side in self.sides]
        drawn = [
            [rv.name for rv in side.model.free_RVs if rv.name not in exact]
            for side, exact in zip(self.sides, self._exact, strict=True)
        ]
        self._shared = [name for name in drawn[1] if name in drawn[0]]
        self._nested = self._shared == drawn[1]

    def prepare(self, simulation: Simulation) -> None:
        """Compile, and see that the data suit both models."""
        for side in self.sides:
            side.compiled.given(side.observations(simulation))

    def _density(self, which: int, simulation: Simulation, rng: np.random.Generator) -> Density | None:
        side = self.sides[which]
        if not side.model.free_RVs:
            return _Constant(marginal(side, simulation, FACTOR_SETTINGS, 0, rng).estimate.value)
        return Integrand.of(side, simulation, rng, self._shared, self._exact[which])

    def __call__(self, simulation: Simulation, wanted: Tolerance, rng: np.random.Generator) -> Evidence:
        first = self._density(0, simulation, rng)
        second = first and self._density(1, simulation, rng)
        target = 0.3
        if not (first and second) and (
            evidence := self._full.by_importance(simulation, wanted, _MOST_DRAWS, rng)
        ):
            return evidence
        if first and second:
            found = paired_ratio([first, second], self._nested and first.size >= second.size, wanted, rng)
            if found.error <= max(wanted(found.value), FULL_PRECISION):
                return Evidence(found, (), "importance")
            target = min(wanted(found.value), target)
        evidence = self.by_sampling(simulation, max(target, FULL_PRECISION), rng)
        if evidence.estimate.error > max(wanted(evidence.estimate.value), FULL_PRECISION) < target:
            evidence = self.by_sampling(simulation, FULL_PRECISION, rng)
        return evidence

    def by_sampling(self, simulation: Simulation, target: float, rng: np.random.Generator) -> Evidence:
        """The factor as `bayes_factor` computes it."""
        return replace(self._full(simulation, FACTOR_SETTINGS, target, rng), run=None)
