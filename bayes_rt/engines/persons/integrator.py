"""Test models with the persons integrated out: density, simulator and the persons' posteriors."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...backend.kernels import Density, evaluate
from ...backend.operations import log_density
from ...data import Covariates, Responses
from . import density
from . import moments as col
from .item_response import draw_categories, step_starts
from .layout import Layout, Structure, arrange, graded_items
from .parameters import ItemModelParameters

FACTORS = {"ability": col.ABILITY, "speed": col.SPEED, "general": col.GENERAL}
# A draw is uniform within its grid cell, which at this resolution adds under 0.7% to its variance.
DRAWING_RESOLUTION = 4.0


class Sitting(NamedTuple):
    """The arrays of one administration of a test, as a model holds them."""

    responses: Any  # scores, persons by items; with times, a last axis of (score, time). Missing is -1.
    n_categories: Any
    time_limit: Any
    groups: Any
    n_groups: Any
    covariates: Any

    @classmethod
    def of(cls, data: Responses, covariates: Covariates | None, timed: bool) -> "Sitting":
        n_persons, responses = len(data.scores), data.scores
        if timed:
            times = (
                np.full(responses.shape, -1.0) if data.times is None else np.nan_to_num(data.times, nan=-1.0)
            )
            responses = np.stack([responses, times], axis=-1)
        return cls(
            responses,
            data.n_categories,
            np.asarray(data.time_limit, float),
            np.zeros(n_persons, np.int64) if data.groups is None else data.groups,
            np.asarray(max(len(data.group_labels), 1)),
            np.empty((n_persons, 0)) if covariates is None else covariates.matrix,
        )

    def take(self, rows: Any) -> "Sitting":
        return self._replace(
            responses=self.responses[rows], groups=self.groups[rows], covariates=self.covariates[rows]
        )

    def split(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The scores, and the times if there are any."""
        if self.responses.ndim == 2:
            return self.responses, None
        return self.responses[..., 0].astype(np.int8), self.responses[..., 1]


def structure_of(scores: str, general: bool = False) -> Structure:
    """The structure of a model whose score part is "pcm", "rsm", "gpcm" or "grm"."""
    return Structure(
        graded=scores == "grm", equal_slopes=scores in ("pcm", "rsm") and not general, general=general
    )


@dataclass(frozen=True)
class ItemResponses:
    """The law of a test's responses. Its arguments are a Sitting, the resolution, then the parameters."""

    structure: Structure

    @property
    def density(self) -> Density:
        return density.two_factors if self.structure.general else density.one_factor

    def layout(self, sitting: Sitting, merge: bool = True) -> Layout:
        scores, times = sitting.split()
        return arrange(self.structure, scores, times, *sitting[1:], merge=merge)

    def _packed(self, *sitting: np.ndarray) -> np.ndarray:
        return self.layout(Sitting(*sitting)).packed

    def log_density(self, value: Any, template: Any, *arguments: Any) -> Any:
        *design, resolution = arguments[: len(Sitting._fields)]
        parameters = [*arguments[len(Sitting._fields) :], resolution]
        return log_density(self.density, parameters, self._packed, [value, *design])

    def draw(self, rng: np.random.Generator, template: Any, *arguments: Any) -> np.ndarray:
        sitting = Sitting(template, *arguments[: len(Sitting._fields) - 1])
        parameters = ItemModelParameters(*arguments[len(Sitting._fields) :])
        scores, times = self.respond(sitting, parameters, draw_persons(sitting, parameters, rng), rng)
        return scores if times is None else np.stack([scores, np.nan_to_num(times, nan=-1.0)], axis=-1)

    def respond(
        self,
        sitting: Sitting,
        p: ItemModelParameters,
        persons: dict[str, np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Simulate the scores and times of given persons, missing where the sitting's are."""
        template, observed_times = sitting.split()
        scores = np.full(template.shape, -1, np.int8)
        start = step_starts(sitting.n_categories)
        for j, graded in enumerate(graded_items(sitting.n_categories, self.structure)):
            asked = template[:, j] >= 0
            x = p.discrimination[j] * persons["ability"][asked]
            if self.structure.general:
                x += p.general_score_loading[j] * persons["general"][asked]
            scores[asked, j] = draw_categories(x, p.intercept[start[j] : start[j + 1]], graded, rng)
        if observed_times is None:
            return scores, None
        general = persons["general"][:, None] if self.structure.general else None
        noise = p.time_sd * rng.standard_normal(template.shape)
        log_times = mean_log_time(p, persons["speed"][:, None], general) + noise
        # Very wide priors can ask for times beyond what a float holds.
        times = np.minimum(np.exp(np.clip(log_times, -700, 700)), sitting.time_limit)
        return scores, np.where(observed_times > 0, times, np.nan)


def mean_log_time(p: ItemModelParameters, speed: Any, general: Any = None) -> Any:
    """The expected log time, for arrays or graphs that broadcast against the items."""
    mean = p.time_intensity - p.speed_loading * speed
    return mean if general is None else mean + p.general_time_loading * general


def prior_means(sitting: Sitting, group_means: Any, effects: Any) -> Any:
    """Each person's prior mean of ability or speed, for arrays or graphs."""
    return group_means[sitting.groups] + (sitting.covariates * effects).sum(-1)


def draw_persons(sitting: Sitting, p: ItemModelParameters, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Persons from the population: ability, and speed and the general factor if the model has them."""
    z = rng.standard_normal((3, len(sitting.groups)))
    persons = {
        "ability": prior_means(sitting, p.ability_mean, p.ability_effect)
        + p.ability_sd[sitting.groups] * z[0]
    }
    if p.speed_sd.size:
        rho = p.ability_speed_corr.sum()
        deviation = p.speed_sd * (rho * z[0] + math.sqrt(1 - rho**2) * z[1])
        persons["speed"] = prior_means(sitting, p.speed_mean, p.speed_effect) + deviation
    if p.general_score_loading.size:
        persons["general"] = z[2]
    return persons


class Posteriors(NamedTuple):
    """Persons' posteriors at one draw of the parameters, with an entry for each row of the layout."""

    log_likelihood: np.ndarray
    moments: dict[str, np.ndarray]  # by factor: rows by the first four raw moments
    draws: dict[str, np.ndarray]  # by factor: one joint draw a row


class Integrator:
    """Integrates the same persons at one draw of the parameters after another.

    With `merge`, persons with the same likelihood share a row, and `row_of_person` says which. Draws of
    persons need `merge=False`, and `resolution=DRAWING_RESOLUTION`.
    """

    def __init__(self, structure: Structure, sitting: Sitting, merge: bool = True) -> None:
        law = ItemResponses(structure)
        self._address = law.density.address
        self._layout = law.layout(sitting, merge)
        self._scores = sitting.split()[0]
        self._n_categories = sitting.n_categories
        self._graded = graded_items(sitting.n_categories, structure)
        self._factors = list(FACTORS)[: 1 + (sitting.responses.ndim == 3) + structure.general]
        self.row_of_person = self._layout.row_of_person

    def __call__(
        self, parameters: ItemModelParameters, rng: np.random.Generator | None = None, resolution: float = 1.0
    ) -> Posteriors:
        """The rows' posteriors. Their log likelihood lacks the terms that `log_likelihood` adds."""
        table = np.zeros((self._layout.n_rows, col.WIDTH))
        if rng is not None:
            table[:, col.NORMAL_NOISE] = rng.standard_normal(len(table))
            table[:, col.UNIFORM_NOISE : col.UNIFORM_NOISE + 3] = rng.random((len(table), 3))
        values = np.concatenate([*parameters, [resolution]])
        if not np.isfinite(evaluate(self._address, values, self._layout.packed, table)[0]):
            raise ValueError(
                "The persons cannot be integrated out at these parameters: they are invalid or extreme."
            )
        places = {name: FACTORS[name] for name in self._factors}
        return Posteriors(
            table[:, col.LOG_LIKELIHOOD],
            {name: table[:, place : place + col.DRAW] for name, place in places.items()},
            {name: table[:, place + col.DRAW] for name, place in places.items()},
        )

    def log_likelihood(self, parameters: ItemModelParameters) -> np.ndarray:
        """Each person's log likelihood, as a density of times in their own unit."""
        start = step_starts(self._n_categories)[:-1]
        reached = np.where(self._graded, np.int8(0), np.maximum(self._scores, np.int8(0)))
        running = np.concatenate([[0.0], np.cumsum(parameters.intercept)])
        own = running[start + reached].sum(1) - running[start].sum()
        return self(parameters).log_likelihood[self.row_of_person] + own
