"""The hierarchical model of speed and accuracy."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from ..data import Covariates, ItemDesign, Responses, check_choice, checked_keywords
from ..data.tests.item_tables import RASCH_FAMILY
from ..parts.items import SCORE_MODELS, timed_item_defaults, timed_items, without_unused_hierarchy
from ..parts.populations import abilities, ability_defaults, speed_defaults, speeds
from ..parts.variables import CORRELATION, log_unit_shift, parameter
from ..priors import Prior, merge_priors
from .item_family import ItemFamily, finish, read_test
from .record import Record

_TWO_CATEGORY_NAMES = {"rasch": "pcm", "2pl": "gpcm"}


def score_model_named(scores: str) -> str:
    name = str(scores).lower()
    check_choice("value of scores=", name, (*SCORE_MODELS, *_TWO_CATEGORY_NAMES))
    return _TWO_CATEGORY_NAMES.get(name, name)


def shared_defaults(
    data: Responses, covariates: Covariates | None, scores: str, loadings: bool
) -> dict[str, Any]:
    """The default priors that Bi-HM takes over, so that a Bayes factor compares the models and not these."""
    return {
        **timed_item_defaults(scores, bool((data.n_categories > 2).any()), log_unit_shift(data.time_unit)),
        **ability_defaults(data, covariates, free_unit=scores in RASCH_FAMILY, free_origin=False),
        **speed_defaults(data, covariates, loadings),
    }


def shared_parts(record: Record, held: dict[str, Any]) -> dict[str, Any]:
    priors, data, scores = record.priors, record.data, record.options["scores"]
    return {
        **timed_items(priors, data, scores, held["responses"], held["n_categories"]),
        **abilities(priors, data, record.covariates, free_unit=scores in RASCH_FAMILY, free_origin=False),
        **speeds(priors, data, record.covariates),
    }


@checked_keywords
def hm(
    data: Responses | ItemDesign,
    *,
    scores: str = "gpcm",
    speed_loadings: bool = False,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """The hierarchical model of speed and accuracy (van der Linden 2007).

    ::

        logit P(correct) = discrimination * ability + easiness
        log time = time_intensity - speed + Normal(0, time_sd)
        (ability, speed) ~ bivariate normal: SDs 1 and speed_sd, correlation ability_speed_corr
        (easiness, time_intensity) ~ bivariate normal: item_mean, item_sd, item_corr

    Time parameters are in the log of the data's time unit. Times at the data's limit are right-censored,
    and a score without its time, or the reverse, still counts.

    Parameters
    ----------
    data
        Responses with times, or a design from `persons_by_items`. With groups, all but the first get
        `ability_mean`, `ability_sd` and `speed_mean`.
    scores : {"gpcm", "grm", "pcm", "rsm", "2pl", "rasch"}
        The score part. With two categories "gpcm" and "grm" are the 2PL. With more, `easiness` belongs to
        the mean step and `step_offset` holds each step's distance from it. The Rasch family frees
        `ability_sd`.
    speed_loadings
        Give each item a `speed_loading`. Speed then has SD 1.
    priors
        Priors, or numbers to fix parameters, by name; `default_priors` lists them. A prior for `easiness`
        or `time_intensity` takes that parameter out of the item hierarchy.
    covariates
        Person-level predictors of ability (`ability_effect`) and speed (`speed_effect`), as in `pcm`.
    persons : {"integrated", "sampled"}
        "sampled" gives the much slower graph with an `ability` and a `speed` for each person.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.persons_by_items(persons=200, items=10, time_unit="s")
    >>> "ability_speed_corr" in brt.hm(design).named_vars
    True
    """
    scores = score_model_named(scores)
    (responses, covariates) = read_test(data, covariates, timed=True)
    defaults = shared_defaults(responses, covariates, scores, speed_loadings)
    merged = merge_priors(defaults | {"ability_speed_corr": Prior("LKJ", eta=2)}, priors)
    options = {"scores": scores, "speed_loadings": bool(speed_loadings), "persons": persons}
    record = Record("hm", options, without_unused_hierarchy(merged, defaults), responses, covariates)

    model, held = ItemFamily.of(record).frame(responses)
    with model:
        parts = shared_parts(record, held)
        parts["ability_speed_corr"] = parameter(record.priors, "ability_speed_corr", None, CORRELATION)[None]
        return finish(hm, record, data, held, parts, title="hierarchical model of speed and accuracy")
