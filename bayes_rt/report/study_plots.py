"""The results of many fits: calibration and plans."""

import numpy as np
from matplotlib.figure import Figure

from ..workflow.planning.plans import Plan, SequentialPlan
from ..workflow.studies.calibration import Calibration
from ..workflow.studies.factor_calibration import FactorCalibration
from . import style
from .study_plan_plots import TRUTHS, plan_figure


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
    for truth, colour in TRUTHS.items():
        chances = result.factors.loc[result.factors["truth"] == truth, "probability"].dropna()
        counts.stairs(
            *np.histogram(chances, 20, (0, 1)), color=colour, fill=True, alpha=0.5, label=f"from {truth}"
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
    >>> import bayes_rt as brt
    >>> model = brt.pcm(brt.persons_by_items(persons=50, items=3))
    >>> figure = plot_calibration(brt.calibrate(model, 5, cores=1, random_seed=1))
    """
    if isinstance(result, Calibration):
        return _ranks(result)
    if isinstance(result, FactorCalibration):
        return _reliability(result)
    raise TypeError(
        f"Expected the result of calibrate or calibrate_bayes_factor, not {type(result).__name__}."
    )


@style.plot
def plot_plan(plan: Plan | SequentialPlan) -> Figure:
    """A plan, with 89% intervals.

    For a fixed size: above, the chance of each result at each size; below, every simulated factor or width,
    with medians and quartiles in black. Failed fits count in the chances, and are left out below. For two
    ways: the power curves, and the contour of the designs that are enough. For a sequential design: the paths
    of 100 studies, and where and how the studies end. Any `sensitivity` is a further row.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> def build(size, priors):
    ...     return brt.pcm(brt.persons_by_items(persons=size, items=4), priors=priors)
    >>> options = {"sampling_priors": {"ability_sd": 1}, "n_simulations": 4, "cores": 1}
    >>> figure = plot_plan(brt.plan_precision(build, [50, 200], parameter="difficulty", width=1, **options))
    """
    if not isinstance(plan, Plan | SequentialPlan):
        raise TypeError(
            "Expected the result of plan_sample_size, plan_sequential or plan_precision, not "
            f"{type(plan).__name__}."
        )
    return plan_figure(plan)
