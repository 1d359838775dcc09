"""The coefficients of linear predictors, and default priors that suit any unit and origin of a predictor.

Where 0 lies outside a predictor's range, the intercept (and a main effect beside an interaction) belongs to a
point far from the data, and no default can be right for it. The default then stands under ``centred_NAME``,
for the value at the predictor's mean, and ``NAME`` is derived. A prior that a user states for ``NAME``
replaces it.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data import Predictor, Trials
from ...data.trials.predictors import prefixed
from ...priors import Prior, PriorTable, merge_priors, split_element
from ..variables import POSITIVE, PROBABILITY, REAL, Domain, named, parameter
from .families import Scale

CENTRED = "centred_"


class Link(NamedTuple):
    """An intercept that is stated on another scale than its predictor's, and under another name."""

    name: str
    domain: Domain
    forward: Callable[[Any], Any]
    backward: Callable[[Any], Any]


def _logit(p: Graph) -> Graph:
    return pt.log(p) - pt.log1p(-p)


SIGMA = Link("sigma", POSITIVE, pt.log, pt.exp)
P_ENGAGED = Link("p_engaged", PROBABILITY, _logit, pt.sigmoid)
P_CORRECT = Link("p_correct", PROBABILITY, _logit, pt.sigmoid)


def centred_trials(data: Trials) -> Trials:
    """The design with each numeric predictor measured from its mean, if 0 lies outside its range."""
    return data.at(data.frame, centred=True) if any(data.coding.origins.values()) else data


def centring(matrix: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """B with matrix = centred B, which maps coefficients to centred ones; the identity if there is none."""
    identity = np.eye(matrix.shape[1])
    if np.array_equal(matrix, centred):
        return identity
    sizes = np.maximum(np.abs(centred).max(0), 1e-300)
    change = np.linalg.lstsq(centred / sizes, matrix)[0]
    change = np.where(np.abs(change) > 1e-9 * np.abs(matrix).max(0), change, 0) / sizes[:, None]
    # Each coefficient must follow from those of higher order alone.
    links = change * (1 - identity) != 0
    valid = np.allclose(np.diag(change), 1) and not np.linalg.matrix_power(links, len(links)).any()
    exact = np.abs(centred @ change - matrix).max(0) <= 1e-7 * np.abs(matrix).max(0)
    return change * (1 - identity) + identity if valid and exact.all() else identity


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def per_unit(column: np.ndarray, scale: float) -> float:
    """A prior scale for the slope of a predictor: `scale` for a change of two SDs, as from -0.5 to 0.5."""
    spread = 2 * column.std()
    return _rounded(scale / spread) if spread > 1e-12 * np.abs(column).max() else scale


def choose_priors(defaults: Mapping[str, Prior], stated: Mapping[str, Any] | None) -> PriorTable:
    """Merge priors. ``NAME`` is kept if it was stated, and otherwise ``centred_NAME`` if there is one."""
    priors = merge_priors(defaults, stated)
    given = {key if key in defaults else split_element(key)[0] for key in stated or {}}
    if given & {"sd", "corr"}:  # they describe one covariance matrix
        given |= {"sd", "corr"}
    for name in defaults:
        if CENTRED + name in defaults:
            priors.pop(CENTRED + name if name in given else name, None)
    return priors


def free_name(priors: PriorTable, name: str) -> str:
    """The key under which a parameter has its prior."""
    return name if name in priors else CENTRED + name


class Coefficients:
    """Those of one linear predictor."""

    def __init__(self, name: str, predictor: Predictor, centred: Predictor, link: Link | None = None) -> None:
        if link and "Intercept" not in predictor.terms:
            raise ValueError(f"{name}={predictor.formula!r} has no intercept, and the model needs one.")
        self._terms, self._link, self.linked_key = predictor.terms, link, link and link.name
        self._centring = centring(predictor.matrix, centred.matrix)
        self._is_moved = (self._centring != 0).sum(1) > 1
        self._matrix = centred.matrix if self._is_moved.any() else predictor.matrix
        self.keys = [link.name if link and t == "Intercept" else prefixed(name, t) for t in predictor.terms]

    def default_priors(self, scale: Scale, scalars: Mapping[str, Prior]) -> dict[str, Prior]:
        """Normal priors, but an intercept with a link has its prior among the `scalars`."""
        columns = dict(zip(self._terms, self._matrix.T, strict=True))
        slopes = {term: per_unit(columns[term], scale.slope) for term in columns if term != "Intercept"}
        priors = {term: Prior("Normal", mu=0, sigma=size) for term, size in slopes.items()}
        if "Intercept" in columns:
            # The intercept lies where the predictors are 0, and is less certain the further that is from
            # them.
            spread = math.hypot(scale.spread, *(size * columns[term].mean() for term, size in slopes.items()))
            usual = Prior("Normal", mu=scale.centre, sigma=float(f"{spread:.2g}"))
            priors["Intercept"] = scalars[self.linked_key] if self.linked_key else usual
        else:  # Columns of 0 and 1 are the cells' means.
            cells = [term for term, column in columns.items() if np.isin(column, (0, 1)).all()]
            priors |= dict.fromkeys(cells, Prior("Normal", mu=scale.centre, sigma=scale.spread))
        return {
            prefix + key: priors[term]
            for key, term, is_moved in zip(self.keys, self._terms, self._is_moved, strict=True)
            for prefix in (("", CENTRED) if is_moved else ("",))
        }

    def variables(self, priors: PriorTable, **intercept: Graph) -> tuple[list[Any], Any]:
        """The coefficients, and the variable that has the intercept's prior, made with these options.

        An intercept with a link stays out of the coefficients: the caller adds its variable to the predictor.
        """
        link, free = self._link, []
        for key, term in zip(self.keys, self._terms, strict=True):
            options = {"domain": link.domain if link else REAL, **intercept} if term == "Intercept" else {}
            free.append(parameter(priors, free_name(priors, key), **options))

        @functools.cache
        def coefficient(place: int) -> Graph:
            key, linked = self.keys[place], link if self._terms[place] == "Intercept" else None
            if key in priors:
                return pt.zeros(()) if linked else free[place]
            row = self._centring[place]
            higher = [n for n in np.flatnonzero(row) if n != place]
            offset = -sum(pytensor.shared(row[n]) * coefficient(n) for n in higher)
            if linked:
                named(key, linked.backward(linked.forward(free[place]) + offset), None)
                return offset
            return named(key, free[place] + offset, None)

        first = free[self._terms.index("Intercept")] if "Intercept" in self._terms else None
        return [coefficient(place) for place in range(len(free))], first
