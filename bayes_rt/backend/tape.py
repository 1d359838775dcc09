"""Recording arithmetic on arrays, with its derivative, as instructions for the interpreter.

Once the data are known, so is every shape and index. An array that depends on the parameters is then an
array of places in the interpreter's vector, and NumPy slices, joins and broadcasts it while recording.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .interpreter import Instruction as Do
from .kernels import pack

# An instruction costs about a nanosecond a number. Past this many numbers, compiling a graph pays.
MAX_NUMBERS = 150_000
# Until the vector's length is known, this marks a place as that of a derivative.
_DERIVATIVE = 2**40


class UnrecordableError(Exception):
    """A computation has an operation that the interpreter lacks, or is too large for it."""


@dataclass(frozen=True, eq=False)
class Traced:
    """An array that depends on the parameters."""

    tape: "Tape"
    places: np.ndarray
    __array_ufunc__ = None  # so that an array on the left hands the operation over

    def __add__(self, other: Any) -> Any:
        return self.tape.apply(Do.ADD, self, other)

    def __sub__(self, other: Any) -> Any:
        return self.tape.apply(Do.SUBTRACT, self, other)

    def __rsub__(self, other: Any) -> Any:
        return self.tape.apply(Do.SUBTRACT, other, self)

    def __mul__(self, other: Any) -> Any:
        return self.tape.apply(Do.MULTIPLY, self, other)

    def __truediv__(self, other: Any) -> Any:
        return self.tape.apply(Do.DIVIDE, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self.tape.apply(Do.DIVIDE, other, self)

    def __neg__(self) -> Any:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__


type Array = Traced | np.ndarray | float


def shape_of(value: Array) -> tuple[int, ...]:
    return value.places.shape if isinstance(value, Traced) else getattr(value, "shape", ())


_ERF_SLOPE = 2 / math.sqrt(math.pi)
# The derivatives of z by x and by y, given a tape's `apply`, x, y and z. Comparisons have none, and for
# 1 and -1 there is the instruction that passes a derivative on.
_SLOPES: dict[Do, tuple[Callable[..., Any] | Do, ...]] = {
    Do.ADD: (Do.ADD, Do.ADD),
    Do.SUBTRACT: (Do.ADD, Do.SUBTRACT),
    Do.MULTIPLY: (lambda do, x, y, z: y, lambda do, x, y, z: x),
    Do.DIVIDE: (lambda do, x, y, z: 1 / y, lambda do, x, y, z: -z / y),
    Do.POWER: (lambda do, x, y, z: y * do(Do.POWER, x, y - 1), lambda do, x, y, z: z * do(Do.LOG, x)),
    Do.EXP: (lambda do, x, y, z: z,),
    Do.EXPM1: (lambda do, x, y, z: do(Do.EXP, x),),
    Do.LOG: (lambda do, x, y, z: 1 / x,),
    Do.LOG1P: (lambda do, x, y, z: 1 / (1 + x),),
    Do.SOFTPLUS: (lambda do, x, y, z: do(Do.SIGMOID, x),),
    Do.SIGMOID: (lambda do, x, y, z: z * do(Do.SIGMOID, -x),),
    Do.SQRT: (lambda do, x, y, z: 0.5 / z,),
    Do.TANH: (lambda do, x, y, z: 1 - z * z,),
    Do.SIN: (lambda do, x, y, z: do(Do.COS, x),),
    Do.COS: (lambda do, x, y, z: -do(Do.SIN, x),),
    Do.ERF: (lambda do, x, y, z: _ERF_SLOPE * do(Do.EXP, -x * x),),
    Do.ERFC: (lambda do, x, y, z: -_ERF_SLOPE * do(Do.EXP, -x * x),),
    Do.ERFCX: (lambda do, x, y, z: 2 * x * z - _ERF_SLOPE,),
    Do.LOG_GAMMA: (lambda do, x, y, z: do(Do.DIGAMMA, x),),
}


class Tape:
    """The instructions for one function of `size` parameters, and those that run back for its gradient.

    The parameters have the first places, results the following ones, and constants negative ones.
    """

    def __init__(self, size: int) -> None:
        self.parameters = Traced(self, np.arange(size))
        self.held: list[np.ndarray] = []  # the arrays whose addresses the instructions hold
        self._end, self._start, self._listed = size, 0, 0
        self._forward: list[tuple[int, ...]] = []
        self._backward: list[tuple[int, ...]] = []
        self._constants: list[np.ndarray] = []
        self._lists: list[np.ndarray] = []
        self._blocks: dict[Any, int] = {}
        self._differentiating = True

    def _check_room(self, size: int) -> None:
        if self._end - self._start + size > MAX_NUMBERS:
            raise UnrecordableError

    def _new_block(self, size: int) -> int:
        self._check_room(size)
        self._end += size
        return self._end - size

    def _list(self, numbers: Any) -> int:
        self._lists.append(np.ravel(numbers))
        self._listed += self._lists[-1].size
        return self._listed - self._lists[-1].size

    def _traced(self, start: int, shape: tuple[int, ...]) -> Traced:
        return Traced(self, np.arange(start, start + math.prod(shape)).reshape(shape))

    def _copy(self, places: np.ndarray) -> int:
        size, start, at = places.size, self._new_block(places.size), self._list(places)
        self._forward.append((Do.GATHER, size, start, 0, 0, at))
        self._backward.append((Do.SCATTER, size, _DERIVATIVE + start, _DERIVATIVE, 0, at))
        return start

    def _block(self, value: Array, shape: tuple[int, ...]) -> int:
        """Where a value, broadcast to a shape, lies in one piece."""
        size = math.prod(shape)
        self._check_room(size)
        array = value.places if isinstance(value, Traced) else np.asarray(value, float)
        flat = (array if array.size == size else np.full(shape, array)).ravel()
        key = isinstance(value, Traced), flat.tobytes()
        if key not in self._blocks:
            if not isinstance(value, Traced):
                self._constants.append(flat)
                self._blocks[key] = self._start = self._start - size
            elif size and key[1] == np.arange(flat[0], flat[0] + size, dtype=flat.dtype).tobytes():
                self._blocks[key] = int(flat[0])
            else:
                self._blocks[key] = self._copy(flat)
        return self._blocks[key]

    def places(self, value: Array) -> np.ndarray:
        if not isinstance(value, Traced):
            value = self._traced(self._block(value, np.shape(value)), np.shape(value))
        return value.places

    def apply(self, instruction: Do, *operands: Array) -> Traced:
        """An elementwise instruction on one or two arrays."""
        shapes = {*map(shape_of, operands)} - {()} or {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()
        size, starts = math.prod(shape), [self._block(operand, shape) for operand in operands]
        start = self._new_block(size)
        self._forward.append((instruction, size, start, starts[0], starts[-1], 0))
        result = self._traced(start, shape)
        if instruction == Do.MASK and isinstance(operands[0], Traced):
            # Through a temporary, since a derivative that is masked out need not be finite.
            masked = self._new_block(size)
            self._backward.append((Do.ADD, size, *[_DERIVATIVE + starts[0]] * 2, masked, 0))
            self._backward.append((Do.MASK, size, masked, _DERIVATIVE + start, starts[1], 0))
        elif self._differentiating:
            self._differentiating = False
            values = [
                self._traced(first, shape) if isinstance(operand, Traced) else np.asarray(operand, float)
                for first, operand in zip(starts, operands, strict=True)
            ]
            for slope, value, first in zip(_SLOPES.get(instruction, ()), values, starts, strict=False):
                if not isinstance(value, Traced):
                    continue
                target, source = _DERIVATIVE + first, _DERIVATIVE + start
                if isinstance(slope, Do):
                    self._backward.append((slope, size, target, target, source, 0))
                else:
                    factor = self._block(slope(self.apply, values[0], values[-1], result), shape)
                    self._backward.append((Do.CHAIN, size, target, factor, source, 0))
            self._differentiating = True
        return result

    def without_gradient(self, value: Traced) -> Traced:
        """A copy through which no derivative flows back."""
        self._differentiating = False
        copy = self.apply(Do.ADD, value, 0.0)
        self._differentiating = True
        return copy

    def add_at(self, base: Array, positions: np.ndarray, terms: Array) -> Traced:
        """A copy of `base`, with each term added at its position in the flattened array."""
        source, start = self._block(terms, positions.shape), self._copy(self.places(base))
        size, at = positions.size, self._list(start + positions)
        self._forward.append((Do.SCATTER, size, source, 0, 0, at))
        self._backward.append((Do.GATHER, size, _DERIVATIVE + source, _DERIVATIVE, 0, at))
        return self._traced(start, shape_of(base))

    def call(self, address: int, parameters: Traced, data: np.ndarray) -> Traced:
        """The value of a compiled density."""
        size, source = parameters.places.size, self._block(parameters, shape_of(parameters))
        start, repeated = self._new_block(1 + size), self._new_block(size)
        self.held.append(data)
        self._forward.append((Do.CALL, size, start, source, 0, self._list([address, data.ctypes.data])))
        self._backward.append((Do.CHAIN, size, _DERIVATIVE + source, start + 1, repeated, 0))
        self._backward.append((Do.GATHER, size, repeated, _DERIVATIVE, 0, self._list(np.full(size, start))))
        return self._traced(start, ())

    def packed(self, result: Array) -> np.ndarray:
        """The data with which `interpreter.run_tape` gives a scalar result and its gradient."""
        place, length = int(self.places(result)), self._end - self._start
        code = np.array([*self._forward, *reversed(self._backward)], np.int64).reshape(-1, 6)
        starts = code[:, 2:5]
        starts += np.where(starts > _DERIVATIVE // 2, length - _DERIVATIVE, 0) - self._start
        lists = np.concatenate([np.zeros(0, np.int64), *self._lists])
        constants = np.concatenate([np.zeros(0), *reversed(self._constants)])
        return pack(
            [code, lists, constants, np.array([self.parameters.places.size, length, place - self._start])]
        )
