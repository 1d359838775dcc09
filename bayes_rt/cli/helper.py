"""A second process for `bayes-rt fit`, which runs the checks and renders figures."""

import contextlib
import importlib
from collections.abc import Iterator

from loky import cpu_count

from ..backend.helpers import helping


def prepare() -> None:
    """Load what that needs, while the command's own process loads and samples."""
    importlib.import_module("..report.tables", __package__)
    importlib.import_module("..report.rendering", __package__).warm_up()


@contextlib.contextmanager
def helped(cores: int | None) -> Iterator[None]:
    with helping(cores or cpu_count(), f"{__name__}:prepare"):
        yield
