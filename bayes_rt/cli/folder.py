"""A job's output folder, in which old and new results never mix and nothing partial looks whole."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import __version__

RECORD, CHECKPOINT = "run.json", "checkpoint"
_DRAFTS = ".*.partial*"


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

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT

    def check(self, inputs: Iterable[Path], overwrite: bool) -> None:
        """Refuse, before any work, a folder that cannot take the results or in which they could do harm."""
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise ValueError(f"Cannot write in {nearest}: {error.strerror}. Give another --out.") from None
        if nearest != self.path:
            return
        for source in inputs:
            if self.path.resolve() in (source.parent.resolve(), source.resolve().parent):
                raise ValueError(
                    f"{self.path} holds the input {source.name}. Give --out a folder of its own."
                )
        earlier = _earlier_run(self.path)
        harmless = [CHECKPOINT] if self.resumable else []
        if self.resumable and earlier.get("command") == self.command and not earlier.get("finished"):
            harmless += [RECORD, *earlier["files"]]
        held = [path for path in self.path.iterdir() if path.name not in harmless and not path.match(_DRAFTS)]
        if held and not overwrite:
            raise FileExistsError(
                f"{self.path} exists and is not empty. Give another --out, or --overwrite to replace the "
                "results in it."
            )

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        """Add the file that `writer` makes at the path it is given."""
        from ..workflow.storage import atomically

        self.path.mkdir(parents=True, exist_ok=True)
        with atomically(self.path / name) as draft:
            writer(draft)
            if not self.written:
                self._remove_earlier_run(name, draft)
            self._record([*self.written, name], finished=False)
        self.written.append(name)

    def finish(self, verdict: str) -> None:
        """Record that every file is there."""
        self._record(self.written, finished=True, verdict=verdict)

    def _remove_earlier_run(self, first: str, draft: Path) -> None:
        earlier = _earlier_run(self.path).get("files", [])
        self._record(earlier, finished=False)
        for path in list(self.path.iterdir()):
            stale = path.name in earlier or path.match(_DRAFTS)
            if stale and path.name == CHECKPOINT and not self.resumable:
                shutil.rmtree(path)
            elif stale and path.is_file() and path.name not in (first, draft.name, RECORD):
                path.unlink()

    def _record(self, files: list[str], **state: Any) -> None:
        from ..workflow.storage import atomically

        own = [*files, CHECKPOINT] if self.resumable else files
        record = {"bayes_rt": __version__, "command": self.command, **state, "files": own}
        with atomically(self.path / RECORD) as draft:
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
