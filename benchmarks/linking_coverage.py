"""How often the 90% intervals of A, B and the equated scores hold the truth, on simulated forms.

Each replication draws new items and persons, fits a GRM to each of two forms, and links the fits.

    python benchmarks/linking_coverage.py --replications 150
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from tqdm import tqdm

import bayes_rt as brt
from bayes_rt.measurement.items.bank import ItemBank, item_bank

A, B, PROB = 1.2, 0.5, 0.9
PERSONS, ANCHORS, TASKS, STEPS = 500, 12, 3, 3
METHODS = ("mean_mean", "mean_sigma", "haebara", "stocking_lord")


def draw_items(rng: np.random.Generator, prefix: str, count: int, steps: int) -> pd.DataFrame:
    """Graded items on the reference scale."""
    offsets = np.arange(steps) - (steps - 1) / 2
    return pd.DataFrame(
        {
            "item": np.repeat([f"{prefix}{j}" for j in range(count)], steps),
            "step": np.tile(np.arange(1, steps + 1), count),
            "model": "grm",
            "discrimination": rng.lognormal(0.2, 0.25, count).repeat(steps),
            "difficulty": (rng.normal(0.25, 0.9 if steps == 1 else 0.4, (count, 1)) + offsets).ravel(),
        }
    )


def calibrate(rng: np.random.Generator, bank: ItemBank, mean: float, sd: float) -> object:
    """Simulate a form's persons and fit it alone, so that they are N(0, 1) on its scale."""
    ability = rng.normal(mean, sd, PERSONS)
    below = (bank.probabilities(j, ability)[0, :-1].cumsum(0) for j in range(len(bank.items)))
    scores = np.column_stack([(rng.random(PERSONS) > edges).sum(0) for edges in below])
    data = brt.Responses(scores, bank.n_categories, pd.RangeIndex(PERSONS), bank.items)
    seed = int(rng.integers(2**31))
    short = {"chains": 1, "tune": 100, "draws": 400, "max_draws": 400}
    # A fit this short misses the sampler's targets. Every one is kept, and its noise can only lower coverage.
    with warnings.catch_warnings(action="ignore", category=brt.ConvergenceWarning):
        return brt.sample(brt.grm(data), random_seed=seed, progress=False, **short)


def replicate(rng: np.random.Generator) -> dict[str, float]:
    """For each quantity, the share of its intervals that hold the truth; and whether no false alarm came."""
    anchors = draw_items(rng, "anchor", ANCHORS, 1)
    new, reference = (item_bank(pd.concat([anchors, draw_items(rng, name, TASKS, STEPS)])) for name in "xy")
    fits = calibrate(rng, new, B, A), calibrate(rng, reference, 0, 1)
    held = {}
    links = {method: brt.link(*fits, method, prob=PROB) for method in METHODS}
    for method, link in links.items():
        for name, truth in (("A", A), ("B", B)):
            held[f"{name}, {method}"] = link.constants.lower[name] < truth < link.constants.upper[name]
    exact = brt.link(new, reference, "mean_mean")
    for method in ("true_score", "observed_score"):
        for place in ("internal", "external"):
            truth = brt.equate(exact, method, anchors=place).equated
            table = brt.equate(links["stocking_lord"], method, anchors=place)
            # True-score equating fixes the two end scores, which would always count as held.
            free = table.equated_sd > 0
            held[f"{method}, {place}"] = truth.between(table.equated_lower, table.equated_upper)[free].mean()
    return held | {"no anchor flagged": not links["stocking_lord"].flagged}


def study(replications: int, random_seed: int = 1, progress: bool = False) -> pd.DataFrame:
    """Coverage and its standard error over replications, one row per quantity."""
    streams = np.random.default_rng(random_seed).spawn(replications)
    held = pd.DataFrame([replicate(rng) for rng in tqdm(streams, disable=not progress)], dtype=float)
    return pd.DataFrame({"coverage": held.mean(), "se": stats.sem(held)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replications", type=int, default=150)
    parser.add_argument("--random-seed", type=int, default=1)
    options = parser.parse_args()
    print(study(options.replications, options.random_seed, progress=True).round(3))
    print(f"{options.replications} replications, {time.process_time():.0f} CPU seconds")
