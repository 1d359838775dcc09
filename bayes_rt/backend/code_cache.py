"""Machine code on disk: one checksummed file for each function, named after all that went into it.

Numba's own cache looks at one source file only, so it keeps stale code when a callee changes, and it
raises where a file is damaged or cannot be written. Here either costs a compilation.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import pytensor
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}
_NUMBA_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    return Path(pytensor.config.base_compiledir, "bayes_rt")


def _in_library(module_name: str | None) -> bool:
    return (module_name or "builtins").partition(".")[0] in _LIBRARIES


@functools.cache
def source_digest(module_name: str) -> str:
    """Of a module's file. One without a file, as in a notebook, is new in each process."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else uuid.uuid4().hex


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def _ingredients(value: Any, names: set[str], seen: set[int]) -> Iterator[str]:
    """The sources of all functions that a value can reach, and the constants that they read."""
    if options := getattr(value, "__dict__", {}).get("targetoptions"):
        yield str(
            {name: sorted(given) if isinstance(given, set) else given for name, given in options.items()}
        )
    if isinstance(value, ModuleType):
        parts = [] if _in_library(value.__name__) else sorted(names & vars(value).keys())
        for name in parts:
            yield from _ingredients(vars(value)[name], names - {name}, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple | list):
        for part in value:
            yield from _ingredients(part, names, seen)
    elif isinstance(function := inspect.unwrap(value), FunctionType):
        yield f"{function.__module__}.{function.__qualname__}"
        if id(function) not in seen and not _in_library(function.__module__):
            seen.add(id(function))
            yield source_digest(function.__module__)
            used = _names_in(function.__code__)
            reached = [function.__globals__[name] for name in sorted(used & function.__globals__.keys())]
            enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
            yield from _ingredients([*reached, *enclosed, function.__defaults__], used, seen)
    else:
        yield repr(sorted(value) if isinstance(value, set | frozenset) else value)
        if not _in_library(home := (value if isinstance(value, type) else type(value)).__module__):
            yield source_digest(home)


def code_key(function: Callable[..., Any], options: dict[str, Any]) -> str:
    """A text that changes with anything that a function compiles in."""
    return "\n".join(_ingredients([function, *options.items()], set(), set()))


class CodeCache(NullCache):
    """Takes the place of a numba function's cache. `key` is asked only when the function is needed."""

    def __init__(self, name: str, key: Callable[[], str]) -> None:
        self._name, self._key = name, functools.cache(key)

    def path(self, signature: Any, codegen: Any) -> Path:
        settings = [getattr(numba.config, name) for name in _NUMBA_SETTINGS]
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        content = repr((self._key(), str(signature), codegen.magic_tuple(), settings, versions))
        name = f"{self._name}-{hashlib.sha256(content.encode()).hexdigest()[:40]}"
        return cache_folder() / name

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        try:
            stored = self.path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != checksum:
            return None
        # Finished code needs numba's allocator, but not the registries that take a quarter second to load.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        # Such code holds addresses that mean nothing in another process.
        if result.library.has_dynamic_globals or result.lifted:
            return
        content, path = dumps(result._reduce()), self.path(signature, result.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(content).digest() + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
