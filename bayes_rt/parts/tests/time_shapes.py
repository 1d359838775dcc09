"""Two ways in which log times depart from the HM's: they depend on the score, or are not normal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.polynomial.hermite_e import hermegauss

from ...backend.aliases import Graph
from ...backend.pytensor_ops import Derive
from ...data.patterns import starts
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, REAL, SAMPLED_AS, named, normal_effects, parameter
from .items import Items, add_dim
from .part import Assumption, Graphs, Part

_NODES, _WEIGHTS = (values[12:] for values in hermegauss(24))


@dataclass(frozen=True, eq=False)
class PooledPart(Part):
    """A part whose parameters are normal over the items, or lognormal, unless they get a prior."""

    items: Items

    @property
    def pools(self) -> dict[str, tuple[Prior, Prior]]:
        """By parameter, the default priors of NAME_mean and NAME_sd."""
        raise NotImplementedError

    @property
    def item_parameters(self) -> tuple[str, ...]:
        return tuple(self.pools)

    def defaults(self) -> dict[str, Any]:
        return {
            key: prior
            for name, (mean, sd) in self.pools.items()
            for key, prior in {f"{name}_mean": mean, f"{name}_sd": sd, name: None}.items()
        }

    def idle(self, priors: PriorTable) -> dict[str, str]:
        stated = [name for name in self.pools if name in priors]
        return {
            name + end: f"A prior for {name} replaces its pooling"
            for name in stated
            for end in ("_mean", "_sd")
        }

    def pooled(self, priors: PriorTable, name: str, dim: str, crude: Any, *, positive: bool = False) -> Graph:
        """A parameter's values, or their logs if it is positive. `crude` is as in `normal_effects`."""
        if name in priors:
            stated = parameter(
                priors, name, dim, POSITIVE if positive else REAL, variable_name=SAMPLED_AS[name]
            )
            return pt.log(stated) if positive else stated
        mean, sd = parameter(priors, f"{name}_mean"), parameter(priors, f"{name}_sd", None, POSITIVE)
        return normal_effects(SAMPLED_AS[name], mean, sd, dim, crude)


@dataclass(frozen=True, eq=False)
class ByScore(PooledPart):
    """A shift and a ratio of SDs for each score. What is pooled is their change from a score to the next.

    `adjacent` says whether the odds of the scores are products, as those of adjacent-category steps are.
    """

    adjacent: bool

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset(() if self.adjacent else {Assumption.ADJACENT_BY_SCORE})

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            "time_shift and log time_sd_ratio sum to 0 over an item's scores",
            "each step's change in them ~ Normal(time_shift_mean, time_shift_sd), and likewise the ratio",
        )

    @property
    def pools(self) -> dict[str, tuple[Prior, Prior]]:
        return {
            "time_shift": (Prior("Normal", mu=0, sigma=0.4), Prior("LogNormal", mu=-1.6, sigma=0.6)),
            "time_sd_ratio": (Prior("Normal", mu=0, sigma=0.25), Prior("LogNormal", mu=-2, sigma=0.5)),
        }

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        items, n_steps = self.items, self.items.free_steps
        if not items.free:
            return dict.fromkeys(self.pools, pt.zeros(0))
        crude = Derive(crude_changes, "float64", 2)(observed["responses"], observed["n_categories"])
        if items.known is not None:
            crude = crude[:, np.flatnonzero(np.repeat(items.is_free, items.n_categories - 1))]
        steps = items.steps_dim()
        labels = [
            f"{item}: {score}" for item, n in zip(items.free, n_steps, strict=True) for score in range(n + 1)
        ]
        dim = add_dim("item_score", labels)
        shift = self.pooled(priors, "time_shift", steps, (crude[0], crude[1]))
        ratio = self.pooled(priors, "time_sd_ratio", steps, (crude[2], crude[3]), positive=True)
        return {
            "time_shift": named("time_shift", _centred_sums(shift, n_steps), dim),
            "time_sd_ratio": named("time_sd_ratio", pt.exp(_centred_sums(ratio, n_steps)), dim),
        }


def _centred_sums(changes: Graph, n_steps: np.ndarray) -> pt.TensorVariable:
    """For each score, the sum of the changes up to it, less the mean of those sums in its item."""
    item, first = np.repeat(np.arange(len(n_steps)), n_steps + 1), starts(n_steps)
    score, step = np.arange(len(item)) - starts(n_steps + 1)[item], np.arange(n_steps.max())
    size = n_steps[item, None]
    weights = np.where(step < size, (step < score[:, None]) - (size - step) / (size + 1), 0.0)
    places = first[item, None] + np.minimum(step, size - 1)
    return (changes[pytensor.shared(places)] * pytensor.shared(weights)).sum(1)


def crude_changes(responses: np.ndarray, n_categories: np.ndarray) -> np.ndarray:
    """Rows: each step's change in mean log time and its precision, then those of the log SD."""
    both = (responses[..., 0] >= 0) & (responses[..., 1] > 0)
    first, log_times = starts(n_categories), np.log(responses[..., 1][both])
    cells = (first[:-1] + responses[..., 0].astype(np.int64))[both]
    count, total, squares = (np.bincount(cells, log_times**power, first[-1]) for power in range(3))
    mean = total / np.maximum(count, 1)
    # One imagined time, half a log unit off, keeps the precision finite.
    variance = (np.maximum(squares - count * mean**2, 0) + 0.25) / (count + 1)
    above = np.setdiff1d(np.arange(first[-1]), first)
    pairs = count[above] * count[above - 1] / np.maximum(count[above] + count[above - 1], 1)
    shift = mean[above] - mean[above - 1], 2 * pairs / (variance[above] + variance[above - 1])
    return np.stack([*shift, 0.5 * np.log(variance[above] / variance[above - 1]), 1.5 * pairs])


@dataclass(frozen=True, eq=False)
class Skewed(PooledPart):
    """Residuals of log time from the sinh-arcsinh family (Jones and Pewsey 2009), shaped by item."""

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset({Assumption.GAUSSIAN_TIMES})

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            "residual = sinh(time_tail * asinh(Normal(0, 1)) + time_skew), scaled to mean 0 and SD 1",
            "time_skew ~ Normal(time_skew_mean, time_skew_sd), and likewise log time_tail",
        )

    @property
    def pools(self) -> dict[str, tuple[Prior, Prior]]:
        return {
            "time_skew": (Prior("Normal", mu=0, sigma=0.4), Prior("LogNormal", mu=-1.6, sigma=0.5)),
            "time_tail": (Prior("Normal", mu=0, sigma=0.2), Prior("LogNormal", mu=-2.3, sigma=0.4)),
        }

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        if not self.items.free:
            return dict.fromkeys(self.pools, pt.zeros(0))
        dim, count = self.items.dim(), times_per_item(observed)[np.flatnonzero(self.items.is_free)]
        skew = self.pooled(priors, "time_skew", dim, (0 * count, 0.5 * count))
        tail = self.pooled(priors, "time_tail", dim, (0 * count, 0.3 * count), positive=True)
        return {
            "time_skew": named("time_skew", skew + 0, dim),
            "time_tail": named("time_tail", pt.exp(tail), dim),
        }


def _count_times(responses: np.ndarray) -> np.ndarray:
    return (responses[..., 1] > 0).sum(0)


def times_per_item(observed: Mapping[str, Any]) -> pt.TensorVariable:
    return Derive(_count_times, "float64", 1)(observed["responses"])


def bent_moments(skew: Graph, tail: Graph, exp: Callable[[Any], Any] = np.exp) -> tuple[Graph, Graph]:
    """The mean and SD of sinh(tail * asinh(Z) + skew), for arrays, or for graphs with `exp=pt.exp`."""
    rising, odds = exp(tail[..., None] * np.arcsinh(_NODES)), exp(skew)
    cosh, weights = 0.5 * (rising + 1 / rising), _WEIGHTS / _WEIGHTS.sum()
    sinh = 0.5 * (odds - 1 / odds)
    mean = sinh * (cosh * weights).sum(-1)
    square = (1 + 2 * sinh * sinh) * (cosh * cosh * weights).sum(-1) - (1 + sinh * sinh)
    return mean, (square - mean * mean) ** 0.5


def bend(normal: np.ndarray, skew: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """The residuals, with mean 0 and SD 1, that have the ranks of some standard normal values."""
    mean, sd = bent_moments(skew, tail)
    return (np.sinh(tail * np.arcsinh(normal) + skew) - mean) / sd


def unbend(residual: np.ndarray, skew: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """The inverse of `bend`."""
    mean, sd = bent_moments(skew, tail)
    return np.sinh((np.arcsinh(mean + sd * residual) - skew) / tail)
