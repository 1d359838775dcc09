"""The look of every plot, and the marks that they share."""

import functools
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ..data import checked_keywords
from ..data.names import listing
from .rendering import image

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
INK, GREY, PALE = "#222222", "#777777", "#D9D9D9"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK)
WIDTH = 9.0  # inches
MAX_PANELS = 300
MAX_ROWS = 1000
MAX_POINTS = 2000
_WIDE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


@functools.cache
def plot_settings() -> dict[str, Any]:
    installed = set(fontManager.get_font_names())
    wide = [name for name in _WIDE_FONTS if name in installed][:1]
    return {
        # The last font has a placeholder for every character, and matplotlib warns unless it is named.
        "font.family": ["DejaVu Sans", *wide, "Last Resort High-Efficiency", "sans-serif"],
        "font.size": 8.5,
        "text.parse_math": False,
        "axes.titlesize": 9,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,
        "axes.titlepad": 4,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "axes.prop_cycle": mpl.cycler(color=PALETTE),  # type: ignore[attr-defined]
        "figure.labelsize": 8.5,
        "figure.titlesize": 10,
        "grid.color": "#EEEEEE",
        "legend.frameon": False,
        "lines.linewidth": 1.3,
        "lines.markersize": 4,
        "svg.fonttype": "none",
        "svg.hashsalt": "bayes_rt",
        **{
            f"{axis}tick.{key}": value
            for axis in "xy"
            for key, value in (("color", GREY), ("labelcolor", INK))
        },
    }


def plot[**P](function: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw in the package's style, whatever the user's settings are, and leave those alone."""

    @functools.wraps(function)
    def styled(*arguments: P.args, **options: P.kwargs) -> Figure:
        with mpl.style.context(["default", plot_settings()]):
            figure = function(*arguments, **options)
        # A notebook knows how to show a figure only once pyplot has been used, and ours never touch it.
        vars(figure)["_repr_png_"] = functools.partial(image, figure, "png", plot_settings())
        return figure

    return checked_keywords(styled)


def label(value: object, most: int = 28) -> str:
    """A user's label on one line. A long one loses its middle, since names often differ at the end."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def colours(count: int) -> list[Any]:
    """Distinct colours, or for many ordered things a ramp."""
    ramp = mpl.colormaps["viridis"](np.linspace(0, 0.9, count))
    return list(PALETTE[:count] if count <= len(PALETTE) else ramp)


def canvas(height: float, width: float = WIDTH) -> Figure:
    return Figure((width, height), layout="constrained")


def check_size(count: int, most: int, things: str, argument: str) -> None:
    if not 0 < count <= most:
        raise ValueError(f"A plot takes 1 to {most:,} {things}, not {count:,}. Choose with {argument}=.")


def check_table(table: Any, columns: Iterable[str], maker: str) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected the table from {maker}, not {type(table).__name__}.")
    if lacking := [name for name in columns if name not in table]:
        raise ValueError(f"Expected the table from {maker}. This one lacks {listing(lacking)}.")


def panels(
    titles: Sequence[object], x: str, y: str, most_columns: int = 6, tallest: float = 2.2
) -> tuple[Figure, list[Axes]]:
    """Small plots that keep their size however many there are. Fixed margins spare a slow layout pass."""
    columns = min(len(titles), most_columns, 3 if len(titles) < 10 else 4 if len(titles) < 25 else 6)
    rows = math.ceil(len(titles) / columns)
    width = WIDTH if columns > 1 else 6.0
    cell = (width - 0.45) / columns
    tall = min(0.62 * cell, tallest) + 0.5
    height = rows * tall + 0.8
    figure, axes = Figure((width, height)), []
    for n, title in enumerate(titles):
        ax, (row, column) = figure.add_axes((0, 0, 1, 1)), divmod(n, columns)
        place(ax, 0.7 + column * cell, height - 0.2 - (row + 1) * tall, cell - 0.42, tall - 0.5)
        text, room = label(title, int(25 * cell)), int(13 * cell)
        lines = textwrap.wrap(text, room, max_lines=2, placeholder="…") if len(text) > room else [text]
        ax.set_title("\n".join(lines), size=8.5 if len(lines) == 1 else 7, linespacing=1)
        ax.tick_params(labelsize=7, length=2, pad=2)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(4 if columns > 3 else 5, steps=[1, 2, 5, 10]))
        axes.append(ax)
    figure.supxlabel(x, y=0.1 / height)
    figure.supylabel(y, x=0.08 / width)
    return figure, axes


def inches(texts: Iterable[Text]) -> tuple[float, float]:
    """The largest width and height among lines of text, which are level or upright."""
    sizes = [(0.0, 0.0)]
    for text in texts:
        along, across, _ = text_to_path.get_text_width_height_descent(
            text.get_text(), text.get_fontproperties(), ismath=False
        )
        sizes.append((across, along) if text.get_rotation() else (along, across))
    # Fitted to the pixels of a screen, small type comes out up to an eighth wider than its 72 points an inch.
    return max(size[0] for size in sizes) / 63, max(size[1] for size in sizes) / 63


def place(ax: Axes, left: float, bottom: float, width: float, height: float) -> None:
    """Move a plot to a box that is given in inches."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    across, up = figure.get_size_inches()
    ax.set_position((left / across, bottom / up, width / across, height / up))


def legend(figure: Any, axes: Iterable[Axes], title: str | None = None) -> None:
    """One legend above all plots, with each label once."""
    entries = {name: mark for ax in axes for mark, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    where = "outside upper center" if figure.get_layout_engine() else "upper center"
    columns = max(1, min(len(entries), 140 // (6 + max(map(len, entries), default=0))))
    figure.legend(entries.values(), entries, loc=where, ncols=columns, title=title, borderaxespad=0.2)


def ends(table: Any, name: str) -> list[np.ndarray]:
    """A column, and the ends of its interval."""
    return [np.asarray(table[key], float) for key in (name, f"{name}_lower", f"{name}_upper")]


def band(ax: Axes, x: Any, table: Any, name: str, colour: Any = BLUE, **line: Any) -> None:
    """A curve with its interval."""
    middle, lower, upper = ends(table, name)
    if np.isfinite(lower).any():
        ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    ax.plot(x, middle, color=colour, **line)


def whiskers(ax: Axes, x: Any, y: Any, colour: Any = BLUE, alpha: float = 0.6, **marks: Any) -> None:
    """Points, of which each coordinate is either [values] or [values, lower, upper]."""
    if len(x) > 1:
        ax.hlines(y[0], x[1], x[2], color=colour, alpha=alpha, linewidth=1)
    if len(y) > 1:
        ax.vlines(x[0], y[1], y[2], color=colour, alpha=alpha, linewidth=1)
    ax.plot(x[0], y[0], **{"marker": "o", "linestyle": "", "color": colour} | marks)


def cloud(ax: Axes, x: Any, y: Any, colour: Any = BLUE) -> None:
    """A scatter plot, or a map of density where points would hide each other."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if len(x) <= MAX_POINTS:
        ax.plot(x, y, "o", color=colour, markersize=3, alpha=0.55, markeredgewidth=0)
    else:
        shades = mpl.colors.LinearSegmentedColormap.from_list("", ["#EDF1F4", colour])
        ax.hexbin(x, y, gridsize=40, mincnt=1, bins="log", cmap=shades, linewidths=0, rasterized=True)


def rule(ax: Axes, *, x: float | None = None, y: float | None = None, **line: Any) -> None:
    """Reference lines."""
    look: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": ":", "zorder": 1} | line
    if x is not None:
        ax.axvline(x, **look)
    if y is not None:
        ax.axhline(y, **look)


def diagonal(ax: Axes) -> None:
    low = min(ax.get_xlim()[0], ax.get_ylim()[0])
    high = max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot([low, high], [low, high], ":", color=GREY, linewidth=0.8, zorder=1, scalex=False, scaley=False)


def name_rows(ax: Axes, names: Sequence[object], most: int = 28) -> None:
    """Label rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), [label(name, most) for name in names], size=8)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def stripes(ax: Axes, rows: int) -> None:
    """Shade every other row, to lead the eye from a label across the plot."""
    ax.hlines(range(0, rows, 2), 0, 1, "#F3F3F3", linewidth=10, zorder=0, transform=ax.get_yaxis_transform())


def name_points(ax: Axes, names: Iterable[object], x: Any, y: Any) -> None:
    for name, *point in zip(names, x, y, strict=True):
        ax.annotate(
            label(name, 26), tuple(point), (3, 3), textcoords="offset points", size=7, in_layout=False
        )


def log_axis(axis: Axis) -> None:
    """A log scale with plain numbers. Call it after drawing."""
    assert axis.axes is not None
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1.0, 2.0, 5.0) if decades < 2.5 else (1.0,)
    axis.set_major_locator(MaxNLocator(4) if decades < 0.8 else LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
