"""Adaptive importance sampling of an integral over a few parameters, with no Markov chain."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from ..sampling.geometry import Gaussian
from .bridge import Estimate
from .reweighting import pareto_k

# Beyond this many SDs the proposal's tails turn exponential, as that of a log SD is.
_TAILS_FROM = 5.0
_MOST_SKEW, _MOST_ROUNDS, _FEWEST_KEPT = 0.9, 10, 1000
# A proposal is fitted to weights flattened until this share of the draws counts, and is good at the second.
_LEAST_SHARE, _GOOD_SHARE = 0.25, 0.35
_HOPELESS_SHARE, _MAX_PARETO_K = 0.005, 0.7

# The log of the integrand, or of an unbiased estimate of it, at each row.
type LogDensity = Callable[[np.ndarray], np.ndarray]


def _bend(scores: np.ndarray) -> np.ndarray:
    return np.sqrt(scores**2 + 4)


@dataclass(frozen=True, eq=False)
class Proposal:
    """Correlated, heavy-tailed scores z, each bent into location + scale (z + skew sqrt(z^2 + 4))."""

    location: np.ndarray
    scale: np.ndarray
    skew: np.ndarray
    root: np.ndarray  # of the scores' correlations

    @classmethod
    def around(cls, gaussian: Gaussian) -> "Proposal":
        scale = np.linalg.norm(gaussian.scale, axis=1)
        return cls(gaussian.centre, scale, np.zeros(len(scale)), gaussian.scale / scale[:, None])

    @classmethod
    def fitted(cls, points: np.ndarray, weights: np.ndarray) -> "Proposal":
        """Regress each parameter on its normal scores under weights that sum to 1."""
        order = points.argsort(0)
        scores = np.empty(points.shape)
        shares = weights[order].cumsum(0) - weights[order] / 2
        np.put_along_axis(scores, order, special.ndtri(np.clip(shares, 1e-6, 1 - 1e-6)), 0)
        rows = np.sqrt(weights)[:, None]
        lines = [
            np.linalg.lstsq(rows * np.column_stack([np.ones(len(z)), z, _bend(z)]), rows[:, 0] * x)[0]
            for z, x in zip(scores.T, points.T, strict=True)
        ]
        location, scale, bend = np.array(lines).T
        skew = np.clip(bend / scale, -_MOST_SKEW, _MOST_SKEW)
        root = np.linalg.cholesky((rows * scores).T @ (rows * scores) + 1e-9 * np.eye(len(scale)))
        return cls(location + 2 * (bend - skew * scale), scale, skew, root)

    def at(self, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points that rows of standard normal numbers stand for, and their log density."""
        stretch = np.sqrt(1 + (normals / _TAILS_FROM) ** 2)
        scores = (normals * stretch) @ self.root.T
        slopes = (2 * stretch - 1 / stretch) * np.diag(self.root) * (1 + self.skew * scores / _bend(scores))
        log_density = -(0.5 * normals**2 + np.log(math.sqrt(2 * math.pi) * self.scale * slopes)).sum(1)
        return self.location + self.scale * (scores + self.skew * _bend(scores)), log_density


def effective_share(log_weights: np.ndarray) -> float:
    """The effective sample size over the number of draws."""
    return float(1 / (special.softmax(log_weights) ** 2).sum() / len(log_weights))


def adapted(points: np.ndarray, log_weights: np.ndarray) -> Proposal:
    """The proposal that fits weighted draws, or a step toward it if few of them count."""
    power = next((p for p in 0.7 ** np.arange(30) if effective_share(p * log_weights) >= _LEAST_SHARE), 1e-5)
    return Proposal.fitted(points, special.softmax(power * log_weights))


def newton_step(log_density: LogDensity, around: Gaussian) -> tuple[Gaussian, float]:
    """A step toward the mode by finite differences, the Gaussian of the curvature, and the gain."""
    size, width = len(around.centre), 0.05
    unit, (first, second) = width * np.eye(size), np.triu_indices(size, 1)
    offsets = np.vstack([np.zeros(size), unit, -unit, unit[first] + unit[second]])
    values = log_density(around.to_posterior(offsets))
    if not np.isfinite(values).all():
        return Gaussian(around.centre, around.scale / 10), math.inf
    middle, ahead, behind, both = np.split(values, [1, size + 1, 2 * size + 1])
    hessian = np.diag(ahead + behind - 2 * middle)
    hessian[second, first] = both - ahead[first] - ahead[second] + middle
    curvatures, directions = linalg.eigh(-hessian / width**2)
    root = directions / np.sqrt(np.maximum(np.abs(curvatures), 1e-8))
    step = root @ (root.T @ (ahead - behind) / (2 * width))
    candidates = around.to_posterior(np.outer([*0.4 ** np.arange(9), 0], step))
    heights = log_density(candidates)
    upper = linalg.qr((around.scale @ root).T, mode="r")[0]
    gain = heights.max() - middle[0] if curvatures[0] > 0 else math.inf
    return Gaussian(candidates[heights.argmax()], upper.T * np.sign(np.diag(upper))), float(gain)


class ImportanceSampler:
    """The log of an integral, refined on demand.

    The draws that first adapt the proposal are discarded, so the mean of the weights is unbiased.
    """

    def __init__(self, log_density: LogDensity, start: Gaussian, rng: np.random.Generator) -> None:
        self._log_density, self._rng, self.proposal = log_density, rng, Proposal.around(start)
        self._round, best = max(400, 40 * len(start.centre)), 0.0
        for done in range(_MOST_ROUNDS):
            points, logs = self._weighted(self._round)
            if not np.isfinite(logs).any():
                break
            self.proposal, share = adapted(points, logs), effective_share(logs)
            if share > _GOOD_SHARE or (done > 1 and _LEAST_SHARE / 2 < share < 1.2 * best):
                break
            best = max(best, share)
        self.points, self.log_weights = self._weighted(max(self._round, _FEWEST_KEPT))

    def _weighted(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        points, log_proposal = self.proposal.at(self._rng.standard_normal((count, len(self.proposal.scale))))
        return points, self._log_density(points) - log_proposal

    def refine(self, target: float, most: int) -> Estimate | None:
        """Draw until the error is `target` or there are `most` draws. None if the weights are too uneven."""
        while np.isfinite(self.log_weights).any():
            logs, share = self.log_weights, effective_share(self.log_weights)
            error = math.sqrt(max(1 / share - 1, 0) / len(logs))
            if share < _HOPELESS_SHARE:
                break
            # A heavy tail can be chance among few draws, so it takes some more to give up.
            sound = pareto_k(np.exp(logs - logs.max())) <= _MAX_PARETO_K
            if sound and (error <= target or len(logs) >= most):
                return Estimate(float(special.logsumexp(logs)) - math.log(len(logs)), error)
            if not sound and len(logs) >= 8 * _FEWEST_KEPT:
                break
            self.proposal = adapted(self.points[-10 * self._round :], logs[-10 * self._round :])
            wanted = min(len(logs) * min(max(1.05 * (error / target) ** 2 - 1, 0.1), 2), most - len(logs))
            points, more = self._weighted(math.ceil(wanted) if sound else len(logs))
            self.points, self.log_weights = np.vstack([self.points, points]), np.hstack([logs, more])
        return None
