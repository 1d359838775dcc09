"""Running several chains of NUTS on a posterior, in whitened coordinates if there are any."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ...backend import nutpie_chain
from .chains import Chains, in_threads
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
    """One chain from each start, in its Gaussian's coordinates."""
    nutpie_chain.prepare()

    def run(
        chain: int, own: np.random.Generator, signals: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        around = gaussians[chain]
        affine, rounded = (None, None) if around is None else around.in_single_precision()
        start = starts[chain] if rounded is None else rounded.to_standard(starts[chain])
        options = {
            "num_draws": draws,
            "num_tune": tuning.warm_up,
            "target_accept": tuning.target_accept,
            "max_step_size": tuning.max_step,
            "maxdepth": tuning.max_depth,
            # This integrator is exact for a standard normal, which allows half again as long a step.
            "exact_normal_trajectory": around is not None,
        }
        z, statistics = nutpie_chain.run_chain(
            posterior.address, posterior.table, affine, start, options, int(own.integers(2**63)), signals
        )
        return z if rounded is None else rounded.to_posterior(z), statistics

    return in_threads(run, len(starts), tuning.warm_up + draws, rng, cores, bar)
