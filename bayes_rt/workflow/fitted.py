"""What checks and comparisons ask of a fit: its model, its draws and the outcomes that it explains."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ..data import Responses, Trials
from ..models.builders import rebuild
from ..models.recipe import Arrays, Family, Recipe, recipe_of
from ..models.record import LIKELIHOOD_GROUP, spaced, with_model


def check_fit(fit: Any) -> None:
    if not isinstance(fit, xr.DataTree) or "posterior" not in fit:
        raise TypeError(f"Expected a fit, such as bayes_rt.sample(model) returns, not {type(fit).__name__}.")


def model_of(fit: xr.DataTree, model: pm.Model | None) -> pm.Model:
    """The model of a fit. `model` serves where the fit cannot rebuild its own."""
    check_fit(fit)
    if LIKELIHOOD_GROUP in fit:
        return rebuild(with_model(fit, model))
    if model is None:
        raise ValueError("This fit is of a model that no bayes_rt builder made. Pass that model as model=.")
    recipe_of(model)
    if lacking := [rv.name for rv in model.free_RVs if rv.name not in fit["posterior"]]:
        raise ValueError(f"model= is not the model of this fit, which has no draws of {lacking[0]!r}.")
    return model


def family_of(model: pm.Model) -> Family:
    """What a builder's model does with data."""
    family = recipe_of(model).family
    if family is None:
        raise ValueError("This needs a model as a bayes_rt builder made it.")
    return family


def posterior_draws(group: Any, names: Iterable[str], most: int | None = None) -> Arrays:
    """Variables of a fit's group with chains joined into one leading axis, evenly thinned."""
    kept = np.divmod(spaced(group.sizes["chain"] * group.sizes["draw"], most), group.sizes["draw"])
    return {name: group[name].transpose("chain", "draw", ...).values[kept] for name in names}


def element_names(variable: xr.DataArray) -> list[str]:
    """Names such as ``easiness[Q1]`` for the elements of a posterior variable, in flat order."""
    labels = [variable[dim].values for dim in variable.dims if dim not in ("chain", "draw")]
    if not labels:
        return [str(variable.name)]
    return [
        f"{variable.name}[{', '.join(str(axis[n]) for axis, n in zip(labels, place, strict=True))}]"
        for place in np.ndindex(*map(len, labels))
    ]


def grouping_factors(data: Any) -> set[str]:
    """The columns that name the persons and items of trials."""
    predictors = data.predictors.values() if isinstance(data, Trials) else ()
    return {group.factor for predictor in predictors for group in predictor.groups}


def sampled_persons(model: pm.Model) -> set[str]:
    """The free variables with a value for each person, or for each level of a grouping factor."""
    recipe = recipe_of(model)
    factors = grouping_factors(recipe.record.data)
    dims = model.named_vars_to_dims
    return {*recipe.latent, *(rv.name for rv in model.free_RVs if factors & set(dims.get(rv.name, ())))}


def with_units(recipe: Recipe, rows: np.ndarray) -> pm.Model:
    """The same model for some of its persons or trials."""
    covariates = recipe.record.covariates
    return recipe.rebuild(
        data=recipe.record.data.take(rows), covariates=None if covariates is None else covariates.take(rows)
    )


def explained(data: Responses | Trials, simulated: Any) -> Any:
    """The data without the outcomes that the model ignores, which are those that it does not simulate."""
    if isinstance(data, Responses):
        return data.with_outcomes(data.scores, None if simulated.times is None else data.times)
    return data.with_outcomes(data.outcome, None if simulated.correct is None else data.correct)


def caveats(fit: xr.DataTree) -> tuple[str, ...]:
    """What a reader of any result must know about the fit behind it."""
    return (
        () if fit.attrs.get("converged", 1) else ("The fit has not converged, so this result may be wrong.",)
    )
