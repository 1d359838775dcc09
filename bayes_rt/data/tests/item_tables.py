"""The plain item table, by which item parameters from elsewhere come in."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..columns import label_text, matching
from ..files.tables import read_table
from ..limits import MAX_CATEGORIES, check_size
from ..names import check_choice, listing, unknown_name
from ..records import freeze
from .mirt_tables import ROW_NAMES, from_mirt, is_from_mirt

# "drm" is plink's name for any dichotomous item.
DICHOTOMOUS_MODELS = ("rasch", "2pl", "3pl", "drm")
MODELS = (*DICHOTOMOUS_MODELS, "pcm", "rsm", "gpcm", "grm")
# These have no slope of their own, so the unit of their scale is not arbitrary.
RASCH_FAMILY = ("rasch", "pcm", "rsm")
_COLUMNS = ("item", "step", "model", "discrimination", "difficulty", "guessing", "D")
_COUNTS = ("count", "n_answered")
TIME_COLUMNS = (
    *("time_intensity", "time_sd", "speed_loading", "time_shift", "time_sd_ratio", "time_skew", "time_tail"),
    *("general_score_loading", "general_time_loading"),
)
_POPULATION = re.compile(r"(ability_mean|ability_sd)(\[.*\])?", re.IGNORECASE | re.DOTALL)


class Population(NamedTuple):
    """The normal distribution of ability in which items were calibrated."""

    mean: float
    sd: float


@dataclass(frozen=True, eq=False)
class ItemTable:
    """Known item parameters, checked and in the logistic metric (D = 1)."""

    items: tuple[str, ...]
    models: tuple[str, ...]
    n_categories: np.ndarray
    graded: np.ndarray  # per item: whether its logits are cumulative
    discrimination: np.ndarray  # per item, with D multiplied in
    difficulty: np.ndarray  # per step, item after item
    guessing: np.ndarray  # per item
    # By header, each item's value or NaN: ability_mean, ability_sd, and ability_mean[GROUP] and so on.
    population_columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    scales: tuple[str, ...] = ()  # per item, if the table names them
    # By item, the persons with each score in the calibration, if `item_table` wrote them.
    counts: Mapping[str, np.ndarray] = field(default_factory=dict)

    # By name, those of TIME_COLUMNS that the table has, per step, and the unit of the times, if it is stated.
    timing: Mapping[str, np.ndarray] = field(default_factory=dict)
    time_units: tuple[str, ...] = ()  # per item

    def __post_init__(self) -> None:
        freeze(
            self, n_categories=np.int64, graded=bool, discrimination=float, difficulty=float, guessing=float
        )

    def select(self, items: Iterable[str]) -> "ItemTable":
        """The named items, in the order given."""
        kept, steps = locate_items(items, self.items, self.n_categories)
        return ItemTable(
            tuple(self.items[j] for j in kept),
            tuple(self.models[j] for j in kept),
            self.n_categories[kept],
            self.graded[kept],
            self.discrimination[kept],
            self.difficulty[steps],
            self.guessing[kept],
            {name: values[kept] for name, values in self.population_columns.items()},
            tuple(self.scales[j] for j in kept) if self.scales else (),
            self.counts,
            timing={name: values[steps] for name, values in self.timing.items()},
            time_units=tuple(self.time_units[j] for j in kept) if self.time_units else (),
        )

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that have a population of their own."""
        labels = (name.partition("[")[2][:-1] for name in self.population_columns if "[" in name)
        return tuple(dict.fromkeys(labels))

    def population(self, group: str | None = None) -> Population:
        """That of a group, or of all persons if the table has none for it; N(0, 1) if it states neither.

        Tables of several calibrations may be stacked, so the items need to agree only when this is asked.
        """

        def stated(name: str, default: float) -> float:
            column = self.population_columns.get(name, np.empty(0))
            values = np.unique(column[~np.isnan(column)])
            if len(values) and not np.allclose(values, values[0]):
                raise ValueError(
                    f"The item table's {name!r} differs between items ({listing(values.round(3))}), so they "
                    "come from several calibrations or scales. If they are on one scale, set that column "
                    "to one value, or pass ability_mean= and ability_sd=."
                )
            return float(values[0]) if len(values) else default

        mean, sd = stated("ability_mean", 0.0), stated("ability_sd", 1.0)
        if group is None:
            return Population(mean, sd)
        return Population(stated(f"ability_mean[{group}]", mean), stated(f"ability_sd[{group}]", sd))


def locate_items(
    names: Iterable[object], items: tuple[str, ...], n_categories: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of named items among `items`, and of their steps among all steps."""
    wanted = [str(name) for name in names]
    kept = pd.Index(items).get_indexer(pd.Index(wanted, dtype=str))
    if (kept < 0).any():
        raise unknown_name("item", wanted[kept.argmin()], items)
    sizes = n_categories[kept] - 1
    moved = np.cumsum(n_categories - 1)[kept] - np.cumsum(sizes)
    return kept, np.arange(sizes.sum()) + np.repeat(moved, sizes)


def read_item_table(table: pd.DataFrame | str | os.PathLike[str]) -> ItemTable:
    """Check a table of item parameters and convert it to the logistic metric.

    The logit of a step is ``D * discrimination * (ability - difficulty)``.

    Parameters
    ----------
    table : DataFrame or path
        One row per item and step, in any order, with headers in any letter case. Other columns, such as
        SDs and thresholds, are not read.

        - ``item``: the name.
        - ``step``: 1, 2, ...; optional if every item has one step.
        - ``model``: rasch, 2pl, 3pl, drm, pcm, rsm, gpcm or grm.
        - ``discrimination``: positive; 1 if left out for a rasch, pcm or rsm item.
        - ``difficulty``: the step's own, not its distance from an item location.
        - ``guessing``: the lower asymptote of a two-category item; needed for a 3pl item, otherwise 0.
        - ``D``: the scaling constant, 1 by default and 1.7 in the normal metric.
        - ``ability_mean``, ``ability_sd``: the population of the calibration, N(0, 1) by default, and
          ``ability_mean[GROUP]`` and ``ability_sd[GROUP]`` for its groups.
        - ``time_intensity``, ``time_sd``, ``time_unit`` and so on, as `item_table` writes them for `hm`.
        - ``scale``: what the item measures, in a test of several scales.
        - ``count``, ``n_answered``: as `item_table` writes them. `link` sees by them what rests on the prior.

        Or mirt's ``coef(model, simplify=TRUE)$items``, with ``a1`` and ``d``, ``g``, ``d1``, ``d2``, ...

    Examples
    --------
    >>> rows = {"item": ["q", "q"], "step": [2, 1], "model": "GRM", "difficulty": [1.0, -1.0]}
    >>> table = read_item_table(pd.DataFrame(rows).assign(discrimination=2, D=1.7))
    >>> table.discrimination.tolist(), table.difficulty.tolist()
    ([3.4], [-1.0, 1.0])
    """
    if isinstance(table, str | os.PathLike):
        table = _read_file(table)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"An item table is a DataFrame or the path of a file, not {type(table).__name__}.")
    rows = _in_step_order(_typed(_known_columns(from_mirt(table) if is_from_mirt(table) else table)))
    _check_parameters(rows)
    first, by_item = rows.drop_duplicates("item"), rows.groupby("item", sort=False)
    return ItemTable(
        tuple(first["item"]),
        tuple(first["model"]),
        by_item.size().to_numpy() + 1,
        (first["model"] == "grm").to_numpy(),
        (first["discrimination"] * first["D"]).to_numpy(),
        rows["difficulty"].to_numpy(),
        first["guessing"].to_numpy(),
        {name: by_item[name].first().to_numpy() for name in rows if _POPULATION.fullmatch(name)},
        tuple(by_item["scale"].first().fillna("")) if "scale" in rows else (),
        _counts(rows),
        timing={name: rows[name].to_numpy(float) for name in TIME_COLUMNS if name in rows},
        time_units=tuple(first["time_unit"].fillna("")) if "time_unit" in rows else (),
    )


def _counts(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    if not set(_COUNTS) <= set(rows):
        return {}
    numbers = rows[list(_COUNTS)].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    counts = {}
    for item, places in rows.groupby("item").indices.items():
        above, total = numbers[places].T
        counts[str(item)] = np.append(total[0] - above.sum(), above)
    return {item: values for item, values in counts.items() if (values >= 0).all()}


def _read_file(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read an item table whose names stay as written, also those like 2.10 or NA."""
    table = read_table(path)
    row_names = [name for name in table.columns[:1] if name.casefold() in ROW_NAMES]
    for name in matching(table.columns, "item") or row_names:
        if table[name].dtype != "str" or table[name].hasnans:
            table[name] = read_table(path, text=name, missing=())[name].where(table.notna().any(axis=1))
    return table


def _known_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are read, under their own names and without blank rows."""
    headers = [str(name).strip().casefold() for name in table.columns]
    table = table.reset_index(drop="item" in headers or table.index.names == [None])
    given = [str(name).strip() for name in table.columns]
    others = [name for name in given if name.casefold() not in map(str.casefold, _COLUMNS)]
    columns = {}
    for name in _COLUMNS:
        found = [place for place, header in enumerate(given) if header.casefold() == name.casefold()]
        if len(found) > 1:
            raise ValueError(f"The item table has {len(found)} columns named {name!r}. Keep one.")
        if found:
            columns[name] = table.iloc[:, found[0]]
            continue
        # To pass over a misspelt optional column would change every curve in silence.
        near = [other for other in others if difflib.get_close_matches(other.casefold(), [name], cutoff=0.75)]
        near += [other for other in others if name == "guessing" and other.casefold() in ("c", "g")]
        if near or name in ("item", "model", "difficulty"):
            hint = f" Rename {near[0]!r} if that is it, or drop it." if near else ""
            raise ValueError(
                f"The item table has no column {name!r}.{hint} Its columns: {listing(given, 20)}."
            )
    for place, header in enumerate(given):
        if found_population := _POPULATION.fullmatch(header):
            columns[found_population[1].casefold() + (found_population[2] or "")] = table.iloc[:, place]
        elif header.casefold() in ("scale", "time_unit"):
            columns[header.casefold()] = table.iloc[:, place].astype("str")
        elif header.casefold() in (*_COUNTS, *TIME_COLUMNS):
            columns[header.casefold()] = table.iloc[:, place]
    rows = pd.DataFrame(columns).dropna(how="all")
    if rows.empty:
        raise ValueError("The item table has no rows.")
    if "d" in given and not pd.to_numeric(rows["D"], errors="coerce").between(1, 2).all():
        raise ValueError(
            "The item table's column 'd' would be read as the scaling constant D, but its values are not "
            "like 1 or 1.7. If it holds intercepts, drop it."
        )
    return rows


def _refuse(rows: pd.DataFrame, wrong: pd.Series, fault: str, column: str | None = None) -> None:
    """Stop if any row is wrong, naming the items and their values."""
    if wrong.any():
        bad = rows[wrong].drop_duplicates("item")
        values = "" if column is None else f" ({column}: {listing(bad[column])})"
        raise ValueError(f"In the item table, {fault}. Items: {listing(bad['item'])}{values}.")


def _typed(rows: pd.DataFrame) -> pd.DataFrame:
    """Names as text and parameters as finite numbers, with the defaults filled in."""
    if rows["item"].isna().any():
        raise ValueError(f"In the item table, 'item' is blank in {rows['item'].isna().sum()} of the rows.")
    rows = rows.assign(item=label_text(rows["item"]).str.strip())
    _refuse(rows, rows["model"].isna(), f"'model' is blank; give one of {listing(MODELS)}")
    rows["model"] = rows["model"].astype(str).str.strip().str.casefold()
    for model in rows["model"].unique():
        check_choice("item model", model, MODELS)
    defaults: dict[str, np.ndarray | float] = {
        "step": np.where(rows["item"].duplicated(keep=False), np.nan, 1),
        "discrimination": np.where(rows["model"].isin(RASCH_FAMILY), 1, np.nan),
        "difficulty": np.nan,
        "guessing": np.where(rows["model"] == "3pl", np.nan, 0),
        "D": np.nan if "D" in rows else 1,
    }
    optional = [name for name in rows if _POPULATION.fullmatch(name) or name in TIME_COLUMNS]
    for name, default in (defaults | dict.fromkeys(optional, np.nan)).items():
        given = rows[name] if name in rows else pd.Series(np.nan, rows.index)
        numbers = pd.to_numeric(given, errors="coerce").astype(float)
        _refuse(rows, given.notna() & ~np.isfinite(numbers), f"{name!r} must be a finite number", name)
        rows[name] = np.where(given.isna(), default, numbers)
        need = ", and an item with several rows needs it" if name == "step" else ""
        _refuse(rows, rows[name].isna() & (name not in optional), f"{name!r} is missing{need}")
    return rows


def _in_step_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Items in order of first appearance, each with its steps 1, 2, ..."""
    _refuse(rows, rows.duplicated(["item", "step"]), "two rows have the same item and step", "step")
    rows = rows.iloc[np.lexsort((rows["step"], pd.factorize(rows["item"])[0]))]
    expected = rows.groupby("item").cumcount() + 1
    _refuse(rows, rows["step"] != expected, "the steps must run 1, 2, ... without a gap", "step")
    check_size("categories in an item", int(expected.max()) + 1, MAX_CATEGORIES)
    return rows


def _check_parameters(rows: pd.DataFrame) -> None:
    by_item, later = rows.groupby("item"), rows["step"] > 1
    for name in ("model", "discrimination", "D"):
        _refuse(rows, rows[name] != by_item[name].transform("first"), f"{name!r} differs within an item")
    slopes = "'discrimination' must be positive; leave out or reverse an item whose slope is not"
    _refuse(rows, rows["discrimination"] <= 0, slopes, "discrimination")
    _refuse(rows, rows["D"] <= 0, "'D' must be positive, usually 1 or 1.7", "D")
    for name in rows.filter(regex="^ability_sd"):
        _refuse(rows, rows[name] <= 0, f"{name!r} must be positive", name)
    chance = rows["guessing"]
    _refuse(rows, (chance < 0) | (chance >= 1), "'guessing' must be at least 0 and below 1", "guessing")
    several = by_item["step"].transform("max") > 1
    _refuse(rows, several & (chance > 0), "only an item with one step can have 'guessing'", "guessing")
    dichotomous = rows["model"].isin(DICHOTOMOUS_MODELS)
    _refuse(rows, later & dichotomous, "an item with several steps needs pcm, rsm, gpcm or grm", "model")
    unordered = (rows["model"] == "grm") & (by_item["difficulty"].diff() <= 0)
    _refuse(rows, unordered, "the 'difficulty' of a grm item must rise from step to step")
