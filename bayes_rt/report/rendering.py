"""Turning figures into image files. A process that only does this loads matplotlib and nothing of ours."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure


def image(figure: Figure, kind: str, style: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", dict(style)]):
        figure.savefig(buffer, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def warm_up() -> None:
    """Load what a first figure needs."""
    figure = Figure()
    figure.add_subplot()
    image(figure, "svg", {})
