"""The models of scores alone. They differ only in their priors and in one item response function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm

from ..backend.aliases import Options
from ..data import Covariates, ItemDesign, Responses, checked_keywords
from ..parts.tests.columns import Columns, items_to_split
from ..parts.tests.composition import ItemModel
from ..parts.tests.populations import Population
from ..parts.tests.scales import Scales, items_by_scale
from ..parts.tests.scores import SCORE_MODELS, Steps
from .item_family import compose, read_test
from .item_options import guessing_level, model_items, stated_items, with_guessing

_SHARED_DOCS = """
    Parameters
    ----------
    data
        Responses, or a design from `persons_by_items`. Items may differ in their number of categories.
        With groups, the first fixes the scale and the others get `ability_mean` and `ability_sd`.
        With raters, each has a `severity` that adds to every difficulty.
    priors
        Priors, or numbers to fix parameters, by name. `default_priors` lists the names.
    covariates
        Person-level predictors that shift the mean of ability by `ability_effect`: names of columns of
        the frame that was read, or a frame with a row per person. The SD is then the residual one, and the
        scale's origin lies at the mean of each numeric predictor.
    fixed_items
        An item table, or its path, whose items are held at its values. They then fix the scale, so every
        group's mean and SD is free. Its items that the data lack are passed over.
    split_items
        Items, or globs, that get parameters of their own in each group, named ``ITEM [GROUP]``.
    scales
        Several correlated abilities: for each one's name its items, or globs. Their correlations are the
        matrix `scale_corr`. Up to three are integrated out; with more, the persons are sampled.
    persons : {"integrated", "sampled"}
        "sampled" gives the much slower graph with an `ability` for each person, to extend by hand.
"""


def score_parts(scores: str, data: Responses, covariates: Covariates | None, options: Options) -> ItemModel:
    model, columns = SCORE_MODELS[scores], Columns.of(data, options.get("split_items", ()))
    items = model_items(columns, options.get("fixed_items"), model)
    anchored = items.known is not None
    population = Population(data.group_labels, covariates, anchored or not model.slopes, anchored)
    if scales := options.get("scales"):
        place = {item: n for n, members in enumerate(scales.values()) for item in members}
        scale = np.array([place[item] for item in columns.base_items])
        shared = np.isin(columns.items, columns.base_items)
        for n, name in enumerate(scales):
            if anchored and items.is_free[scale == n].all():
                raise ValueError(
                    f"fixed_items= sets the scale of every ability, but has no item of {name!r}."
                )
            if not shared[scale == n].any():
                raise ValueError(
                    f"split_items= names every item of {name!r}. Some must be shared by the groups."
                )
        population = Scales(**vars(population), scales=tuple(scales), scale_of_column=scale[columns.item])
    return ItemModel(population, columns, with_guessing(Steps(items, model), options.get("guessing", False)))


def _score_model(
    builder: Callable[..., pm.Model], title: str, source: Any, priors: Any, covariates: Any, **options: Any
) -> pm.Model:
    data, covariates = read_test(source, covariates, timed=False)
    options["split_items"] = items_to_split(data, options["split_items"])
    options["scales"] = items_by_scale(data, options["scales"])
    parts = score_parts(builder.__name__, data, covariates, options)
    options["fixed_items"] = stated_items(parts.scores.items.known)
    return compose(builder, parts, source, options, priors, title=title)


@checked_keywords
def pcm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    split_items: str | Sequence[str] | None = None,
    scales: Mapping[str, str | Sequence[str]] | None = None,
    persons: str = "integrated",
) -> pm.Model:
    """The partial credit model, which for two categories is the Rasch model.

    ::

        log P(Y = k) / P(Y = k - 1) = ability - difficulty_k,    ability ~ Normal(0, ability_sd)

    Steps may be disordered, which is no defect.
    """
    return _score_model(
        pcm,
        "partial credit model",
        data,
        priors,
        covariates,
        fixed_items=fixed_items,
        split_items=split_items,
        scales=scales,
        persons=persons,
    )


@checked_keywords
def rsm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    split_items: str | Sequence[str] | None = None,
    scales: Mapping[str, str | Sequence[str]] | None = None,
    persons: str = "integrated",
) -> pm.Model:
    """The rating scale model: a partial credit model whose items share their steps.

    ::

        difficulty_k = location + step_offset_k,    the offsets sum to 0

    Items with the same number of categories share one set of offsets.
    """
    return _score_model(
        rsm,
        "rating scale model",
        data,
        priors,
        covariates,
        fixed_items=fixed_items,
        split_items=split_items,
        scales=scales,
        persons=persons,
    )


@checked_keywords
def gpcm(
    data: Responses | ItemDesign,
    *,
    guessing: bool | float = False,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    split_items: str | Sequence[str] | None = None,
    scales: Mapping[str, str | Sequence[str]] | None = None,
    persons: str = "integrated",
) -> pm.Model:
    """The generalised partial credit model, which for two categories is the 2PL.

    ::

        log P(Y = k) / P(Y = k - 1) = discrimination (ability - difficulty_k),    ability ~ Normal(0, 1)

    ``guessing=True`` makes the right/wrong items 3PL items, with lower asymptotes `guessing` that are pooled
    on the logit scale (`guessing_mean`, `guessing_sd`). A number, such as 0.25, fixes them all.
    """
    level = guessing_level(guessing, read_test(data, None, timed=False)[0].n_categories)
    title = "generalised partial credit model" if level is False else "three-parameter logistic model"
    return _score_model(
        gpcm,
        title,
        data,
        priors,
        covariates,
        guessing=level,
        fixed_items=fixed_items,
        split_items=split_items,
        scales=scales,
        persons=persons,
    )


@checked_keywords
def grm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    split_items: str | Sequence[str] | None = None,
    scales: Mapping[str, str | Sequence[str]] | None = None,
    persons: str = "integrated",
) -> pm.Model:
    """The graded response model.

    ::

        logit P(Y >= k) = discrimination (ability - difficulty_k),    ability ~ Normal(0, 1)

    An item's difficulties are independent draws from their prior, sorted.
    """
    return _score_model(
        grm,
        "graded response model",
        data,
        priors,
        covariates,
        fixed_items=fixed_items,
        split_items=split_items,
        scales=scales,
        persons=persons,
    )


for _builder in (pcm, rsm, gpcm, grm):
    _builder.__doc__ = f"""{inspect.cleandoc(_builder.__doc__ or "")}

{inspect.cleandoc(_SHARED_DOCS)}

Examples
--------
>>> import bayes_rt as brt
>>> model = brt.{_builder.__name__}(brt.persons_by_items(persons=200, items=10, categories=4))
>>> model["difficulty"].ndim
1
"""
