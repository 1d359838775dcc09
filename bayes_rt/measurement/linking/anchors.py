"""Whether the anchors and the rest of a form measure one thing, as linking assumes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from ...data import Responses
from ...data.names import checked_keywords, listing
from ...models.record import read_record
from ..summaries import DEFAULT_PROB, interval_ends
from .forms import Names, pick_items

_PARCELS = 4
_FEWEST_PERSONS = 20
# A rule of thumb: below this the two parts share less than two thirds of their true variance.
_ENOUGH_CORRELATION = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class AnchorCheck:
    """The anchors against the other items of a form.

    Attributes
    ----------
    correlation, interval
        Of the two parts' sum scores, with Fisher's interval.
    reliabilities
        Of the anchors and of the other items, as alpha over their parcels; NaN for a single item.
    disattenuated
        The correlation divided by the root of the reliabilities' product: near 1 if both measure one thing.
    subtests, eigenvalues
        The subtests' correlation matrix, and its eigenvalues from the largest down.
    n_persons
        Those with an answer in both parts.
    """

    correlation: float
    interval: tuple[float, float]
    reliabilities: tuple[float, float]
    disattenuated: float
    subtests: pd.DataFrame
    eigenvalues: np.ndarray
    n_persons: int

    @property
    def passed(self) -> bool:
        """Whether one eigenvalue alone exceeds 1, and the parts correlate, by 0.8 once disattenuated."""
        related = self.interval[0] > 0 and not self.disattenuated < _ENOUGH_CORRELATION
        return bool(related and self.eigenvalues[1] < 1)

    def __repr__(self) -> str:
        verdict = "agree with one dimension" if self.passed else "may measure different things"
        return (
            f"Anchors and other items {verdict} ({self.n_persons:,} persons).\n"
            f"Correlation {self.correlation:.2f} ({self.interval[0]:.2f} to {self.interval[1]:.2f}), "
            f"disattenuated {self.disattenuated:.2f}.\n"
            f"Eigenvalues of the subtests: {', '.join(f'{value:.2f}' for value in self.eigenvalues)}."
        )


@checked_keywords
def anchor_check(
    source: Responses | xr.DataTree,
    anchors: Names,
    *,
    subtests: Mapping[str, Names] | None = None,
    prob: float = DEFAULT_PROB,
) -> AnchorCheck:
    """Check that a form's anchors measure what its other items do.

    It uses the scores alone, so it can come before any fit. A person with missing answers gets, in each part,
    the sum that their answered items imply.

    Parameters
    ----------
    source : Responses or fit
        One form, with its anchors.
    anchors : list or glob
    subtests : mapping of name to list or glob, optional
        The parts whose eigenvalues are wanted. By default the anchors and the other items are each dealt in
        turn into at most four parcels.
    prob : float
        The probability of the correlation's interval.
    """
    ends = interval_ends(prob)
    data = read_record(source).data if isinstance(source, xr.DataTree) else source
    if not isinstance(data, Responses):
        raise TypeError(f"Expected Responses or the fit of a test model, not {type(source).__name__}.")
    common = pick_items(anchors, data.base_items)
    parts = {"anchors": common, "others": [name for name in data.base_items if name not in set(common)]}
    if not all(parts.values()):
        raise ValueError("anchors= must name some of the form's items and leave others to compare them with.")
    totals = _sums(data, parts).dropna()
    correlation = float(_correlations(totals).to_numpy()[0, 1])
    margins = scipy.stats.norm.ppf(ends) / np.sqrt(len(totals) - 3)
    lower, upper = np.tanh(np.arctanh(np.clip(correlation, -1 + 1e-12, 1 - 1e-12)) + margins)
    parcels = [
        _sums(data, {f"{part} {k + 1}": names[k::_PARCELS] for k in range(min(_PARCELS, len(names)))})
        for part, names in parts.items()
    ]
    first, second = (_alpha(part) for part in parcels)
    if subtests is None:
        matrix = _correlations(pd.concat(parcels, axis=1))
    elif len(subtests) < 2:
        raise ValueError("subtests= needs at least two subtests.")
    else:
        matrix = _correlations(
            _sums(data, {key: pick_items(names, data.base_items) for key, names in subtests.items()})
        )
    return AnchorCheck(
        correlation,
        (float(lower), float(upper)),
        (first, second),
        float(correlation / np.sqrt(first * second)) if min(first, second) > 0 else np.nan,
        matrix,
        np.linalg.eigvalsh(matrix)[::-1],
        len(totals),
    )


def _sums(data: Responses, parts: Mapping[str, list[str]]) -> pd.DataFrame:
    """Each part's sum of centred scores, scaled up to all its items; NaN for a person who answered none."""
    sums = {}
    for part, names in parts.items():
        total, answered = np.zeros((2, len(data.persons)))
        # With raters an item has several columns, and centring each takes out much of its rater's severity.
        for column in np.flatnonzero(np.isin(data.base_items, names)[data.item_of_column]):
            scores = data.scores[:, column]
            given = scores >= 0
            if given.any():
                total += np.where(given, scores - scores[given].mean(), 0)
                answered += given
        sums[part] = total * len(names) / np.where(answered > 0, answered, np.nan)
    return pd.DataFrame(sums)


def _correlations(sums: pd.DataFrame) -> pd.DataFrame:
    matrix = sums.corr(min_periods=_FEWEST_PERSONS)
    if matrix.isna().any(axis=None):
        raise ValueError(
            f"Cannot correlate the parts {listing(matrix.index[matrix.isna().any()])}: each pair needs "
            f"{_FEWEST_PERSONS} persons who answered both, and scores that vary. "
            "Check one form at a time, or choose other subtests=."
        )
    return matrix


def _alpha(parcels: pd.DataFrame) -> float:
    size, covariance = parcels.shape[1], parcels.cov().to_numpy()
    return float(size / (size - 1) * (1 - covariance.trace() / covariance.sum())) if size > 1 else np.nan
