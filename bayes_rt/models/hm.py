"""The hierarchical model of speed and accuracy."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from ..backend.aliases import Options
from ..data import Covariates, ItemDesign, Responses, check_choice, checked_keywords
from ..parts.tests.columns import Columns
from ..parts.tests.composition import ItemModel
from ..parts.tests.item_hierarchy import PooledSteps
from ..parts.tests.populations import TimedPopulation
from ..parts.tests.rapid_guessing import RapidGuessing
from ..parts.tests.scores import SCORE_MODELS
from ..parts.tests.times import GeneralLoadings
from .item_family import compose, read_test
from .item_options import guessing_level, model_items, stated_items, with_guessing
from .time_options import time_options, time_part, timed_items

_TWO_CATEGORY_NAMES = {"rasch": "pcm", "2pl": "gpcm"}


def score_model_named(scores: str) -> str:
    name = str(scores).lower()
    check_choice("value of scores=", name, (*SCORE_MODELS, *_TWO_CATEGORY_NAMES))
    return _TWO_CATEGORY_NAMES.get(name, name)


def timed_parts(data: Responses, covariates: Covariates | None, options: Options) -> ItemModel:
    """The parts of the HM, or with the option `general` of Bi-HM, which so has the same priors."""
    if data.raters:
        raise ValueError(
            "hm and bihm take no raters, since a time belongs to a response and not to its rating."
        )
    model, columns, bifactor = SCORE_MODELS[options["scores"]], Columns.of(data), "general" in options
    items = timed_items(model_items(columns, options.get("fixed_items"), model), data, options)
    anchored, loadings = items.known is not None, bifactor or options.get("speed_loadings", False)
    scores = with_guessing(PooledSteps(items, model, data.time_unit), options.get("guessing", False))
    return ItemModel(
        TimedPopulation(
            data.group_labels,
            covariates,
            anchored or not model.slopes,
            anchored,
            loadings,
            bifactor,
            bool(items.known and items.known.timing),
        ),
        columns,
        scores,
        time_part(scores, loadings, options),
        (GeneralLoadings(items, options["general"] == "equal"),) if bifactor else (),
        RapidGuessing(items, data.time_unit, loadings) if options.get("rapid_guessing") else None,
    )


@checked_keywords
def hm(
    data: Responses | ItemDesign,
    *,
    scores: str = "gpcm",
    guessing: bool | float = False,
    times: str = "common",
    rapid_guessing: bool = False,
    skewed_times: bool | None = None,
    time_outs: str | None = None,
    speed_loadings: bool = False,
    priors: Mapping[str, Any] | None = None,
    fixed_items: Any = None,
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
    guessing
        True, or a fixed level, gives the right/wrong items a lower asymptote, as in `gpcm`.
    times : {"common", "by_score"}
        With "by_score", each score of an item shifts the log time by `time_shift` and scales its SD by
        `time_sd_ratio`, so that wrong answers can be slower, or faster, than right ones.
    rapid_guessing
        Let each response be a guess, which is fast, is right with `guess_correct` and tells nothing of
        ability. The logit of being engaged is ``engagement + engagement_speed * speed``.
        `guess_probabilities` and `guessing_rates` read the fit.
    skewed_times
        Give each item's log times a `time_skew` and a `time_tail` in place of the normal shape. That is the
        default with `rapid_guessing`, which would otherwise take a long tail of fast times for guesses.
    time_outs : {"hidden", "scored"}, optional
        Whether a time-out hides the score that would have come, or its score counts as recorded. With any
        of the three options above, the default is "hidden" unless some time-out has a score above 0.
    speed_loadings
        Give each item a `speed_loading`. Speed then has SD 1.
    priors
        Priors, or numbers to fix parameters, by name; `default_priors` lists them. A prior for `easiness`
        or `time_intensity` takes that parameter out of the item hierarchy.
    fixed_items : DataFrame or path, optional
        An item table, such as `item_table` of an earlier fit with the same options. Its items keep their
        values, which puts new persons and items on that scale of ability and speed; the means and SDs of both
        are then free. A table without time parameters fixes the scale of ability only.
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
    responses, covariates = read_test(data, covariates, timed=True)
    options: dict[str, Any] = {
        "scores": score_model_named(scores),
        "guessing": guessing_level(guessing, responses.n_categories),
        **time_options(
            responses, times, time_outs, persons, rapid_guessing=rapid_guessing, skewed_times=skewed_times
        ),
        "speed_loadings": bool(speed_loadings),
        "persons": persons,
    }
    parts = timed_parts(responses, covariates, options | {"fixed_items": fixed_items})
    options["fixed_items"] = stated_items(parts.scores.items.known)
    return compose(hm, parts, data, options, priors, title="hierarchical model of speed and accuracy")
