"""Links and conversions between test forms."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..measurement.linking.equating import equate
from ..measurement.linking.links import Link, check_link
from . import style


@style.plot
def plot_link(link: Link) -> Figure:
    """The anchors of two forms after linking, and their characteristic curves before and after.

    Anchors should lie on the diagonal. Those that drift are named, and excluded ones are hollow.
    """
    check_link(link)
    anchors, figure = link.anchors, style.canvas(3.6)
    names = [name for name in ("difficulty", "discrimination") if np.ptp(anchors[f"{name}_new"]) > 0]
    *planes, curves = figure.subplots(1, len(names) + 1, squeeze=False)[0]
    for ax, name in zip(planes, names, strict=True):
        x, y = f"{name}_reference", f"{name}_linked"
        for (flagged, used), rows in anchors.groupby(["flagged", "used"]):
            look = {"marker": "D" if flagged else "o", "fillstyle": "full" if used else "none"}
            text = ("drifts" if flagged else "anchor") + ("" if used else ", excluded")
            colour = style.RED if flagged else style.BLUE
            style.whiskers(ax, style.ends(rows, x), style.ends(rows, y), colour, 0.4, label=text, **look)
            if flagged:
                style.name_points(ax, rows.index, rows[x], rows[y])
        style.diagonal(ax)
        ax.set(title=f"Anchors' {name}", xlabel="Reference form", ylabel="New form, linked")
    looks = {
        "reference": ("reference", style.INK, "-"),
        "before": ("new, before", style.ORANGE, ":"),
        "after": ("new, linked", style.GREEN, "--"),
    }
    for name, (text, colour, dashes) in looks.items():
        style.band(curves, link.curves["theta"], link.curves, name, colour, linestyle=dashes, label=text)
    curves.set(title=f"A = {link.A:.3f}, B = {link.B:.3f}", xlabel="Ability", ylabel="Expected anchor score")
    style.legend(figure, figure.axes)
    return figure


@style.plot
def plot_conversion(conversion: pd.DataFrame | Link) -> Figure:
    """Each score's equivalent on the reference form, and its distance from the score, with their band.

    Parameters
    ----------
    conversion
        The table from `equate`, or a link, which is equated by true scores.
    """
    table = equate(conversion) if isinstance(conversion, Link) else conversion
    style.check_table(table, ["score", "equated", "equated_lower", "equated_upper"], "equate")
    figure, score = style.canvas(3.6), table["score"]
    whole, gap = figure.subplots(1, 2)
    style.band(whole, score, table, "equated")
    style.diagonal(whole)
    gaps = table.filter(like="equated").sub(score, axis=0)
    style.band(gap, score, gaps, "equated", marker="o" if len(table) < 60 else "", markersize=2.5)
    style.rule(gap, y=0)
    whole.set(title="Conversion", ylabel="Equivalent on the reference form")
    gap.set(title="Difference", ylabel="Equivalent minus score")
    for ax in figure.axes:
        ax.set_xlabel("Score on the new form")
        ax.locator_params("x", integer=True)
    return figure
