"""Each condition's predicted mean or median, beside the data."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import Trials
from ..data.trials.cells import cells_of, grouping_columns, is_covariate, predictor_columns, values_of
from ..measurement.summaries import DEFAULT_PROB
from ..measurement.trials.conditions import (
    Columns,
    Quantity,
    checked_columns,
    condition_means,
    default_columns,
    quantities_of,
    quantity_of,
)
from ..models.record import read_record
from . import style

_MOST_LEVELS, _MOST_LINES, _MOST_PANELS, _BINS, _CURVE_POINTS = 60, 7, 36, 6, 25


def plotted_columns(data: Trials) -> list[str]:
    """The first conditions that fit in a plot, or else the first covariate."""
    conditions = [name for name in default_columns(data) if data.frame[name].nunique() <= _MOST_LEVELS]
    few = [name for name in conditions[1:] if data.frame[name].nunique() <= 4]
    return (
        conditions[:1] + few[:2] or [name for name in predictor_columns(data) if is_covariate(data, name)][:1]
    )


def _observed(data: Trials, trials: pd.DataFrame, keys: list[str], quantity: Quantity) -> pd.Series:
    """The data's own statistic by some columns, averaged evenly over the other conditions."""
    statistic = "mean" if quantity.unit == "proportion" else quantity.statistic
    finest = list(dict.fromkeys([*keys, *default_columns(data)]))
    cells = trials.groupby(finest, observed=True)[quantity.outcome].agg(statistic)
    # Sparse cells have no useful median, and their average would be nearer a mean.
    if len(cells) > len(trials) / 3:
        return trials.groupby(keys, observed=True)[quantity.outcome].agg(statistic)
    return cells.groupby(level=keys, observed=True).mean()


def _levels(
    ax: Axes,
    data: Trials,
    cells: pd.DataFrame,
    trials: pd.DataFrame,
    name: str,
    quantity: Quantity,
    look: tuple[str, str, float],
) -> None:
    """One line of cells over the levels of a condition."""
    (colour, label, offset), levels = look, pd.Index(values_of(data, name))
    for person in [column for column in grouping_columns(data)[:1] if column != name]:
        each = _observed(data, trials, [name, person], quantity)
        x = levels.get_indexer(each.index.get_level_values(0)) + offset
        x = x + np.random.default_rng(0).uniform(-0.035, 0.035, len(x))
        ax.plot(
            x,
            each,
            ".",
            color=colour,
            alpha=0.3,
            markersize=6,
            markeredgewidth=0,
            label=f"each {style.label(person, 14)}",
        )
    x = levels.get_indexer(pd.Index(cells[name])) + offset
    ends = cells[["mean", "lower", "upper"]].to_numpy().T
    ax.vlines(x, ends[1], ends[2], colour, linewidth=2.2)
    ax.plot(x, ends[0], "o-" if len(levels) <= 12 else "o", color=colour, markersize=5, label=label)
    seen = _observed(data, trials, [name], quantity)
    ax.plot(
        levels.get_indexer(seen.index) + offset, seen, "x", color=style.INK, markersize=6, label="observed"
    )
    names = [style.label(level, 14) for level in levels]
    ax.set_xticks(range(len(levels)), names, rotation=90 * (len(names) * max(map(len, names)) > 36))
    ax.set_xlim(-0.5, len(levels) - 0.5)


def _curve(
    ax: Axes,
    cells: pd.DataFrame,
    trials: pd.DataFrame,
    name: str,
    quantity: Quantity,
    look: tuple[str, str, float],
) -> None:
    """The same over a covariate, with the data in bins."""
    ax.fill_between(cells[name], cells["lower"], cells["upper"], color=look[0], alpha=0.2, linewidth=0)
    ax.plot(cells[name], cells["mean"], color=look[0], label=look[1])
    bins = trials.groupby(pd.qcut(trials[name].rank(), _BINS, duplicates="drop"), observed=True)
    statistic = "mean" if quantity.unit == "proportion" else quantity.statistic
    ax.plot(bins[name].mean(), bins[quantity.outcome].agg(statistic), "x", color=look[0], label="observed")


def _where(frame: pd.DataFrame, values: dict[str, object]) -> pd.DataFrame:
    return frame[
        np.logical_and.reduce([np.ones(len(frame), bool), *(frame[k] == v for k, v in values.items())])
    ]


@style.plot
def plot_conditions(
    fit: xr.DataTree,
    by: Columns = None,
    *,
    statistic: str | None = None,
    outcome: str | None = None,
    prob: float = DEFAULT_PROB,
) -> Figure:
    """The cells of `condition_means` with their intervals, and the data: overall and for each person.

    An interval holds the uncertainty that all cells share, so two can overlap although their `contrast` is
    clear. The persons are the levels of the model's first grouping factor.

    Parameters
    ----------
    fit
        Of `mixed_model`, `joint_model` or `guessing_mixture`.
    by : column or list, optional
        The first runs along the axis and may be a covariate, the second has a colour for each level, and any
        more make rows of panels. By default the model's first conditions.
    statistic, outcome
        As in `condition_means`. By default a time's median and its mean, and accuracy, side by side.
    prob : float
        The probability of the intervals.

    Examples
    --------
    >>> figure = plot_conditions(factorial_fit, ["a", "b"], statistic="median")
    """
    shown, data = quantities_of(fit), read_record(fit).data
    if statistic is not None or outcome is not None:
        shown = [quantity_of(fit, outcome, statistic)]
    names = checked_columns(data, plotted_columns(data) if by is None else by, "by")
    if not names or any(is_covariate(data, name) for name in names[1:]):
        raise ValueError(
            "by= needs a predictor of the model to plot against, and only the first can be a covariate."
        )
    first, trials, at = names[0], data.to_frame(), {}
    if is_covariate(data, first):
        at[first] = np.linspace(trials[first].min(), trials[first].max(), _CURVE_POINTS)
    else:
        style.check_size(trials[first].nunique(), _MOST_LEVELS, "levels along its axis", "by")
    lines = [{names[1]: level} for level in values_of(data, names[1])] if len(names) > 1 else [{}]
    rows = cells_of(data, names[2:], {})[names[2:]].to_dict("records") or [{}]
    style.check_size(len(lines), _MOST_LINES, "colours", "by")
    style.check_size(len(rows) * len(shown), _MOST_PANELS, "panels", "by")
    figure = style.canvas(2.9 * len(rows) + 0.5, min(style.WIDTH, 3.5 + 2.75 * len(shown)))
    axes = figure.subplots(len(rows), len(shown), squeeze=False, sharey="col")
    offsets = (np.arange(len(lines)) - (len(lines) - 1) / 2) * 0.3 / math.sqrt(len(lines))
    for column, quantity in zip(axes.T, shown, strict=True):
        options: dict[str, Any] = {
            "statistic": quantity.statistic,
            "outcome": quantity.outcome,
            "prob": prob,
            "max_draws": 1000,
        }
        cells = condition_means(fit, names, at=at, **options)
        for ax, row in zip(column, rows, strict=True):
            for line, colour, offset in zip(lines, style.PALETTE, offsets, strict=False):
                label = "".join(f"{style.label(name)} = {style.label(level)}" for name, level in line.items())
                look = colour, f" {label or 'model'}", offset
                chosen = _where(cells, row | line), _where(trials, row | line)
                if len(chosen[1]) and at:
                    _curve(ax, *chosen, first, quantity, look)
                elif len(chosen[1]):
                    _levels(ax, data, *chosen, first, quantity, look)
            title = ", ".join(f"{name} = {level}" for name, level in row.items())
            ax.set(
                xlabel=style.label(first),
                ylabel=style.label(quantity.label, 44),
                title=style.label(title, 40),
            )
    style.legend(figure, figure.axes, f"Posterior means with {prob:.0%} intervals, and the data")
    return figure
