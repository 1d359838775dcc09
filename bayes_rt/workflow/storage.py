"""Saving and loading fits."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from ..data import checked_keywords
from ..models.record import FORMAT_VERSION


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once the block has written it whole."""
    draft = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def free_path(path: str | os.PathLike[str], overwrite: bool) -> Path:
    """The path, if a file may be written there."""
    target = Path(path).expanduser()
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. Pass overwrite=True to replace it.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist.")
    return target


@checked_keywords
def save(fit: xr.DataTree, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fit as one netCDF file, which `load` and plain ArviZ both open.

    The file appears whole or not at all. It holds the data that were fitted, with the persons' labels.

    Parameters
    ----------
    overwrite
        Whether to replace a file that exists.
    """
    if not isinstance(fit, xr.DataTree) or "bayes_rt_format" not in fit.attrs:
        raise TypeError("save takes a fit from bayes_rt.sample first, then the path.")
    target = free_path(path, overwrite)
    # HDF5 can crash the process when a disk fills under it, so the file is made in memory first.
    content = fit.to_netcdf(engine="h5netcdf")
    with atomically(target) as draft:
        draft.write_bytes(content)


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a fit that `save` wrote. It runs no code from the file, and leaves the file closed."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no file {source}.")
    try:
        fit = xr.load_datatree(source, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise ValueError(f"{source} is not a saved fit, or is damaged: {error}") from error
    if "bayes_rt_format" not in fit.attrs:
        raise ValueError(f"{source} was not saved by bayes_rt. Open it with arviz.from_netcdf.")
    if fit.attrs["bayes_rt_format"] > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format {fit.attrs['bayes_rt_format']}, and this bayes_rt reads up to "
            f"{FORMAT_VERSION}. Upgrade bayes_rt."
        )
    return fit
