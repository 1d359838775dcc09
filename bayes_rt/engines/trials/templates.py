"""Writing each level's crossing with the other factors as a shared template plus a few deviations."""

import numpy as np

from ...data.patterns import first_of_each, row_codes, starts

_MOST_LISTS, _MOST_NUMBERS = 32, 50_000_000
# A pair of deviations takes about as long as this many operations of a dense product.
_PAIR_COST = 100


def _completed(cross: np.ndarray) -> np.ndarray:
    """Fill each level's gaps from levels that agree with it wherever both have trials, as within one list."""
    seen, completed, left = cross.any(1), cross.copy(), np.arange(len(cross))
    for _ in range(_MOST_LISTS):
        if not left.size:
            break
        differs = (cross[left] != cross[left[0]]).any(1) & seen[left] & seen[left[0]]
        members, left = left[~differs.any(1)], left[differs.any(1)]
        completed[members] = cross[members[seen[members].argmax(0)], :, np.arange(cross.shape[2])].T
    return completed


def _cost(cross: np.ndarray, shared: np.ndarray) -> float:
    _, size, m = cross.shape
    counts = (cross != shared).any(1).sum(1)
    pairs = (counts * (counts + 1) // 2).sum()
    dense = 3 * size * (row_codes(shared).max() + 1) * m**2
    return dense * (3 if pairs else 1) + _PAIR_COST * pairs if pairs * size**2 < _MOST_NUMBERS else np.inf


def share_templates(cross: np.ndarray, deviate: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    """From Z1'Z2 as (levels, terms, columns): the templates, and the arrays from TEMPLATE to PAIR_VALUE."""
    _, size, m = cross.shape
    shared = cross
    if deviate and cross.size:
        shared = min((cross, _completed(cross), np.zeros(cross.shape)), key=lambda way: _cost(cross, way))
    template = row_codes(shared)
    levels, columns = np.nonzero((cross != shared).any(1))
    values = cross[levels, :, columns] - shared[levels, :, columns]
    # Each deviation is paired with itself and with the earlier ones of its level.
    counts = np.bincount(levels, minlength=len(cross))
    first = starts(counts)[levels]
    partners = np.arange(len(levels)) - first + 1
    i = np.repeat(np.arange(len(levels)), partners)
    j = np.arange(len(i)) - np.repeat(starts(partners)[:-1] - first, partners)
    products = [
        values[i, a] * values[j, b] + (a != b) * values[i, b] * values[j, a]
        for a in range(size)
        for b in range(a + 1)
    ]
    pairs = [starts(counts * (counts + 1) // 2), columns[i] * m + columns[j], np.array(products, float)]
    return shared[first_of_each(template)].swapaxes(0, 1), [template, levels, columns, values, *pairs]
