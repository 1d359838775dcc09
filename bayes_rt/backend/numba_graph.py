"""A graph's density and gradient as machine code, by way of PyTensor's numba backend.

The code is filed under the graph's digest and reads the data through a table of addresses, so other data
and later processes compile nothing.
"""

import functools
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import get_mode

from . import pytensor_ops
from .aliases import Graph
from .code_cache import source_digest
from .graph_keys import digest
from .jit import CFunction
from .kernels import SIGNATURE, as_pointer
from .versions import versions

_COMPILED: dict[str, CFunction] = {}
_LOCK = threading.Lock()


@dataclass(eq=False)
class _LazyGraph:
    """Stands for the numba function from the variables and the data to the log density and its gradient.

    Numba asks for its type, and so has the graph rewritten, only if the cache has nothing under the key.
    """

    log_density: Any
    variables: Sequence[Any]
    data: Sequence[Any]

    @functools.cached_property
    def _numba_type_(self) -> Any:
        gradients = pt.grad(self.log_density, list(self.variables), disconnected_inputs="ignore")
        outputs = [self.log_density, pt.concatenate([gradient.ravel() for gradient in gradients])]
        # Assertions about shapes are a third of the graph. `Posterior` checks the shapes once instead.
        mode = get_mode("NUMBA").including("local_remove_all_assert")
        # PyTensor's cache of single operations would raise at a damaged file.
        with pytensor.config.change_flags(numba__cache=False):
            function = compile_graph(
                [*self.variables, *self.data], outputs, mode=mode, on_unused_input="ignore"
            )
        self._function = function.vm.jit_fn
        return numba.typeof(self._function)


def _source(variables: Sequence[Graph], data: Sequence[Graph]) -> str:
    """A density in the common C signature. Its table has the size, then each array's place and shape."""
    arguments, slot = [], 1
    for n, variable in enumerate([*variables, *data]):
        place = f"parameters.ctypes.data + 8 * table[{slot}]" if n < len(variables) else f"table[{slot}]"
        shape = "".join(f"table[{slot + 1 + axis}], " for axis in range(variable.ndim))
        arguments.append(
            f"carray(as_pointer({place}), ({shape}), np.{np.dtype(variable.dtype).type.__name__})"
        )
        slot += 1 + variable.ndim
    return f"""
def model_density(values, derivatives, places, report):
    table = carray(places, {slot}, np.int64)
    parameters, gradient = carray(values, table[0], np.float64), carray(derivatives, table[0], np.float64)
    {"; ".join(f"a{n} = {argument}" for n, argument in enumerate(arguments))}
    arguments = ({"".join(f"a{n}, " for n in range(len(arguments)))})
    try:
        value, slopes = graph(*arguments)
    except Exception:
        return np.nan
    for n in range(table[0]):
        gradient[n] = slopes[n]
    return value.item()
"""


def compile_density(log_density: Graph, variables: Sequence[Graph], data: Sequence[Graph]) -> CFunction:
    """The density of a graph that has no inputs but the variables and the data."""
    key = digest([log_density], [*variables, *data])
    if key is not None:
        sources = [source_digest(name) for name in (__name__, pytensor_ops.__name__, as_pointer.__module__)]
        key = repr([key, len(variables), sources, versions(), pytensor.config.numba__fastmath])
    with _LOCK, warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
        if key in _COMPILED:
            return _COMPILED[key]
        graph = _LazyGraph(log_density, variables, data)
        names = {
            "graph": graph,
            "carray": numba.carray,
            "as_pointer": as_pointer,
            "np": np,
            "__name__": __name__,
        }
        exec(_source(variables, data), names)
        compiled = CFunction(names["model_density"], SIGNATURE, {}, None if key is None else lambda *_: key)
        compiled.address  # noqa: B018  (compiles it, while the lock is held)
        if key is not None:
            _COMPILED[key] = compiled
        return compiled


def address_table(shapes: Sequence[tuple[int, ...]], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """What the compiled density reads: the variables' places in the flat vector, and the data's in memory."""
    offsets = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
    entries = [offsets[-1]]
    for offset, shape in zip(offsets, shapes, strict=False):
        entries += [offset, *shape]
    for array in arrays:
        entries += [array.ctypes.data, *array.shape]
    return np.array(entries, np.int64)
