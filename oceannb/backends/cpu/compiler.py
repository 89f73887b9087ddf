"""Compiles kernels and keeps them on disk.

Every kernel takes six int64s, so that any kernel can call any other through its address. Numba's
own cache will not do: its key misses edits to other files, and it trusts damaged ones.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from numba import types
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from ...core import locks

SIGNATURE = types.void(*[types.int64] * 6)


class Kernel(NamedTuple):
    call: Callable[..., None]
    address: int
    dispatcher: Any


def compile_kernel(
    function: Any, *identity: Any, parallel: bool = False, keep: bool = True
) -> Kernel:
    """`identity` tells apart the kernels made from one function, by its `repr`."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("oceannb's kernels must be compiled; unset NUMBA_DISABLE_JIT")
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:20]
    function.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = numba.njit(
        nogil=True, parallel=parallel, error_model="numpy", fastmath=False, no_cfunc_wrapper=True
    )(function)
    if keep:
        with contextlib.suppress(RuntimeError):  # no directory is writable
            dispatcher._cache = _KernelFile(function)
    with locks.compiling:
        call = dispatcher.compile(SIGNATURE)
    compiled = dispatcher.overloads[SIGNATURE.args]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return Kernel(call, address, dispatcher)


@functools.cache
def _source_stamp() -> bytes:
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    package = Path(__file__).parents[2]
    for folder in ("core", "formulas", "backends"):
        for source in sorted((package / folder).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


class _KernelFile(caching.NullCache):
    """One file for a kernel and a CPU: a checksum of the sources and the code, then the code."""

    def __init__(self, function: Any) -> None:
        self._folder = Path(caching.CompileResultCacheImpl(function).locator.get_cache_path())
        self._name = function.__qualname__

    def _path(self, context: Any) -> Path:
        machine = repr((context.codegen().magic_tuple(), sys.version_info[:2]))
        return self._folder / f"{self._name}.{hashlib.sha256(machine.encode()).hexdigest()[:8]}.nbc"

    @staticmethod
    def _checksum(code: bytes) -> bytes:
        return hashlib.sha256(_source_stamp() + code).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(context).read_bytes()
        except OSError:
            return None
        if stored[:32] != self._checksum(stored[32:]):
            return None
        # Stored code needs only Numba's allocator, not the registries that are slow to load.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            draft = Path(scratch, "kernel")
            draft.write_bytes(self._checksum(code) + code)
            draft.replace(self._path(compiled.target_context))
