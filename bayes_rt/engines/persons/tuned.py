"""The engines for logistic steps, whose kernels compute and differentiate the probabilities themselves."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor

from ...backend.aliases import Graph
from ...backend.kernels import Density, evaluate
from ...data.patterns import starts
from ...parts.tests.composition import Parameters
from ...parts.tests.items import BY_SCORE
from ...parts.tests.observed import Observed
from ...parts.tests.part import Assumption
from . import density, layout
from . import moments as col
from .engine import Arrangement, Engine, Noise, Posteriors
from .hidden import density as hidden

_COLUMNS = {"ability": col.ABILITY, "speed": col.SPEED, "general": col.GENERAL}


def integrate_by_table(
    engine: Engine, values: list[np.ndarray], arranged: Arrangement, noise: Noise
) -> Posteriors | None:
    """Run a kernel that reports in the table of persons."""
    table = np.zeros((arranged.n_rows, col.WIDTH))
    if isinstance(noise, np.random.Generator):
        table[:, col.NORMAL_NOISE] = noise.standard_normal(len(table))
        table[:, col.UNIFORM_NOISE : col.UNIFORM_NOISE + 3] = noise.random((len(table), 3))
    elif noise is not None:
        table[:, col.UNIFORM_NOISE] = noise
    flat = np.concatenate([np.ravel(value) for value in values])
    if not np.isfinite(evaluate(engine.density.address, flat, arranged.packed, table)[0]):
        return None
    places = {name: _COLUMNS[name] for name in engine.model.population.factors}
    if engine.model.population.general:
        places = {"overall_ability": col.OVERALL} | places
    return Posteriors(
        table[:, col.LOG_LIKELIHOOD],
        {name: table[:, place : place + col.DRAW] for name, place in places.items()},
        {name: table[:, place + col.DRAW] for name, place in places.items()},
    )


def times_by_cell(
    p: Mapping[str, Graph], sizes: np.ndarray, others: tuple[str, ...] = ()
) -> dict[str, Graph]:
    """The graphs of the parameters, with those of times, and the `others`, for each score of each column."""
    column = pytensor.shared(np.repeat(np.arange(len(sizes)), sizes))
    names = ("time_intensity", "time_sd", "speed_loading", "general_time_loading", *others)
    cells = {name: p[name][column] for name in names if name in p}
    if "time_shift" in p:
        cells["time_intensity"] += p["time_shift"]
        cells["time_sd"] *= p["time_sd_ratio"]
    return {**p, **cells}


class Line(Engine):
    """Ability on a line of nodes, and speed in closed form."""

    assumes = frozenset(Assumption) - {Assumption.NO_TIMES}
    integrate = integrate_by_table

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({*layout.FIELDS, *BY_SCORE})

    @property
    def _by_score(self) -> bool:
        return self.model.times is not None and self.model.times.by_score is not None

    @property
    def density(self) -> Density:  # type: ignore[override]
        return hidden.one_factor_by_score if self._by_score else density.one_factor

    @cached_property
    def _graded(self) -> np.ndarray:
        """With two categories, cumulative and adjacent logits are the same."""
        return np.array([function.cumulative for function in self.model.functions]) & (
            self.model.columns.sizes > 2
        )

    def arrange(self, observed: Observed, merge: bool) -> Arrangement:
        general, by_sum = self.model.population.general, self.model.scores.equal_slopes
        return layout.arrange(
            self.model.visible(observed),
            self._graded,
            by_sum=by_sum,
            general=general,
            merge=merge,
            by_score=self._by_score,
        )

    def inputs(self, p: Mapping[str, Graph], observed: Observed, resolution: Any, widen: Graph) -> list[Any]:
        if self._by_score:
            p = times_by_cell(p, self.model.columns.sizes)
        return [*(p[name] for name in layout.FIELDS if name in p), resolution, np.zeros(1)]

    def person_terms(self, p: Parameters, observed: Observed) -> np.ndarray:
        start = starts(observed.n_categories - 1)[:-1]
        reached = np.where(
            self._graded, np.int8(0), np.maximum(self.model.visible(observed).split()[0], np.int8(0))
        )
        running = np.concatenate([[0.0], np.cumsum(p["intercept"])])
        return running[start + reached].sum(1) - running[start].sum()


class Plane(Line):
    """Ability and a general factor on a plane, on which the integral separates into matrix products."""

    assumes = Line.assumes - {Assumption.NO_GENERAL_FACTOR}

    @property
    def density(self) -> Density:  # type: ignore[override]
        return hidden.two_factors_by_score if self._by_score else density.two_factors
