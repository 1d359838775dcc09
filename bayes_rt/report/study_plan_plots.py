"""The panels of a plan's figure."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from ..workflow.planning.plans import Plan, SequentialPlan
from ..workflow.planning.sizes import describe_size
from . import style
from .check_plots import factor_axis

TRUTHS = {"H1": style.BLUE, "H0": style.ORANGE}
_CHANCES = {
    "p_for_h1": ("evidence for H1", style.BLUE, "o"),
    "p_for_h0": ("evidence for H0", style.ORANGE, "s"),
    "p_undecided": ("undecided", style.GREY, "^"),
    "p_precise": ("goal reached", style.BLUE, "o"),
}
_MEASURES = {
    "bayes_factor": ("log_bf10", "Bayes factor for H1"),
    "precision": ("width", "Width of the interval"),
    "reliability": ("reliability", "Reliability"),
}
_MOST_PATHS = 100

type Canvas = Figure | SubFigure


def _chances(ax: Axes, table: pd.DataFrame, places: np.ndarray, linestyle: str = "-") -> None:
    for name, (text, shade, marker) in _CHANCES.items():
        if name in table:
            ends = style.ends(table, name)
            style.whiskers(ax, [places], ends, shade, marker=marker, linestyle=linestyle, label=text)
    ax.set(ylim=(-0.03, 1.03), ylabel="Chance")


def _thresholds(ax: Axes, threshold: float) -> None:
    for sign in (1, -1):
        style.rule(ax, y=sign * math.log10(threshold), linestyle="--")
    factor_axis(ax)


def _spread(ax: Axes, values: pd.Series, places: np.ndarray, colour: str, is_log: bool) -> None:
    """Every simulation, with the median and quartiles at each size."""
    scatter = np.random.default_rng(0).uniform(-0.22, 0.22, len(values))
    at = places * np.exp(scatter / 6) if is_log else places + scatter
    many = len(values) > style.MAX_POINTS
    ax.plot(at, values, "o", color=colour, markersize=3, alpha=0.5, mew=0, rasterized=many)
    quartiles = [values.groupby(places).quantile(share) for share in (0.5, 0.25, 0.75)]
    style.whiskers(ax, [quartiles[0].index], quartiles, style.INK, 1)


def _by_size(canvas: Canvas, plan: Plan) -> list[Axes]:
    """Listed sizes stand at equal distances, and those of a search on a log scale."""
    factors, searched = plan.criterion == "bayes_factor", plan.curve is not None
    names, (column, measure) = (
        pd.Index(plan.table["size"].map(describe_size).unique()),
        _MEASURES[plan.criterion],
    )

    def places(sizes: pd.Series) -> np.ndarray:
        return sizes.to_numpy(float) if searched else names.get_indexer(sizes.map(describe_size))

    axes = canvas.subplots(2, 1 + factors, squeeze=False)
    for (above, below), (truth, colour) in zip(axes.T, TRUTHS.items(), strict=False):
        table, runs = (
            part[part["truth"] == truth] if factors else part for part in (plan.table, plan.simulations)
        )
        _chances(above, table, places(table["size"]), "" if searched and truth == "H1" else "-")
        above.set_title(f"If {truth} is true" if factors else "")
        runs = runs[runs["status"] == "ok"]
        values = runs[column].astype(float) / (math.log(10) if factors else 1)
        _spread(below, values, places(runs["size"]), colour, searched)
        if factors:
            _thresholds(below, plan.goal)
        else:
            style.rule(below, y=plan.goal, linestyle="--")
        below.set(xlabel="Size", ylabel=measure)
    first = axes[0, 0]
    style.rule(first, y=plan.power, linestyle="--", label=f"goal, {plan.power:.0%}")
    if plan.curve is not None:
        style.band(first, plan.curve["size"], plan.curve, "chance")
    if plan.recommended_size is not None:
        (place,) = places(pd.Series([plan.recommended_size]))
        width, alpha = (1.2, 1) if searched else (9, 0.15)
        style.rule(
            first,
            x=place,
            label="recommended",
            color=style.GREEN,
            linewidth=width,
            linestyle="-",
            alpha=alpha,
        )
        if searched:
            ends = [end or plan.table["size"].max() for end in plan.size_range]
            first.axvspan(*ends, color=style.GREEN, alpha=0.15, linewidth=0)
    labels = [style.label(name) for name in names]
    tilt = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 40 else {}
    for ax in axes.flat:
        if searched:
            ax.set_xlim(plan.table["size"].min() / 1.15, plan.table["size"].max() * 1.15)
            style.log_axis(ax.xaxis)
        else:
            ax.set_xticks(range(len(names)), labels, **tilt)
            ax.set_xlim(-0.5, len(names) - 0.5)
    return list(axes[0])


def _contour(canvas: Canvas, plan: Plan) -> list[Axes]:
    assert plan.contour is not None and plan.curve is not None
    (left, right), second, example = (
        canvas.subplots(1, 2),
        plan.contour.columns[0],
        plan.table["size"].iloc[0],
    )
    names = (
        [style.label(name) for name in example]
        if isinstance(example, dict)
        else ["first size", "second size"]
    )
    curves = plan.curve.groupby(second)
    for (count, curve), colour in zip(curves, style.colours(len(curves)), strict=True):
        style.band(left, curve["size"], curve, "chance", colour, label=f"{names[1]}: {count}")
    style.rule(left, y=plan.power, linestyle="--")
    left.set(xlabel=names[0], ylabel="Chance of success", ylim=(-0.03, 1.03), title="Power curves")
    largest = plan.curve["size"].max()
    found = plan.contour.dropna(subset="size").fillna({"size_upper": largest})
    style.whiskers(right, style.ends(found, "size"), [found[second]], style.INK, linestyle="-")
    right.fill_betweenx(
        found[second], found["size"], largest, color=style.GREEN, alpha=0.15, lw=0, label="enough"
    )
    right.set(xlabel=names[0], ylabel=names[1], title=f"Designs with a chance of {plan.power:.0%}")
    right.set_ylim(plan.contour[second].min() / 1.1, plan.contour[second].max() * 1.1)
    style.log_axis(right.yaxis)
    right.set_yticks(plan.contour[second])
    for ax in (left, right):
        ax.set_xlim(plan.curve["size"].min(), largest)
        style.log_axis(ax.xaxis)
    return [left, right]


def _sequential(canvas: Canvas, plan: SequentialPlan) -> list[Axes]:
    axes, looks = canvas.subplots(2, 2, sharex=True), plan.by_look["size"].unique()
    width = 0.7 * np.diff(looks, prepend=0).min()
    for (above, below), truth in zip(axes.T, TRUTHS, strict=True):
        paths = plan.paths[(plan.paths["truth"] == truth) & (plan.paths["simulation"] < _MOST_PATHS)]
        for _, path in paths.dropna().groupby("simulation"):
            logs = path["log_bf10"].to_numpy()
            ending = (
                "p_undecided" if abs(logs[-1]) < math.log(plan.threshold) else f"p_for_h{int(logs[-1] > 0)}"
            )
            look = {"color": _CHANCES[ending][1], "alpha": 0.45, "linewidth": 0.7, "markersize": 3}
            above.plot(path["size"], logs / math.log(10), marker="o", markevery=[-1], **look)
        reach = math.log10(plan.threshold) + 1
        above.set(ylim=(-reach, reach), title=f"If {truth} is true", ylabel="Bayes factor for H1")
        _thresholds(above, plan.threshold)
        table = plan.by_look[plan.by_look["truth"] == truth]
        shares = {name: np.diff(table[name], prepend=0) for name in ("p_for_h1", "p_for_h0")}
        shares["p_undecided"], bottom = table["p_undecided"].to_numpy() * (looks == looks[-1]), 0.0
        for name, heights in shares.items():
            below.bar(looks, heights, width, bottom, color=_CHANCES[name][1], label=_CHANCES[name][0])
            bottom = bottom + heights
        mean = plan.table.loc[plan.table["truth"] == truth, "mean_size"].item()
        style.rule(below, x=mean, linestyle="--", color=style.INK, zorder=3, label="mean size")
        below.set(xlabel="Size", ylabel="Chance of ending here", ylim=(0, 1.05 * plan.by_look["p_end"].max()))
    return list(axes[1])


def _sensitivity(canvas: Canvas, table: pd.DataFrame) -> None:
    chances, sizes = canvas.subplots(1, 2, sharey=True)
    rows = np.arange(len(table))
    for name, (_, colour, marker) in _CHANCES.items():
        if name in table:
            style.whiskers(chances, style.ends(table, name), [rows], colour, marker=marker)
    chances.set(xlim=(-0.03, 1.03), xlabel="Chance of the right result", title="Under other assumptions")
    if "recommended_size" not in table:
        for truth, colour in TRUTHS.items():
            style.whiskers(sizes, style.ends(table, f"mean_size_{truth.lower()}"), [rows], colour)
        sizes.set_xlabel("Mean size")
    else:
        needed = table[["recommended_size", "size_lower", "size_upper"]].apply(pd.to_numeric, errors="coerce")
        style.whiskers(sizes, list(needed.to_numpy().T), [rows], style.GREEN)
        for row in rows[needed["recommended_size"].isna()]:
            size = table["recommended_size"].iloc[row]
            text = describe_size(size) if isinstance(size, tuple | list | dict | str) else "none in reach"
            sizes.text(
                0.98, row, style.label(text), transform=sizes.get_yaxis_transform(), ha="right", va="center"
            )
        sizes.set(xlabel="Size needed", xlim=(0, None))
    names = [
        text if varied == "nothing" else f"{varied}: {text}"
        for varied, text in table[["varied", "assumption"]].values
    ]
    style.name_rows(chances, names, 50)
    sizes.tick_params(axis="y", length=0)


def plan_figure(plan: Plan | SequentialPlan) -> Figure:
    is_contour = isinstance(plan, Plan) and plan.contour is not None
    heights = [
        3.6 if is_contour else 6.0,
        *([] if plan.sensitivity is None else [0.9 + 0.25 * len(plan.sensitivity)]),
    ]
    is_narrow = isinstance(plan, Plan) and plan.criterion != "bayes_factor" and heights == [6.0]
    figure = style.canvas(sum(heights), 6 if is_narrow else style.WIDTH)
    canvas: Canvas = figure
    if plan.sensitivity is not None:
        canvas, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).flat
        _sensitivity(below, plan.sensitivity)
    if isinstance(plan, SequentialPlan):
        labelled = _sequential(canvas, plan)
    else:
        labelled = (_contour if is_contour else _by_size)(canvas, plan)
    style.legend(figure, labelled)
    return figure
