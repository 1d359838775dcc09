"""How time and accuracy depend on each other in a Bi-HM."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import check_choice
from ..data.columns import as_list
from ..measurement.persons.dependence import KINDS, Dependence, dependence
from ..measurement.summaries import DEFAULT_PROB
from . import style

_LOOKS = dict(zip([*KINDS, "none"], zip([*style.PALETTE[:4], style.GREY], "o^vsD", strict=True), strict=True))
_G, _H = "general_score_loading", "general_time_loading"


def _kind(kind: str) -> str:
    return kind.replace("_", ", ", 1).replace("_", " ")


def _by_kind(ax: Axes, items: pd.DataFrame, x: str, y: str) -> None:
    for kind, own in items.groupby("kind"):
        colour, marker = _LOOKS[str(kind)]
        across = style.ends(own, x) if f"{x}_lower" in own else [own[x]]
        style.whiskers(ax, across, style.ends(own, y), colour, 0.3, marker=marker, label=_kind(str(kind)))
    ax.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
    style.rule(ax, y=0)


def _name_items(ax: Any, names: pd.Index) -> None:
    """Label the columns 0, 1, ..., if their names have room."""
    labels = [style.label(name, 12) for name in names] if len(names) <= 40 else []
    ax.set_xticks(range(len(labels)), labels, rotation=90, size=6.5)


def _loadings(figure: Any, result: Dependence) -> None:
    plane, ranked = figure.subplots(1, 2)
    items = result.items.assign(rank=result.items["time_accuracy_corr"].rank(method="first") - 1)
    _by_kind(plane, items, _H, _G)
    style.rule(plane, x=0)
    _by_kind(ranked, items, "rank", "time_accuracy_corr")
    if items[_G].nunique() > 1:
        named = items.loc[items["time_accuracy_corr"].abs().nlargest(6).index]
        style.name_points(plane, named.index, named[_H], named[_G])
    plane.set_title("What a higher general factor does to each item")
    ranked.set(title="Implied correlation of score and log time", xlabel="Items, in order", ylabel="")
    _name_items(ranked, items.sort_values("rank").index)
    plane.legend(fontsize=7.5, handletextpad=0.1)


def _parameters(figure: Any, result: Dependence) -> None:
    correlations = result.correlations.set_index(["loading", "parameter"])
    pairs = [(loading, other) for loading in (_G, _H) for other in ("difficulty", "time_intensity")]
    for ax, pair in zip(figure.subplots(1, 4), pairs, strict=True):
        _by_kind(ax, result.items, pair[1], pair[0])
        low, high = result.items[pair[1]].quantile([0.1, 0.9])
        reach = max(high - low, 1.0)
        ax.set_xlim(max(ax.get_xlim()[0], low - reach), min(ax.get_xlim()[1], high + reach))
        corr, lower, upper = style.ends(correlations.loc[pair], "corr")
        ax.set_title(f"r {corr:.2f} ({lower:.2f} to {upper:.2f})" if np.isfinite(corr) else "", size=8)


def _shifts(figure: Any, result: Dependence) -> None:
    shifts = result.shifts
    items = pd.Index(shifts["item"].unique())
    order = result.items.loc[items].reset_index()
    grid = {name: shifts[name].to_numpy().reshape(-1, len(items)) for name in shifts.columns[2:]}
    # Neighbours in the general factor are averaged, since a picture has fewer rows than a large test persons.
    bins = np.array_split(np.argsort(grid["general"][:, 0]), min(len(grid["general"]), 200))
    views = (("accuracy_shift", _G, "Shift in accuracy"), ("log_time_shift", _H, "Shift in log time"))
    for ax, (name, loading, title) in zip(figure.subplots(1, 2), views, strict=True):
        columns = np.argsort(order[loading].to_numpy())
        values = np.array([grid[name][rows].mean(0) for rows in bins])[:, columns]
        reach = np.abs(values).max() or 1.0
        image = ax.imshow(values, "PuOr_r", vmin=-reach, vmax=reach, aspect="auto", origin="lower")
        image.set_interpolation("nearest")
        figure.colorbar(image, ax=ax)
        ax.set(title=title, yticks=[], xlabel=f"Items, by rising {loading.replace('_', ' ')}")
        _name_items(ax, items[columns])
        ax.set_ylabel("Persons, by general factor")


def _accuracy(figure: Any, result: Dependence) -> None:
    kinds = result.accuracy_by_time.groupby("kind", sort=False)
    axes = figure.subplots(1, kinds.ngroups, sharey=True, squeeze=False)[0]
    for ax, (kind, own) in zip(axes, kinds, strict=True):
        x, colour = own["residual_time"], _LOOKS[str(kind)][0]
        ax.plot(x, own["expected"], color=colour, label="Bi-HM")
        ax.plot(x, own["expected_without_general"], "--", color=style.GREY, label="general factor at 0")
        style.whiskers(ax, [x], style.ends(own, "accuracy"), style.INK, markersize=3, label="observed")
        ax.set(title=f"{_kind(str(kind))} ({own['n_items'].iloc[0]})", xlabel="Residual log time (SDs)")
    axes[0].set_ylabel("Accuracy")
    axes[0].legend(fontsize=7.5)


def _residuals(figure: Any, result: Dependence) -> None:
    spread, by_item = figure.subplots(1, 2)
    models = {"bihm": "Bi-HM", "hm": "HM"} if "hm" in result.residuals else {"bihm": "Bi-HM"}
    edges = np.histogram_bin_edges(result.residuals[list(models)], 60)
    summary = result.residual_summary.sort_values("bihm_time_sd")
    for (model, name), colour, shift in zip(models.items(), style.PALETTE, (0, 0.3), strict=False):
        spread.stairs(np.histogram(result.residuals[model], edges)[0], edges, color=colour, label=name)
        places = [np.arange(len(summary)) + shift]
        style.whiskers(by_item, places, style.ends(summary, f"{model}_time_sd"), colour, markersize=3)
    spread.set(title="Residuals of log time", xlabel="Residual", ylabel="Responses")
    by_item.set(title="Residual SD of log time", xlabel="Items, in order")
    _name_items(by_item, summary.index)
    spread.legend()


VIEWS: dict[str, Callable[[Any, Dependence], None]] = {
    "loadings": _loadings,
    "parameters": _parameters,
    "shifts": _shifts,
    "accuracy": _accuracy,
    "residuals": _residuals,
}


@style.plot
def plot_dependence(
    source: Dependence | xr.DataTree,
    hm_fit: xr.DataTree | None = None,
    *,
    views: str | Sequence[str] | None = None,
    prob: float = DEFAULT_PROB,
) -> Figure:
    """The dependence analysis of a Bi-HM, a row for each view.

    Parameters
    ----------
    source : the result of `dependence`, or a fit of `bihm`
    hm_fit, prob
        With a fit, as in `dependence`.
    views : list, optional
        By default all of:

        - "loadings": each item's two general loadings, its kind, and its time-accuracy correlation.
        - "parameters": the loadings against difficulty and time intensity.
        - "shifts": what the general factor does to each person's accuracy and time on each item.
        - "accuracy": accuracy against residual time for each kind of item, with the number of items.
        - "residuals": the residuals of log time, beside those of the HM if it was given.

    Examples
    --------
    >>> figure = plot_dependence(bihm_fit, hm_fit, views=["loadings", "residuals"])
    """
    names = list(VIEWS) if views is None else as_list(views)
    style.check_size(len(names), len(VIEWS), "views", "views")
    for name in names:
        check_choice("view", name, VIEWS)
    if isinstance(source, Dependence) and hm_fit is not None:
        raise ValueError("Give hm_fit to dependence(bihm_fit, hm_fit), and plot its result.")
    result = source if isinstance(source, Dependence) else dependence(source, hm_fit, prob=prob)
    heights = [3.8 if name == "loadings" else 2.7 for name in names]
    figure = style.canvas(sum(heights))
    rows = figure.subfigures(len(names), height_ratios=heights, squeeze=False)[:, 0]
    for row, name in zip(rows, names, strict=True):
        VIEWS[name](row, result)
    return figure
