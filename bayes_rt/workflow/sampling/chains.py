"""Several chains' draws, and the threads that run them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ...backend.whitening import DONE, STOP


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


def in_threads(
    run: Callable[[int, np.random.Generator, np.ndarray], tuple[np.ndarray, dict[str, np.ndarray]]],
    n_chains: int,
    length: int,
    rng: np.random.Generator,
    cores: int,
    bar: tqdm | None,
) -> Chains:
    """Run each chain with its number, its own generator and its signals, so that `cores` changes no draw.

    A chain counts its `length` transitions in the signal DONE, and ends early if STOP is set.
    """
    signals, seeds = np.zeros((n_chains, 2), np.int64), rng.integers(2**63, size=n_chains)
    shown = None if bar is None or bar.disable else bar.n
    if bar is not None and shown is not None:
        bar.total = shown + n_chains * length
        bar.refresh()
    with ThreadPoolExecutor(cores) as pool:
        try:
            runs = [pool.submit(run, n, np.random.default_rng(seeds[n]), signals[n]) for n in range(n_chains)]
            going = True
            while going:
                # A notebook's interrupt does not wake a thread that waits without a time limit.
                going = bool(wait(runs, timeout=0.2).not_done)
                if bar is not None and shown is not None:
                    bar.update(shown + int(signals[:, DONE].sum()) - bar.n)
            points, statistics = zip(*(each.result() for each in runs), strict=True)
        finally:
            # After Ctrl-C or a failure, the other chains end too, and no partial draws are returned.
            signals[:, STOP] = 1
            pool.shutdown(cancel_futures=True)
    return Chains(
        np.stack(points), {name: np.stack([one[name] for one in statistics]) for name in statistics[0]}
    )
