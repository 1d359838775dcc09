"""Telling whether two PyTensor graphs are the same computation."""

import dataclasses
import enum
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from pytensor.scalar import ScalarOp

from .aliases import Graph
from .code_cache import source_digest

_PLAIN = (type(None), bool, int, float, complex, str, np.generic, np.dtype, enum.Enum, Type, type(...))


class _UnknownError(Exception):
    """A part of a graph whose behaviour cannot be read off it, such as a user's own operation."""


def _class_name(kind: type) -> str:
    """A library's class is known by its name, given the library's version, and ours by its source."""
    package = kind.__module__.partition(".")[0]
    if package not in ("builtins", "pytensor", "pymc", "bayes_rt") or "<locals>" in kind.__qualname__:
        raise _UnknownError
    source = source_digest(kind.__module__) if package == "bayes_rt" else ""
    return f"{kind.__module__}.{kind.__qualname__} {source}"


def _describe_op(op: Op) -> list[Any]:
    inner = getattr(op, "fgraph", None)
    if inner is None and not (hasattr(op, "__props__") or isinstance(op, ScalarOp)):
        raise _UnknownError
    # An inner graph's derivative can be replaced by any function.
    if any(value is not None for name, value in vars(op).items() if name.endswith("_overrides")):
        raise _UnknownError
    stated = [*getattr(op, "__props__", ()), "info", "truncate_gradient", "is_while", "o_type"]
    graph = None if inner is None else _describe_graph(inner.outputs, inner.inputs)
    return [graph, *(getattr(op, name, None) for name in stated)]


def _describe(value: Any) -> str:
    if isinstance(value, _PLAIN):
        return f"{type(value).__name__} {value!r}"
    if isinstance(value, type):
        return _class_name(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        return _describe([value.format, value.shape, entries.row, entries.col, entries.data])
    if isinstance(value, Mapping):
        return _describe(list(value.items()))
    if isinstance(value, Op):
        parts = _describe_op(value)
    elif isinstance(value, slice):
        parts = [value.start, value.stop, value.step]
    elif isinstance(value, tuple | list):
        parts = list(value)
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        raise _UnknownError
    return f"{_class_name(type(value))}({', '.join(map(_describe, parts))})"


def _describe_graph(outputs: Sequence[Graph], inputs: Sequence[Any]) -> str:
    numbers = {variable: n for n, variable in enumerate(inputs)}

    def name(variable: Any) -> str:
        if isinstance(variable, Constant):
            return _describe([variable.type, variable.data])
        if variable not in numbers:
            raise _UnknownError
        return str(numbers[variable])

    lines = [repr(variable.type) for variable in inputs]
    for node in toposort(outputs, blockers=inputs):
        types = [variable.type for variable in node.outputs]
        lines.append(f"{_describe(node.op)} {[*map(name, node.inputs)]} {types}")
        for variable in node.outputs:
            numbers.setdefault(variable, len(numbers) + len(inputs))
    return "\n".join([*lines, *map(name, outputs)])


def digest(outputs: Sequence[Graph], inputs: Sequence[Graph]) -> str | None:
    """A key that equal computations share across processes; None unless it can cover all of them."""
    try:
        return hashlib.sha256(_describe_graph(outputs, inputs).encode()).hexdigest()
    except _UnknownError:
        return None
