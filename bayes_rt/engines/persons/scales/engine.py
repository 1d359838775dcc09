"""The engine for several correlated scales, with any score part."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from ....backend.aliases import Graph
from ....backend.kernels import evaluate, pack
from ....data.patterns import first_of_each, row_codes, starts
from ....parts.tests.observed import Observed
from ....parts.tests.part import Assumption
from ....parts.tests.scales import Scales, cholesky_rows
from ..engine import Arrangement, Engine, Noise, Posteriors
from ..general import General
from ..score_table import STRETCH, even_nodes, is_fine_enough, score_table
from .importance import Weighted, even_normals, weigh_points
from .product_grid import MOMENTS, several_scales

_POPULATION = ("ability_mean", "ability_sd", "ability_effect", "scale_corr")
_REACH_IN_SDS = 6.2
# In units of a scale's prior precision, for the nodes on each of three axes. Two axes can afford more.
_PRECISION_OF_STEP, _PRECISION_BEYOND, _FINER_PLANE = 0.18, 2.0, 1.75
# The least variance of the prior in any direction, in squared spacings, and how softly it sets in.
_THINNEST, _EASING = 0.25, 0.03
_CANDIDATES, _ROWS_AT_ONCE = 64, 500


class _Rows(NamedTuple):
    observed: Observed
    cells: sparse.csr_array  # (rows x scales, cells): 1 for each score given


class SeveralScales(Engine):
    """A table of probabilities for each scale, contracted with the prior on the product of their grids.

    Draws of persons, and the scores that the grid cannot give, come from importance sampling.
    """

    assumes = General.assumes - {Assumption.ONE_ABILITY} | {Assumption.NO_TIMES}
    density = several_scales

    @property
    def _scales(self) -> Scales:
        assert isinstance(self.model.population, Scales)
        return self.model.population

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({*_POPULATION, *self.model.score_parameters})

    def arrange(self, observed: Observed, merge: bool) -> Arrangement:
        scores, scale, size = observed.responses, self._scales.scale_of_column, len(self._scales.scales)
        # With two scales, no answers go into a slab.
        outer = scores[:, (scale == 0) & (size > 2)]
        if self.model.scores.equal_slopes:
            outer = np.column_stack([np.packbits(outer >= 0, axis=1), outer.sum(1, dtype=np.int64)])
        slabs = row_codes(observed.groups, *([outer, observed.covariates] if size > 2 else []))
        rows = row_codes(slabs, scores, observed.covariates) if merge else np.arange(len(scores))
        first = first_of_each(rows)
        order = np.lexsort((slabs[first], observed.groups[first]))
        kept, rows = observed.take(first[order]), np.argsort(order)[rows]
        row, column = np.nonzero(kept.responses >= 0)
        places = (row * size + scale[column], starts(kept.n_categories)[column] + kept.responses[row, column])
        cells = sparse.csr_array((np.ones(len(row)), places), (len(first) * size, kept.n_categories.sum()))
        packed = pack(
            [
                [size, int(kept.n_groups), kept.covariates.shape[1], cells.shape[1]],
                np.searchsorted(kept.groups, np.arange(kept.n_groups + 1)),
                np.diff(slabs[first[order]], prepend=-1) != 0,
                cells.indptr,
                cells.indices,
                np.bincount(rows).astype(float),
                kept.covariates.astype(float),
            ]
        )
        return Arrangement(packed, rows, len(first), _Rows(kept, cells))

    def _nodes_per_sd(self) -> float:
        columns, scales = self.model.columns, self._scales
        # A rated item counts twice, since few persons meet more raters.
        steps = (columns.sizes - 1) / np.maximum(np.bincount(columns.item) / 2, 1)[columns.item]
        precision = _PRECISION_BEYOND + _PRECISION_OF_STEP * np.bincount(scales.scale_of_column, steps).max()
        finer = (1 if len(scales.scales) == 3 else _FINER_PLANE) * (STRETCH if scales.covariates else 1)
        return finer * float(np.sqrt(precision))

    def inputs(
        self, p: Mapping[str, Graph], observed: Observed, resolution: Any, widen: Graph
    ) -> list[Graph]:
        """The kernel's parameters, and after them the population's SDs and correlations as they are."""
        size, reach, effects = len(self._scales.scales), widen * _REACH_IN_SDS, p.get("ability_effect")
        means, sds = (p[name].reshape((-1, size)) for name in ("ability_mean", "ability_sd"))
        low, high = means - reach * sds, means + reach * sds
        if effects is not None:
            shifts = observed.covariates @ effects.reshape((-1, size))
            low, high = low + shifts.min(0), high + shifts.max(0)
        nodes = even_nodes(low, high, 2 * reach * resolution * self._nodes_per_sd())
        groups, count = nodes.shape[0], nodes.shape[2]
        by_column = nodes.transpose(1, 0, 2).reshape((size, -1))[
            pytensor.shared(self._scales.scale_of_column)
        ]
        tables = score_table(self.model, p, by_column).reshape((-1, groups, count)).transpose(1, 0, 2)
        resolved = _resolved(sds, p["scale_corr"], (high - low) / (count - 1), size)
        parts = [means, *resolved, nodes.reshape((groups, -1)), tables.reshape((groups, -1))]
        stated = p["ability_sd"], p["scale_corr"]
        return [count, np.empty(0) if effects is None else effects, pt.concatenate(parts, axis=1), *stated]

    def integrate(self, values: list[np.ndarray], arranged: Arrangement, noise: Noise) -> Posteriors | None:
        factors, size = self._scales.factors, len(self._scales.scales)
        count, effects, by_group, sds, correlations = values
        population, grids = np.split(by_group, [size * (size + 3) // 2], axis=1)
        grids = grids.reshape(len(grids), -1, int(count))
        if not all(is_fine_enough(grid[size:], 0.8) for grid in grids):
            return None
        p = {"ability_mean": population[:, :size].ravel(), "ability_sd": sds, "scale_corr": correlations}
        p |= {"ability_effect": effects} if effects.size else {}
        report = np.zeros((arranged.n_rows, 1 + MOMENTS * size))
        if isinstance(noise, np.random.Generator):
            draws = _resampled(self._weighted(p, grids, arranged, noise), noise)
            return Posteriors(report[:, 0], {}, dict(zip(factors, draws.T, strict=True)))
        on_grid = self._scales.integrable and np.allclose(
            population[:, size : 2 * size].ravel(), sds, 1e-5, 0
        )
        flat = np.concatenate([np.ravel(value) for value in values])
        on_grid = on_grid and np.isfinite(evaluate(self.density.address, flat, arranged.packed, report)[0])
        if not on_grid:
            report = np.concatenate([_report(part) for part in self._weighted(p, grids, arranged, None)])
        moments = report[:, 1:].reshape(len(report), size, MOMENTS)
        spacing = (grids[:, :size, 1] - grids[:, :size, 0])[arranged.rows.observed.groups]
        if on_grid and not (moments[..., 1] - moments[..., 0] ** 2 > 0.45 * spacing**2).all():
            return None
        return Posteriors(report[:, 0], dict(zip(factors, moments.transpose(1, 0, 2), strict=True)), {})

    def _weighted(
        self,
        p: Mapping[str, np.ndarray],
        grids: np.ndarray,
        arranged: Arrangement,
        rng: np.random.Generator | None,
    ) -> Iterator[Weighted]:
        """Weighted points for one run of rows after another: random ones, or a fixed, even set."""
        (observed, cells), scales, size = arranged.rows, self._scales, len(self._scales.scales)
        ends = np.searchsorted(observed.groups, np.arange(len(grids) + 1))
        for grid, first, last, sd in zip(
            grids, ends, ends[1:], p["ability_sd"].reshape(-1, size), strict=False
        ):
            covariance = np.outer(sd, sd) * scales.correlation(p)
            for start in range(first, last, _ROWS_AT_ONCE):
                means = scales.means(observed.take(slice(start, min(start + _ROWS_AT_ONCE, last))), p)
                curves = cells[start * size : (start + len(means)) * size] @ grid[size:]
                normals = (
                    even_normals(size)
                    if rng is None
                    else rng.standard_normal((len(means), _CANDIDATES, size))
                )
                yield weigh_points(
                    grid[:size], curves.reshape(len(means), size, -1), means, covariance, normals
                )


def _resolved(sds: Graph, correlations: Graph, spacing: Graph, size: int) -> tuple[Graph, Graph]:
    """Each group's SDs and correlations, with noise added where the prior is too thin for the grid.

    That happens as a correlation nears 1. The likelihood is continuous there, so this changes it little, and
    by less on the finer grid to which the sampler turns if it matters.
    """
    root, inverse = cholesky_rows(correlations, size), list[list[Any]]()
    for d, row in enumerate(root):
        inverse.append(
            [-sum(row[k] * inverse[k][e] for k in range(e, d)) / row[d] for e in range(d)] + [1 / row[d]]
        )
    precisions = pt.stack([sum(row[e] ** 2 for row in inverse[e:]) for e in range(size)])
    thinnest = 1 / (precisions * (spacing / sds) ** 2).sum(1, keepdims=True)
    widened = pt.sqrt(sds**2 + spacing**2 * _EASING * pt.softplus((_THINNEST - thinnest) / _EASING))
    first, second = np.triu_indices(size, 1)
    return widened, correlations * (sds / widened)[:, first] * (sds / widened)[:, second]


def _resampled(parts: Iterator[Weighted], rng: np.random.Generator) -> np.ndarray:
    drawn = []
    for points, weights, _ in parts:
        chosen = (weights[:, :-1].cumsum(1) < rng.random((len(weights), 1))).sum(1)
        drawn.append(points[np.arange(len(points)), chosen])
    return np.concatenate(drawn)


def _report(weighted: Weighted) -> np.ndarray:
    """The rows of the kernel's report, from weighted points."""
    moments, power = [], weighted.points
    for _ in range(MOMENTS):
        moments.append(np.vecmat(weighted.weights, power))
        power = power * weighted.points
    return np.column_stack([weighted.log_likelihood, np.stack(moments, -1).reshape(len(power), -1)])
