"""The item parameters of test models: slopes, steps, time parameters and their hierarchy."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..backend.operations import Derive
from ..data import Responses
from ..data.tests.item_tables import RASCH_FAMILY, ItemTable, locate_items
from ..priors import Prior, PriorTable
from .variables import (
    CORRELATION,
    POSITIVE,
    SAMPLED_AS,
    given_first,
    increasing,
    named,
    normal_effects,
    parameter,
)

SCORE_MODELS = ("pcm", "rsm", "gpcm", "grm")
HIERARCHY = ("easiness", "time_intensity")

DISCRIMINATION = Prior("LogNormal", mu=0, sigma=0.7)
DIFFICULTY = Prior("Normal", mu=0, sigma=2)
STEP_OFFSET = Prior("Normal", mu=0, sigma=1.5)


def _add_dim(name: str, labels: Any) -> str:
    pm.modelcontext(None).add_coord(name, labels)
    return name


def _step_labels(items: Any, n_steps: np.ndarray) -> list[str]:
    return [
        f"{item}: {step}" for item, count in zip(items, n_steps, strict=True) for step in range(1, count + 1)
    ]


def _steps_dim(items: Any, n_steps: np.ndarray, item_dim: str) -> str:
    """The dimension of all steps, which is that of the items if each has one."""
    return (
        item_dim
        if (n_steps == 1).all()
        else _add_dim(item_dim.replace("item", "step"), _step_labels(items, n_steps))
    )


def per_step(values: Any, n_steps: np.ndarray) -> Any:
    """Repeat an item's value for each of its steps."""
    return (
        values
        if (n_steps == 1).all()
        else values[pytensor.shared(np.repeat(np.arange(len(n_steps)), n_steps))]
    )


def constant(value: float, length: int) -> Any:
    return pytensor.shared(np.full(length, float(value)))


def slopes(priors: PriorTable, dim: str) -> Any:
    """The discriminations, which are 1 in a model that has no prior for them."""
    if "discrimination" in priors:
        return parameter(priors, "discrimination", dim, POSITIVE, knee=0.45)
    return constant(1, len(pm.modelcontext(None).coords[dim]))


def step_offsets(priors: PriorTable, items: Any, n_steps: np.ndarray, scores: str) -> Any:
    """Each step's distance from its item's mean step.

    They are independent draws less their mean, sorted in the GRM. The RSM has one set for all items with
    the same number of categories.
    """
    if (n_steps == 1).all():
        return 0.0
    if scores == "rsm":
        sizes, own_set = np.unique(n_steps[n_steps > 1], return_inverse=True)
        names = [f"{size + 1} categories" for size in sizes]
    else:
        sizes = n_steps[n_steps > 1]
        names = np.asarray(items)[n_steps > 1].tolist()
        own_set = np.arange(len(sizes))
    dim = _add_dim("offset", _step_labels(names, sizes))
    if scores == "grm":
        raw = increasing(priors, "step_offset", dim, sizes, variable_name=SAMPLED_AS["step_offset"])
    else:
        raw = parameter(priors, "step_offset", dim, variable_name=SAMPLED_AS["step_offset"])
    ends = np.cumsum(sizes)
    padded = pt.concatenate([np.zeros(1), pt.cumsum(raw)])
    last, first, size = (pytensor.shared(np.repeat(values, sizes)) for values in (ends, ends - sizes, sizes))
    offsets = named("step_offset", raw - (padded[last] - padded[first]) / size, dim)
    # Place 0 holds the offset of items with one step.
    start = np.zeros(len(n_steps), np.int64)
    start[n_steps > 1] = 1 + (ends - sizes)[own_set]
    within = np.arange(n_steps.sum()) - np.repeat(np.cumsum(n_steps) - n_steps, n_steps)
    return pt.concatenate([np.zeros(1), offsets])[pytensor.shared(np.repeat(start, n_steps) + within)]


def score_items(priors: PriorTable, data: Responses, scores: str, known: ItemTable | None) -> tuple[Any, Any]:
    """The discriminations and step intercepts of a score model, some of whose items may be known."""
    all_steps = data.n_categories - 1
    free_names = [item for item in data.items if known is None or item not in known.items]
    free_items, free_steps = locate_items(free_names, data.items, data.n_categories)
    slope = difficulty = pt.zeros(0)
    if free_names:
        dim = "item" if known is None else _add_dim("free_item", free_names)
        n_steps = all_steps[free_items]
        slope = slopes(priors, dim)
        steps = _steps_dim(free_names, n_steps, dim)
        if scores == "rsm":
            location = per_step(parameter(priors, "location", dim), n_steps)
            difficulty = named(
                "difficulty", location + step_offsets(priors, free_names, n_steps, scores), steps
            )
        elif scores == "grm" and steps != dim:
            difficulty = increasing(priors, "difficulty", steps, n_steps)
        else:
            difficulty = parameter(priors, "difficulty", steps)
    if known is not None:
        known_items, known_steps = locate_items(known.items, data.items, data.n_categories)
        slope = _interleave(slope, free_items, known.discrimination, known_items)
        difficulty = _interleave(difficulty, free_steps, known.difficulty, known_steps)
    return slope, -per_step(slope, all_steps) * difficulty


def _interleave(free: Any, free_places: np.ndarray, known: np.ndarray, known_places: np.ndarray) -> Any:
    order = np.argsort(np.concatenate([free_places, known_places]))
    return pt.concatenate([free, pytensor.shared(np.array(known))])[pytensor.shared(order)]


def crude_item_estimates(responses: np.ndarray, n_categories: np.ndarray) -> np.ndarray:
    """Rows: the estimate and precision of easiness, then those of time intensity."""
    scores, times, top = responses[..., 0], responses[..., 1], n_categories - 1
    possible = (scores >= 0).sum(0) * top
    share = (np.maximum(scores, 0).sum(0) + 0.5) / (possible + 1)
    n_times = (times > 0).sum(0)
    log_times = np.log(times, out=np.zeros(times.shape), where=times > 0)
    mean = log_times.sum(0) / np.maximum(n_times, 1)
    # One imagined time, half a log unit off, keeps the precision finite.
    variance = (np.maximum((log_times**2).sum(0) - n_times * mean**2, 0) + 0.25) / np.maximum(n_times, 1)
    # Abilities spread the scores, which flattens the logit by about a fifth and lowers its precision.
    easiness = 1.2 * np.log(share / (1 - share)), possible * share * (1 - share) / 1.5
    return np.stack([*easiness, mean, n_times / variance])


def timed_item_defaults(scores: str, polytomous: bool, shift: float) -> dict[str, Any]:
    """The default priors of `timed_items`, with log times `shift` above those in seconds."""
    return {
        **({} if scores in RASCH_FAMILY else {"discrimination": DISCRIMINATION}),
        **({"step_offset": STEP_OFFSET} if polytomous else {}),
        "item_mean": Prior("Normal", mu=[0, 3 + shift], sigma=1.5),
        "item_sd": Prior("LogNormal", mu=[0.2, -0.7], sigma=0.6),
        "item_corr": Prior("LKJ", eta=2),
        **dict.fromkeys(HIERARCHY),
        "time_sd": Prior("LogNormal", mu=-0.7, sigma=0.6),
    }


def without_unused_hierarchy(priors: PriorTable, defaults: dict[str, Any]) -> PriorTable:
    """Drop the hierarchy's priors that a prior stated for easiness or time intensity leaves idle."""
    own = [name for name in HIERARCHY if name in priors]
    idle = [[], ["item_corr"], ["item_corr", "item_mean", "item_sd"]][len(own)]
    if clash := [name for name in idle if priors[name] != defaults[name]]:
        raise ValueError(
            f"A prior for {' and '.join(own)} replaces the item hierarchy, so {clash[0]} has no use."
        )
    return {name: prior for name, prior in priors.items() if name not in idle}


def _component(prior: Any, index: int) -> Any:
    def one(value: Any) -> Any:
        return value[index] if isinstance(value, tuple) and len(value) == len(HIERARCHY) else value

    if isinstance(prior, Prior):
        return Prior(prior.distribution, **{name: one(value) for name, value in prior.parameters.items()})
    return one(prior)


def _easiness_and_intensity(priors: PriorTable, responses: Any, n_categories: Any) -> list[Any]:
    pooled = [name for name in HIERARCHY if name not in priors]
    variables = {name: parameter(priors, name, "item") for name in HIERARCHY if name in priors}
    if pooled:
        if len(pooled) == 1:
            priors = priors | {
                name: _component(priors[name], HIERARCHY.index(pooled[0]))
                for name in ("item_mean", "item_sd")
            }
        dim = _add_dim("item_parameter", pooled)
        mean = parameter(priors, "item_mean", dim)
        sd = parameter(priors, "item_sd", dim, POSITIVE)
        crude = Derive(crude_item_estimates, "float64", 2)(responses, n_categories)
        row = 2 * HIERARCHY.index(pooled[0])
        first = variables[pooled[0]] = normal_effects(
            pooled[0], mean[0], sd[0], "item", (crude[row], crude[row + 1])
        )
        if len(pooled) == 2:
            shift, spread = given_first(
                first - mean[0], sd[0], parameter(priors, "item_corr", None, CORRELATION), sd[1]
            )
            variables[pooled[1]] = normal_effects(
                pooled[1], mean[1] + shift, spread, "item", (crude[2], crude[3])
            )
    return [variables[name] for name in HIERARCHY]


def timed_items(
    priors: PriorTable, data: Responses, scores: str, responses: Any, n_categories: Any
) -> dict[str, Any]:
    """The item parameters that the HM and Bi-HM share."""
    n_steps, slope = data.n_categories - 1, slopes(priors, "item")
    easiness, intensity = _easiness_and_intensity(priors, responses, n_categories)
    intercept = per_step(easiness, n_steps) - per_step(slope, n_steps) * step_offsets(
        priors, data.items, n_steps, scores
    )
    named("difficulty", -intercept / per_step(slope, n_steps), _steps_dim(data.items, n_steps, "item"))
    return {
        "discrimination": slope,
        "intercept": intercept,
        "time_intensity": intensity,
        "time_sd": parameter(priors, "time_sd", "item", POSITIVE),
    }
