"""mirt's slopes and intercepts, as ``coef(model, simplify=TRUE)$items`` gives them, in our columns."""

import re

import numpy as np
import pandas as pd

from ..names import listing

# What read_table, pandas and R call a first column without a header.
ROW_NAMES = ("v1", "unnamed: 0", "x", "", "...1")
_PARAMETER = r"a\d+|ak\d+|d\d*|g|u"
_ITEM_TYPES = {"graded": "grm"}


def is_from_mirt(table: pd.DataFrame) -> bool:
    headers = {str(name).strip().casefold() for name in table.columns}
    return "a1" in headers and "difficulty" not in headers


def from_mirt(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each item and step, from a row for each item.

    ::

        two categories:  logit = a1 theta + d, with the lower asymptote g
        graded:          logit P(Y >= k) = a1 theta + dk
        partial credit:  log P(Y = k) / P(Y = 0) = k a1 theta + dk - d0

    Without a column ``model``, an item is a partial credit item if it has ``d0`` or ``ak0``, as in mirt.
    """
    table = _named(table.dropna(how="all"))
    given = table.filter(regex=f"^({_PARAMETER})$")
    numbers = given.apply(pd.to_numeric, errors="coerce").astype(float)

    def refuse(wrong: pd.Series, fault: str) -> None:
        if wrong.any():
            raise ValueError(f"In the item table from mirt, {fault}. Items: {listing(table['item'][wrong])}.")

    def numbered(prefix: str, first: int) -> pd.DataFrame:
        last = max((int(name[len(prefix) :]) for name in numbers.filter(regex=rf"^{prefix}\d+$")), default=1)
        return numbers.reindex(columns=[f"{prefix}{k}" for k in range(first, last + 1)])

    refuse((given.notna() & ~np.isfinite(numbers)).any(axis=1), "a parameter is not a finite number")
    slope, weights, later = numbers["a1"], numbered("ak", 0), numbered("d", 1)
    single, origin, chance, ceiling = (
        values for _, values in numbers.reindex(columns=["d", "d0", "g", "u"]).items()
    )
    refuse(~(slope > 0), "'a1' must be positive; leave out or reverse an item whose slope is not")
    refuse(
        numbered("a", 2).fillna(0).ne(0).any(axis=1),
        "only one dimension can be read, but 'a2' or a later slope is not 0",
    )
    refuse(ceiling.fillna(1) != 1, "the upper asymptote 'u' must be 1")
    nominal = (weights - np.arange(weights.shape[1])).abs().gt(1e-6).any(axis=1)
    refuse(nominal, "'ak0', 'ak1', ... must be 0, 1, ...; a nominal model cannot be read")
    refuse(single.notna() == later.notna().any(axis=1), "an item needs either 'd' or 'd1', 'd2', ...")

    intercepts = later.assign(d1=later["d1"].fillna(single)).to_numpy()
    adjacent = origin.notna() | weights.notna().any(axis=1)
    models = _models(table, single.notna(), adjacent, chance > 0, bool((slope == 1).all()))
    steps = np.diff(intercepts, prepend=origin.fillna(0).to_numpy()[:, None])
    graded = models.eq("grm")
    rising = graded & (steps[:, 1:] >= 0).any(1)
    refuse(
        rising, "the intercepts of a graded item must fall. For partial credit add a column 'model' with gpcm"
    )
    rows, step = np.nonzero(~np.isnan(intercepts))
    logits = np.where(graded.to_numpy()[:, None], intercepts, steps)[rows, step]
    kept = table.drop(columns=given.columns).assign(model=models, discrimination=slope)
    kept = kept.assign(guessing=chance) if "g" in numbers else kept
    return kept.iloc[rows].assign(step=step + 1, difficulty=-logits / slope.to_numpy()[rows])


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """Headers in lower case, but for the scaling constant D, and R's row names as the column ``item``."""

    def header(name: object) -> str:
        text = str(name).strip()
        folded = {"itemtype": "model"}.get(text.casefold(), text.casefold())
        is_constant = text == "D" and any(re.fullmatch("d1?", str(other)) for other in table)
        is_read = re.fullmatch(f"{_PARAMETER}|item|model", folded) or folded in ROW_NAMES
        return folded if is_read and not is_constant else text

    table = table.rename(columns=header)
    if table.columns.has_duplicates:
        raise ValueError(
            f"The item table has several columns named {listing(table.columns[table.columns.duplicated()])}."
        )
    if "item" not in table and table.columns[0] in ROW_NAMES:
        table = table.rename(columns={table.columns[0]: "item"})
    elif "item" not in table:
        if table.index.name is None and pd.api.types.is_integer_dtype(table.index):
            raise ValueError("The item table from mirt has no column 'item', and no row names. Add one.")
        table = table.assign(item=table.index)
    return table.reset_index(drop=True)


def _models(
    table: pd.DataFrame, single: pd.Series, adjacent: pd.Series, guessed: pd.Series, rasch: bool
) -> pd.Series:
    if "model" in table:
        return (
            table["model"]
            .astype("str")
            .str.strip()
            .str.casefold()
            .replace(_ITEM_TYPES)
            .mask(lambda models: (models == "rasch") & ~single, "pcm")
        )
    names = ["3pl", "rasch" if rasch else "2pl", "pcm" if rasch else "gpcm"]
    return pd.Series(np.select([guessed, single, adjacent], names, "grm"))
