"""Test forms as linking sees them: draws in a random order, and anchors matched between two forms."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import xarray as xr

from ...data import Responses
from ...data.names import counted, listing, unknown_name
from ...data.tests.item_tables import ItemTable, read_item_table
from ...models.builders import item_model_of
from ...models.record import item_model_draws, pick, read_record, spaced
from ...parts.tests.columns import Columns
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.response_functions import PER_STEP
from ..items.bank import ItemBank, ItemSource, check_max_draws, item_bank
from ..scales import one_scale, scale_names

# With fewer persons than this on one side of it, a step is placed by its prior as much as by the data.
# In a small calibration one in fifty will do, since all its steps are uncertain.
_ENOUGH_PERSONS, _ENOUGH_SHARE = 5, 0.02

type Names = str | Iterable[object]


@dataclass(frozen=True, eq=False)
class Form:
    """A calibrated form. A table's one draw is repeated to match the other forms'."""

    name: str
    bank: ItemBank
    fit: xr.DataTree | None
    table: ItemTable | None
    draws: np.ndarray  # the position of each of the bank's draws in its source
    counts: Mapping[str, np.ndarray]  # by estimated item, the persons with each score, where known
    shared: frozenset[str] = frozenset()  # its anchors, excluded ones too

    def informed(self, items: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Which of these items, and which of their steps, rest on the data and not on the prior."""
        bank, whole, steps = self.bank.select(items), [], []
        for name, size in zip(bank.items, bank.n_categories, strict=True):
            counts = self.counts.get(name, np.full(size, _ENOUGH_PERSONS))
            enough = np.clip(_ENOUGH_SHARE * counts.sum(), 1, _ENOUGH_PERSONS)
            whole.append(counts.sum() - counts.max() >= enough)
            steps += list(np.minimum(counts[:-1], counts[1:]) >= enough)
        return np.array(whole, bool), np.array(steps, bool)

    def populations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its `group_populations`. A table has one population, N(0, 1) unless it states another."""
        if self.fit is None:
            mean, sd = (0.0, 1.0) if self.table is None else self.table.population()
            return np.full((len(self.draws), 1), mean), np.full((len(self.draws), 1), sd), np.ones(1)
        draws = pick(item_model_draws(self.fit), self.draws)
        return group_populations(item_model_of(self.fit), read_record(self.fit).data, draws)


def group_populations(
    model: ItemModel, data: Responses, draws: Parameters
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ability's mean and SD with the covariates' part, of shape (draws, groups), and each group's share."""
    means, variances = np.array(draws["ability_mean"]), draws["ability_sd"] ** 2
    groups = np.zeros(len(data.persons), int) if data.groups is None else data.groups
    sizes, covariates = np.bincount(groups, minlength=means.shape[1]), model.population.covariates
    if covariates is not None:
        effects = draws["ability_effect"]
        for group in np.flatnonzero(sizes):
            values = covariates.centred[groups == group]
            centred = values - values.mean(0)
            means[:, group] += effects @ values.mean(0)
            variances[:, group] += (effects @ (centred.T @ centred) * effects).sum(1) / len(values)
    return means, np.sqrt(variances), sizes / sizes.sum()


def paired_forms(
    sources: Mapping[str, ItemSource], max_draws: int | None, random_seed: int | None
) -> list[Form]:
    """Forms with equally many draws, each in an order of its own.

    Fits of different persons are independent, but two fits made with one seed share their sampler's noise.
    Paired in the order drawn, their errors would cancel.
    """
    check_max_draws(max_draws)
    sources = {
        name: read_item_table(source) if isinstance(source, pd.DataFrame | str | os.PathLike) else source
        for name, source in sources.items()
    }
    for name, source in sources.items():
        if isinstance(source, ItemTable) and len(scales := sorted(set(source.scales))) > 1:
            raise ValueError(
                f"The items of form {name!r} measure the scales {listing(scales)}, and each needs its "
                "own link. Pass one scale's rows, or drop the column 'scale' if they were calibrated as one."
            )
        if isinstance(source, xr.DataTree) and PER_STEP not in item_model_draws(source, 2):
            raise ValueError(
                f"Form {name!r} is a fit of item_model, whose parameters cannot be put on another scale. Fit "
                "the forms together, with group= for the form, and read each form's score_table."
            )
    banks = [item_bank(source) for source in sources.values()]
    size = min((bank.n_draws for bank in banks if bank.n_draws > 1), default=1)
    size = min(size, max_draws or size)
    rng = np.random.default_rng(random_seed)
    forms = []
    for (name, source), bank in zip(sources.items(), banks, strict=True):
        draws = rng.permutation(np.resize(spaced(bank.n_draws, size), size))
        fit = source if isinstance(source, xr.DataTree) else None
        table = source if isinstance(source, ItemTable) else None
        forms.append(Form(name, bank.at(draws), fit, table, draws, _counts(source, bank)))
    return forms


def _counts(source: ItemSource, bank: ItemBank) -> Mapping[str, np.ndarray]:
    if not isinstance(source, xr.DataTree):
        return source.counts if isinstance(source, ItemTable) else {}
    data = item_model_of(source).columns.by_item(read_record(source).data)
    estimated = np.ptp(bank.item_means(bank.difficulty), axis=0) > 0
    return {
        item: np.bincount(scores[scores >= 0], minlength=size)
        for item, scores, size, free in zip(
            data.items, data.scores.T, data.n_categories, estimated, strict=True
        )
        if free
    }


def pick_items(names: Names, valid: Iterable[str], kind: str = "item") -> list[str]:
    """Names from a list, or from one name or glob such as ``"listening*"``."""
    choices = dict.fromkeys(valid)
    if isinstance(names, str):
        names = (
            [names] if names in choices else [name for name in choices if fnmatchcase(name, names)] or [names]
        )
    picked = list(dict.fromkeys(map(str, names if isinstance(names, Iterable) else [names])))
    for name in picked:
        if name not in choices:
            raise unknown_name(kind, name, choices)
    return picked


def items_by_scale(fit: xr.DataTree, names: Names | None) -> dict[str, tuple[xr.DataTree, list[str] | None]]:
    """For each scale of a fit with several: its `one_scale`, and those of the named items that it has."""
    picked = None if names is None else pick_items(names, read_record(fit).data.base_items)
    parts = {scale: one_scale(fit, scale) for scale in scale_names(fit)}
    return {
        scale: (part, picked and [name for name in picked if name in read_record(part).data.base_items])
        for scale, part in parts.items()
    }


def match_anchors(new: Form, reference: Form, anchors: Names | Mapping[str, str] | None) -> dict[str, str]:
    """Each anchor's name in the new form, with its name in the reference."""
    if anchors is None:
        names = set(reference.bank.items)
        return {name: name for name in new.bank.items if name in names}
    ours = pick_items(anchors, new.bank.items, f"item of form {new.name!r}")
    given = list(anchors.values()) if isinstance(anchors, Mapping) else ours
    theirs = pick_items(given, reference.bank.items, f"item of form {reference.name!r}")
    if len(theirs) != len(ours):
        raise ValueError(
            f"anchors= pairs two items of form {new.name!r} with one of form {reference.name!r}."
        )
    return dict(zip(ours, theirs, strict=True))


def anchor_banks(new: Form, reference: Form, pairs: Mapping[str, str], used: np.ndarray) -> list[ItemBank]:
    """The anchors in both forms. A rated one is taken as the raters who scored it in both would score it.

    A fit centres the severities of its own raters, so a stricter panel would look like weaker persons.
    """
    banks = [new.bank.select(pairs), reference.bank.select(pairs.values())]
    if new.fit is None or reference.fit is None:
        return banks
    sides = [(item_model_of(fit).columns, item_model_draws(fit)) for fit in (new.fit, reference.fit)]
    if not all(columns.raters for columns, _ in sides):
        return banks

    def raters(columns: Columns, item: str) -> set[str]:
        return {
            columns.raters[rater]
            for rater in np.asarray(columns.rater)[columns.item == columns.items.index(item)]
        }

    panels = [(raters(sides[0][0], ours), raters(sides[1][0], theirs)) for ours, theirs in pairs.items()]
    common = [sorted(ours & theirs) for ours, theirs in panels]
    apart = [
        name
        for name, panel, both, counts in zip(pairs, panels, common, used, strict=True)
        if counts and not both and max(map(len, panel)) > 1
    ]
    if apart:
        raise ValueError(
            f"No rater scored the anchors {listing(apart)} in both forms, so a stricter panel would look "
            "like weaker persons. Leave them out with exclude=, or if the panels are equally severe on "
            "average, link the forms' item_table."
        )
    for side, (form, (columns, draws)) in enumerate(zip((new, reference), sides, strict=True)):
        shares = np.array([np.isin(columns.raters, both) / max(len(both), 1) for both in common]).reshape(
            -1, len(columns.raters)
        )
        bank, severity = banks[side], draws["severity"][form.draws] @ shares.T
        banks[side] = replace(
            bank, intercept=bank.intercept - (bank.discrimination * severity)[:, bank.step_items]
        )
    return banks


def check_comparable(new: ItemBank, reference: ItemBank) -> None:
    """Stop unless each anchor has the same categories and the same kind of curves in both forms."""
    if len(unequal := np.flatnonzero(new.n_categories != reference.n_categories)):
        sizes = ", ".join(
            f"{new.items[j]!r} has {new.n_categories[j]} against {reference.n_categories[j]}"
            for j in unequal[:8]
        )
        raise ValueError(
            f"Anchors differ in their number of categories: {sizes}. Read both forms with the same "
            f"categories=, or pass exclude={[new.items[j] for j in unequal]}."
        )
    if len(unlike := np.flatnonzero(new.cumulative != reference.cumulative)):
        raise ValueError(
            f"The anchors {listing(new.items[j] for j in unlike)} are grm items in one form and partial "
            "credit items in the other, so their difficulties mean different things. Fit both forms with "
            "one model, or leave them out with exclude=."
        )


def check_enough(count: int, min_anchors: int, new: Form, reference: Form, on_prior: Iterable[str]) -> None:
    """Stop when too few anchors are left to link by."""
    if count < max(min_anchors, 1):
        remedy = ", or lower min_anchors= to accept a link that cannot be checked" if count else ""
        unused = listing(on_prior)
        cause = f"{unused} cannot serve, since nearly all persons had one score. " if unused else ""
        raise ValueError(
            f"Too few anchors: forms {new.name!r} and {reference.name!r} have {counted(count, 'anchor')} in "
            f"use, and a link needs {max(min_anchors, 1)}. {cause}Anchors are matched by name "
            f"({listing(new.bank.items, 3)} against {listing(reference.bank.items, 3)}). "
            f"Pair other names with anchors={{'new': 'reference'}}{remedy}."
        )
