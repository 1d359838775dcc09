"""The test models of the contract test, and their densities as the cards state them."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from brute_force import integrate_person, integrate_scales, is_graded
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


def two_parameters(ability, discrimination, difficulty):
    logit = discrimination * (ability - difficulty)
    return [-pt.softplus(logit), -pt.softplus(-logit)]


def own_function(data=None, priors=None, **more):
    priors = brt.default_priors("gpcm") | (priors or {})
    return brt.item_model(data or items(groups=2), two_parameters, priors=priors, **more)


def six_items(categories, **options):
    return brt.persons_by_items(persons=30, items=6, categories=categories, **options)


MIXED = [3, 2, 4, 3]
TWO_SCALES = {"a": ["item1", "item3"], "b": ["item2", "item4"]}
THREE_SCALES = {"a": ["item1", "item2"], "b": ["item3", "item6"], "c": ["item4", "item5"]}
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
    "3pl beside gpcm items": lambda data=None, **more: brt.gpcm(
        data or items([2, 3, 2, 2]), guessing=True, **more
    ),
    "3pl hm": lambda data=None, **more: brt.hm(
        data or items(time_unit="s", time_limit=40), guessing=0.25, **more
    ),
    "item_model": own_function,
    "gpcm, raters, split": lambda data=None, **more: brt.gpcm(
        data or items(MIXED, groups=2, raters=3), split_items="item3", **more
    ),
    "grm, two scales": lambda data=None, **more: brt.grm(data or items(MIXED), scales=TWO_SCALES, **more),
    "pcm, three scales": lambda data=None, **more: brt.pcm(data or six_items(3), scales=THREE_SCALES, **more),
    "gpcm, three scales, groups": lambda data=None, **more: brt.gpcm(
        data or six_items(2, groups=2), scales=THREE_SCALES, covariates=AGE, **more
    ),
}
PRIOR_DRAWS = ["hm", "grm"]


def exact_joint_prior(record, truth, names):
    """What the prior has beyond one independent density for each prior key."""
    total = 0.0
    if is_graded(record):  # sorted draws: the number of orders
        total += special.gammaln(record.data.n_categories).sum()
    if "guessing_logit" in names:
        total += (
            stats.norm(truth["guessing_mean"], truth["guessing_sd"]).logpdf(truth["guessing_logit"]).sum()
        )
    if "scale_corr_partial" in names:  # Lewandowski, Kurowicka and Joe (2009), for eta = 2
        partial = truth["scale_corr_partial"]
        shapes = [2.5, 2.5, 2] if len(partial) == 3 else 2
        total += stats.beta(shapes, shapes, loc=-1, scale=2).logpdf(partial).sum()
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
        n_scales = len(record.options.get("scales") or [None])
        return np.r_[[first] * n_scales, np.ravel(t.get(name, []))][-n_groups * n_scales :]

    values = {"discrimination": slope, "intercept": -np.repeat(slope, n_steps) * difficulty}
    values |= {"ability_mean": by_group("ability_mean", 0), "ability_sd": by_group("ability_sd", 1)}
    values |= {name: np.ravel(t[name]) for name in FIELDS if name in t and name not in values}
    if level := record.options.get("guessing"):
        values["guessing"] = 0 * ones
        values["guessing"][n_steps == 1] = t.get("guessing", level)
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


def as_one_group_sees_them(record, t, group):
    """Split items as in one group, and then each item once for every rater who scored it."""
    data, split = record.data, record.options["split_items"]
    slopes, steps = iter(t["discrimination"]), iter(t["difficulty"])
    seen = []
    for n, item in enumerate(data.base_items):
        size = data.n_categories[data.item_of_column == n][0]
        versions = [
            (next(slopes), [next(steps) for _ in range(size - 1)]) for _ in range(1 + (item in split))
        ]
        seen.append(versions[group if item in split else 0])
    columns = zip(data.item_of_column, t["severity"][data.rater_of_column], strict=True)
    return t | {
        "discrimination": np.array([seen[j][0] for j in data.item_of_column]),
        "difficulty": np.concatenate([np.add(seen[j][1], severity) for j, severity in columns]),
    }


def exact_log_likelihood(record, t):
    data, total = record.data, 0.0
    for person in range(len(data.scores)):
        p = exact_item_parameters(
            record, as_one_group_sees_them(record, t, data.groups[person]) if data.raters else t
        )
        if scales := record.options.get("scales"):
            total += integrate_scales(p | {"scale_corr": t["scale_corr"]}, record, scales, person)[0]
        else:
            total += integrate_person(p, data, person, is_graded(record), record.covariates)[0]
    return total
