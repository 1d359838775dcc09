"""The builders by name, to rebuild the model of a fit and to list default priors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pymc as pm
import xarray as xr

from ..data import check_choice, persons_by_items
from ..priors import PriorTable
from .bihm import bihm
from .guessing_mixture import guessing_mixture
from .hm import hm
from .mixed_model import mixed_model
from .recipe import build, recipe_of
from .record import read_record
from .score_models import gpcm, grm, pcm, rsm

Builders = dict[str, Callable[..., pm.Model]]
TEST_BUILDERS: Builders = {"hm": hm, "bihm": bihm, "pcm": pcm, "rsm": rsm, "gpcm": gpcm, "grm": grm}
BUILDERS: Builders = {**TEST_BUILDERS, "mixed_model": mixed_model, "guessing_mixture": guessing_mixture}


def rebuild(fit: xr.DataTree) -> pm.Model:
    """The model of a fit, with its data, options and priors."""
    record = read_record(fit)
    if record.builder is None:
        raise ValueError("This fit is of a model that no bayes_rt builder made, so it cannot be rebuilt.")
    return build(BUILDERS[record.builder], record)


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
        return recipe_of(build(recipe.builder, replace(recipe.record, priors={}))).record.priors
    name = model if isinstance(model, str) else getattr(model, "__name__", repr(model))
    check_choice("builder", name, BUILDERS)
    if name in TEST_BUILDERS and not arguments and "data" not in options:
        unit = options.pop("time_unit", "s")
        categories = 3 if name == "rsm" else 2
        arguments = (persons_by_items(persons=2, items=2, categories=categories, time_unit=unit),)
    return recipe_of(BUILDERS[name](*arguments, **options)).record.priors
