"""Elementary functions in plain arithmetic. Loops over them vectorise; loops over libm's do not.

`exp`, `log` and `split_exponent` take lanes as well as numbers.
"""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from .kernels import exact, inline
from .lanes import at_least, at_most, from_bits, to_bits

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)
# log 2 in two parts, the first short enough that its product with an exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Adding this rounds to a whole number, which then stands in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@exact
def exp(x: float) -> float:
    """exp(x) to a relative 1e-14. Arguments are held to +-700, so it is never 0 or infinite."""
    x = at_most(at_least(x, -700.0), 700.0)
    shifted = x * (1 / LOG_2) + _ROUNDER
    power = shifted - _ROUNDER
    r = x - power * _LOG_2_HIGH - power * _LOG_2_LOW
    c, r2 = _EXP_SERIES, r * r
    r4 = r2 * r2
    # Three short chains run side by side, where Horner's one would wait on each product.
    low = c[0] + c[1] * r + r2 * (c[2] + c[3] * r)
    middle = c[4] + c[5] * r + r2 * (c[6] + c[7] * r)
    high = c[8] + c[9] * r + r2 * (c[10] + c[11] * r)
    return (low + r4 * (middle + r4 * high)) * from_bits((to_bits(shifted) + 1023) << 52)


@exact
def split_exponent(x: float) -> tuple[float, float]:
    """A positive, finite x as a factor between 0.7 and 1.42, and the log of the power of 2 that is left."""
    power = (to_bits(x) - _SQRT_HALF_BITS) >> 52
    return from_bits(to_bits(x) - (power << 52)), (from_bits(power + to_bits(_ROUNDER)) - _ROUNDER) * LOG_2


@exact
def log(x: float) -> float:
    """log(x) of a positive, finite x, to 1e-15."""
    mantissa, rest = split_exponent(x)
    s = (mantissa - 1) / (mantissa + 1)
    s2 = s * s
    s4 = s2 * s2
    low = 2 + s2 * (2 / 3) + s4 * (2 / 5 + s2 * (2 / 7))
    high = 2 / 9 + s2 * (2 / 11) + s4 * (2 / 13 + s2 * (2 / 15) + s4 * (2 / 17))
    return s * (low + s4 * s4 * high) + rest


@inline
def softplus(x: float) -> float:
    """log(1 + exp(x))."""
    return (x if x > 0 else 0.0) + log(1 + exp(-abs(x)))


_CDF_LOW, _CDF_HIGH, _CDF_STEP = -40.0, 9.0, 1 / 32
_CDF_NODES = np.arange(_CDF_LOW, _CDF_HIGH + 2 * _CDF_STEP, _CDF_STEP)
_CDF_VALUES = log_ndtr(_CDF_NODES)
_CDF_SLOPES = np.exp(-0.5 * (_CDF_NODES**2 + LOG_2PI) - _CDF_VALUES) * _CDF_STEP


@inline
def log_normal_cdf(z: float) -> tuple[float, float]:
    """log Phi(z) to 1e-9, and its derivative: a cubic between tabled points, a series in the far tail."""
    if not z > _CDF_LOW:
        w = 1 / (z * z)
        return -0.5 * (z * z + LOG_2PI) - log(-z) + w * (w * (2.5 - w * 37 / 3) - 1), -z - (1 - 2 * w) / z
    place = (min(z, _CDF_HIGH) - _CDF_LOW) * (1 / _CDF_STEP)
    k = np.uint64(place)
    t, after = place - k, k + np.uint64(1)
    rise, start, end = _CDF_VALUES[after] - _CDF_VALUES[k], _CDF_SLOPES[k], _CDF_SLOPES[after]
    square, cube = 3 * rise - 2 * start - end, start + end - 2 * rise
    value = _CDF_VALUES[k] + t * (start + t * (square + t * cube))
    return value, (start + t * (2 * square + 3 * t * cube)) * (1 / _CDF_STEP)


_TAIL_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(lambda t: 0.5 * erfcx((4 / t - 4) / math.sqrt(2)) / t, 13, (0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef.round(12)
    .tolist()
)


@inline
def normal_tail_ratio(z: float) -> float:
    """Phi(-z) exp(z^2 / 2) to a relative 1e-9, for z >= 0. It reads no table, and so takes lanes."""
    t, c = 4.0 / (4.0 + z), _TAIL_SERIES
    t2 = t * t
    t4 = t2 * t2
    low = c[0] + c[1] * t + t2 * (c[2] + c[3] * t) + t4 * (c[4] + c[5] * t + t2 * (c[6] + c[7] * t))
    return t * (low + t4 * t4 * (c[8] + c[9] * t + t2 * (c[10] + c[11] * t) + t4 * (c[12] + c[13] * t)))


@inline
def add_scaled(target: np.ndarray, source: np.ndarray, scale: float) -> None:
    """target += scale * source, over the length of target."""
    for n in range(target.size):
        target[n] += scale * source[n]


@inline
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The inner product, over the length of left."""
    total = 0.0
    for n in range(left.size):
        total += left[n] * right[n]
    return total


@inline
def fill(target: np.ndarray, value: float) -> None:
    for n in range(target.size):
        target[n] = value
