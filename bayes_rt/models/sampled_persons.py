"""The textbook form of a test model: a variable for each person, and a density for each response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..data import Responses
from ..engines.persons.integrator import Sitting, mean_log_time, prior_means
from ..engines.persons.item_response import draw_categories, step_starts
from ..engines.persons.layout import Structure
from ..engines.persons.parameters import ItemModelParameters
from ..parts.variables import given_first, normal_effects, observe

# Stands for the intercept of a step that an item lacks.
_NEVER = -1e4


def cells(sitting: Sitting) -> dict[str, np.ndarray]:
    """The observed scores and times as vectors, with the person and the item of each."""
    arrays: dict[str, np.ndarray] = {}
    for name, values, lowest in zip(
        ("score", "time"), sitting.split(), (0, np.finfo(float).tiny), strict=True
    ):
        if values is not None:
            person, item = np.nonzero(values >= lowest)
            observed = values[person, item].astype(np.int64 if name == "score" else float)
            arrays |= {f"{name}_person": person, f"{name}_item": item, f"observed_{name}s": observed}
    return arrays


@dataclass(frozen=True)
class Graded:
    """Graded scores in log space, which `pm.OrderedLogistic` does not offer."""

    def log_density(self, value: Any, template: Any, x: Any, item: Any, intercepts: Any) -> Any:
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
        for j, own in enumerate(intercepts):
            scores[item == j] = draw_categories(x[item == j], own[own > _NEVER], True, rng)
        return scores


@dataclass(frozen=True)
class CensoredLogNormal:
    """Unlike `pm.Censored`, this evaluates the costly tail probability only for the censored times."""

    def log_density(self, value: Any, template: Any, mean: Any, sd: Any, limit: Any) -> Any:
        (over,) = pt.nonzero(value >= limit)
        tail = pm.logcdf(pm.Normal.dist(), (mean[over] - pt.log(limit)) / sd[over])
        return pm.logp(pm.LogNormal.dist(mean, sd), value)[over].set(tail)

    def draw(self, rng: np.random.Generator, template: Any, mean: Any, sd: Any, limit: Any) -> np.ndarray:
        return np.minimum(rng.lognormal(mean, sd), limit)


def _scores(x: Any, p: ItemModelParameters, data: Responses, graded: bool, item: Any, observed: Any) -> None:
    n_steps = data.n_categories - 1
    if (n_steps == 1).all():
        pm.Bernoulli("scores", logit_p=x + p.intercept[item], observed=observed)
        return
    steps = np.arange(n_steps.max())
    place = np.where(steps < n_steps[:, None], step_starts(data.n_categories)[:-1, None] + steps, -1)
    intercepts = pt.concatenate([p.intercept, [_NEVER]])[pytensor.shared(place)]
    if graded:
        observe("scores", Graded(), observed, x, item, intercepts)
    else:
        totals = pt.concatenate([pt.zeros((intercepts.shape[0], 1)), intercepts.cumsum(axis=1)], axis=1)
        logits = x[:, None] * pt.arange(totals.shape[1]) + totals[item]
        pm.Categorical("scores", logit_p=logits, observed=observed)


def sample_persons(
    p: ItemModelParameters, data: Responses, structure: Structure, held: dict[str, Any]
) -> tuple[str, ...]:
    """Add the persons and their responses to the model. Returns the names of the persons' variables."""
    sitting = Sitting(*(held[name] for name in Sitting._fields))
    mean = prior_means(sitting, p.ability_mean, p.ability_effect)
    sd = p.ability_sd[sitting.groups]
    persons = {"ability": normal_effects("ability", mean, sd, "person")}
    person, item = held["score_person"], held["score_item"]
    x = p.discrimination[item] * persons["ability"][person]
    if structure.general:
        persons["general"] = pm.Normal("general", dims="person")
        x += p.general_score_loading[item] * persons["general"][person]
    _scores(x, p, data, structure.graded, item, held["observed_scores"])
    if "observed_times" in held:
        shift, spread = given_first(persons["ability"] - mean, sd, p.ability_speed_corr.sum(), p.speed_sd[0])
        mean = prior_means(sitting, p.speed_mean, p.speed_effect) + shift
        persons["speed"] = normal_effects("speed", mean, spread, "person")
        person, item = held["time_person"], held["time_item"]
        own = p._replace(**{name: getattr(p, name)[item] for name in ("time_intensity", "speed_loading")})
        if structure.general:
            own = own._replace(general_time_loading=p.general_time_loading[item])
        mean = mean_log_time(
            own, persons["speed"][person], persons["general"][person] if structure.general else None
        )
        if np.isfinite(data.time_limit):
            observe(
                "times",
                CensoredLogNormal(),
                held["observed_times"],
                mean,
                p.time_sd[item],
                sitting.time_limit,
            )
        else:
            pm.LogNormal("times", mean, p.time_sd[item], observed=held["observed_times"])
    return tuple(persons)
