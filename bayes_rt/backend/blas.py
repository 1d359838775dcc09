"""BLAS and LAPACK routines for row-major arrays, which numba lacks or is slow to compile.

Their addresses travel with a kernel's data, since code that held them could not be cached.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .aliases import Llvm
from .kernels import loop, step

_UPPER, _PLAIN = map(ord, "UN")


def routines() -> np.ndarray:
    names = (("blas", "dsyrk"), ("lapack", "dpotrf"), ("lapack", "dpotri"), ("blas", "dgemm"))
    return np.array(
        [get_cython_function_address(f"scipy.linalg.cython_{kind}", name) for kind, name in names]
    )


@intrinsic
def _fortran(context: Llvm, address: Llvm, arguments: Llvm) -> Llvm:
    """Call a routine. An array goes by its address, and a number as a C int or double by reference."""

    def emit(context: Llvm, builder: Llvm, signature: Llvm, values: Llvm) -> Llvm:
        pointer, passed = context.get_value_type(types.voidptr), []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                place = context.make_array(kind)(context, builder, value).data
            else:
                # A letter is passed as an int, whose first byte it is.
                number = (
                    context.cast(builder, value, kind, types.intc)
                    if isinstance(kind, types.Integer)
                    else value
                )
                place = cgutils.alloca_once_value(builder, number)
            passed.append(builder.bitcast(place, pointer))
        function = ir.FunctionType(ir.VoidType(), [pointer] * len(passed))
        builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(types.int64, arguments), emit


@loop
def subtract_gram(routines: np.ndarray, target: np.ndarray, rows: np.ndarray) -> None:
    """target -= rows' rows, in the lower triangle only."""
    size = target.shape[0]
    if size and rows.shape[0]:
        _fortran(routines[0], (_UPPER, _PLAIN, size, rows.shape[0], -1.0, rows, size, 1.0, target, size))


@step
def factor(routines: np.ndarray, matrix: np.ndarray) -> bool:
    """Replace the lower triangle by its Cholesky factor. False if the matrix is not positive definite."""
    size, failure = matrix.shape[0], np.zeros(1, np.intc)
    if size:
        _fortran(routines[1], (_UPPER, size, matrix, size, failure))
    return failure[0] == 0


@step
def invert_factored(routines: np.ndarray, matrix: np.ndarray) -> None:
    """Replace a Cholesky factor by the lower triangle of its matrix's inverse."""
    size = matrix.shape[0]
    if size:
        _fortran(routines[2], (_UPPER, size, matrix, size, np.zeros(1, np.intc)))


@loop
def multiply(routines: np.ndarray, rows: np.ndarray, square: np.ndarray, out: np.ndarray) -> None:
    """out = rows square."""
    size, n = square.shape[0], rows.shape[0]
    if size and n:
        _fortran(routines[3], (_PLAIN, _PLAIN, size, n, size, 1.0, square, size, rows, size, 0.0, out, size))
