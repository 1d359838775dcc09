"""What each PyTensor operation records on a tape."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import ViewOp
from pytensor.raise_op import CheckAndRaise
from pytensor.sparse import math as sparse
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from .aliases import Node
from .interpreter import Instruction as Do
from .log_probabilities import WithoutGradient
from .numpy_program import Step, inner_step, numpy_step
from .pytensor_ops import CallDensity
from .tape import MAX_NUMBERS, Array, Tape, Traced, UnrecordableError, shape_of


def _where(tape: Tape, condition: Array, yes: Array, no: Array) -> Traced:
    if not isinstance(condition, Traced):
        return Traced(tape, np.where(condition, tape.places(yes), tape.places(no)))
    return tape.apply(Do.MASK, yes, condition) + tape.apply(Do.MASK, no, tape.apply(Do.EQUAL, condition, 0))


def _at_most(tape: Tape, x: Array, y: Array) -> Traced:
    return tape.apply(Do.LESS, x, y) + tape.apply(Do.EQUAL, x, y)


def _sign(tape: Tape, x: Array) -> Traced:
    return tape.apply(Do.LESS, 0, x) - tape.apply(Do.LESS, x, 0)


def _maximum(tape: Tape, x: Array, y: Array) -> Traced:
    # NaN in either gives NaN.
    return _where(tape, _at_most(tape, y, x) + (1 - tape.apply(Do.EQUAL, x, x)), x, y)


def _minimum(tape: Tape, x: Array, y: Array) -> Traced:
    return -_maximum(tape, -1.0 * x, -1.0 * y)


def _power(tape: Tape, x: Any, y: Array) -> Traced:
    squared = not isinstance(y, Traced) and np.size(y) == 1 and np.ravel(y)[0] == 2
    return x * x if squared else tape.apply(Do.POWER, x, y)


def _log1mexp(tape: Tape, x: Array) -> Traced:
    far, near = tape.apply(Do.LOG1P, -tape.apply(Do.EXP, x)), tape.apply(Do.LOG, -tape.apply(Do.EXPM1, x))
    return _where(tape, tape.apply(Do.LESS, x, -math.log(2)), far, near)


def _direct(instruction: Do) -> Callable[..., Traced]:
    return lambda tape, *operands: tape.apply(instruction, *operands)


_DIRECT = {
    ps.Sub: Do.SUBTRACT,
    ps.TrueDiv: Do.DIVIDE,
    ps.LT: Do.LESS,
    ps.EQ: Do.EQUAL,
    ps.Exp: Do.EXP,
    ps.Expm1: Do.EXPM1,
    ps.Log: Do.LOG,
    ps.Log1p: Do.LOG1P,
    ps.Softplus: Do.SOFTPLUS,
    ps.Sigmoid: Do.SIGMOID,
    ps.Sqrt: Do.SQRT,
    ps.Tanh: Do.TANH,
    ps.Sin: Do.SIN,
    ps.Cos: Do.COS,
    ps.Erf: Do.ERF,
    ps.Erfc: Do.ERFC,
    ps.Erfcx: Do.ERFCX,
    ps.GammaLn: Do.LOG_GAMMA,
}
# Truth values are 0 and 1.
_LOGICAL: dict[type, Callable[..., Any]] = {
    ps.AND: lambda tape, x, y: x * y,
    ps.OR: lambda tape, x, y: tape.apply(Do.LESS, 0, x + y),
    ps.Invert: lambda tape, x: 1 - x,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    **{kind: _direct(instruction) for kind, instruction in _DIRECT.items()},
    ps.Add: lambda tape, *terms: functools.reduce(operator.add, terms),
    ps.Mul: lambda tape, *factors: functools.reduce(operator.mul, factors),
    ps.Neg: lambda tape, x: -x,
    ps.Sqr: lambda tape, x: x * x,
    ps.Reciprocal: lambda tape, x: 1 / x,
    ps.Pow: _power,
    ps.Sign: _sign,
    ps.Abs: lambda tape, x: x * _sign(tape, x),
    ps.Log1mexp: _log1mexp,
    ps.GT: lambda tape, x, y: tape.apply(Do.LESS, y, x),
    ps.LE: _at_most,
    ps.GE: lambda tape, x, y: _at_most(tape, y, x),
    ps.NEQ: lambda tape, x, y: 1 - tape.apply(Do.EQUAL, x, y),
    ps.IsNan: lambda tape, x: 1 - tape.apply(Do.EQUAL, x, x),
    ps.IsInf: lambda tape, x: tape.apply(Do.EQUAL, x, math.inf) + tape.apply(Do.EQUAL, x, -math.inf),
    ps.Switch: _where,
    ps.Maximum: _maximum,
    ps.Minimum: _minimum,
    ps.Clip: lambda tape, x, low, high: _where(
        tape, tape.apply(Do.LESS, x, low), low, _where(tape, tape.apply(Do.LESS, high, x), high, x)
    ),
    ps.Identity: lambda tape, x: x,
    ps.Second: lambda tape, x, y: _broadcast(y, np.broadcast_shapes(shape_of(x), shape_of(y))),
}


def _broadcast(value: Any, size: Any) -> Array:
    if isinstance(value, Traced):
        return Traced(value.tape, np.broadcast_to(value.places, size))
    return np.broadcast_to(value, size)


def _scalar_rule(node: Any) -> Callable[..., Any]:
    kind, result = type(getattr(node.op, "scalar_op", node.op)), node.outputs[0].dtype
    if kind is ps.Cast and (result == "float64" or node.inputs[0].dtype == "bool"):
        return _ARITHMETIC[ps.Identity]
    logical = result == "bool" and kind in _LOGICAL
    if not logical and (kind not in _ARITHMETIC or (result == "bool" and kind is ps.Add)):
        raise UnrecordableError
    return (_LOGICAL if logical else _ARITHMETIC)[kind]


def _elementwise(tape: Tape, node: Any, *inputs: Any) -> Array:
    return _scalar_rule(node)(tape, *(x if isinstance(x, Traced) else np.asarray(x, float) for x in inputs))


def _sum(tape: Tape, terms: Traced, axes: Any) -> Traced:
    kept = [1 if axis in axes else size for axis, size in enumerate(shape_of(terms))]
    positions = np.arange(math.prod(kept)).reshape(kept)
    return tape.add_at(
        np.zeros(kept).squeeze(tuple(axes)), np.broadcast_to(positions, shape_of(terms)), terms
    )


def _reduce(tape: Tape, node: Any, x: Traced) -> Array:
    axes = tuple(axis for axis in range(x.places.ndim) if node.op.axis is None or axis in node.op.axis)
    kind = type(node.op.scalar_op)
    if kind is ps.Add:
        return _sum(tape, x, axes)
    if kind in (ps.AND, ps.OR):
        zeros = _sum(tape, tape.apply(Do.EQUAL, x, 0), axes)
        most = 1 if kind is ps.AND else math.prod(x.places.shape[axis] for axis in axes)
        return tape.apply(Do.LESS, zeros, most)
    if not x.places.size:
        raise UnrecordableError
    moved = np.moveaxis(x.places, axes, range(len(axes)))
    rows = moved.reshape(-1, *moved.shape[len(axes) :])
    while half := len(rows) // 2:
        pairs = _scalar_rule(node)(tape, Traced(tape, rows[:half]), Traced(tape, rows[half : 2 * half]))
        rows = np.concatenate([pairs.places, rows[2 * half :]])
    return Traced(tape, rows[0, ...])


def _accumulate(tape: Tape, node: Node, x: Traced) -> Array:
    """A running sum or product, in rounds that each reach twice as far back."""
    rows, reach = np.moveaxis(x.places, node.op.axis, 0), 1
    instruction = Do.ADD if node.op.mode == "add" else Do.MULTIPLY
    while reach < len(rows):
        later = tape.apply(instruction, Traced(tape, rows[reach:]), Traced(tape, rows[:-reach]))
        rows, reach = np.concatenate([rows[:reach], later.places]), 2 * reach
    return Traced(tape, np.moveaxis(rows, 0, node.op.axis))


def _dot(tape: Tape, node: Node, x: Array, y: Array) -> Array:
    if math.prod(shape_of(x)) * shape_of(y)[-1] > MAX_NUMBERS or shape_of(x)[-1] != shape_of(y)[-2]:
        raise UnrecordableError
    left, right = (
        Traced(tape, np.expand_dims(value.places, axis))
        if isinstance(value, Traced)
        else np.expand_dims(value, axis)
        for value, axis in ((x, -1), (y, -3))
    )
    products = tape.apply(Do.MULTIPLY, left, right)
    return _sum(tape, products, (products.places.ndim - 2,))


def _sparse_dot(tape: Tape, node: Node, matrix: Any, y: Any) -> Traced:
    if isinstance(matrix, Traced) and hasattr(y, "tocoo"):
        return Traced(tape, _sparse_dot(tape, node, y.T, Traced(tape, matrix.places.T)).places.T)
    if not (hasattr(matrix, "tocoo") and isinstance(y, Traced)):
        raise UnrecordableError
    entries, columns = matrix.tocoo(), y.places.shape[1:]
    weights = entries.data.reshape(-1, *[1] * len(columns))
    result = np.zeros((matrix.shape[0], *columns))
    positions = np.arange(result.size).reshape(result.shape)[entries.row]
    return tape.add_at(result, positions, weights * Traced(tape, y.places[entries.col]))


def _performed(node: Any, *inputs: Any) -> Any:
    if any(isinstance(value, Traced) for value in inputs):
        raise UnrecordableError
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, outputs)
    return [np.asarray(value) for (value,) in outputs]


def _rearrange(tape: Tape, node: Any, x: Array, *fixed: Any) -> list[Array]:
    return [Traced(tape, places) for places in _performed(node, tape.places(x), *fixed)]


def _update(tape: Tape, node: Any, x: Array, y: Array, *fixed: Any) -> Array:
    if node.op.set_instead_of_inc:
        return Traced(tape, _performed(node, tape.places(x), tape.places(y), *fixed)[0])
    if getattr(node.op, "ignore_duplicates", False) or any(isinstance(index, Traced) for index in fixed):
        raise UnrecordableError
    positions = np.arange(math.prod(shape_of(x))).reshape(shape_of(x))
    chosen = positions[tuple(subtensor.unflatten_index_variables(fixed, node.op.idx_list))]
    return tape.add_at(x, np.asarray(chosen), y)


def _checked(tape: Tape, node: Node, x: Array, *conditions: Array) -> Array:
    """As PyMC compiles it, a failed check of a distribution's parameters makes the density zero."""
    failed = -math.inf if getattr(node.op, "can_be_replaced_by_ninf", False) else math.nan
    for condition in conditions:
        x = _where(tape, condition, x, failed)
    return x


_REARRANGING = (
    DimShuffle,
    basic.ExtractDiag,
    basic.Split,
    extra_ops.Repeat,
    JoinDims,
    SplitDims,
    Reshape,
    SpecifyShape,
    subtensor.Subtensor,
    subtensor.AdvancedSubtensor,
)
_RULES: dict[Any, Callable[..., Any]] = {
    (Elemwise, ps.ScalarOp): _elementwise,
    _REARRANGING: _rearrange,
    CAReduce: _reduce,
    CheckAndRaise: _checked,
    (ViewOp, basic.ScalarFromTensor, basic.TensorFromScalar): lambda tape, node, x: x,
    (Shape, Shape_i): lambda tape, node, x: _performed(node, x.places),
    (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor): _update,
    basic.Alloc: lambda tape, node, x, *size: _broadcast(x, size),
    basic.MakeVector: lambda tape, node, *parts: Traced(tape, np.stack([*map(tape.places, parts)])),
    basic.Join: lambda tape, node, *parts: Traced(
        tape, np.concatenate([*map(tape.places, parts)], node.op.axis)
    ),
    extra_ops.CumOp: _accumulate,
    Dot: _dot,
    (sparse.Dot, sparse.StructuredDot): _sparse_dot,
    WithoutGradient: lambda tape, node, x: tape.without_gradient(x),
    # The second output is the gradient, which no log density reads.
    CallDensity: lambda tape, node, address, x, data: [tape.call(int(address), x, data), None],
}


def recording_step(node: Any) -> Step:
    """A node's step in a `Program`, which records whatever depends on the parameters."""
    op, plain = node.op, functools.cache(functools.partial(numpy_step, node))
    if inner := inner_step(node, recording_step):
        return inner
    core = op.core_op if isinstance(op, Blockwise) and isinstance(op.core_op, Dot) else op
    rule = next((rule for kinds, rule in _RULES.items() if isinstance(core, kinds)), None)

    def step(inputs: list[Any], rng: np.random.Generator | None) -> list[Any]:
        tape = next((value.tape for value in inputs if isinstance(value, Traced)), None)
        if tape is None:
            return plain()(inputs, rng)
        if rule is None:
            raise UnrecordableError
        results = rule(tape, node, *inputs)
        return results if isinstance(results, list) else [results]

    return step
