"""What both kinds of chain share: a compiled density in whitened coordinates, and a chain's signals."""

import math

import numba
import numpy as np

from .kernels import as_pointer, call, step

# The centre and the lower triangular float32 scale by which a density is taken at centre + scale z.
type Affine = tuple[np.ndarray, np.ndarray]

# Places in the array by which other threads count a chain's transitions, and end it.
DONE, STOP = range(2)


def map_setting(address: int, table: np.ndarray, affine: Affine | None) -> np.ndarray:
    """The addresses that `whitened` takes. The caller keeps their arrays alive."""
    pointers = (0, 0) if affine is None else (part.ctypes.data for part in affine)
    return np.array([address, table.ctypes.data, *pointers], np.int64)


@step
def whitened(
    setting: np.ndarray, z: np.ndarray, slope: np.ndarray, x: np.ndarray, gradient: np.ndarray
) -> float:
    """The log density at z, or NaN if it or its gradient is not finite. The last two arrays are scratch."""
    n, mapped = z.size, setting[3] != 0
    centre = numba.carray(as_pointer(setting[2]), n, np.float64)
    scale = numba.carray(as_pointer(setting[3]), (n, n), np.float32)
    for i in range(n):
        total = z[i]
        if mapped:
            total = centre[i]
            for k in range(i + 1):
                total += scale[np.uint64(i), np.uint64(k)] * z[np.uint64(k)]
        x[i], gradient[i] = total, 0.0
    value = check = call(setting[0], x.ctypes.data, gradient.ctypes.data, setting[1])
    for i in range(n):
        part = gradient[i]
        check += part
        slope[i] = 0.0 if mapped else part
        if mapped:
            for k in range(i + 1):
                slope[np.uint64(k)] += part * scale[np.uint64(i), np.uint64(k)]
    return value if abs(check) < math.inf else math.nan
