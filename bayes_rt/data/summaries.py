"""What was read: counts, missing cells, the coding, and flagged items, steps and persons."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .names import counted, listing
from .tests.screening import item_rest

if TYPE_CHECKING:
    from .tests.responses import Responses
    from .trials.records import Trials


def _report(notes: tuple[str, ...], tables: dict[str, pd.DataFrame]) -> str:
    shown = [
        f"{title}\n{table.to_string(max_rows=50 if title == 'Items' else 12, float_format='{:.4g}'.format)}"
        for title, table in tables.items()
        if len(table)
    ]
    return "\n\n".join(["\n".join(notes), *shown])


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
        return _report(self.notes, tables)


@dataclass(frozen=True, eq=False, repr=False)
class TrialsSummary:
    """A description of `Trials`.

    Attributes
    ----------
    outcome
        One row: `n`, `mean`, `sd`, `min`, `median`, `max`, and `accuracy` if there is one.
    conditions
        The same for each level of each predictor that has at most 12.
    factors
        A row per grouping factor: `n_levels`, and the fewest and most trials in a level.
    notes
        Sentences on size, formulas, contrasts and trials left out.
    """

    outcome: pd.DataFrame
    conditions: pd.DataFrame
    factors: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        tables = {"Outcome": self.outcome, "Conditions": self.conditions, "Grouping factors": self.factors}
        return _report(self.notes, tables)


def describe_coding(data: "Responses") -> list[str]:
    """Say which of the user's codes became which scores."""
    scales: dict[tuple, list[str]] = {}
    for item, codes in zip(data.items, data.score_codes, strict=True):
        scales.setdefault(codes, []).append(item)
    lines = []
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


def summarise_responses(data: "Responses") -> ResponsesSummary:
    """Count and flag."""
    answered = data.scores >= 0
    counts = [
        np.bincount(data.scores[:, j] + 1, minlength=k + 1)[1:] for j, k in enumerate(data.n_categories)
    ]
    correlation, against = item_rest(data.scores)
    items = pd.DataFrame(
        {
            "n_categories": data.n_categories,
            "n_answered": answered.sum(axis=0),
            "n_missing": (~answered).sum(axis=0),
            "mean_score": [n @ np.arange(len(n)) / n.sum() if n.any() else np.nan for n in counts],
            "item_rest_corr": correlation,
        },
        index=pd.Index(data.items, name="item"),
    )
    if data.times is not None:
        times = pd.DataFrame(data.times, columns=items.index)
        items["median_time"] = [t.dropna().median() for _, t in times.items()]
        items["censored_share"] = (times >= data.time_limit).sum() / times.count()

    categories, item_flags, step_flags = [], [], []
    for j, (item, codes, n) in enumerate(zip(data.items, data.score_codes, counts, strict=True)):
        categories += [(item, k, code, n[k]) for k, code in enumerate(codes)]
        if not n.any():
            item_flags.append((item, "no answers; it rests on the prior"))
        elif n.max() == n.sum():
            same = ("all wrong", "all right")[n.argmax()] if len(n) == 2 else f"all {codes[n.argmax()]!r}"
            item_flags.append((item, f"no variation ({same}); it rests on the prior"))
        elif against[j]:
            item_flags.append((item, "runs against the rest; check its key, or use reverse="))
        elif correlation[j] < 0:
            item_flags.append((item, "correlates negatively with the rest, perhaps by chance"))
        for step in range(1, len(n)):
            if unused := [codes[k] for k in (step - 1, step) if n[k] == 0]:
                step_flags.append(
                    (item, step, f"nobody scored {listing(unused)}; the step rests on the prior")
                )

    blank = ~answered.any(axis=1)
    perfect = ((data.scores == (data.n_categories - 1).astype(np.int8)) | ~answered).all(axis=1)
    kinds = {"no answers": blank, "perfect score": perfect & ~blank}
    kinds["lowest possible score"] = (data.scores <= 0).all(axis=1) & ~blank
    flagged = [pd.DataFrame({"person": data.persons[rows], "flag": flag}) for flag, rows in kinds.items()]
    person_notes = [
        f"{counted(int(rows.sum()), 'person')}: {flag}." for flag, rows in kinds.items() if rows.any()
    ]
    return ResponsesSummary(
        items,
        pd.DataFrame(categories, columns=["item", "score", "code", "count"]),
        pd.DataFrame(item_flags, columns=["item", "flag"]),
        pd.DataFrame(step_flags, columns=["item", "step", "flag"]),
        pd.concat(flagged, ignore_index=True),
        (*data.alerts, *describe_size(data), *describe_coding(data), *person_notes, *data.notes),
    )


def describe_size(data: "Responses") -> list[str]:
    """Say how many persons, items, missing cells, censored times and groups there are."""

    def missing(mask: np.ndarray, codes: tuple) -> str:
        declared = f"; missing codes: {listing(codes)}" if codes else ""
        return f"{int(mask.sum()):,} missing ({mask.mean():.1%}{declared})"

    size = f"{counted(len(data.persons), 'person')} x {counted(len(data.items), 'item')}"
    lines = [f"{size}; scores: {missing(data.scores < 0, data.coding.missing_scores)}."]
    if data.times is not None:
        blank = np.isnan(data.times)
        censored = int((data.times >= data.time_limit).sum())
        limit = f"{censored:,} censored at {data.time_limit:g} ({censored / max((~blank).sum(), 1):.1%})"
        limit = "no time limit" if data.time_limit == math.inf else limit
        lines.append(f"Times in {data.time_unit}: {missing(blank, data.coding.missing_times)}, {limit}.")
    if data.groups is not None:
        sizes = np.bincount(data.groups, minlength=len(data.group_labels))
        shown = ", ".join(f"{label} ({n:,})" for label, n in zip(data.group_labels[:12], sizes, strict=False))
        lines.append(f"{counted(len(sizes), 'group')}, the first being the reference: {shown}.")
    return lines


def summarise_trials(trials: "Trials") -> TrialsSummary:
    """Describe the outcome, overall and by condition."""

    def describe(rows: np.ndarray | slice) -> dict[str, float]:
        y = pd.Series(trials.outcome[rows])
        row = {
            "n": len(y),
            "mean": y.mean(),
            "sd": y.std(),
            "min": y.min(),
            "median": y.median(),
            "max": y.max(),
        }
        return row if trials.correct is None else row | {"accuracy": trials.correct[rows].mean()}

    sizes = {
        group.factor: np.bincount(group.codes, minlength=len(group.levels))
        for predictor in trials.predictors.values()
        for group in predictor.groups
    }
    conditions = [
        {"predictor": name, "level": str(level)} | describe(rows)
        for name, column in trials.frame.items()
        if name not in sizes and column.nunique() <= 12
        for level, rows in column.groupby(column).indices.items()
    ]
    return TrialsSummary(
        pd.DataFrame([describe(slice(None))], index=[trials.outcome_name]),
        pd.DataFrame(conditions),
        pd.DataFrame(
            [(factor, len(n), n.min(), n.max()) for factor, n in sizes.items()],
            columns=["factor", "n_levels", "fewest_trials", "most_trials"],
        ),
        tuple(line.strip() for line in repr(trials).splitlines()),
    )
