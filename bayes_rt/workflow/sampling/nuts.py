"""Running nutpie's NUTS on a compiled posterior, in whitened coordinates if there are any."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel

from ...backend.kernels import OPTIONS, as_pointer, cached, call
from .geometry import Gaussian
from .posterior import Posterior

# nutpie's names for the statistics that a fit keeps, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}
_DOUBLES = types.CPointer(types.float64)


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


def _whitened_density(size: int, position: Any, slope: Any, result: Any, setting: Any) -> int:
    address, table, centre_address, scale_address = numba.carray(setting, 4, np.int64)
    n = np.int64(size)
    z, out, x, gradient = numba.carray(position, n), numba.carray(slope, n), np.empty(n), np.zeros(n)
    centre = numba.carray(as_pointer(centre_address), n, np.float64)
    scale = numba.carray(as_pointer(scale_address), (n, n), np.float32)
    for i in range(n):
        total = z[i]
        if scale_address:
            total = centre[i]
            for k in range(i + 1):
                total += scale[np.uint64(i), np.uint64(k)] * z[np.uint64(k)]
        x[i] = total
    result[0] = check = call(address, x.ctypes.data, gradient.ctypes.data, table)
    for i in range(n):
        own = gradient[i]
        check += own
        out[i] = 0.0 if scale_address else own
        if scale_address:
            for k in range(i + 1):
                out[np.uint64(k)] += own * scale[np.uint64(i), np.uint64(k)]
    # A positive code tells nutpie to treat the point as a divergence and go on.
    return 0 if np.isfinite(check) else 4


def _copy_position(size: int, expanded: int, position: Any, out: Any, setting: Any) -> int:
    for i in range(size):
        out[i] = position[i]
    return 0


@functools.cache
def _callbacks() -> tuple[Any, Any]:
    density = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
    expand = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
    return (
        numba.cfunc(density, cache=True, **OPTIONS)(cached(_whitened_density)),
        numba.cfunc(expand, cache=True)(cached(_copy_position)),
    )


def _run_chain(
    posterior: Posterior,
    around: Gaussian | None,
    start: np.ndarray,
    settings: dict[str, Any],
    stop: threading.Event,
    advance: Callable[[int], Any] | None,
) -> Chains:
    size = posterior.size
    setting = np.array([posterior.address, posterior.table.ctypes.data, 0, 0], np.int64)
    if around is not None:
        # Any scale is valid, and in single precision it takes half the cache.
        scale = np.ascontiguousarray(around.scale, np.float32)
        around = Gaussian(np.ascontiguousarray(around.centre), scale.astype(float))
        setting[2:] = around.centre.ctypes.data, scale.ctypes.data
        start = around.to_standard(start)
    density, expand = _callbacks()
    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=density,
        compiled_expand_func=expand,
        initial_point_func=lambda seed: np.array(start, order="C"),
        shared_data={},
        shared_var_keys={},
        user_data=setting,
        n_expanded=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
    )
    done = 0

    def report(progress: list[Any]) -> None:
        nonlocal done
        if advance is not None:
            advance(progress[0].finished_draws - done)
        done = progress[0].finished_draws

    sampler = nutpie.sample(
        model,
        chains=1,
        cores=1,
        blocking=False,
        progress_bar=False,
        return_raw_trace=True,
        progress_callback=None if advance is None else report,
        **settings,
    )
    while True:
        try:
            (draws,), (statistics,) = sampler.wait(timeout=0.2).get_arrow_trace()
            break
        except TimeoutError:
            if stop.is_set():
                sampler.cancel()
                raise KeyboardInterrupt from None
    tune = settings["tune"]
    z = pyarrow.array(draws.column("z")).flatten().to_numpy().reshape(-1, size)[tune:]
    kept = {
        name: np.asarray(statistics.column(own).to_numpy())[None, tune:] for own, name in _STATISTICS.items()
    }
    return Chains((z if around is None else around.to_posterior(z))[None], kept)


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
    stop, _ = threading.Event(), _callbacks()
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    with ThreadPoolExecutor(cores) as pool:
        try:
            runs = [
                pool.submit(_run_chain, posterior, around, start, settings | {"seed": seed}, stop, advance)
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
        name: np.vstack([chain.statistics[name] for chain in chains]) for name in _STATISTICS.values()
    }
    return Chains(np.concatenate([chain.points for chain in chains]), statistics)
