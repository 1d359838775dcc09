"""Simulated tests, and fits whose draws are given and not sampled, so that the truth is known."""

import math
from dataclasses import replace

import numpy as np
import xarray as xr

import bayes_rt as brt
from bayes_rt.models.builders import item_model_of
from bayes_rt.models.item_family import ItemFamily
from bayes_rt.models.record import LIKELIHOOD_GROUP, Record, write_record


def true_parameters(rng, builder, categories, groups=1, covariates=0):
    n = len(categories)
    steps = [
        np.sort(rng.normal(0, 1, k - 1))[::-1] - 0.3 * (np.arange(k - 1) - (k - 2) / 2) for k in categories
    ]
    values = {
        "discrimination": np.ones(n) if builder == "pcm" else rng.lognormal(0.2, 0.3, n),
        "intercept": np.concatenate(steps),
        "ability_mean": 0.7 * np.arange(groups),
        "ability_sd": 1 + 0.4 * np.arange(groups),
        "ability_effect": np.full(covariates, 0.5),
    }
    if builder in ("hm", "bihm"):
        values |= {
            "time_intensity": rng.normal(3, 0.3, n),
            "time_sd": rng.uniform(0.3, 0.6, n),
            "speed_loading": rng.uniform(0.2, 0.4, n),
            "speed_mean": -0.3 * np.arange(groups),
            "speed_sd": np.ones(1),
            "speed_effect": np.full(covariates, 0.2),
        }
    if builder == "hm":
        values["ability_speed_corr"] = np.array([0.5])
    if builder == "bihm":
        values["general_score_loading"] = np.resize([1, 1, -1, -1], n) * rng.uniform(0.5, 1.2, n)
        values["general_time_loading"] = np.resize([1, -1], n) * rng.uniform(0.15, 0.4, n)
    return {name: value for name, value in values.items() if len(value)}


def fit_at(record, values, rng=None, draws=2, noise=0.0):
    """A fit whose draws scatter about the values, by a relative `noise`."""
    attributes, groups = write_record(record, 0)
    scatter = {name: np.ones((1, draws, len(v))) for name, v in values.items()}
    if noise:
        scatter = {name: rng.lognormal(0, noise, ones.shape) for name, ones in scatter.items()}
    variables = {name: (("chain", "draw", f"{name}_dim"), v * scatter[name]) for name, v in values.items()}
    if noise:
        # Moving an item's steps together keeps those of a graded item in order.
        moves = rng.normal(0, 2 * noise, (1, draws, len(record.data.items)))
        moved = values["intercept"] + np.repeat(moves, record.data.n_categories - 1, axis=-1)
        variables["intercept"] = (variables["intercept"][0], moved)
    groups[LIKELIHOOD_GROUP] = groups["posterior"] = xr.Dataset(variables)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})


def simulated(
    rng, builder, persons, categories, *, scores=None, groups=1, covariate=False, missing=0.0, limit=math.inf
):
    """The record of a simulated test, its parameters and its persons."""
    timed = builder in ("hm", "bihm")
    data = brt.persons_by_items(
        persons=persons,
        items=len(categories),
        categories=categories,
        groups=groups if groups > 1 else None,
        administered=rng.random((persons, len(categories))) >= missing,
        **({"time_unit": "s", "time_limit": limit} if timed else {}),
    ).layout
    covariates = None
    if covariate:
        frame = data.to_frame()[[]].assign(x=rng.normal(size=persons))
        data = replace(data, person_columns=frame)
        covariates = brt.person_covariates(data, "x")
    options = {"persons": "integrated"} | ({"scores": scores or "gpcm"} if timed else {})
    options |= {"general": "free"} if builder == "bihm" else {}
    record = Record(builder, options, {}, data, covariates)
    values = true_parameters(rng, builder, categories, groups, int(covariate))
    data, truth = ItemFamily(item_model_of(record)).simulate(data, values, rng)
    return replace(record, data=data), values, truth
