"""The parts of a report, and their HTML."""

import base64
import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..backend.helpers import later
from .rendering import image
from .style import plot_settings
from .tables import flat

MAX_ROWS = 1000
_OPEN_ROWS, _LONGEST_TEXT = 15, 400
_LABELS = ("person", "item", "level", "size", "code")

# A block names its macro in the template, under "kind".
type Block = dict[str, Any]


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. `inferred` marks one that rests on the posterior draws."""

    title: str
    blocks: Sequence[Block]
    inferred: bool = False


@dataclass(frozen=True)
class Page:
    """A report. `verdict` comes first, and unless `sound` every inferred section carries a warning."""

    title: str
    verdict: Block
    sections: Sequence[Section]
    footer: str
    sound: bool = True


def text(content: str) -> Block:
    return {"kind": "text", "text": content}


def code(content: str) -> Block:
    return {"kind": "code", "text": content}


def bullets(lines: Iterable[str]) -> Block:
    return {"kind": "bullets", "lines": list(lines)}


def status(tone: str, headline: str, lines: Iterable[str] = ()) -> Block:
    """A box whose tone is "good", "bad" or "unsure"."""
    return {"kind": "status", "tone": tone, "headline": headline, "lines": list(lines)}


def picture(title: str, figure: Figure, caption: str) -> Block:
    """As an image, an SVG can neither run a script nor load anything, and its text is still the browser's."""
    return {
        "kind": "picture",
        "title": title,
        "svg": later(image, figure, "svg", plot_settings()),
        "caption": caption,
    }


def _number(value: float) -> str:
    if math.isnan(value):
        return ""
    if 99.95 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1 else f"{value:#.3g}" if value else "0"


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, float | np.floating):
        return _number(float(value))
    return "" if value is None or value is pd.NA else str(value)[:_LONGEST_TEXT]


def table(title: str, frame: pd.DataFrame, caption: str = "", most: int = MAX_ROWS) -> Block:
    """A table cut after `most` rows, and folded if long. An estimate shares a cell with its interval."""
    shown = flat(frame.head(most))
    estimates = [name for name in shown if f"{name}_lower" in shown and f"{name}_upper" in shown]
    hidden = {f"{name}_{part}" for name in estimates for part in ("sd", "se", "lower", "upper")}
    columns = []
    for place, (name, values) in enumerate(shown.items()):
        is_label = name in _LABELS or (place == 0 and name != "n" and values.dtype.kind in "iu")
        cells = [(str(value)[:_LONGEST_TEXT] if is_label else _cell(value), "") for value in values]
        if name in estimates:
            spans = zip(cells, shown[f"{name}_lower"], shown[f"{name}_upper"], strict=True)
            cells = [
                (own, f"{_cell(low)} to {_cell(high)}" if low < high else "") for (own, _), low, high in spans
            ]
        if name not in hidden and any(own for own, _ in cells):
            numeric = values.dtype.kind in "iuf" and not is_label
            columns.append({"name": str(name).replace("_", " "), "numeric": numeric, "cells": cells})
    if len(frame) > most:
        caption = f"{caption} The first {most:,} of {len(frame):,} rows are shown.".strip()
    return {
        "kind": "table",
        "title": title,
        "caption": caption,
        "columns": columns,
        "shown": len(shown),
        "rows": len(frame),
        "open": len(shown) <= _OPEN_ROWS,
    }


def html(page: Page) -> str:
    pictures = [block for section in page.sections for block in section.blocks if "svg" in block]
    # Other processes work through them from the first.
    for block in reversed(pictures):
        block["data"] = base64.b64encode(block["svg"]()).decode()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_rt.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(page=page)
