"""A job's output folder, in which old and new results never mix and nothing partial looks whole."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from .. import __version__

RECORD, CHECKPOINT = "run.json", "checkpoint"
_DRAFTS = ".*.partial*"
_LOCK = ".bayes-rt.lock"
# What file managers and office programs leave in any folder that they show.
_CLUTTER = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini", re.IGNORECASE)
_CHECKPOINT_FILE = re.compile(r"[0-9a-f]{8,}-\d+\.jsonl")


def _earlier_run(path: Path) -> dict[str, Any]:
    """The record of the last run here. One that is damaged, or not ours, lets nothing be deleted."""
    try:
        record = json.loads((path / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("files"), list) else {}


@dataclass(frozen=True)
class Folder:
    """Each file appears whole. An earlier run's files stay until this run has its first, and then all go."""

    path: Path
    command: str
    resumable: bool
    written: list[str] = field(default_factory=list)
    # Files that could be neither removed nor replaced, as on Windows while another program has them open.
    stuck: list[str] = field(default_factory=list)

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT

    @contextlib.contextmanager
    def claimed(self, inputs: Iterable[Path], overwrite: bool) -> Iterator[None]:
        """Hold the folder for one job. It is refused, before any work, if the results could do harm there."""
        for source in inputs:
            if self.path.resolve() in (source.parent.resolve(), source.resolve().parent):
                raise ValueError(
                    f"{self.path} holds the input {source.name}. Give --out a folder of its own."
                )
        made = [path for path in (self.path, *self.path.absolute().parents) if not path.exists()]
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise FileExistsError(
                f"Another job is writing to {self.path}. Wait, or give another --out."
            ) from None
        except OSError as error:
            raise ValueError(f"Cannot write in {self.path}: {error.strerror}. Give another --out.") from None
        try:
            if not overwrite:
                self._check_empty()
            yield
        finally:
            with contextlib.suppress(OSError):
                (self.path / _LOCK).unlink()
            lock.release()
            with contextlib.suppress(OSError):
                for path in made:
                    path.rmdir()

    def _check_empty(self) -> None:
        earlier = _earlier_run(self.path)
        harmless = [CHECKPOINT] if self.resumable else []
        if self.resumable and earlier.get("command") == self.command and not earlier.get("finished"):
            harmless += [RECORD, *earlier["files"]]
        if any(
            path.name not in harmless and not _CLUTTER.fullmatch(path.name) for path in self.path.iterdir()
        ):
            raise FileExistsError(
                f"{self.path} exists and is not empty. Give another --out, or --overwrite to replace the "
                "results in it."
            )

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        """Add the file that `writer` makes at the path it is given."""
        from ..workflow.storage import atomically

        # The new file is safe under a name of its own before anything old is touched.
        target = self.path / name
        staged = target.with_stem(f"{target.stem}.new")
        with atomically(staged) as draft:
            writer(draft)
        is_first = not self.written
        self.written.append(staged.name)
        if is_first:
            self._remove_earlier_run(keep=(name, staged.name))
        self._record([*self.written, name], finished=False)
        try:
            staged.replace(target)
        except OSError:
            self.stuck.append(name)
        else:
            self.written[-1] = name

    def finish(self, verdict: str) -> None:
        """Record that every file is there, unless files of an earlier run are still among them."""
        stuck = [name for name in dict.fromkeys(self.stuck) if name not in self.written]
        self._record(self.written, finished=not stuck, verdict=verdict)
        if stuck:
            raise OSError(
                f"Could not replace {', '.join(stuck)} of the earlier run, which another program may have "
                "open. The new results of the same name have .new in theirs."
            )

    def _remove_earlier_run(self, keep: tuple[str, ...]) -> None:
        earlier = _earlier_run(self.path).get("files", [])
        self._record([*earlier, *self.written], finished=False)
        for path in list(self.path.iterdir()):
            if path.name == CHECKPOINT and path.name in earlier and not self.resumable:
                _remove_checkpoint(path)
            elif (
                (path.name in earlier or path.match(_DRAFTS))
                and path.is_file()
                and path.name not in (*keep, RECORD)
            ):
                try:
                    path.unlink()
                except OSError:
                    self.stuck.append(path.name)

    def _record(self, files: list[str], **state: object) -> None:
        from ..workflow.storage import atomically

        names = dict.fromkeys([*files, *self.stuck, *[CHECKPOINT] * self.resumable])
        record = {"bayes_rt": __version__, "command": self.command, **state, "files": list(names)}
        with atomically(self.path / RECORD) as draft:
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _remove_checkpoint(folder: Path) -> None:
    """Remove what a study wrote there, and the folder too if that was all."""
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if _CHECKPOINT_FILE.fullmatch(path.name):
                path.unlink()
        folder.rmdir()
