"""Rapid guessing in a test (Wang and Xu 2015; Ulitzsch, von Davier and Pohl 2020)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.special import comb, expit

from ...backend.aliases import Graph
from ...data.patterns import starts
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, PROBABILITY, SAMPLED_AS, log_unit_shift, named, normal_effects, parameter
from .part import Assumption, Graphs
from .time_shapes import PooledPart, times_per_item

# The guesses' median as a share of a typical item's. Without this bound they take over any skew in the times.
_SLOWEST_GUESSES = 0.6


@dataclass(frozen=True, eq=False)
class RapidGuessing(PooledPart):
    """Each response is engaged, and follows the other parts, or is a guess that tells nothing of ability.

    Engagement belongs to the occasion more than to the item, so fixed items have a free one too.
    """

    time_unit: str | None
    loadings: bool

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset({Assumption.ONE_STATE})

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            "logit P(engaged) = engagement + engagement_speed * speed; the lines above hold if engaged",
            "a guess: log time ~ Normal(guess_Intercept, guess_sigma), each step passed with guess_correct",
            "engagement ~ Normal(engagement_mean, engagement_sd)",
        )

    @property
    def pools(self) -> dict[str, tuple[Prior, Prior]]:
        return {"engagement": (Prior("Normal", mu=4, sigma=2), Prior("LogNormal", mu=-0.6, sigma=0.5))}

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {
            "engagement_speed": Prior("Normal", mu=0, sigma=1.5 if self.loadings else 5),
            "guess_Intercept": Prior("Normal", mu=1 + log_unit_shift(self.time_unit), sigma=1.5),
            "guess_sigma": Prior("LogNormal", mu=-0.5, sigma=0.4),
            "guess_correct": Prior("Beta", alpha=2, beta=5),
        }

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        intensity = observed["time_intensity"]
        bound = pt.minimum(intensity.min(), intensity.mean() + math.log(_SLOWEST_GUESSES))
        scalars = {
            "engagement_speed": parameter(priors, "engagement_speed", unit=1 if self.loadings else 3),
            "guess_Intercept": parameter(priors, "guess_Intercept", below=bound),
            "guess_sigma": parameter(priors, "guess_sigma", None, POSITIVE),
            "guess_correct": parameter(priors, "guess_correct", None, PROBABILITY),
        }
        return {"engagement": _engagement(priors, observed)} | {name: v[None] for name, v in scalars.items()}

    def log_probabilities(self, correct: Graph) -> pt.TensorVariable:
        """The graph of each score's log probability in a guess."""
        sizes = self.items.n_categories
        top = np.repeat(sizes - 1, sizes)
        score = np.arange(len(top)) - np.repeat(starts(sizes)[:-1], sizes)
        ways, right, wrong = (
            pytensor.shared(1.0 * v) for v in (np.log(comb(top, score)), score, top - score)
        )
        return ways + right * pt.log(correct[0]) + wrong * pt.log1p(-correct[0])

    def draw(
        self,
        p: Mapping[str, np.ndarray],
        speed: np.ndarray,
        scores: np.ndarray,
        log_times: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Engaged scores and log times, with guesses in the place of some."""
        engaged = rng.random(scores.shape) < expit(p["engagement"] + p["engagement_speed"] * speed[:, None])
        guessed = rng.binomial(self.items.n_categories - 1, p["guess_correct"], scores.shape).astype(np.int8)
        hasty = rng.normal(p["guess_Intercept"], p["guess_sigma"], scores.shape)
        return np.where(engaged | (scores < 0), scores, guessed), np.where(engaged, log_times, hasty)


def _engagement(priors: PriorTable, observed: Mapping[str, Any]) -> pt.TensorVariable:
    """Deviations from the mean are sampled, since with few guesses the data say little of a single item."""
    if "engagement" in priors:
        return parameter(priors, "engagement", "item")
    mean, sd = parameter(priors, "engagement_mean"), parameter(priors, "engagement_sd", None, POSITIVE)
    count = times_per_item(observed)
    deviations = normal_effects(SAMPLED_AS["engagement"], 0.0, sd, "item", (0 * count, 0.015 * count))
    return named("engagement", mean + deviations, "item")
