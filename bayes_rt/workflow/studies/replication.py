"""The one loop behind calibration, recovery and planning: many fits, anywhere, resumable."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import threading
import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import loky
import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType

from ...backend.graphs import digest
from ...backend.threads import one_blas_thread, usable_cores
from ...backend.versions import versions
from ...models.recipe import recipe_of
from ...priors import priors_to_dict
from ..resources import progress_bar, settled_seed

Result = dict[str, Any]
MAX_SIMULATIONS = 1_000_000
_WORKER = threading.local()


def source_files() -> list[Path]:
    """The code that can change a result: all of the package but what presents results."""
    package = Path(__file__).parents[2]
    presenting = (package / "report", package / "cli")
    sources = (path for path in package.rglob("*.py") if not any(map(path.is_relative_to, presenting)))
    return sorted(sources, key=Path.as_posix)


@functools.cache
def _source_digest() -> str:
    """A checkout can change under one version number."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_files())).hexdigest()


def _fingerprint(value: Any) -> Any:
    """All of a model, or of another input, that can change a result, in a form that JSON can hold."""
    if isinstance(value, np.ndarray):
        return [value.shape, str(value.dtype), hashlib.sha256(np.ascontiguousarray(value)).hexdigest()]
    if not isinstance(value, pm.Model):
        return repr(value)
    recipe, record = recipe_of(value), recipe_of(value).record
    if recipe.family is not None:
        return [
            record.builder,
            record.options,
            priors_to_dict(record.priors),
            recipe.family.observations(record.data),
        ]
    graphs = [value.logp(), *value.basic_RVs, *value.deterministics]
    shared = [variable for variable in ancestors(graphs) if isinstance(variable, SharedVariable)]
    arrays = [
        np.asarray(variable.get_value()) for variable in shared if isinstance(variable.type, TensorType)
    ]
    # A graph with the user's own code is known only by its pickle, which may differ when nothing else does.
    key = digest(graphs, [*value.value_vars, *shared]) or hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    return [key, list(value.named_vars), arrays]


@dataclass(frozen=True, eq=False)
class Study:
    """One kind of replication.

    `worker(**inputs)` is made once in each worker, and is then called with one generator after another. It
    returns a dict that JSON can hold. `label` names the study's own stream of random numbers.
    """

    label: str
    worker: Callable[..., Callable[[np.random.Generator], Result]]
    inputs: Mapping[str, Any]
    count: int

    @functools.cached_property
    def ready(self) -> Any:
        """A worker in this process. Making it shows faults in the inputs, and puts compiled code on disk."""
        return self.worker(**self.inputs)

    def key(self) -> str:
        content = [self.label, self.worker.__qualname__, dict(self.inputs), versions(), _source_digest()]
        return hashlib.sha256(json.dumps(content, default=_fingerprint).encode()).hexdigest()[:24]


def _replicate_one(key: str, payload: bytes, entropy: list[int]) -> Result:
    ready = vars(_WORKER).setdefault("ready", {})
    if key not in ready:
        worker, inputs = cloudpickle.loads(payload)
        ready.clear()
        ready[key] = worker(**inputs)
    with one_blas_thread():
        try:
            # Through JSON and back, so that a fresh result equals one that was read from a checkpoint.
            return json.loads(
                json.dumps(ready[key](np.random.default_rng(entropy)), default=lambda array: array.tolist())
            )
        except (ArithmeticError, RuntimeError, ValueError) as error:
            return {"status": "error", "problem": f"{type(error).__name__}: {error}"}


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
    executor: Any, tasks: list[tuple[Any, tuple[Any, ...]]], window: int
) -> Generator[tuple[Any, Result]]:
    waiting = iter(tasks)
    running: dict[Any, Any] = {}
    try:
        while True:
            for name, arguments in itertools.islice(waiting, window - len(running)):
                running[executor.submit(_replicate_one, *arguments)] = name
            if not running:
                return
            for done in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                yield running.pop(done), done.result()
    finally:
        for future in running:
            future.cancel()


def _locally(tasks: list[tuple[Any, tuple[Any, ...]]], cores: int) -> Generator[tuple[Any, Result]]:
    """In this process, or on workers that need no `__main__` guard and are replaced if one is killed."""
    if cores == 1 or len(tasks) < 2:
        yield from ((name, _replicate_one(*arguments)) for name, arguments in tasks)
        return
    left = dict(tasks)
    for attempts_left in (2, 1, 0):
        threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        pool = loky.get_reusable_executor(max_workers=cores, timeout=30, env=threads)
        try:
            for name, result in _on_executor(pool, list(left.items()), 2 * cores):
                del left[name]
                yield name, result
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

    def _seed(self, folder: Path | None) -> int:
        """Without a seed, a checkpoint keeps the one that was drawn, so that the same call resumes."""
        seed = settled_seed(self.random_seed)
        if folder is None or self.random_seed is not None:
            return seed
        kept = sorted(folder.glob("seed-*"))
        if not kept:
            (folder / f"seed-{seed}").touch()
        return int(kept[0].name.removeprefix("seed-")) if kept else seed

    def run(
        self, studies: Sequence[Study], description: str = "Simulating"
    ) -> tuple[list[list[Result]], int]:
        """Each study's results in the order of their indices, and the seed.

        A replication's random numbers depend on the seed, its study's label and its index alone. One that
        raises a numerical error has the status "error".
        """
        if (total := sum(study.count for study in studies)) > MAX_SIMULATIONS:
            raise ValueError(f"That is {total:,} simulations, and the limit is {MAX_SIMULATIONS:,}.")
        folder = None if self.checkpoint is None else Path(self.checkpoint).expanduser()
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        seed, cores, tasks, results, paths = self._seed(folder), usable_cores(self.cores), [], [], []
        for n, study in enumerate(studies):
            key = study.key()
            paths.append(path := folder and folder / f"{key}-{seed}.jsonl")
            results.append(_read_checkpoint(path) if path else {})
            if missing := [index for index in range(study.count) if index not in results[n]]:
                _ = study.ready
                payload = cloudpickle.dumps((study.worker, dict(study.inputs)))
                stream = zlib.crc32(study.label.encode())
                tasks += [((n, index), (key, payload, [seed, stream, index])) for index in missing]
        executor = self.executor.get_executor() if hasattr(self.executor, "get_executor") else self.executor
        finished = _locally(tasks, cores) if executor is None else _on_executor(executor, tasks, 1024)
        with (
            progress_bar(self.progress, description, "fits", total, total - len(tasks)) as bar,
            contextlib.closing(finished),
        ):
            for (n, index), result in finished:
                results[n][index] = result
                if path := paths[n]:
                    with path.open("a") as file:
                        file.write(json.dumps([index, result]) + "\n")
                bar.update()
        vars(_WORKER).clear()
        ordered = [
            [own[index] for index in range(study.count)] for own, study in zip(results, studies, strict=True)
        ]
        for own in ordered:
            if all(result["status"] == "error" for result in own):
                raise RuntimeError(f"All {len(own)} simulations failed. The first: {own[0]['problem']}")
        return ordered, seed
