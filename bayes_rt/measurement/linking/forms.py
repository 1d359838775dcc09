"""Test forms as linking sees them: draws in a random order, and anchors matched between two forms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import xarray as xr

from ...data.names import counted, listing, unknown_name
from ...models.record import item_model_draws, read_record, spaced
from ..items.bank import ItemBank, ItemSource, check_max_draws, item_bank

type Names = str | Iterable[object]


@dataclass(frozen=True, eq=False)
class Form:
    """A calibrated form. A table's one draw is repeated to match the other forms'."""

    name: str
    bank: ItemBank
    fit: xr.DataTree | None
    draws: np.ndarray  # the position of each of the bank's draws in its source
    shared: frozenset[str] = frozenset()  # its anchors, excluded ones too

    def populations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ability's mean and SD, of shape (draws, groups), and each group's share; N(0, 1) for a table."""
        if self.fit is None:
            return np.zeros((len(self.draws), 1)), np.ones((len(self.draws), 1)), np.ones(1)
        record = read_record(self.fit)
        parameters = item_model_draws(self.fit).at(self.draws)
        means = np.array(parameters.ability_mean)
        variances = parameters.ability_sd**2
        groups = np.zeros(len(record.data.persons), int) if record.data.groups is None else record.data.groups
        sizes = np.bincount(groups, minlength=means.shape[1])
        effects = parameters.ability_effect
        if record.covariates is not None:
            for group in np.flatnonzero(sizes):
                values = record.covariates.matrix[groups == group]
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
    banks = [item_bank(source) for source in sources.values()]
    size = min((bank.n_draws for bank in banks if bank.n_draws > 1), default=1)
    size = min(size, max_draws or size)
    rng = np.random.default_rng(random_seed)
    forms = []
    for (name, source), bank in zip(sources.items(), banks, strict=True):
        draws = rng.permutation(np.resize(spaced(bank.n_draws, size), size))
        forms.append(Form(name, bank.at(draws), source if isinstance(source, xr.DataTree) else None, draws))
    return forms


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
    if len(unlike := np.flatnonzero((new.graded != reference.graded) & (new.n_categories > 2))):
        raise ValueError(
            f"The anchors {listing(new.items[j] for j in unlike)} are grm items in one form and partial "
            "credit items in the other, so their difficulties mean different things. Fit both forms with "
            "one model, or leave them out with exclude=."
        )


def check_enough(count: int, min_anchors: int, new: Form, reference: Form) -> None:
    """Stop when too few anchors are left to link by."""
    if count < max(min_anchors, 1):
        remedy = ", or lower min_anchors= to accept a link that cannot be checked" if count else ""
        raise ValueError(
            f"Too few anchors: forms {new.name!r} and {reference.name!r} have {counted(count, 'anchor')} in "
            f"use, and a link needs {max(min_anchors, 1)}. Anchors are matched by name "
            f"({listing(new.bank.items, 3)} against {listing(reference.bank.items, 3)}). "
            f"Pair other names with anchors={{'new': 'reference'}}{remedy}."
        )
