"""How many threads compute."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from loky import cpu_count
from threadpoolctl import ThreadpoolController

from ..data.names import whole_number

# threadpoolctl does not reach Apple's BLAS, which reads this variable instead.
if sys.platform == "darwin":
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")

_LOCK = threading.Lock()
_HOLDERS: list[Any] = []


def usable_cores(asked: int | None = None) -> int:
    """The number asked for, or all that the process's affinity and its container's quota allow."""
    return cpu_count() if asked is None else whole_number("cores", asked)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for one)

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
