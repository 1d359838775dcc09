"""Running nutpie's NUTS on a compiled posterior, in whitened coordinates if there are any."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backend import nutpie_chain
from .geometry import Gaussian
from .posterior import Posterior


@dataclass(frozen=True, eq=False)
class Chains:
    points: np.ndarray  # chain, draw, flat position
    statistics: dict[str, np.ndarray]  # chain, draw

    def followed_by(self, later: "Chains") -> "Chains":
        statistics = {name: np.hstack([own, later.statistics[name]]) for name, own in self.statistics.items()}
        return Chains(np.concatenate([self.points, later.points], axis=1), statistics)

    @property
    def rows(self) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[-1])


def _run_chain(posterior: Posterior, around: Gaussian | None, start: np.ndarray, *rest: Any) -> Chains:
    affine = None
    if around is not None:
        # Any scale is valid, and in single precision it takes half the cache.
        affine = np.ascontiguousarray(around.centre), np.ascontiguousarray(around.scale, np.float32)
        around = Gaussian(affine[0], affine[1].astype(float))
        start = around.to_standard(start)
    z, statistics = nutpie_chain.run_chain(posterior.address, posterior.table, affine, start, *rest)
    points = z if around is None else around.to_posterior(z)
    return Chains(points[None], {name: values[None] for name, values in statistics.items()})


def run_chains(
    posterior: Posterior,
    starts: list[tuple[np.ndarray, Gaussian | None]],
    rng: np.random.Generator,
    cores: int,
    advance: Callable[[int], Any] | None,
    **settings: Any,
) -> Chains:
    """One chain from each start, in its own Gaussian's coordinates. `advance` hears of finished draws.

    Each chain is a run of its own with a seed of its own, so the draws do not depend on `cores`.
    """
    nutpie_chain.prepare()
    stop = threading.Event()
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    with ThreadPoolExecutor(cores) as pool:
        try:
            runs = [
                pool.submit(_run_chain, posterior, around, start, seed, settings, stop, advance)
                for (start, around), seed in zip(starts, seeds, strict=True)
            ]
            # A notebook's interrupt does not wake a thread that waits without a time limit.
            while wait(runs, timeout=0.2).not_done:
                pass
            chains = [run.result() for run in runs]
        finally:
            # After Ctrl-C or a failure, the other chains end too, and no partial draws are returned.
            stop.set()
            pool.shutdown(cancel_futures=True)
    statistics = {
        name: np.vstack([chain.statistics[name] for chain in chains]) for name in chains[0].statistics
    }
    return Chains(np.concatenate([chain.points for chain in chains]), statistics)
