"""What a kernel is written with: its decorators, its packed data and the C signature of a density."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import add_symbol
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .aliases import Address, Llvm
from .jit import CFunction, callee, entry_point
from .threads import one_blas_thread

# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "error_model": "numpy",
    "nogil": True,
    "_nrt": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    return entry_point(function, OPTIONS)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that allocates arrays."""
    return callee(function, OPTIONS)


def loop(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that allocates nothing, so that its slices cost no reference counts."""
    return callee(function, OPTIONS | {"_nrt": False})


def inline(function: Callable[..., Any]) -> Any:
    """Compile a few lines into their caller, where they can vectorise with its loop."""
    return callee(function, OPTIONS | {"_nrt": False, "forceinline": True})


def exact(function: Callable[..., Any]) -> Any:
    """Like `inline`, for arithmetic that must stay in the order written."""
    return callee(function, OPTIONS | {"_nrt": False, "forceinline": True, "fastmath": {"contract"}})


def view(function: Callable[..., Any]) -> Any:
    """Like `inline`, for a function that returns a view of memory that numba does not own."""
    return callee(function, OPTIONS | {"forceinline": True})


def pack(arrays: Sequence[Any]) -> np.ndarray:
    """Lay arrays end to end in one vector, behind a header of their places.

    One argument compiles far sooner than twenty. A kernel reads real arrays back with `reals`, int8
    arrays with `small_integers` and other whole numbers with `integers`.
    """
    flat = [np.ravel(array) for array in arrays]
    kinds = [
        np.dtype(float if a.dtype.kind == "f" else np.int8 if a.dtype == np.int8 else np.int64) for a in flat
    ]
    words = [-(-array.size * kind.itemsize // 8) for array, kind in zip(flat, kinds, strict=True)]
    places = np.cumsum([len(flat) + 1, *words])
    packed = np.zeros(places[-1], np.int64)
    packed[: len(places)] = places
    for array, kind, start in zip(flat, kinds, places, strict=False):
        packed[start:].view(kind)[: array.size] = array
    return packed


@view
def integers(packed: Address, index: int) -> np.ndarray:
    """The flattened integer array at a position of `pack`'s list, given the vector's address."""
    header = numba.carray(packed, index + 2, np.int64)
    return numba.carray(packed, header[index + 1], np.int64)[header[index] :]


@view
def reals(packed: Address, index: int) -> np.ndarray:
    """The flattened real array at a position of `pack`'s list, given the vector's address."""
    header = numba.carray(packed, index + 2, np.int64)
    return numba.carray(packed, header[index + 1], np.float64)[header[index] :]


@view
def small_integers(packed: Address, index: int) -> np.ndarray:
    """The flattened int8 array at a position of `pack`'s list, padded with zeros to whole words."""
    header = numba.carray(packed, index + 2, np.int64)
    return numba.carray(packed, 8 * header[index + 1], np.int8)[8 * header[index] :]


# Every compiled density has the C signature: log density = f(parameters, gradient, data, report).
# `report` is null, or a table that the density fills with a row for each person or trial.
SIGNATURE = types.float64(types.voidptr, types.voidptr, types.voidptr, types.voidptr)


class Density(CFunction):
    """A log density with its gradient. A graph calls it by address, so it compiles once for all models."""

    def __init__(self, function: Callable[..., float], pieces: Sequence["Piece"] = ()) -> None:
        super().__init__(function, SIGNATURE, OPTIONS)
        self.pieces = tuple(pieces)

    @functools.cached_property
    def address(self) -> int:
        self.load()
        for piece in self.pieces:
            piece.slot[0] = piece.address
        return super().address


class Piece(Density):
    """A part of densities that is compiled on its own: once for all of them, and in another process.

    They call it through `call`, which finds its address in a slot that has the piece's name.
    """

    def __init__(self, function: Callable[..., float]) -> None:
        super().__init__(function)
        self.slot, name = np.zeros(1, np.int64), self.name
        add_symbol(name, self.slot.ctypes.data)

        def call(context: Llvm, parameters: Llvm, gradient: Llvm, data: Llvm, table: Llvm) -> Llvm:
            """The report is an array here, which keeps it alive during the call."""

            def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
                pointer, report = arguments[0].type, context.make_array(table)(context, builder, arguments[3])
                kind = ir.FunctionType(ir.DoubleType(), [pointer] * 4).as_pointer()
                slot = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, kind, name)
                return builder.call(
                    builder.load(slot), [*arguments[:3], builder.bitcast(report.data, pointer)]
                )

            return types.float64(*SIGNATURE.args[:3], table), emit

        self.call = intrinsic(call)


_C_DENSITY = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4)


def evaluate(
    address: int, parameters: np.ndarray, data: np.ndarray, report: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Call a density from Python, which other threads may use meanwhile."""
    parameters = np.ascontiguousarray(parameters, float)
    gradient = np.zeros(parameters.size)
    table = None if report is None else report.ctypes.data
    with one_blas_thread():
        value = _C_DENSITY(address)(parameters.ctypes.data, gradient.ctypes.data, data.ctypes.data, table)
    return value, gradient


@intrinsic
def call(context: Llvm, address: Llvm, parameters: Llvm, gradient: Llvm, data: Llvm) -> Llvm:
    """Call a density from compiled code. All four arguments are addresses."""

    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        pointer = context.get_value_type(types.voidptr)
        function = builder.inttoptr(
            arguments[0], ir.FunctionType(ir.DoubleType(), [pointer] * 4).as_pointer()
        )
        return builder.call(
            function, [*(builder.inttoptr(at, pointer) for at in arguments[1:]), pointer(None)]
        )

    return types.float64(types.int64, types.int64, types.int64, types.int64), emit


@intrinsic
def as_pointer(context: Llvm, address: Llvm) -> Llvm:
    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


@intrinsic
def is_null(context: Llvm, pointer: Llvm) -> Llvm:
    def emit(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        return cgutils.is_null(builder, arguments[0])

    return types.boolean(types.voidptr), emit
