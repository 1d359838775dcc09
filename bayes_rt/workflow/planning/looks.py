"""The data that an early look sees, as a part of the data of the last look."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm

from ...backend.numpy_program import Program
from ...data import Responses, Trials
from ...models.recipe import Arrays, recipe_of
from ...models.record import Record
from ..fitted import grouping_factors
from ..simulation import Simulation, Simulator


def _not_growing(what: str) -> ValueError:
    return ValueError(
        f"The design of an early look is not a part of the last look's: {what}. build(size, priors) must "
        "extend one design as the size grows, dealing conditions out in turn and drawing nothing anew."
    )


def _matching_rows(early: pd.DataFrame, late: pd.DataFrame, what: str) -> np.ndarray:
    """For each early row, a late one of its own that is equal, in order."""
    if list(early) != list(late):
        raise _not_growing("they have other columns")
    both = pd.concat([early, late], ignore_index=True).assign(**{" ": 0})
    kinds = both.groupby(list(both), dropna=False, observed=True).ngroup()
    keys = [
        pd.MultiIndex.from_arrays([part, part.groupby(part).cumcount()])
        for part in (kinds[: len(early)], kinds[len(early) :])
    ]
    if ((rows := keys[1].get_indexer(keys[0])) < 0).any():
        raise _not_growing(what)
    return rows


def _trial_rows(data: Trials) -> pd.DataFrame:
    factors = grouping_factors(data)
    return data.frame.astype(dict.fromkeys(factors, str))


def _person_rows(record: Record, n_items: int) -> pd.DataFrame:
    """What sets a person apart in a design: the group, the covariates and the items given."""
    data = record.data
    columns = [data.scores[:, :n_items] >= 0, *([] if data.groups is None else [data.groups])]
    columns += [] if record.covariates is None else [record.covariates.matrix]
    return pd.DataFrame(np.column_stack(columns))


def _leading(values: Arrays, like: Arrays) -> Arrays:
    """The first part of each array along every axis."""
    return {name: values[name][tuple(map(slice, part.shape))] for name, part in like.items()}


def _pointwise(model: pm.Model, values: Arrays) -> Arrays:
    given = {rv: values[rv.name] for rv in model.basic_RVs}
    terms = [pm.logp(rv, given[rv], warn_rvs=False) for rv in model.observed_RVs]
    found = Program(terms, given)(given, np.random.default_rng(0))
    return {rv.name: np.asarray(term) for rv, term in zip(model.observed_RVs, found, strict=True)}


def _leading_observations(early: pm.Model, late: pm.Model) -> Callable[[Simulation], Simulation]:
    """For a user's own model, once the first observations are seen to have the same law in both."""
    small, large = (Simulator(model)(np.random.default_rng(0)) for model in (early, late))
    shapes, values = small.truth | small.observations, large.truth | large.observations
    if any(
        name not in values or np.any(np.greater(part.shape, values[name].shape))
        for name, part in shapes.items()
    ):
        raise _not_growing("it has more of some variable")
    seen = _pointwise(early, _leading(values, shapes))
    for name, terms in _leading(_pointwise(late, values), seen).items():
        if not np.allclose(seen[name], terms):
            raise _not_growing(f"the first values of {name} have another distribution")
    return lambda whole: replace(whole, observations=_leading(whole.observations, small.observations))


def early_part(early: pm.Model, late: pm.Model) -> Callable[[Simulation], Simulation]:
    """The function that cuts a simulation of the late model down to the early model's design."""
    records = [recipe_of(model).record for model in (early, late)]
    design, last = (record.data for record in records)
    if isinstance(design, Trials):
        rows = _matching_rows(_trial_rows(design), _trial_rows(last), "it has trials that the last lacks")

        def trial_outcomes(data: Trials) -> list:
            return [None if part is None else part[rows] for part in (data.outcome, data.correct)]

        return lambda whole: replace(whole, data=design.with_outcomes(*trial_outcomes(whole.data)))
    if isinstance(design, Responses):
        n_items = len(design.items)
        if design.items != last.items[:n_items] or (design.n_categories != last.n_categories[:n_items]).any():
            raise _not_growing("its items are not the last one's first items")
        persons = [_person_rows(record, n_items) for record in records]
        rows = _matching_rows(persons[0], persons[1], "it has kinds of persons that the last lacks")

        def test_outcomes(data: Responses) -> list:
            return [None if part is None else part[rows, :n_items] for part in (data.scores, data.times)]

        return lambda whole: replace(whole, data=design.with_outcomes(*test_outcomes(whole.data)))
    return _leading_observations(early, late)
