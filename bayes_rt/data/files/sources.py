"""The files that a path, a glob, a folder or a list stands for, and the text in them."""

import glob
import gzip
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from .. import limits
from ..columns import as_list, natural_key
from ..names import listing

type Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

WORKBOOKS = (".xlsx", ".xlsm")
TYPED = (".parquet", ".pq", ".sav", ".zsav", ".dta", ".rds", ".rda", ".rdata")
JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".txt", ".dat", *JSON, *WORKBOOKS, *TYPED)
_UNSUPPORTED = (".xls", ".ods", ".numbers", ".mat", ".zip", ".psydat", ".edat", ".edat2", ".edat3")
# A table has few letters to judge by, so every further candidate costs accuracy on these.
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "cp1251",
    "gb18030",
]


def format_of(path: Path) -> str:
    """The extension that gives a file's format, which for ``a.csv.gz`` is ``.csv``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_one_file(source: Source) -> bool:
    """Whether `source` names a file, and so is no glob, folder or list."""
    return isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file()


def find_files(source: Source) -> list[Path]:
    """The files to read: those of a list in its order, and those of a glob or a folder sorted by name."""
    paths = [path for part in as_list(source) for path in _expand(Path(part).expanduser())]
    if not paths:
        raise ValueError("The list of files is empty.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"The list of files has one twice: {listing(map(str, paths))}.")
    for path in paths:
        kind = format_of(path)
        if kind in _UNSUPPORTED or (kind != path.suffix.lower() and kind in (*WORKBOOKS, *TYPED)):
            raise ValueError(
                f"Cannot read {path.suffix} files; save {path.name} as CSV, .xlsx, .sav or Parquet."
            )
    size = sum(path.stat().st_size for path in paths)
    limits.check_size(f"bytes in {listing([path.name for path in paths], 2)}", size, limits.MAX_FILE_BYTES)
    return paths


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [child for child in path.iterdir() if format_of(child) in _TABLES]
    else:
        # Only * and ? are wildcards, since brackets are common in the names of folders.
        found = list(map(Path, glob.glob(str(path).replace("[", "[[]"), recursive=True)))  # noqa: PTH207
    # Hidden files, and those by which Excel locks a workbook, are no data.
    found = [child for child in found if child.is_file() and not child.name.startswith((".", "~$"))]
    if not found:
        raise FileNotFoundError(f"There is no {'data file in' if path.is_dir() else 'file'} {path}.")
    if path.is_dir() and len(kinds := sorted(set(map(format_of, found)))) > 1:
        raise ValueError(
            f"{path} holds {listing(kinds)} files. Choose with a glob, such as {path / '*'}{kinds[0]}."
        )
    return sorted(found, key=lambda child: natural_key(str(child)))


def file_labels(paths: Sequence[Path]) -> list[str]:
    """The files' names, with as much of their folders as tells them apart."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    return [path.absolute().relative_to(root).as_posix() for path in paths]


def _unpacked(path: Path) -> bytes:
    try:
        with gzip.open(path) as stream:
            raw = stream.read(limits.MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is not a readable .gz file: {error}") from None
    limits.check_size(f"bytes in {path.name}, once unpacked", len(raw), limits.MAX_FILE_BYTES)
    return raw


def decode(path: Path, encoding: str | None, notes: list[str]) -> str:
    """The text of a file. An encoding that had to be guessed is added to `notes`."""
    import chardet

    raw = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    name = encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise ValueError(f"{path.name} does not look like text. If it is, give encoding=.")
    if encoding is None and not name.lower().startswith(("utf", "ascii")):
        notes.append(f"The file was decoded as {name}; encoding= overrides that.")
    try:
        return raw.decode(name).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot read {path.name} as {name}; give another encoding=. ({error})") from None
