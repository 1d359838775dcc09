"""What a pilot's posterior says about the variables of a planned model."""

import warnings
from collections.abc import Collection

import numpy as np
import pymc as pm
import xarray as xr

from ...data import Responses, Trials
from ...models.recipe import Arrays, recipe_of
from ...models.record import Record, read_record
from ...parts.variables import stated_name
from ...priors import split_element
from ..fitted import caveats, check_fit, posterior_draws, sampled_persons
from ..sampling.convergence import ConvergenceWarning

MAX_PILOT_DRAWS = 1000


def _record(pilot: xr.DataTree) -> Record:
    return read_record(pilot) if "bayes_rt_model" in pilot.attrs else Record(None, {}, {}, None)


def pilot_data(pilot: xr.DataTree) -> Responses | Trials | None:
    return _record(pilot).data


def _codings(data: Trials) -> dict[str, list[float]]:
    """The two values of each term that has two."""
    columns = {
        term: np.unique(column.round(6)).tolist()
        for predictor in data.predictors.values()
        for term, column in zip(predictor.terms, predictor.matrix.T, strict=True)
    }
    return {term: values for term, values in columns.items() if len(values) == 2}


def check_pilot(pilot: xr.DataTree, model: pm.Model) -> None:
    """Stop if a name would mean one thing in the pilot and another in the plan."""
    check_fit(pilot)
    planned, piloted = recipe_of(model).record, _record(pilot)
    units = {getattr(record.data, "time_unit", None) for record in (planned, piloted)}
    if len(units - {None}) > 1:
        raise ValueError(f"The pilot and the plan have different time units: {sorted(map(str, units))}.")
    if isinstance(planned.data, Trials) and isinstance(piloted.data, Trials):
        families = [record.options.get("family") for record in (piloted, planned)]
        if families[0] != families[1]:
            raise ValueError(
                f"The pilot's family is {families[0]!r} and the plan's {families[1]!r}, so their parameters "
                "are on different scales. Fit the planned model to the pilot data."
            )
        before, now = _codings(piloted.data), _codings(planned.data)
        for term in before.keys() & now.keys():
            # Centring on a slightly unbalanced pilot shifts both values a little, which does no harm.
            if np.abs(np.subtract(before[term], now[term])).max() > 0.1 * np.ptp(before[term]):
                raise ValueError(
                    f"{term} is coded as {before[term]} in the pilot and as {now[term]} in the plan, so the "
                    "pilot's effects would be on another scale. Code it the same way in both."
                )
    for caveat in caveats(pilot):
        warnings.warn(f"Pilot: {caveat}", ConvergenceWarning, stacklevel=2)


def _spread_items(draws: np.ndarray, length: int, pilot_items: int, items: int) -> np.ndarray | None:
    """Items taken evenly from the pilot's, with repeats for a longer test, if all have as many values."""
    each = draws.shape[1] // pilot_items
    if (draws.shape[1], length) != (each * pilot_items, each * items):
        return None
    chosen = ((np.arange(items) + 0.5) * pilot_items / items).astype(int)
    return draws.reshape(len(draws), pilot_items, each)[:, chosen].reshape(len(draws), length)


def pilot_draws(pilot: xr.DataTree, model: pm.Model, example: Arrays, stated: Collection[str]) -> Arrays:
    """Joint draws of the free variables that carry over. `example` has their shapes.

    Persons are always new. So are the items of a test of another length, if the model has their population.
    """
    posterior, record = pilot.children["posterior"].to_dataset(), recipe_of(model).record
    found: Arrays = {}
    tests = [data for data in (pilot_data(pilot), record.data) if isinstance(data, Responses)]
    lengths = [len(test.items) for test in tests]
    for name in (rv.name for rv in model.free_RVs):
        if name in sampled_persons(model) or name in stated or stated_name(name) in stated:
            continue
        source, label = (name, None) if name in posterior else split_element(name)
        if source not in posterior or (source in stated and label is None):
            continue
        draws, shape = posterior_draws(posterior, [source], MAX_PILOT_DRAWS)[source], example[name].shape
        dims = list(model.named_vars_to_dims.get(name) or ())
        labels = [str(one) for one in model.coords[dims[0]] or ()] if len(dims) == 1 else [label]
        known = list(map(str, posterior[source][posterior[source].dims[-1]].values)) * (draws.ndim == 2)
        if len(set(lengths)) == 2 and draws.ndim == 2 and label is None and draws.shape[1:] != shape:
            spread = _spread_items(draws, shape[0], *lengths) if stated_name(name) in record.priors else None
            found |= {} if spread is None else {name: spread}
        elif labels and set(labels) <= set(known):
            found[name] = draws[:, [known.index(str(one)) for one in labels]].reshape(len(draws), *shape)
        elif draws.shape[1:] == shape and label is None:
            found[name] = draws
    return found
