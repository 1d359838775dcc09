"""The persons' side of a test model: factors, groups, covariates and what fixes the scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data import Covariates
from ...priors import Prior, PriorTable
from ..variables import CORRELATION, POSITIVE, REAL, Domain, parameter
from .items import add_dim, constant
from .observed import Observed
from .part import Assumption, Graphs, Part

SPEED_SPREAD = Prior("LogNormal", mu=-1.3, sigma=0.7)


@dataclass(frozen=True, eq=False)
class Population(Part):
    """Normal abilities. The first group fixes the scale's unit and origin, unless the items do."""

    groups: tuple[str, ...]
    covariates: Covariates | None
    free_unit: bool
    free_origin: bool

    @property
    def factors(self) -> tuple[str, ...]:
        return ("ability",)

    def factor_of(self, column: int) -> str:
        """The ability that a column of scores measures."""
        return "ability"

    @property
    def integrable(self) -> bool:
        return True

    @property
    def general(self) -> bool:
        return "general" in self.factors

    @property
    def equations(self) -> tuple[str, ...]:
        mean = "ability_mean" if len(self.groups) > 1 or self.free_origin else "0"
        sd = "ability_sd" if len(self.groups) > 1 or self.free_unit else "1"
        return (f"ability ~ Normal({mean}{' + covariates @ ability_effect' * bool(self.covariates)}, {sd})",)

    def defaults(self) -> dict[str, Any]:
        grouped = len(self.groups) > 1
        return {
            **({"ability_mean": Prior("Normal", mu=0, sigma=1.5)} if grouped or self.free_origin else {}),
            **({"ability_sd": Prior("LogNormal", mu=0, sigma=0.6)} if grouped or self.free_unit else {}),
            **self._effect_prior("ability_effect", 1.0),
        }

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        return {
            "ability_mean": self._by_group(priors, "ability_mean", None if self.free_origin else 0),
            "ability_sd": self._by_group(priors, "ability_sd", None if self.free_unit else 1, POSITIVE),
            **self._effects(priors, "ability_effect"),
        }

    def draw(
        self, observed: Observed, p: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Persons from the population, by factor."""
        return self._persons(observed, p, rng.standard_normal((3, len(observed.groups))))

    def _persons(
        self, observed: Observed, p: Mapping[str, np.ndarray], z: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"ability": prior_means(observed, p, "ability") + p["ability_sd"][observed.groups] * z[0]}

    def _by_group(self, priors: PriorTable, name: str, first: float | None, domain: Domain = REAL) -> Graph:
        """A value for each group. The first group's is `first`, or free like the others if that is None."""
        if len(self.groups) < 2:
            return parameter(priors, name, None, domain)[None] if first is None else constant(first, 1)
        dim = add_dim("group", self.groups) if first is None else add_dim("other_group", self.groups[1:])
        free = parameter(priors, name, dim, domain)
        return free if first is None else pt.concatenate([constant(first, 1), free])

    def _effect_prior(self, name: str, sd: float) -> dict[str, Prior]:
        """An effect is per unit of its covariate, and its default prior per SD."""
        if self.covariates is None:
            return {}
        sds = sd / self._covariate_units()
        return {name: Prior("Normal", mu=0, sigma=sds if np.ptp(sds) else sds[0])}

    def _effects(self, priors: PriorTable, name: str) -> Graphs:
        if self.covariates is None:
            return {}
        return {name: parameter(priors, name, self._covariate_dim(), unit=1 / self._covariate_units())}

    def _covariate_units(self) -> np.ndarray:
        assert self.covariates is not None
        return self.covariates.unit

    def _covariate_dim(self) -> str:
        assert self.covariates is not None
        return add_dim("covariate", self.covariates.names)


@dataclass(frozen=True, eq=False)
class TimedPopulation(Population):
    """Ability and speed: correlated, or with `bifactor` independent of each other and of a general factor.

    Speed is in log time units, unless the items have `loadings` on it.
    """

    loadings: bool
    bifactor: bool
    timed_anchors: bool = False  # whether fixed items set the scale of speed

    @property
    def factors(self) -> tuple[str, ...]:
        return ("ability", "speed", *("general",) * self.bifactor)

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset({Assumption.NO_GENERAL_FACTOR} if self.bifactor else ())

    @property
    def equations(self) -> tuple[str, ...]:
        mean = "speed_mean" if len(self.groups) > 1 or self.timed_anchors else "0"
        speed = f"speed ~ Normal({mean}{' + covariates @ speed_effect' * bool(self.covariates)}, "
        speed += "speed_sd)" if self._free_speed_sd else "1)"
        general = "general ~ Normal(0, 1), and the three are independent"
        return (
            *super().equations,
            speed,
            general if self.bifactor else "corr(ability, speed) = ability_speed_corr",
        )

    @property
    def _free_speed_sd(self) -> bool:
        return self.timed_anchors or not self.loadings

    def defaults(self) -> dict[str, Any]:
        spread = 1 if self.loadings else 0.5
        sd = Prior("LogNormal", mu=0, sigma=0.6) if self.loadings else SPEED_SPREAD
        free_mean = len(self.groups) > 1 or self.timed_anchors
        return super().defaults() | {
            **({"speed_sd": sd} if self._free_speed_sd else {}),
            **({"speed_mean": Prior("Normal", mu=0, sigma=spread)} if free_mean else {}),
            **self._effect_prior("speed_effect", spread),
            **({} if self.bifactor else {"ability_speed_corr": Prior("LKJ", eta=2)}),
        }

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        parameters = super().variables(priors, observed)
        free = self._free_speed_sd
        parameters["speed_sd"] = (
            parameter(priors, "speed_sd", None, POSITIVE)[None] if free else constant(1, 1)
        )
        parameters["speed_mean"] = self._by_group(priors, "speed_mean", None if self.timed_anchors else 0)
        parameters |= self._effects(priors, "speed_effect")
        if not self.bifactor:
            parameters["ability_speed_corr"] = parameter(priors, "ability_speed_corr", None, CORRELATION)[
                None
            ]
        return parameters

    def _persons(
        self, observed: Observed, p: Mapping[str, np.ndarray], z: np.ndarray
    ) -> dict[str, np.ndarray]:
        rho = 0.0 if self.bifactor else p["ability_speed_corr"][0]
        speed = prior_means(observed, p, "speed") + p["speed_sd"] * (
            rho * z[0] + math.sqrt(1 - rho**2) * z[1]
        )
        return (
            super()._persons(observed, p, z) | {"speed": speed} | ({"general": z[2]} if self.bifactor else {})
        )


def prior_means(observed: Observed, p: Mapping[str, Graph], factor: str) -> Graph:
    """Each person's prior mean of ability or speed, for arrays or graphs."""
    means, effects = p[f"{factor}_mean"][observed.groups], p.get(f"{factor}_effect")
    return means if effects is None else means + (observed.covariates * effects).sum(-1)
