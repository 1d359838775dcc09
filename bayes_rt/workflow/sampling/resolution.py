"""How fine a grid a posterior's integrals need, judged by what a change does to its log density."""

import numpy as np

from ...models.record import spaced
from .geometry import Mode
from .posterior import Posterior

_PROBES = 12
# The most by which a finer grid may move the log densities of some draws against each other.
_TOLERANCE = 0.02
# The most by which a coarser one may move any.
_COARSE_TOLERANCE = 0.004
_MANY_BYTES = 250_000


def _with_nodes_times(posterior: Posterior, factor: float) -> Posterior:
    name = str(posterior.compiled.recipe.resolution)
    resolution = posterior.data.get(name, posterior.compiled.model[name].get_value())
    return posterior.with_data({name: factor * resolution})


def probes(posterior: Posterior, mode: Mode, rng: np.random.Generator) -> np.ndarray | None:
    """Points about the mode at which to judge the grid before any draw, if drawing is costly."""
    if posterior.compiled.recipe.resolution is None or posterior.bytes_read < _MANY_BYTES:
        return None
    points = mode.gaussian.to_posterior(1.1 * rng.standard_normal((2 * _PROBES, posterior.size)))
    plausible = points[posterior.at(points)[0] > mode.least_plausible]
    return plausible[:_PROBES] if len(plausible) >= _PROBES else None


def coarsest(posterior: Posterior, points: np.ndarray) -> Posterior:
    """The posterior on the coarsest grid that gives the same density at some points."""
    values = posterior.at(points)[0]
    for factor in (0.5, 0.62, 0.75):
        coarser = _with_nodes_times(posterior, factor)
        if np.abs(coarser.at(points)[0] - values).max() < _COARSE_TOLERANCE:
            return coarser
    return posterior


def finer(posterior: Posterior, draws: np.ndarray) -> Posterior | None:
    """The posterior on a finer grid, if that is not the same posterior at the draws."""
    if posterior.compiled.recipe.resolution is None:
        return None
    refined, points = _with_nodes_times(posterior, 1.5), draws[spaced(len(draws), _PROBES)]
    change = refined.at(points)[0] - posterior.at(points)[0]
    return refined if np.isfinite(change).all() and np.ptp(change) > _TOLERANCE else None
