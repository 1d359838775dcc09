"""Designs, parameters and priors in the words of a proposal."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pymc as pm

from ...data import Responses, Trials
from ...data.names import brief, counted
from ...models.recipe import recipe_of
from ...priors import Numbers, Prior, split_element
from ..fitted import grouping_factors

_NOUNS = {
    **dict.fromkeys(("subj", "subject", "sub", "subjects", "subj_id", "subject_id"), "subject"),
    **dict.fromkeys(("participant", "participant_id", "pp", "id", "pid"), "participant"),
    **dict.fromkeys(("item", "items", "item_id"), "item"),
    **{noun: noun for noun in ("person", "word", "sentence", "rater", "school", "student", "patient")},
}
_PARAMETERS = {
    "sigma": "the residual SD",
    "sd": "the SDs of the random effects",
    "corr": "the correlations of the random effects",
    "p_engaged": "the chance of an engaged trial",
    "p_correct": "the accuracy of engaged trials",
    "item_mean": "the items' mean easiness and time intensity",
    "item_sd": "the SDs of the items' easiness and time intensity",
    "item_corr": "the correlation of the items' easiness and time intensity",
    "time_sd": "the residual SDs of log times",
    "ability_speed_corr": "the correlation of ability and speed",
}
_ABBREVIATIONS = {"sd": "SD", "corr": "correlation", "Intercept": "intercept", "sigma": "residual SD"}
_FAMILIES = {
    "Normal": "normal",
    "TruncatedNormal": "normal",
    "HalfNormal": "half-normal",
    "LogNormal": "lognormal",
    "StudentT": "Student t",
    "HalfStudentT": "half-t",
    "HalfCauchy": "half-Cauchy",
    **{name: name.lower() for name in ("Uniform", "Beta", "Gamma", "Exponential", "Logistic")},
}
_MOST_LISTED = 6


def joined(parts: Iterable[object], last: str = "and") -> str:
    """Write ``a, b and c``."""
    *others, final = [str(part) for part in parts]
    return f"{', '.join(others)} {last} {final}" if others else final


def percent(share: float) -> str:
    """A share of the simulations."""
    if share in (0, 1):
        return "all" if share else "none"
    return "under 1%" if share < 0.005 else "over 99%" if share > 0.995 else f"{share:.0%}"


def numbers_in_words(value: Numbers) -> str:
    values = np.ravel(value)
    if len(values) > _MOST_LISTED:
        return f"{brief(values.min())} to {brief(values.max())}"
    return joined(map(brief, values))


def counts_of(data: Responses | Trials) -> dict[str, int]:
    """How many there are of each kind of unit, by its noun."""
    if isinstance(data, Responses):
        raters = {"rater": len(data.raters)} if data.raters else {}
        return {"person": len(data.scores), "item": len(data.base_items)} | raters
    factors = [name for name in data.frame if name in grouping_factors(data)]
    counts = {_NOUNS.get(name.lower(), f"{name} group"): data.frame[name].nunique() for name in factors}
    return counts or {"observation": len(data.outcome)}


def _predictor_in_words(name: str, values: pd.Series, groups: pd.DataFrame) -> str:
    levels = values.drop_duplicates().sort_values()
    shown = [brief(level) if values.dtype.kind == "f" else level for level in levels]
    text = f"{name} ({joined(shown, 'or') if len(levels) <= _MOST_LISTED else 'continuous'})"
    ways = [
        f"{'within' if values.groupby(groups[factor], observed=True).nunique().max() > 1 else 'between'} "
        f"{_NOUNS.get(factor.lower(), f'{factor} group')}s"
        for factor in groups
    ]
    return f"{text} varying {joined(ways)}" if ways else text


def design_in_words(data: Responses | Trials, with_predictors: bool = False) -> str:
    counts = counts_of(data)
    text = joined(counted(count, noun) for noun, count in counts.items())
    if isinstance(data, Responses):
        return text + (f", in {len(data.group_labels)} groups" if data.group_labels else "")
    if not with_predictors:
        return text
    groups = data.frame[[name for name in data.frame if name in grouping_factors(data)]]
    predictors = [
        _predictor_in_words(name, data.frame[name], groups) for name in data.frame if name not in groups
    ]
    text += f" ({counted(len(data.outcome), 'trial')})" * ("observation" not in counts)
    return f"{text}, with {joined(predictors)}" if predictors else text


def parameter_in_words(model: pm.Model, key: str) -> str:
    """A prior key as a noun phrase."""
    (name, label), data = split_element(key), recipe_of(model).record.data
    if data is None:
        return key
    if label is not None:
        return f"the {_ABBREVIATIONS.get(name, name.replace('_', ' '))} ({label})"
    terms = (
        {term for p in data.predictors.values() for term in p.terms} if isinstance(data, Trials) else set()
    )
    part, _, term = key.partition("_")
    if key in terms - {"Intercept"}:
        return f"the effect of {key}"
    if term in terms - {"Intercept"}:
        return f"the effect of {term} ({part})"
    return _PARAMETERS.get(key) or "the " + " ".join(
        _ABBREVIATIONS.get(word, word) for word in key.split("_")
    )


def prior_in_words(prior: Prior) -> str:
    """Such as ``normal (mean 0, SD 0.1)``."""
    is_log = prior.distribution == "LogNormal"
    names = {"mu": "log mean" if is_log else "mean", "sigma": "log SD" if is_log else "SD", "eta": "shape"}
    names |= {"lower": "above", "upper": "below", "nu": "df"}
    names |= (
        {"sigma": "scale"} if prior.distribution.startswith("Half") or "Student" in prior.distribution else {}
    )
    stated = ", ".join(
        f"{names.get(name, name)} {numbers_in_words(v)}" for name, v in prior.parameters.items()
    )
    return f"{_FAMILIES.get(prior.distribution, prior.distribution)} ({stated or 'standard'})"
