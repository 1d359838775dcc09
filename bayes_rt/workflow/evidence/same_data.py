"""Whether likelihoods are densities of the same data, so that they can be compared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data import Responses, Trials
from ...models.recipe import Family
from ...models.trial_family import TrialFamily


def outcomes_of(data: Responses | Trials, family: Family) -> dict[str, Any]:
    """Each thing in which two sets of data can differ, the plainest first."""
    if isinstance(data, Trials):
        is_binary, censored = (
            isinstance(family, TrialFamily) and family.outcome.is_binary,
            data.outcome >= data.time_limit,
        )
        outcomes = {
            "whether the model explains accuracy as well as times": data.correct is None,
            "whether the outcome has probabilities or a density": is_binary,
            "the number of trials": len(data.outcome),
            "which times are censored": censored,
            "the outcomes, their unit or their order": data.outcome,
            "the accuracy": None if data.correct is None else data.correct[~censored],
        }
        # A model of any real outcome need not state a unit.
        return outcomes | ({"the time unit": data.time_unit} if data.time_unit else {})
    order = np.argsort(data.items)
    outcomes = {
        "whether the model explains times as well as scores": data.times is None,
        "the number of persons": len(data.scores),
        "the items": sorted(data.items),
        "the scores, or the order of the persons": data.scores[:, order],
    }
    if data.times is None:
        return outcomes
    return outcomes | {
        "the time unit": data.time_unit,
        "which times are censored": (data.times >= data.time_limits)[:, order],
        "the times": np.nan_to_num(data.times[:, order], nan=-1),
    }


def check_same_data(outcomes: Mapping[Any, Mapping[str, Any]]) -> None:
    """Stop unless all models agree in each thing that more than one of them states."""
    seen: dict[str, tuple[Any, Any]] = {}
    for name, stated in outcomes.items():
        for what, value in stated.items():
            other, expected = seen.setdefault(what, (name, value))
            if not np.array_equal(value, expected):
                raise ValueError(
                    f"{other!r} and {name!r} are not of the same data, so their likelihoods cannot be "
                    f"compared. They differ in {what}."
                )
