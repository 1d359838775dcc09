"""Chains for a posterior that is nearly normal once whitened, where a third of an orbit gives a new draw.

NUTS would go on to the far side, and back as well as forth, at two to four times the gradients.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri
from tqdm import tqdm

from ...backend import orbit_chain
from .chains import Chains, in_threads
from .geometry import Gaussian, fit_gaussian
from .posterior import LogDensity
from .skew import Skew

# A quarter of an orbit gives an independent draw. A little more makes up for rejected ones, and much more
# would leave the squares of the draws, and so R-hat, slow to mix.
_SHORTEST, _LONGEST = 1.6, 2.55
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP = 0.65, 0.1, 1.5
_ACCEPTANCE, WARM_UP = 0.88, 50
# The shares of the warm-up after which the step is set anew. The second also gives a new Gaussian.
_ROUNDS = (0.2, 0.55, 0.25)


@dataclass(frozen=True, eq=False)
class Orbits:
    """A posterior in the coordinates of its `skew`, their Gaussian, and the mean length of a step."""

    density: LogDensity
    skew: Skew
    gaussian: Gaussian
    step: float = _FIRST_STEP
    # Whether trajectories go up to twice as far, for directions that are wider than normal.
    long: bool = False

    def _chains(
        self, starts: np.ndarray, draws: int, rng: np.random.Generator, cores: int, bar: tqdm | None
    ) -> Chains:
        """From and to the coordinates of the skew."""
        affine, rounded = self.gaussian.in_single_precision()
        density = self.density
        orbit_chain.run_transitions.from_python  # noqa: B018  (loads it, before threads would race to)

        def run(
            chain: int, own: np.random.Generator, signals: np.ndarray
        ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            angles = own.uniform(_SHORTEST, (1 + self.long) * _LONGEST, draws)
            steps = np.maximum(np.floor(angles / self.step + own.random(draws)), 1)
            start = rounded.to_standard(starts[chain])
            z, statistics = orbit_chain.run_chain(
                density.address, density.table, affine, start, angles, steps, own, signals
            )
            return rounded.to_posterior(z), statistics

        return in_threads(run, len(starts), draws, rng, cores, bar)

    def _fitted_to(self, rows: np.ndarray) -> "Orbits":
        weight = max(5, self.density.size)
        return replace(self, gaussian=fit_gaussian(rows, self.density.at(rows)[1], self.gaussian, weight))

    def lengthened(self, draws: np.ndarray) -> "Orbits":
        """With long trajectories, about the Gaussian of many draws of the posterior."""
        return replace(self._fitted_to(self.skew.from_posterior(draws)), long=True)

    def tuned(
        self, starts: np.ndarray, warm_up: int, rng: np.random.Generator, cores: int, bar: tqdm | None
    ) -> tuple["Orbits", np.ndarray]:
        """With a better Gaussian and a step for the wanted acceptance; and where the chains stand."""
        orbits, points = self, self.skew.from_posterior(starts)
        for share, draws in zip(_ROUNDS, np.diff(np.round(np.cumsum([0, *_ROUNDS]) * warm_up)), strict=True):
            chains = orbits._chains(points, int(draws), rng, cores, bar)
            points, acceptance = chains.points[:, -1], chains.statistics["acceptance_rate"].mean()
            # The energy's error is normal, with an SD that the acceptance tells and that grows as step^2.
            growth = math.sqrt(ndtri(_ACCEPTANCE / 2) / ndtri(np.clip(acceptance, 0.2, 0.98) / 2))
            # A few draws seldom show the tails that need short steps, so a step grows with caution.
            growth **= 1 if growth < 1 else 0.5
            orbits = replace(orbits, step=float(np.clip(orbits.step * growth, _SHORTEST_STEP, _LONGEST_STEP)))
            if share == max(_ROUNDS) and not self.long:
                orbits = orbits._fitted_to(chains.rows)
        return orbits, self.skew.to_posterior(points)

    def draw(
        self, starts: np.ndarray, draws: int, rng: np.random.Generator, cores: int, bar: tqdm | None
    ) -> Chains:
        chains = self._chains(self.skew.from_posterior(starts), draws, rng, cores, bar)
        chains.statistics["lp"] -= self.skew.log_jacobian(chains.points)
        return replace(chains, points=self.skew.to_posterior(chains.points))
