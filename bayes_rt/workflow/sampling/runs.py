"""A run of the sampler, which goes on until its draws can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ...backend.threads import one_blas_thread
from ...models.recipe import Arrays
from .chains import Chains
from .convergence import Mixing, Verdict, measure_mixing
from .geometry import (
    MAX_DENSE,
    Gaussian,
    Mirror,
    Mode,
    rivals,
)
from .nuts import Tuning, run_chains
from .orbits import WARM_UP, Orbits
from .outset import Outset, find_outset, thinned, whitening
from .posterior import Posterior
from .resolution import finer
from .settings import Settings, nuts_tuning

_RETUNED_ACCEPTANCE = (0.95, 0.99, 0.997)
# Chains that never meet have an R-hat above 1.5. Below this they overlap, and can share a Gaussian.
_APART = 1.2
_CONTINUED_WARM_UP = 50


@dataclass(frozen=True, eq=False)
class Run:
    """Oriented draws of a posterior, and what is needed to draw more."""

    posterior: Posterior
    chains: Chains
    variables: Arrays
    mixing: Mixing
    settings: Settings
    tuning: Tuning
    gaussians: Sequence[Gaussian | None]  # each chain's whitening
    ends: np.ndarray  # each chain's last point, before it was oriented
    mirror: Mirror
    modes: list[Mode]
    orbits: Orbits | None = None  # if these drew, and not NUTS
    notes: tuple[str, ...] = ()

    @property
    def divergences(self) -> int:
        return int(self.chains.statistics["diverging"].sum())

    @property
    def diverged(self) -> bool:
        return self.divergences > 0

    @property
    def mixed(self) -> bool:
        return self.mixing.r_hat <= self.settings.max_r_hat and self.mixing.ess >= self.settings.min_ess

    @property
    def split_between_modes(self) -> bool:
        return len(rivals(self.modes)) > 1 and self.mixing.r_hat > _APART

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
        if self.diverged:
            problems.append(
                f"{self.divergences} transitions diverged even at "
                f"target_accept={self.tuning.target_accept:g}, so part "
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


def _first_run(outset: Outset, settings: Settings, rng: np.random.Generator, bar: tqdm | None) -> Run:
    posterior, gaussians, tuning, orbits = outset.posterior, outset.gaussians, outset.tuning, outset.orbits
    if orbits is None:
        chains = run_chains(
            posterior, outset.starts, gaussians, tuning, settings.draws, rng, settings.cores, bar
        )
    else:
        orbits, starts = orbits.tuned(outset.starts, settings.tune or WARM_UP, rng, settings.cores, bar)
        chains = orbits.draw(starts, settings.draws, rng, settings.cores, bar)
    return Run(
        posterior,
        settings=settings,
        tuning=tuning,
        gaussians=gaussians,
        mirror=outset.mirror,
        modes=outset.modes,
        orbits=orbits,
        notes=("The integration grid was refined.",) * outset.refined,
        **_assess(posterior, chains, outset.mirror),
    )


def draw_more(run: Run, draws: int, rng: np.random.Generator, bar: tqdm | None = None) -> Run:
    """Continue each chain. nutpie always warms up, which can be brief once the step is known."""
    tuning, cores = run.tuning, run.settings.cores
    if run.gaussians[0] is not None:
        step = float(np.median(run.chains.statistics["step_size"]))
        tuning = replace(tuning, max_step=step, warm_up=run.settings.tune or _CONTINUED_WARM_UP)
    if run.orbits is None:
        more = run_chains(run.posterior, run.ends, run.gaussians, tuning, draws, rng, cores, bar)
    else:
        more = run.orbits.draw(run.ends, draws, rng, cores, bar)
    return replace(run, **_assess(run.posterior, run.chains.followed_by(more), run.mirror))


def _restart(run: Run, target_accept: float, rng: np.random.Generator, bar: tqdm | None) -> Run:
    """Treat the draws so far as warm-up: whiten by them, and draw afresh from where the chains stand."""
    posterior, settings, gaussians, ends = run.posterior, run.settings, run.gaussians, run.ends
    if run.mixing.r_hat < _APART and posterior.size <= min(MAX_DENSE, len(run.chains.rows) // 2):
        gaussians = [whitening(posterior, run.chains.rows, None)] * len(ends)
        ends = run.chains.points[:, -1]
    elif not run.split_between_modes:
        gaussians = [None] * len(ends)
    tuning = nuts_tuning(settings, posterior.size, gaussians[0] is not None)
    tuning = replace(tuning, target_accept=max(target_accept, tuning.target_accept))
    chains = run_chains(posterior, ends, gaussians, tuning, settings.draws, rng, settings.cores, bar)
    return replace(
        run, tuning=tuning, gaussians=gaussians, orbits=None, **_assess(posterior, chains, run.mirror)
    )


def _lengthen(run: Run, orbits: Orbits, rng: np.random.Generator, bar: tqdm | None) -> Run:
    """Treat the draws so far as warm-up for longer trajectories."""
    settings, size = run.settings, run.posterior.size
    points = run.mirror.fold(run.chains.points, orbits.gaussian.centre)
    orbits = orbits.lengthened(thinned(points.reshape(-1, size)))
    orbits, starts = orbits.tuned(points[:, -1], settings.tune or WARM_UP, rng, settings.cores, bar)
    chains = orbits.draw(starts, settings.draws, rng, settings.cores, bar)
    return replace(run, orbits=orbits, **_assess(run.posterior, chains, run.mirror))


def _draws_wanted(run: Run) -> int:
    """How many more draws a chain should bring R-hat and the ESS within their bounds."""
    mixing, settings, drawn = run.mixing, run.settings, run.chains.points.shape[1]
    # R-hat's excess over 1 falls as the draws grow, but from a high value that says little.
    for_r_hat = min((mixing.r_hat - 1) / (settings.max_r_hat - 1), 2.0)
    growth = max(1.2 * for_r_hat, 1.2 * settings.min_ess / max(mixing.ess, 1), 1.4)
    return min(math.ceil(drawn * (growth - 1) / 10) * 10, settings.max_draws - drawn)


def run_sampler(
    posterior: Posterior, data: Any, settings: Settings, rng: np.random.Generator, bar: tqdm | None = None
) -> Run:
    """Sample a posterior whose model's own data, if a builder made it, are `data`."""
    with one_blas_thread():
        run = _first_run(find_outset(posterior, data, settings, rng, bar), settings, rng, bar)
        while (better := finer(run.posterior, run.chains.rows)) is not None:
            run = _first_run(find_outset(better, data, settings, rng, bar, refined=True), settings, rng, bar)
        higher = [rate for rate in _RETUNED_ACCEPTANCE if rate > run.tuning.target_accept]
        rewhitened = retuned = False
        while run.diverged or not run.mixed:
            drawn = run.chains.points.shape[1]
            # Where so few of the draws count, better coordinates or longer trajectories gain more than draws.
            few = run.mixing.ess < (0.02 if run.orbits and run.orbits.long else 0.1) * len(run.chains.rows)
            if run.diverged and higher and not run.split_between_modes:
                run, rewhitened, retuned = _restart(run, higher.pop(0), rng, bar), True, True
            elif few and run.orbits and not run.orbits.long and run.mixing.r_hat < _APART:
                run = _lengthen(run, run.orbits, rng, bar)
            elif few and not (rewhitened or run.split_between_modes):
                run, rewhitened = _restart(run, run.tuning.target_accept, rng, bar), True
            elif (
                run.diverged
                or drawn >= settings.max_draws
                or (run.split_between_modes and drawn > settings.draws)
            ):
                break
            else:
                run = draw_more(run, _draws_wanted(run), rng, bar)
    if retuned:
        note = f"Divergences led to a retuning at target_accept={run.tuning.target_accept:g}."
        run = replace(run, notes=(*run.notes, note))
    return run
