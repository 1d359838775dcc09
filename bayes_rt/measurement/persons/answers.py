"""Persons' answers beside the items and the population that they are judged against."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import Responses
from ...data.columns import label_position
from ...data.names import listing
from ...data.tests.item_tables import ItemTable
from ...data.tests.item_tables import Population as Calibrated
from ...engines.persons.integrator import Integrator
from ...models.builders import item_model_of
from ...models.item_family import ItemFamily
from ...models.record import item_model_draws, read_record
from ...parts.tests.columns import Columns
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.items import Items
from ...parts.tests.observed import Observed
from ...parts.tests.populations import Population, prior_means
from ...parts.tests.response_functions import ResponseFunction
from ...parts.tests.scores import ScorePart
from ..items.bank import ItemBank, ItemSource, fitted_bank, item_bank, read_source
from ..scales import check_one_scale

type Answers = Responses | pd.DataFrame | None
type ByGroup = float | Mapping[Any, float] | None

# Numbers in one of a block's working arrays.
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Scoring:
    """Answers, with the items and the persons' priors at their posterior means or tabled values."""

    data: Responses  # with the model's columns
    bank: ItemBank  # one draw, with an entry for each of those columns
    model: ItemModel  # its population holds these persons' covariates
    draws: Parameters  # an item table has one

    @cached_property
    def parameters(self) -> dict[str, np.ndarray]:
        """The means of the draws."""
        return {name: values.mean(0) for name, values in self.draws.items()}

    @cached_property
    def _design(self) -> Observed:
        return Observed.of(self.data, self.model.population.covariates, timed=False)

    @property
    def prior_mean(self) -> np.ndarray:
        """Of each person's ability."""
        return prior_means(self._design, self.parameters, "ability")

    @property
    def prior_sd(self) -> np.ndarray:
        return self.parameters["ability_sd"][self._design.groups]

    @property
    def family(self) -> ItemFamily:
        return ItemFamily(self.model)

    @property
    def has_general(self) -> bool:
        return self.model.population.general

    @cached_property
    def general_weight(self) -> np.ndarray:
        """For each item, the ability that one unit of the general factor is worth."""
        if not self.has_general:
            return np.zeros(len(self.bank.items))
        return self.parameters["general_score_loading"] / self.parameters["discrimination"]

    def integrator(self) -> Integrator:
        return Integrator(self.model, self.model.observed(self.data))

    def factor_means(self) -> dict[str, np.ndarray]:
        """The persons, at their posterior means given the mean parameters."""
        integrator = self.integrator()
        moments = integrator(self.parameters).moments
        return {name: values[integrator.row_of_person, 0] for name, values in moments.items()}

    def take(self, rows: Any) -> "Scoring":
        covariates = self.model.population.covariates
        model = self.model if covariates is None else self.model.with_covariates(covariates.take(rows))
        taken = replace(self, data=self.data.take(rows), model=model)
        vars(taken)["parameters"] = self.parameters
        return taken

    def blocks(self, width: int = 1) -> Iterator["Scoring"]:
        """Runs of persons, so few that `width` numbers for each, or one a step, make a small array."""
        size = max(1, _BLOCK_CELLS // max(width, int(self.bank.starts[-1])))
        return (self.take(slice(start, start + size)) for start in range(0, len(self.data.scores), size))


@dataclass(frozen=True, eq=False)
class _Tabled(ScorePart):
    """Items whose functions and parameters are given."""

    bank: ItemBank

    @property
    def functions(self) -> tuple[ResponseFunction, ...]:
        return self.bank.functions

    @property
    def models(self) -> tuple[str, ...]:
        return self.bank.models

    @property
    def equal_slopes(self) -> bool:
        return not np.ptp(self.bank.discrimination)


def prepare(
    source: ItemSource,
    answers: Answers = None,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: Any = None,
    *,
    several_scales: bool = False,
) -> Scoring:
    """Check and join the arguments that all functions of persons' answers share."""
    if not several_scales:
        check_one_scale(source)
    if not isinstance(answers, Responses | pd.DataFrame | None):
        raise TypeError(f"The persons must be Responses or a DataFrame, not {type(answers).__name__}.")
    if isinstance(source, xr.DataTree):
        if ability_mean is not None or ability_sd is not None:
            raise ValueError(
                "A fit has its own population. To use ability_mean= or ability_sd=, pass item_table(fit)."
            )
        return _from_fit(source, answers, covariates)
    table = read_source(source)
    bank = item_bank(table).mean()
    if answers is None:
        raise ValueError("An item table has no persons. Give their answers as the second argument.")
    if covariates is not None:
        raise ValueError("covariates= needs a fit; an item table has no effects for them.")
    data = _on_bank(bank, answers)
    if isinstance(table, ItemTable) and len(scales := sorted(set(table.select(data.items).scales))) > 1:
        raise ValueError(
            f"These items measure the scales {listing(scales)}. Score them together from the fit, or one at "
            "a time from that scale's rows of the table and columns of the answers."
        )
    bank, columns = bank.select(data.items), Columns.of(data)
    values = {
        name: v for name, v in bank.parameters.items() if any(name in f.parameters for f in bank.functions)
    }
    for place, (name, given) in enumerate({"ability_mean": ability_mean, "ability_sd": ability_sd}.items()):
        if given is None:
            values[name] = np.array([[population[place] for population in _calibrated(table, data)]])
        else:
            values[name] = _by_group(name, given, data)[None]
    if not (values["ability_sd"] > 0).all():
        raise ValueError(f"ability_sd must be positive, not {ability_sd!r}.")
    scores = _Tabled(Items(columns.items, columns.n_categories), bank)
    return Scoring(
        data, bank, ItemModel(Population(data.group_labels, None, True, True), columns, scores), values
    )


def _calibrated(table: ItemSource, data: Responses) -> list[Calibrated]:
    """The population that a table states for each of the data's groups."""
    groups = data.group_labels or [None]
    if not isinstance(table, ItemTable):
        return [Calibrated(0.0, 1.0) for _ in groups]
    return list(map(table.select(data.items).population, groups))


def _from_fit(fit: xr.DataTree, answers: Answers, covariates: Any) -> Scoring:
    draws, record = item_model_draws(fit), read_record(fit)
    model, data = item_model_of(record), record.data
    if covariates is not None and (answers is None or record.covariates is None):
        raise ValueError("covariates= is for new persons, when the fitted model has covariates.")
    if answers is not None:
        data = data.align(answers)
        if record.covariates is not None:
            model = model.with_covariates(record.covariates.apply(data, covariates))
    middle = {name: values.mean(0)[None] for name, values in draws.items()}
    return Scoring(model.columns.spread(data), fitted_bank(model, middle, by_column=True), model, draws)


def _on_bank(bank: ItemBank, answers: Responses | pd.DataFrame) -> Responses:
    """The answers, with the bank's numbers of categories."""
    if isinstance(answers, pd.DataFrame):
        nobody = Responses(np.empty((0, len(bank.items))), bank.n_categories, pd.RangeIndex(0), bank.items)
        data = nobody.align(answers)
        given = [str(name).casefold() for name in answers]
        kept = np.isin([item.casefold() for item in bank.items], given) | (data.scores >= 0).any(0)
        return data.take_items(kept)
    versions = {item: {f"{item} [{group}]" for group in answers.group_labels} for item in answers.items}
    split = [item for item, labels in versions.items() if labels and labels <= set(bank.items)]
    answers = Columns.of(answers, split).spread(answers)
    sizes = bank.select(answers.items).n_categories
    names = np.array(answers.items)
    highest = answers.scores.max(0)
    if (beyond := highest >= sizes).any():
        raise ValueError(
            f"The data have more categories than the item table for {listing(names[beyond].tolist())}. "
            "Declare each item's scores in categories=, and codes for no answer in missing_scores=."
        )
    # Scores from 1 might be a scale from 0 on which nobody got 0, unless one is too high for that.
    origins = (0, 1) if (highest == sizes - 1).any() else (0,)
    doubtful = [
        item
        for item, codes, size, top in zip(answers.items, answers.score_codes, sizes, highest, strict=True)
        if top >= 0
        and len(codes) != size
        and not any(codes == tuple(range(origin, origin + len(codes))) for origin in origins)
    ]
    if doubtful:
        raise ValueError(
            f"The data and the item table differ in the number of categories of {listing(doubtful)}, and "
            "the codes do not say which are absent. Declare all of each item's scores in categories=."
        )
    return replace(answers, n_categories=sizes, times=None)


def _by_group(name: str, value: Any, data: Responses) -> np.ndarray:
    """A number for each group, from one number or one for each group."""
    given = dict(value) if isinstance(value, Mapping) else None
    if not all(
        isinstance(v, Real) and np.isfinite(float(v)) for v in ([value] if given is None else given.values())
    ):
        raise ValueError(f"{name} must be a finite number, or a dict of them by group, not {value!r}.")
    if given is None:
        return np.full(max(len(data.group_labels), 1), float(value))
    if data.groups is None:
        raise ValueError(f"{name} is given by group, so the answers must be Responses read with group=.")
    values = np.full(len(data.group_labels), np.nan)
    for label, number in given.items():
        values[label_position(data.group_labels, label, "group")] = number
    if lacking := [data.group_labels[g] for g in np.unique(data.groups) if np.isnan(values[g])]:
        raise ValueError(f"{name} has no value for the group {listing(lacking)}.")
    return np.where(np.isnan(values), values[data.groups[0]], values)
