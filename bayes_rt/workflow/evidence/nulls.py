"""What a null hypothesis given as a dict says: fixed values, or an interval."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
import pymc as pm
import xarray as xr

from ...backend.numpy_program import Program
from ...data import Trials, unknown_name
from ...data.trials.predictors import prefixed
from ...models.prior_listing import as_model, element_labels
from ...models.recipe import recipe_of
from ...parts.trials.coefficients import CENTRED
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


def _value(model: pm.Model, key: str, at_zero: str | None = None) -> float:
    """A quantity at one fixed draw from the prior, in which the variable `at_zero` may be set to 0."""
    (variable, place), free = quantities(model)[key], model.free_RVs
    drawn = dict(zip(free, Program(free)({}, np.random.default_rng(0)), strict=True))
    drawn |= {} if at_zero is None else {model[at_zero]: np.zeros(())}
    return float(np.ravel(Program([model[variable]], drawn)(drawn)[0])[place])


def _prior_key(model: pm.Model, key: str, value: Any) -> str:
    """The key that fixes a quantity and leaves all other priors as they are."""
    record, (name, label) = recipe_of(model).record, split_element(key)
    derived = {variable.name for variable in model.deterministics}
    if key in record.priors or name in record.priors or derived.isdisjoint((key, name)):
        return key
    if CENTRED + key in record.priors and not element_labels(model, key):
        return key
    known, is_zero = quantities(model), isinstance(value, Real) and value == 0
    if CENTRED + name in record.priors:
        if (
            key in known
            and CENTRED + key in known
            and math.isclose(_value(model, key), _value(model, CENTRED + key))
        ):
            return CENTRED + key
        raise ValueError(
            f"{key} holds where the predictors are 0, outside their range, and its prior is stated at their "
            f"means. Fix {CENTRED + key} instead, or give {name} a prior of your own."
        )
    # An effect in the time unit is 0 where its coefficient is, unless an interaction adds to it.
    if is_zero and key in known and isinstance(record.data, Trials):
        term = prefixed(next(iter(record.data.predictors)), str(label))
        if term in record.priors and term in known and abs(_value(model, key, term)) < 1e-9:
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
