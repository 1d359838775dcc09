"""How many threads compute."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for one)
from threadpoolctl import ThreadpoolController

from ..data.names import whole_number

_LOCK = threading.Lock()
_HOLDERS: list[Any] = []


def usable_cores(asked: int | None = None) -> int:
    if asked is not None:
        return whole_number("cores", asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Its products here are too small to share, and results then repeat exactly.

    The limit is the whole process's, so it ends only when the last thread that asked for it is done.
    """
    with _LOCK:
        _HOLDERS.append(_HOLDERS[0] if _HOLDERS else _thread_pools().limit(limits=1))
    try:
        yield
    finally:
        with _LOCK:
            limit = _HOLDERS.pop()
            if not _HOLDERS:
                limit.restore_original_limits()
