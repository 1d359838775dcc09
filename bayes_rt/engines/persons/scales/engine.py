"""The engine for several correlated scales, with any score part."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from ....backend.kernels import evaluate, pack
from ....data.patterns import first_of_each, row_codes, starts
from ....parts.tests.observed import Observed
from ....parts.tests.part import Assumption
from ....parts.tests.scales import Scales
from ..engine import Arrangement, Engine, Noise, Posteriors
from ..general import General
from ..score_table import STRETCH, even_nodes, is_fine_enough, score_table
from .importance import Weighted, even_normals, weigh_points
from .product_grid import MOMENTS, several_scales

_POPULATION = ("ability_mean", "ability_sd", "ability_effect", "scale_corr")
_REACH_IN_SDS = 6.2
# In units of a scale's prior precision, for the nodes on each of three axes. Two axes can afford more.
_PRECISION_OF_STEP, _PRECISION_BEYOND, _FINER_PLANE = 0.18, 2.0, 1.75
_CANDIDATES, _ROWS_AT_ONCE = 64, 500


class _Rows(NamedTuple):
    observed: Observed
    cells: sparse.csr_array  # (rows x scales, cells): 1 for each score given


class SeveralScales(Engine):
    """A table of probabilities for each scale, contracted with the prior on the product of their grids.

    Draws of persons, and the scores on more scales than the grid can hold, come from importance sampling.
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

    def inputs(self, p: Mapping[str, Any], observed: Observed, resolution: Any, widen: Any) -> list[Any]:
        scales, size, reach = self._scales, len(self._scales.scales), widen * _REACH_IN_SDS
        means = scales.means(observed, p) if "ability_effect" in p else p["ability_mean"].reshape((-1, size))
        margins = reach * p["ability_sd"].reshape((-1, size)).max(0)
        # A rated item counts as two, since few persons meet more raters.
        steps = (self.model.columns.sizes - 1) / np.maximum(np.bincount(self.model.columns.item) / 2, 1)[
            self.model.columns.item
        ]
        per_sd = np.sqrt(
            _PRECISION_BEYOND + _PRECISION_OF_STEP * np.bincount(scales.scale_of_column, steps).max()
        )
        per_sd *= (1 if size == 3 else _FINER_PLANE) * (
            STRETCH if len(scales.groups) > 1 or scales.covariates else 1
        )
        count = 2 * reach * resolution * per_sd
        nodes = pt.stack(
            [
                even_nodes(means[:, d].min() - margins[d], means[:, d].max() + margins[d], count)
                for d in range(size)
            ]
        )
        table = score_table(self.model, p, nodes[pytensor.shared(scales.scale_of_column)])
        return [nodes.shape[1], *(p.get(name, np.empty(0)) for name in _POPULATION), nodes, table]

    def integrate(self, values: list[np.ndarray], arranged: Arrangement, noise: Noise) -> Posteriors | None:
        factors, table = (
            self._scales.factors,
            np.zeros((arranged.n_rows, 1 + MOMENTS * len(self._scales.scales))),
        )
        if not is_fine_enough(values[-1], 0.8):
            return None
        if isinstance(noise, np.random.Generator):
            return Posteriors(
                table[:, 0], {}, dict(zip(factors, self._draws(values, arranged, noise).T, strict=True))
            )
        if not self._scales.integrable:
            table = np.concatenate([_report(part) for part in self._weighted(values, arranged, None)])
        elif not np.isfinite(
            evaluate(self.density.address, np.concatenate([*map(np.ravel, values)]), arranged.packed, table)[
                0
            ]
        ):
            return None
        moments = table[:, 1:].reshape(len(table), -1, MOMENTS)
        spacing = values[-2][:, 1] - values[-2][:, 0]
        if not (moments[..., 1] - moments[..., 0] ** 2 > 0.45 * spacing**2).all():
            return None
        return Posteriors(table[:, 0], dict(zip(factors, moments.transpose(1, 0, 2), strict=True)), {})

    def _weighted(
        self, values: list[np.ndarray], arranged: Arrangement, rng: np.random.Generator | None
    ) -> Iterator[Weighted]:
        """Weighted points for one run of rows after another: random ones, or a fixed, even set."""
        (_, *population, nodes, table), (observed, cells) = values, arranged.rows
        p = {name: value for name, value in zip(_POPULATION, population, strict=True) if value.size}
        scales, size = self._scales, len(nodes)
        for start in range(0, arranged.n_rows, _ROWS_AT_ONCE):
            some = observed.take(slice(start, start + _ROWS_AT_ONCE))
            means, sds = scales.means(some, p), scales.sds(some, p)
            curves = (cells[start * size : (start + len(means)) * size] @ table).reshape(len(means), size, -1)
            normals = (
                even_normals(size) if rng is None else rng.standard_normal((len(means), _CANDIDATES, size))
            )
            yield weigh_points(
                nodes, curves, means, sds[:, None] * scales.correlation(p) * sds[..., None], normals
            )

    def _draws(self, values: list[np.ndarray], arranged: Arrangement, rng: np.random.Generator) -> np.ndarray:
        drawn = []
        for points, weights, _ in self._weighted(values, arranged, rng):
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
