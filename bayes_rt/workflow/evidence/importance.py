"""Adaptive importance sampling of an integral over a few parameters, with no Markov chain."""

import math
from collections.abc import Callable, Sequence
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
_LEAST_SHARE, _GOOD_SHARE = 0.25, 0.3
# One draw in so many is wider, by this over the root of the number of parameters.
_WIDE_EVERY, _WIDENING = 5, 1.8
_HOPELESS_SHARE, _MAX_PARETO_K, _DRAWS_BEFORE_GIVING_UP = 0.005, 0.7, 16_000

type LogDensity = Callable[[np.ndarray], np.ndarray]
# The log of an unbiased estimate of the integrand at each row.
type NoisyDensity = Callable[[np.ndarray, np.random.Generator], np.ndarray]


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
    """Weighted draws for one integral. Those that first adapt the proposal are discarded, so none is biased.

    `log_integrand` takes points, and a generator for any noise of its own. `labels` name the parameters.
    """

    def __init__(
        self, log_integrand: NoisyDensity, start: Gaussian, labels: Sequence[str], rng: np.random.Generator
    ) -> None:
        self._log_integrand, self.labels, self._proposal = log_integrand, labels, Proposal.around(start)
        self.round_size, best = max(400, 40 * len(labels)), 0.0
        for done in range(_MOST_ROUNDS):
            self._points, self.log_weights = np.empty((0, len(labels))), np.empty(0)
            self.extend(rng.standard_normal((self.round_size, len(labels))), rng)
            share = effective_share(self.log_weights) if np.isfinite(self.log_weights).any() else 0.0
            if not share or share > _GOOD_SHARE or (done > 1 and _LEAST_SHARE / 2 < share < 1.2 * best):
                break
            best = max(best, share)
        self._points, self.log_weights = self._points[:0], self.log_weights[:0]

    def extend(self, normals: np.ndarray, rng: np.random.Generator) -> None:
        """Add the draws that these standard normals stand for, and adapt the proposal to the latest ones."""
        # The wide draws reach tails that were fitted too short, such as an intercept's where an SD is large.
        size, is_wide = len(self.labels), np.arange(len(normals)) % _WIDE_EVERY == 0
        width, share = 1 + _WIDENING / math.sqrt(size), is_wide.mean()
        normals = normals * np.where(is_wide, width, 1)[:, None]
        points, log_proposal = self._proposal.at(normals)
        wide = 0.5 * (normals**2).sum(1) * (1 - width**-2) - size * math.log(width)
        log_proposal += np.logaddexp(math.log1p(-share), math.log(share) + wide)
        self._points = np.vstack([self._points, points])[-10 * self.round_size :]
        self.log_weights = np.hstack([self.log_weights, self._log_integrand(points, rng) - log_proposal])
        if np.isfinite(latest := self.log_weights[-len(self._points) :]).any():
            self._proposal = adapted(self._points, latest)


def estimate_integrals(
    samplers: Sequence[ImportanceSampler],
    error_wanted: Callable[[float], float],
    most: int,
    rng: np.random.Generator,
) -> Estimate | None:
    """The log of one integral, or of the ratio of two. None if the weights are too uneven.

    Draws are added, up to `most`, until the error is what `error_wanted` asks at the estimate. Two integrals
    get the same random numbers for the parameters that they share, so much of their error cancels.
    """
    labels = list(dict.fromkeys(label for sampler in samplers for label in sampler.labels))
    count = max(_FEWEST_KEPT, *(sampler.round_size for sampler in samplers))
    while True:
        normals, seed = rng.standard_normal((count, len(labels))), rng.integers(2**63)
        for sampler in samplers:
            sampler.extend(
                normals[:, [labels.index(label) for label in sampler.labels]], np.random.default_rng(seed)
            )
        logs = np.array([sampler.log_weights for sampler in samplers])
        if not np.isfinite(logs).any(1).all():
            return None
        if min(map(effective_share, logs)) < _HOPELESS_SHARE and logs.shape[1] > 4 * _FEWEST_KEPT:
            return None
        signs, drawn = np.array([1, -1])[: len(logs)], logs.shape[1]
        weights = special.softmax(logs, axis=1) * drawn
        value = float(signs @ (special.logsumexp(logs, axis=1) - math.log(drawn)))
        error, target = float((signs @ weights).std() / math.sqrt(drawn)), error_wanted(value)
        # A heavy tail can be chance among few draws, so it takes some more to give up.
        if max(pareto_k(row[None]) for row in weights) > _MAX_PARETO_K:
            if drawn >= min(most, _DRAWS_BEFORE_GIVING_UP):
                return None
            count = drawn
        elif error <= target or drawn >= most:
            return Estimate(value, error)
        else:
            count = min(math.ceil(drawn * np.clip(1.05 * (error / target) ** 2 - 1, 0.1, 1.5)), most - drawn)
