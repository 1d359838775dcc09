"""The sentences of a plan's methods paragraph."""

from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm

from ...backend.versions import versions
from ...data import Trials
from ...models.recipe import recipe_of
from ...models.record import Record
from ...parts.variables import stated_name
from ...priors import Prior, PriorTable, describe_numbers


def describe_size(size: Any) -> str:
    if isinstance(size, Mapping):
        return " x ".join(f"{count} {name}" for name, count in size.items())
    return (
        " x ".join(map(str, size)) if isinstance(size, Sequence) and not isinstance(size, str) else str(size)
    )


def describe_prior(prior: Any) -> str:
    if not isinstance(prior, Prior):
        return f"= {describe_numbers(prior)}"
    stated = ", ".join(f"{name}={describe_numbers(value)}" for name, value in prior.parameters.items())
    return f"~ {prior.distribution}({stated})"


def _describe_data(record: Record) -> str:
    data = record.data
    if isinstance(data, Trials):
        levels = {
            group.factor: len(group.levels)
            for predictor in data.predictors.values()
            for group in predictor.groups
        }
        parts = [
            f"{len(data.outcome)} trials",
            *(f"{count} levels of {factor}" for factor, count in levels.items()),
        ]
        for name in data.frame.columns.difference(list(levels), sort=False):
            if len(values := data.frame[name].unique()) <= 6:
                parts.append(f"{name} at {' and '.join(map(str, values))}")
    else:
        parts = [f"{len(data.scores)} persons", f"{len(data.items)} items"]
        parts += [f"{len(data.group_labels)} groups"] if data.group_labels else []
    return ", ".join(parts + ([f"times in {data.time_unit}"] if data.time_unit else []))


def describe_design(model: pm.Model, sizes: Sequence[Any], place: int) -> str:
    recipe, listed = recipe_of(model), ", ".join(map(describe_size, sizes))
    opening = f"We planned the sample size by simulation (Wang and Gelfand 2002), trying the sizes {listed}."
    if recipe.builder is None:
        return opening
    formulas = recipe.formulas and f" ({recipe.formulas})"
    return (
        f"{opening} The analysis uses the {recipe.title}{formulas}; at size {describe_size(sizes[place])} "
        f"the design has {_describe_data(recipe.record)}."
    )


def describe_priors(
    generator: pm.Model, sampling: PriorTable, from_pilot: list[str], fitted: pm.Model, fitting: PriorTable
) -> str:
    """Both sets in full: a builder's model knows the defaults that were not stated."""

    def listing(priors: PriorTable) -> str:
        return "; ".join(f"{name} {describe_prior(prior)}" for name, prior in priors.items())

    piloted = list(map(stated_name, from_pilot))
    stated = {
        name: prior
        for name, prior in (recipe_of(generator).record.priors or sampling).items()
        if name not in piloted
    }
    sources = [f"the posterior of a pilot study ({', '.join(piloted)})"] if piloted else []
    sources += [f"the sampling priors {listing(stated)}"] if stated else []
    return (
        f"True values were drawn from {' and '.join(sources)}. The data were analysed with the fitting "
        f"priors {listing(recipe_of(fitted).record.priors or fitting)}."
    )


def describe_result(
    sizes: Sequence[Any],
    place: int,
    chance: tuple[float, ...],
    size_range: tuple[Any, Any],
    success: str,
    power: float,
) -> str:
    """`place` is that of the recommended size or, if there is none, of the best."""
    size = describe_size(sizes[place])
    found = f"{chance[0]:.0%} (89% interval {chance[1]:.0%} to {chance[2]:.0%})"
    if chance[0] < power:
        return (
            f"None of the sizes tried is enough for a chance of {power:.0%} of {success}: the best, {size}, "
            f"gave {found}."
        )
    (hoped, assured), doubt = size_range, ""
    if assured is None:
        doubt = (
            f" Within the simulation's error, {describe_size(hoped)} may be enough, but no size tried is "
            "sure to be."
        )
    elif hoped != assured:
        ends = f"{describe_size(hoped)} and {describe_size(assured)}"
        doubt = f" Within the simulation's error, the size needed lies between {ends}."
    return (
        f"A size of {size} is the smallest tried with a chance of at least {power:.0%} of {success}: it gave "
        f"{found}.{doubt}"
    )


def describe_software(random_seed: int) -> str:
    used = ", ".join(f"{name} {version}" for name, version in versions().items())
    return f"The simulations used {used}, with the random seed {random_seed}."
