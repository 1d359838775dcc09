"""Keeping the garbage collector out of imports and compilations. This module loads no library."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes a great many lasting objects, which the collector would visit again and again."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            # This files the new objects as old without a visit.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
