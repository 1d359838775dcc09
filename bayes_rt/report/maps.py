"""Where items and persons lie."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import check_choice
from ..data.columns import as_list
from ..measurement.items.bank import ItemSource, item_bank
from ..measurement.items.raters import rater_table
from ..measurement.items.tables import item_table
from ..measurement.items.thresholds import step_thresholds
from ..measurement.linking.forms import Names, pick_items
from ..measurement.persons.scores import person_scores
from ..measurement.summaries import DEFAULT_PROB, summarise
from ..models.record import read_record, spaced, with_model
from . import style

_THRESHOLDS = ("thurstonian_threshold", "difficulty", "expected_score_threshold")
_LOADINGS = ("speed_loading", "general_score_loading", "general_time_loading")
ROW_HEIGHT = 0.16  # inches
_LONG = 45  # rows beyond which the axis is repeated at the top
_MOST_CROSSES, _MOST_RATERS, _DRAWS = 40, 100, 400


def _steps(source: ItemSource, items: Names | None, prob: float) -> pd.DataFrame:
    """The item table. One that `item_table` made keeps its intervals."""
    made = isinstance(source, pd.DataFrame) and {f"{name}_lower" for name in _THRESHOLDS} <= set(source)
    table = source if made and isinstance(source, pd.DataFrame) else item_table(source, prob)
    table = table.astype({"item": str})
    if items is not None:
        table = table.set_index("item").loc[pick_items(items, tuple(table["item"].unique()), "items")]
        table = table.reset_index()
    style.check_size(table["item"].nunique(), style.MAX_ROWS, "items", "items")
    return table


def _thresholds_of_curves(fit: xr.DataTree, items: Iterable[str], prob: float) -> pd.DataFrame:
    """Thresholds for a user's function, whose item table has no steps."""
    bank, tables = item_bank(fit, _DRAWS).select(items), []
    for item, name in enumerate(bank.items):
        thurstonian, expected = step_thresholds(bank, item)
        columns = summarise("thurstonian_threshold", thurstonian, prob) | summarise(
            "expected_score_threshold", expected, prob
        )
        tables.append(pd.DataFrame(columns).assign(item=name, step=np.arange(thurstonian.shape[1]) + 1))
    return pd.concat(tables, ignore_index=True)


def _draw_steps(ax: Axes, table: pd.DataFrame, name: str, order: pd.Index) -> None:
    """Each item's row, with its steps a little apart so that their intervals do not hide each other."""
    count = int(table["step"].max())
    for step, colour in enumerate(style.colours(count + 1)[1:] if count > 1 else [style.BLUE], 1):
        steps = table[table["step"] == step]
        rows = order.get_indexer(pd.Index(steps["item"])) + 0.5 * (step - (count + 1) / 2) / count
        style.whiskers(
            ax, style.ends(steps, name), [rows], colour, label=f"step {step}" if count > 1 else "item"
        )
    # A slope near zero gives a step an enormous interval, which must not squeeze all the others.
    low, high = table[name].quantile([0.1, 0.9])
    reach = 1.5 * max(high - low, 3)
    ax.set_xlim(max(ax.get_xlim()[0], low - reach), min(ax.get_xlim()[1], high + reach))
    for side, marker, beyond in zip(ax.get_xlim(), "<>", (table[name].lt, table[name].gt), strict=True):
        rows = order.get_indexer(pd.Index(table["item"][beyond(side)]))
        if rows.size:
            ax.plot(np.full(rows.size, side), rows, marker, color=style.GREY, clip_on=False)


def frame_rows(ax: Axes, rows: int) -> None:
    style.stripes(ax, rows)
    ax.grid(axis="x", color=style.PALE, linewidth=0.5)
    ax.set_ylim(rows - 0.4, -0.6)
    ax.tick_params(labeltop=rows > _LONG)


@style.plot
def plot_wright_map(
    source: ItemSource,
    persons: pd.DataFrame | None = None,
    raters: pd.DataFrame | None = None,
    *,
    items: Names | None = None,
    threshold: str = "thurstonian_threshold",
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> Figure:
    """Persons and items on one scale: the abilities above, and below them the items from easiest to hardest.

    The bars count the persons' posterior means, which are shrunk towards the middle. The line spreads each
    person over a normal curve with their posterior SD. An arrowhead marks a step beyond the axis. Raters come
    last, from the most lenient to the most severe: each moves every threshold by their severity. Several
    scales come one below the other.

    Parameters
    ----------
    source : fit, item table or its path
        A table from `item_table` keeps its intervals.
    persons : DataFrame, optional
        The result of `person_scores`. A fit's own is the default, and an item table has none.
    raters : DataFrame, optional
        The result of `rater_table`, likewise. Of more than 100, evenly spaced ones are shown.
    items : list or glob, optional
        The items to show, at most 1,000.
    threshold : {"thurstonian_threshold", "difficulty", "expected_score_threshold"}
    prob : float
        The probability of the intervals.
    model : optional
        For a loaded fit of `item_model`, its model.
    """
    check_choice("threshold", threshold, _THRESHOLDS)
    source = with_model(source, model)
    table = _steps(source, items, prob)
    if isinstance(source, xr.DataTree):
        persons = person_scores(source, prob=prob) if persons is None else persons
        raters = rater_table(source, prob) if raters is None and read_record(source).data.raters else raters
        table = table if "step" in table else _thresholds_of_curves(source, table["item"], prob)
        check_choice("threshold", threshold, [name for name in _THRESHOLDS if name in table])
    by_scale = dict(list(table.groupby("scale", sort=False))) if "scale" in table else {"": table}
    heights = []
    for steps in by_scale.values():
        heights += [1.3] * (persons is not None) + [max(1.2, ROW_HEIGHT * steps["item"].nunique())]
    heights += [] if raters is None else [max(0.6, ROW_HEIGHT * min(len(raters), _MOST_RATERS))]
    figure = style.canvas(sum(heights) + 0.3 + 0.3 * max(len(heights), 2))
    axes = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    panels = iter(axes)
    for scale, steps in by_scale.items():
        if persons is not None:
            _draw_persons(next(panels), _on_scale(persons, str(scale)))
        ax, order = (
            next(panels),
            steps.groupby("item", sort=False)[threshold].mean().sort_values(kind="stable").index,
        )
        _draw_steps(ax, steps, threshold, order)
        frame_rows(ax, len(order))
        style.name_rows(ax, list(order))
        named = f"{style.label(scale)}: ability" if scale else "Ability"
        ax.set_xlabel(f"{named}, and {threshold.replace('_', ' ').replace('thurs', 'Thurs')}")
    if raters is not None:
        style.check_table(raters, ["rater", "severity"], "rater_table")
        _draw_raters(next(panels), raters.sort_values("severity").iloc[spaced(len(raters), _MOST_RATERS)])
    limits = [limit for ax in axes for limit in ax.get_xlim()]
    for ax in axes:
        ax.set_xlim(min(limits), max(limits))
    style.legend(figure, axes)
    return figure


def _on_scale(persons: pd.DataFrame, scale: str) -> pd.DataFrame:
    """The persons with answers, and under the name ``ability`` their score on this scale."""
    if f"ability_{scale}_lower" in persons:
        persons = persons.assign(
            ability=persons[f"ability_{scale}"], ability_sd=persons[f"ability_{scale}_sd"]
        )
    style.check_table(persons, ["ability", "ability_sd", "n_answered"], "person_scores")
    return persons[persons["n_answered"] > 0]


def _draw_raters(ax: Axes, raters: pd.DataFrame) -> None:
    style.whiskers(
        ax, style.ends(raters, "severity"), [np.arange(len(raters))], style.INK, marker="s", label="rater"
    )
    frame_rows(ax, len(raters))
    style.name_rows(ax, list(raters["rater"]))
    style.rule(ax, x=0)
    ax.set_xlabel("Severity")


def _draw_persons(ax: Axes, persons: pd.DataFrame) -> None:
    counts, edges = np.histogram(persons["ability"], int(np.clip(len(persons) ** 0.5, 8, 30)))
    ax.stairs(counts, edges, fill=True, color=style.PALE, label="posterior means")
    some = persons.sort_values("ability").iloc[spaced(len(persons), style.MAX_POINTS)]
    x = np.linspace(edges[0] - some["ability_sd"].max(), edges[-1] + some["ability_sd"].max(), 120)
    means, sds = some["ability"].to_numpy(), some["ability_sd"].to_numpy()
    density = (np.exp(-0.5 * ((x[:, None] - means) / sds) ** 2) / (sds * np.sqrt(2 * np.pi))).mean(1)
    ax.plot(x, density * len(persons) * (edges[1] - edges[0]), color=style.INK, label="with uncertainty")
    ax.set_ylabel("Persons")


@style.plot
def plot_items(
    source: ItemSource,
    *,
    items: Names | None = None,
    parameters: str | Sequence[str] | None = None,
    prob: float = DEFAULT_PROB,
) -> Figure:
    """The items' parameters with their intervals, a row for each item.

    Parameters
    ----------
    parameters : list, optional
        Parameters of `item_table`. By default the difficulty, and those of the model that differ by item.
    source, items, prob
        As in `plot_wright_map`.
    """
    table = _steps(source, items, prob)
    known = [name for name in table if f"{name}_lower" in table]
    usual = ["discrimination", "difficulty", "guessing", "time_intensity", "time_sd", *_LOADINGS]
    if "step" not in table:
        table, usual = table.assign(step=1), known
    varying = [
        name for name in usual if name in known and (name == "difficulty" or table[name].nunique() > 1)
    ]
    names = varying if parameters is None else as_list(parameters)
    style.check_size(len(names), 12, "parameters", "parameters")
    for name in names:
        check_choice("parameter", name, known)
    whole = table.drop_duplicates("item")
    order = pd.Index(whole["item"])
    figure = style.canvas(max(1.2, ROW_HEIGHT * len(order)) + 1)
    axes = figure.subplots(1, len(names), squeeze=False)[0]
    for ax, name in zip(axes, names, strict=True):
        if name in _THRESHOLDS:
            _draw_steps(ax, table, name, order)
        else:
            style.whiskers(ax, style.ends(whole, name), [np.arange(len(order))])
        if name.startswith("general"):
            style.rule(ax, x=0)
        frame_rows(ax, len(order))
        ax.set(xlabel=name.replace("_", "\n" if len(names) > 4 else " ", 1).replace("_", " "), yticks=[])
        if len(order) > _LONG:
            ax.set_title(ax.get_xlabel(), loc="center", pad=20, size=8.5)
    style.name_rows(axes[0], list(order), 20)
    if table["step"].max() > 1 and set(names) & set(_THRESHOLDS):
        style.legend(figure, axes)
    return figure


@style.plot
def plot_persons(source: xr.DataTree | pd.DataFrame, *, prob: float = DEFAULT_PROB) -> Figure:
    """Each person's ability against speed, and in Bi-HM both against the general factor.

    With several scales it shows pairs of them, at most 15. Otherwise,
    without times, it shows how precisely each ability is known. Up to 40 persons, evenly spaced in ability,
    show their intervals; beyond 2,000 the points become a map of their density. Posterior means correlate
    otherwise than the factors do, so read that correlation from `population_table`.

    Parameters
    ----------
    source : fit, or the result of `person_scores`
    prob : float
        The probability of a fit's intervals.
    """
    table = person_scores(source, prob=prob) if isinstance(source, xr.DataTree) else source
    style.check_table(table, [], "person_scores")
    scales = [str(name) for name in table if str(name).startswith("ability_") and f"{name}_lower" in table]
    style.check_table(table, scales or ["ability", "ability_sd"], "person_scores")
    names = {name: style.label(name.removeprefix("ability_")) for name in scales} | {
        "ability": "Ability",
        "speed": "Speed",
        "general": "General factor",
        "ability_sd": "Posterior SD",
    }
    pairs = [("speed", "ability"), ("general", "ability"), ("general", "speed")]
    pairs = [pair for pair in pairs if pair[0] in table] + list(itertools.combinations(scales, 2))[:15]
    pairs = pairs or [("ability", "ability_sd")]
    rows = -(-len(pairs) // 3)
    figure = style.canvas(3.3 * rows) if len(pairs) > 1 else style.canvas(4, 6)
    some = table.sort_values(scales[0] if scales else "ability").iloc[spaced(len(table), _MOST_CROSSES)]
    for place, (x, y) in enumerate(pairs, 1):
        ax = figure.add_subplot(rows, min(len(pairs), 3), place)
        style.cloud(ax, table[x], table[y])
        if y == "ability_sd":
            ax.set_ylim(0, 1.1 * table[y].max())
        else:
            style.whiskers(ax, style.ends(some, x), style.ends(some, y), style.GREY, 0.25, marker="")
        ax.set(xlabel=names[x], ylabel=names[y])
    return figure
