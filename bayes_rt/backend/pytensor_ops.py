"""The PyTensor operations that put compiled densities, and summaries of data, into a graph."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch import basic as dispatch
from pytensor.tensor.sharedvar import TensorSharedVariable

from .aliases import Address, Graph, Node
from .kernels import Density, call, evaluate


class ExactData(TensorSharedVariable):
    """Data of a fixed type, such as scores in one byte each. It refuses values that the type would change."""

    @classmethod
    def of(cls, array: np.ndarray, name: str) -> "ExactData":
        kind = pt.TensorType(array.dtype.name, (None,) * array.ndim)
        return cls(type=kind, value=np.array(array), strict=False, allow_downcast=True, name=name)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        values = np.ma.getdata(new_value)
        if np.ma.is_masked(new_value):
            values = np.where(new_value.mask, np.nan, values)
        with np.errstate(invalid="ignore"):
            stored = values.astype(self.dtype)
        if not np.array_equal(stored, values, equal_nan=True):
            raise ValueError(
                f"{self.name} holds whole numbers ({self.dtype}), which cannot stand for "
                f"{values[stored != values][0]}. Build the model anew on the new data: reading them codes "
                "missing and invalid values."
            )
        super().set_value(stored, borrow)


class Derive(Op):
    """A NumPy function of data alone, such as sums, patterns or crude estimates.

    Because it stands in the graph, swapped data can never leave its result stale. `bayes_rt.sample`
    runs it once for each data set. Other samplers reach it at every gradient, so it remembers its last
    answer.
    """

    __props__ = ("function", "dtype", "ndim")

    def __init__(self, function: Callable[..., Any], dtype: str, ndim: int) -> None:
        self.function, self.dtype, self.ndim = function, dtype, ndim
        self._last: tuple[list[np.ndarray], np.ndarray] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A remembered address means nothing in another process.
        return Derive, (self.function, self.dtype, self.ndim)

    def make_node(self, *inputs: Any) -> Node:
        output = pt.tensor(dtype=self.dtype, shape=(None,) * self.ndim)
        return Apply(self, [pt.as_tensor(value) for value in inputs], [output])

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        last = self._last
        if last is None or not all(map(np.array_equal, last[0], inputs)):
            result = np.asarray(self.function(*inputs), self.dtype, order="C")
            last = self._last = [np.array(value) for value in inputs], result
        return last[1].copy()

    def perform(self, node: Node, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        outputs[0][0] = self.compute(*inputs)

    def do_constant_folding(self, fgraph: Any, node: Node) -> bool:
        return False

    def connection_pattern(self, node: Node) -> list[list[bool]]:
        return [[False] for _ in node.inputs]


@dispatch.register_funcify_and_cache_key(Derive)
def _compile_derive(op: Derive, node: Node, **_: Any) -> tuple[Any, None]:
    result_type = numba.types.Array(numba.from_dtype(np.dtype(op.dtype)), op.ndim, "C")
    compute = op.compute

    @dispatch.numba_njit
    def derive(*inputs: Address) -> Any:
        with numba.objmode(result=result_type):
            result = compute(*inputs)
        return result  # noqa: RET504  (object mode hands over a name)

    return derive, None


class CallDensity(Op):
    """A compiled density's value and gradient in one pass."""

    __props__ = ()

    def make_node(self, address: Graph, parameters: Graph, data: Graph) -> Node:
        return Apply(self, [address, parameters, data], [pt.dscalar(), parameters.type()])

    def perform(self, node: Node, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        value, gradient = evaluate(int(inputs[0]), inputs[1], np.ascontiguousarray(inputs[2]))
        outputs[0][0], outputs[1][0] = np.asarray(value), gradient

    def connection_pattern(self, node: Node) -> list[list[bool]]:
        return [[False, False], [True, True], [False, False]]

    def pullback(
        self, inputs: Sequence[Graph], outputs: Sequence[Graph], cotangents: Sequence[Graph]
    ) -> list[Graph]:
        first_order = isinstance(cotangents[1].type, DisconnectedType)
        gradient = cotangents[0] * outputs[1] if first_order else grad_not_implemented(self, 1, inputs[1])
        return [DisconnectedType()(), gradient, DisconnectedType()()]


@dispatch.register_funcify_default_op_cache_key(CallDensity)
def _compile_call(op: CallDensity, node: Node, **_: Any) -> Any:
    @dispatch.numba_njit
    def call_density(address: Address, parameters: Address, data: Address) -> Any:
        # Both vectors are fresh results of other operations, and so contiguous.
        gradient = np.zeros(parameters.size)
        value = call(address.item(), parameters.ctypes.data, gradient.ctypes.data, data.ctypes.data)
        return np.asarray(value), gradient

    return call_density


def _address(density: Density) -> int:
    return density.address


def densities_in(variables: Sequence[Any]) -> list[Density]:
    """The compiled densities whose addresses are among some variables."""
    functions: list[Any] = [
        getattr(variable.owner.op, "function", None) for variable in variables if variable.owner
    ]
    return [function.args[0] for function in functions if getattr(function, "func", None) is _address]


def log_density(density: Density, parameters: Sequence[Any], arrange: Any, data: Sequence[Any]) -> Graph:
    """The graph of a compiled density.

    Parameters
    ----------
    density
        The kernel.
    parameters
        Its parameters, which it receives flattened and joined.
    arrange
        A NumPy function from the values of `data` to the packed vector that the kernel reads.
    data
        Variables that do not depend on any parameter.
    """
    joined = pt.concatenate([pt.as_tensor(part).astype("float64").ravel() for part in parameters])
    address = Derive(functools.partial(_address, density), "int64", 0)()
    return CallDensity()(address, joined, Derive(arrange, "int64", 1)(*data))[0]
