"""Coordinates in which a posterior that is skewed about its mode is nearer normal."""

from dataclasses import dataclass

import numpy as np

from ...backend.graph_density import recorded
from ...backend.interpreter import Instruction as Do
from ...backend.tape import Tape
from .geometry import Mode
from .posterior import LogDensity

# In SDs of the mode's Gaussian: where the skew is measured, and the width over which the map bends.
_PROBE, _BEND = 1.5, 2.0
_MOST_SKEW = 0.9


@dataclass(frozen=True, eq=False)
class Skew:
    """The map x = u + skew (sqrt(width^2 + (u - mode)^2) - width), with slopes of 1 -+ skew far out."""

    mode: np.ndarray
    width: np.ndarray
    skew: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Skew":
        return cls(np.zeros(size), np.ones(size), np.zeros(size))

    @classmethod
    def of(cls, posterior: LogDensity, mode: Mode) -> "Skew":
        """Each coordinate's, from how far the density falls on its two sides while the others follow it."""
        centre, scale = mode.gaussian.centre, mode.gaussian.scale
        sd = np.linalg.norm(scale, axis=1)
        ways = _PROBE * (scale / sd[:, None]) @ scale.T
        falls = (mode.log_density - posterior.at(centre + side * ways)[0] for side in (1, -1))
        above, below = (np.sqrt(2 * np.clip(fall, 0.05, 30)) for fall in falls)
        skew = (below - above) / (np.hypot(above, _BEND) + np.hypot(below, _BEND) - 2 * _BEND)
        return cls(centre, _BEND * sd, np.clip(skew, -_MOST_SKEW, _MOST_SKEW))

    def to_posterior(self, u: np.ndarray) -> np.ndarray:
        return u + self.skew * (np.hypot(u - self.mode, self.width) - self.width)

    def from_posterior(self, x: np.ndarray) -> np.ndarray:
        shifted, spare = x - self.mode + self.skew * self.width, 1 - self.skew**2
        return self.mode + (shifted - self.skew * np.sqrt(shifted**2 + spare * self.width**2)) / spare

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return np.log1p(self.skew * (u - self.mode) / np.hypot(u - self.mode, self.width)).sum(-1)

    def density(self, posterior: LogDensity) -> LogDensity:
        """That of u."""
        tape = Tape(posterior.size)
        away = (tape.parameters - self.mode) / self.width
        root = tape.apply(Do.SQRT, away * away + 1.0)
        point = tape.parameters + (root - 1.0) * (self.skew * self.width)
        slopes = tape.apply(Do.LOG, away / root * self.skew + 1.0)
        value = tape.call(posterior.address, point, posterior.table)
        return LogDensity(
            posterior.size, recorded(tape, tape.add_at(value, np.zeros(posterior.size, int), slopes))
        )
