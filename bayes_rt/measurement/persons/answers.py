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
from ...engines.persons.integrator import Integrator, prior_means
from ...engines.persons.parameters import ItemModelParameters
from ...models.item_family import ItemFamily
from ...models.record import item_model_draws, read_record
from ..items.bank import ItemBank, ItemSource, item_bank

type Answers = Responses | pd.DataFrame | None
type ByGroup = float | Mapping[Any, float] | None

# Numbers in one of a block's working arrays.
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Scoring:
    """Answers, with the items and the persons' priors at their posterior means or tabled values."""

    data: Responses
    bank: ItemBank  # one draw, with the items of `data`
    prior_mean: np.ndarray  # of ability, per person
    prior_sd: np.ndarray
    # An item table has neither a family, which holds these persons' covariates, nor draws.
    family: ItemFamily | None = None
    draws: ItemModelParameters = ItemModelParameters.of({"intercept": np.empty((1, 0))})  # noqa: RUF009

    @cached_property
    def parameters(self) -> ItemModelParameters:
        """The means of the draws."""
        return ItemModelParameters(*(values.mean(0) for values in self.draws))

    @property
    def has_general(self) -> bool:
        return self.family is not None and self.family.structure.general

    @cached_property
    def general_weight(self) -> np.ndarray:
        """For each item, the ability that one unit of the general factor is worth."""
        if not self.has_general:
            return np.zeros(len(self.bank.items))
        return self.parameters.general_score_loading / self.parameters.discrimination

    def integrator(self) -> Integrator:
        assert self.family is not None
        return Integrator(self.family.structure, self.family.sitting(self.data))

    def factor_means(self) -> dict[str, np.ndarray]:
        """A fit's persons, at their posterior means given the mean parameters."""
        integrator = self.integrator()
        moments = integrator(self.parameters).moments
        return {name: values[integrator.row_of_person, 0] for name, values in moments.items()}

    def take(self, rows: Any) -> "Scoring":
        family = self.family
        if family is not None and family.covariates is not None:
            family = replace(family, covariates=family.covariates.take(rows))
        priors = self.prior_mean[rows], self.prior_sd[rows]
        return Scoring(self.data.take(rows), self.bank, *priors, family, self.draws)

    def blocks(self, width: int = 1) -> Iterator["Scoring"]:
        """Runs of persons, so few that `width` numbers for each, or one a step, make a small array."""
        size = max(1, _BLOCK_CELLS // max(width, int(self.bank.starts[-1])))
        return (self.take(slice(start, start + size)) for start in range(0, len(self.prior_mean), size))


def prepare(
    source: ItemSource,
    answers: Answers = None,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: Any = None,
) -> Scoring:
    """Check and join the arguments that all functions of persons' answers share."""
    if not isinstance(answers, Responses | pd.DataFrame | None):
        raise TypeError(f"The persons must be Responses or a DataFrame, not {type(answers).__name__}.")
    if isinstance(source, xr.DataTree):
        if ability_mean is not None or ability_sd is not None:
            raise ValueError(
                "A fit has its own population. To use ability_mean= or ability_sd=, pass item_table(fit)."
            )
        return _from_fit(source, answers, covariates)
    bank = item_bank(source).mean()
    if answers is None:
        raise ValueError("An item table has no persons. Give their answers as the second argument.")
    if covariates is not None:
        raise ValueError("covariates= needs a fit; an item table has no effects for them.")
    data = _on_bank(bank, answers)
    sds = _by_person("ability_sd", 1.0 if ability_sd is None else ability_sd, data)
    if not (sds > 0).all():
        raise ValueError(f"ability_sd must be positive, not {ability_sd!r}.")
    means = _by_person("ability_mean", 0.0 if ability_mean is None else ability_mean, data)
    return Scoring(data, bank.select(data.items), means, sds)


def _from_fit(fit: xr.DataTree, answers: Answers, covariates: Any) -> Scoring:
    draws, record = item_model_draws(fit), read_record(fit)
    family, data = ItemFamily.of(record), record.data
    if covariates is not None and (answers is None or family.covariates is None):
        raise ValueError("covariates= is for new persons, when the fitted model has covariates.")
    if answers is not None:
        data = data.align(answers)
        if family.covariates is not None:
            family = replace(family, covariates=family.covariates.apply(data, covariates))
    sitting = replace(family, timed=False).sitting(data)
    means = prior_means(sitting, draws.ability_mean.mean(0), draws.ability_effect.mean(0))
    sds = draws.ability_sd.mean(0)[sitting.groups]
    return Scoring(data, item_bank(fit).mean(), means, sds, family, draws)


def _on_bank(bank: ItemBank, answers: Responses | pd.DataFrame) -> Responses:
    """The answers, with the bank's numbers of categories."""
    if isinstance(answers, pd.DataFrame):
        nobody = Responses(np.empty((0, len(bank.items))), bank.n_categories, pd.RangeIndex(0), bank.items)
        data = nobody.align(answers)
        given = [str(name).casefold() for name in answers]
        kept = np.isin([item.casefold() for item in bank.items], given) | (data.scores >= 0).any(0)
        items = tuple(np.array(bank.items)[kept].tolist())
        return replace(data, scores=data.scores[:, kept], n_categories=bank.n_categories[kept], items=items)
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


def _by_person(name: str, value: Any, data: Responses) -> np.ndarray:
    """A number for each person, from one number or one for each group."""
    given = dict(value) if isinstance(value, Mapping) else None
    if not all(
        isinstance(v, Real) and np.isfinite(float(v)) for v in ([value] if given is None else given.values())
    ):
        raise ValueError(f"{name} must be a finite number, or a dict of them by group, not {value!r}.")
    if given is None:
        return np.full(len(data.persons), float(value))
    if data.groups is None:
        raise ValueError(f"{name} is given by group, so the answers must be Responses read with group=.")
    values = np.full(len(data.group_labels), np.nan)
    for label, number in given.items():
        values[label_position(data.group_labels, label, "group")] = number
    if lacking := [data.group_labels[g] for g in np.unique(data.groups) if np.isnan(values[g])]:
        raise ValueError(f"{name} has no value for the group {listing(lacking)}.")
    return values[data.groups]
