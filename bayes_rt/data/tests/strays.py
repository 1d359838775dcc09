"""Columns and codes among the scores that are no scores: totals, and codes just past the scale."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..columns import Code, code_key
from ..names import counted, listing
from ..value_labels import missing_labels
from .scores import SCORE_ADVICE, Cells
from .screening import item_rest

_SAMPLED_CELLS = 300_000
# Totals of some of the items are sought by regression, up to this many items.
_MOST_REGRESSORS = 300


def check_labels(counts: Mapping[str, Mapping[Code, int]], labels: Mapping[str, Mapping[Code, str]]) -> None:
    """Stop at a score whose label means that there is no answer. `labels` has the items to check."""
    found = {item: missing_labels(labels[item], counts[item]) for item in counts if item in labels}
    for value, label in next(filter(None, found.values()), {}).items():
        items = [item for item in found if value in found[item]]
        raise ValueError(
            f"The score {value!r}, labelled {label!r}, is in "
            f"{counted(sum(counts[item][value] for item in items), 'cell')} of {listing(items, 3)}. "
            f"{SCORE_ADVICE}"
        )


def check_totals(
    cells: Cells, items: Sequence[str], missing: Sequence[Code], undeclared: Collection[str]
) -> None:
    """Stop at a column that is a sum or a mean of others."""
    skipped = set(map(code_key, missing))
    numbers = [np.nan if isinstance(v, str) or v in skipped else v for v in cells.values]
    values = np.array([*numbers, np.nan])[cells.positions[:: max(len(cells.positions) // 2000, 1)]]
    values[np.isinf(values)] = np.nan
    spread = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
    usual = np.quantile(spread[spread > 0], 0.5, method="lower") if spread.any() else np.inf
    suspects = ((spread >= 1.5 * usual) | (values % 1 > 0).any(axis=0)) & np.isin(items, list(undeclared))
    parts = values[:, ~suspects]
    if parts.shape[1] < 2:
        return
    if totals := [items[j] for j in np.flatnonzero(suspects).tolist() if _is_total(values[:, j], parts)]:
        raise ValueError(
            f"{listing(totals)} is a sum or mean of other score columns, and so no item. Leave it out of "
            "scores=, by a narrower glob or a list."
        )


def _is_total(column: np.ndarray, parts: np.ndarray) -> bool:
    parts, column = parts[~np.isnan(column)], column[~np.isnan(column)]
    filled = np.nan_to_num(parts)
    if len(column) < 10 or np.ptp(column) == 0:
        return False
    if np.mean(filled.sum(axis=1) == column) > 0.95:
        return True
    complete = ~np.isnan(parts).any(axis=1)
    for rows in (complete, slice(None))[: 1 + (not complete.all())]:
        design = np.column_stack([filled[rows], np.ones(len(column))[rows]])
        # A few rare scores, or a few patterns of answers, can be fitted exactly by chance.
        varied = len(design) - np.unique(column[rows], return_counts=True)[1].max(initial=0) >= 20
        if varied and parts.shape[1] <= _MOST_REGRESSORS and len(design) >= parts.shape[1] + 20:
            weights = np.linalg.lstsq(design, column[rows])[0]
            if np.abs(design @ weights - column[rows]).max() < 0.011:
                return True
    return False


def check_end_categories(
    scores: np.ndarray, items: Sequence[str], scales: Mapping[str, Sequence[Code]]
) -> None:
    """Stop at end categories whose takers are like anybody, and not the highest or the lowest on other items.

    `scales` has the items whose categories were inferred, and `scores` run in the direction of their codes.
    """
    tops = np.array([len(scales.get(item, ())) - 1 for item in items])
    if tops.max() < 2 or len(items) < 2:
        return
    sampled = np.arange(0, len(scores), -(-scores.size // _SAMPLED_CELLS))
    signs = np.sign(np.nan_to_num(item_rest(scores[sampled])[0]))
    for top in np.unique(tops[tops >= 2]).tolist():
        alike = tops == top
        codes = scales[items[alike.argmax()]]
        tallies = [np.bincount(scores[:, j] + 1, minlength=top + 2)[1:] for j in np.flatnonzero(alike)]
        counts = np.sum(tallies, axis=0)
        ends = [(cut, 1) for cut in range(top - 1, max(top - 4, 0), -1)]
        for cut, side in ends + [(1, -1)] * (codes[0] == 0 and top >= 3):
            beyond = alike & (scores > cut if side > 0 else scores == 0)
            if not (n_beyond := int(beyond.sum())):
                continue
            # Counts that hold up to one category and then all but vanish need less evidence.
            drop = counts[cut] / n_beyond if cut >= 2 and 2 * counts[cut] >= counts[cut - 1] else 0
            rows = np.union1d(sampled, np.flatnonzero(beyond.any(axis=1))[:200])
            if _are_codes(scores[rows], signs, beyond[rows], alike, cut, side, drop):
                strays = codes[cut + 1 :] if side > 0 else codes[:cut]
                where = [item for item, has in zip(items, beyond.any(axis=0), strict=True) if has]
                raise ValueError(
                    f"The scale seems to {'end' if side > 0 else 'start'} at {codes[cut]}: those who have "
                    f"{listing(strays)} ({n_beyond / counts.sum():.2%} of the scores, "
                    f"in {listing(where, 3)}) do not score {'high' if side > 0 else 'low'} on the other "
                    f"items. {SCORE_ADVICE}"
                )


def _are_codes(
    scores: np.ndarray,
    signs: np.ndarray,
    beyond: np.ndarray,
    alike: np.ndarray,
    cut: int,
    side: int,
    drop: float,
) -> bool:
    """Compare the cells `beyond` the category `cut` with those in it, by their persons' other scores."""
    trusted = (scores >= 0) & ~beyond
    n = np.maximum(trusted.sum(axis=0), 1)
    z = np.where(trusted, scores - (scores * trusted).sum(axis=0) / n, 0)
    z *= signs / np.sqrt(np.maximum((z * z).sum(axis=0) / n, 1e-9))
    others = (trusted.sum(axis=1, keepdims=True) - trusted)[:, alike]
    rest = side * signs[alike] * (z.sum(axis=1, keepdims=True) - z)[:, alike] / np.maximum(others, 1)
    outer, inner = rest[beyond[:, alike] & (others > 0)], rest[(scores[:, alike] == cut) & (others > 0)]
    if not len(outer) or len(inner) < 20 or not (sd := inner.std()):
        return False
    fall = inner.mean() - outer.mean()
    evidence = fall / (sd * np.sqrt(1 / len(outer) + 1 / len(inner)))
    has_trend = inner.mean() > max(0.2, 4 / np.sqrt(len(inner))) * sd
    needed = -0.5 if drop >= 100 else 0.5 if drop >= 50 else 1.5 if drop >= 15 else 3.5
    return bool(has_trend and evidence > needed and (drop >= 15 or fall > inner.mean() / 2))
