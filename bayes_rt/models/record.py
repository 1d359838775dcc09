"""What a fit says about itself, so that a loaded fit serves as well as a fresh one."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..backend.versions import versions
from ..data import Covariates, Responses, Trials
from ..engines.persons.parameters import ItemModelParameters
from ..priors import PriorTable, priors_from_dict, priors_to_dict

FORMAT_VERSION = 1
# The group that holds, for each draw, the parameters as the likelihood takes them, fixed ones included.
LIKELIHOOD_GROUP = "likelihood_parameters"
_DATA_TYPES: dict[str, Any] = {"Responses": Responses, "Trials": Trials}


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

    @property
    def scores(self) -> str:
        """A test model's score part: "pcm", "rsm", "gpcm" or "grm"."""
        return str(self.options.get("scores", self.builder))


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
        "bayes_rt_model": json.dumps(call),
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
    data = _DATA_TYPES[call["data"]].from_dataset(fit["observed_data"].to_dataset())
    covariates = (
        Covariates.from_dataset(fit["constant_data"].to_dataset()) if "constant_data" in fit else None
    )
    return Record(call["builder"], call["options"], priors_from_dict(call["priors"]), data, covariates)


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


def item_model_draws(fit: xr.DataTree, max_draws: int | None = None) -> ItemModelParameters:
    """Draws of a test model's parameters, each of shape (draws, length)."""
    draws = likelihood_draws(fit, max_draws)
    if "intercept" not in draws:
        raise ValueError("This needs the fit of a test model (hm, bihm, pcm, rsm, gpcm or grm).")
    return ItemModelParameters.of(draws)
