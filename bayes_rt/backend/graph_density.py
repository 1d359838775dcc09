"""A log density's graph as a C function of one flat vector, for every data set of the same structure.

The graph is cut where it stops depending on the parameters. What lies beyond the cut (sums, patterns,
normalising constants) is evaluated once a data set. The rest is recorded on a tape, which takes
milliseconds; only a graph that is too large for that, or has an operation that tapes lack, is compiled.
"""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort

from .aliases import Graph
from .interpreter import run_tape
from .jit import CFunction, compiling_aside
from .kernels import OPTIONS, as_pointer, call
from .named_axes import has_named_axes
from .numba_graph import address_table, compile_density
from .numpy_program import Program
from .orbit_chain import run_transitions
from .pytensor_ops import densities_in
from .tape import Array, Tape, Traced, UnrecordableError
from .threads import one_blas_thread
from .tracing import recording_step

# Shorter constants stay in the graph, where rewrites can use them. Longer ones are data.
_LONGEST_CONSTANT = 8


def _is_array(variable: Any) -> bool:
    dense = isinstance(variable.type, pt.TensorType) and not hasattr(variable.type, "format")
    return dense or has_named_axes(variable)


def _cut(log_density: Graph, variables: Sequence[Graph]) -> list[Any]:
    """The data-only arrays on which the rest of the graph draws."""
    moving, varying = set(variables), set()
    cut: dict[Any, None] = {}
    for node in toposort([log_density]):
        for variable in filter(_is_array, node.inputs):
            long = isinstance(variable, Constant) and np.size(variable.data) > _LONGEST_CONSTANT
            if long or isinstance(variable, SharedVariable):
                varying.add(variable)
        from_data = not node.inputs or not varying.isdisjoint(node.inputs)
        # Scalars, sparse matrices and the like cannot be handed over, so they are built inside the code.
        if not moving.isdisjoint(node.inputs) or (from_data and not all(map(_is_array, node.outputs))):
            moving.update(node.outputs)
            cut |= dict.fromkeys(variable for variable in node.inputs if variable in varying)
        elif from_data:
            varying.update(node.outputs)
    return list(cut)


@functools.partial(CFunction, signature=numba.void(*[numba.int64] * 7), options=OPTIONS)
def evaluate_rows(
    address: int, rows: int, size: int, table: int, points: int, results: int, slopes: int
) -> None:
    values = numba.carray(as_pointer(results), rows, np.float64)
    for n in range(rows):
        values[n] = call(address, points + 8 * size * n, slopes + 8 * size * n, table)


class BoundDensity(NamedTuple):
    """A density's address, the table that it takes as data, and the arrays into which that points."""

    address: int
    table: np.ndarray
    held: Sequence[np.ndarray]

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at each row of a matrix."""
        points = np.ascontiguousarray(points, float)
        values, gradients = np.empty(len(points)), np.zeros(points.shape)
        arrays = (array.ctypes.data for array in (self.table, points, values, gradients))
        with one_blas_thread():
            evaluate_rows.from_python(self.address, *points.shape, *arrays)
        return values, gradients


def recorded(tape: Tape, result: Array) -> BoundDensity:
    return BoundDensity(run_tape.address, tape.packed(result), tape.held)


class GraphDensity:
    """The log density of some variables, and of data that can be swapped."""

    def __init__(self, log_density: Graph, variables: Sequence[Graph]) -> None:
        cut = _cut(log_density, variables)
        inputs = [variable.type() for variable in (*variables, *cut)]
        replaced = dict(zip([*variables, *cut], inputs, strict=True))
        replaced |= {
            variable: variable.type.make_constant(variable.get_value())
            for variable in ancestors([log_density], blockers=cut)
            if isinstance(variable, SharedVariable) and variable not in replaced
        }
        inner = graph_replace(log_density, replaced, strict=False)
        self._graph = rewrite_graph(inner, include=("canonicalize", "stabilize"), clone=False)
        self._variables, self._data = inputs[: len(variables)], inputs[len(variables) :]
        self._data_program = Program(cut)
        self._recording = Program([self._graph], step=recording_step)
        if missing := [kernel for kernel in densities_in(cut) if kernel.needs_compiling]:
            with compiling_aside(
                [*missing[0].pieces, run_tape, evaluate_rows, run_transitions, *missing[1:]]
            ):
                missing[0].load()

    @functools.cached_property
    def _compiled(self) -> CFunction:
        return compile_density(self._graph, self._variables, self._data)

    def _recorded(self, shapes: Sequence[tuple[int, ...]], arrays: Sequence[np.ndarray]) -> BoundDensity:
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        tape = Tape(int(ends[-1]))
        parts = np.split(tape.parameters.places, ends[:-1])
        values = [Traced(tape, part.reshape(shape)) for part, shape in zip(parts, shapes, strict=True)]
        (result,) = self._recording(
            dict(zip([*self._variables, *self._data], [*values, *arrays], strict=True))
        )
        return recorded(tape, result)

    def bind(self, shapes: Sequence[tuple[int, ...]], given: Mapping[np.ndarray, np.ndarray]) -> BoundDensity:
        """The density for variables of these shapes, with `given` in place of some data variables' values."""
        arrays = [
            np.asarray(value, variable.dtype, order="C")
            for value, variable in zip(self._data_program(given), self._data, strict=True)
        ]
        with contextlib.suppress(UnrecordableError):
            return self._recorded(shapes, arrays)
        return BoundDensity(self._compiled.address, address_table(shapes, arrays), arrays)
