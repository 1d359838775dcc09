"""The results of many fits: calibration and plans."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..workflow.planning.methods_text import describe_size
from ..workflow.planning.plans import Plan
from ..workflow.studies.calibration import Calibration
from ..workflow.studies.factor_calibration import FactorCalibration
from . import style
from .check_plots import factor_axis

_TRUTHS = {"H1": style.BLUE, "H0": style.ORANGE}
_CHANCES = {
    "p_for_h1": ("evidence for H1", style.BLUE, "o"),
    "p_for_h0": ("evidence for H0", style.ORANGE, "s"),
    "p_undecided": ("undecided", style.GREY, "^"),
    "p_precise": ("narrow enough", style.BLUE, "o"),
}


def _ranks(result: Calibration) -> Figure:
    curves, limits = result.ecdf_differences()
    variables = curves.columns.groupby(curves.columns.str.partition("[").get_level_values(0))
    names = list(dict.fromkeys(name.partition("[")[0] for name in curves))
    figure, axes = style.panels(names, "Rank of the true value", "ECDF minus the uniform's", 4)
    for ax, name in zip(axes, names, strict=True):
        ax.fill_between(
            limits.index, limits["lower"], limits["upper"], color=style.PALE, lw=0, label="allowed"
        )
        for quantity in variables[name]:
            look = {"color": style.BLUE, "alpha": max(0.3, len(variables[name]) ** -0.5), "label": "passed"}
            if not result.table.loc[quantity, "passed"]:
                look = {"color": style.RED, "zorder": 3, "label": "failed"}
            ax.plot(curves.index, curves[quantity], linewidth=0.9, **look)
        ax.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    style.legend(figure, axes)
    return figure


def _reliability(result: FactorCalibration) -> Figure:
    figure = style.canvas(3.8)
    (curve, counts), table = figure.subplots(1, 2), result.table
    style.whiskers(curve, [table["probability"]], style.ends(table, "share_h1"))
    curve.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), ylabel="Share that came from H1", title="Reliability")
    style.diagonal(curve)
    for truth, colour in _TRUTHS.items():
        own = result.factors.loc[result.factors["truth"] == truth, "probability"].dropna()
        counts.stairs(
            *np.histogram(own, 20, (0, 1)), color=colour, fill=True, alpha=0.5, label=f"from {truth}"
        )
    counts.set(ylabel="Data sets", title="Simulated data sets")
    style.legend(figure, [counts])
    for ax in figure.axes:
        ax.set_xlabel("Posterior probability of H1")
    return figure


@style.plot
def plot_calibration(result: Calibration | FactorCalibration) -> Figure:
    """Whether posteriors, or Bayes factors, are calibrated.

    From `calibrate`: a panel for each variable and a line for each element, which should stay in the band.
    An arch means that the posterior lies too high, and a bowl too low. A line that rises, falls through zero
    and comes back means that it is too narrow, and the reverse too wide.

    From `calibrate_bayes_factor`: the share of data sets that came from H1 against the probability that they
    gave it, which should lie on the diagonal.

    Examples
    --------
    >>> plot_calibration(brt.calibrate(model, 500))  # doctest: +SKIP
    """
    if isinstance(result, Calibration):
        return _ranks(result)
    if isinstance(result, FactorCalibration):
        return _reliability(result)
    raise TypeError(
        f"Expected the result of calibrate or calibrate_bayes_factor, not {type(result).__name__}."
    )


def _spread(ax: Axes, values: pd.Series, places: np.ndarray, colour: str) -> None:
    """Every simulation, with the median and quartiles at each size."""
    scatter = np.random.default_rng(0).uniform(-0.22, 0.22, len(values))
    many = len(values) > style.MAX_POINTS
    ax.plot(places + scatter, values, "o", color=colour, markersize=3, alpha=0.5, mew=0, rasterized=many)
    quartiles = [values.groupby(places).quantile(share) for share in (0.5, 0.25, 0.75)]
    style.whiskers(ax, [quartiles[0].index], quartiles, style.INK, 1)


@style.plot
def plot_plan(plan: Plan) -> Figure:
    """A plan: above, the chance of each result at each size; below, every simulated factor or width.

    The black marks are medians and quartiles. Failed fits count in the chances, and are left out below.

    Examples
    --------
    >>> plot_plan(plan).savefig("plan.pdf")  # doctest: +SKIP
    """
    if not isinstance(plan, Plan):
        raise TypeError(
            f"Expected the result of plan_sample_size or plan_precision, not {type(plan).__name__}."
        )
    factors = plan.criterion == "bayes_factor"
    sizes = pd.Index(plan.table["size"].map(describe_size).unique())
    figure = style.canvas(6, style.WIDTH if factors else 6)
    axes = figure.subplots(2, 1 + factors, squeeze=False)
    for (chances, spread), (truth, colour) in zip(axes.T, _TRUTHS.items(), strict=False):
        table, runs = (
            own[own["truth"] == truth] if factors else own for own in (plan.table, plan.simulations)
        )
        for name, (text, shade, marker) in _CHANCES.items():
            if name in table:
                places = [sizes.get_indexer(table["size"].map(describe_size))]
                style.whiskers(
                    chances, places, style.ends(table, name), shade, marker=marker, linestyle="-", label=text
                )
        chances.set(ylim=(-0.03, 1.03), ylabel="Chance", title=f"If {truth} is true" if factors else "")
        runs = runs[runs["status"] == "ok"]
        values = runs["log_bf10"] / math.log(10) if factors else runs["width"]
        _spread(spread, values.astype(float), sizes.get_indexer(runs["size"].map(describe_size)), colour)
        for goal in (math.log10(plan.goal), -math.log10(plan.goal)) if factors else (plan.goal,):
            style.rule(spread, y=goal, linestyle="--")
        if factors:
            factor_axis(spread)
        spread.set(xlabel="Size", ylabel="Bayes factor for H1" if factors else "Width of the interval")
    style.rule(axes[0, 0], y=plan.power, linestyle="--", label=f"goal, {plan.power:.0%}")
    if plan.recommended_size is not None:
        place = list(sizes).index(describe_size(plan.recommended_size))
        look: dict[str, Any] = {"color": style.GREEN, "linewidth": 9, "linestyle": "-", "alpha": 0.15}
        style.rule(axes[0, 0], x=place, label="recommended", **look)
    names = [style.label(size) for size in sizes]
    tilt = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 40 else {}
    for ax in axes.flat:
        ax.set_xticks(range(len(sizes)), names, **tilt)
        ax.set_xlim(-0.5, len(sizes) - 0.5)
    style.legend(figure, axes[0])
    return figure
