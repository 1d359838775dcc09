"""Put forms that were calibrated apart on one scale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...data.names import check_choice, checked_keywords, counted, listing
from ..items.bank import ItemBank, ItemSource
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .constants import MOMENT_METHODS, Criterion, ability_grid, check_anchors, constants
from .drift import drift
from .forms import (
    Form,
    Names,
    anchor_banks,
    check_comparable,
    check_enough,
    match_anchors,
    paired_forms,
    pick_items,
)


@dataclass(frozen=True, eq=False)
class AnchorSet:
    """The anchors of two neighbouring forms, in one order, and the constants that they give."""

    new: ItemBank
    reference: ItemBank
    used: np.ndarray
    criterion: Criterion
    A: np.ndarray
    B: np.ndarray
    on_prior: np.ndarray  # per anchor: whether the data of either form say next to nothing about it
    informed: np.ndarray  # per step: whether it rests on data in both forms


@dataclass(frozen=True, eq=False, repr=False)
class Link:
    """The map ``theta_reference = A * theta_new + B``.

    `A_draws` and `B_draws` are the posterior of the constants; between two tables they hold one value, and
    every SD and interval is NaN. Along a chain, `via` names the forms in between, and `anchors` and
    `curves` describe the step from the new form to the first of them.
    """

    new: Form
    reference: Form
    A_draws: np.ndarray
    B_draws: np.ndarray
    anchor_set: AnchorSet
    prob: float
    via: tuple[str, ...] = ()

    @property
    def A(self) -> float:
        """The posterior mean of the slope."""
        return float(self.A_draws.mean())

    @property
    def B(self) -> float:
        """The posterior mean of the shift."""
        return float(self.B_draws.mean())

    @property
    def A_sd(self) -> float:
        return float(self.constants["sd"]["A"])

    @property
    def B_sd(self) -> float:
        return float(self.constants["sd"]["B"])

    @property
    def method(self) -> str:
        return self.anchor_set.criterion.method

    @property
    def direction(self) -> str:
        return f"theta[{self.reference.name}] = A * theta[{self.new.name}] + B"

    @property
    def constants(self) -> pd.DataFrame:
        """Rows A and B; columns mean, sd, lower, upper, and mcse, the Monte Carlo error of the mean."""
        draws = np.column_stack([self.A_draws, self.B_draws])
        table = pd.DataFrame(summarise("", draws, self.prob), index=["A", "B"])
        # Batch means, in each fit's own order of draws, allow for the chains' autocorrelation.
        errors = [np.zeros(2) if len(draws) > 1 else np.full(2, np.nan)]
        for form in (self.new, self.reference):
            if np.ptp(form.draws) and len(draws) >= 4:
                batches = np.array_split(draws[np.argsort(form.draws)], int(np.sqrt(len(draws))))
                errors.append(np.std([batch.mean(0) for batch in batches], 0, ddof=1) / np.sqrt(len(batches)))
        return table.assign(mcse=np.max(errors, 0))

    @cached_property
    def anchors(self) -> pd.DataFrame:
        """One row per anchor, indexed by its name in the new form.

        - ``reference_item``; ``used``, which is False for an excluded anchor.
        - ``rests_on_prior``: nearly all persons of a form had one score, so the anchor is never used.
        - ``discrimination_`` and ``difficulty_`` (the mean over steps), each as ``new``, ``linked`` and
          ``reference``, with SDs and intervals.
        - ``gap``: the root mean square distance between its curves P(Y >= k) after linking.
        - ``slope_z``, ``level_z``: how far it lies from the other anchors, in robust SDs. Positive means
          steeper, or easier, in the new form.
        - ``p_value``: from fits, a Wald test that it is the same item in both forms.
        - ``flagged``: its gap exceeds 0.03, and it is significant at 5% over all anchors (fits), beyond 3.5
          robust SDs (tables), or both (a fit and a table).
        - ``A_without``, ``B_without``: the constants if it were left out.
        """
        pair = self.anchor_set
        columns: dict[str, object] = {"reference_item": pair.reference.items, "used": pair.used}
        columns["rests_on_prior"] = pair.on_prior
        banks = {"new": pair.new, "linked": pair.new.rescaled(pair.A, pair.B), "reference": pair.reference}
        for side, bank in banks.items():
            columns |= summarise(f"discrimination_{side}", bank.discrimination, self.prob)
            columns |= summarise(f"difficulty_{side}", bank.item_means(bank.difficulty), self.prob)
        table = pd.DataFrame(columns).join(drift(pair.new, pair.reference, pair.criterion, pair.used))
        table["A_without"], table["B_without"] = _leave_one_out(pair)
        return table.set_axis(pd.Index(pair.new.items, name="item"))

    @property
    def flagged(self) -> list[str]:
        """The anchors that drift, whether used or excluded."""
        return list(self.anchors.index[self.anchors["flagged"]])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The used anchors' expected sum score against `theta`: `reference`, and new `before` and `after`."""
        pair, theta = self.anchor_set, self.anchor_set.criterion.theta
        theta = np.linspace(theta.min(), theta.max(), 81)
        banks = {"reference": pair.reference, "before": pair.new, "after": pair.new.rescaled(pair.A, pair.B)}
        columns = {"theta": theta}
        for name, bank in banks.items():
            kept = bank.select(np.array(bank.items)[pair.used]).at(slice(1000))
            columns |= summarise(name, kept.total_score(theta), self.prob)
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        pair, names = self.anchor_set, np.array(self.anchor_set.new.items)
        way = f"{self.method}, {counted(int(pair.used.sum()), 'anchor')}"
        lines = [f"Link: {self.direction} ({way}{f', via {listing(self.via)}' if self.via else ''})"]
        for name, row in self.constants.iterrows():
            spread = f"SD {row['sd']:.4f}, {self.prob:.0%} interval {row['lower']:.4f} to {row['upper']:.4f}"
            lines.append(f"{name} = {row['mean']:.4f}" + (f" ({spread})" if len(self.A_draws) > 1 else ""))
        if len(excluded := names[~pair.used & ~pair.on_prior]):
            lines.append(f"Excluded: {listing(excluded)}.")
        if pair.on_prior.any():
            lines.append(
                f"Left out, since nearly all persons had one score: {listing(names[pair.on_prior])}."
            )
        if len(drifting := names[pair.used & self.anchors["flagged"].to_numpy()]):
            lines.append(f"Drifting but used: {listing(drifting)}. See .anchors, or pass exclude='flagged'.")
        return "\n".join(lines)


def _leave_one_out(pair: AnchorSet) -> tuple[np.ndarray, np.ndarray]:
    """The constants without each anchor in turn: their means, moved as the link of the mean items moves."""
    size = len(pair.used)
    moments = pair.criterion.method in MOMENT_METHODS
    serving = pair.used & ((pair.new.item_means(1.0 * pair.informed) > 0) | (not moments))
    if serving.sum() < (3 if pair.criterion.method == "mean_sigma" else 2):
        return np.full(size, np.nan), np.full(size, np.nan)
    used = np.vstack([pair.used & ~np.eye(size, dtype=bool), pair.used])
    copies = np.zeros(size + 1, int)
    A, B = constants(
        pair.new.mean().at(copies), pair.reference.mean().at(copies), pair.criterion, used, pair.informed
    )
    return pair.A.mean() + A[:-1] - A[-1], pair.B.mean() + B[:-1] - B[-1]


def _anchor_set(
    new: Form,
    reference: Form,
    pairs: dict[str, str],
    exclude: list[str] | None,
    criterion: Criterion,
    fewest: int,
) -> AnchorSet:
    """Link two neighbours. With `exclude` None, the flagged anchors are left out."""
    sizes = [dict(zip(form.bank.items, form.bank.n_categories, strict=True)) for form in (new, reference)]
    varied = new.informed(pairs)[0] & reference.informed(pairs.values())[0]
    # An anchor that is left out stays in the table of anchors, unless its curves cannot be compared.
    listed = {
        a: b
        for (a, b), serves in zip(pairs.items(), varied, strict=True)
        if (serves and a not in (exclude or ())) or sizes[0][a] == sizes[1][b]
    }
    (our_items, our_steps), (their_items, their_steps) = (
        new.informed(listed),
        reference.informed(listed.values()),
    )
    on_prior = ~(our_items & their_items)
    used = ~np.isin(list(listed), exclude or []) & ~on_prior
    ours, theirs = anchor_banks(new, reference, listed, used)

    def in_use() -> tuple[ItemBank, ItemBank]:
        check_enough(int(used.sum()), fewest, new, reference, np.array(ours.items)[on_prior])
        return ours.select(np.array(ours.items)[used]), theirs.select(np.array(theirs.items)[used])

    check_comparable(*in_use())
    if exclude is None:
        used = used & ~drift(ours, theirs, criterion, used)["flagged"].to_numpy()
    informed = our_steps & their_steps
    steps = informed[used[ours.step_items]]
    check_anchors(*in_use(), criterion, steps)
    A, B = constants(*in_use(), criterion, informed=steps)
    return AnchorSet(ours, theirs, used, criterion, A, B, on_prior, informed)


@checked_keywords
def link_forms(
    forms: Mapping[str, ItemSource],
    reference: str,
    method: str = "stocking_lord",
    *,
    chain: bool = False,
    anchors: Names | Mapping[str, str] | None = None,
    exclude: Names = (),
    symmetric: bool = False,
    theta: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    min_anchors: int = 3,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 4000,
    random_seed: int | None = 0,
) -> dict[str, Link]:
    """Link several forms to one of them.

    A form has the same draws in every link that it is part of, so the errors of links that share a form
    are correlated as they should be, and draws of different links can be compared one by one.

    Parameters
    ----------
    forms : mapping of name to fit or item table
    reference : str
        The name of the form whose scale is kept. Its own link has A = 1 and B = 0.
    chain : bool
        Whether each form links to its neighbour in `forms` on the side of the reference, and so on from
        there, rather than straight to the reference.
    method, anchors, exclude, symmetric, theta, weights, min_anchors, prob, max_draws, random_seed
        As for `link`, and for every pair. Along a chain, a pair uses those of the listed anchors that it has.

    Returns
    -------
    dict of name to Link
    """
    if not isinstance(forms, Mapping) or len(forms) < 2:
        raise ValueError("forms must be a dict of at least two names, each with its fit or item table.")
    check_choice("reference form", reference, forms)
    interval_ends(prob)
    criterion = Criterion(method, *ability_grid(theta, weights), symmetric)
    calibrated = paired_forms(forms, max_draws, random_seed)
    home = list(forms).index(reference)
    # Nearest first, so that a neighbour's link is there when a chain needs it.
    order = sorted(set(range(len(forms))) - {home}, key=lambda place: abs(place - home))
    onto = {place: place + (1 if place < home else -1) if chain else home for place in order}
    pairs = _match_all(calibrated, onto, anchors)
    every = [name for matched in pairs.values() for name in matched]
    automatic = isinstance(exclude, str) and exclude == "flagged" and exclude not in every
    excluded = None if automatic else pick_items(exclude, every, "anchor")
    for place, other in onto.items():
        for index, names in ((place, pairs[place].keys()), (other, pairs[place].values())):
            calibrated[index] = replace(calibrated[index], shared=calibrated[index].shared.union(names))

    sets = {
        place: _anchor_set(
            calibrated[place], calibrated[other], pairs[place], excluded, criterion, min_anchors
        )
        for place, other in onto.items()
    }
    base = calibrated[home]
    links = {home: identity_link(base, criterion, prob)}
    for place, other in onto.items():
        pair, rest = sets[place], links[other]
        via = () if other == home else (rest.new.name, *rest.via)
        A, B = rest.A_draws * pair.A, rest.A_draws * pair.B + rest.B_draws
        links[place] = Link(calibrated[place], base, A, B, pair, prob, via)
    return {name: links[place] for place, name in enumerate(forms)}


def identity_link(form: Form, criterion: Criterion, prob: float) -> Link:
    """A form's link to its own scale."""
    anchors = form.bank.select(name for name in form.bank.items if name in form.shared)
    one, zero = np.ones(anchors.n_draws), np.zeros(anchors.n_draws)
    used, informed = form.informed(anchors.items)
    pair = AnchorSet(anchors, anchors, used, criterion, one, zero, ~used, informed)
    return Link(form, form, one, zero, pair, prob)


def _match_all(
    forms: list[Form], onto: dict[int, int], anchors: Names | Mapping[str, str] | None
) -> dict[int, dict[str, str]]:
    """The anchors of each pair. Among several pairs, a listed name must be common to one at least."""
    if anchors is None or isinstance(anchors, Mapping) or len(onto) == 1:
        return {place: match_anchors(forms[place], forms[other], anchors) for place, other in onto.items()}
    common = _match_all(forms, onto, None)
    listed = set(pick_items(anchors, [name for names in common.values() for name in names], "common item"))
    return {place: {name: name for name in names if name in listed} for place, names in common.items()}


@checked_keywords
def link(
    new: ItemSource,
    reference: ItemSource,
    method: str = "stocking_lord",
    *,
    anchors: Names | Mapping[str, str] | None = None,
    exclude: Names = (),
    symmetric: bool = False,
    theta: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    min_anchors: int = 3,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 4000,
    random_seed: int | None = 0,
) -> Link:
    """Put a new form on a reference form's scale, by the items that they share.

    ::

        theta_reference = A * theta_new + B
        discrimination_reference = discrimination_new / A
        difficulty_reference = A * difficulty_new + B

    From fits, each pair of posterior draws is linked, which gives the posterior of A and B. The fits must
    be of different persons. A table's values count as exact. When all anchors are rasch, pcm or rsm items
    in both forms, A is 1 (or the ratio of the two tables' D).

    An anchor on which nearly all persons of a form had one score rests on its prior, and is left out. So is,
    in the moment methods, a step beside a score that hardly anyone got. Rated anchors are compared
    under the raters who scored them in both fits.

    Parameters
    ----------
    new, reference : fit, item table or its path
    method : {"stocking_lord", "haebara", "mean_mean", "mean_sigma"}
        Match the anchors' expected sum score, the curves of all their categories, their mean slope and mean
        difficulty, or the SD and mean of their difficulties.
    anchors : list, glob or mapping, optional
        By default every item whose name is in both forms. A mapping pairs new names with reference names.
    exclude : list, glob or "flagged"
        Anchors to leave out, by their names in the new form. "flagged" leaves out those that drift.
    symmetric : bool
        Whether a curve method adds its mirror criterion on the new form's scale, with the same abilities
        and weights. The link in the other direction is then the exact inverse.
    theta, weights : array, optional
        The abilities, on the reference scale, at which curves are compared. By default 41 points from -4 to
        4, weighted as N(0, 1). With `theta` alone the weights are equal.
    min_anchors : int
        Fewer anchors than this are refused.
    prob : float
        The probability of every interval that comes from this link.
    max_draws : int or None
        The most pairs of draws to link.
    random_seed : int or None
        Seeds the pairing of the two fits' draws.

    Returns
    -------
    Link

    Examples
    --------
    >>> old = pd.DataFrame({"item": list("abc"), "model": "2pl", "difficulty": [-1, 0, 1]})
    >>> old["discrimination"] = 1
    >>> link(old.assign(discrimination=2, difficulty=[-0.75, -0.25, 0.25]), old)
    Link: theta[reference] = A * theta[new] + B (stocking_lord, 3 anchors)
    A = 2.0000
    B = 0.5000
    """
    return link_forms(
        {"new": new, "reference": reference},
        "reference",
        method,
        anchors=anchors,
        exclude=exclude,
        symmetric=symmetric,
        theta=theta,
        weights=weights,
        min_anchors=min_anchors,
        prob=prob,
        max_draws=max_draws,
        random_seed=random_seed,
    )["new"]


def check_link(value: object) -> Link:
    """Refuse anything but a `Link`."""
    if not isinstance(value, Link):
        hint = " Pick one form's link by its name." if isinstance(value, dict) else ""
        raise TypeError(f"Expected the result of bayes_rt.link, not {type(value).__name__}.{hint}")
    return value
