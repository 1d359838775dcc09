"""The cells of an experiment and their differences, for each outcome and statistic."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
import xarray as xr

from ...data import Trials
from ...data.trials.cells import grouping_columns
from ...measurement.trials.conditions import (
    MissingCellsError,
    condition_means,
    contrast,
    default_columns,
    quantities_of,
)
from .frames import Tables

_MOST_CELLS, _MOST_LEVELS, _MOST_PERSONS, _MOST_CONDITIONS = 64, 8, 1000, 5
_FIGURES = ["mean", "sd", "lower", "upper"]


def _long(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    """Under fixed column names, so that tables of different predictors stack."""
    about = {key: table.attrs[key] for key in ("outcome", "statistic", "unit")}
    return pd.DataFrame(about | labels, table.index).join(table[_FIGURES])


def _joined(table: pd.DataFrame, names: list[str], pattern: str, separator: str) -> list[str]:
    return [
        separator.join(pattern.format(name=name, value=value) for name, value in zip(names, row, strict=True))
        for row in table[names].itertuples(False, None)
    ]


def _parts(fit: xr.DataTree, data: Trials, **options: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    sizes = {name: data.frame[name].nunique() for name in default_columns(data) if name not in _FIGURES}
    names = [name for name, size in sizes.items() if size <= _MOST_CELLS]
    together = math.prod(sizes[name] for name in names) <= _MOST_CELLS
    for by in [names] if together else [[name] for name in names]:
        cells = condition_means(fit, by, **options)
        yield (
            "condition_means",
            _long(cells, condition=_joined(cells, by, "{name} = {value}", ", ") if by else "all"),
        )
    few = [name for name in names if sizes[name] <= _MOST_LEVELS][:_MOST_CONDITIONS]
    for between in [*([name] for name in few), *map(list, itertools.combinations(few, 2))]:
        # Two conditions that are nested have no interaction, and one between persons no effect within them.
        with contextlib.suppress(MissingCellsError):
            found = contrast(fit, between, **options)
            labels = _joined(found, between, "({value})" if between[1:] else "{value}", " x ")
            yield "contrasts", _long(found, effect=" x ".join(between), difference=labels)
    for group, name in itertools.product(data.groups, few):
        has_slope = any("Intercept" not in term and name in term for term in group.terms)
        if (
            has_slope
            and sizes[name] == 2
            and len(group.levels) <= _MOST_PERSONS
            and group.factor in grouping_columns(data)
        ):
            with contextlib.suppress(MissingCellsError):
                found = contrast(fit, name, group.factor, max_draws=1000, **options)
                levels = found[group.factor].astype(str)
                yield (
                    "contrasts_by_level",
                    _long(found, factor=group.factor, level=levels, effect=name, difference=found[name]),
                )


def condition_tables(fit: xr.DataTree, data: Trials, prob: float, seed: int) -> Tables:
    parts: dict[str, list[pd.DataFrame]] = {}
    for quantity in quantities_of(fit):
        options = {
            "outcome": quantity.outcome,
            "statistic": quantity.statistic,
            "prob": prob,
            "random_seed": seed,
        }
        for name, table in _parts(fit, data, **options):
            parts.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
