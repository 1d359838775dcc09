"""The options of `hm` and `bihm` that concern times."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend.aliases import Options
from ..data import Responses, check_choice
from ..parts.tests.items import BY_SCORE, Items
from ..parts.tests.response_functions import LogisticSteps
from ..parts.tests.scores import ScorePart
from ..parts.tests.time_shapes import ByScore, Skewed
from ..parts.tests.times import GENERAL_LOADINGS, Times
from ..parts.variables import is_sampled, log_unit_shift

# The columns of an item table that each option reads.
_COLUMNS_OF = {
    "speed_loadings=True": ("speed_loading",),
    'times="by_score"': BY_SCORE,
    "skewed_times=True": ("time_skew", "time_tail"),
    "bihm": tuple(GENERAL_LOADINGS),
}
_POSITIVE = ("time_sd", "speed_loading", "time_sd_ratio", "time_tail")


def time_options(
    data: Responses, times: str, time_outs: str | None, persons: str, **switches: Any
) -> dict[str, Any]:
    """The options as a fit stores them: checked, and with what the data decide filled in."""
    check_choice("value of times=", times, ("common", "by_score"))
    if switches.get("skewed_times", False) is None:
        switches["skewed_times"] = switches["rapid_guessing"]
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name}= takes True or False, not {value!r}.")
    assert data.times is not None
    credited = ((data.times >= data.time_limits) & (data.scores > 0)).any(0)
    beyond_hm = times == "by_score" or any(switches.values()) or time_outs == "hidden"
    if beyond_hm and is_sampled(persons):
        raise ValueError(
            'persons="sampled" is for normal log times that are the same for all scores, without rapid '
            "guessing or hidden scores. Leave it out."
        )
    if time_outs is None:
        hidden = beyond_hm and np.isfinite(data.time_limits).any() and not credited.any()
        time_outs = "hidden" if hidden else "scored"
    check_choice("value of time_outs=", time_outs, ("hidden", "scored"))
    if time_outs == "hidden" and credited.any():
        raise ValueError(
            f"A time-out on {data.items[credited.argmax()]!r} has a score above the lowest, so it did not "
            'hide that score. Use time_outs="scored", or check time_limit=.'
        )
    return {"times": times, "time_outs": time_outs} | {name: bool(value) for name, value in switches.items()}


def timed_items(items: Items, data: Responses, options: Options) -> Items:
    """The items, with the fixed ones' time parameters checked against the model and in the data's unit."""
    known, bifactor = items.known, "general" in options
    if known is None:
        return items
    timing = {name: values for name, values in known.timing.items() if not np.isnan(values).all()}
    if timing or bifactor:
        loadings, by_score = bifactor or options.get("speed_loadings"), options.get("times") == "by_score"
        chosen = (loadings, by_score, options.get("skewed_times"), bifactor)
        for (option, names), used in reversed(list(zip(_COLUMNS_OF.items(), chosen, strict=True))):
            for name in names:
                if bool(used) != (name in timing):
                    raise ValueError(
                        f"fixed_items= has {'no ' * bool(used)}column {name!r}, so it was calibrated "
                        f"{'without' if used else 'with'} {option}. Fit that same model."
                    )
    for name, values in timing.items():
        if (wrong := ~(values > (0 if name in _POSITIVE else -np.inf))).any():
            item = np.repeat(known.items, known.n_categories - 1)[wrong.argmax()]
            raise ValueError(f"The fixed item '{item}' needs a {'positive ' * (name in _POSITIVE)}{name!r}.")
    if "time_intensity" in timing and known.time_units:
        shifts = [
            log_unit_shift(data.time_unit) - log_unit_shift(u or data.time_unit) for u in known.time_units
        ]
        timing["time_intensity"] = timing["time_intensity"] + np.repeat(shifts, known.n_categories - 1)
    return replace(items, known=replace(known, timing=timing, time_units=()))


def time_part(scores: ScorePart, loadings: bool, options: Options) -> Times:
    items = scores.items.for_times
    adjacent = all(
        isinstance(function, LogisticSteps) and not (function.cumulative and size > 2)
        for function, size in zip(scores.functions, items.n_categories, strict=True)
    )
    # Bi-HM has one engine, which refuses a graded item only where a score is hidden.
    by_score = (
        ByScore(items, adjacent or "general" in options) if options.get("times") == "by_score" else None
    )
    skewed = Skewed(items) if options.get("skewed_times") else None
    return Times(items, loadings, options.get("time_outs") == "hidden", by_score, skewed)
