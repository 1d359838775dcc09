"""The chance of success as a smooth, rising function of the size, with its uncertainty.

The probit of the chance is z + slope ((n / size)^bend - 1) / bend, where z is that of the wanted power. So
`size` is the size needed. A bend of 0.5 is the power curve of a z test, and a negative one levels off
below 1. The posterior of the three is summed on a grid. The priors of log size and log slope are flat, but
the first falls off beyond the sizes tried; the bend's is Normal(0.25, 0.5).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...measurement.summaries import DEFAULT_PROB, interval_ends

_BENDS = np.linspace(-1, 1, 9)
_SLOPES = (0.002, 200.0)
# The size needed is sought this many times below and above the sizes tried.
_BELOW, _ABOVE = 10, 300
# Even the plainest case fails now and then, and one such simulation must not bend the curve.
_LAPSE = 0.002
_N_NODES, _N_DRAWS = (90, 40), 2000


def _chances(
    sizes: np.ndarray, power: float, needed: np.ndarray, slope: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    """With the sizes on a last axis."""
    rise = slope[..., None] * special.boxcox(sizes / needed[..., None], bend[..., None])
    return special.ndtr(special.ndtri(power) + rise)


@dataclass(frozen=True, eq=False)
class PowerCurve:
    """Posterior draws of the curve."""

    power: float
    needed: np.ndarray
    slope: np.ndarray
    bend: np.ndarray

    @classmethod
    def fitted(
        cls, sizes: Sequence[float], successes: Sequence[int], counts: Sequence[int], power: float
    ) -> "PowerCurve":
        at, hits, totals = (np.asarray(values, float) for values in (sizes, successes, counts))
        limits = np.log([[at.min() / _BELOW, at.max() * _ABOVE], _SLOPES])
        bounds, rng = limits, np.random.default_rng(0)
        # Each pass puts a finer grid where the last one found the mass.
        for _ in range(3):
            axes = [
                np.linspace(low, high, count) for (low, high), count in zip(bounds, _N_NODES, strict=True)
            ]
            *logs, bend = (grid.ravel() for grid in np.meshgrid(*axes, _BENDS))
            chances = _LAPSE + (1 - 2 * _LAPSE) * _chances(at, power, np.exp(logs[0]), np.exp(logs[1]), bend)
            log_prior = -2 * (bend - 0.25) ** 2 - np.maximum(logs[0] - np.log(at.max()), 0)
            weights = special.softmax(
                log_prior + np.log(chances) @ hits + np.log1p(-chances) @ (totals - hits)
            )
            chosen = rng.choice(len(weights), _N_DRAWS, p=weights)
            cells = np.array([[axis[1] - axis[0]] for axis in axes])
            drawn = np.array(logs)[:, chosen] + cells * rng.uniform(-0.5, 0.5, (2, _N_DRAWS))
            ends = np.column_stack([drawn.min(1), drawn.max(1)]) + 2 * cells * [-1, 1]
            bounds = ends.clip(limits[:, :1], limits[:, 1:])
        return cls(power, np.exp(drawn[0]), np.exp(drawn[1]), bend[chosen])

    def size(self) -> np.ndarray:
        """The size needed: its median, and the ends of its interval."""
        return np.quantile(self.needed, [0.5, *interval_ends(DEFAULT_PROB)])

    def at(self, sizes: Sequence[float] | np.ndarray) -> np.ndarray:
        """Rows of the chance at these sizes and of the ends of its interval."""
        chances = _chances(np.asarray(sizes, float), self.power, self.needed, self.slope, self.bend)
        return np.quantile(chances, [0.5, *interval_ends(DEFAULT_PROB)], axis=0)
