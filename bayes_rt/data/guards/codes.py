"""Codes for a missing value, such as 999, among measurements."""

import re

import numpy as np

from ..names import counted, listing

_CODE = re.compile(r"-?(9+[6-9]|7{2,}|8{2,})|-?9|-1")


def check_codes(name: object, values: np.ndarray) -> None:
    """Stop at a code such as 999 that lies further from the other values than they do from each other."""
    distinct = np.unique(values[np.isfinite(values)])
    ends = np.unique(np.concatenate([distinct[:3], distinct[-3:]]))
    # Two values are a coding, such as -1 and 1, and cannot be told from a code.
    for size in range(len(ends) if len(distinct) > 2 else 0):
        codes = [value for value in ends if _CODE.fullmatch(f"{value:.15g}")]
        codes = sorted(codes, key=lambda value: -abs(value - np.median(distinct)))[: size + 1]
        rest = distinct[~np.isin(distinct, codes)]
        if not codes or len(rest) < 2:
            return
        gaps = [max(code - rest[-1], rest[0] - code) / (3 if abs(code) < 10 else 1) for code in codes]
        count = int(np.isin(values, codes).sum())
        if min(gaps) > np.ptp(rest) and (min(map(abs, codes)) > 10 or 4 * count < len(values)):
            raise ValueError(
                f"{name!r} runs from {rest[0]:g} to {rest[-1]:g}, but has {listing(map(int, codes))} in "
                f"{counted(count, 'row')}, which looks like a code for a missing value. Fill it in, or leave "
                "those rows out (drop= in read_table). If it is real, centre or rescale the column."
            )
