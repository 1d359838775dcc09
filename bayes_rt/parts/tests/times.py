"""The time part of a test model, and Bi-HM's general factor under both scores and times."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backend.aliases import Graph
from ...data.patterns import starts
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, parameter
from .items import Items, constant
from .part import Assumption, Graphs, Part
from .populations import SPEED_SPREAD
from .time_shapes import ByScore, Skewed, bend

GENERAL_LOADINGS = {
    "general_score_loading": Prior("Normal", mu=0, sigma=1),
    "general_time_loading": Prior("Normal", mu=0, sigma=0.3),
}


@dataclass(frozen=True, eq=False)
class Times(Part):
    """Log times about the item's intensity, less the person's speed; censored at the item's limit.

    They are normal and the same for all scores, unless `by_score` or `skewed` says otherwise. With
    `hides_scores`, a time-out is recorded as a score of 0 whatever score would have come.
    """

    items: Items
    loadings: bool
    hides_scores: bool = False
    by_score: ByScore | None = None
    skewed: Skewed | None = None

    @property
    def _shapes(self) -> list[ByScore | Skewed]:
        return [shape for shape in (self.by_score, self.skewed) if shape is not None]

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset({Assumption.NO_TIMES}).union(*(shape.breaks for shape in self._shapes))

    @property
    def equations(self) -> tuple[str, ...]:
        mean = f"time_intensity{' + time_shift[score]' * bool(self.by_score)}"
        sd = f"time_sd{' * time_sd_ratio[score]' * bool(self.by_score)}"
        noise = f"{sd} * residual" if self.skewed else f"Normal(0, {sd})"
        return (
            f"log time = {mean} - {'speed_loading * ' * self.loadings}speed + {noise}",
            *(line for shape in self._shapes for line in shape.equations),
            *("a time-out is scored 0, and hides the score that would have come",) * self.hides_scores,
        )

    @property
    def item_parameters(self) -> tuple[str, ...]:
        """What it adds to an item table."""
        shapes = (name for shape in self._shapes for name in shape.item_parameters)
        return ("time_intensity", "time_sd", *("speed_loading",) * self.loadings, *shapes)

    def defaults(self) -> dict[str, Any]:
        if not self.items.free:
            return {}
        priors = {"time_sd": Prior("LogNormal", mu=-0.7, sigma=0.6)}
        priors |= {"speed_loading": SPEED_SPREAD} if self.loadings else {}
        return priors | {name: prior for shape in self._shapes for name, prior in shape.defaults().items()}

    def idle(self, priors: PriorTable) -> dict[str, str]:
        return {name: reason for shape in self._shapes for name, reason in shape.idle(priors).items()}

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        free = {"time_sd": self.items.parameter(priors, "time_sd", POSITIVE)}
        if self.loadings:
            free["speed_loading"] = self.items.parameter(priors, "speed_loading", POSITIVE, knee=0.12)
        for shape in self._shapes:
            free |= shape.variables(priors, observed)
        return {"speed_loading": constant(1, len(self.items.labels))} | self.items.with_known(free)

    def given_scores(self, p: Mapping[str, np.ndarray], scores: np.ndarray) -> dict[str, np.ndarray]:
        """The parameters, with an intensity and an SD for each of these scores; a missing one counts as 0."""
        if self.by_score is None:
            return dict(p)
        cells = starts(self.items.n_categories)[:-1] + np.maximum(scores, 0)
        intensity = p["time_intensity"] + p["time_shift"][cells]
        return {**p, "time_intensity": intensity, "time_sd": p["time_sd"] * p["time_sd_ratio"][cells]}

    def draw(
        self,
        p: Mapping[str, np.ndarray],
        persons: Mapping[str, np.ndarray],
        scores: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """A log time for each score, as if there were no limit."""
        p, noise = self.given_scores(p, scores), rng.standard_normal(scores.shape)
        if self.skewed:
            noise = bend(noise, p["time_skew"], p["time_tail"])
        return (
            mean_log_time(p, {name: values[:, None] for name, values in persons.items()})
            + p["time_sd"] * noise
        )

    def recorded(
        self, scores: np.ndarray, log_times: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores and times as a test with these limits records them. NaN stands for no time."""
        # Very wide priors can ask for times beyond what a float holds.
        times = np.minimum(np.exp(np.clip(log_times, -700, 700)), limits)
        return np.where((times >= limits) & self.hides_scores, np.minimum(scores, 0), scores), times


def mean_log_time(p: Mapping[str, np.ndarray], persons: Mapping[str, np.ndarray]) -> np.ndarray:
    """The expected log time, for arrays or graphs that broadcast against the items."""
    mean = p["time_intensity"] - p["speed_loading"] * persons["speed"]
    return mean + p["general_time_loading"] * persons["general"] if "general" in persons else mean


@dataclass(frozen=True, eq=False)
class GeneralLoadings(Part):
    """The loadings of scores and times on the general factor: each item's own, or `equal` for all."""

    items: Items
    equal: bool
    item_parameters = tuple(GENERAL_LOADINGS)

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            "each logit gains general_score_loading * general",
            "each log time gains general_time_loading * general",
        )

    def defaults(self) -> dict[str, Any]:
        return GENERAL_LOADINGS if self.items.free else {}

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        def loading(name: str) -> Graph:
            if self.equal and name in priors:
                return constant(1, len(self.items.free)) * parameter(priors, name)
            return self.items.parameter(priors, name)

        return self.items.with_known({name: loading(name) for name in GENERAL_LOADINGS})
