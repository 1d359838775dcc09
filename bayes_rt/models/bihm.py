"""The bifactor form of the hierarchical model."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from ..data import ItemDesign, Responses, check_choice, checked_keywords
from ..parts.tests.times import GENERAL_LOADINGS
from .hm import score_model_named, timed_parts
from .item_family import compose, read_test
from .item_options import stated_items
from .time_options import time_options


@checked_keywords
def bihm(
    data: Responses | ItemDesign,
    *,
    general: str = "free",
    scores: str = "gpcm",
    times: str = "common",
    time_outs: str | None = None,
    priors: Mapping[str, Any] | None = None,
    fixed_items: Any = None,
    covariates: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """The bifactor model of time and accuracy, in our reading of Guo, Bai and Luo (2024).

    ::

        logit P(correct) = discrimination * ability + general_score_loading * general + easiness
        log time = time_intensity - speed_loading * speed + general_time_loading * general
                   + Normal(0, time_sd)
        ability, speed, general ~ independent Normal(0, 1)

    Where an item's two general loadings have the same sign, slower goes with more accurate. Flipping all
    of them changes nothing, so `sample` orients the fit to make the score loadings sum to a positive value.

    The general factor carries part of what the scores measure, and `ability` only the rest. So the score to
    report is ``overall_ability`` of `person_scores`, which joins the two.

    Parameters
    ----------
    general : {"free", "equal"}
        "equal" is Fix-Bi-HM, with one score loading and one time loading for all items.
    data, scores, times, time_outs, priors, fixed_items, covariates, persons
        As in `hm`, whose priors the shared parameters have.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.persons_by_items(persons=200, items=10, time_unit="s")
    >>> brt.bihm(design, general="equal")["general_score_loading"].ndim
    0
    """
    check_choice("value of general=", general, ("free", "equal"))
    responses, covariates = read_test(data, covariates, timed=True)
    options: dict[str, Any] = {"general": general, "scores": score_model_named(scores), "persons": persons}
    options |= time_options(responses, times, time_outs, persons)
    parts = timed_parts(responses, covariates, options | {"fixed_items": fixed_items})
    options["fixed_items"] = stated_items(parts.scores.items.known)
    title, mirror = "bifactor model of speed and accuracy", (*GENERAL_LOADINGS, "general")
    return compose(bihm, parts, data, options, priors, title=title, mirror=mirror)
