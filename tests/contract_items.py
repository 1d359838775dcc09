"""The test models of the contract test, and their densities as the cards state them."""

import numpy as np
import pandas as pd
from brute_force import integrate_person, is_graded
from scipy import special, stats

import bayes_rt as brt
from bayes_rt.data import Covariates
from bayes_rt.engines.persons.layout import FIELDS

AGE = Covariates(np.linspace(-1, 1, 30)[:, None], ("age",))
ANCHORS = pd.DataFrame(
    {
        "item": ["item2", "item1", "item1"],
        "step": [1, 1, 2],
        "model": "gpcm",
        "discrimination": [0.8, 1.4, 1.4],
        "difficulty": [0.2, 0.5, -0.5],
    }
)


def items(categories=2, **options):
    return brt.persons_by_items(persons=30, items=4, categories=categories, **options)


MIXED = [3, 2, 4, 3]
MODELS = {
    "hm": lambda data=None, **more: brt.hm(data or items(time_unit="s", time_limit=40), **more),
    "hm, graded, groups": lambda data=None, **more: brt.hm(
        data or items(MIXED, time_unit="ms", groups=2),
        scores="grm",
        speed_loadings=True,
        covariates=AGE,
        **more,
    ),
    "bihm": lambda data=None, **more: brt.bihm(data or items(time_unit="s"), **more),
    "fix-bihm, rsm": lambda data=None, **more: brt.bihm(
        data or items(3, time_unit="s"), general="equal", scores="rsm", **more
    ),
    "pcm": lambda data=None, **more: brt.pcm(data or items(MIXED, groups=2), **more),
    "rsm": lambda data=None, **more: brt.rsm(data or items(MIXED), **more),
    "gpcm, fixed items": lambda data=None, **more: brt.gpcm(
        data or items(MIXED), fixed_items=ANCHORS, **more
    ),
    "grm": lambda data=None, **more: brt.grm(data or items(MIXED), **more),
}
PRIOR_DRAWS = ["hm", "grm"]


def exact_joint_prior(record, truth, names):
    """What the prior has beyond one independent density for each prior key."""
    total = 0.0
    if is_graded(record):  # sorted draws: the number of orders
        total += special.gammaln(record.data.n_categories).sum()
    if "item_mean" in names:
        sd, r = truth["item_sd"], truth["item_corr"]
        pairs = np.column_stack([truth["easiness"], truth["time_intensity"]])
        total += (
            stats.multivariate_normal(truth["item_mean"], np.outer(sd, sd) * [[1, r], [r, 1]])
            .logpdf(pairs)
            .sum()
        )
    return total


def exact_item_parameters(record, t):
    """From the named variables, by the cards' equations."""
    data, n_groups = record.data, max(len(record.data.group_labels), 1)
    n_steps, ones = data.n_categories - 1, np.ones(len(data.items))
    slope, difficulty = t.get("discrimination", ones), t["difficulty"]
    if record.options.get("fixed_items"):
        slope, difficulty = np.r_[1.4, 0.8, slope], np.r_[0.5, -0.5, 0.2, difficulty]

    def by_group(name, first):
        return np.r_[first, np.ravel(t.get(name, []))][-n_groups:]

    values = {"discrimination": slope, "intercept": -np.repeat(slope, n_steps) * difficulty}
    values |= {"ability_mean": by_group("ability_mean", 0), "ability_sd": by_group("ability_sd", 1)}
    values |= {name: np.ravel(t[name]) for name in FIELDS if name in t and name not in values}
    if "easiness" in t:
        mean_step = np.add.reduceat(difficulty, n_steps.cumsum() - n_steps) / n_steps
        np.testing.assert_allclose(t["easiness"], -slope * mean_step)
        values |= {
            "speed_loading": t.get("speed_loading", ones),
            "speed_mean": by_group("speed_mean", 0),
            "speed_sd": np.ravel(t.get("speed_sd", 1.0)),
        }
        values |= {name: ones * t[name] for name in t if name.startswith("general_")}
    return values


def exact_log_likelihood(record, t):
    data = record.data
    p = exact_item_parameters(record, t)
    return sum(
        integrate_person(p, data, person, is_graded(record), record.covariates)[0]
        for person in range(len(data.scores))
    )
