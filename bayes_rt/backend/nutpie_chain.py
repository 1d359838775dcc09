"""One chain of nutpie's NUTS on a compiled density, in the coordinates of an affine map."""

import functools
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import pyarrow
from numba import types

from .aliases import Address
from .jit import CFunction
from .kernels import OPTIONS
from .whitening import DONE, STOP, Affine, map_setting, whitened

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
def mapped_density(size: int, position: Address, slope: Address, result: Address, setting: Address) -> int:
    n = np.int64(size)
    z, out, work = numba.carray(position, n), numba.carray(slope, n), np.empty((2, n))
    result[0] = whitened(numba.carray(setting, 4, np.int64), z, out, work[0], work[1])
    # A positive code tells nutpie to treat the point as a divergence and go on.
    return 0 if result[0] == result[0] else 4


@functools.partial(
    CFunction,
    signature=types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr),
    options={},
)
def copy_position(size: int, expanded: int, position: Address, out: Address, setting: Address) -> int:
    for i in range(size):
        out[i] = position[i]
    return 0


def prepare() -> None:
    """Load all that a chain needs, before threads would race to."""
    _extension(), mapped_density.address, copy_position.address


def run_chain(
    address: int,
    table: np.ndarray,
    affine: Affine | None,
    start: np.ndarray,
    options: Mapping[str, Any],
    seed: int,
    signals: np.ndarray,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The draws of z after warm-up, and their statistics by ArviZ's names.

    Parameters
    ----------
    address, table
        The density, and its data.
    options
        nutpie's settings.
    """
    nutpie, size, setting = _extension(), len(start), map_setting(address, table, affine)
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
        signals[DONE] = progress[0].finished_draws

    sampler = nutpie.PySampler.from_pymc(
        settings,
        1,
        model,
        nutpie.ProgressType.none(),
        report,
        _PROGRESS_MILLISECONDS,
        nutpie.PyStorage.arrow(),
    )
    while True:
        try:
            sampler.wait(0.2)
            break
        except TimeoutError:
            if signals[STOP]:
                sampler.abort()
                raise KeyboardInterrupt from None
    (draws,), (statistics,) = sampler.take_results().get_arrow_trace()
    kept = slice(options["num_tune"], None)
    z = pyarrow.array(draws.column("z")).flatten().to_numpy().reshape(-1, size)[kept]
    return z, {name: np.asarray(statistics.column(key).to_numpy())[kept] for key, name in _STATISTICS.items()}
