"""Turning figures into image files, in other processes too. Those load matplotlib and nothing of ours."""

import contextlib
import io
import multiprocessing
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import matplotlib.style
from loky import ProcessPoolExecutor
from matplotlib.figure import Figure

# One process makes the figures, and cannot keep more than these busy.
_MOST_HELPERS = 3
_HAND_OVER: ContextVar[Callable[..., Future[bytes]] | None] = ContextVar("hand_over", default=None)


def image(figure: Figure, kind: str, style: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", dict(style)]):
        figure.savefig(buffer, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def _warm_up() -> None:
    figure = Figure()
    figure.add_subplot()
    image(figure, "svg", {})


@contextlib.contextmanager
def rendering_aside(cores: int) -> Iterator[None]:
    """Let other processes render what `svg_later` is given, while this one makes the next figures."""
    helpers = min(cores - 1, _MOST_HELPERS)
    # A daemon, such as a worker of a pool, may start no process.
    if not helpers or multiprocessing.current_process().daemon:
        yield
        return
    processes, threads = ProcessPoolExecutor(helpers), ThreadPoolExecutor(helpers)
    # A thread for each process hands over one figure at a time, so that the others can be taken back.
    token = _HAND_OVER.set(lambda *job: threads.submit(lambda: processes.submit(image, *job).result()))
    try:
        for _ in range(helpers):
            threads.submit(lambda: processes.submit(_warm_up).result())
        yield
    finally:
        _HAND_OVER.reset(token)
        threads.shutdown(wait=False, cancel_futures=True)
        processes.shutdown(kill_workers=True)


def svg_later(figure: Figure, style: Mapping[str, Any]) -> Callable[[], bytes]:
    """A function that gives the figure's SVG. It renders it, unless another process has begun to."""
    hand_over = _HAND_OVER.get()
    job: Future[bytes] = hand_over(figure, "svg", style) if hand_over else Future()
    return lambda: image(figure, "svg", style) if job.cancel() else job.result()
