"""Which releases computed a result."""

from importlib.metadata import version

_PACKAGES = ("bayes_rt", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")


def versions() -> dict[str, str]:
    """The versions of the packages that decide a result."""
    return {name: version(name) for name in _PACKAGES}
