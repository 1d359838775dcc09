"""The fast path: find the modes, whiten, run NUTS, and go on until the draws can be trusted."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ...backend.threads import one_blas_thread
from ...models.recipe import Arrays
from ...models.record import spaced
from .convergence import MAX_R_HAT, Mixing, Verdict, measure_mixing
from .geometry import (
    MAX_DENSE,
    Gaussian,
    Mirror,
    Mode,
    find_modes,
    fit_gaussian,
    misfit,
    rivals,
    starting_points,
)
from .nuts import Chains, run_chains
from .posterior import Posterior

_WHITENED_TUNE, _ORDINARY_TUNE = 150, 1000
# Where a mode's Gaussian misfits by more than this, a short pilot run finds a better one.
_POOR_FIT, _PILOT_TUNE, _PILOT_DEPTH = 1.0, 60, 5
_MANY = 60  # parameters
# With many parameters, long steps diverge in some tail unless the misfit is below this.
_NEAR_NORMAL, _SHORT_STEP = 0.005, 0.7
_USUAL_RATE, _CAUTIOUS_RATE = 0.8, 0.9
_RETUNED_ACCEPTANCE = (0.95, 0.99, 0.997)
# The most by which a finer grid may move the log densities of some draws against each other.
_GRID_TOLERANCE = 0.02


@dataclass(frozen=True)
class Settings:
    """What to draw, and when the draws are good enough."""

    draws: int = 1000
    chains: int = 4
    tune: int | None = None
    target_accept: float | None = None
    cores: int = 1
    max_draws: int = 8000
    min_ess: float = 400
    max_r_hat: float = MAX_R_HAT
    max_depth: int = 10
    # The step would otherwise grow to pi, half an orbit, which only mirrors a point about the centre.
    max_step: float = 1.5


@dataclass(frozen=True, eq=False)
class Run:
    """Oriented draws of a posterior, and what is needed to draw more."""

    posterior: Posterior
    chains: Chains
    variables: Arrays
    mixing: Mixing
    settings: Settings
    gaussians: list[Gaussian | None]  # each chain's whitening
    ends: np.ndarray  # each chain's last point, before it was oriented
    mirror: Mirror
    modes: list[Mode]
    notes: tuple[str, ...] = ()

    @property
    def divergences(self) -> int:
        return int(self.chains.statistics["diverging"].sum())

    @property
    def mixed(self) -> bool:
        return self.mixing.r_hat <= self.settings.max_r_hat and self.mixing.ess >= self.settings.min_ess

    @property
    def split_between_modes(self) -> bool:
        return len(rivals(self.modes)) > 1 and self.mixing.r_hat > 1.05

    @property
    def verdict(self) -> Verdict:
        mixing, settings, problems = self.mixing, self.settings, []
        masses = tuple(mode.log_mass - self.modes[0].log_mass for mode in self.modes)
        if self.split_between_modes:
            problems.append(
                f"The posterior has {len(rivals(self.modes))} modes of comparable mass and the chains do "
                "not cross between them, so no summary over all chains is valid. Look at the chains one by "
                "one, and settle the choice with firmer priors."
            )
        if self.divergences:
            problems.append(
                f"{self.divergences} transitions diverged even at "
                f"target_accept={settings.target_accept or _USUAL_RATE:g}, so part "
                "of the posterior may be missed. Firmer priors, or a non-centred form, usually cure this."
            )
        drawn = f"after {self.chains.points.shape[1]} draws a chain"
        if mixing.r_hat > settings.max_r_hat:
            problems.append(
                f"R-hat of {mixing.r_hat_of} is {mixing.r_hat:.3f} {drawn}, above {settings.max_r_hat:g}."
            )
        if mixing.ess < settings.min_ess:
            problems.append(
                f"Bulk ESS of {mixing.ess_of} is {mixing.ess:.0f} {drawn}, below {settings.min_ess:g}."
            )
        notes = list(self.notes)
        if lower := masses[len(rivals(self.modes)) :]:
            gaps = [f"{-mass:,.0f}" for mass in lower]
            others = f" (and more at {', '.join(gaps[1:])})" * (len(gaps) > 1)
            notes.append(
                f"A lower mode exists, {gaps[0]} log units of mass below the dominant one{others}; "
                "the draws leave it out."
            )
        figures = (mixing.r_hat, mixing.ess, self.divergences)
        return Verdict(
            not problems, *figures, tuple(problems), tuple(notes), masses, self.split_between_modes
        )


def _draw(
    posterior: Posterior,
    starts: Any,
    gaussians: Any,
    settings: Settings,
    draws: int,
    rng: np.random.Generator,
    bar: Any,
) -> Chains:
    tune = settings.tune or (_ORDINARY_TUNE if gaussians[0] is None else _WHITENED_TUNE)
    shown = bar is not None and not bar.disable
    if shown:
        bar.total = bar.n + len(starts) * (tune + draws)
        bar.refresh()
    return run_chains(
        posterior,
        list(zip(starts, gaussians, strict=True)),
        rng,
        settings.cores,
        bar.update if shown else None,
        num_tune=tune,
        num_draws=draws,
        target_accept=settings.target_accept or _USUAL_RATE,
        # This integrator is exact for a standard normal, which allows half again as long a step.
        exact_normal_trajectory=gaussians[0] is not None,
        max_step_size=settings.max_step,
        maxdepth=settings.max_depth,
    )


def _assess(posterior: Posterior, chains: Chains, mirror: Mirror) -> dict[str, Any]:
    """The fields of a Run that follow from its draws."""
    oriented = replace(chains, points=mirror.fold(chains.points, mirror.axis(chains.points)))
    variables = posterior.variables(oriented.points)
    return {
        "chains": oriented,
        "variables": variables,
        "mixing": measure_mixing(variables),
        "ends": chains.points[:, -1],
    }


def _near(posterior: Posterior, mode: Mode, rng: np.random.Generator) -> np.ndarray:
    """A draw from a mode's Gaussian, pulled in where the posterior falls off much faster than that."""
    z = rng.standard_normal(posterior.size)
    while (
        not posterior(point := mode.gaussian.to_posterior(z))[0] > mode.log_density - 2 * posterior.size - 10
    ):
        z *= 0.7
    return point


def _whitening(posterior: Posterior, chains: Chains, around: Gaussian | None) -> Gaussian:
    points = chains.rows[spaced(len(chains.rows), max(1000, 4 * posterior.size))]
    return fit_gaussian(points, posterior.at(points)[1], around)


def _first_run(
    posterior: Posterior, data: Any, settings: Settings, rng: np.random.Generator, bar: Any
) -> Run:
    recipe, mirror = posterior.compiled.recipe, Mirror.of(posterior, rng)
    stated = [{}] if recipe.family is None else recipe.family.starts(data)
    modes = (
        find_modes(posterior, stated, mirror, rng) if recipe.has_mode and posterior.size <= MAX_DENSE else []
    )
    gaussians: list[Gaussian | None] = [None] * settings.chains
    # In few dimensions a draw takes seven steps at either rate, and the shorter ones diverge less.
    if posterior.size < _MANY:
        settings = replace(settings, target_accept=settings.target_accept or _CAUTIOUS_RATE)
    if modes:
        heavy = rivals(modes)
        settings = replace(settings, chains=max(settings.chains, min(len(heavy), 2)))
        own = [heavy[chain % len(heavy)] for chain in range(settings.chains)]
        starts = np.array([_near(posterior, mode, rng) for mode in own])
        gaussians = [mode.gaussian for mode in own]
    else:
        starts = np.resize(
            starting_points(posterior, stated, rng, settings.chains), (settings.chains, posterior.size)
        )
    gap = misfit(posterior, modes[0].gaussian, rng) if len(rivals(modes)) == 1 else 0.0
    if posterior.size >= _MANY and gap > _NEAR_NORMAL:
        settings = replace(settings, max_step=_SHORT_STEP)
    if gap > _POOR_FIT:
        enough = max(2 * posterior.size, 160) // settings.chains
        settings = replace(settings, target_accept=settings.target_accept or _CAUTIOUS_RATE)
        short = replace(settings, tune=_PILOT_TUNE, max_depth=_PILOT_DEPTH)
        pilot = _draw(posterior, starts, gaussians, short, enough, rng, bar)
        pilot = replace(pilot, points=mirror.fold(pilot.points, modes[0].gaussian.centre))
        starts, gaussians = pilot.points[:, -1], [_whitening(posterior, pilot, gaussians[0])] * len(starts)
    chains = _draw(posterior, starts, gaussians, settings, settings.draws, rng, bar)
    return Run(
        posterior,
        settings=settings,
        gaussians=gaussians,
        mirror=mirror,
        modes=modes,
        **_assess(posterior, chains, mirror),
    )


def draw_more(run: Run, draws: int, rng: np.random.Generator, bar: tqdm | None = None) -> Run:
    """Continue each chain, after a short warm-up."""
    more = _draw(run.posterior, run.ends, run.gaussians, run.settings, draws, rng, bar)
    return replace(run, **_assess(run.posterior, run.chains.followed_by(more), run.mirror))


def _restart(run: Run, target_accept: float, rng: np.random.Generator, bar: Any) -> Run:
    """Treat the draws so far as warm-up: whiten by them, and draw afresh from where the chains stand."""
    posterior = run.posterior
    gaussians = run.gaussians
    settings = replace(run.settings, target_accept=target_accept)
    ends, rows = run.ends, run.chains.rows
    if run.mixing.r_hat < 1.2 and posterior.size <= min(MAX_DENSE, len(rows) // 2):
        gaussians = [_whitening(posterior, run.chains, None)] * len(ends)
        ends = run.chains.points[:, -1]
    elif not run.split_between_modes:
        gaussians = [None] * len(ends)
    chains = _draw(posterior, ends, gaussians, settings, settings.draws, rng, bar)
    return replace(run, settings=settings, gaussians=gaussians, **_assess(posterior, chains, run.mirror))


def _finer(run: Run) -> Posterior | None:
    """The posterior on a finer grid, if that is not the same posterior at the draws."""
    posterior, name = run.posterior, run.posterior.compiled.recipe.resolution
    if name is None:
        return None
    resolution = posterior.data.get(name, posterior.compiled.model[name].get_value())
    finer = posterior.with_data({name: 1.5 * resolution})
    points = run.chains.rows[spaced(len(run.chains.rows), 12)]
    change = finer.at(points)[0] - posterior.at(points)[0]
    return finer if np.isfinite(change).all() and np.ptp(change) > _GRID_TOLERANCE else None


def run_sampler(
    posterior: Posterior, data: Any, settings: Settings, rng: np.random.Generator, bar: tqdm | None = None
) -> Run:
    """Sample a posterior whose model's own data, if a builder made it, are `data`."""
    with one_blas_thread():
        run = _first_run(posterior, data, settings, rng, bar)
        while (finer := _finer(run)) is not None:
            run = _first_run(finer, data, settings, rng, bar)
            run = replace(run, notes=("The integration grid was refined.",))
        rate = first_rate = run.settings.target_accept or _USUAL_RATE
        higher = [rate for rate in _RETUNED_ACCEPTANCE if rate > first_rate]
        rewhitened = False
        while run.divergences or not run.mixed:
            drawn = run.chains.points.shape[1]
            # Where under a tenth of the draws count, better coordinates gain more than more draws do.
            slow = run.mixing.ess < 0.1 * run.chains.rows.shape[0] and not (
                rewhitened or run.split_between_modes
            )
            if run.divergences and higher and not run.split_between_modes:
                rate = higher.pop(0)
                run, rewhitened = _restart(run, rate, rng, bar), True
            elif slow:
                run, rewhitened = _restart(run, rate, rng, bar), True
            elif (
                run.divergences
                or drawn >= settings.max_draws
                or (run.split_between_modes and drawn > settings.draws)
            ):
                break
            else:
                needed = drawn * max(1.0, 1.2 * settings.min_ess / max(run.mixing.ess, 1) - 1)
                run = draw_more(run, min(math.ceil(needed), settings.max_draws - drawn), rng, bar)
    if rate > first_rate:
        run = replace(run, notes=(*run.notes, f"Divergences led to a retuning at target_accept={rate:g}."))
    return run
