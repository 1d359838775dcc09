"""Outcome families: what one trial's outcome is, given its linear predictor."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from ...backend.aliases import Graph
from ...data import SECONDS_PER_UNIT
from ...priors import Prior
from ..variables import log_unit_shift

# "location" is the linear predictor; the other keys are the family's `parameters`. Values broadcast.
type Parameters = Mapping[str, Any]


class Functions(NamedTuple):
    """What a density is written in, so that one text serves arrays and graphs."""

    log: Callable[..., Any]
    exp: Callable[..., Any]
    where: Callable[..., Any]
    softplus: Callable[..., Any]
    logaddexp: Callable[..., Any]
    log_ndtr: Callable[..., Any]


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log_ndtr(z: Graph) -> Graph:
    return pm.logcdf(pm.Normal.dist(), z)


NUMPY = Functions(np.log, np.exp, np.where, _softplus, np.logaddexp, special.log_ndtr)
PYTENSOR = Functions(pt.log, pt.exp, pt.where, pt.softplus, pt.logaddexp, _log_ndtr)


class Scale(NamedTuple):
    """The sizes to expect in a linear predictor, from which its default priors are made."""

    centre: float
    spread: float  # of the intercept about the centre
    slope: float
    sd: float  # of group effects


class OutcomeFamily(Protocol):
    """The distribution of an outcome."""

    @property
    def name(self) -> str: ...

    @property
    def parameters(self) -> tuple[str, ...]:
        """The positive parameters that it has beside its linear predictor."""

    @property
    def distribution(self) -> str:
        """As a report states it, on the scale of the predictor."""

    @property
    def is_time(self) -> bool: ...

    @property
    def is_binary(self) -> bool: ...

    @property
    def unit_of_predictor(self) -> str: ...

    def scale(self, time_unit: str | None) -> Scale: ...

    def default_priors(self, time_unit: str | None) -> dict[str, Prior]:
        """Those of `parameters`."""

    def log_density(self, y: Any, p: Parameters, limit: Any = math.inf, f: Functions = NUMPY) -> Any:
        """Where `y` has reached `limit`, the log probability of doing so."""

    def draw(self, p: Parameters, rng: np.random.Generator) -> np.ndarray: ...

    def mean(self, p: Parameters) -> np.ndarray: ...

    def median(self, p: Parameters) -> np.ndarray: ...

    def cdf(self, y: Any, p: Parameters) -> np.ndarray: ...

    def hints(self, y: np.ndarray) -> np.ndarray:
        """What each outcome alone suggests for its linear predictor, from which the sampler starts."""

    def information(self, y: np.ndarray, residual_variance: Callable[[np.ndarray], float]) -> float:
        """Roughly the precision with which one of these outcomes tells its linear predictor.

        `residual_variance` gives what least squares on all coefficients and effects leaves of any values.
        """


@dataclass(frozen=True)
class Gaussian:
    """An outcome that is normal as it is, or whose log is after a shift has been taken off."""

    name: str
    is_time: bool
    parameters: tuple[str, ...]
    is_binary, distribution = False, "Normal(location, sigma)"

    @property
    def unit_of_predictor(self) -> str:
        return "log time" if self.is_time else "outcome"

    def scale(self, time_unit: str | None) -> Scale:
        if self.is_time:
            # A median of 600 ms, of which a shift takes 200.
            centre = -0.9 if "shift" in self.parameters else -0.5
            return Scale(round(log_unit_shift(time_unit) + centre, 1), 1.2, 0.3, 0.4)
        size = 5.0 if time_unit is None else 0.25 / SECONDS_PER_UNIT[time_unit]
        return Scale(0.0 if time_unit is None else 5 * size, 2 * size, size, size)

    def default_priors(self, time_unit: str | None) -> dict[str, Prior]:
        priors = {"sigma": Prior("HalfNormal", sigma=2 * self.scale(time_unit).sd)}
        if "shift" in self.parameters:
            priors["shift"] = Prior("HalfNormal", sigma=0.3 / SECONDS_PER_UNIT[str(time_unit)])
        return priors

    def linear(self, y: Graph, p: Parameters, f: Functions = NUMPY) -> Graph:
        """The outcome on the scale of its predictor. A time below the shift lies far out in the tail."""
        if not self.is_time:
            return y
        rest = y - p.get("shift", 0.0)
        return f.where(rest > 0, f.log(f.where(rest > 0, rest, 1.0)), -1e15)

    def log_density(self, y: Any, p: Parameters, limit: Any = math.inf, f: Functions = NUMPY) -> Graph:
        linear = self.linear(y, p, f)
        z = (linear - p["location"]) / p["sigma"]
        density = -0.5 * (z**2 + math.log(2 * math.pi)) - f.log(p["sigma"]) - (linear if self.is_time else 0)
        if isinstance(limit, float) and limit == math.inf:
            return density
        return f.where(y >= limit, f.log_ndtr(-z), density)

    def _outcome(self, linear: np.ndarray, p: Parameters) -> np.ndarray:
        return p.get("shift", 0.0) + np.exp(np.clip(linear, -700, 700)) if self.is_time else linear

    def draw(self, p: Parameters, rng: np.random.Generator) -> np.ndarray:
        return self._outcome(p["location"] + p["sigma"] * rng.standard_normal(len(p["location"])), p)

    def mean(self, p: Parameters) -> np.ndarray:
        return self._outcome(p["location"] + (p["sigma"] ** 2 / 2 if self.is_time else 0), p)

    def median(self, p: Parameters) -> np.ndarray:
        return self._outcome(p["location"], p)

    def cdf(self, y: np.ndarray, p: Parameters) -> np.ndarray:
        return special.ndtr((self.linear(y, p) - p["location"]) / p["sigma"])

    def hints(self, y: np.ndarray) -> np.ndarray:
        return self.linear(y, {"shift": 0.7 * y.min() if "shift" in self.parameters else 0.0})

    def information(self, y: np.ndarray, residual_variance: Callable[[np.ndarray], float]) -> float:
        return 1 / residual_variance(self.hints(y))


@dataclass(frozen=True)
class Bernoulli:
    """An outcome of 0 or 1, whose log odds are the predictor."""

    name, parameters, is_time, is_binary, unit_of_predictor = "bernoulli", (), False, True, "log odds"
    distribution = "Bernoulli(logistic(location))"

    def scale(self, time_unit: str | None) -> Scale:
        return Scale(0.0, 2.0, 1.5, 1.0)

    def default_priors(self, time_unit: str | None) -> dict[str, Prior]:
        return {}

    def log_density(self, y: Any, p: Parameters, limit: Any = math.inf, f: Functions = NUMPY) -> Graph:
        return -f.softplus((1 - 2 * y) * p["location"])

    def draw(self, p: Parameters, rng: np.random.Generator) -> np.ndarray:
        return (rng.logistic(size=len(p["location"])) < p["location"]).astype(float)

    def mean(self, p: Parameters) -> np.ndarray:
        return special.expit(p["location"])

    def median(self, p: Parameters) -> np.ndarray:
        return 1.0 * (p["location"] > 0)

    def cdf(self, y: Any, p: Parameters) -> np.ndarray:
        return np.where(y < 1, (y >= 0) * special.expit(-p["location"]), 1.0)

    def hints(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y))

    def information(self, y: np.ndarray, residual_variance: Callable[[np.ndarray], float]) -> float:
        return 0.8 * y.var() + 0.005


BERNOULLI = Bernoulli()
LOGNORMAL = Gaussian("lognormal", True, ("sigma",))
FAMILIES: dict[str, OutcomeFamily] = {
    family.name: family
    for family in (
        LOGNORMAL,
        Gaussian("shifted_lognormal", True, ("sigma", "shift")),
        Gaussian("normal", False, ("sigma",)),
        BERNOULLI,
    )
}
