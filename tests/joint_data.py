"""Simulated scores and times from the HM and from Bi-HM, with items as a real test might have."""

import numpy as np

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
    frame = brt.simulate(model, values, random_seed=rng)
    names = list(design.layout.items)
    return brt.Responses.from_wide(frame, scores=names, times=[f"{n}_time" for n in names], time_unit="s")
