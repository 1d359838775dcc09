"""Faults of a test that a fit would hide: items that run against the rest, and forms with no link."""

from collections.abc import Sequence

import numpy as np

from ..names import counted, listing
from .ratings import UNRATED, Ratings

# Correlations are screened on evenly spaced persons, enough to fill this many cells.
_SCREENED_CELLS = 12_000_000


class DataWarning(UserWarning):
    """The data can be fitted, but the result may mislead."""


def item_rest(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's correlation with the rest of the test, and whether it clearly runs against it.

    Where the items share a factor, each counts towards the rest with the sign of its loading, so that
    many reversed items cannot cancel the others. The majority sets the direction.
    """
    scores = scores[:: -(-scores.size // _SCREENED_CELLS)]
    answered = (scores >= 0).astype(np.float32)
    n = np.maximum(answered.sum(axis=0), 1)
    z = scores.astype(np.float32)
    z -= (z * answered).sum(axis=0) / n
    z *= answered
    norm = np.sqrt(np.einsum("ij,ij->j", z, z))
    varies = norm > 0
    z /= np.where(varies, norm, 1)

    loading = np.linspace(1, 2, z.shape[1], dtype=np.float32)
    eigenvalue = 0.0
    for _ in range(40):
        loading = z.T @ (z @ loading)
        eigenvalue = float(np.linalg.norm(loading))
        loading /= eigenvalue or 1
    # Unrelated items give a largest eigenvalue near (1 + sqrt(noise))^2 (Marchenko and Pastur).
    noise = float(np.max((answered.T @ (answered @ (1 / n)) - 1) / n, initial=0))
    has_factor = eigenvalue > (1 + np.sqrt(noise)) ** 2 + 2.5 / np.sqrt(np.median(n))
    direction = np.sign(np.sign(loading).sum() or loading[0]) or 1
    # Adaptive selection distorts the loadings, so sparse data keep every item's own direction.
    is_dense = answered.mean() > 0.8
    signs = np.where(has_factor & is_dense & (loading * direction < 0), -1, 1).astype(np.float32)

    total = z @ signs
    correlation = np.full(z.shape[1], np.nan)
    for j in np.flatnonzero(varies):
        rows = scores[:, j] >= 0
        item = z[rows, j]
        rest = total[rows] - signs[j] * item
        if (spread := np.linalg.norm(rest - rest.mean())) > 1e-4:
            correlation[j] = item @ rest / spread
    # An adaptive test holds everyone near half right, which makes many of these correlations negative.
    has_factor &= is_dense or 3 * (correlation < 0).sum() < (correlation > 0).sum()
    return correlation, has_factor & (correlation < -0.1) & (correlation * np.sqrt(n) < -2.5)


def unrelated_items(correlation: np.ndarray, counts: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the items whose rest correlation is near zero, and clearly below what the others have."""
    n = np.array([max(count.sum(), 1) for count in counts])
    # An item that nearly everyone gets right cannot correlate with much.
    varies = np.array([count.max() for count in counts]) < 0.9 * n
    usual = np.median(correlation[known]) if (known := varies & ~np.isnan(correlation)).any() else 0
    return varies & (correlation < 0.1) & (correlation + 2 / np.sqrt(n) < 0.7 * usual) & (usual > 0.1)


def linked_sets(answered: np.ndarray) -> list[np.ndarray]:
    """Split the answered items into sets that no person bridges."""
    first = answered.argmax(axis=1)
    component = np.arange(answered.shape[1])
    used = np.flatnonzero(answered.any(axis=0))
    if answered[:, used].all(axis=1).any():
        return [used]
    for j in used:
        touched = np.zeros(len(component), bool)
        touched[component[first[answered[:, j]]]] = True
        component[touched[component]] = component[j]
    return [used[component[used] == label] for label in dict.fromkeys(component[used])]


def reversal_alerts(scores: np.ndarray, items: Sequence[str]) -> tuple[str, ...]:
    """Name the items that run against the rest."""
    correlation, against = item_rest(scores)
    if not against.any():
        return ()
    shown = ", ".join(f"{items[j]!r} (r = {correlation[j]:.2f})" for j in np.flatnonzero(against)[:30])
    return (
        f"{counted(int(against.sum()), 'item')} running against the rest of the test: {shown}. A "
        "positive prior on discrimination hides this. Check the key, or list such items in reverse=.",
    )


def _apart(answered: np.ndarray, labels: Sequence[str], noun: str, bridge: str) -> str | None:
    sets = linked_sets(answered)
    shown = "; ".join(listing([labels[j] for j in members], 3) for members in sorted(sets, key=len)[:5])
    return f"{len(sets)} sets of {noun} share no {bridge} ({shown})" if len(sets) > 1 else None


def link_alerts(answered: np.ndarray, items: Sequence[str]) -> tuple[str, ...]:
    """Name sets of items that no person bridges."""
    if apart := _apart(answered, items, "items", "person"):
        return (
            f"The design is disconnected: {apart}. Only the assumption that their takers come from one "
            "population puts them on one scale.",
        )
    return ()


def rater_alerts(answered: np.ndarray, ratings: Ratings, stop: bool) -> tuple[str, ...]:
    """Name disconnected items and raters. With `stop`, raters who share no person are an error."""
    of_item = np.eye(len(ratings.items), dtype=bool)[list(ratings.item_of_column)]
    of_rater = np.eye(len(ratings.raters), dtype=bool)[list(ratings.rater_of_column)]
    alerts = link_alerts(_any_of(answered, of_item), ratings.items)
    if apart := _apart(_any_of(answered, of_rater), ratings.raters, "raters", "person"):
        fault = f"The raters are disconnected: {apart}, so a severe rater looks like one with weak persons."
        if stop:
            raise ValueError(
                f"{fault} Have some work rated by both sets or, if persons were dealt to the raters at "
                "random, give check_raters=False."
            )
        alerts += (f"{fault} Severities rest on persons having been dealt at random.",)
    rates = _any_of(of_item.T, of_rater)
    if UNRATED in ratings.raters:
        unrated = rates[:, ratings.raters.index(UNRATED)]
        if both := np.array(ratings.items)[unrated & (rates.sum(axis=1) > 1)].tolist():
            raise ValueError(
                f"The rater is missing for some scores of {listing(both)}, which others have. Fill it in, or "
                "leave those rows out."
            )
    if sum(len(members) > 1 for members in linked_sets(rates)) > 1:
        apart = _apart(rates, ratings.raters, "raters", "item")
        alerts += (f"{apart}, so severities compare only within a set.",)
    return alerts


def _any_of(cells: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.column_stack([cells[:, columns].any(axis=1) for columns in members.T])
