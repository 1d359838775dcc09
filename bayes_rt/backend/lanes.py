"""Eight numbers that a kernel treats as one.

The compiler vectorises long loops by itself, but a person's posterior spans some sixteen nodes, and there
its set-up costs more than the work. Lanes are LLVM's vectors, which it maps to what the processor has.
They take the arithmetic operators, with each other and with numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .aliases import Llvm, Vector
from .kernels import inline, step

LANES = 8


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


_REALS = Lanes(types.float64)


def _shuffle(builder: Llvm, vector: Llvm, places: list[int]) -> Llvm:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), places))


def _convert(context: Llvm, builder: Llvm, value: Llvm, source: Llvm, target: Llvm) -> Llvm:
    """A number is repeated in every lane."""
    if isinstance(source, Lanes) or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    number = context.cast(builder, value, source, target.dtype)
    vector = builder.insert_element(context.get_value_type(target)(None), number, ir.IntType(32)(0))
    return _shuffle(builder, vector, [0] * LANES)


def _operands(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> list[Llvm]:
    pairs = zip(arguments, signature.args, strict=True)
    return [_convert(context, builder, value, kind, signature.return_type) for value, kind in pairs]


def _lanes_among(*kinds: Any) -> Lanes | None:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _define(function: Callable[..., Any], on_reals: str, on_integers: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _lanes_among(left, right))

    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        instruction = getattr(builder, on_reals if signature.return_type == _REALS else on_integers)
        return instruction(*_operands(context, builder, signature, arguments))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(emit)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}.items():
    _define(getattr(operator, _name), *_instructions)
    _define(getattr(operator, f"i{_name}"), *_instructions)


def _chooser(comparison: str) -> Any:
    @intrinsic
    def choose(context: Llvm, value: Llvm, bound: Llvm) -> Llvm:
        def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
            value, bound = _operands(context, builder, signature, arguments)
            return builder.select(builder.fcmp_ordered(comparison, value, bound), bound, value)

        return (_lanes_among(value, bound) or types.float64)(value, bound), emit

    return choose


def _reinterpreter(source: Any, target: Any) -> Any:
    @intrinsic
    def reinterpret(context: Llvm, value: Llvm) -> Llvm:
        def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
            return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

        return (Lanes(target)(value) if isinstance(value, Lanes) else target(source)), emit

    return reinterpret


# These four take numbers too. A NaN as the first argument stays NaN.
at_least, at_most = _chooser("<"), _chooser(">")
to_bits, from_bits = _reinterpreter(types.float64, types.int64), _reinterpreter(types.int64, types.float64)


def _reducer(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduce(context: Llvm, value: Llvm) -> Llvm:
        def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
            vector, half = arguments[0], LANES
            while half := half // 2:
                vector = combine(builder, vector, _shuffle(builder, vector, [n ^ half for n in range(LANES)]))
            return builder.extract_element(vector, ir.IntType(32)(0))

        return types.float64(_REALS), emit

    return reduce


total = _reducer(lambda builder, a, b: builder.fadd(a, b))
largest = _reducer(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def sqrt(context: Llvm, value: Llvm) -> Llvm:
    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), arguments
        )

    return _REALS(_REALS), emit


@intrinsic
def where_negative(context: Llvm, sign: Llvm, chosen: Llvm, otherwise: Llvm) -> Llvm:
    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        sign, *choices = _operands(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", sign, sign.type([0.0] * LANES)), *choices)

    return _REALS(sign, chosen, otherwise), emit


@intrinsic
def repeated(context: Llvm, number: Llvm) -> Llvm:
    return _REALS(number), lambda *arguments: _operands(*arguments)[0]


def _address(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
    kind, index = signature.args[:2]
    places = cgutils.unpack_tuple(builder, arguments[1]) if kind.ndim > 1 else [arguments[1]]
    kinds = index if kind.ndim > 1 else [index]
    places = [context.cast(builder, *pair, types.intp) for pair in zip(places, kinds, strict=True)]
    array = context.make_array(kind)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, places)
    return builder.bitcast(pointer, context.get_value_type(_REALS).as_pointer())


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(context: Llvm, array: Llvm, index: Llvm) -> Llvm:
    """The lanes that start at an index of a contiguous array. Nothing checks that they lie inside it."""

    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_REALS(array, index), emit) if _holds_lanes(array) else None


@intrinsic
def store(context: Llvm, array: Llvm, index: Llvm, value: Llvm) -> Llvm:
    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        lanes = _convert(context, builder, arguments[2], signature.args[2], _REALS)
        builder.store(lanes, _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return (types.none(array, index, value), emit) if _holds_lanes(array) else None


@inline
def add_to(array: np.ndarray, index: Any, value: Vector) -> None:
    store(array, index, load(array, index) + value)


@inline
def whole_lanes(count: int) -> int:
    """The least multiple of LANES that holds a count."""
    return (count + LANES - 1) // LANES * LANES


@step
def empty_lanes(rows: int, columns: int) -> np.ndarray:
    """A matrix that starts on a cache line. Lanes that straddle two lines take twice as long to move."""
    spare = np.empty(rows * columns + LANES)
    skipped = -np.int64(spare.ctypes.data) // 8 % LANES
    return spare[skipped : skipped + rows * columns].reshape((rows, columns))


@step
def zero_lanes(rows: int, columns: int) -> np.ndarray:
    matrix = empty_lanes(rows, columns)
    for row in range(rows):
        for column in range(columns):
            matrix[row, column] = 0.0
    return matrix
