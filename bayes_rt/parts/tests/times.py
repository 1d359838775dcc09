"""The time part of a test model, and Bi-HM's general factor under both scores and times."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...priors import Prior, PriorTable
from ..variables import POSITIVE, parameter
from .items import Items, constant
from .part import Assumption, Graphs, Part
from .populations import SPEED_SPREAD

GENERAL_LOADINGS = {
    "general_score_loading": Prior("Normal", mu=0, sigma=1),
    "general_time_loading": Prior("Normal", mu=0, sigma=0.3),
}


@dataclass(frozen=True, eq=False)
class LognormalTimes(Part):
    """Normal log times about the item's intensity, less the person's speed; censored at the item's limit."""

    items: Items
    loadings: bool

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset({Assumption.NO_TIMES})

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            f"log time = time_intensity - {'speed_loading * ' * self.loadings}speed + Normal(0, time_sd)",
        )

    @property
    def item_parameters(self) -> tuple[str, ...]:
        """What it adds to an item table."""
        return ("time_intensity", "time_sd", *("speed_loading",) * self.loadings)

    def defaults(self) -> dict[str, Any]:
        priors = {"time_sd": Prior("LogNormal", mu=-0.7, sigma=0.6)}
        return priors | ({"speed_loading": SPEED_SPREAD} if self.loadings else {}) if self.items.free else {}

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        free = {"time_sd": self.items.parameter(priors, "time_sd", POSITIVE)}
        if self.loadings:
            free["speed_loading"] = self.items.parameter(priors, "speed_loading", POSITIVE, knee=0.12)
        return {"speed_loading": constant(1, len(self.items.labels))} | self.items.with_known(free)

    def draw(
        self,
        p: Mapping[str, np.ndarray],
        persons: Mapping[str, np.ndarray],
        scores: np.ndarray,
        limits: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores as they are recorded, and a time for each cell."""
        noise = p["time_sd"] * rng.standard_normal(scores.shape)
        log_times = mean_log_time(p, {name: values[:, None] for name, values in persons.items()}) + noise
        # Very wide priors can ask for times beyond what a float holds.
        return scores, np.minimum(np.exp(np.clip(log_times, -700, 700)), limits)


def mean_log_time(p: Mapping[str, Any], persons: Mapping[str, Any]) -> Any:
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
        def loading(name: str) -> Any:
            if self.equal and name in priors:
                return constant(1, len(self.items.free)) * parameter(priors, name)
            return self.items.parameter(priors, name)

        return self.items.with_known({name: loading(name) for name in GENERAL_LOADINGS})
