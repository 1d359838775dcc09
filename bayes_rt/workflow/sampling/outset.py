"""What is settled before the draws that count: modes, grid, coordinates, and where the chains stand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ...models.record import spaced
from .geometry import (
    MAX_DENSE,
    Gaussian,
    Mirror,
    Mode,
    about,
    find_modes,
    fit_gaussian,
    misfit,
    recentred,
    rivals,
    starting_points,
)
from .nuts import Tuning, run_chains
from .orbits import Orbits
from .posterior import Posterior
from .resolution import coarsest, finer, probes
from .settings import CAUTIOUS_RATE, Settings, nuts_tuning
from .skew import Skew

# Up to the first misfit, trajectories of a set length are tried before NUTS. Beyond it a pilot run finds a
# better Gaussian, and a fit that is still very poor gets further pilots.
_POOR_FIT, _VERY_POOR_FIT, _MOST_PILOTS = 1.0, 10.0, 4
_PILOT_WARM_UP, _PILOT_DEPTH = 60, 5
# With more parameters than this, a brief pilot comes first.
_VERY_MANY, _BRIEF_DRAWS = 300, 25


@dataclass(frozen=True, eq=False)
class Outset:
    posterior: Posterior  # on the grid that was chosen
    refined: bool  # whether that is finer than the model's
    mirror: Mirror
    modes: list[Mode]
    starts: np.ndarray
    gaussians: Sequence[Gaussian | None]  # each chain's whitening for NUTS
    tuning: Tuning
    orbits: Orbits | None = None  # if these are to draw, and not NUTS


def _orbits(posterior: Posterior, mode: Mode, rng: np.random.Generator) -> Orbits | None:
    """Chains of set lengths, if the posterior is nearly normal once its skew is taken out."""
    skew = Skew.of(posterior, mode)
    density = skew.density(posterior)
    gaussian = recentred(density, mode.gaussian, rng)
    return Orbits(density, skew, gaussian) if misfit(density, gaussian, rng) < _POOR_FIT else None


def _near(posterior: Posterior, mode: Mode, rng: np.random.Generator) -> np.ndarray:
    """A draw from a mode's Gaussian, pulled in where the posterior falls off much faster than that."""
    z = rng.standard_normal(posterior.size)
    while not posterior(point := mode.gaussian.to_posterior(z))[0] > mode.least_plausible:
        z *= 0.7
    return point


def thinned(rows: np.ndarray) -> np.ndarray:
    """As many of some draws as a Gaussian needs."""
    return rows[spaced(len(rows), max(1000, 4 * rows.shape[1]))]


def whitening(posterior: Posterior, rows: np.ndarray, around: Gaussian | None) -> Gaussian:
    points = thinned(rows)
    return fit_gaussian(points, posterior.at(points)[1], around)


def _pilot(
    posterior: Posterior,
    starts: np.ndarray,
    gaussians: Sequence[Gaussian],
    mirror: Mirror,
    tuning: Tuning,
    rng: np.random.Generator,
    cores: int,
    bar: tqdm | None,
) -> tuple[np.ndarray, list[Gaussian]]:
    """Where short chains end, and for each a better Gaussian, fitted to all chains that shared its last."""
    draws = max(2 * posterior.size, 160) // min(map(gaussians.count, gaussians))
    short = replace(tuning, warm_up=_PILOT_WARM_UP, max_depth=_PILOT_DEPTH)
    points = run_chains(posterior, starts, gaussians, short, draws, rng, cores, bar).points
    better = {}
    for gaussian in dict.fromkeys(gaussians):
        shared = [other is gaussian for other in gaussians]
        points[shared] = mirror.fold(points[shared], gaussian.centre)
        better[gaussian] = whitening(posterior, points[shared].reshape(-1, posterior.size), gaussian)
    return points[:, -1], [better[gaussian] for gaussian in gaussians]


def _brief_pilot(
    posterior: Posterior,
    starts: np.ndarray,
    mode: Mode,
    mirror: Mirror,
    tuning: Tuning,
    rng: np.random.Generator,
    cores: int,
) -> tuple[np.ndarray, Gaussian]:
    """Where very short chains end, and the curvature at their mean.

    With many sampled effects the mode lies far from the mean, and a pilot's draws would have to be as many.
    """
    short = replace(tuning, warm_up=_PILOT_WARM_UP // 2, max_depth=_PILOT_DEPTH)
    chains = run_chains(
        posterior, starts, [mode.gaussian] * len(starts), short, _BRIEF_DRAWS, rng, cores, None
    )
    points = mirror.fold(chains.points, mode.gaussian.centre)
    return points[:, -1], recentred(posterior, about(posterior, points.mean((0, 1)), mode.gaussian), rng)


def _piloted(outset: Outset, settings: Settings, rng: np.random.Generator, bar: tqdm | None) -> Outset:
    """With the Gaussians of as many pilot runs as it takes, and with orbits if those fit well enough."""
    posterior, mirror, heavy = outset.posterior, outset.mirror, rivals(outset.modes)
    starts, tuning, cores = outset.starts, outset.tuning, settings.cores
    gaussians = [gaussian for gaussian in outset.gaussians if gaussian is not None]
    gap = max(misfit(posterior, mode.gaussian, rng) for mode in heavy)
    if len(heavy) == 1 and gap > _POOR_FIT and posterior.size > _VERY_MANY:
        starts, nearer = _brief_pilot(posterior, starts, heavy[0], mirror, tuning, rng, cores)
        if (smaller := misfit(posterior, nearer, rng)) < gap:
            gap, gaussians = smaller, [nearer] * len(starts)
    for bound in (_POOR_FIT, *[_VERY_POOR_FIT] * (_MOST_PILOTS - 1)):
        if gap > bound:
            tuning = replace(tuning, target_accept=settings.target_accept or CAUTIOUS_RATE)
            starts, gaussians = _pilot(posterior, starts, gaussians, mirror, tuning, rng, cores, bar)
            gap = max(misfit(posterior, gaussian, rng) for gaussian in dict.fromkeys(gaussians))
    fits = len(heavy) == 1 and settings.target_accept is None and gap < _POOR_FIT
    orbits = Orbits(posterior, Skew.none(posterior.size), gaussians[0]) if fits else None
    return replace(outset, starts=starts, gaussians=gaussians, tuning=tuning, orbits=orbits)


def find_outset(
    posterior: Posterior,
    data: Any,
    settings: Settings,
    rng: np.random.Generator,
    bar: tqdm | None,
    refined: bool = False,
) -> Outset:
    recipe, mirror, size = posterior.compiled.recipe, Mirror.of(posterior, rng), posterior.size
    stated = [{}] if recipe.family is None else recipe.family.starts(data)
    modes = find_modes(posterior, stated, mirror, rng) if recipe.has_mode and size <= MAX_DENSE else []
    heavy, tuning = rivals(modes), nuts_tuning(settings, size, bool(modes))
    if not modes:
        starts = np.resize(starting_points(posterior, stated, rng, settings.chains), (settings.chains, size))
        return Outset(posterior, refined, mirror, modes, starts, [None] * len(starts), tuning)
    if len(heavy) == 1 and (points := probes(posterior, heavy[0], rng)) is not None:
        coarse = posterior if refined else coarsest(posterior, points)
        if coarse is posterior and (better := finer(posterior, points)) is not None:
            return find_outset(better, data, settings, rng, bar, refined=True)
        posterior = coarse
    assigned = [heavy[chain % len(heavy)] for chain in range(max(settings.chains, min(len(heavy), 2)))]
    starts = np.array([_near(posterior, mode, rng) for mode in assigned])
    outset = Outset(posterior, refined, mirror, modes, starts, [mode.gaussian for mode in assigned], tuning)
    if len(heavy) == 1 and settings.target_accept is None and (orbits := _orbits(posterior, heavy[0], rng)):
        return replace(outset, orbits=orbits)
    return _piloted(outset, settings, rng, bar)
