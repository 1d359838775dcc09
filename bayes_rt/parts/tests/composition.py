"""A test model as a value: the parts from which its graph, its simulator and its engine follow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...backend.aliases import Graph
from ...data import Covariates, Responses
from ...data.patterns import starts
from ...priors import PriorTable, merge_priors
from .columns import Columns
from .observed import Observed, joined
from .part import Assumption, Part
from .populations import Population
from .rapid_guessing import RapidGuessing
from .response_functions import PER_STEP, ResponseFunction
from .scores import ScorePart
from .times import GeneralLoadings, Times

type Parameters = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class ItemModel:
    """A population, columns, a score part, an optional time part, and loadings that tie the two.

    The likelihood's parameters are vectors by name: by item, by step (`intercept`), by group and so on.
    """

    population: Population
    columns: Columns
    scores: ScorePart
    times: Times | None = None
    ties: tuple[GeneralLoadings, ...] = ()
    rapid_guessing: RapidGuessing | None = None

    @property
    def parts(self) -> tuple[Part, ...]:
        parts = (self.scores, self.columns, self.times, self.population, *self.ties, self.rapid_guessing)
        return tuple(part for part in parts if part is not None)

    @property
    def breaks(self) -> frozenset[Assumption]:
        return frozenset().union(*(part.breaks for part in self.parts))

    @cached_property
    def functions(self) -> tuple[ResponseFunction, ...]:
        """Each column's response function."""
        functions = self.scores.functions
        return tuple(functions[item] for item in self.columns.item)

    @cached_property
    def score_parameters(self) -> tuple[str, ...]:
        """The names of what the response functions take."""
        return tuple(dict.fromkeys(name for function in self.functions for name in function.parameters))

    def priors(self, stated: Mapping[str, Any] | None) -> PriorTable:
        """The default priors with the stated ones in their place, less those that these leave idle."""
        defaults = {name: prior for part in self.parts for name, prior in part.defaults().items()}
        priors = merge_priors(defaults, stated)
        idle = {name: reason for part in self.parts for name, reason in part.idle(priors).items()}
        for name, reason in idle.items():
            if priors.get(name) != defaults.get(name):
                raise ValueError(f"{reason}, so {name} has no use.")
        return {name: prior for name, prior in priors.items() if name not in idle}

    def with_covariates(self, covariates: Covariates | None) -> "ItemModel":
        """The same model for other persons."""
        return replace(self, population=replace(self.population, covariates=covariates))

    def observed(self, data: Responses) -> Observed:
        return Observed.of(self.columns.spread(data), self.population.covariates, self.times is not None)

    def visible(self, observed: Observed) -> Observed:
        """The data without the scores that time-outs hide."""
        scores, times = observed.split()
        if self.times is None or times is None or not self.times.hides_scores:
            return observed
        return observed._replace(responses=joined(np.where(times >= observed.time_limit, -1, scores), times))

    def by_column(self, p: Mapping[str, Graph]) -> dict[str, Graph]:
        """The parameters as an engine takes them."""
        return self.columns.parameters(p, self.score_parameters)

    def respond(
        self, observed: Observed, p: Parameters, persons: Parameters, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Simulate the scores and times of given persons, missing where the observed ones are."""
        template, observed_times = observed.split()
        scores, p = np.full(template.shape, -1, np.int8), self.by_column(p)
        start = starts(self.columns.sizes - 1)
        wanted = template >= 0
        if self.times is not None and self.times.by_score and observed_times is not None:
            # A time depends on its score, whether or not that is recorded.
            wanted = wanted | (observed_times > 0)
        for j, function in enumerate(self.functions):
            asked = wanted[:, j]
            ability = persons[self.population.factor_of(j)][asked]
            if self.population.general:
                ability += p["general_score_loading"][j] / p["discrimination"][j] * persons["general"][asked]
            values = {
                name: p[name][None, start[j] : start[j + 1]] if name == PER_STEP else p[name][j : j + 1]
                for name in function.parameters
            }
            scores[asked, j] = function.draw(ability, values, rng)
        if self.times is None or observed_times is None:
            return scores, None
        log_times = self.times.draw(p, persons, scores, rng)
        if self.rapid_guessing is not None:
            scores, log_times = self.rapid_guessing.draw(p, persons["speed"], scores, log_times, rng)
        scores = np.where(template >= 0, scores, np.int8(-1))
        return self.times.recorded(
            scores, np.where(observed_times > 0, log_times, np.nan), observed.time_limit
        )
