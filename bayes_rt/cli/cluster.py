"""The connection to a Dask cluster."""

import contextlib
from collections.abc import Iterator

from .output import say

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[dict[str, object]]:
    """The settings that run a study on the Dask scheduler at this address, if one is given."""
    if address is None:
        yield {}
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install bayes-rt with its extra: bayes-rt[dask].") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ValueError(f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} s.") from None
    with client:
        say(f"Connected to {address}. Workers now: {len(client.nthreads())}.")
        yield {"executor": client}
