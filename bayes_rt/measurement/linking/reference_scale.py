"""Items, persons and groups on the reference scale, and reported scores."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.names import checked_keywords, listing
from ...models.record import read_record
from ..items.tables import item_table
from ..summaries import summarise
from .constants import ability_grid
from .equating import scored_items
from .forms import Form
from .links import Link, check_link

# The columns of a table of persons that are points on the ability scale, and those that are lengths on it.
_POINTS = r"ability(_lower|_upper|_pv\d+)?|wle"
_LENGTHS = r"ability_sd|wle_se|wle_sd|link_error"


def linked_items(link: Link) -> pd.DataFrame:
    """The `item_table` of the new form on the reference scale.

    Each draw is moved by its own A and B, so the intervals hold the error of the link too. The table's
    population is that of the new form, on the reference scale.
    """
    check_link(link)
    form = link.new
    table = item_table(form.bank.rescaled(link.A_draws, link.B_draws), link.prob)
    source = form.table if form.fit is None else form.fit
    stated = {} if source is None else item_table(source)
    # A table that states no population was calibrated in N(0, 1).
    table["ability_mean"], table["ability_sd"] = link.B, link.A
    for name in stated:
        if name.startswith(("ability_mean", "ability_sd")):
            table[name] = link.A * stated[name] + link.B * name.startswith("ability_mean")
        elif name in ("scale", "count", "n_answered", "flag"):
            table[name] = stated[name]
    return table


def _persons(scores: pd.DataFrame | ArrayLike) -> pd.DataFrame:
    table = (
        scores.copy()
        if isinstance(scores, pd.DataFrame)
        else pd.Series(scores, dtype=float).to_frame("ability")
    )
    if "ability" not in table:
        raise ValueError(
            f"Expected abilities, or a table with a column 'ability', not the columns {listing(table)}."
        )
    return table


def _converted(table: pd.DataFrame, slope: float, intercept: float) -> tuple[pd.DataFrame, list[str]]:
    """The table with every column in units of ability converted, and the names of those that are points."""
    names = table.columns.astype(str).str
    points = table.columns[names.fullmatch(_POINTS)]
    lengths = table.columns[names.fullmatch(_LENGTHS)]
    table[points], table[lengths] = slope * table[points] + intercept, slope * table[lengths]
    return table, list(points)


def linked_scores(link: Link, scores: pd.DataFrame | ArrayLike) -> pd.DataFrame:
    """Put abilities from the new form on the reference scale: ``A * ability + B``.

    Parameters
    ----------
    link : Link
    scores : DataFrame or array
        `person_scores` of the new form, or abilities alone.

    Returns
    -------
    DataFrame
        The same table with abilities, WLEs, plausible values and their errors converted, and with
        ``link_error``, the posterior SD of ``A * ability + B`` at each person's ability. All persons share
        that error, so it does not shrink in a mean. ``ability_sd`` and the interval include it.
    """
    check_link(link)
    table = _persons(scores)
    if "link_error" in table:
        raise ValueError(
            "These scores have been linked already. For several steps use link_forms(chain=True)."
        )
    before = table["ability"].to_numpy(float)
    table, _ = _converted(table, link.A, link.B)
    if len(link.A_draws) == 1:
        return table.assign(link_error=np.nan)
    (var_a, cov), (_, var_b) = np.cov(link.A_draws, link.B_draws)
    table["link_error"] = np.sqrt(np.maximum(var_a * before**2 + 2 * cov * before + var_b, 0))
    if "ability_sd" in table:
        total = np.hypot(table["ability_sd"], table["link_error"])
        for end in {"ability_lower", "ability_upper"}.intersection(table):
            table[end] = table["ability"] + (table[end] - table["ability"]) * total / table["ability_sd"]
        table["ability_sd"] = total
    return table


@checked_keywords
def reported_scores(
    scores: pd.DataFrame | ArrayLike,
    slope: float,
    intercept: float,
    *,
    limits: tuple[float, float] | None = None,
) -> pd.DataFrame:
    """Convert abilities to a reporting scale: ``slope * ability + intercept``.

    Parameters
    ----------
    scores : DataFrame or array
        From `linked_scores` or `person_scores`, or abilities alone.
    slope, intercept : float
        Reported points per unit of ability, and the reported score at ability 0. Where the reference
        population is N(0, 1), 100 and 500 give it the mean 500 and the SD 100.
    limits : pair of floats, optional
        The lowest and highest score that is reported.

    Returns
    -------
    DataFrame
        The same table, converted, with ``ability`` renamed ``score`` in the column names.

    Examples
    --------
    >>> reported_scores([-4.0, 0.5], slope=100, intercept=500, limits=(200, 800))["score"].tolist()
    [200.0, 550.0]
    """
    if not (0 < slope < np.inf and np.isfinite(intercept)):
        raise ValueError(f"slope must be positive and intercept finite, not {slope!r} and {intercept!r}.")
    if limits is not None and not (np.shape(limits) == (2,) and limits[0] < limits[1]):
        raise ValueError(
            f"limits must be the lowest and the highest score, such as (200, 800), not {limits!r}."
        )
    table, points = _converted(_persons(scores), slope, intercept)
    if limits is not None:
        table[points] = table[points].clip(*limits)
    names = {name: name.replace("ability", "score", 1) for name in table.filter(regex="^ability")}
    if taken := set(names.values()).intersection(table):
        raise ValueError(f"The table already has the column {listing(sorted(taken))}. Rename it first.")
    return table.rename(columns=names)


@checked_keywords
def group_means(links: Link | Mapping[str, Link], *, anchors: str = "internal") -> pd.DataFrame:
    """The mean of each form's persons, before and after linking.

    If the groups were formed at random, their means after linking should differ only by error.

    Parameters
    ----------
    links : Link, or the dict that `link_forms` returns
        Forms given as tables have no persons, and no row.
    anchors : {"internal", "external"}
        Whether the anchors count in the sum score.

    Returns
    -------
    DataFrame
        One row per ``form`` and ``group``, the reference first, with its size ``n``.

        - ``score_before``: the observed mean sum score on the group's own form, among those who answered
          every scored item (with raters, by the mean rating), and its standard error ``score_before_se``.
        - ``score_after``: the mean sum score that the group would get on the reference form.
        - ``ability_before``, ``ability_after``: its mean on its own scale and on the reference's.
        - ``spread_after``: its SD on the reference scale.
        - ``score_gap``, ``ability_gap``: ``score_after`` and ``ability_after`` minus those of the first row.

        All but the first have _sd, _lower and _upper.
    """
    listed = list(links.values()) if isinstance(links, Mapping) and links else [links]
    checked = [check_link(each) for each in listed]
    base, prob = checked[0].reference, checked[0].prob
    if any(each.reference is not base for each in checked):
        raise ValueError("These links come from different calls. Make them together, with link_forms.")
    moves = [(base, np.ones(1), np.zeros(1))]
    moves += [(each.new, each.A_draws, each.B_draws) for each in checked if each.new is not base]
    scored = scored_items(base, anchors)
    (points, weights) = ability_grid(None, None)
    rows = []
    first: dict[str, np.ndarray] = {}
    for form, A, B in moves:
        if form.fit is None:
            continue
        means, sds, _ = form.populations()
        for observed, mean, sd in zip(_observed_means(form, form.fit, anchors), means.T, sds.T, strict=True):
            after = {"ability": A * mean + B, "spread": A * sd}
            after["score"] = (
                scored.total_score(after["ability"][:, None] + np.outer(A * sd, points)) @ weights
            )
            first = first or after
            draws = {"score_after": after["score"], "score_gap": after["score"] - first["score"]}
            draws |= {"ability_before": mean, "ability_after": after["ability"]}
            draws |= {"ability_gap": after["ability"] - first["ability"], "spread_after": after["spread"]}
            for name, values in draws.items():
                observed |= {key: float(value) for key, value in summarise(name, values, prob).items()}
            rows.append(observed)
    if not rows:
        raise ValueError("Group means need fits. Item tables have no persons.")
    return pd.DataFrame(rows)


def _observed_means(form: Form, fit: xr.DataTree, anchors: str) -> list[dict[str, object]]:
    data = read_record(fit).data
    totals = pd.Series(np.zeros(len(data.persons)))
    for item in np.flatnonzero(np.isin(data.base_items, scored_items(form, anchors).items)):
        scores = pd.DataFrame(data.scores[:, data.item_of_column == item])
        totals += scores.where(scores >= 0).mean(axis=1)
    groups = np.zeros(len(totals), int) if data.groups is None else data.groups
    parts = ((label, totals[groups == code]) for code, label in enumerate(data.group_labels or ["all"]))
    return [
        {
            "form": form.name,
            "group": label,
            "n": len(part),
            "score_before": part.mean(),
            "score_before_se": part.sem(),
        }
        for label, part in parts
    ]
