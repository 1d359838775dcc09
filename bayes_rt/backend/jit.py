"""Numba's compiler, arranged so that each line of a kernel is optimised once.

Left to itself, numba optimises every function and makes machine code of it, and then does both again in
each of its callers. Here only the outermost function gets that treatment, which halves the wait.
"""

import contextlib
import ctypes
import functools
import pkgutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numba
from numba.core import compiler, registry
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary

from .code_cache import CodeCache, code_key
from .collector import collector_paused
from .threads import usable_cores


class _LinkedOnly(JITCodeLibrary):
    """LLVM code that is only ever linked into its callers, and so needs no machine code of its own."""

    @property
    def codegen(self) -> Any:
        # Numba asks for this to store the function's environment in its machine code.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Outermost(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with collector_paused():
            return super().compile_extra(function)


class _Callee(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def callee(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """A numba function that only other numba functions call."""
    return numba.njit(
        function, pipeline_class=_Callee, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )


def entry_point(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """A numba function that Python calls, kept on disk."""
    dispatcher = numba.njit(function, pipeline_class=_Outermost, no_cfunc_wrapper=True, **options)
    dispatcher._cache = CodeCache(function.__name__, functools.partial(code_key, function, options))
    return dispatcher


class CFunction:
    """A function with a C signature, compiled or read from disk when first needed, and called by address.

    `key` gives the text under which it is filed, by default from its source. If it is None, it is not filed.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Any,
        options: dict[str, Any],
        key: Callable[[Callable[..., Any], dict[str, Any]], str] | None = code_key,
    ) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        compiled: Any = CFunc(
            function, (signature.args, signature.return_type), {}, dict(options), pipeline_class=_Outermost
        )
        if key is not None:
            compiled._cache = CodeCache(function.__name__, functools.partial(key, function, options))
        self._compiled = compiled

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.name,)

    def __repr__(self) -> str:
        return self.name

    def load(self) -> None:
        """Read it from disk, or compile it."""
        if self._compiled.address is None:
            self._compiled.compile()

    @functools.cached_property
    def address(self) -> int:
        self.load()
        return int(self._compiled.address)

    @functools.cached_property
    def from_python(self) -> Callable[..., Any]:
        """The function for integers and addresses as arguments. Other threads run while it does."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(self._compiled._sig.args))(self.address)

    @property
    def needs_compiling(self) -> bool:
        codegen = registry.cpu_target.target_context.codegen()
        return not (
            "address" in vars(self) or self._compiled._cache.path(self._compiled._sig, codegen).exists()
        )


@contextlib.contextmanager
def compiling_aside(functions: Sequence[CFunction]) -> Iterator[None]:
    """Let another process put functions on disk meanwhile. Within one process, numba compiles in turn."""
    names = [function.name for function in functions if function.needs_compiling]
    if not names or usable_cores() < 2:
        yield
        return
    code = (
        f"import pkgutil, sys; sys.path = {sys.path!r}; [pkgutil.resolve_name(n).address for n in {names!r}]"
    )
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # If it fails, nothing is lost: this process then compiles the functions itself.
    with subprocess.Popen([sys.executable, "-c", code], **quiet):
        yield
