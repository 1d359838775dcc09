"""Other processes that take work off this one. What they have not begun, this one takes back."""

import contextlib
import functools
import multiprocessing
import pkgutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from loky import ProcessPoolExecutor

from .collector import collector_paused

# One process makes the work, and cannot keep more than these busy.
_MOST_HELPERS = 3
_HAND_OVER: ContextVar[Callable[..., Future[Any]] | None] = ContextVar("hand_over", default=None)


@collector_paused()
def _prepare(name: str) -> None:
    pkgutil.resolve_name(name)()


@contextlib.contextmanager
def helping(cores: int, preparation: str) -> Iterator[None]:
    """Let other processes do what `later` is given. Each first calls the function named ``module:name``.

    Inside another such context, that one's processes serve.
    """
    helpers = min(cores - 1, _MOST_HELPERS)
    # A daemon, such as a worker of a pool, may start no process.
    if helpers < 1 or multiprocessing.current_process().daemon or _HAND_OVER.get():
        yield
        return
    earlier = set(threading.enumerate())
    processes, threads = ProcessPoolExecutor(helpers), ThreadPoolExecutor(helpers)

    def hand_over(*job: Any) -> Future[Any]:
        # A thread for each process hands over one job at a time, so that the others can be taken back.
        return threads.submit(lambda: processes.submit(*job).result())

    token = _HAND_OVER.set(hand_over)
    try:
        for _ in range(helpers):
            hand_over(_prepare, preparation)
        yield
    finally:
        _HAND_OVER.reset(token)
        threads.shutdown(wait=False, cancel_futures=True)
        processes.shutdown(kill_workers=True)
        # The thread that fed them frees its semaphores last. Cut short by an exit, it is reported as a leak.
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "QueueFeederThread":
                thread.join(0.2)


def later[T](function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """A function that gives the result. It computes that itself, unless another process has begun to."""
    hand_over = _HAND_OVER.get()
    job: Future[T] = hand_over(function, *arguments) if hand_over else Future()
    here = functools.partial(function, *arguments)
    return lambda: here() if job.cancel() else job.result()
