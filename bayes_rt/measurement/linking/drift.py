"""Anchors that do not behave alike in two forms."""

import numpy as np
import pandas as pd
import scipy

from ..items.bank import ItemBank
from .constants import Criterion, constants, shares_unit
from .purification import purify

# The chance that any of a link's sound anchors is called significant.
FALSE_ALARM = 0.05
# Iglewicz and Hoaglin's limit for a z score built from the median and the median absolute deviation.
OUTLIER = 3.5
# Curves closer than this, as a root mean square probability, move a link too little to matter.
NEGLIGIBLE_GAP = 0.03


def drift(new: ItemBank, reference: ItemBank, criterion: Criterion, used: np.ndarray) -> pd.DataFrame:
    """Per anchor: gap, slope_z, level_z, p_value and flagged.

    The link that they are judged by is the same whatever the user's method, and so are the flags.
    """
    haebara = Criterion("haebara", criterion.theta, criterion.weights)
    exact = [np.ptp(bank.intercept[:, bank.starts[:-1]], axis=0) == 0 for bank in (new, reference)]

    def judge(trusted: np.ndarray) -> pd.DataFrame:
        table = _curve_gaps(new.mean(), reference.mean(), haebara, trusted)
        table["p_value"] = _p_values(new, reference, trusted, ~(exact[0] & exact[1]))
        # Given values have errors too, of unknown size, which only the anchors' own scatter shows.
        outlying = (table[["slope_z", "level_z"]].abs() > OUTLIER).any(axis=1) | ~(exact[0] | exact[1])
        significant = ~(table["p_value"] >= FALSE_ALARM / len(used))
        # Of two anchors that disagree, neither is the one at fault.
        table["flagged"] = outlying & significant & (table["gap"] > NEGLIGIBLE_GAP) & (len(used) > 2)
        return table

    return purify(judge, used)[0]


def _robust_z(values: np.ndarray) -> np.ndarray:
    # The floor keeps rounding error in tables that agree exactly from being read as scatter.
    return (values - np.median(values)) / max(scipy.stats.median_abs_deviation(values, scale="normal"), 1e-4)


def _curve_gaps(
    new: ItemBank, reference: ItemBank, criterion: Criterion, trusted: np.ndarray
) -> pd.DataFrame:
    """How far apart each anchor's curves P(Y >= k) lie after linking by the trusted anchors."""
    linked = new.rescaled(*constants(new, reference, criterion, trusted[None]))
    differences = [
        (linked.probabilities(item, criterion.theta) - reference.probabilities(item, criterion.theta))[0]
        for item in range(len(trusted))
    ]
    # A gain in P(Y >= k) is a loss in P(Y < k).
    gains = np.concatenate([-difference[:-1].cumsum(0) for difference in differences])
    levels = np.split(_robust_z(gains @ criterion.weights), new.starts[1:-1])
    return pd.DataFrame(
        {
            "gap": np.sqrt(new.item_means(gains**2 @ criterion.weights)),
            "slope_z": _robust_z(np.log(linked.discrimination / reference.discrimination)[0]),
            "level_z": [steps[np.abs(steps).argmax()] for steps in levels],
        }
    )


def _p_values(new: ItemBank, reference: ItemBank, trusted: np.ndarray, testable: np.ndarray) -> np.ndarray:
    """Wald tests that an anchor's slope and intercepts agree after linking; NaN without draws.

    Each draw is linked by its own constants, so the link's error and the error that all items of a form
    share are both allowed for. Weighted least squares gives the constants in closed form.
    """
    p_values = np.full(len(trusted), np.nan)
    if not testable.any():
        return p_values

    def precision(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return counts / (values.var(0) + 1e-12)

    ratios = np.log(new.discrimination / reference.discrimination)
    A = np.exp(np.average(ratios, 1, precision(ratios, trusted)))
    slopes = new.discrimination / A[:, None]
    rise, lever = new.intercept - reference.intercept, slopes[:, new.step_items]
    weights = precision(rise, trusted[new.step_items]) * lever.mean(0)
    rise = rise - lever * ((rise @ weights) / (lever @ weights))[:, None]
    tilt = (slopes - reference.discrimination) * (not shares_unit(new, reference))
    for item in np.flatnonzero(testable).tolist():
        residuals = np.column_stack([tilt[:, item], rise[:, new.steps(item)]])
        variances, axes = np.linalg.eigh(np.cov(residuals.T))
        varying = variances > 1e-12
        rank, draws = varying.sum(), new.n_draws
        if 0 < rank < draws - 1:
            distance = ((residuals.mean(0) @ axes[:, varying]) ** 2 / variances[varying]).sum()
            # Hotelling's form, since the covariance comes from a finite number of draws.
            p_values[item] = scipy.stats.f.sf(
                distance * (draws - rank) / (rank * (draws - 1)), rank, draws - rank
            )
    return p_values
