"""The rules by which prior predictions count as implausible.

They are wide on purpose. They catch priors that put much of their weight on data that no study produces,
and leave finer judgement to the user, who has the table of statistics.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data import SECONDS_PER_UNIT, Responses, Trials
from ...models.recipe import Arrays
from .array_statistics import outcome_columns
from .trial_statistics import is_binary

_FASTEST_SECONDS = 0.05
# With fewer answers or items, sound priors give extreme shares by chance.
_FEWEST_ANSWERS, _FEWEST_ITEMS = 20, 5


@dataclass(frozen=True)
class Rule:
    """At most the share `limit` of the prior's predictions may be as `event` says.

    `cases` marks the implausible cases of one simulated data set, or with `of_parameters` of the likelihood's
    parameters behind it. It gives none where the rule cannot judge.
    """

    event: str
    limit: float
    cases: Callable[[Any], Any]
    advice: str
    of_parameters: bool = False


def _time_rules(times: Callable[[Any], np.ndarray], unit: str, slowest: tuple[float, str]) -> list[Rule]:
    """`times` gives a column of times for each item, with NaN where there is none."""

    def seconds(data: Any) -> np.ndarray:
        values = times(data)
        return values[~np.isnan(values)] * SECONDS_PER_UNIT[unit]

    advice = f"Check the location and the spread of the time priors against the unit, {unit}."
    return [
        Rule(
            f"times are under {_FASTEST_SECONDS * 1000:g} ms, faster than a person can respond",
            0.1,
            lambda data: seconds(data) < _FASTEST_SECONDS,
            advice,
        ),
        Rule(f"times are over {slowest[1]}", 0.1, lambda data: seconds(data) > slowest[0], advice),
    ]


def _spread_rule(what: str, times: Callable[[Any], np.ndarray]) -> Rule:
    def cases(data: Any) -> np.ndarray:
        ordered = np.sort(times(data), axis=0)
        counts = (~np.isnan(ordered)).sum(0)
        judged = np.flatnonzero(counts >= _FEWEST_ANSWERS)
        tenth = counts[judged] // 10
        return ordered[counts[judged] - 1 - tenth, judged] > 100 * np.abs(ordered[tenth, judged])

    return Rule(
        f"{what} have a slowest tenth of times over 100 times as long as the fastest tenth",
        0.25,
        cases,
        "Narrow the priors of the SDs of time.",
    )


def _array_rules(name: str, observed: np.ndarray, values: Callable[[Any], np.ndarray]) -> list[Rule]:
    """Without a unit, the observed values are the only measure of what is possible."""
    rules = [
        Rule(
            f"values of {name} are not finite",
            0.0,
            lambda data: ~np.isfinite(values(data)),
            "Narrow the priors.",
        )
    ]
    if np.isin(observed, (0, 1)).all() and observed.size >= _FEWEST_ANSWERS:
        rules.append(
            Rule(
                f"data sets have nearly the same {name} throughout (a mean under 0.02 or over 0.98)",
                0.5,
                lambda data: abs(values(data).mean() - 0.5) > 0.48,
                "On the logit scale a wide prior is an extreme one: narrow it.",
            )
        )
    elif observed.size > 1 and (sd := observed.std()) > 0:
        centre = observed.mean()
        rules += [
            Rule(
                f"values of {name} lie over 100 observed SDs from the observed mean",
                0.25,
                lambda data: abs(values(data) - centre) > 100 * sd,
                "The priors are far wider than the outcome's scale, or far off it.",
            ),
            Rule(
                f"data sets have a mean of {name} over 2 observed SDs from the observed one",
                0.99,
                lambda data: abs(values(data).mean() - centre) > 2 * sd,
                "The priors all but exclude data like yours.",
            ),
        ]
    else:
        event = f"values of {name} are off scale, as it has no unit and no observed spread to judge by"
        rules.append(Rule(event, 0.25, lambda data: (), ""))
    return rules


@functools.singledispatch
def rules_for(data: Any, is_design: bool) -> list[Rule]:
    """The rules that apply to data of this kind."""
    return [
        rule
        for name, observed in outcome_columns(data).items()
        for rule in _array_rules(
            name, observed, functools.partial(lambda key, arrays: outcome_columns(arrays)[key], name)
        )
    ]


def _extreme_items(data: Responses) -> np.ndarray:
    counts = (data.scores >= 0).sum(0)
    shares = np.maximum(data.scores, 0).sum(0) / (counts * (data.n_categories - 1))
    return (abs(shares - 0.5) > 0.48)[counts >= _FEWEST_ANSWERS]


def _extreme_persons(data: Responses) -> np.ndarray:
    seen, sums = data.scores >= 0, np.maximum(data.scores, 0).sum(1)
    return ((sums == 0) | (sums == seen @ (data.n_categories - 1)))[seen.sum(1) >= _FEWEST_ITEMS]


def _steepness(parameters: Arrays) -> np.ndarray:
    """How far each item's logit moves over one SD of the persons."""
    slope = parameters["discrimination"] * parameters["ability_sd"].mean()
    return np.hypot(slope, parameters.get("general_score_loading", 0))


@rules_for.register
def _(data: Responses, is_design: bool) -> list[Rule]:
    slopes = "discrimination or ability_sd"
    rules = [
        Rule(
            "items are passed by nearly everyone or no one (under 2% or over 98% of the top score)",
            0.3,
            _extreme_items,
            "On the logit scale a wide prior is an extreme one: narrow those of difficulty or easiness.",
        ),
        Rule(
            "persons have the lowest or the highest possible score",
            0.5,
            _extreme_persons,
            f"Narrow the priors of the items' location, or of {slopes}.",
        ),
        Rule(
            "items sort the persons almost without error (over 8 logits for one SD of the persons)",
            0.15,
            lambda parameters: _steepness(parameters) > 8,
            f"Lower or narrow the prior of {slopes}.",
            of_parameters=True,
        ),
        Rule(
            "items measure almost nothing (under 0.1 logits for one SD of the persons)",
            0.25,
            lambda parameters: _steepness(parameters) < 0.1,
            f"Raise or narrow the prior of {slopes}.",
            of_parameters=True,
        ),
    ]
    if data.times is not None:
        rules += _time_rules(lambda simulated: simulated.times, str(data.time_unit), (3600, "an hour"))
        rules.append(_spread_rule("items", lambda simulated: simulated.times))
        if np.isfinite(data.time_limits).any():
            rules.append(
                Rule(
                    "times reach the time limit",
                    0.95,
                    lambda simulated: (simulated.times >= data.time_limits)[~np.isnan(simulated.times)],
                    "Lower the prior of the items' time intensity.",
                )
            )
    return rules


@rules_for.register
def _(data: Trials, is_design: bool) -> list[Rule]:
    if data.time_unit is None:
        observed = np.empty(0) if is_design and not is_binary(data) else data.outcome
        return _array_rules(data.outcome_name, observed, lambda simulated: simulated.outcome)
    rules = _time_rules(lambda simulated: simulated.outcome, data.time_unit, (300, "5 minutes"))
    rules.append(_spread_rule("data sets", lambda simulated: simulated.outcome[:, None]))
    if data.correct is not None:
        rules.append(
            Rule(
                "data sets have under a quarter of the trials correct",
                0.5,
                lambda simulated: simulated.correct.mean() < 0.25,
                "Raise the prior of p_correct, or of the accuracy's intercept.",
            )
        )
    return rules
