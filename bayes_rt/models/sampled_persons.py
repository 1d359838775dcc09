"""The textbook form of a test model: a variable for each person, and a density for each response."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..backend.aliases import Graph
from ..parts.tests.composition import ItemModel
from ..parts.tests.logistic_steps import draw_categories, step_starts
from ..parts.tests.observed import Observed
from ..parts.tests.part import Assumption, Graphs
from ..parts.tests.populations import prior_means
from ..parts.tests.response_functions import PER_STEP
from ..parts.tests.scales import Scales
from ..parts.tests.times import mean_log_time
from ..parts.variables import given_first, normal_effects, observe

# Stands for the intercept of a step that an item lacks.
_NEVER = -1e4
_TIME_PARAMETERS = ("time_intensity", "time_sd", "speed_loading", "general_time_loading")


def cells(data: Observed) -> dict[str, np.ndarray]:
    """The observed scores and times as vectors, with the person and the item of each."""
    arrays: dict[str, np.ndarray] = {}
    for name, values, lowest in zip(("score", "time"), data.split(), (0, np.finfo(float).tiny), strict=True):
        if values is not None:
            person, item = np.nonzero(values >= lowest)
            observed = values[person, item].astype(np.int64 if name == "score" else float)
            arrays |= {f"{name}_person": person, f"{name}_item": item, f"observed_{name}s": observed}
    return arrays


@dataclass(frozen=True)
class Graded:
    """Graded scores in log space, which `pm.OrderedLogistic` does not offer."""

    def log_density(self, value: Graph, template: Any, x: Graph, item: Any, intercepts: Graph) -> Graph:
        edge = pt.full((intercepts.shape[0], 1), _NEVER)
        bounds = pt.concatenate([-edge, intercepts, edge], axis=1)
        # The floor keeps the steps that an item lacks, which no score names, out of the gradient.
        gaps = pt.log1mexp(pt.minimum(bounds[:, 1:] - bounds[:, :-1], -1e-100)).ravel()
        cell = item * (intercepts.shape[1] + 1) + value
        upper = bounds[:, :-1].ravel()[cell]
        lower = bounds[:, 1:].ravel()[cell]
        return gaps[cell] - pt.softplus(-x - upper) - pt.softplus(x + lower)

    def draw(self, rng: np.random.Generator, template: Any, x: Any, item: Any, intercepts: Any) -> np.ndarray:
        scores = np.empty_like(template)
        for j, steps in enumerate(intercepts):
            scores[item == j] = draw_categories(x[item == j], steps[steps > _NEVER], True, rng)
        return scores


@dataclass(frozen=True)
class CensoredLogNormal:
    """Unlike `pm.Censored`, this evaluates the costly tail probability only for the censored times."""

    def log_density(self, value: Any, template: Any, mean: Graph, sd: Graph, limit: Graph) -> Graph:
        (over,) = pt.nonzero(value >= limit)
        tail = pm.logcdf(pm.Normal.dist(), (mean[over] - pt.log(limit[over])) / sd[over])
        return pm.logp(pm.LogNormal.dist(mean, sd), value)[over].set(tail)

    def draw(self, rng: np.random.Generator, template: Any, mean: Any, sd: Any, limit: Any) -> np.ndarray:
        return np.minimum(rng.lognormal(mean, sd), limit)


def _logistic_scores(model: ItemModel, p: Graphs, x: Graph, item: Any, observed: Any) -> None:
    """Logistic steps, in the forms that cost least for a response."""
    n_steps = model.columns.sizes - 1
    if (n_steps == 1).all():
        pm.Bernoulli("scores", logit_p=x + p[PER_STEP][item], observed=observed)
        return
    steps = np.arange(n_steps.max())
    place = np.where(steps < n_steps[:, None], step_starts(n_steps + 1)[:-1, None] + steps, -1)
    intercepts = pt.concatenate([p[PER_STEP], [_NEVER]])[pytensor.shared(place)]
    if model.functions[0].cumulative:
        observe("scores", Graded(), observed, x, item, intercepts)
    else:
        totals = pt.concatenate([pt.zeros((intercepts.shape[0], 1)), intercepts.cumsum(axis=1)], axis=1)
        logits = x[:, None] * pt.arange(totals.shape[1]) + totals[item]
        pm.Categorical("scores", logit_p=logits, observed=observed)


def _any_scores(model: ItemModel, p: Graphs, ability: Any, item: Any, observed: Any) -> None:
    """Each kind of column by its own response function."""
    sizes, start = model.columns.sizes, step_starts(model.columns.sizes)
    kinds = list(zip(model.functions, sizes.tolist(), strict=True))
    log_p = pt.full((item.size, sizes.max()), _NEVER)
    for function, size in dict.fromkeys(kinds):
        (cells,) = pytensor.shared(np.array([kind == (function, size) for kind in kinds]))[item].nonzero()
        steps = pytensor.shared(start)[item[cells], None] + np.arange(size - 1)
        values = {name: p[name][steps if name == PER_STEP else item[cells]] for name in function.parameters}
        log_p = log_p[cells, :size].set(
            pt.concatenate(function.graphs(ability[cells, None], values, size), 1)
        )
    pm.Categorical("scores", logit_p=log_p, observed=observed)


def sample_persons(model: ItemModel, parameters: Graphs, held: Mapping[str, Any]) -> tuple[str, ...]:
    """Add the persons and their responses to the model. Returns the names of the persons' variables."""
    data, p = Observed(*(held[name] for name in Observed._fields)), model.by_column(parameters)
    person, item, population = held["score_person"], held["score_item"], model.population
    if isinstance(population, Scales):
        persons = population.sampled(data, p)
        ability = pt.stack(list(persons.values()))[pytensor.shared(population.scale_of_column)[item], person]
    else:
        mean, sd = prior_means(data, p, "ability"), p["ability_sd"][data.groups]
        persons = {"ability": normal_effects("ability", mean, sd, "person")}
        ability = persons["ability"][person]
    if Assumption.LOGISTIC_STEPS in model.breaks:
        _any_scores(model, p, ability, item, held["observed_scores"])
    else:
        x = p["discrimination"][item] * ability
        if model.population.general:
            persons["general"] = pm.Normal("general", dims="person")
            x += p["general_score_loading"][item] * persons["general"][person]
        _logistic_scores(model, p, x, item, held["observed_scores"])
    if model.times is not None:
        correlation = p["ability_speed_corr"][0] if "ability_speed_corr" in p else 0.0
        shift, spread = given_first(persons["ability"] - mean, sd, correlation, p["speed_sd"][0])
        persons["speed"] = normal_effects("speed", prior_means(data, p, "speed") + shift, spread, "person")
        person, item = held["time_person"], held["time_item"]
        by_cell = {name: p[name][item] for name in _TIME_PARAMETERS if name in p}
        mean = mean_log_time(by_cell, {name: factor[person] for name, factor in persons.items()})
        times, sd = held["observed_times"], by_cell["time_sd"]
        if np.isfinite(data.time_limit.get_value()).any():
            observe("times", CensoredLogNormal(), times, mean, sd, data.time_limit[item])
        else:
            pm.LogNormal("times", mean, sd, observed=times)
    return tuple(persons)
