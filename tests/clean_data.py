"""Simulated tests and experiments with nothing wrong in them, as varied as real ones."""

import math

import numpy as np
import pandas as pd


def _between(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def clean_test(rng):
    """A wide frame and the arguments that read it: skewed scales, hard items, slow persons, coarse clocks."""
    persons, items = round(_between(rng, 30, 5000)), round(_between(rng, 4, 40))
    top, timed = rng.choice([1, 1, 1, 2, 3, 4, 6]), rng.random() < 0.6
    ability = rng.normal(size=(persons, 1))
    if rng.random() < 0.3:
        ability = rng.gamma(2, size=(persons, 1)) / math.sqrt(2) - math.sqrt(2)
    slopes = rng.lognormal(rng.uniform(-0.5, 0.6), 0.3, items) * np.where(rng.random(items) < 0.05, -1, 1)
    latent = slopes * ability - rng.normal(rng.normal(0, 0.8), 1, items) + rng.logistic(size=(persons, items))
    steps = np.cumsum(rng.uniform(0.7, 1.6, top))
    scores = np.digitize(latent, steps - steps.mean()) + (top > 2 and rng.random() < 0.7)
    frame = pd.DataFrame(scores).add_prefix("y").mask(rng.random(scores.shape) < rng.choice([0, 0.03, 0.3]))
    if not timed:
        return frame, {"scores": "y*"}
    slowness = rng.uniform(0.1, 0.5) * (rng.standard_t(5, (persons, 1)) - 0.3 * ability)
    slowness = slowness.clip(-3, 3)  # a factor of 20 either way
    intensity = rng.normal(math.log(_between(rng, 4, 90)), rng.uniform(0.1, 0.6), items)
    if rng.random() < 0.2:
        intensity.sort()
    times = np.exp(intensity + slowness + rng.uniform(0.2, 0.7, items) * rng.normal(size=scores.shape))
    guessed = rng.random(scores.shape) < (rng.random((persons, 1)) < rng.choice([0, 0.1])) * rng.random(
        (persons, 1)
    )
    times = np.where(guessed, rng.lognormal(0.3, 0.4, scores.shape), times)
    tick = rng.choice([0.001, 0.1, 1])
    times = np.ceil(times / tick) * tick
    options = {"scores": "y*", "times": "t*", "time_unit": "s"}
    if rng.random() < 0.25:
        options["time_limit"] = math.ceil(np.quantile(times, rng.uniform(0.8, 1)))
        times = np.minimum(times, options["time_limit"])
    lost = rng.random(scores.shape) < rng.choice([0, 0.05, 0.2])
    return frame.join(pd.DataFrame(times.round(3)).add_prefix("t").mask(lost)), options


def clean_experiment(rng):
    """A frame with a row per trial, and the outcome and time unit to read it with."""
    subjects, items = round(_between(rng, 6, 120)), round(_between(rng, 4, 200))
    subj, item = np.divmod(np.arange(subjects * items), items)
    x = (subj + item) % 2 - 0.5
    effects = (
        0.1 * x + rng.uniform(0.05, 0.4) * rng.standard_t(5, subjects)[subj] + rng.normal(0, 0.1, items)[item]
    )
    age = rng.choice(
        [rng.integers(18, 30, subjects), rng.integers(18, 100, subjects), rng.poisson(3, subjects)]
    )
    frame = pd.DataFrame({"subj": subj, "item": item % rng.choice([items, 2]), "x": x, "age": age[subj]})
    if rng.random() < 0.2:
        return frame.assign(y=1 * (3 * effects + rng.logistic(size=len(x)) > -rng.uniform(0, 3.5))), None
    times = _between(rng, 200, 3000) * np.exp(effects + rng.normal(0, rng.uniform(0.1, 0.7), len(x)))
    times = np.where(rng.random(len(x)) < rng.choice([0, 0.01]), rng.uniform(1, 150, len(x)), times + 100)
    # Keyboards are polled, and screens refresh.
    tick = rng.choice([0.01, 1, 8, 1000 / 60, 1000 if np.median(times) > 2500 else 1])
    frame["y"] = np.ceil(times / tick) * tick + (tick > 1 and rng.random() < 0.3) * rng.random(len(x))
    if rng.random() < 0.2:
        frame = frame[frame["y"] < frame["y"].quantile(0.97)]
    if rng.random() < 0.15:
        frame = frame.sort_values(["subj", "y"])
    return (frame.round(2), "ms") if rng.random() < 0.7 else (frame.assign(y=frame["y"].round() / 1000), "s")


def long_form(frame):
    """A row per response, from columns ITEM_score and ITEM_rt."""
    items = [name.removesuffix("_score") for name in frame.filter(like="_score")]
    parts = [
        frame[["id", f"{item}_score", f"{item}_rt"]]
        .set_axis(["id", "y", "rt"], axis=1)
        .assign(item=f"{item}_score")
        for item in items
    ]
    return pd.concat(parts, ignore_index=True)
