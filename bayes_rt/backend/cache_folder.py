"""PyTensor refuses to load unless it can write to its folder. This module must not import it."""

import atexit
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    if not os.path.exists(folder):  # noqa: PTH110  (pathlib raises where the parent is closed)
        return folder != folder.parent and _is_writable(folder.parent)
    return folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)


def ensure_writable() -> None:
    """Give this process and its workers a temporary folder, if PyTensor's own is closed to them."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    stated = re.findall(r"base_compiledir=([^,]+)", flags)
    local = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    usual = Path(local, "PyTensor") if local else "~/.pytensor"
    folder = Path(os.path.expanduser(stated[-1].strip("'\"") if stated else usual)).absolute()  # noqa: PTH111
    if not (_is_writable(folder) and all(map(_is_writable, folder.glob("compiledir_*")))):
        temporary = tempfile.mkdtemp(prefix="bayes_rt-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={Path(temporary).as_posix()}".lstrip(",")
