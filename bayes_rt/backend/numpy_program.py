"""Running a PyTensor graph with NumPy."""

import functools
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.link.c.op import COp
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from .aliases import Node
from .named_axes import lowered_node, needs_lowering

# The function from a node's inputs to its outputs.
type Step = Callable[[list[Any], np.random.Generator | None], list[Any]]

# PyTensor would run these in a Python loop over the elements.
_ON_ARRAYS: dict[type, Callable[..., Any]] = {
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Add: lambda *terms: functools.reduce(np.add, terms),
    ps.Mul: lambda *factors: functools.reduce(np.multiply, factors),
    ps.Second: lambda x, y: np.broadcast_arrays(x, y)[1].copy(),
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.Reciprocal: np.reciprocal,
    ps.Identity: np.array,
    ps.Cast: np.array,
}


def _on_arrays(scalar_op: Any) -> Callable[..., Any] | None:
    if type(scalar_op) in _ON_ARRAYS:
        return _ON_ARRAYS[type(scalar_op)]
    if (spec := getattr(scalar_op, "nfunc_spec", None)) is None:
        return None
    return pkgutil.resolve_name(":".join(spec[0].rsplit(".", 1)) if "." in spec[0] else f"numpy:{spec[0]}")


def inner_step(node: Node, step: Callable[[Any], Step]) -> Step | None:
    """The step of a node that stands for a graph, each node of which runs by `step`."""
    if isinstance(node.op, OpFromGraph):
        variables, outputs = node.op.inner_inputs, node.op.inner_outputs
    elif needs_lowering(node.op):
        variables, outputs = lowered_node(node)
    else:
        return None
    inner = Program(outputs, step=step)
    return lambda inputs, rng: inner(dict(zip(variables, inputs, strict=True)), rng)


def numpy_step(node: Node) -> Step:
    """A node run as directly as NumPy can."""
    op = node.op
    if inner := inner_step(node, numpy_step):
        return inner
    if isinstance(op, Elemwise) and len(node.outputs) == 1 and (function := _on_arrays(op.scalar_op)):
        if node.outputs[0].dtype == "float64":
            return lambda inputs, rng: [np.asarray(function(*[np.asarray(x, float) for x in inputs]), float)]
        if node.outputs[0].dtype == "bool":
            return lambda inputs, rng: [np.asarray(function(*inputs), bool)]
    checked = checking_step(node)
    if type(op).perform is not RandomVariable.perform:
        return checked

    def drawn(inputs: list[Any], rng: np.random.Generator | None) -> list[Any]:
        """A generator spawned for this run needs no copy, which would take longer than the draw."""
        if rng is None:
            return checked(inputs, rng)
        own, size, *arguments = inputs
        return [own, np.asarray(op.rng_fn(own, *arguments, None if size is None else tuple(size)), op.dtype)]

    return drawn


def checking_step(node: Any) -> Step:
    """A node run by PyTensor's own Python code, which checks shapes."""
    op = node.op
    if inner := inner_step(node, checking_step):
        return inner
    if isinstance(op, CAReduce) and not node.inputs[0].ndim:
        # pm.CAR sums a scalar over its last axis, which only a rewritten graph survives.
        return lambda inputs, rng: [np.asarray(inputs[0], node.outputs[0].dtype)]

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


class _Values(dict[Any, Any]):
    """The values of a graph's variables. Those of its shared variables are looked up as they are needed."""

    rng: np.random.Generator | None = None

    def __missing__(self, variable: Any) -> Any:
        if isinstance(variable.type, RandomType) and self.rng is not None:
            return self.rng.spawn(1)[0]
        return variable.get_value(borrow=True) if isinstance(variable, SharedVariable) else variable.data


class Program:
    """A graph run node by node, for work that is done once a data set or once a fit.

    That takes milliseconds where compiling takes seconds. It keeps no state, so threads may share it.
    """

    def __init__(
        self, outputs: Sequence[Any], inputs: Iterable[Any] = (), step: Callable[[Any], Step] = numpy_step
    ) -> None:
        self._outputs = list(outputs)
        nodes = list(toposort(self._outputs, blockers=list(inputs)))
        last_use = {variable: node for node in nodes for variable in node.inputs}
        self._constants = {variable: variable.data for variable in last_use if isinstance(variable, Constant)}
        spent: dict[Any, list[Any]] = {node: [] for node in nodes}
        for variable in last_use.keys() - set(self._outputs):
            if variable.owner:
                spent[last_use[variable]].append(variable)
        self._steps = [(step(node), node.inputs, node.outputs, spent[node]) for node in nodes]

    def __call__(self, given: Mapping[Any, Any], rng: np.random.Generator | None = None) -> list[Any]:
        """The outputs, given values of the inputs and of any shared variables that are to be replaced."""
        values = _Values(self._constants)
        values.update(given)
        values.rng = rng
        with np.errstate(all="ignore"):
            for step, inputs, outputs, spent in self._steps:
                results = step([values[variable] for variable in inputs], rng)
                for variable in spent:
                    values.pop(variable, None)
                for variable, result in zip(outputs, results, strict=True):
                    if variable not in given:
                        values[variable] = result
            return [values[variable] for variable in self._outputs]
