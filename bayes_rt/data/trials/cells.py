"""The cells of an experiment: the values of its predictors, crossed."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..columns import read_levels
from .records import Trials

# A numeric predictor with more values is a covariate, and otherwise a condition.
MOST_CONDITION_VALUES = 8
_COVARIATE_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def grouping_columns(data: Trials) -> list[str]:
    """The columns that only name persons, items or other levels of a grouping factor."""
    parts = {name for group in data.groups for name in (group.factor, *group.factor.split(":"))}
    predictors = {*data.contrasts, *data.coding.origins}
    return [
        str(name) for name in data.frame if str(name).replace("/", "_") in parts and name not in predictors
    ]


def predictor_columns(data: Trials) -> list[str]:
    grouping = grouping_columns(data)
    return [str(name) for name in data.frame if name not in grouping]


def is_numeric(data: Trials, name: str) -> bool:
    return name not in data.contrasts and name not in grouping_columns(data)


def is_covariate(data: Trials, name: str) -> bool:
    return is_numeric(data, name) and data.frame[name].nunique() > MOST_CONDITION_VALUES


def values_of(data: Trials, name: str) -> pd.Series:
    """A column's levels in order, or five values across the range of a covariate."""
    column = data.frame[name]
    if is_covariate(data, name):
        return pd.Series(np.quantile(column.unique(), _COVARIATE_QUANTILES), name=name)
    codes = column.to_numpy() if is_numeric(data, name) else read_levels(column, "predictor")[0]
    return column.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)


def cross(parts: Sequence[pd.DataFrame | pd.Series]) -> pd.DataFrame:
    """Every combination of the parts' rows. The last part changes fastest."""
    places = np.indices([len(part) for part in parts]).reshape(len(parts), math.prod(map(len, parts)))
    columns = [part.iloc[rows].reset_index(drop=True) for part, rows in zip(parts, places, strict=True)]
    return pd.concat([pd.DataFrame(index=range(places.shape[1])), *columns], axis=1)


def reference_rows(
    data: Trials, names: Sequence[str], most: int, stated: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """Rows over which to average these predictors: conditions crossed evenly, and covariates at their means.

    `stated` has other values for some. If all that makes more than `most` rows, each column still has its
    values equally often, in a random order.
    """

    def usual(name: str) -> pd.Series:
        return (
            pd.Series([data.frame[name].mean()], name=name)
            if is_covariate(data, name)
            else values_of(data, name)
        )

    parts = [stated[name] if name in stated else usual(name) for name in names]
    if math.prod(map(len, parts)) <= most:
        return cross(parts)
    rng, period = np.random.default_rng(0), math.lcm(*map(len, parts))
    count = most // period * period or max(most, *map(len, parts))
    return pd.concat(
        [part.iloc[rng.permutation(count) % len(part)].reset_index(drop=True) for part in parts], axis=1
    )


def _determined(data: Trials, keys: list[str], candidates: Sequence[str]) -> list[str]:
    """The columns that have one value wherever the keys do, such as a person's age."""
    if not keys or not candidates:
        return []
    counts = data.frame.groupby(keys, observed=True)[list(candidates)].nunique()
    return [name for name in candidates if counts[name].max() == 1]


def _occurring(data: Trials, keys: list[str], carried: list[str]) -> pd.DataFrame:
    """The combinations of the keys that have trials, in the order of their levels."""
    codes = [pd.Index(values_of(data, name)).get_indexer(pd.Index(data.frame[name])) for name in keys]
    first = np.unique(codes, axis=1, return_index=True)[1] if keys else [0]
    return data.frame[keys + carried].iloc[first].reset_index(drop=True)


def cells_of(data: Trials, names: Sequence[str], stated: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A row for each combination of some columns, with any other predictor that they determine.

    Conditions combine as they do in the trials, but each person or item gets all that vary within them.
    Covariates, and the columns with `stated` values, are crossed with the rest.
    """
    units = [name for name in names if name in grouping_columns(data)]
    free = [name for name in predictor_columns(data) if name not in stated]
    traits = _determined(data, units, free)
    conditions = [
        name for name in names if name in free and name not in traits and not is_covariate(data, name)
    ]
    nested = _determined(data, conditions, [name for name in free if name not in {*names, *traits}])
    rest = [name for name in names if name not in {*units, *traits, *conditions}]
    parts = [_occurring(data, units, traits), _occurring(data, conditions, nested)]
    return cross([*parts, *(stated[name] if name in stated else values_of(data, name) for name in rest)])


def difference_label(first: object, second: object) -> str:
    """Such as ``hard - easy`` or ``0.5 - (-0.5)``."""
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in (first, second)]
    return f"{texts[0]} - ({texts[1]})" if texts[1].startswith("-") else " - ".join(texts)
