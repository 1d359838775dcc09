"""How a text predictor becomes numbers, and whether a design matrix can be estimated."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from . import limits
from .columns import as_code, label_position, read_levels, read_numbers
from .names import counted, listing, unknown_name

SCHEMES = ("treatment", "sum")


@dataclass(frozen=True)
class Contrast:
    """The coding of a factor: `weights[level][column]`, a name suffix per column, and the coding in words."""

    levels: Sequence[str]
    weights: Sequence[Sequence[float]]
    suffixes: Sequence[str]
    description: str


def is_factor(column: pd.Series) -> bool:
    """Whether a predictor holds labels. Numbers with some text among them are neither, and stop."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind in "mM":
        raise ValueError(f"The predictor {column.name!r} holds dates or durations; convert it to numbers.")
    if column.infer_objects().dtype.kind in "biuf":
        return False
    counts = column.value_counts()
    words = [value for value in counts.index if isinstance(as_code(value), str)]
    if 2 * counts[words].sum() < counts.sum() and (not words or len(counts) - len(words) > 4):
        found = f"numbers and also text ({listing(words, 5)})" if words else "numbers stored as text"
        raise ValueError(
            f"The predictor {column.name!r} has {found}. Convert it to numbers, or if these are labels, "
            "make it a pandas Categorical or name it in contrasts=."
        )
    return True


def numeric_predictor(column: pd.Series) -> np.ndarray:
    """Return a predictor's numbers, which must all be finite."""
    values = read_numbers(column, "A numeric predictor takes numbers only.")
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"The predictor {column.name!r} is missing (NaN) or infinite in {counted(int(bad.sum()), 'row')} "
            f"({listing(column.index[bad], 5)}). Fill it in, or leave those rows out."
        )
    return values


def read_factor(column: pd.Series, choice: Any) -> tuple[np.ndarray, Contrast]:
    """Return each row's level, and the contrast that `choice` asks for.

    `choice` is None or "treatment" (the first level is the baseline), a baseline level, "sum", a number
    for each level, or a matrix with a row for each level.
    """
    codes, labels = read_levels(column, "predictor")
    levels, name = [str(label) for label in labels], column.name
    limits.check_size(f"levels in the predictor {name!r}", len(levels), limits.MAX_TERMS)
    if pd.api.types.is_list_like(choice):
        return codes, _stated_contrast(str(name), levels, choice)
    if len(levels) < 2:
        raise ValueError(f"The predictor {name!r} is constant: every row has {levels[0]!r}.")
    if choice is None or (choice in SCHEMES and choice not in levels):
        omitted = len(levels) - 1 if choice == "sum" else 0
    else:
        try:
            omitted = label_position(levels, choice, "level")
        except ValueError:
            raise unknown_name(f"contrast or baseline of {name}", str(choice), [*SCHEMES, *levels]) from None
    matrix = np.delete(np.eye(len(levels)), omitted, axis=1)
    kept = [level for level in levels if level != levels[omitted]]
    words = f"treatment contrasts: {listing(kept)} against the baseline {levels[omitted]!r}"
    if choice == "sum" and choice not in levels:
        matrix[omitted] = -1
        words = f"sum contrasts: +1 for {listing(kept)}, -1 for {levels[omitted]!r}"
    return codes, Contrast(levels, matrix.tolist(), [f"[{level}]" for level in kept], words)


def _stated_contrast(name: str, levels: list[str], choice: Any) -> Contrast:
    """From a DataFrame or a dict by level, a dict of named contrasts, or an array in the levels' order."""
    columns: Mapping[Any, Any]
    if isinstance(choice, pd.DataFrame) or (
        isinstance(choice, Mapping) and all(isinstance(value, Mapping) for value in choice.values())
    ):
        columns = dict(choice.items())
    else:
        rows = dict(choice.items()) if hasattr(choice, "items") else dict(zip(levels, choice, strict=False))
        if not hasattr(choice, "items") and len(choice) != len(levels):
            raise ValueError(
                f"The contrast matrix of {name!r} has {counted(len(choice), 'row')}. It needs one for each "
                f"level, in the order {listing(levels)}."
            )
        table = pd.DataFrame([np.ravel(row).tolist() for row in rows.values()], list(rows), dtype=object)
        columns = {"" if table.shape[1] == 1 else n + 1: table[n] for n in range(table.shape[1])}
    weights, words = [], []
    for label, stated in columns.items():
        given = {label_position(levels, level, f"level of {name}"): value for level, value in stated.items()}
        numbers = [given.get(k) for k in range(len(levels))]
        valid = [isinstance(value, Real) and np.isfinite(float(value)) for value in numbers]
        if lacking := [level for level, good in zip(levels, valid, strict=True) if not good]:
            raise ValueError(
                f"contrasts= needs a number for each level of {name!r}, and lacks {listing(lacking)}."
            )
        weights.append(numbers)
        pairs = ", ".join(f"{level} = {value:+g}" for level, value in zip(levels, numbers, strict=True))
        words.append(f"[{label}] {pairs}" if label != "" else pairs)
    if not weights:
        raise ValueError(f"contrasts= has no numbers for {name!r}.")
    suffixes = [f"[{label}]" if label != "" else "" for label in columns]
    return Contrast(levels, np.array(weights, float).T.tolist(), suffixes, "; ".join(words))


def contrast_from_words(column: pd.Series, description: str) -> Contrast:
    """The contrast that has this description."""
    levels = read_factor(column, None)[1].levels
    choice: Any = None
    if description.startswith("sum contrasts: "):
        choice = "sum"
    elif description.startswith("treatment contrasts: "):
        choice = next(level for level in levels if description.endswith(f"baseline {level!r}"))
    elif not description.startswith("one indicator"):
        choice = [float(number) for number in re.findall(r" = ([+-][\d.e+-]+)(?:, |$)", description)]
    return read_factor(column, choice)[1]


def term_names(names: Sequence[str]) -> tuple[str, ...]:
    """Make names fit for netCDF variables, which cannot hold a slash."""
    safe = pd.Index([name.replace("/", "_") for name in names])
    if safe.has_duplicates:
        raise ValueError(
            f"Two terms are both named {safe[safe.duplicated()][0]!r}; rename a column or a level."
        )
    return tuple(safe)


def check_rank(matrix: np.ndarray, names: Sequence[str]) -> None:
    """Stop at the first column that the earlier ones explain, since only its prior would inform it."""
    if not names:
        return
    norms = np.linalg.norm(matrix, axis=0)
    upper = np.linalg.qr(matrix / np.where(norms > 0, norms, 1), mode="r")
    for k, name in enumerate(names):
        if k < len(upper) and abs(upper[k, k]) > 1e-9:
            continue
        if np.ptp(matrix[:, k]) == 0:
            raise ValueError(f"The predictor {name!r} is constant, so its effect cannot be estimated.")
        partners = np.abs(np.linalg.solve(upper[:k, :k], upper[:k, k])) > 1e-7
        raise ValueError(
            f"The predictor {name!r} is collinear with {listing(np.array(names[:k])[partners])}, so their "
            "effects cannot be told apart. Leave one out."
        )
