"""Predictive checks, comparison and prior sensitivity."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from ..data import check_choice
from ..data.columns import as_list
from ..data.names import brief
from ..models.prior_listing import prior_text
from ..priors import Prior
from ..workflow.checking.power_scaling import PriorSensitivity
from ..workflow.checking.results import PredictiveCheck
from . import style

# Statistics by level that are drawn only if they are asked for, or misfit.
_DETAILS = ("10% quantile", "90% quantile", "SD of", "difference in SD of")
_MOST_OVERALL = 60
_LINE = 2.0  # inches for a line of panels


def _observed(ax: Axes, x: np.ndarray, y: np.ndarray, rows: pd.DataFrame, size: float) -> None:
    misfit = rows.get("misfit", pd.Series(False, rows.index)).to_numpy()
    looks = ((~misfit, "o", style.INK, "observed"), (misfit, "D", style.RED, "observed, and misfits"))
    for chosen, marker, colour, name in looks:
        if (chosen & rows["observed"].notna().to_numpy()).any():
            ax.plot(x[chosen], y[chosen], marker, color=colour, markersize=size, label=name)


def _overall(ax: Axes, rows: pd.DataFrame, name: str) -> None:
    """Statistics of different units, each scaled so that its predicted interval runs from -1 to 1."""
    middle, lower, upper = style.ends(rows, "predicted")
    gap = rows["observed"].to_numpy() - middle
    places = np.arange(len(rows))
    with np.errstate(all="ignore"):
        scaled = np.where(gap == 0, 0, gap / np.where(gap > 0, upper - middle, middle - lower))
    ax.hlines(places, -1, 1, style.SKY, linewidth=6, alpha=0.6, label=name)
    _observed(ax, np.clip(scaled, -3.8, 3.8), places, rows, 4)
    style.name_rows(ax, list(rows["statistic"]), 68)
    ax.set(xlim=(-4, 4), title="All the data")
    ax.set_xticks([-3.8, -1, 0, 1, 3.8], ["far below", "lower", "", "upper", "far above"], size=7)
    for place, seen, *figures in zip(places, rows["observed"], middle, lower, upper, strict=True):
        text = "predicted {} ({} to {})".format(*map(brief, figures))
        ax.text(
            4.2, float(place), text if math.isnan(seen) else f"{brief(seen)}; {text}", size=7.5, va="center"
        )


def _by_level(ax: Axes, rows: pd.DataFrame, name: str) -> None:
    (middle, lower, upper) = style.ends(rows, "predicted")
    places = np.arange(len(rows))
    width = float(np.clip(150 / len(rows), 0.5, 9))
    ax.vlines(places, lower, upper, style.SKY, linewidth=width, alpha=0.6, label=name)
    ax.plot(places, middle, "_", color=style.BLUE, markersize=width)
    _observed(ax, places, rows["observed"].to_numpy(), rows, float(np.clip(width, 1.5, 4)))
    step = math.ceil(len(rows) / 20)
    labels = [style.label(level, 14) for level in rows["level"].iloc[::step]]
    ax.set_xticks(places[::step], labels, size=7, rotation=90 * (len(labels) * max(map(len, labels)) > 50))
    ax.set_xlim(-0.7, len(rows) - 0.3)
    if rows["predicted_upper"].max() > 30 * rows["predicted_lower"].min() > 0 and middle.max() > 1:
        style.log_axis(ax.yaxis)


def _density(ax: Axes, rows: pd.DataFrame, name: str) -> None:
    outcome, level, log_scale = rows[["outcome", "level", "log_scale"]].iloc[0]
    middle, lower, upper = style.ends(rows, "predicted")
    ax.fill_between(rows["value"], lower, upper, color=style.SKY, alpha=0.6, linewidth=0, label=name)
    ax.plot(rows["value"], middle, color=style.BLUE, linewidth=0.8)
    ax.plot(rows["value"], rows["observed"], color=style.INK, label="observed density")
    ax.set(
        title=style.label(f"density of {outcome}" + (f", {level}" if level else ""), 60), yticks=[], ylim=0
    )
    if log_scale:
        style.log_axis(ax.xaxis)


@style.plot
def plot_check(check: PredictiveCheck, *, statistics: str | Sequence[str] | None = None) -> Figure:
    """A prior or posterior check: the observed statistics against the intervals that the model predicts.

    About one point in nine lies outside its 89% interval by chance. Those that misfit, allowing for their
    number, are red diamonds.

    Parameters
    ----------
    check
        The result of `prior_check` or `posterior_check`.
    statistics : list, optional
        Names from ``check.table["statistic"]``, or "density" for the overlay of the observed density on the
        predicted ones. By default all, but the outer quantiles and the SDs by level only if they misfit.

    Examples
    --------
    >>> figure = plot_check(brt.posterior_check(hm_fit), statistics="proportion correct")
    """
    if not isinstance(check, PredictiveCheck):
        raise TypeError(f"Expected the result of prior_check or posterior_check, not {type(check).__name__}.")
    table = check.table.dropna(subset="predicted")
    failed = set()
    if check.kind == "posterior":
        failed = set(check.rules.loc[~check.rules["passed"], ["statistic", "by"]].itertuples(False, None))
    curves = (
        []
        if check.densities.empty
        else [rows for _, rows in check.densities.groupby(["outcome", "level"], sort=False)]
    )
    if statistics is not None:
        for name in as_list(statistics):
            check_choice("statistic", name, [*table["statistic"].unique(), *["density"] * bool(curves)])
        table = table[table["statistic"].isin(as_list(statistics))]
        curves = curves if "density" in as_list(statistics) else []
    else:
        keys = pd.MultiIndex.from_frame(table[["statistic", "by"]])
        table = table[(table["by"] == "") | keys.isin(failed) | ~table["statistic"].str.startswith(_DETAILS)]
    # Differences are few, so they are listed with the statistics of all the data.
    listed = table["statistic"].str.startswith("difference in") & (table["by"] != "")
    listed &= listed.sum() + (table["by"] == "").sum() <= _MOST_OVERALL
    plain = table["statistic"] + ", " + table["by"]
    full = plain + ": " + table["level"]
    names = table["statistic"].where(
        ~listed, full.where((full.str.len() <= 68) | plain.duplicated(False), plain)
    )
    overall = table.assign(statistic=names)[listed | (table["by"] == "")]
    parts = dict(list(table.drop(overall.index).groupby(["statistic", "by"], sort=False)))
    count = len(curves) + len(parts)
    lines = math.ceil(count / 2)
    name = f"{check.kind} prediction, {check.prob:.0%} interval"
    style.check_size(count + bool(len(overall)), style.MAX_PANELS, "panels", "statistics")
    # Fixed margins spare a layout pass, which would take longer than the drawing.
    listing = 0.2 * len(overall) + 0.6 if len(overall) else 0.0
    figure, width = Figure((style.WIDTH, 0.35 + listing + _LINE * lines)), style.WIDTH / min(max(count, 1), 2)
    if len(overall):
        ax = figure.add_axes((0, 0, 1, 1))
        _overall(ax, overall, name)
        left, right = (style.inches(texts)[0] for texts in (ax.get_yticklabels(), ax.texts))
        style.place(ax, left + 0.15, _LINE * lines + 0.35, style.WIDTH - left - right - 0.35, listing - 0.6)
    panels = [figure.add_axes((0, 0, 1, 1)) for _ in range(count)]
    for ax, rows in zip(panels, curves, strict=False):
        _density(ax, rows, name)
    for ax, (key, rows) in zip(panels[len(curves) :], parts.items(), strict=True):
        _by_level(ax, rows, name)
        ax.set_title(
            style.label("{}, by {}".format(*key), 60), color=style.RED if key in failed else style.INK
        )
    for n, ax in enumerate(panels):
        below = 0.2 + (style.inches(ax.get_xticklabels())[1] if n >= len(curves) else 0.15)
        bottom = _LINE * (lines - 1 - n // 2) + below
        style.place(ax, n % 2 * width + 0.6, bottom, width - 0.75, _LINE - below - 0.25)
    style.legend(figure, figure.axes)
    return figure


@style.plot
def plot_comparison(table: pd.DataFrame) -> Figure:
    """Each fit's distance from the best in cross-validation, with one and two standard errors of it.

    A difference is clear if it lies outside the grey zone, of 4, and its thin line does not reach 0.

    Parameters
    ----------
    table
        The result of `compare`.

    Examples
    --------
    >>> figure = plot_comparison(brt.compare({"hm": hm_fit, "bihm": bihm_fit}))
    """
    style.check_table(table, ["elpd_diff", "dse", "unit"], "compare")
    figure = style.canvas(0.4 * len(table) + 1.1, 7)
    ax, places, gap, error = figure.subplots(), np.arange(len(table)), table["elpd_diff"], table["dse"]
    ax.axvspan(-4, 0, color=style.PALE, alpha=0.6, linewidth=0)
    ax.hlines(places, gap - error, gap + error, style.BLUE, linewidth=3)
    style.whiskers(ax, [gap, gap - 2 * error, gap + 2 * error], [places], alpha=1, markersize=7)
    for place in places[gap.isna()]:
        ax.text(0.02, place, "not ranked", color=style.RED, va="center", transform=ax.get_yaxis_transform())
    style.rule(ax, x=0)
    style.name_rows(ax, list(table.index))
    ax.set_xlabel(f"Difference in elpd from the best, leaving out each {table['unit'].iloc[0]}")
    return figure


def factor_axis(ax: Axes) -> None:
    """Label a vertical axis of log10 Bayes factors with the factors. Call it after drawing."""

    def name(power: float, _: Any) -> str:
        if abs(power) > 4:
            return f"1e{power:.0f}"
        return f"{'1/' * bool(power < -1e-9)}{10 ** abs(power):,.0f}"

    reach = np.abs(ax.get_ylim()).max()
    if reach > 10:
        # Overwhelming factors would leave no room for those near the threshold.
        ax.set_yscale("symlog", linthresh=2)
        ax.yaxis.set_minor_locator(NullLocator())
        powers = np.outer(10.0 ** np.arange(7), [1, 2, 5] if reach < 100 else [1, 3]).ravel()
    else:
        powers = np.log10([3, 10, 30, 100, 300]) if reach < 2.5 else np.arange(1.0, 11)
    ax.yaxis.set_major_locator(FixedLocator([*-powers[::-1], 0, *powers]))
    ax.yaxis.set_major_formatter(FuncFormatter(name))


def _prior_name(prior: Any) -> str:
    return (
        prior_text(prior).removeprefix("~ ") if isinstance(prior, Prior | float | int | tuple) else str(prior)
    )


def _prior_axis(priors: pd.Series) -> tuple[str, np.ndarray] | None:
    """The one number in which some priors differ, if there is such a number."""
    if not all(isinstance(prior, Prior) for prior in priors):
        return None
    table = pd.DataFrame([{"distribution": prior.distribution, **prior.parameters} for prior in priors])
    varying = [name for name in table if table[name].nunique(dropna=False) > 1]
    if len(varying) != 1 or table[varying[0]].dtype.kind not in "if" or table[varying[0]].isna().any():
        return None
    return f"{varying[0]} of the {priors.iloc[0].distribution} prior", table[varying[0]].to_numpy(float)


def _power_scaling(result: PriorSensitivity) -> Figure:
    table, figure = result.table, style.canvas(4, 6)
    ax = figure.subplots()
    flagged = table[table["diagnosis"] != ""].nlargest(12, "prior")
    style.cloud(ax, table["likelihood"], table["prior"])
    ax.plot(flagged["likelihood"], flagged["prior"], "D", color=style.RED)
    style.name_points(ax, flagged.index, flagged["likelihood"], flagged["prior"])
    style.rule(ax, x=result.threshold, y=result.threshold)
    ax.set(xlabel="Sensitivity to the likelihood", ylabel="Sensitivity to the priors", xlim=0, ylim=0)
    return figure


@style.plot
def plot_sensitivity(result: pd.DataFrame | PriorSensitivity, *, threshold: float = 10) -> Figure:
    """The Bayes factor against its priors, with two Monte Carlo errors either way.

    The prior with the most values runs along the axis, and the others make a line for each combination.

    Parameters
    ----------
    result
        The table from `sensitivity`. The result of `prior_sensitivity` gives each parameter's sensitivity to
        the priors against that to the likelihood.
    threshold : float
        Factors between this and its inverse are shaded as undecided.

    Examples
    --------
    >>> priors = [brt.Prior("Normal", sigma=width) for width in (0.05, 0.1, 0.3)]
    >>> figure = plot_sensitivity(brt.sensitivity(model, {"x": 0}, vary={"x": priors}, random_seed=1))
    """
    if isinstance(result, PriorSensitivity):
        return _power_scaling(result)
    style.check_table(result, ["bf10", "log_bf10", "mcse", "reliable"], "sensitivity")
    if not threshold > 1:
        raise ValueError(f"threshold must exceed 1, such as 10, not {threshold!r}.")
    names = result.iloc[:, : list(result).index("bf10")].map(_prior_name)
    along = names.nunique().idxmax()
    (codes, levels) = pd.factorize(names[along])
    numeric = _prior_axis(result[along])
    x = codes if numeric is None else numeric[1]
    others = [
        "; ".join(f"{name}: {value}" for name, value in row.items() if name != along)
        for _, row in names.iterrows()
    ]
    lines = list(dict.fromkeys(others))
    figure = style.canvas(4 + 0.18 * len(lines), 7)
    ax = figure.subplots()
    (y, error) = result[["log_bf10", "mcse"]].to_numpy(float).T / math.log(10)
    edge = math.log10(threshold)
    ax.axhspan(-edge, edge, color="#F3F3F3", zorder=0)
    for line, colour, marker in zip(lines, style.colours(len(lines)), itertools.cycle("os^Dv")):
        chosen = np.flatnonzero(np.array(others) == line)
        chosen = chosen[np.argsort(x[chosen])]
        name = line and f" {style.label(line, 80)}"
        spans = [y[chosen], (y - 2 * error)[chosen], (y + 2 * error)[chosen]]
        # Hollow marks of different shapes stay visible where lines coincide, as they should for a nuisance.
        look: dict[str, Any] = {
            "marker": marker,
            "fillstyle": "none",
            "markersize": 6,
            "linestyle": "-" if numeric else "",
        }
        style.whiskers(ax, [x[chosen]], spans, colour, label=name, **look)
    if (doubtful := ~result["reliable"].to_numpy(bool)).any():
        ax.plot(x[doubtful], y[doubtful], "x", color=style.RED, markersize=9, label="not reliable")
    style.rule(ax, y=0)
    factor_axis(ax)
    ax.set(ylabel="Bayes factor for H1", xlabel=f"{style.label(along)}: {numeric[0] if numeric else 'prior'}")
    if numeric is None:
        ax.set_xticks(
            range(len(levels)), [style.label(level, 40) for level in levels], rotation=30, ha="right"
        )
    elif x.max() > 20 * x.min() > 0:
        style.log_axis(ax.xaxis)
    if any(lines) or doubtful.any():
        style.legend(figure, [ax])
    return figure
