"""The bifactor form of the hierarchical model."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from ..data import ItemDesign, Responses, check_choice, checked_keywords
from ..parts.items import constant, without_unused_hierarchy
from ..parts.variables import parameter
from ..priors import Prior, merge_priors
from .hm import score_model_named, shared_defaults, shared_parts
from .item_family import ItemFamily, finish, read_test
from .record import Record

GENERAL_LOADINGS = {
    "general_score_loading": Prior("Normal", mu=0, sigma=1),
    "general_time_loading": Prior("Normal", mu=0, sigma=0.3),
}


@checked_keywords
def bihm(
    data: Responses | ItemDesign,
    *,
    general: str = "free",
    scores: str = "gpcm",
    priors: Mapping[str, Any] | None = None,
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

    Parameters
    ----------
    general : {"free", "equal"}
        "equal" is Fix-Bi-HM, with one score loading and one time loading for all items.
    data, scores, priors, covariates, persons
        As in `hm`, whose priors the shared parameters have.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.persons_by_items(persons=200, items=10, time_unit="s")
    >>> brt.bihm(design, general="equal")["general_score_loading"].ndim
    0
    """
    check_choice("value of general=", general, ("free", "equal"))
    scores = score_model_named(scores)
    (responses, covariates) = read_test(data, covariates, timed=True)
    defaults = shared_defaults(responses, covariates, scores, loadings=True)
    merged = merge_priors(defaults | GENERAL_LOADINGS, priors)
    options = {"general": general, "scores": scores, "persons": persons}
    record = Record("bihm", options, without_unused_hierarchy(merged, defaults), responses, covariates)

    model, held = ItemFamily.of(record).frame(responses)
    with model:
        parts = shared_parts(record, held)
        every_item = constant(1, len(responses.items))
        for name in GENERAL_LOADINGS:
            parts[name] = every_item * parameter(record.priors, name, "item" if general == "free" else None)
        title, mirror = "bifactor model of speed and accuracy", (*GENERAL_LOADINGS, "general")
        return finish(bihm, record, data, held, parts, title=title, mirror=mirror)
