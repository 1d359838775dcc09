"""The models of scores alone. They differ only in their priors and in one item response function."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ..data import ItemDesign, Responses, checked_keywords
from ..data.tests.item_tables import RASCH_FAMILY, ItemTable, locate_items, read_item_table
from ..parts.items import DIFFICULTY, DISCRIMINATION, STEP_OFFSET, score_items
from ..parts.populations import abilities, ability_defaults
from ..priors import merge_priors
from .item_family import ItemFamily, finish, read_test
from .record import Record

_SHARED_DOCS = """
    Parameters
    ----------
    data
        Responses, or a design from `persons_by_items`. Items may differ in their number of categories.
        With groups, the first fixes the scale and the others get `ability_mean` and `ability_sd`.
    priors
        Priors, or numbers to fix parameters, by name. `default_priors` lists the names.
    covariates
        Person-level predictors that shift the mean of ability by `ability_effect`: names of columns of
        the frame that was read, or a frame with a row per person. The SD is then the residual one.
    fixed_items
        An item table, or its path, whose items are held at its values. They then fix the scale, so every
        group's mean and SD is free. Its items that the data lack are passed over.
    persons : {"integrated", "sampled"}
        "sampled" gives the much slower graph with an `ability` for each person, to extend by hand.
"""


def _known_items(fixed_items: Any, data: Responses, scores: str) -> ItemTable:
    """The fixed items that the data have, checked against the model."""
    table = read_item_table(pd.DataFrame(fixed_items) if isinstance(fixed_items, Mapping) else fixed_items)
    shared = [item for item in table.items if item in data.items]
    known = table.select(shared)
    if not shared:
        raise ValueError(
            f"No item of fixed_items ({table.items[0]!r}, ...) is in the data ({data.items[0]!r}, ...)."
        )
    in_data = data.n_categories[locate_items(shared, data.items, data.n_categories)[0]]
    faults = {
        "has another number of categories than in the data; declare them with categories=": known.n_categories
        != in_data,
        "has a guessing parameter, which this model lacks": known.guessing != 0,
        f"is not a {scores} item": (known.n_categories > 2) & (known.graded != (scores == "grm")),
        f"has a discrimination other than 1 (D included), which {scores} cannot hold; use gpcm": (
            (scores in RASCH_FAMILY) & ~np.isclose(known.discrimination, 1)
        ),
    }
    for fault, items in faults.items():
        if items.any():
            raise ValueError(f"The fixed item {shared[items.argmax()]!r} {fault}.")
    return known


def _stated(known: ItemTable) -> dict[str, list[Any]]:
    """Fixed items as the columns of an item table, which a fit can store."""
    n_steps = known.n_categories - 1
    per_item: dict[str, Any] = {
        "item": known.items,
        "model": known.models,
        "discrimination": known.discrimination,
    }
    columns = {name: np.repeat(values, n_steps).tolist() for name, values in per_item.items()}
    columns["model"] = [{"3pl": "2pl", "drm": "2pl"}.get(model, model) for model in columns["model"]]
    return columns | {
        "step": [k + 1 for n in n_steps for k in range(n)],
        "difficulty": known.difficulty.tolist(),
    }


def _score_model(
    builder: Callable[..., pm.Model],
    title: str,
    source: Any,
    priors: Any,
    covariates: Any,
    fixed_items: Any,
    persons: str,
) -> pm.Model:
    scores = builder.__name__
    (data, covariates) = read_test(source, covariates, timed=False)
    known = None if fixed_items is None else _known_items(fixed_items, data, scores)
    free = np.array([known is None or item not in known.items for item in data.items])
    scale = {"free_unit": scores in RASCH_FAMILY or known is not None, "free_origin": known is not None}
    item_defaults = {
        "pcm": {"difficulty": DIFFICULTY},
        "rsm": {"location": DIFFICULTY}
        | ({"step_offset": STEP_OFFSET} if (data.n_categories[free] > 2).any() else {}),
    }.get(scores, {"discrimination": DISCRIMINATION, "difficulty": DIFFICULTY})
    priors = merge_priors(
        (item_defaults if free.any() else {}) | ability_defaults(data, covariates, **scale), priors
    )
    options = {"persons": persons, "fixed_items": None if known is None else _stated(known)}
    record = Record(scores, options, priors, data, covariates)

    model, held = ItemFamily.of(record).frame(data)
    with model:
        slope, intercept = score_items(priors, data, scores, known)
        parts = {
            "discrimination": slope,
            "intercept": intercept,
            **abilities(priors, data, covariates, **scale),
        }
        return finish(builder, record, source, held, parts, title=title)


@checked_keywords
def pcm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """The partial credit model, which for two categories is the Rasch model.

    ::

        log P(Y = k) / P(Y = k - 1) = ability - difficulty_k,    ability ~ Normal(0, ability_sd)

    Steps may be disordered, which is no defect.
    """
    return _score_model(pcm, "partial credit model", data, priors, covariates, fixed_items, persons)


@checked_keywords
def rsm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """The rating scale model: a partial credit model whose items share their steps.

    ::

        difficulty_k = location + step_offset_k,    the offsets sum to 0

    Items with the same number of categories share one set of offsets.
    """
    return _score_model(rsm, "rating scale model", data, priors, covariates, fixed_items, persons)


@checked_keywords
def gpcm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """The generalised partial credit model, which for two categories is the 2PL.

    ::

        log P(Y = k) / P(Y = k - 1) = discrimination (ability - difficulty_k),    ability ~ Normal(0, 1)
    """
    return _score_model(
        gpcm, "generalised partial credit model", data, priors, covariates, fixed_items, persons
    )


@checked_keywords
def grm(
    data: Responses | ItemDesign,
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    fixed_items: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """The graded response model.

    ::

        logit P(Y >= k) = discrimination (ability - difficulty_k),    ability ~ Normal(0, 1)

    An item's difficulties are independent draws from their prior, sorted.
    """
    return _score_model(grm, "graded response model", data, priors, covariates, fixed_items, persons)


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
