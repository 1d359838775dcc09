"""Earlier results that a command takes as its input."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from ..data.files.sources import file_labels

FIT = "fit.nc"


def result_file(path: Path) -> Path:
    """A saved fit or an item table. A folder of results stands for its fit."""
    path = path.expanduser()
    path = path / FIT if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return path


def result_names(paths: Sequence[Path]) -> list[str]:
    """Short names that tell saved fits apart."""
    short = [label.removesuffix(f"/{FIT}").removesuffix(".nc") for label in file_labels(paths)]
    return short if len(set(short)) == len(short) else file_labels(paths)


def load_fit(path: Path) -> xr.DataTree:
    """A saved fit, where a saved plan will not do."""
    from ..workflow.storage import load

    if not isinstance(fit := load(path), xr.DataTree):
        raise ValueError(f"{path} is a saved plan, and this command needs a fit.")
    return fit


def load_items(path: Path) -> xr.DataTree | Path:
    """A saved fit, or the path of an item table."""
    path = result_file(path)
    return load_fit(path) if path.suffix.lower() == ".nc" else path
