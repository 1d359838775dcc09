"""The persons' side of test models: groups, covariates and what fixes the scale."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..data import Covariates, Responses
from ..priors import Prior, PriorTable
from .items import constant
from .variables import POSITIVE, REAL, Domain, parameter


def ability_defaults(
    data: Responses, covariates: Covariates | None, free_unit: bool, free_origin: bool
) -> dict[str, Any]:
    """Default priors of ability. The first group fixes the scale's unit and origin, unless the items do."""
    grouped = len(data.group_labels) > 1
    return {
        **({"ability_mean": Prior("Normal", mu=0, sigma=1.5)} if grouped or free_origin else {}),
        **({"ability_sd": Prior("LogNormal", mu=0, sigma=0.6)} if grouped or free_unit else {}),
        **({} if covariates is None else {"ability_effect": Prior("Normal", mu=0, sigma=1)}),
    }


def speed_defaults(data: Responses, covariates: Covariates | None, loadings: bool) -> dict[str, Any]:
    """Default priors of speed, which is in log time units unless the items have loadings on it."""
    spread = Prior("Normal", mu=0, sigma=1 if loadings else 0.5)
    return {
        "speed_loading" if loadings else "speed_sd": Prior("LogNormal", mu=-1.3, sigma=0.7),
        **({"speed_mean": spread} if len(data.group_labels) > 1 else {}),
        **({} if covariates is None else {"speed_effect": spread}),
    }


def _by_group(
    priors: PriorTable, name: str, data: Responses, first: float | None, domain: Domain = REAL
) -> Any:
    """A value for each group. The first group's is `first`, or free like the others if that is None."""
    labels, model = data.group_labels, pm.modelcontext(None)
    if len(labels) < 2:
        return parameter(priors, name, None, domain)[None] if first is None else constant(first, 1)
    dim = "group" if first is None else "other_group"
    model.add_coord(dim, labels if first is None else labels[1:])
    free = parameter(priors, name, dim, domain)
    return free if first is None else pt.concatenate([constant(first, 1), free])


def _effects(priors: PriorTable, name: str, covariates: Covariates | None) -> dict[str, Any]:
    if covariates is None:
        return {}
    pm.modelcontext(None).add_coord("covariate", covariates.names)
    return {name: parameter(priors, name, "covariate")}


def abilities(
    priors: PriorTable, data: Responses, covariates: Covariates | None, free_unit: bool, free_origin: bool
) -> dict[str, Any]:
    return {
        "ability_mean": _by_group(priors, "ability_mean", data, None if free_origin else 0),
        "ability_sd": _by_group(priors, "ability_sd", data, None if free_unit else 1, POSITIVE),
        **_effects(priors, "ability_effect", covariates),
    }


def speeds(priors: PriorTable, data: Responses, covariates: Covariates | None) -> dict[str, Any]:
    loadings = "speed_loading" in priors
    return {
        "speed_loading": parameter(priors, "speed_loading", "item", POSITIVE, knee=0.12)
        if loadings
        else constant(1, len(data.items)),
        "speed_sd": constant(1, 1) if loadings else parameter(priors, "speed_sd", None, POSITIVE)[None],
        "speed_mean": _by_group(priors, "speed_mean", data, 0),
        **_effects(priors, "speed_effect", covariates),
    }


def check_origin(data: Responses, covariates: Covariates) -> None:
    """Stop at a covariate so far from 0 that the items' priors, not the data, would decide its effect.

    The regression has no intercept, so an effect moves every difficulty by itself times the mean.
    """
    mean, variance = covariates.matrix.mean(0), covariates.matrix.var(0)
    far = np.flatnonzero(mean**2 > variance * max(10, 0.3 * len(data.scores) / len(data.items)))
    if far.size:
        raise ValueError(
            f"The covariate {covariates.names[far[0]]!r} has mean {mean[far[0]]:.4g} and SD "
            f"{variance[far[0]] ** 0.5:.3g}. Ability is anchored where the covariates are 0, which is far "
            "outside these data and would bias the effect. Subtract a typical value from it."
        )
