"""The coordinates in which slopes and difficulties are sampled. They change the speed, not the posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...backend.pytensor_ops import Derive
from .items import Items

SLOPE_KNEE = 0.45
# The variance of the normal ogive that is nearest to the logistic curve.
_OGIVE = 2.9


def per_intercept(slope: Graph) -> pt.TensorVariable:
    """The difficulty that one unit of intercept is worth, whose posterior is far nearer normal.

    The floor keeps a slope near 0 from pinching the intercept into a funnel.
    """
    return 1 / pt.sqrt(slope**2 + 0.1**2)


def _crude_moments(responses: np.ndarray) -> np.ndarray:
    """Rows: each item's share of scores above 0, their covariance with ability, and its number of answers."""
    answered, right = responses >= 0, responses > 0
    counts = answered.sum(0)
    share = (right.sum(0) + 0.5) / (counts + 1)
    rest = (
        (right.sum(1, keepdims=True) - right + 0.5) / np.maximum(answered.sum(1, keepdims=True), 1) * answered
    )
    rest = (rest - rest.sum(0) / np.maximum(counts, 1)) * answered
    # The rest score correlates about 0.88 with ability.
    covariance = (right * rest).sum(0) / np.sqrt((rest**2).sum(0) * counts + 1) / 0.88
    return np.stack([share, np.maximum(covariance, 0.02), counts])


def _crude_floors(responses: np.ndarray) -> np.ndarray:
    share, _, counts = _crude_moments(responses[..., 0] if responses.ndim == 3 else responses)
    floor = np.minimum(0.7 * share, 0.2)
    # Only persons who cannot solve an item show its floor. The rule is fitted to 3PL posteriors.
    return np.stack([np.log(floor / (1 - floor)), 0.04 * counts * (1 - share) ** 3])


def free_columns(observed: Mapping[str, Any], items: Items) -> np.ndarray | None:
    """The free items' columns of responses, if each item is one column."""
    one_each = len(observed["n_categories"].get_value()) == len(items.labels)
    return np.flatnonzero(items.is_free) if one_each else None


def crude_floors(observed: Mapping[str, Any], items: Items, chosen: np.ndarray) -> list[Graph]:
    """For some of the free items, an estimate of the floor's logit and its precision, where there is one."""
    if (columns := free_columns(observed, items)) is None:
        return []
    crude = Derive(_crude_floors, "float64", 2)(observed["responses"])[:, columns[chosen]]
    return [crude[0], crude[1]]


class AboveFloor:
    """Where a right/wrong item's slope and difficulty must lie, given the floor of its curve.

    The data fix an item's share right and its covariance with ability far better than its floor. Sampled
    as departures from what these two imply, the parameters no longer lie on a long, bent ridge.
    """

    def __init__(self, responses: Any, columns: np.ndarray, floor: Graph) -> None:
        crude = Derive(_crude_moments, "float64", 2)(responses)[:, columns]
        share, covariance, counts = crude[0], crude[1], crude[2]
        knows = 0.02 + 0.96 * 0.055 * pt.softplus((share - floor) / (1 - floor) / 0.055)
        rise = (1 - floor) * knows * (1 - knows)
        loading = covariance / (1.6 * rise)
        loading /= pt.sqrt(pt.sqrt(1 + pt.sqr(pt.sqr(loading / 0.85))))
        self.log_slope = pt.log(loading * pt.sqrt(_OGIVE / (1 - loading**2)))
        self._logit = pt.log(knows / (1 - knows))
        self._sd = 1 / pt.sqrt(2.2 + counts * rise**2 / (share * (1 - share)))

    def difficulty(self, slope: Graph) -> tuple[pt.TensorVariable, pt.TensorVariable]:
        """Its location and scale."""
        unit = pt.sqrt(1 + slope**2 / _OGIVE) * per_intercept(slope)
        return -self._logit * unit, self._sd * unit
