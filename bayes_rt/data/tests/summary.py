"""What was read of a test: counts, missing cells, the coding, and flagged items, steps and persons."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..names import counted, listing
from ..records import tables_text
from .arrays import ResponseArrays
from .distractors import miskeyed
from .screening import item_rest, unrelated_items


@dataclass(frozen=True, eq=False, repr=False)
class ResponsesSummary:
    """A description of `Responses`.

    Attributes
    ----------
    items
        A row per item: `n_categories`, `n_answered`, `n_missing`, `mean_score` (from 0), `item_rest_corr`,
        and with times `median_time` and `censored_share`.
    categories
        A row per item and category: `item`, `score` (from 0), `code` (the user's) and `count`.
    flagged_items, flagged_steps, flagged_persons
        A row per flag, with `item`, `item` and `step`, or `person`, and the reason in `flag`.
    notes
        Sentences on size, coding, missing cells, censoring, groups and alerts.
    """

    items: pd.DataFrame
    categories: pd.DataFrame
    flagged_items: pd.DataFrame
    flagged_steps: pd.DataFrame
    flagged_persons: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        counts = self.categories["count"].astype(str).groupby(self.categories["item"]).agg(" ".join)
        tables = {
            "Items": self.items.drop(columns=["n_categories", "n_answered"]).assign(counts=counts),
            "Flagged items": self.flagged_items,
            "Flagged steps": self.flagged_steps,
            "Flagged persons": self.flagged_persons,
        }
        return tables_text(self.notes, tables)


def _item_codes(data: ResponseArrays) -> dict[str, tuple]:
    by_position = dict(zip(data.item_of_column.tolist(), data.score_codes, strict=True))
    return {data.base_items[j]: codes for j, codes in sorted(by_position.items())}


def describe_coding(data: ResponseArrays) -> list[str]:
    """Say which of the user's codes became which scores."""
    scales: dict[tuple, list[str]] = {}
    for item, codes in _item_codes(data).items():
        scales.setdefault(codes, []).append(item)
    lines = []
    if keyed := sum(map(bool, data.coding.key)):
        lines.append(
            f"The key scored {counted(keyed, 'item')}: of the options {listing(data.coding.options, 12)}, "
            "any but the keyed one is wrong. List a code for no answer in missing_scores= to leave it out."
        )
    for codes, items in list(scales.items())[:6]:
        where = "all items" if len(scales) == 1 else listing(items, 3)
        if codes == tuple(range(len(codes))):
            lines.append(f"Scores run from 0 to {codes[-1]} in {where}.")
        else:
            start = "Scores start at 1: codes" if codes == tuple(range(1, len(codes) + 1)) else "Codes"
            lines.append(f"{start} {listing(codes, 11)} are read as 0 to {len(codes) - 1} in {where}.")
    if len(scales) > 6:
        lines.append(f"summary().categories has the other {len(scales) - 6} codings.")
    if data.coding.reversed_items:
        lines.append(f"Reversed: {listing(data.coding.reversed_items, 30)}.")
    return lines


def summarise_responses(data: ResponseArrays) -> ResponsesSummary:
    """Count and flag."""
    scales = _item_codes(data)
    scores = data.scores if data.ratings is None else data.ratings.stacked(data.scores)
    answered = scores >= 0
    sizes = [len(codes) for codes in scales.values()]
    counts = [np.bincount(scores[:, j] + 1, minlength=k + 1)[1:] for j, k in enumerate(sizes)]
    correlation, against = item_rest(scores)
    weak = unrelated_items(correlation, counts) & ~against
    items = pd.DataFrame(
        {
            "n_categories": sizes,
            "n_answered": answered.sum(axis=0),
            "n_missing": (~answered).sum(axis=0),
            "mean_score": [n @ np.arange(len(n)) / n.sum() if n.any() else np.nan for n in counts],
            "item_rest_corr": correlation,
        },
        index=pd.Index(list(scales), name="item"),
    )
    if data.times is not None:
        times = pd.DataFrame(data.times, columns=items.index)
        items["median_time"] = [t.dropna().median() for _, t in times.items()]
        items["censored_share"] = (times >= data.time_limit).sum() / times.count()

    beaten = miskeyed(data.scores, data.options, data.items, data.coding)
    categories, item_flags, step_flags = [], [], []
    for j, (item, codes, n) in enumerate(zip(scales, scales.values(), counts, strict=True)):
        categories += [(item, k, code, n[k]) for k, code in enumerate(codes)]
        if not n.any():
            item_flags.append((item, "no answers; it rests on the prior"))
        elif n.max() == n.sum():
            same = ("all wrong", "all right")[n.argmax()] if len(n) == 2 else f"all {codes[n.argmax()]!r}"
            item_flags.append((item, f"no variation ({same}); it rests on the prior"))
        elif item in beaten:
            item_flags.append((item, f"{beaten[item]}; check its key"))
        elif against[j]:
            item_flags.append((item, "runs against the rest; check its key, or use reverse="))
        elif weak[j]:
            item_flags.append((item, f"unrelated to the rest (r = {correlation[j]:.2f}); check its key"))
        elif correlation[j] < 0:
            item_flags.append((item, "correlates negatively with the rest, perhaps by chance"))
        for step in range(1, len(n)):
            if unused := [codes[k] for k in (step - 1, step) if n[k] == 0]:
                step_flags.append(
                    (item, step, f"nobody scored {listing(unused)}; the step rests on the prior")
                )

    answered = data.scores >= 0
    blank = ~answered.any(axis=1)
    perfect = ((data.scores == (data.n_categories - 1).astype(np.int8)) | ~answered).all(axis=1)
    kinds = {"no answers": blank, "perfect score": perfect & ~blank}
    kinds["lowest possible score"] = (data.scores <= 0).all(axis=1) & ~blank
    flagged = [pd.DataFrame({"person": data.persons[rows], "flag": flag}) for flag, rows in kinds.items()]
    flag_notes = [
        f"{counted(int(rows.sum()), 'person')}: {flag}." for flag, rows in kinds.items() if rows.any()
    ]
    if weak.any():
        shown = listing(np.array(list(scales))[weak].tolist(), 12)
        flag_notes.insert(0, f"Unrelated to the rest of the test, and perhaps miskeyed: {shown}.")
    return ResponsesSummary(
        items,
        pd.DataFrame(categories, columns=["item", "score", "code", "count"]),
        pd.DataFrame(item_flags, columns=["item", "flag"]),
        pd.DataFrame(step_flags, columns=["item", "step", "flag"]),
        pd.concat(flagged, ignore_index=True),
        (*data.alerts, *describe_size(data), *describe_coding(data), *flag_notes, *data.notes),
    )


def describe_size(data: ResponseArrays) -> list[str]:
    """Say how many persons, items, missing cells, censored times and groups there are."""

    def missing(mask: np.ndarray, codes: tuple) -> str:
        declared = f"; missing codes: {listing(codes)}" if codes else ""
        return f"{int(mask.sum()):,} missing ({mask.mean():.1%}{declared})"

    size = f"{counted(len(data.persons), 'person')} x {counted(len(data.base_items), 'item')}"
    lines = [f"{size}; scores: {missing(data.scores < 0, data.coding.missing_scores)}."]
    if data.raters is not None:
        lines = [
            f"{size}; {int((data.scores >= 0).sum()):,} ratings by {counted(len(data.raters), 'rater')}."
        ]
    if data.times is not None:
        blank = np.isnan(data.times)
        censored = int((data.times >= data.time_limit).sum())
        limits = [f"{limit:g}" for limit in np.unique(data.time_limit) if np.isfinite(limit)]
        at = " or ".join(limits) if len(limits) < 5 else f"limits from {limits[0]} to {limits[-1]}"
        limit = f"{censored:,} censored at {at} ({censored / max((~blank).sum(), 1):.1%})"
        limit = limit if limits else "no time limit"
        lines.append(f"Times in {data.time_unit}: {missing(blank, data.coding.missing_times)}, {limit}.")
    if data.groups is not None:
        sizes = np.bincount(data.groups, minlength=len(data.group_labels))
        shown = ", ".join(f"{label} ({n:,})" for label, n in zip(data.group_labels[:12], sizes, strict=False))
        lines.append(f"{counted(len(sizes), 'group')}, the first being the reference: {shown}.")
    return lines
