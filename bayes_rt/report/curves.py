"""Items' curves over ability."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from ..measurement.items.bank import ItemBank, ItemSource, fitted_bank, item_bank
from ..measurement.items.item_fit import observed_means
from ..measurement.items.tables import information
from ..measurement.items.thresholds import step_thresholds
from ..measurement.linking.constants import ability_grid
from ..measurement.linking.forms import Names, items_by_scale, pick_items
from ..measurement.scales import scale_names
from ..measurement.summaries import DEFAULT_PROB, summarise
from ..models.builders import item_model_of
from ..models.record import item_model_draws, with_model
from . import style

_DRAWS, _POINTS = 400, 49


def _chosen(source: ItemSource, items: Names | None) -> ItemBank:
    if isinstance(source, xr.DataTree):
        # With several scales, each item is drawn against its own.
        bank = fitted_bank(item_model_of(source), item_model_draws(source, _DRAWS))
    else:
        bank = item_bank(source, _DRAWS)
    return bank if items is None else bank.select(pick_items(items, bank.items))


def _abilities(source: ItemSource, bank: ItemBank, theta: ArrayLike | None) -> np.ndarray:
    """By default a range that holds the persons and all but the most extreme steps."""
    if theta is not None:
        return np.sort(ability_grid(theta, None)[0])
    middle = np.median(bank.difficulty, axis=0)
    low, high = np.quantile(middle, [0.1, 0.9]) + np.array([-1.5, 1.5]) / np.median(bank.discrimination)
    if isinstance(source, xr.DataTree):
        draws = item_model_draws(source, _DRAWS)
        mean, sd = draws["ability_mean"].mean(0), draws["ability_sd"].mean(0)
        low, high = np.clip([low, high], (mean - 4 * sd).min(), (mean + 4 * sd).max())
        low = min(low, (mean - 3 * sd).min())
        high = max(high, (mean + 3 * sd).max())
    elif low < 3 and high > -3:
        low, high = min(low, -3), max(high, 3)
    return np.linspace(low, high, _POINTS if len(bank.items) > 24 else 2 * _POINTS)


def _item_panels(
    source: ItemSource, items: Names | None, theta: ArrayLike | None, y: str
) -> tuple[ItemBank, np.ndarray, Figure, list[Axes]]:
    bank = _chosen(source, items)
    style.check_size(len(bank.items), style.MAX_PANELS, "items", "items")
    points = _abilities(source, bank, theta)
    figure, axes = style.panels(bank.items, "Ability" + " on the item's scale" * bool(scale_names(source)), y)
    for ax in axes:
        ax.margins(x=0)
        ax.set_xlim(*ax.xaxis.get_major_locator().nonsingular(points[0], points[-1]))
    return bank, points, figure, axes


def _probabilities(
    ax: Axes, x: np.ndarray, draws: np.ndarray, colours: Sequence[ColorType], prob: float
) -> None:
    """A curve for each entry of the second axis of `draws`."""
    for curve, colour in zip(draws.swapaxes(0, 1), colours, strict=False):
        style.band(ax, x, summarise("p", curve, prob), "p", colour)
    ax.set(ylim=(0, 1.03), yticks=[0, 0.5, 1])


def _score_legend(figure: Figure, ax: Axes, colours: Sequence[ColorType], first: int, name: str) -> None:
    for score, colour in enumerate(colours, first):
        ax.plot([], [], color=colour, label=f"{name if len(colours) < 8 or score == first else ''}{score}")
    style.legend(figure, [ax])


@style.plot
def plot_category_curves(
    source: ItemSource,
    *,
    items: Names | None = None,
    theta: ArrayLike | None = None,
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> Figure:
    """The probability of each score against ability, in a panel for each item.

    Scores count from 0. A curve that is nowhere on top marks a disordered step, which is no defect.

    Parameters
    ----------
    source : fit, item table or its path
        A fit gives bands, from 400 draws. A table holds no joint uncertainty, so it gives lines alone.
    items : list or glob, optional
        The items to show, at most 300.
    theta : array, optional
        The abilities; by default a range that holds the persons and the steps.
    prob : float
        The probability of the bands.
    model : optional
        For a loaded fit of `item_model`, its model.

    Examples
    --------
    >>> steps = pd.DataFrame({"item": "q", "step": [1, 2], "model": "pcm", "difficulty": [-1, 1]})
    >>> plot_category_curves(steps).axes[0].get_title("left")
    'q'
    """
    source = with_model(source, model)
    bank, points, figure, axes = _item_panels(source, items, theta, "Probability of the score")
    colours = style.colours(bank.n_categories.max())
    for item, ax in enumerate(axes):
        _probabilities(ax, points, bank.probabilities(item, points), colours, prob)
    _score_legend(figure, axes[0], colours, 0, "score ")
    return figure


@style.plot
def plot_cumulative_curves(
    source: ItemSource,
    *,
    items: Names | None = None,
    theta: ArrayLike | None = None,
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> Figure:
    """The probability of each score or a higher one, with the Thurstonian thresholds where it is 1/2.

    A threshold is marked at its posterior median. The arguments are those of `plot_category_curves`.
    """
    source = with_model(source, model)
    bank, points, figure, axes = _item_panels(source, items, theta, "Probability of at least the score")
    colours = style.colours(bank.n_categories.max())[1:]
    for item, ax in enumerate(axes):
        _probabilities(ax, points, 1 - bank.probabilities(item, points).cumsum(1)[:, :-1], colours, prob)
        draws = step_thresholds(bank, item)[0]
        marks = summarise("x", draws, prob) | {"x": np.median(draws, axis=0)}
        ax.vlines(marks["x"], 0, 0.5, colors=colours, linestyle=":", linewidth=0.8)
        half = [np.full(draws.shape[1], 0.5)]
        style.whiskers(ax, style.ends(marks, "x"), half, style.INK, markersize=2.5, label="threshold")
    _score_legend(figure, axes[0], colours, 1, "score ≥ ")
    return figure


@style.plot
def plot_expected_scores(
    source: ItemSource,
    observed: pd.DataFrame | None = None,
    *,
    items: Names | None = None,
    theta: ArrayLike | None = None,
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> Figure:
    """Each item's expected score against ability, with the observed means, which should lie on it.

    Parameters
    ----------
    observed : DataFrame, optional
        The result of `observed_means`. A fit's own is the default, and an item table has none.
    source, items, theta, prob, model
        As in `plot_category_curves`.
    """
    source = with_model(source, model)
    bank, points, figure, axes = _item_panels(source, items, theta, "Expected score")
    if observed is None and isinstance(source, xr.DataTree):
        observed = observed_means(source, prob=prob)
    if observed is not None:
        style.check_table(observed, ["item", "ability", "observed"], "observed_means")
    for item, ax in enumerate(axes):
        style.band(ax, points, summarise("y", bank.expected_score(item, points), prob), "y", label="model")
        if observed is not None:
            bins = observed[observed["item"] == bank.items[item]]
            means = style.ends(bins, "observed")
            style.whiskers(ax, [bins["ability"]], means, style.INK, markersize=2.5, label="observed mean")
        top = bank.n_categories[item] - 1
        ax.set_ylim(-0.04 * top, 1.04 * top)
        ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    style.legend(figure, axes[:1])
    return figure


@style.plot
def plot_information(
    source: ItemSource,
    *,
    items: Names | None = None,
    theta: ArrayLike | None = None,
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> Figure:
    """The information of the chosen items together, the standard error that it implies, and each item's own.

    The arguments are those of `plot_category_curves`, with no limit on the items. Each scale gets a row.
    """
    source = with_model(source, model)
    parts: dict[str, tuple[ItemSource, Names | None]] = {"": (source, items)}
    if isinstance(source, xr.DataTree) and scale_names(source):
        parts = {scale: part for scale, part in items_by_scale(source, items).items() if part[1] != []}
    figure = style.canvas(0.7 + 2.6 * len(parts))
    for axes, (scale, (part, names)) in zip(
        figure.subplots(len(parts), 3, squeeze=False), parts.items(), strict=True
    ):
        bank = _chosen(part, names)
        few = len(parts) == 1 and len(bank.items) <= len(style.PALETTE)
        _draw_information(axes, bank, _abilities(part, bank, theta), few, prob)
        for ax in axes:
            ax.set_xlabel(f"Ability: {style.label(scale)}" if scale else "Ability")
        if few:
            style.legend(figure, axes[2:])
    return figure


def _draw_information(
    axes: Sequence[Axes], bank: ItemBank, points: np.ndarray, few: bool, prob: float
) -> None:
    total, error, each = axes
    table = information(bank, points, prob=prob)
    style.band(total, points, table, "information")
    style.band(error, points, table, "standard_error")
    tables = information(bank, points, per_item=True, prob=prob)
    for place, (name, curve) in enumerate(tables.groupby("item", sort=False)):
        if few:
            style.band(
                each, points, curve, "information", style.PALETTE[place], label=f" {style.label(name)}"
            )
        else:
            each.plot(points, curve["information"], color=style.BLUE, alpha=0.35, linewidth=0.7)
    titles = ("Test information", "Standard error of ability", "Item information")
    for ax, title in zip(axes, titles, strict=True):
        ax.set(title=title, ylim=(0, None))
    # Far from the items the error grows without bound, which would flatten the part that matters.
    error.set_ylim(0, min(error.get_ylim()[1], 5 * table["standard_error"].min()))
