"""Faults of a test that a fit would hide: items that run against the rest, and forms with no link."""

from collections.abc import Sequence

import numpy as np

from ..names import counted, listing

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
        own = z[rows, j]
        rest = total[rows] - signs[j] * own
        if (spread := np.linalg.norm(rest - rest.mean())) > 1e-4:
            correlation[j] = own @ rest / spread
    # An adaptive test holds everyone near half right, which makes many of these correlations negative.
    has_factor &= is_dense or 3 * (correlation < 0).sum() < (correlation > 0).sum()
    return correlation, has_factor & (correlation < -0.1) & (correlation * np.sqrt(n) < -2.5)


def linked_sets(scores: np.ndarray) -> list[np.ndarray]:
    """Split the answered items into sets that no person bridges."""
    answered = scores >= 0
    first = answered.argmax(axis=1)
    component = np.arange(scores.shape[1])
    used = np.flatnonzero(answered.any(axis=0))
    if answered[:, used].all(axis=1).any():
        return [used]
    for j in used:
        touched = np.zeros(len(component), bool)
        touched[component[first[answered[:, j]]]] = True
        component[touched[component]] = component[j]
    return [used[component[used] == label] for label in dict.fromkeys(component[used])]


def find_alerts(scores: np.ndarray, items: Sequence[str]) -> tuple[str, ...]:
    """Describe what a user must not miss."""
    alerts = []
    correlation, against = item_rest(scores)
    if against.any():
        shown = ", ".join(f"{items[j]!r} (r = {correlation[j]:.2f})" for j in np.flatnonzero(against)[:30])
        alerts.append(
            f"{counted(int(against.sum()), 'item')} running against the rest of the test: {shown}. A "
            "positive prior on discrimination hides this. Check the key, or list such items in reverse=."
        )
    if len(sets := linked_sets(scores)) > 1:
        shown = "; ".join(listing([items[j] for j in members], 3) for members in sets[:5])
        alerts.append(
            f"The design is disconnected: {len(sets)} sets of items share no person ({shown}). Only the "
            "assumption that their takers come from one population puts them on one scale."
        )
    return tuple(alerts)
