"""How often `dif` grades shifted and sound items B or C, when a quarter of the items favour one group.

Each simulated test is fitted as a user would fit it, with every item the same in both groups.
"""

import argparse
import time

import numpy as np
import pandas as pd

import bayes_rt as brt

SHIFT, GROUP_GAP = 0.7, -0.5
# The builder, the number of items and their categories.
TESTS = {
    "Rasch": (brt.pcm, 20, 2),
    "2PL": (brt.gpcm, 20, 2),
    "PCM": (brt.pcm, 12, 4),
    "GRM": (brt.grm, 12, 4),
}


def one_test(name: str, persons: int, rng: np.random.Generator) -> pd.DataFrame:
    builder, items, categories = TESTS[name]
    shifts = SHIFT * (np.arange(items) < items / 4)
    steps = rng.normal(0, 1, (items, 1)) + np.arange(categories - 1) - (categories - 2) / 2
    slopes = {} if builder is brt.pcm else {"discrimination": rng.lognormal(0.1, 0.3, items)}
    model, frames = builder(brt.persons_by_items(persons=persons, items=items, categories=categories)), []
    for group in (0, 1):
        truth = {
            "difficulty": (steps + group * shifts[:, None]).ravel(),
            "ability": rng.normal(group * GROUP_GAP, 1, persons),
        }
        frames.append(brt.simulate(model, truth | slopes, random_seed=rng).assign(group=group))
    frame = pd.concat(frames, ignore_index=True)
    data = brt.Responses.from_wide(frame, scores="item*", group="group", categories=list(range(categories)))
    fit = brt.sample(builder(data), draws=500, chains=2, cores=1, random_seed=rng, progress=False)
    start = time.process_time()
    table = brt.dif(fit)
    return table.assign(test=name, true=shifts, seconds=time.process_time() - start)


def study(repeats: int, persons: int, random_seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(random_seed)
    rows = pd.concat(one_test(name, persons, rng) for name in TESTS for _ in range(repeats))
    graded = rows["grade"] != "A"
    figures = {
        "shifted_graded": graded.where(rows["true"] > 0),
        "sound_graded": graded.where(rows["true"] == 0),
        "bias": rows["contrast"] - rows["true"],
        "coverage": rows["true"].between(rows["contrast_lower"], rows["contrast_upper"]),
        "cpu_seconds": rows["seconds"],
    }
    return pd.DataFrame(figures).astype(float).groupby(rows["test"].to_numpy(), sort=False).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--persons", type=int, default=1000, help="in each group")
    parser.add_argument("--random-seed", type=int, default=1)
    print(study(**vars(parser.parse_args())).round(3))
