"""The builders by name, to rebuild the model of a fit and to list default priors."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pymc as pm
import xarray as xr

from ..data import Covariates, Responses, check_choice, persons_by_items
from ..parts.tests.composition import ItemModel
from ..priors import PriorTable
from .bihm import bihm
from .guessing_mixture import guessing_mixture
from .hm import hm, timed_parts
from .item_model import item_model, item_model_parts
from .joint_model import joint_model
from .mixed_model import mixed_model
from .recipe import build, recipe_of
from .record import Record, read_record
from .score_models import gpcm, grm, pcm, rsm, score_parts

Builders = dict[str, Callable[..., pm.Model]]
type Composer = Callable[[Responses, Covariates | None, Mapping[str, Any]], ItemModel]
# Each builder of a test model, and what gives its parts from the data, covariates and options of a call.
_TEST_MODELS: dict[Callable[..., pm.Model], Composer] = {
    hm: timed_parts,
    bihm: timed_parts,
    **{builder: functools.partial(score_parts, builder.__name__) for builder in (pcm, rsm, gpcm, grm)},
    item_model: item_model_parts,
}
TEST_BUILDERS: Builders = {builder.__name__: builder for builder in _TEST_MODELS}
BUILDERS: Builders = {
    **TEST_BUILDERS,
    "mixed_model": mixed_model,
    "joint_model": joint_model,
    "guessing_mixture": guessing_mixture,
}
# What a fit means by an option that it does not state, where that is not the builder's default.
_UNSTATED = {"guessing_mixture": {"family": "lognormal"}}


def rebuild(fit: xr.DataTree) -> pm.Model:
    """The model of a fit, with its data, options and priors."""
    record = read_record(fit)
    if record.builder is None:
        raise ValueError("This fit is of a model that no bayes_rt builder made, so it cannot be rebuilt.")
    if "one_scale" in fit.attrs:
        raise ValueError("This is one scale of a joint fit. Checks and comparisons take the joint fit.")
    options = _UNSTATED.get(record.builder, {}) | record.options
    return build(BUILDERS[record.builder], replace(record, options=options))


def item_model_of(fit: xr.DataTree | Record) -> ItemModel:
    """The parts of a fitted test model. This builds no graph."""
    record = fit if isinstance(fit, Record) else read_record(fit)
    if record.builder not in TEST_BUILDERS:
        raise ValueError(f"This needs the fit of a test model, as one of {', '.join(TEST_BUILDERS)} made it.")
    return _TEST_MODELS[TEST_BUILDERS[record.builder]](record.data, record.covariates, record.options)


def default_priors(
    model: pm.Model | Callable[..., pm.Model] | str, *arguments: Any, **options: Any
) -> PriorTable:
    """The default priors of a model, by the names that `priors=` takes.

    The names depend on the data (groups, categories, predictors) and the values on the time unit.

    Parameters
    ----------
    model
        A built model; or a builder or its name, followed by the builder's own arguments. Without data, a
        test model's priors are those for one group, with times in seconds.

    Examples
    --------
    >>> default_priors("gpcm")
    {'discrimination': Prior("LogNormal", mu=0, sigma=0.7), 'difficulty': Prior("Normal", mu=0, sigma=2)}
    """
    if isinstance(model, pm.Model):
        recipe = recipe_of(model)
        if recipe.builder is None:
            raise ValueError("Only a model as a bayes_rt builder made it has default priors.")
        priors = recipe_of(recipe.with_defaults()).record.priors
        return {name: prior for name, prior in priors.items() if name not in recipe.without_default}
    name = model if isinstance(model, str) else getattr(model, "__name__", repr(model))
    check_choice("builder", name, BUILDERS)
    if name in TEST_BUILDERS and not arguments and "data" not in options:
        unit = options.pop("time_unit", "s")
        categories = 3 if name == "rsm" else 2
        arguments = (persons_by_items(persons=2, items=2, categories=categories, time_unit=unit),)
    return recipe_of(BUILDERS[name](*arguments, **options)).record.priors
