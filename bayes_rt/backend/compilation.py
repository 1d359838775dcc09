"""Compiling a model's log density once, for every data set and prior of the same structure.

The graph is cut where it stops depending on the parameters. What lies beyond the cut (sums, patterns,
normalising constants) is evaluated once a data set and reaches the compiled code through a table of
addresses. The code is filed under the graph's digest, so a later model, or a later process, that has the
same graph skips PyTensor's rewriting and numba's compiling altogether.
"""

import contextlib
import functools
import hashlib
import json
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import get_mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import compile_numba_function_src

from . import operations as graph
from .graphs import digest
from .kernels import SIGNATURE, as_pointer, code_of
from .versions import versions

# Shorter constants stay in the code, where rewrites can use them. Longer ones are data.
_LONGEST_CONSTANT = 8
_COMPILED: dict[str, Any] = {}
_LOCK = threading.Lock()


def _cut(log_density: Any, variables: Sequence[Any]) -> list[Any]:
    """The data-only variables on which the rest of the graph draws."""
    moving, varying = set(variables), set()
    cut: dict[Any, None] = {}
    for node in toposort([log_density]):
        for variable in node.inputs:
            long = isinstance(variable, Constant) and np.size(variable.data) > _LONGEST_CONSTANT
            if long or isinstance(variable, SharedVariable):
                varying.add(variable)
        if not moving.isdisjoint(node.inputs):
            moving.update(node.outputs)
            cut |= dict.fromkeys(variable for variable in node.inputs if variable in varying)
        elif not node.inputs or not varying.isdisjoint(node.inputs):
            # Slices and the like are not arrays, so they are built from their parts inside the code.
            if all(isinstance(variable.type, pt.TensorType) for variable in node.outputs):
                varying.update(node.outputs)
            else:
                moving.update(node.outputs)
                cut |= dict.fromkeys(variable for variable in node.inputs if variable in varying)
    return list(cut)


@dataclass(eq=False)
class _LazyGraph:
    """Stands for the numba function from the variables and the data to the log density and its gradient.

    Numba asks for its type, and so has the graph rewritten, only if its cache has nothing under the key.
    """

    log_density: Any
    variables: Sequence[Any]
    data: Sequence[Any]
    on_use: Callable[[], Any]

    @functools.cached_property
    def _numba_type_(self) -> Any:
        self.on_use()
        stable = rewrite_graph(self.log_density, include=("canonicalize", "stabilize"), clone=False)
        gradients = pt.grad(stable, list(self.variables), disconnected_inputs="ignore")
        outputs = [stable, pt.concatenate([gradient.ravel() for gradient in gradients])]
        # Assertions about shapes are a third of the graph. `Posterior` checks the shapes once instead.
        mode = get_mode("NUMBA").including("local_remove_all_assert")
        function = compile_graph([*self.variables, *self.data], outputs, mode=mode, on_unused_input="ignore")
        # Each wrapper would compile the whole graph again, so this takes the function inside PyTensor's.
        wrapper = function.vm.jit_fn.py_func
        self._function = wrapper.__globals__.get("jitable_func") or function.vm.jit_fn
        return numba.typeof(self._function)


def _source(variables: Sequence[Any], data: Sequence[Any]) -> str:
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


def compile_density(log_density: Any, variables: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The compiled density, and the data-only variables whose values it needs, in order."""
    cut = _cut(log_density, variables)
    inputs = [variable.type() for variable in (*variables, *cut)]
    inner = graph_replace(log_density, dict(zip([*variables, *cut], inputs, strict=True)), strict=False)
    free, data = inputs[: len(variables)], inputs[len(variables) :]
    key = digest([inner], inputs)
    if key is not None:
        code = code_of(sys.modules[__name__]) + code_of(graph)
        context = [key, len(free), versions(), pytensor.config.numba__fastmath]
        key = hashlib.sha256(json.dumps(context).encode() + code).hexdigest()

    def compile_kernels_too() -> None:
        for density in graph.densities_in(cut):
            helpers.enter_context(density.compiling_aside())

    with _LOCK, warnings.catch_warnings(), contextlib.ExitStack() as helpers:
        warnings.simplefilter("ignore", numba.NumbaWarning)
        if key in _COMPILED:
            return _COMPILED[key], cut
        names = {
            "graph": _LazyGraph(inner, free, data, compile_kernels_too),
            "carray": numba.carray,
            "as_pointer": as_pointer,
            "np": np,
            "__name__": __name__,
        }
        function = compile_numba_function_src(_source(free, data), "model_density", names, cache_key=key)
        compiled = numba.cfunc(SIGNATURE, cache=key is not None and pytensor.config.numba__cache)(function)
        if key is not None:
            _COMPILED[key] = compiled
        return compiled, cut


def address_table(shapes: Sequence[tuple[int, ...]], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """What the compiled density reads: the variables' places in the flat vector, and the data's in memory."""
    offsets = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
    entries = [offsets[-1]]
    for offset, shape in zip(offsets, shapes, strict=False):
        entries += [offset, *shape]
    for array in arrays:
        entries += [array.ctypes.data, *array.shape]
    return np.array(entries, np.int64)
