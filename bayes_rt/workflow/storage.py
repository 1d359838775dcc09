"""Saving and loading fits."""

import contextlib
import hashlib
import io
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from ..data import checked_keywords
from ..models.record import FORMAT_VERSION

# Plans bring the whole workflow with them, for which the saving of a fit need not wait.
if TYPE_CHECKING:
    from .planning.plans import Plan, SequentialPlan

# HDF5's checksums cover only arrays of numbers, and a block of zeros passes them. So a file ends with this
# mark and a digest of all before it, which other readers ignore, and which is gone if they rewrite the file.
_SEAL, _DIGEST_BYTES = b"bayes_rt sha256:", 32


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


def _with_checksums(tree: xr.DataTree) -> dict[str, dict[Any, dict[str, bool]]]:
    return {
        group.path: {
            name: {"fletcher32": True}
            for name, variable in group.to_dataset(inherit=False).variables.items()
            if variable.ndim and variable.size and variable.dtype.kind in "biuf"
        }
        for group in tree.subtree
    }


def _read_tree(path: Path) -> xr.DataTree:
    content = memoryview(path.read_bytes())
    end = len(content) - len(_SEAL) - _DIGEST_BYTES
    if (
        content[end:-_DIGEST_BYTES] == _SEAL
        and content[-_DIGEST_BYTES:] != hashlib.sha256(content[:end]).digest()
    ):
        raise ValueError("its content differs from what was saved.")
    return xr.load_datatree(io.BytesIO(content.obj), engine="h5netcdf")


@checked_keywords
def save(
    fit: "xr.DataTree | Plan | SequentialPlan", path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a fit or a plan as one netCDF file, which `load` opens. So does plain ArviZ, for a fit.

    The file appears whole or not at all. It holds the data that were fitted, with the persons' labels.

    Parameters
    ----------
    overwrite
        Whether to replace a file that exists.
    """
    if not isinstance(fit, xr.DataTree):
        from .planning import plan_files, plans

        fit = plan_files.plan_to_tree(fit) if isinstance(fit, plans.Plan | plans.SequentialPlan) else fit
    if not isinstance(fit, xr.DataTree) or "bayes_rt_format" not in fit.attrs:
        raise TypeError("save takes a fit from bayes_rt.sample, or a plan, and then the path.")
    target = free_path(path, overwrite)
    # HDF5 can crash the process when a disk fills under it, so the file is made in memory first.
    content = fit.to_netcdf(engine="h5netcdf", encoding=_with_checksums(fit))
    with atomically(target) as draft, draft.open("wb") as file:
        file.writelines([content, _SEAL, hashlib.sha256(content).digest()])


def load(path: str | os.PathLike[str]) -> "xr.DataTree | Plan | SequentialPlan":
    """Read a fit or a plan that `save` wrote. It runs no code from the file, and leaves the file closed."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no file {source}.")
    try:
        fit = _read_tree(source)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(f"{source} is not a saved fit, or is damaged: {error}") from error
    if "bayes_rt_format" not in fit.attrs:
        raise ValueError(f"{source} was not saved by bayes_rt. Open it with arviz.from_netcdf.")
    if fit.attrs["bayes_rt_format"] > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format {fit.attrs['bayes_rt_format']}, and this bayes_rt reads up to "
            f"{FORMAT_VERSION}. Upgrade bayes_rt."
        )
    if "bayes_rt_plan" not in fit.attrs:
        return fit
    from .planning.plan_files import plan_from_tree

    return plan_from_tree(fit)
