"""Finding equal rows, so that a likelihood visits each once."""

import numpy as np
import pandas as pd


def row_codes(*matrices: np.ndarray) -> np.ndarray:
    """Number the distinct rows of arrays laid side by side, in order of first appearance."""
    codes = np.zeros(len(matrices[0]), np.int64)
    for matrix in matrices:
        if not matrix.size:
            continue
        raw = np.ascontiguousarray(matrix).reshape(len(codes), -1).view(np.uint8)
        # Hashing eight bytes at a time takes linear time, where sorting rows would not.
        for word in np.pad(raw, ((0, 0), (0, -raw.shape[1] % 8))).view(np.int64).T:
            if (word != word[0]).any():
                within, distinct = pd.factorize(word)
                codes = pd.factorize(codes * len(distinct) + within)[0]
    return codes


def first_of_each(codes: np.ndarray) -> np.ndarray:
    """The position at which each code first appears, for codes numbered as `row_codes` does."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def starts(counts: np.ndarray) -> np.ndarray:
    """Where each of several runs starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
