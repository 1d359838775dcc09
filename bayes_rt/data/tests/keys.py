"""An answer key turns the options that persons chose into right and wrong."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..columns import Code, as_codes, as_list, code_key, natural_key, select, shape_of
from ..names import counted, listing
from .coding import Coding
from .scores import Cells, Scales, encode

type Key = str | Sequence[object] | Mapping[str, object] | None
type RightOptions = tuple[tuple[Code, ...], ...]


def read_key(key: Key, items: Sequence[str], has_one_order: bool) -> RightOptions:
    """Give each item its right options. An item that a mapping leaves out has none, and holds scores."""
    if key is None:
        return ()
    if isinstance(key, pd.Series):
        key = key.tolist() if isinstance(key.index, pd.RangeIndex) else key.to_dict()
    if isinstance(key, Mapping):
        given = {item: right for name, right in key.items() for item in select(items, name, "key", "item")}
    else:
        if isinstance(key, str):
            words = re.findall(r"[^\s,;]+", key)
            key = words if len(words) == len(items) else list("".join(words))
        if len(key) != len(items):
            raise ValueError(
                f"key= has {counted(len(key), 'answer')} for {counted(len(items), 'item')} "
                f"({listing(items, 4)}). Give one for each, or a dict by item."
            )
        if not has_one_order:
            raise ValueError(
                f"The items come in different orders, or not in that of their numbers ({listing(items, 4)}), "
                "so a list in key= could be matched to them in several ways. Give key= as a dict by item."
            )
        given = dict(zip(items, as_list(key), strict=True))
    if blank := [item for item, options in given.items() if not as_codes(options)]:
        raise ValueError(f"key= has no answer for {listing(blank)}.")
    return tuple(as_codes(given.get(item)) for item in items)


def is_in_sequence(items: Sequence[str]) -> bool:
    """Whether items that differ only in their numbers, such as Q2 and Q10, come in the order of those."""
    return len(set(map(shape_of, items))) > 1 or list(items) == sorted(items, key=natural_key)


def option_labels(
    cells: Cells, items: Sequence[str], key: RightOptions, declared: Scales, missing: Sequence[Code]
) -> tuple[Code, ...]:
    """The options of the keyed items, sorted. A key that is none of them stops."""
    options: dict[Code, Code] = {}
    for j, (item, counts) in enumerate(zip(items, cells.counts(missing), strict=True)):
        if key[j]:
            if item in declared:
                encode(cells.take([j]), [item], [declared[item]], missing)
            options |= {code_key(code): code for code in (*counts, *declared.get(item, ()))}
    labels = tuple(sorted(options.values(), key=lambda code: (isinstance(code, str), code_key(code))))
    strays = {
        item: code
        for item, right in zip(items, key, strict=True)
        for code in right
        if code_key(code) not in options
    }
    if strays:
        raise ValueError(
            f"key= has {listing(dict.fromkeys(strays.values()))} for {listing(strays, 5)}, but the options "
            f"are {listing(labels, 12)}. Correct key=, or declare an option that nobody chose in categories=."
        )
    return labels


def code_answers(cells: Cells, items: Sequence[str], coding: Coding) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the scores and, with a key, the options chosen. `coding` has the codes and keys of `items`."""
    missing = coding.missing_scores
    if not any(coding.key):
        return encode(cells, items, coding.codes, missing), None
    position = {code_key(code): k for k, code in enumerate(coding.options)}
    position |= dict.fromkeys(map(code_key, missing), -1)
    lookup = np.array([*(position.get(code_key(value), -2) for value in cells.values), -1], np.int16)
    options = np.full(cells.positions.shape, -1, np.int16)
    scores = np.empty(options.shape, np.int8)
    for j, (item, right) in enumerate(zip(items, coding.key, strict=True)):
        if not right:
            scores[:, [j]] = encode(cells.take([j]), [item], [coding.codes[j]], missing)
            continue
        chosen = options[:, j] = lookup[cells.positions[:, j]]
        if (chosen == -2).any():
            strays = [cells.values[k] for k in np.unique(cells.positions[chosen == -2, j])]
            raise ValueError(
                f"Item {item!r} has {listing(strays)}, but its options are {listing(coding.options, 12)}. "
                "Leave such cells blank, or give the options that were chosen."
            )
        scores[:, j] = np.where(chosen < 0, -1, np.isin(chosen, [position[code_key(c)] for c in right]))
    return scores, options
