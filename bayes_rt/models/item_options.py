"""The options of test models that concern their items: fixed ones, and guessing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..data.tests.item_tables import ItemTable, locate_items, read_item_table
from ..parts.tests.columns import Columns
from ..parts.tests.guessing import Guessing
from ..parts.tests.items import Items
from ..parts.tests.scores import ScoreModel, ScorePart


def model_items(columns: Columns, fixed_items: Any, model: ScoreModel) -> Items:
    """A model's items, with those of `fixed_items` that it has, checked against its score model."""
    labels, n_categories = columns.items, columns.n_categories
    if fixed_items is None:
        return Items(labels, n_categories)
    table = read_item_table(pd.DataFrame(fixed_items) if isinstance(fixed_items, Mapping) else fixed_items)
    shared = [item for item in table.items if item in labels]
    if not shared:
        raise ValueError(
            f"No item of fixed_items ({table.items[0]!r}, ...) is in the data ({labels[0]!r}, ...)."
        )
    known, in_data = table.select(shared), n_categories[locate_items(shared, labels, n_categories)[0]]
    faults = {
        "has another number of categories than in the data; declare them with categories=": (
            known.n_categories != in_data
        ),
        f"is not a {model.name} item": (known.n_categories > 2) & (known.graded != model.function.cumulative),
        f"has a discrimination other than 1 (D included), which {model.name} cannot hold; use gpcm": (
            (not model.slopes) & ~np.isclose(known.discrimination, 1)
        ),
    }
    for fault, items in faults.items():
        if items.any():
            raise ValueError(f"The fixed item {shared[items.argmax()]!r} {fault}.")
    return Items(labels, n_categories, known)


def stated_items(known: ItemTable | None) -> dict[str, list[Any]] | None:
    """Fixed items as the columns of an item table, which a fit can store."""
    if known is None:
        return None
    n_steps = known.n_categories - 1
    per_item: dict[str, Any] = {
        "item": known.items,
        "model": known.models,
        "discrimination": known.discrimination,
    }
    columns = {name: np.repeat(values, n_steps).tolist() for name, values in per_item.items()}
    columns |= {name: v.tolist() for name, v in known.timing.items() if not np.isnan(v).any()}
    return columns | {
        "guessing": np.repeat(known.guessing, n_steps).tolist(),
        "step": [k + 1 for n in n_steps for k in range(n)],
        "difficulty": known.difficulty.tolist(),
    }


def with_guessing(scores: ScorePart, guessing: bool | float) -> ScorePart:
    """The score part, with lower asymptotes if `guessing=` or a fixed item asks for them."""
    items = scores.items
    fixed = items.known is not None and items.known.guessing.any()
    asked = guessing is not False and (items.n_categories == 2).any()
    return Guessing(items, scores, guessing) if fixed or asked else scores


def guessing_level(guessing: object, n_categories: np.ndarray) -> bool | float:
    """The value of `guessing=`, as a fit can store it."""
    if guessing is not False and guessing is not np.False_ and not (n_categories == 2).any():
        raise ValueError("guessing= is for right/wrong items, and every item here has more categories.")
    if isinstance(guessing, bool | np.bool_):
        return bool(guessing)
    if not (isinstance(guessing, int | float | np.number) and 0 <= guessing < 1):
        raise ValueError(
            f"guessing= takes True, or a level from 0 to below 1 such as 0.25, not {guessing!r}. For a level "
            "or a prior by item, use guessing=True with priors={'guessing': ...}."
        )
    return float(guessing)
