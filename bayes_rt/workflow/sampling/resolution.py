"""How fine a grid a posterior's integrals need, judged by what a change does to its log density."""

import numpy as np

from ...models.record import spaced
from .geometry import Gaussian
from .posterior import Posterior

_PROBES = 12
# The most by which a finer grid may move the log densities of some draws against each other.
_TOLERANCE = 0.02
# The most by which a coarser one may move any. Such a grid pays only for a density that reads many bytes.
_COARSE_TOLERANCE, _MANY_BYTES = 0.004, 300_000


def _with_nodes_times(posterior: Posterior, factor: float) -> Posterior:
    name = str(posterior.compiled.recipe.resolution)
    resolution = posterior.data.get(name, posterior.compiled.model[name].get_value())
    return posterior.with_data({name: factor * resolution})


def coarsest(posterior: Posterior, gaussian: Gaussian, rng: np.random.Generator) -> Posterior:
    """The posterior on the coarsest grid that gives the same density at draws somewhat wider than its own."""
    if posterior.compiled.recipe.resolution is None or posterior.bytes_read < _MANY_BYTES:
        return posterior
    points = gaussian.to_posterior(1.2 * rng.standard_normal((_PROBES, posterior.size)))
    values = posterior.at(points)[0]
    for factor in (0.5, 0.62, 0.75) if np.isfinite(values).all() else ():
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
