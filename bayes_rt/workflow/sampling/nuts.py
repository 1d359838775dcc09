"""Running several chains of NUTS on a posterior, in whitened coordinates if there are any."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from ...backend import nutpie_chain
from .geometry import Gaussian
from .posterior import Posterior


@dataclass(frozen=True)
class Tuning:
    """How NUTS warms up and moves. In whitened coordinates, lengths are angles of an orbit about the mode."""

    target_accept: float
    warm_up: int
    # The step would otherwise grow to pi, half an orbit, which only mirrors a point about the centre.
    max_step: float = 1.5
    max_depth: int = 10
    # If given, a trajectory is about this long and does not go on until it turns.
    length: float | None = None


@dataclass(frozen=True, eq=False)
class Chains:
    points: np.ndarray  # chain, draw, flat position
    statistics: dict[str, np.ndarray]  # chain, draw

    def followed_by(self, later: "Chains") -> "Chains":
        statistics = {
            name: np.hstack([part, later.statistics[name]]) for name, part in self.statistics.items()
        }
        return Chains(np.concatenate([self.points, later.points], axis=1), statistics)

    @property
    def rows(self) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[-1])


def _run_chain(
    posterior: Posterior,
    start: np.ndarray,
    around: Gaussian | None,
    tuning: Tuning,
    draws: int,
    **control: Any,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    options = {
        "num_draws": draws,
        "num_tune": tuning.warm_up,
        "target_accept": tuning.target_accept,
        "max_step_size": tuning.max_step,
        "maxdepth": tuning.max_depth,
        "target_integration_time": tuning.length,
        # With a length, nutpie would look for a turn in one half of a trajectory only, which biases draws.
        "check_turning": tuning.length is None,
        # This integrator is exact for a standard normal, which allows half again as long a step.
        "exact_normal_trajectory": around is not None,
    }
    if around is None:
        return nutpie_chain.run_chain(posterior.address, posterior.table, None, start, options, **control)
    # Any scale is valid, and in single precision it takes half the cache.
    affine = np.ascontiguousarray(around.centre), np.ascontiguousarray(around.scale, np.float32)
    rounded = Gaussian(affine[0], affine[1].astype(float))
    z, statistics = nutpie_chain.run_chain(
        posterior.address, posterior.table, affine, rounded.to_standard(start), options, **control
    )
    return rounded.to_posterior(z), statistics


def run_chains(
    posterior: Posterior,
    starts: np.ndarray,
    gaussians: Sequence[Gaussian | None],
    tuning: Tuning,
    draws: int,
    rng: np.random.Generator,
    cores: int,
    bar: tqdm | None,
) -> Chains:
    """One chain from each start, in its Gaussian's coordinates.

    Each chain is a separate run with its own seed, so the draws do not depend on `cores`.
    """
    nutpie_chain.prepare()
    stop, advance = threading.Event(), None
    if bar is not None and not bar.disable:
        bar.total, advance = bar.n + len(starts) * (tuning.warm_up + draws), bar.update
        bar.refresh()
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    with ThreadPoolExecutor(cores) as pool:
        try:
            runs = [
                pool.submit(
                    _run_chain, posterior, start, around, tuning, draws, seed=seed, stop=stop, advance=advance
                )
                for start, around, seed in zip(starts, gaussians, seeds, strict=True)
            ]
            # A notebook's interrupt does not wake a thread that waits without a time limit.
            while wait(runs, timeout=0.2).not_done:
                pass
            points, statistics = zip(*(run.result() for run in runs), strict=True)
        finally:
            # After Ctrl-C or a failure, the other chains end too, and no partial draws are returned.
            stop.set()
            pool.shutdown(cancel_futures=True)
    return Chains(
        np.stack(points), {name: np.stack([one[name] for one in statistics]) for name in statistics[0]}
    )
