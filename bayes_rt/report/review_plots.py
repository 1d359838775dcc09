"""What an item review looks at: differences between groups, and the options that persons chose."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..data import Responses
from ..data.names import whole_number
from ..data.tests.distractors import distractors, keyed_options, rest_scores
from ..measurement.items.dif import GRADE_B, GRADE_C, dif
from ..measurement.linking.forms import Names, pick_items
from . import style
from .maps import ROW_HEIGHT, frame_rows

_GRADES = {"A": (style.BLUE, "o"), "B": (style.ORANGE, "s"), "C": (style.RED, "D")}
MOST_GROUPS = 8


@style.plot
def plot_dif(source: xr.DataTree | pd.DataFrame, *, items: Names | None = None) -> Figure:
    """Each item's contrast with its interval and grade, in a panel for each group.

    The lines mark the limits of grades B and C. Filled marks are the anchors, which set the scale.

    Parameters
    ----------
    source : fit with groups, or the table from `dif`
        At most 8 groups; select rows of the table for more.
    items : list or glob, optional
        The items to show, at most 1,000.
    """
    table = dif(source) if isinstance(source, xr.DataTree) else source
    style.check_table(table, ["item", "group", "contrast", "grade", "anchor"], "dif")
    order = pd.Index(table["item"].unique() if items is None else pick_items(items, table["item"]))
    style.check_size(len(order), style.MAX_ROWS, "items", "items")
    by_group = table[table["item"].isin(order)].groupby("group", sort=False)
    if len(by_group) > MOST_GROUPS:
        raise ValueError(
            f"A plot takes {MOST_GROUPS} groups, not {len(by_group)}. Pass some rows of dif(fit)."
        )
    figure = style.canvas(max(1.2, ROW_HEIGHT * len(order)) + 1.2, style.WIDTH if len(by_group) > 1 else 6.5)
    axes = figure.subplots(1, len(by_group), sharex=True, squeeze=False)[0]
    for ax, (group, rows) in zip(axes, by_group, strict=True):
        for grade, (colour, marker) in _GRADES.items():
            ax.plot([], [], marker, color=colour, label=f"grade {grade}")
            for anchor, part in rows[rows["grade"] == grade].groupby("anchor"):
                look = {"marker": marker, "markerfacecolor": colour if anchor else "white"}
                style.whiskers(
                    ax,
                    style.ends(part, "contrast"),
                    [order.get_indexer(pd.Index(part["item"]))],
                    colour,
                    0.6,
                    **look,
                )
        ax.plot([], [], "o", color=style.GREY, markerfacecolor="white", label="not an anchor")
        frame_rows(ax, len(order))
        ax.grid(False, axis="x")
        style.rule(ax, x=0, linestyle="-")
        for limit, (colour, _) in ((GRADE_B, _GRADES["B"]), (GRADE_C, _GRADES["C"])):
            for side in (-limit, limit):
                style.rule(ax, x=side, color=colour)
        ax.set(xlabel=f"Group {style.label(group, 20)}", yticks=[])
    style.name_rows(axes[0], list(order))
    reference = table.attrs.get("reference_group")
    against = "the reference group" if reference is None else f"group {style.label(reference)}"
    figure.supxlabel(f"Difficulty minus that in {against}: harder to the right")
    style.legend(figure, axes[:1])
    return figure


@style.plot
def plot_distractors(data: Responses, *, items: Names | None = None, bins: int = 5) -> Figure:
    """The share who chose each option, from the weakest persons to the ablest, in a panel for each item.

    The key is the thick line, and should be the one that rises. A panel names an option that beats it.

    Parameters
    ----------
    data : Responses
        Read with ``key=``.
    items : list or glob, optional
        The items to show, at most 300.
    bins : int
        The number of equal groups of persons, by their score on the other items.
    """
    whole_number("bins", bins, 2)
    table, options = distractors(data), keyed_options(data)
    names = list(table["item"].unique()) if items is None else pick_items(items, table["item"], "keyed item")
    style.check_size(len(names), style.MAX_PANELS, "items", "items")
    labels, columns = list(data.coding.options), [data.items.index(name) for name in names]
    colours, by_item = style.colours(len(labels)), table.groupby("item")
    figure, axes = style.panels(
        names, "Percentile of the score on the other items", "Share who chose the option"
    )
    for ax, name, column, rest in zip(axes, names, columns, rest_scores(data.scores, columns), strict=True):
        known = (options[:, column] >= 0) & ~np.isnan(rest)
        # Rounding keeps persons with one rest score together.
        ranks = pd.Series(rest[known].round(9)).rank().sub(0.5) / known.sum()
        groups, chosen = (ranks * bins).astype(int), pd.Series(options[known, column])
        for row in by_item.get_group(name).to_dict("records"):
            option = labels.index(row["option"])
            look = {"linewidth": 2.4, "marker": "o"} if row["keyed"] else {"linewidth": 1.0}
            shares = (chosen == option).groupby(groups).mean()
            ax.plot(100 * ranks.groupby(groups).mean(), shares, color=colours[option], markersize=3.5, **look)
            if row["flag"]:
                warning = f"{style.label(row['option'], 6)} beats the key"
                ax.text(0.04, 0.97, warning, color=style.RED, size=7.5, va="top", transform=ax.transAxes)
        ax.set(xlim=(0, 100), ylim=(-0.02, 1.02), xticks=[0, 50, 100], yticks=[0, 0.5, 1])
    for label, colour in zip(labels, colours, strict=True):
        axes[0].plot([], [], color=colour, label=f"option {style.label(label, 12)}")
    axes[0].plot([], [], "o-", color=style.GREY, linewidth=2.4, markersize=3.5, label="key")
    style.legend(figure, axes[:1])
    return figure
