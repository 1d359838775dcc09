"""The integral over two or three abilities, on the product of their grids.

Each scale's likelihood is a vector on its own nodes, and the prior a block W[s, q, r] on their product, so a
person's integral is the contraction of the three vectors with the block. With two scales the first axis has
one node. Persons with the same vector on that axis share a *slab* of the block, which is most of the work.
"""

import math
from typing import Any

import numba
import numpy as np

from ....backend.aliases import Address
from ....backend.kernels import Density, integers, is_null, loop, reals, step
from ....backend.lanes import LANES, add_to, largest, load, repeated, store, total
from ....backend.vector_math import LOG_2PI, add_scaled, dot, exp, fill
from ..moments import take_moments

# Places in the packed data.
(
    SIZES,  # scales, groups, covariates, cells
    GROUP_ROW_START,
    OPENS_SLAB,  # per row
    CELL_START,  # per row and scale
    CELL,
    WEIGHT,
    COVARIATES,
) = range(7)
# A row of the report has the log likelihood, then each scale's first four raw moments.
MOMENTS = 4
_EDGE_WEIGHT = 1e-5
_MAX_BLOCK = 3_000_000
_SLABS_AT_ONCE = 48


@loop
def _invert(matrix: np.ndarray) -> float:
    """Invert a symmetric matrix in place. Returns its determinant, or 0 if it is not positive definite."""
    determinant = 1.0
    for k in range(len(matrix)):
        pivot = matrix[k, k]
        if not pivot > 0:
            return 0.0
        determinant *= pivot
        matrix[k, k] = 1.0
        for b in range(len(matrix)):
            matrix[k, b] /= pivot
        for a in range(len(matrix)):
            if a != k:
                factor, matrix[a, k] = matrix[a, k], 0.0
                add_scaled(matrix[a], matrix[k], -factor)
    return determinant


@loop
def _prior_block(x: np.ndarray, precision: np.ndarray, out: np.ndarray) -> None:
    """exp(-x' precision x / 2) on the product of the rows of x."""
    size, last = x.shape[1], x[-1]
    for s in range(len(out)):
        outer = x[0, s] if len(x) > 2 else 0.0
        for q in range(size):
            middle, row = x[-2, q], out[s, q * size :]
            level = -0.5 * precision[-2, -2] * middle**2 - outer * (
                0.5 * precision[0, 0] * outer + precision[0, -2] * middle
            )
            linear, bend = -precision[-1, -2] * middle - precision[-1, 0] * outer, 0.5 * precision[-1, -1]
            for r in range(size):
                row[r] = exp(level + last[r] * (linear - bend * last[r]))


@loop
def _weigh(
    packed: Address, place: int, table: np.ndarray, x: np.ndarray, tilt: float, out: np.ndarray
) -> float:
    """Write a scale's likelihood times exp(tilt x), with 1 at its top, and return the log of that top."""
    start = integers(packed, CELL_START)
    cells, top = integers(packed, CELL)[start[place] : start[place + 1]], -math.inf
    for q in range(0, out.size, LANES):
        curve = tilt * load(x, q)
        for cell in cells:
            curve += load(table, (cell, q))
        store(out, q, curve)
        top = max(top, largest(curve))
    for q in range(0, out.size, LANES):
        store(out, q, exp(load(out, q) - top))
    return top


@loop
def _count(packed: Address, place: int, posterior: np.ndarray, scale: float, counts: np.ndarray) -> None:
    start = integers(packed, CELL_START)
    for q in range(0, posterior.size, LANES):
        mass = scale * load(posterior, q)
        for cell in integers(packed, CELL)[start[place] : start[place + 1]]:
            add_to(counts, (cell, q), mass)


@loop
def _on_slab(
    slab: np.ndarray, curves: np.ndarray, weight: float, marginals: np.ndarray, share: np.ndarray
) -> float:
    """A person's integral. Writes the last two posteriors times it, and adds to the slab's `share`."""
    middle, last, size = curves[-2], curves[-1], curves.shape[1]
    fill(marginals[-1], 0.0)
    for q in range(size):
        along = repeated(0.0)
        for r in range(0, size, LANES):
            joint = middle[q] * load(slab, q * size + r) * load(last, r)
            along += joint
            add_to(marginals, (len(marginals) - 1, r), joint)
        marginals[-2, q] = total(along)
    integral = marginals[-2].sum()
    for q in range(size):
        factor = middle[q] * weight / integral
        for r in range(0, size, LANES):
            add_to(share, q * size + r, factor * load(last, r))
    return integral


@loop
def _add_products(x: np.ndarray, block: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    """Add the sums of x x' under the posterior mass of all persons, which is block * shares."""
    size, last = x.shape[1], x[-1]
    for s in range(len(block)):
        for q in range(size):
            prior, share = block[s, q * size :], shares[s, q * size :]
            mass = first = second = 0.0
            for r in range(size):
                joint = prior[r] * share[r]
                mass, first, second = (
                    mass + joint,
                    first + joint * last[r],
                    second + joint * last[r] * last[r],
                )
            out[-1, -1] += second
            for a in range(len(x) - 1):
                here = x[a, q if a == len(x) - 2 else s]
                out[a, -1] += here * first
                for b in range(a, len(x) - 1):
                    out[a, b] += here * x[b, q if b == len(x) - 2 else s] * mass


@step
def _parts(vector: np.ndarray, packed: Address, size: int, group: int) -> tuple[np.ndarray, ...]:
    """A group's means, SDs and correlations, the covariates' effects, and the group's nodes and table."""
    scales, _, covariates, cells = integers(packed, SIZES)[:4]
    pairs = scales * (scales - 1) // 2
    width = 2 * scales + pairs + (scales + cells) * size
    mine = vector[1 + covariates * scales + group * width :]
    grid = mine[2 * scales + pairs : width].reshape((scales + cells, size))
    effects = vector[1 : 1 + covariates * scales].reshape((covariates, scales))
    return mine[:scales], mine[scales : 2 * scales], mine[2 * scales :], effects, grid[:scales], grid[scales:]


@step
def _integrate_group(values: Any, gradient: Any, packed: Address, group: int, report: np.ndarray) -> float:
    """The log likelihood of a group's persons. Adds its gradient, and fills their rows of any report."""
    means, sd, pairs, effects, nodes, table = values
    d_means, d_sd, d_pairs, d_effects, _, counts = gradient
    (scales, size), reporting = nodes.shape, len(report) > 0
    precision, x, pair = np.empty((scales, scales)), np.empty(nodes.shape), 0
    for a in range(scales):
        precision[a, a] = sd[a] ** 2
        for b in range(a + 1, scales):
            precision[a, b] = precision[b, a] = pairs[pair] * sd[a] * sd[b]
            pair += 1
        for q in range(size):
            x[a, q] = nodes[a, q] - means[a]
    determinant = _invert(precision)
    level = -0.5 * (math.log(determinant) + scales * LOG_2PI)
    for a in range(scales):
        spacing = nodes[a, 1] - nodes[a, 0]
        # A prior narrower than the spacing would be falsely high wherever a node met its peak.
        if not (determinant > 0 and sd[a] > 0 and spacing**2 * precision[a, a] < 6):
            return -math.inf
        level += math.log(spacing)
    depth = size if scales > 2 else 1
    block, all_shares = np.empty((depth, size * size)), np.zeros((depth, size * size))
    _prior_block(x, precision, block)

    weights, opens, covariates = (
        reals(packed, WEIGHT),
        integers(packed, OPENS_SLAB),
        reals(packed, COVARIATES),
    )
    curves, marginals = np.empty(nodes.shape), np.empty(nodes.shape)
    products, starts = np.zeros((scales, scales)), np.empty(_SLABS_AT_ONCE + 1, np.int64)
    first, last = integers(packed, GROUP_ROW_START)[group : group + 2]
    shifts, tilts, sums = np.zeros((3, last - first, scales))
    for row in range(first, last):
        for c in range(len(effects)):
            add_scaled(shifts[row - first], effects[c], covariates[row * len(effects) + c])
        for a in range(scales):
            tilts[row - first, a] = dot(precision[a], shifts[row - first])
    result, row = 0.0, first
    while row < last:
        n_slabs, outer = 0, np.ones((_SLABS_AT_ONCE, depth))
        while row < last and n_slabs < _SLABS_AT_ONCE:
            if scales > 2:
                _weigh(packed, row * scales, table, x[0], tilts[row - first, 0], outer[n_slabs])
            starts[n_slabs] = row
            n_slabs, row = n_slabs + 1, row + 1
            while row < last and not (opens[row] or reporting):
                row += 1
        starts[n_slabs] = row
        slabs, shares = np.dot(outer[:n_slabs], block), np.zeros((n_slabs, size * size))
        for slab in range(n_slabs):
            for i in range(starts[slab], starts[slab + 1]):
                value = level - 0.5 * dot(tilts[i - first], shifts[i - first])
                for a in range(scales):
                    value += _weigh(packed, i * scales + a, table, x[a], tilts[i - first, a], curves[a])
                integral = _on_slab(slabs[slab], curves, weights[i], marginals, shares[slab])
                if not integral > 1e-250:
                    return -math.inf
                value += math.log(integral)
                result += weights[i] * value
                if reporting:
                    report[i, 0] = value
                for a in range(scales - 2, scales):
                    if not _record(
                        packed, i, a, nodes, x, marginals[a], integral, counts, sums[i - first], report
                    ):
                        return -math.inf
        all_shares += np.dot(outer[:n_slabs].T, shares)
        if scales > 2:
            # The persons of a slab have one gradient by their first scale's table, so each takes their mean.
            posteriors = np.dot(shares, block.T)
            for slab in range(n_slabs):
                for s in range(size):
                    posteriors[slab, s] *= outer[slab, s]
                mass = posteriors[slab].sum()
                for i in range(starts[slab], starts[slab + 1]):
                    if not _record(
                        packed, i, 0, nodes, x, posteriors[slab], mass, counts, sums[i - first], report
                    ):
                        return -math.inf

    _add_products(x, block, all_shares, products)
    for i in range(first, last):
        shift, mean = shifts[i - first], sums[i - first]
        for a in range(scales):
            pull = weights[i] * (dot(precision[a], mean) - tilts[i - first, a])
            d_means[a] += pull
            for c in range(len(effects)):
                d_effects[c, a] += pull * covariates[i * len(effects) + c]
            for b in range(a, scales):
                products[a, b] += weights[i] * (shift[a] * (shift[b] - mean[b]) - mean[a] * shift[b])
    _pull_covariance(precision, products, weights[first:last].sum(), sd, pairs, d_sd, d_pairs)
    return result


@loop
def _record(
    packed: Address,
    row: int,
    scale: int,
    nodes: np.ndarray,
    x: np.ndarray,
    posterior: np.ndarray,
    mass: float,
    counts: np.ndarray,
    means: np.ndarray,
    report: np.ndarray,
) -> bool:
    """Take a row's posterior on one scale into the counts, its mean and any report. False if cut off."""
    _count(packed, row * len(nodes) + scale, posterior, reals(packed, WEIGHT)[row] / mass, counts)
    means[scale] = dot(posterior, x[scale]) / mass
    if not len(report):
        return True
    take_moments(nodes[scale], posterior, report[row, 1 + MOMENTS * scale :])
    return posterior[0] + posterior[-1] < _EDGE_WEIGHT * mass


@loop
def _pull_covariance(
    precision: np.ndarray,
    products: np.ndarray,
    count: float,
    sd: np.ndarray,
    pairs: np.ndarray,
    d_sd: np.ndarray,
    d_pairs: np.ndarray,
) -> None:
    """The gradient by the covariance is (P S P - n P) / 2, for the sum S of expected squared deviations."""
    pair = 0
    for a in range(len(sd)):
        for b in range(a, len(sd)):
            twice = -count * precision[a, b]
            for c in range(len(sd)):
                for d in range(len(sd)):
                    twice += precision[a, c] * products[min(c, d), max(c, d)] * precision[d, b]
            if a == b:
                d_sd[a] += twice * sd[a]
                continue
            d_sd[a] += twice * pairs[pair] * sd[b]
            d_sd[b] += twice * pairs[pair] * sd[a]
            d_pairs[pair] += twice * sd[a] * sd[b]
            pair += 1


@Density
def several_scales(parameters: Address, gradient: Address, packed: Address, report: Address) -> float:
    """The parameters are the number of nodes on a scale, the effects, and then `_parts` group by group."""
    scales, groups, covariates, cells = integers(packed, SIZES)[:4]
    size = int(numba.carray(parameters, 1, np.float64)[0])
    length = 1 + covariates * scales + groups * (scales * (scales + 3) // 2 + (scales + cells) * size)
    values, slopes = numba.carray(parameters, length, np.float64), numba.carray(gradient, length, np.float64)
    for value in values:
        if not abs(value) < 1e100 or size**scales > _MAX_BLOCK:
            return -math.inf
    rows = 0 if is_null(report) else reals(packed, WEIGHT).size
    table, result = numba.carray(report, (rows, 1 + MOMENTS * scales), np.float64), 0.0
    for group in range(groups):
        result += _integrate_group(
            _parts(values, packed, size, group), _parts(slopes, packed, size, group), packed, group, table
        )
    return result
