"""From the user's score codes to categories 0, 1, 2, ..."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from ..columns import Code, as_code, as_codes, as_list, code_key, select
from ..names import counted, listing

type Categories = Sequence[Any] | Mapping[Any, Sequence[Any]] | None
type Scales = dict[str, tuple[Code, ...]]

_MAX_DISTINCT = 10_000
SCORE_ADVICE = (
    "List codes for no answer in missing_scores=, or declare all valid scores, in order, in categories=."
)


@dataclass(frozen=True)
class Cells:
    """Raw scores, as a (persons, items) array of positions in `values`, with -1 for blank."""

    positions: np.ndarray
    values: list[Code]

    def take(self, columns: Sequence[int]) -> "Cells":
        """Select items by position."""
        whole = len(columns) == self.positions.shape[1]
        return self if whole else Cells(self.positions[:, columns], self.values)

    def counts(self, missing: Iterable[Code]) -> list[dict[Code, int]]:
        """How often each item has each value that is not a missing code."""
        skipped = {code_key(code) for code in missing}
        tallies = (np.bincount(column + 1)[1:] for column in self.positions.T)
        return [
            {self.values[k]: int(n[k]) for k in np.flatnonzero(n) if code_key(self.values[k]) not in skipped}
            for n in tallies
        ]


def read_cells(columns: Sequence[pd.Series]) -> Cells:
    """Index the distinct values of score columns, a column at a time to keep memory low."""
    positions = np.empty((len(columns[0]), len(columns)), np.int16, order="F")
    seen: dict[Code, int] = {}
    values: list[Code] = []
    for j, column in enumerate(columns):
        codes, distinct = pd.factorize(column)
        if len(values) + len(distinct) > _MAX_DISTINCT:
            raise ValueError(f"Column {column.name!r} has {len(distinct):,} values: not scores.")
        lookup = np.full(len(distinct) + 1, -1, np.int16)
        for k, code in enumerate(map(as_code, distinct)):
            if code is not None:
                lookup[k] = seen.setdefault(code_key(code), len(values))
                if lookup[k] == len(values):
                    values.append(code)
        positions[:, j] = lookup[codes]
    return Cells(positions, values)


def encode(
    cells: Cells, items: Sequence[str], scales: Sequence[Sequence[Code]], missing: Iterable[Code]
) -> np.ndarray:
    """Turn raw scores into each item's categories. A value that is in no category stops."""
    keys = [code_key(value) for value in cells.values]
    skipped = dict.fromkeys(map(code_key, missing), -1)
    scores = np.empty(cells.positions.shape, np.int8)
    for j, scale in enumerate(scales):
        category = skipped | {code_key(code): k for k, code in enumerate(scale)}
        lookup = np.array([*(category.get(key, -2) for key in keys), -1], np.int8)
        scores[:, j] = lookup[cells.positions[:, j]]
    if scores.min() == -2:
        bad = np.flatnonzero((scores == -2).any(axis=0)).tolist()
        strays = {
            items[j]: Counter(cells.values[k] for k in cells.positions[scores[:, j] == -2, j]) for j in bad
        }
        raise ValueError(
            f"Scores outside the categories ({listing(scales[bad[0]], 21)} for {items[bad[0]]!r}): "
            f"{_describe(strays)}. {SCORE_ADVICE}"
        )
    return scores


def declared_scales(items: Sequence[str], categories: Categories, missing: Sequence[Code]) -> Scales:
    """The codes that `categories` gives to all items, or to some."""
    skipped = {code_key(code) for code in missing}
    if not isinstance(categories, Mapping):
        return {} if categories is None else dict.fromkeys(items, _declared(categories, skipped))
    return {
        item: _declared(codes, skipped)
        for name, codes in categories.items()
        for item in select(items, name, "categories", "item")
    }


def choose_scales(
    counts: dict[str, dict[Code, int]], declared: Scales, missing: Sequence[Code], ordered: Scales
) -> Scales:
    """Give each item its codes, lowest first: declared, those of an ordered Categorical, or inferred."""
    if not any(counts.values()):
        raise ValueError("There are no scores: every cell is blank or has a missing code.")
    skipped = {code_key(code) for code in missing}
    scales = {item: tuple(c for c in codes if code_key(c) not in skipped) for item, codes in ordered.items()}
    scales = {item: codes for item, codes in (scales | declared).items() if item in counts and len(codes) > 1}
    if rest := {item: tally for item, tally in counts.items() if item not in scales}:
        scales |= _infer(rest)
    limits.check_size("categories in an item", max(map(len, scales.values())), limits.MAX_CATEGORIES)
    return {item: scales[item] for item in counts}


def _declared(categories: object, skipped: set[Code]) -> tuple[Code, ...]:
    codes = as_codes(categories)
    keys = {code_key(code) for code in codes}
    if isinstance(categories, set | frozenset) or len(keys) < max(len(as_list(categories)), 2):
        raise ValueError(
            "categories= lists two or more distinct scores from lowest to highest, such as [0, 1, 2] or "
            f"['A', 'B', 'C'], not {categories!r}."
        )
    if both := [code for code in codes if code_key(code) in skipped]:
        raise ValueError(f"Both categories= and missing_scores= list {listing(both)}.")
    return codes


def _describe(counts: Mapping[str, Mapping[Any, int]], values: Iterable[Code] | None = None) -> str:
    """For each value, say how often it occurs and in which items."""
    found = dict.fromkeys(v for tally in counts.values() for v in tally) if values is None else values
    chosen, parts = list(found), []
    for value in chosen[:4]:
        items = {item: tally[value] for item, tally in counts.items() if value in tally}
        parts.append(f"{value!r} in {counted(sum(items.values()), 'cell')} of {listing(items, 3)}")
    return "; ".join(parts) + (f"; and {len(chosen) - 4} more values" if len(chosen) > 4 else "")


def _infer(counts: dict[str, dict[Any, int]]) -> Scales:
    """Read whole numbers from 0, or from 1 over the whole test, and stop at anything doubtful."""
    total: Counter[Any] = Counter()
    for tally in counts.values():
        total.update(tally)
    for fault, wrong in {
        "text": lambda value: isinstance(value, str),
        "not whole numbers": lambda value: isinstance(value, float),
        "negative": lambda value: value < 0,
    }.items():
        if values := [value for value in total if wrong(value)]:
            raise ValueError(f"Some scores are {fault}: {_describe(counts, values)}. {SCORE_ADVICE}")
    used = sorted(total) or [0]
    base = used[0]
    if base > 1 or used == [1]:
        raise ValueError(
            f"Cannot tell where the scale starts: the lowest score is {_describe(counts, [base])}. "
            f"{SCORE_ADVICE}"
        )
    if apart := [value for k, value in enumerate(used) if value != base + k]:
        raise ValueError(
            f"No score is {base + len(used) - len(apart)}, yet some are higher: {_describe(counts, apart)}. "
            f"{SCORE_ADVICE}"
        )
    answered = {item: tally for item, tally in counts.items() if tally}
    _check_gaps(answered)
    _check_stray_top(answered, used[-1])
    if base == 0:
        _check_stray_zeros(answered)
    tops = {item: max(*tally, base + 1) for item, tally in answered.items()}
    usual = max(Counter(tops.values()).items(), key=lambda pair: pair[1], default=(1, 0))[0]
    return {item: tuple(range(base, tops.get(item, usual) + 1)) for item in counts}


def _check_gaps(counts: dict[str, dict[int, int]]) -> None:
    gaps = {item: sorted(set(range(min(tally), max(tally))) - set(tally)) for item, tally in counts.items()}
    if gapped := [item for item, unused in gaps.items() if unused]:
        item = gapped[0]
        others = f" So it is with {listing(gapped[1:], 5)}." if gapped[1:] else ""
        above = _describe({item: counts[item]}, sorted(v for v in counts[item] if v > gaps[item][0]))
        raise ValueError(
            f"Nobody scored {listing(gaps[item])} on item {item!r}, which has lower scores and higher ones: "
            f"{above}.{others} {SCORE_ADVICE} A declared category that nobody used is kept."
        )


def _check_stray_top(counts: dict[str, dict[int, int]], top: int) -> None:
    """Stop at a rare code just above the scale that most items share, such as a 2 among 0 and 1."""
    having = [tally for tally in counts.values() if top in tally]
    one_below = sum(max(tally) == top - 1 for tally in counts.values())
    rare, below = (sum(tally.get(value, 0) for tally in having) for value in (top, top - 1))
    if 1 < top <= 11 and one_below >= 3 * len(having) and rare <= 2 * len(having) and 20 * rare <= below:
        raise ValueError(
            f"Most items end at {top - 1}, but there is a stray {_describe(counts, [top])}. {SCORE_ADVICE}"
        )


def _check_stray_zeros(counts: dict[str, dict[int, int]]) -> None:
    """Stop where zeros may be missing codes on a scale from 1, or where items start at different scores."""
    with_zero = {item: tally for item, tally in counts.items() if 0 in tally}
    reach = max((max(tally) for tally in with_zero.values()), default=0)
    if higher := [item for item, tally in counts.items() if max(tally) > max(reach, 1)]:
        raise ValueError(
            f"Some items have zeros ({_describe(counts, [0])}), but {listing(higher, 5)} have none and run "
            f"higher, so the test may mix scales from 0 and from 1. {SCORE_ADVICE}"
        )
    # Right-or-wrong items settle that the test starts at 0, and the ends of a long scale are rare anyway.
    if not 2 <= reach <= 10 or any(max(tally) == 1 for tally in with_zero.values()):
        return
    zeros, ones = (sum(tally.get(value, 0) for tally in counts.values()) for value in (0, 1))
    share = zeros / sum(sum(tally.values()) for tally in counts.values())
    in_few_items = 2 * len(with_zero) <= len(counts)
    if (
        (share < 0.01 and 5 * zeros < ones)
        or (share < 0.03 and 10 * zeros < ones and reach > 2)
        or (share < 0.05 and 2 * zeros < ones and in_few_items)
    ):
        raise ValueError(
            f"The scale seems to run from 1 to {reach}, but there are a few zeros: {_describe(counts, [0])}. "
            f"{SCORE_ADVICE}"
        )
