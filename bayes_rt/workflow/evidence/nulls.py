"""What a null hypothesis given as a dict says: fixed values, or an interval."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
import pymc as pm
import xarray as xr

from ...backend.graphs import Program
from ...data import unknown_name
from ...models.prior_listing import as_model, element_labels
from ...models.recipe import recipe_of
from ...priors import split_element
from ..fitted import element_names
from ..sampling.fits import labelled

type Null = pm.Model | xr.DataTree | Mapping[str, Any]


@dataclass(frozen=True)
class Interval:
    """The null that the quantity `key`, which is element `place` of `variable`, lies between two values."""

    key: str
    variable: str
    place: int
    lower: float
    upper: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (self.lower <= values) & (values <= self.upper)


def is_dict(null: object) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(null, Mapping) and not isinstance(null, xr.DataTree)


def quantities(model: pm.Model) -> dict[str, tuple[str, int]]:
    """Each number in a model's posterior, by its name in tables: its variable, and its flat place there."""
    named = [*model.free_RVs, *model.deterministics]
    drawn = Program(named)({}, np.random.default_rng(0))
    arrays = labelled(model, {rv.name: np.asarray(value) for rv, value in zip(named, drawn, strict=True)}, ())
    return {
        key: (str(name), place) for name in arrays for place, key in enumerate(element_names(arrays[name]))
    }


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and all(isinstance(end, Real) for end in value)


def interval_in(model: pm.Model, null: Null) -> Interval | None:
    """The interval that a null states, if it does. A list of two fixes a vector of two."""
    if not is_dict(null):
        return None
    pairs = {
        key: value
        for key, value in null.items()
        if _is_pair(value) and (isinstance(value, tuple) or len(element_labels(model, key)) != 2)
    }
    if not pairs:
        return None
    (key, (lower, upper)), known = next(iter(pairs.items())), quantities(model)
    if len(null) > 1:
        raise ValueError(
            f"An interval null is about one quantity, but this one has {len(null)}. Test them one at a time."
        )
    if not lower < upper or (math.isinf(lower) and math.isinf(upper)):
        raise ValueError(
            f"The interval for {key} needs a lower end below its upper end, and one that is finite: "
            f"(-0.02, 0.02), or (-math.inf, 0) for a direction. It is {(lower, upper)}."
        )
    elements = [name for name, (variable, _) in known.items() if variable == key]
    if len(elements) > 1:
        raise ValueError(
            f"{key} has {len(elements)} elements, and an interval is about one, such as {elements[0]!r}. "
            "To fix them all, give a list."
        )
    key = elements[0] if elements else key
    if key not in known:
        raise unknown_name("quantity in the null", key, known)
    return Interval(key, *known[key], float(lower), float(upper))


def _prior_key(model: pm.Model, key: str, value: Any) -> str:
    """The key that fixes a quantity. An effect in the time unit is 0 where its coefficient is."""
    priors, (name, term) = recipe_of(model).record.priors, split_element(key)
    derived = {variable.name for variable in model.deterministics}
    if key in priors or name in priors or name not in derived:
        return key
    if isinstance(value, Real) and value == 0 and term in priors and term in element_labels(model, name):
        program = Program([model[name]], [model[term]])
        (effects,) = program({model[term]: np.zeros(())}, np.random.default_rng(0))
        if abs(effects[element_labels(model, name).index(term)]) < 1e-9:
            return term
    raise ValueError(
        f"{key} follows from several parameters, so it cannot be fixed at {value!r}. Fix a parameter that "
        f"prior_table lists, or give an interval, as in {{{key!r}: (-5, 5)}} or {{{key!r}: (-math.inf, 0)}}."
    )


def null_model(alternative: pm.Model, null: Null) -> pm.Model:
    """The null as a model. A dict gives the priors, or fixed values, in which it differs."""
    if not is_dict(null):
        return as_model(null)
    if (interval := interval_in(alternative, null)) is not None:
        raise ValueError(
            f"Only bayes_factor and sensitivity take an interval. Here, fix {interval.key} at a number."
        )
    recipe = recipe_of(alternative)
    model = recipe.rebuild({_prior_key(alternative, key, value): value for key, value in null.items()})
    if recipe_of(model).record.priors == recipe.record.priors:
        raise ValueError(
            f"The null {dict(null)} changes nothing in the model, which would be compared with itself. "
            'Give the model with the effect free, and a null such as {"x": 0}.'
        )
    return model
