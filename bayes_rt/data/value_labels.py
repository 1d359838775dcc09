"""The labels that SPSS and Stata files give to values, which `read_table` keeps in ``frame.attrs``."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

import pandas as pd

from .columns import Code, as_code
from .names import counted

_MEANS_MISSING = re.compile(
    r"\b(do(n.?t| not|es not|esn.?t) (know|apply)|can(.?t|not) (say|choose)|dk|n/?a|refus\w+|missing|omitted"
    r"|no (answer|response|opinion)|not (applicable|answered|asked|reached|administered|stated)|inapplicable"
    r"|skipped|invalid|prefer not|wei(ß|ss) nicht|keine angabe|ne sait pas|no sabe|no contesta)\b"
    r"|不知道|拒绝回答",
    re.IGNORECASE,
)


class ValueLabels(dict[str, dict[Code, str]]):
    """For each column, the label of each value."""

    def __deepcopy__(self, memo: object) -> Self:
        # pandas copies a frame's attrs each time that a column is taken.
        return self


def labels_of(frame: pd.DataFrame, name: str) -> dict[Code, str]:
    """A column's labels by value."""
    stored = frame.attrs.get("value_labels", {}).get(name, {})
    return {code: label for value, label in stored.items() if (code := as_code(value)) is not None}


def missing_labels(labels: Mapping[Code, str], values: Iterable[Code]) -> dict[Code, str]:
    """Those of `values` whose label, or whose own text, says that there is no answer."""
    texts = {value: labels.get(value, str(value)) for value in values}
    return {value: text for value, text in texts.items() if _MEANS_MISSING.search(text)}


def as_factor(column: pd.Series, labels: Mapping[Code, str]) -> pd.Series:
    """A Categorical of the labels, in the order of their values."""
    coded = column.astype("category")
    names = [labels.get(as_code(value), value) for value in coded.cat.categories]  # type: ignore[arg-type]
    return coded.cat.rename_categories(names) if len(set(names)) == len(names) else coded


def labelled(frame: pd.DataFrame, name: str) -> pd.Series:
    """A predictor's column: a factor if all its values have labels. A label that means missing stops."""
    column, labels = frame[name], labels_of(frame, name)
    if not labels or column.dtype.kind not in "iuf":
        return column
    values = column.dropna().unique().tolist()
    for value, label in missing_labels(labels, values).items():
        raise ValueError(
            f"{name!r} has {value:g}, labelled {label!r}, in {counted(int((column == value).sum()), 'row')}. "
            "Leave those rows out (drop= in read_table) or, to make it a level, name the column in factors=."
        )
    return as_factor(column, labels) if all(value in labels for value in values) else column
