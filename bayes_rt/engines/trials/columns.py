"""A column of a design whose coefficient differs by trial, in kernels: its product and the transpose."""

import numpy as np

from ...backend.kernels import loop


@loop
def gather(target: np.ndarray, column: np.ndarray, places: np.ndarray, effects: np.ndarray) -> None:
    """target += column * effects[places], over the length of target."""
    for n in range(target.size):
        target[n] += column[n] * effects[np.uint64(places[n])]


@loop
def scatter(source: np.ndarray, column: np.ndarray, places: np.ndarray, sums: np.ndarray) -> None:
    """sums[places] += column * source, over the length of source."""
    for n in range(source.size):
        sums[np.uint64(places[n])] += column[n] * source[n]
