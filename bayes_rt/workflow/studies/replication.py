"""The one loop behind calibration, recovery and planning: many fits, anywhere, resumable."""

import contextlib
import functools
import itertools
import json
import os
import re
import threading
import uuid
import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import loky
import numpy as np

from ...backend.threads import one_blas_thread, usable_cores
from ...backend.versions import versions
from ..resources import integer_seed, progress_bar
from .fingerprints import fingerprint, source_digest

Result = dict[str, Any]
Worker = Callable[[np.random.Generator], Result]
MAX_SIMULATIONS = 1_000_000
_WORKER = threading.local()


@dataclass(frozen=True, eq=False)
class Study:
    """One kind of replication.

    `worker(**inputs)` is made once in each worker, and is then called with one generator after another. It
    returns a dict that JSON can hold. `label` names the study's stream of random numbers. Replications travel
    to workers `batch` at a time, since sending one can cost more than running it.
    """

    label: str
    worker: Callable[..., Worker]
    inputs: Mapping[str, Any]
    count: int
    batch: int = 1

    @functools.cached_property
    def ready(self) -> Any:
        """A worker in this process. Making it shows faults in the inputs, and puts compiled code on disk."""
        return self.worker(**self.inputs)

    @functools.cached_property
    def payload(self) -> tuple[str, bytes]:
        """What another process needs to make a worker, and a name under which to keep that."""
        return uuid.uuid4().hex, cloudpickle.dumps((self.worker, dict(self.inputs)))

    def key(self) -> str:
        content = [self.label, self.worker.__qualname__, self.inputs, versions(), source_digest()]
        return fingerprint(content)[:24]


@dataclass(frozen=True, eq=False)
class _Task:
    """Some replications of one study."""

    study: Study
    seed: int
    indices: tuple[int, ...]

    @property
    def entropies(self) -> list[list[int]]:
        return [[self.seed, zlib.crc32(self.study.label.encode()), index] for index in self.indices]


def _replicate_one(worker: Worker, entropy: list[int]) -> Result:
    with one_blas_thread():
        try:
            # Through JSON and back, so that a fresh result equals one that was read from a checkpoint.
            return json.loads(
                json.dumps(worker(np.random.default_rng(entropy)), default=lambda array: array.tolist())
            )
        except (ArithmeticError, RuntimeError, ValueError) as error:
            return {"status": "error", "problem": f"{type(error).__name__}: {error}"}


def _replicate_elsewhere(name: str, payload: bytes, entropies: list[list[int]]) -> list[Result]:
    if getattr(_WORKER, "name", None) != name:
        worker, inputs = cloudpickle.loads(payload)
        _WORKER.ready, _WORKER.name = worker(**inputs), name
    return [_replicate_one(_WORKER.ready, entropy) for entropy in entropies]


def _read_checkpoint(path: Path) -> dict[int, Result]:
    """Whole lines only: a kill can cut the last one short, and it is then dropped from the file."""
    if not path.exists():
        return {}
    content = path.read_bytes()
    whole = content[: content.rfind(b"\n") + 1]
    os.truncate(path, len(whole))
    try:
        return dict(json.loads(line) for line in whole.splitlines())
    except ValueError as error:
        raise ValueError(
            f"The checkpoint {path} is damaged. Delete it to run its simulations again."
        ) from error


def _on_executor(
    executor: futures.Executor, tasks: list[_Task], window: int
) -> Generator[tuple[_Task, list[Result]]]:
    waiting = iter(tasks)
    running: dict[futures.Future[list[Result]], _Task] = {}
    try:
        while True:
            for task in itertools.islice(waiting, window - len(running)):
                running[executor.submit(_replicate_elsewhere, *task.study.payload, task.entropies)] = task
            if not running:
                return
            for done in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                yield running.pop(done), done.result()
    finally:
        for future in running:
            future.cancel()


def _locally(tasks: list[_Task], cores: int) -> Generator[tuple[_Task, list[Result]]]:
    """In this process, or on workers that need no `__main__` guard and are replaced if one is killed."""
    if cores == 1 or len(tasks) < 2:
        for task in tasks:
            yield task, [_replicate_one(task.study.ready, entropy) for entropy in task.entropies]
        return
    left = dict.fromkeys(tasks)
    for attempts_left in (2, 1, 0):
        threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        pool = loky.get_reusable_executor(max_workers=cores, timeout=30, env=threads)
        try:
            for task, results in _on_executor(pool, list(left), 2 * cores):
                del left[task]
                yield task, results
            return
        except futures.BrokenExecutor:
            if not attempts_left:
                raise


@dataclass(frozen=True)
class Execution:
    """Where and how replications run. Of these, only the seed changes their results."""

    random_seed: int | np.random.Generator | None = None
    cores: int | None = None
    executor: Any = None
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool | None = None

    def _folder(self) -> Path | None:
        if self.checkpoint is None:
            return None
        folder = Path(self.checkpoint).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def seed(self) -> int:
        """Without a seed, a checkpoint keeps the one that was drawn, so that the same call resumes."""
        seed, folder = integer_seed(self.random_seed), self._folder()
        if folder is None or self.random_seed is not None:
            return seed
        # Anything else in the folder, such as a file manager's or a sync service's files, is ignored.
        kept = [int(path.name[5:]) for path in folder.iterdir() if re.fullmatch(r"seed-[0-9]+", path.name)]
        if not kept:
            (folder / f"seed-{seed}").touch()
        return min(kept, default=seed)

    def seeded(self) -> "Execution":
        """The same with its seed drawn, for a job that runs in several rounds."""
        return replace(self, random_seed=self.seed)

    def run(
        self, studies: Sequence[Study], description: str = "Simulating"
    ) -> tuple[list[list[Result]], int]:
        """Each study's results in the order of their indices, and the seed.

        A replication's random numbers depend on the seed, its study's label and its index alone. One that
        raises a numerical error has the status "error".
        """
        if (total := sum(study.count for study in studies)) > MAX_SIMULATIONS:
            raise ValueError(f"That is {total:,} simulations, and the limit is {MAX_SIMULATIONS:,}.")
        folder, seed, cores = self._folder(), self.seed, usable_cores(self.cores)
        paths = {study: folder / f"{study.key()}-{seed}.jsonl" for study in studies} if folder else {}
        results = {study: _read_checkpoint(paths[study]) if paths else {} for study in studies}
        tasks: list[_Task] = []
        for study in studies:
            if missing := [index for index in range(study.count) if index not in results[study]]:
                _ = study.ready
                tasks += [_Task(study, seed, batch) for batch in itertools.batched(missing, study.batch)]
        executor = self.executor.get_executor() if hasattr(self.executor, "get_executor") else self.executor
        finished = _locally(tasks, cores) if executor is None else _on_executor(executor, tasks, 1024)
        done = total - sum(len(task.indices) for task in tasks)
        with (
            progress_bar(self.progress, description, "fits", total, done) as bar,
            contextlib.closing(finished),
        ):
            for task, batch in finished:
                numbered = list(zip(task.indices, batch, strict=True))
                results[task.study].update(numbered)
                if paths:
                    with paths[task.study].open("a") as file:
                        file.writelines(json.dumps(entry) + "\n" for entry in numbered)
                bar.update(len(batch))
        ordered = [[results[study][index] for index in range(study.count)] for study in studies]
        for rows in ordered:
            if all(result["status"] == "error" for result in rows):
                raise RuntimeError(f"All {len(rows)} simulations failed. The first: {rows[0]['problem']}")
        return ordered, seed
