"""The one compiled function that runs every tape: a list of instructions on blocks of a vector."""

import math
from enum import IntEnum, auto

import numba
import numpy as np

from .aliases import Address
from .kernels import Density, call, exact, integers, loop, reals
from .vector_math import exp, log


class Instruction(IntEnum):
    """Each reads the blocks x and y, and writes the block z. `places` is the instruction's own list."""

    GATHER = auto()  # z += x[places]
    SCATTER = auto()  # x[places] += z
    CHAIN = auto()  # z += x * y, which is 0 where y is, even if x is not finite
    CALL = auto()  # z = a compiled density at x, followed by its gradient
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MASK = auto()  # z = x where y is not 0, else 0
    LESS = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    SOFTPLUS = auto()
    SIGMOID = auto()
    EQUAL = auto()
    SQRT = auto()
    POWER = auto()
    EXPM1 = auto()
    TANH = auto()
    SIN = auto()
    COS = auto()
    ERF = auto()
    ERFC = auto()
    ERFCX = auto()
    LOG_GAMMA = auto()
    DIGAMMA = auto()


# The parts of a packed tape. A row of CODE holds the instruction, the blocks' length, the starts of z, x
# and y, and the start of its list in PLACES.
CODE, PLACES, CONSTANTS, SIZES = range(4)
ROW = 6


@exact
def _exp(x: float) -> float:
    return 0.0 if x < -700 else math.inf if x > 700 else exp(x)


@exact
def _log(x: float) -> float:
    return log(x) if (x > 0) & (x < math.inf) else -math.inf if x == 0 else x if x > 0 else math.nan


@exact
def _log1p(x: float) -> float:
    rounded = 1 + x
    return _log(rounded) - ((rounded - 1 - x) / rounded if (x > -1) & (x < 1) else 0.0)


@exact
def _erfcx(x: float) -> float:
    w = 0.5 / (x * x)
    series = 1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w))))
    return math.exp(x * x) * math.erfc(x) if x < 25 else series / (x * math.sqrt(math.pi))


@exact
def _digamma(x: float) -> float:
    total = 0.0
    if x < 0:
        total, x = -math.pi / math.tan(math.pi * x), 1 - x
    while x < 12:
        total, x = total - 1 / x, x + 1
    w = 1 / (x * x)
    series = w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))
    return total + math.log(x) - 0.5 / x - series


@loop
def _one_at_a_time(instruction: int, x: float, y: float) -> float:
    if instruction == Instruction.EQUAL:
        return 1.0 if x == y else 0.0
    if instruction == Instruction.POWER:
        return x**y
    if instruction == Instruction.EXPM1:
        return math.expm1(x)
    if instruction == Instruction.TANH:
        return math.tanh(x)
    if instruction == Instruction.SIN:
        return math.sin(x)
    if instruction == Instruction.COS:
        return math.cos(x)
    if instruction == Instruction.ERF:
        return math.erf(x)
    if instruction == Instruction.ERFC:
        return math.erfc(x)
    if instruction == Instruction.ERFCX:
        return _erfcx(x)
    if instruction == Instruction.LOG_GAMMA:
        return math.lgamma(x)
    return _digamma(x)


@loop
def _run(code: np.ndarray, places: np.ndarray, v: np.ndarray) -> None:
    # With unsigned positions numba does not look for negative ones, which would keep loops from vectorising.
    for row in range(0, code.size, ROW):
        instruction, n = code[row], np.uint64(code[row + 1])
        z, x, y = np.uint64(code[row + 2]), np.uint64(code[row + 3]), np.uint64(code[row + 4])
        at = np.uint64(code[row + 5])
        if instruction == Instruction.CHAIN:
            for i in range(n):
                product = v[x + i] * v[y + i]
                v[z + i] += product if v[y + i] != 0 else 0.0
        elif instruction == Instruction.GATHER:
            for i in range(n):
                v[z + i] += v[x + np.uint64(places[at + i])]
        elif instruction == Instruction.SCATTER:
            for i in range(n):
                v[x + np.uint64(places[at + i])] += v[z + i]
        elif instruction == Instruction.ADD:
            for i in range(n):
                v[z + i] = v[x + i] + v[y + i]
        elif instruction == Instruction.SUBTRACT:
            for i in range(n):
                v[z + i] = v[x + i] - v[y + i]
        elif instruction == Instruction.MULTIPLY:
            for i in range(n):
                v[z + i] = v[x + i] * v[y + i]
        elif instruction == Instruction.DIVIDE:
            for i in range(n):
                v[z + i] = v[x + i] / v[y + i]
        elif instruction == Instruction.MASK:
            for i in range(n):
                kept = v[x + i]
                v[z + i] = kept if v[y + i] != 0 else 0.0
        elif instruction == Instruction.LESS:
            for i in range(n):
                v[z + i] = 1.0 if v[x + i] < v[y + i] else 0.0
        elif instruction == Instruction.EXP:
            for i in range(n):
                v[z + i] = _exp(v[x + i])
        elif instruction == Instruction.LOG:
            for i in range(n):
                v[z + i] = _log(v[x + i])
        elif instruction == Instruction.LOG1P:
            for i in range(n):
                v[z + i] = _log1p(v[x + i])
        elif instruction == Instruction.SOFTPLUS:
            for i in range(n):
                value = v[x + i]
                v[z + i] = (value if value > 0 else 0.0) + _log1p(_exp(-abs(value)))
        elif instruction == Instruction.SIGMOID:
            for i in range(n):
                v[z + i] = 1 / (1 + _exp(-v[x + i]))
        elif instruction == Instruction.SQRT:
            for i in range(n):
                v[z + i] = math.sqrt(v[x + i])
        elif instruction == Instruction.CALL:
            start, data = np.int64(v.ctypes.data), places[code[row + 5] + 1]
            v[z] = call(places[at], start + 8 * code[row + 3], start + 8 * code[row + 2] + 8, data)
        else:
            for i in range(n):
                v[z + i] = _one_at_a_time(instruction, v[x + i], v[y + i])


@Density
def run_tape(parameters: Address, gradient: Address, tape: Address, report: Address) -> float:
    """The vector holds constants, parameters and results, and then the derivative by each of these."""
    sizes, constants = integers(tape, SIZES), reals(tape, CONSTANTS)
    size, length, result = sizes[0], sizes[1], sizes[2]
    values, slopes = numba.carray(parameters, size, np.float64), numba.carray(gradient, size, np.float64)
    vector = np.zeros(2 * length)
    for n in range(constants.size):
        vector[n] = constants[n]
    for n in range(size):
        vector[constants.size + n] = values[n]
    vector[length + result] = 1.0
    _run(integers(tape, CODE), integers(tape, PLACES), vector)
    for n in range(size):
        slopes[n] = vector[length + constants.size + n]
    return vector[result]
