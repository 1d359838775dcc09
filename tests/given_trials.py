"""Fits of trial models whose draws are given, and not sampled."""

import numpy as np
import pandas as pd
import xarray as xr

import bayes_rt as brt
from bayes_rt.models.record import LIKELIHOOD_GROUP, write_record

SUBJECTS = ["ann", "bo", "cy", "di"]


def trial_frame(seed=0, n=240, subjects=SUBJECTS):
    rng = np.random.default_rng(seed)
    columns = {
        "subj": rng.choice(subjects, n),
        "x": rng.choice([-0.5, 0.5], n),
        "rt": rng.lognormal(6, 0.5, n),
        "acc": (rng.random(n) < 0.8).astype(int),
    }
    return pd.DataFrame(columns, index=rng.permutation(n) + 1000)


def _fit(model, draws, posterior):
    attributes, groups = write_record(model.recipe.record, 0)
    variables = {
        name: (("chain", "draw", f"{name}_dim")[: own.ndim + 1], own[None]) for name, own in draws.items()
    }
    groups |= {LIKELIHOOD_GROUP: xr.Dataset(variables), "posterior": xr.Dataset(posterior)}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})


def mixture_fit(frame, draws=200, correct="acc"):
    """Coefficients: the engaged intercept and x, the guessing intercept, the logit, then four subjects."""
    options = {"engaged": "x + (1|subj)", "chance": 0.25, "family": "lognormal"}
    model = brt.guessing_mixture(frame, time_unit="ms", correct=correct, **options)
    values = np.random.default_rng(1).normal([6.2, 0.2, 5.6, 0.8, -0.2, 0, 0.1, 0.3], 0.03, (draws, 8))
    fixed = {"engaged_sigma": 0.3, "guess_sigma": 0.5, "p_correct": 0.95}
    posterior = {
        "engaged_x": (("chain", "draw"), values[None, :, 1]),
        "corr": (("chain", "draw"), values[None, :, 0]),
        "corr_partial": (("chain", "draw"), values[None, :, 0]),
        "subj_engaged_Intercept": (("chain", "draw", "subj"), values[None, :, 4:]),
    }
    fixed = {name: np.full(draws, value) for name, value in fixed.items()}
    fixed |= {"sd": np.full((draws, 1), 0.2), "corr": np.empty((draws, 0))}
    return _fit(model, {"coefficients": values} | fixed, posterior), values


def mixed_fit(frame, draws=1000):
    """Every draw has the intercept 6.1, the slope 0.1, sigma 0.5 and a subject SD of 0.2."""
    model = brt.mixed_model("rt ~ x + (1|subj)", frame, time_unit="ms")
    values = {"coefficients": [6.1, 0.1], "sigma": 0.5, "sd": [0.2], "corr": []}
    values = {name: np.full((draws, *np.shape(own)), own, float) for name, own in values.items()}
    return _fit(model, values, {"x": (("chain", "draw"), values["coefficients"][None, :, 1])})
