"""Differential item functioning: items that are harder in one group than in another at equal ability."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import ndtr, ndtri

from ...data.limits import check_size
from ...data.names import checked_keywords
from ...models.builders import item_model_of
from ...models.record import with_model
from ..linking.forms import Names, items_by_scale, pick_items
from ..linking.purification import purify
from ..persons.answers import prepare
from ..scales import scale_names
from ..summaries import DEFAULT_PROB, interval_ends
from .engaged import engaged_answers
from .group_curves import group_shifts
from .item_fit import some_draws
from .stacking import stacked

# The ETS limits of 1 and 1.5 on the delta scale, in logits.
GRADE_B, GRADE_C = 0.43, 0.64
# An anchor is set aside if its contrast is significant at this level and larger than `_NEGLIGIBLE`.
_SUSPECT, _NEGLIGIBLE = 0.05, 0.2
# Sound items differ by about this much too, so no anchor counts for more than if this were its error.
_SCATTER = 0.1
MAX_STEPS = 2000
_COLUMNS = (
    *("item", "group", "contrast", "contrast_sd", "contrast_lower", "contrast_upper"),
    *("grade", "anchor", "n", "n_reference"),
)


@checked_keywords
def dif(
    fit: xr.DataTree,
    *,
    anchors: Names | None = None,
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """How much harder each item is in each group than in the reference group, at equal ability.

    ::

        contrast = difficulty in the group - difficulty in the reference group

    Every item is estimated again in every group, with its slope shared and its steps free, and the contrast
    is that of its mean step. The groups are put on one scale by anchors: items that differ are set aside,
    the worst first, until the rest agree or half are left. A split item is no anchor. Nothing is sampled.
    Rapid guesses and time-outs are left out where the model has those.

    Parameters
    ----------
    fit
        Of any test model, to data that were read with ``group=``.
    anchors : list or glob, optional
        Items known to be free of DIF, which then set the scale.
    prob : float
        The probability of the intervals, which the grades use too. With 0.95, B is ETS's test at 5%.
    model : optional
        For a loaded fit of `item_model`, its model.

    Returns
    -------
    DataFrame
        A row per ``item`` and ``group`` other than the reference, for the items that both answered. With
        several scales, each ``scale`` has anchors of its own.

        - ``contrast``, with _sd, _lower and _upper, in units of ability. Positive is harder for the group.
        - ``grade``: "C" from 0.64 with an interval clear of 0.43, "B" from 0.43 with an interval clear of 0,
          and otherwise "A".
        - ``anchor``: whether the item sets the scale. ``n``, ``n_reference``: its answers in the two groups.

    Notes
    -----
    No data can tell a shift of most items from a difference in ability. If half the items or more may favour
    one group, name the `anchors`.
    """
    interval_ends(prob)
    if not isinstance(fit, xr.DataTree):
        raise TypeError(f"Expected the fit of a test model, not {type(fit).__name__}.")
    labels = item_model_of(fit).population.groups
    if len(labels) < 2:
        raise ValueError(
            "dif compares groups, and this fit has none. Read the data with group=, and fit again."
        )
    table = contrasts(with_model(fit, model), anchors, prob)
    if table.empty:
        raise ValueError(
            f"No group shares two items with the reference group {labels[0]!r}. "
            "Choose another with reference_group=."
        )
    return table


def contrasts(fit: xr.DataTree, anchors: Names | None, prob: float) -> pd.DataFrame:
    """The table of `dif`, which is empty if no groups can be compared."""
    if scale_names(fit):
        parts = items_by_scale(fit, anchors).items()
        return stacked({scale: contrasts(part, names, prob) for scale, (part, names) in parts}, "scale")
    scoring = engaged_answers(prepare(fit))
    data, columns = scoring.data, scoring.model.columns
    item_of_version, items = pd.factorize(np.array(columns.base_items))
    owners, first_version = item_of_version[columns.item], np.unique(item_of_version, return_index=True)[1]
    check_size(
        "steps for an analysis of DIF", int((columns.n_categories[first_version] - 1).sum()), MAX_STEPS
    )
    named = None if anchors is None else np.isin(items, pick_items(anchors, items.tolist()))
    answers = np.array(
        [
            np.bincount(owners, (data.scores[data.groups == code] >= 0).sum(0))
            for code in range(len(data.group_labels))
        ],
        int,
    )
    # A split item departs in every group from its curves in the reference group, like any other item.
    first_column = np.unique(columns.source, return_index=True)[1][columns.source]
    unsplit = replace(scoring, bank=scoring.bank.select(np.array(columns.labels)[first_column]))
    bank = some_draws(scoring)
    free_slopes = (np.ptp(bank.discrimination, axis=0) > 0) | (not bank.has_steps)
    shifts = group_shifts(unsplit, owners, free_slopes[first_version])
    is_split = np.bincount(item_of_version) > 1
    tables = []
    for code, label in enumerate(data.group_labels[1:], 1):
        common = (answers[code] > 0) & (answers[0] > 0)
        if common.sum() < 2 or is_split[common].all():
            continue
        if named is not None and not named[common].any():
            raise ValueError(f"The group {label!r} and the reference group share none of the anchors=.")
        difference, covariance = shifts.difference(code, 0)
        table = _on_one_scale(
            difference[common],
            covariance[np.ix_(common, common)],
            ~is_split[common] if named is None else named[common],
            named is None,
            prob,
        )
        tables.append(
            table.assign(
                item=items[common], group=label, n=answers[code, common], n_reference=answers[0, common]
            )
        )
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    whole = whole.reindex(columns=list(_COLUMNS))
    whole.attrs["reference_group"] = data.group_labels[0]
    return whole


def _on_one_scale(
    difference: np.ndarray, covariance: np.ndarray, candidates: np.ndarray, search: bool, prob: float
) -> pd.DataFrame:
    """Differences that are known up to a constant, less the weighted mean of the anchors.

    Those are the `candidates`, or with `search` the ones among them that agree.
    """

    def centred(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = weights / weights.sum()
        with_mean = covariance @ weights
        variance = np.diag(covariance) - 2 * with_mean + weights @ with_mean
        return difference - weights @ difference, np.sqrt(np.maximum(variance, 1e-20))

    precision = 1 / (centred(1 / np.diag(covariance))[1] ** 2 + _SCATTER**2)

    def judge(trusted: np.ndarray) -> pd.DataFrame:
        contrast, sd = centred(precision * trusted)
        table = pd.DataFrame({"contrast": contrast, "contrast_sd": sd, "gap": np.abs(contrast)})
        table["p_value"] = 2 * ndtr(-table["gap"] / sd)
        return table.assign(flagged=(table["p_value"] < _SUSPECT) & (table["gap"] > _NEGLIGIBLE))

    table, anchors = purify(judge, candidates) if search else (judge(candidates), candidates)
    margin = ndtri(interval_ends(prob)[1]) * table["contrast_sd"]
    size = table["gap"]
    grades = [(size >= GRADE_C) & (size - margin > GRADE_B), (size >= GRADE_B) & (size > margin)]
    return table.assign(
        contrast_lower=table["contrast"] - margin,
        contrast_upper=table["contrast"] + margin,
        grade=np.select(grades, ["C", "B"], "A"),
        anchor=anchors,
    )
