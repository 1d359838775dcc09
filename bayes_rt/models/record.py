"""What a fit says about itself, so that a loaded fit serves as well as a fresh one."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ..backend.versions import versions
from ..data import Covariates, Responses, Trials
from ..parts.tests.user_function import Response
from ..priors import PriorTable, priors_from_dict, priors_to_dict

# Format 2 adds options and centred covariates, which a reader of format 1 would pass over in silence.
FORMAT_VERSION = 2
# The group that holds, for each draw, the parameters as the likelihood takes them, fixed ones included.
LIKELIHOOD_GROUP = "likelihood_parameters"
_DATA_TYPES: dict[str, Any] = {"Responses": Responses, "Trials": Trials}
# The users' functions of the fits made in this process, by the identity of a fit's own description. That
# follows a fit through copies and selections, but not into a file.
_RESPONSES: dict[int, tuple[str, Response]] = {}


@dataclass(frozen=True)
class Record:
    """A builder's call: enough to build its model again.

    `builder` is None, and `data` too, for a model that no builder made or that was changed afterwards.
    """

    builder: str | None
    options: dict[str, Any]
    priors: PriorTable
    data: Any
    covariates: Covariates | None = None


def _described(call: dict[str, Any], response: Response | None) -> str:
    text = json.dumps(call, default=Response.to_dict)
    if response is not None:
        _RESPONSES[id(text)] = text, response
    return text


def write_record(record: Record, random_seed: int) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    """The attributes and the groups by which a fit describes itself."""
    call = {
        "builder": record.builder,
        "options": record.options,
        "priors": priors_to_dict(record.priors),
        "data": None if record.data is None else type(record.data).__name__,
    }
    attributes = {
        "bayes_rt_format": FORMAT_VERSION,
        "bayes_rt_model": _described(call, record.options.get("response")),
        "versions": json.dumps(versions()),
        "random_seed": str(random_seed),  # as text, since a seed may exceed netCDF's integers
    }
    parts = {"observed_data": record.data, "constant_data": record.covariates}
    return attributes, {name: part.to_dataset() for name, part in parts.items() if part is not None}


def read_record(fit: xr.DataTree) -> Record:
    """The builder, options, priors and data of a fit."""
    if not isinstance(fit, xr.DataTree) or "bayes_rt_model" not in fit.attrs:
        raise TypeError(f"Expected a fit from bayes_rt.sample or bayes_rt.load, not {type(fit).__name__}.")
    call = json.loads(fit.attrs["bayes_rt_model"])
    if call["builder"] is None:
        return Record(None, {}, {}, None)
    if stored := call["options"].get("response"):
        known = _RESPONSES.get(id(fit.attrs["bayes_rt_model"]))
        call["options"]["response"] = known[1] if known else Response(**stored)
    data = _DATA_TYPES[call["data"]].from_dataset(fit["observed_data"].to_dataset())
    covariates = (
        Covariates.from_dataset(fit["constant_data"].to_dataset()) if "constant_data" in fit else None
    )
    return Record(call["builder"], call["options"], priors_from_dict(call["priors"]), data, covariates)


def with_model[Source](source: Source, model: pm.Model | None) -> Source:
    """A fit of `item_model` that knows the response function of `model`. Any other source stays as it is."""
    if model is None or not isinstance(source, xr.DataTree) or "bayes_rt_model" not in source.attrs:
        return source
    call = json.loads(source.attrs["bayes_rt_model"])
    if not (stored := call["options"].get("response")):
        return source
    recipe = getattr(model, "recipe", None)
    response = recipe and recipe.record.options.get("response")
    if not response or not response.matches(Response(**stored)):
        raise ValueError(
            f"model= is not the model of this fit, whose response function is {stored['name']!r}."
        )
    fit: Any = source.copy()
    fit.attrs = source.attrs | {"bayes_rt_model": _described(call, response)}
    return fit


def spaced(total: int, most: int | None) -> np.ndarray:
    """At most `most` evenly spaced positions out of `total`."""
    return np.arange(total) if most is None or most >= total else np.arange(most) * total // most


def likelihood_draws(fit: xr.DataTree, max_draws: int | None = None) -> dict[str, np.ndarray]:
    """The likelihood's parameters with chains joined into one leading axis, evenly thinned."""
    if LIKELIHOOD_GROUP not in fit:
        raise ValueError(
            "This needs the fit of a model as a bayes_rt builder made it. "
            "The fit is of another model, or of one that was extended or given other data afterwards."
        )
    group = fit[LIKELIHOOD_GROUP].to_dataset()
    sizes = fit["posterior"].sizes
    kept = spaced(sizes["chain"] * sizes["draw"], max_draws)
    return {
        str(name): values.values[np.divmod(kept, sizes["draw"])]
        if "draw" in values.dims
        else np.broadcast_to(values.values, (len(kept), *values.shape))
        for name, values in group.items()
    }


def item_model_draws(fit: xr.DataTree, max_draws: int | None = None) -> dict[str, np.ndarray]:
    """Draws of a test model's parameters by name, each of shape (draws, length)."""
    draws = likelihood_draws(fit, max_draws)
    if "ability_sd" not in draws:
        raise ValueError("This needs the fit of a test model, such as pcm, gpcm or hm.")
    return draws


def pick(draws: Mapping[str, np.ndarray], which: Any) -> dict[str, np.ndarray]:
    """One draw, or a selection of draws."""
    return {name: values[which] for name, values in draws.items()}


def count_draws(draws: Mapping[str, np.ndarray]) -> int:
    return len(next(iter(draws.values())))


def each_draw(draws: Mapping[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    return (pick(draws, n) for n in range(count_draws(draws)))
