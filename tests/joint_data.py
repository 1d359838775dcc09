"""Simulated scores and times from the HM and from Bi-HM, with items as a real test might have."""

import numpy as np
from scipy.special import expit

import bayes_rt as brt


def joint_data(persons, items, seed, *, general):
    """With `general`, the data follow Bi-HM with loadings of both signs; without, the HM."""
    rng = np.random.default_rng(seed)
    design = brt.persons_by_items(persons=persons, items=items, time_unit="s")
    values = {
        "discrimination": rng.uniform(0.8, 1.8, items),
        "easiness": rng.normal(0, 0.8, items),
        "time_intensity": rng.normal(3, 0.4, items),
        "time_sd": rng.uniform(0.3, 0.5, items),
    }
    if general:
        model = brt.bihm(design)
        values |= {
            "speed_loading": rng.uniform(0.2, 0.4, items),
            "general_score_loading": rng.uniform(0.5, 1.3, items) * np.resize([1, 1, -1], items),
            "general_time_loading": rng.uniform(0.15, 0.35, items) * np.resize([1, -1], items),
        }
    else:
        model = brt.hm(design)
        values = values | {"speed_sd": 0.3, "ability_speed_corr": 0.5}
    return as_responses(brt.simulate(model, values, random_seed=rng))


def as_responses(frame, **options):
    """A frame from `simulate`."""
    names = [name for name in frame if f"{name}_time" in frame]
    times = [f"{name}_time" for name in names]
    return brt.Responses.from_wide(frame, scores=names, times=times, **{"time_unit": "s"} | options)


def pisa(folder):
    frame = brt.read_table(folder / "pisa.csv")
    return brt.Responses.from_wide(frame, scores="y_*", times="RT_*", time_unit="s", person="ID")


def guessed_test(persons, items, seed, rate, residuals=None):
    """A test with about this share of rapid guesses, the true abilities, and which responses are guesses.

    `residuals(rng, shape)` draws the factors by which engaged times vary, which are lognormal by default.
    """
    rng, shape = np.random.default_rng(seed), (persons, items)
    ability = rng.standard_normal((persons, 1))
    speed = 0.3 * (0.3 * ability + 0.95 * rng.standard_normal((persons, 1)))
    logits = rng.uniform(0.8, 1.8, items) * ability + np.linspace(1.8, -0.8, items)
    noise = rng.lognormal(0, 0.4, shape) if residuals is None else residuals(rng, shape)
    times = np.exp(rng.normal(3.5, 0.3, items) - speed) * noise
    hurry = 5 * speed + rng.normal(0, 0.3, items) + rng.logistic(size=shape)
    guessed = hurry > np.quantile(hurry, 1 - rate)
    scores = rng.random(shape) < np.where(guessed, 0.25, expit(logits))
    layout = brt.persons_by_items(persons=persons, items=items, time_unit="s").layout
    data = layout.with_outcomes(scores.astype(int), np.where(guessed, rng.lognormal(1.3, 0.5, shape), times))
    return data, ability[:, 0], guessed
