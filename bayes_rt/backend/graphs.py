"""Running a PyTensor graph with NumPy, and telling whether two graphs are the same computation."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.link.c.op import COp
from pytensor.scalar import ScalarOp
from pytensor.tensor.random.type import RandomType


class Program:
    """A graph run node by node, for work that is done once a data set or once a fit.

    That takes milliseconds where compiling takes seconds. It keeps no state, so threads may share it.
    """

    def __init__(self, outputs: Sequence[Any], inputs: Iterable[Any] = ()) -> None:
        self._outputs = list(outputs)
        self._nodes = list(toposort(self._outputs, blockers=list(inputs)))
        self._steps = [_step(node) for node in self._nodes]
        self._last_use = {variable: node for node in self._nodes for variable in node.inputs}
        for variable in self._outputs:
            self._last_use.pop(variable, None)

    def __call__(self, given: Mapping[Any, Any], rng: np.random.Generator | None = None) -> list[Any]:
        """The outputs, given values of the inputs and of any shared variables that are to be replaced."""
        values = dict(given)

        def value_of(variable: Any) -> Any:
            if variable in values:
                return values[variable]
            if isinstance(variable.type, RandomType) and rng is not None:
                return rng.spawn(1)[0]
            return variable.get_value(borrow=True) if isinstance(variable, SharedVariable) else variable.data

        with np.errstate(all="ignore"):
            for node, step in zip(self._nodes, self._steps, strict=True):
                results = step([value_of(variable) for variable in node.inputs], rng)
                for variable in node.inputs:
                    if self._last_use.get(variable) is node and variable.owner:
                        values.pop(variable, None)
                values |= {
                    out: result for out, result in zip(node.outputs, results, strict=True) if out not in given
                }
            return [value_of(variable) for variable in self._outputs]


def _step(node: Any) -> Callable[[list[Any], np.random.Generator | None], list[Any]]:
    """The function from a node's inputs to its outputs."""
    op = node.op
    if isinstance(op, OpFromGraph):
        inner = Program(op.inner_outputs)
        return lambda inputs, rng: inner(dict(zip(op.inner_inputs, inputs, strict=True)), rng)

    def performed(inputs: list[Any], rng: np.random.Generator | None) -> list[Any]:
        outputs = [[None] for _ in node.outputs]
        op.perform(node, inputs, outputs)
        return [value for (value,) in outputs]

    def through_thunk(inputs: list[Any], rng: np.random.Generator | None) -> list[Any]:
        storage = {variable: [value] for variable, value in zip(node.inputs, inputs, strict=True)}
        storage |= {variable: [None] for variable in node.outputs}
        computed = {variable: [variable not in node.outputs] for variable in storage}
        op.make_thunk(node, storage, computed, [], impl="py")()
        return [storage[variable][0] for variable in node.outputs]

    # Most operations' thunks only call `perform`, and cost more to make than to run.
    if type(op).make_thunk not in (Op.make_thunk, COp.make_thunk):
        return through_thunk
    op.prepare_node(node, None, None, "py")
    return performed


def _describe_op(op: Any) -> str:
    kind = f"{type(op).__module__}.{type(op).__qualname__}"
    if hasattr(op, "scalar_op"):
        return f"{kind} {_describe_op(op.scalar_op)} {getattr(op, '_props', tuple)()[1:]} {op}"
    inner = digest(op.inner_outputs, op.inner_inputs) if isinstance(op, HasInnerGraph) else ""
    # Only a library's own operations are known by their name and properties; its version is in the key.
    known = kind.startswith(("pytensor.", "pymc.", "bayes_rt.")) and (
        inner or isinstance(op, ScalarOp) or hasattr(op, "__props__")
    )
    if not known or inner is None:
        return f"{kind} at 0x"
    properties = [getattr(op, name) for name in getattr(op, "__props__", ())]
    return f"{kind} {op} {inner} {properties} {getattr(op, 'info', '')}"


def digest(outputs: Sequence[Any], inputs: Sequence[Any]) -> str | None:
    """A key that equal computations share across processes; None if some of the code is unknown."""
    numbers = {variable: n for n, variable in enumerate(inputs)}
    lines = [repr(variable.type) for variable in inputs]

    def name(variable: Any) -> str:
        if isinstance(variable, Constant):
            data = variable.data
            return f"{variable.type!r} {data.tobytes().hex() if isinstance(data, np.ndarray) else data!r}"
        return str(numbers.setdefault(variable, len(numbers)))

    for node in toposort(outputs, blockers=inputs):
        lines.append(
            f"{_describe_op(node.op)} {[name(variable) for variable in (*node.inputs, *node.outputs)]}"
        )
    text = "\n".join([*lines, *map(name, outputs)])
    return None if " at 0x" in text else hashlib.sha256(text.encode()).hexdigest()
