"""One chain of nutpie's NUTS on a compiled density, in the coordinates of an affine map."""

import functools
import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
import pyarrow
from numba import types

from .jit import CFunction
from .kernels import OPTIONS, as_pointer, call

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
_PROGRESS_MILLISECONDS = 100


@functools.cache
def _extension() -> Any:
    """nutpie's Rust module alone. The package around it takes a second to import ArviZ and matplotlib."""
    name, package = "nutpie._lib", importlib.util.find_spec("nutpie")
    if name not in sys.modules:
        assert package is not None
        spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


@functools.partial(
    CFunction,
    signature=types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr),
    options=OPTIONS,
)
def mapped_density(size: int, position: Any, slope: Any, result: Any, setting: Any) -> int:
    address, table, centre_address, scale_address = numba.carray(setting, 4, np.int64)
    n = np.int64(size)
    z, out, x, gradient = numba.carray(position, n), numba.carray(slope, n), np.zeros(n), np.zeros(n)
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
        part = gradient[i]
        check += part
        out[i] = 0.0 if scale_address else part
        if scale_address:
            for k in range(i + 1):
                out[np.uint64(k)] += part * scale[np.uint64(i), np.uint64(k)]
    # A positive code tells nutpie to treat the point as a divergence and go on.
    return 0 if np.isfinite(check) else 4


@functools.partial(
    CFunction,
    signature=types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr),
    options={},
)
def copy_position(size: int, expanded: int, position: Any, out: Any, setting: Any) -> int:
    for i in range(size):
        out[i] = position[i]
    return 0


CALLBACKS = (mapped_density, copy_position)


def prepare() -> None:
    """Load all that a chain needs, before threads would race to."""
    _extension(), [callback.address for callback in CALLBACKS]


def run_chain(
    address: int,
    table: np.ndarray,
    affine: tuple[np.ndarray, np.ndarray] | None,
    start: np.ndarray,
    options: Mapping[str, Any],
    seed: int,
    stop: threading.Event,
    advance: Callable[[int], Any] | None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The draws of z after warm-up, and their statistics by ArviZ's names.

    Parameters
    ----------
    address, table
        The density, and its data.
    affine
        The centre and the lower triangular float32 scale by which the density is taken at centre + scale z.
    options
        nutpie's settings.
    stop, advance
        An event that ends the chain with KeyboardInterrupt, and a function that hears of finished draws.
    """
    nutpie, size, done = _extension(), len(start), 0
    pointers = (0, 0) if affine is None else (part.ctypes.data for part in affine)
    setting = np.array([address, table.ctypes.data, *pointers], np.int64)
    held = (setting, table, affine)
    model = nutpie.PyMcModel(
        nutpie.LogpFunc(mapped_density.address, setting.ctypes.data, held),
        nutpie.ExpandFunc(size, size, copy_position.address, setting.ctypes.data, held),
        nutpie.PyVariable.new_variables(["z"], ["float64"], [(size,)], {"size": size}, {"z": ["size"]}),
        size,
        {"size": size},
        {},
        lambda seed: np.array(start, order="C"),
        None,
    )
    settings = nutpie.PyNutsSettings.Diag(seed)
    settings.update({**options, "num_chains": 1})

    def report(progress: list[Any]) -> None:
        nonlocal done
        if advance is not None:
            advance(progress[0].finished_draws - done)
        done = progress[0].finished_draws

    listener, silent = None if advance is None else report, nutpie.ProgressType.none()
    sampler = nutpie.PySampler.from_pymc(
        settings, 1, model, silent, listener, _PROGRESS_MILLISECONDS, nutpie.PyStorage.arrow()
    )
    while True:
        try:
            sampler.wait(0.2)
            break
        except TimeoutError:
            if stop.is_set():
                sampler.abort()
                raise KeyboardInterrupt from None
    (draws,), (statistics,) = sampler.take_results().get_arrow_trace()
    kept = slice(options["num_tune"], None)
    z = pyarrow.array(draws.column("z")).flatten().to_numpy().reshape(-1, size)[kept]
    return z, {name: np.asarray(statistics.column(key).to_numpy())[kept] for key, name in _STATISTICS.items()}
