"""Tables that convert a new form's sum scores into the reference form's."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...data.names import check_choice, checked_keywords, listing
from ...models.builders import item_model_of
from ...models.record import spaced
from ..items.bank import ItemBank, ItemSource, check_max_draws
from ..items.sum_scores import score_distribution
from ..items.thresholds import abilities_at_scores
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .constants import Criterion, ability_grid
from .forms import Form, Names, paired_forms, pick_items
from .links import Link, check_link, identity_link

# Where a population is evaluated, in its own SDs.
_STANDARD_POINTS = np.linspace(-6, 6, 121)


@checked_keywords
def equate(
    link: Link | ItemSource,
    method: str = "true_score",
    *,
    anchors: str = "internal",
    items: Names | None = None,
    reference_items: Names | None = None,
    population: str = "reference",
    theta: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    prob: float | None = None,
    max_draws: int | None = 1000,
) -> pd.DataFrame:
    """Convert each sum score on the new form into its equivalent on the reference form.

    Categories score 0, 1, 2, ..., whatever their codes in the data, and a rated score is that of a rater
    of average severity. Each draw of the items is equated with
    its own A and B, so the intervals hold the error of both calibrations and of the link. They do not hold a
    person's measurement error.

    Parameters
    ----------
    link : Link
        Or one fit or item table that holds both forms, as after concurrent calibration. Name their items
        with `items` and `reference_items`; the population is then all its persons.
    method : {"true_score", "observed_score"}
        "true_score" finds the ability at which the score is expected on the new form, and gives the
        reference form's expected score there. The lowest and highest scores map to each other, and scores
        below the sum of the guessing parameters are scaled by the ratio of the two forms' sums.
        "observed_score" computes both forms' score distributions in one population and matches percentile
        ranks, without smoothing, so an equivalent can lie up to 0.5 outside the range of scores.
    anchors : {"internal", "external"}
        Whether the anchors, excluded ones too, count in the score.
    items, reference_items : list or glob, optional
        The items that count in each form's score, in place of those that `anchors` implies.
    population : {"reference", "new"}
        For "observed_score", whose persons are the population: a fit's estimated groups, or the
        one that a table states.
    theta, weights : array, optional
        For "observed_score", another population, as abilities on the reference scale and their weights.
    prob : float, optional
        The probability of the intervals; by default the link's.
    max_draws : int or None
        The most draws to equate.

    Returns
    -------
    DataFrame
        One row per ``score``, with ``equated``, ``equated_sd``, ``equated_lower`` and ``equated_upper``.
        "true_score" adds the ``ability`` on the reference scale, and "observed_score" the ``proportion`` of
        the population with that score.

    Examples
    --------
    >>> from bayes_rt import link
    >>> old = pd.DataFrame({"item": list("abcd"), "model": "rasch", "difficulty": [-1, 0, 1, -1]})
    >>> harder = old.assign(item=list("abce"), difficulty=[-1, 0, 1, 1])
    >>> equate(link(harder, old))["equated"].round(2).tolist()
    [0.0, 1.38, 2.46, 3.3, 4.0]
    """
    check_choice("method", method, ("true_score", "observed_score"))
    check_choice("population", population, ("reference", "new"))
    check_max_draws(max_draws)
    if isinstance(link, Link) or items is None or reference_items is None:
        link = check_link(link)
    else:
        (form,) = paired_forms({"both": link}, max_draws, random_seed=0)
        link = identity_link(form, Criterion("mean_mean", *ability_grid(None, None)), DEFAULT_PROB)
    prob = link.prob if prob is None else prob
    interval_ends(prob)
    kept = spaced(len(link.A_draws), max_draws)
    new = scored_items(link.new, anchors, items).rescaled(link.A_draws, link.B_draws).at(kept)
    reference = scored_items(link.reference, anchors, reference_items).at(kept)
    if method == "true_score":
        if theta is not None or weights is not None or population != "reference":
            raise ValueError(
                "True-score equating has no population. Use method='observed_score', or drop it."
            )
        equated, ability = _true_scores(new, reference)
        extra = {"ability": ability.mean(0)}
    else:
        if theta is None and weights is None:
            points, mass = (values[kept] for values in _population(link, population))
        else:
            points, mass = (np.tile(values, (len(kept), 1)) for values in ability_grid(theta, weights))
        ours, theirs = (score_distribution(bank, points, mass) for bank in (new, reference))
        equated = equipercentile(ours, theirs)
        extra = {"proportion": ours.mean(0)}
    return pd.DataFrame({"score": np.arange(equated.shape[1])} | summarise("equated", equated, prob) | extra)


def scored_items(form: Form, anchors: str, items: Names | None = None) -> ItemBank:
    """The items that count in a form's score."""
    check_choice("place of anchors", anchors, ("internal", "external"))
    if items is not None:
        names = pick_items(items, form.bank.items, f"item of form {form.name!r}")
    else:
        names = [name for name in form.bank.items if anchors == "internal" or name not in form.shared]
    if not names:
        raise ValueError(
            f"No item of form {form.name!r} is left to score. Pass anchors='internal', or name items."
        )
    if form.fit is not None:
        columns = item_model_of(form.fit).columns
        counted = pd.Index(columns.base_items)[np.isin(columns.items, names)]
        if counted.has_duplicates:
            split, example = counted[counted.duplicated()].unique(), names[counted.duplicated().argmax()]
            raise ValueError(
                f"Form {form.name!r} has {listing(split)} in a version for each group, and a score counts "
                f"one. Name the items, such as {example!r}, in equate's items= or reference_items=."
            )
    return form.bank.select(names)


def _true_scores(new: ItemBank, reference: ItemBank) -> tuple[np.ndarray, np.ndarray]:
    """Each score's equivalent and its ability, both of shape (draws, scores)."""
    scores, chance = np.arange(new.starts[-1] + 1.0), new.lowest_scores().sum(1, keepdims=True)
    equated = scores * reference.lowest_scores().sum(1, keepdims=True) / np.where(chance > 0, chance, np.inf)
    equated[:, -1] = reference.starts[-1]
    ability = np.full(equated.shape, np.nan)
    if len(scores) > 2:
        ability[:, 1:-1] = abilities_at_scores(new, scores[1:-1])
        equated = np.where(np.isnan(ability), equated, reference.total_score(np.nan_to_num(ability)))
    return equated, ability


def _population(link: Link, which: str) -> tuple[np.ndarray, np.ndarray]:
    """One form's groups together, as abilities on the reference scale and weights, each (draws, points)."""
    means, sds, shares = (link.new if which == "new" else link.reference).populations()
    centre = (means @ shares)[:, None]
    spread = np.sqrt((sds**2 + (means - centre) ** 2) @ shares)[:, None]
    points = centre + spread * _STANDARD_POINTS
    mass = np.zeros((len(means), len(_STANDARD_POINTS)))
    for mean, sd, share in zip(means.T, sds.T, shares, strict=True):
        mass += share * np.exp(-0.5 * ((points - mean[:, None]) / sd[:, None]) ** 2) / sd[:, None]
    if which == "new":
        points = link.A_draws[:, None] * points + link.B_draws[:, None]
    return points, mass / mass.sum(1, keepdims=True)


def equipercentile(new: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The reference scores with the same percentile ranks, each score spread evenly over its unit."""

    def from_below(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        edges = np.arange(len(theirs) + 1) - 0.5
        return np.interp(ours.cumsum() - ours / 2, np.append(0, theirs.cumsum()), edges)

    equated, top = np.empty(new.shape), reference.shape[1] - 1
    for row, ours, theirs in zip(equated, new, reference, strict=True):
        # Ranks near 1 have no digits left, so the upper half is counted from the top.
        from_above = top - from_below(ours[::-1], theirs[::-1])[::-1]
        row[:] = np.where(ours.cumsum() < 0.5, from_below(ours, theirs), from_above)
    return equated
