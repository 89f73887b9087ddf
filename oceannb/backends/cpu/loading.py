"""Loads a kernel's stored machine code, and compiles it first if there is none.

A kernel is a function in C's convention that takes int64s, so one can call another by address. It
needs only the C library and CPython, so it is loaded by llvmlite alone, whichever Numba made it.
"""

import contextlib
import functools
import importlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import binding

from ...core import forks
from ...core.builtins import FAST_CALL, Definition, keep_for_ever, new_function
from .. import levels
from ..kernel_files import KernelFile, name_for
from ..levels import Level
from .structs import table_of

NO_MEMORY = -100
"""A kernel's status. 0 is success, and any other stands for an exception of a user's function."""

stored_levels: tuple[Level, ...] = ()
"""While compiling ahead of time, the CPU levels that each kernel is to be stored for."""

_KERNELS = f"{__package__}.kernels"
_logger = logging.getLogger("oceannb")


class Kernel:
    """Loaded machine code. `owner` is whatever must live for the code to stay in memory."""

    def __init__(self, address: int, owner: Any = None) -> None:
        self.address, self._owner = address, owner

    @functools.cached_property
    def call(self) -> Callable[..., None]:
        """A function that runs the kernel on integers, without the GIL, and raises if it fails."""
        return builtin(load("calls.invoke"), Invocation(self.address))


def _raise_for(status: int) -> None:
    if status == NO_MEMORY:
        raise MemoryError
    _compiler().raiser()(status)


class Invocation(NamedTuple):
    """The constants of the built-in function `Kernel.call`."""

    address: int
    raise_for: Any = _raise_for
    none: Any = None


def builtin(kernel: Kernel, constants: NamedTuple) -> Callable[..., Any]:
    """Make a built-in function whose code is `kernel(closure, arguments, count)`.

    Stored code can hold no address, so the objects that it needs come as `constants`. The closure
    is a tuple that starts with their table, and keeps the rest alive.
    """
    definition = Definition(b"compiled", kernel.address, FAST_CALL, None)
    return new_function(definition, (table_of(constants), constants, definition, kernel))


@functools.lru_cache(maxsize=None, typed=True)
def load(source: str, *options: Any, package: str = _KERNELS, numba: str = "") -> Kernel:
    """Return the kernel whose source is `source`, which is `module.function` within `package`.

    With options, that function is a factory that makes the source from them, and their `repr` tells
    its kernels apart. `numba` is Numba's version, for a kernel that calls into Numba's runtime.
    """
    name = name_for(source.rpartition(".")[2], (source, options, numba))

    def compile_for(level: Level) -> bytes:
        file = KernelFile(name, level.name)
        with file.claimed() as code:
            if not code:
                with _logged(name), levels.targeting(level):
                    function = _function(package, source, options)
                    code = _compiler().machine_code(function, name, is_parallel=bool(numba))
                file.write(code)
            return code

    with forks.compile_lock:
        for level in stored_levels:
            compile_for(level)
        code = KernelFile(name, levels.host().name).read()
        # A container may have been built on an older CPU. Its AVX2 code beats waiting to compile.
        if not code and levels.host() == levels.AVX512:
            code = KernelFile(name, levels.AVX2.name).read()
        return Kernel(_address_of(code or compile_for(levels.host()), name))


@functools.lru_cache(maxsize=None, typed=True)
def load_unstored(source: str, *options: Any) -> Kernel:
    """Compile a kernel that calls a user's function. No digest covers that, so it is not stored."""
    name = name_for(source.rpartition(".")[2], (source, options))
    with forks.compile_lock, _logged(name):
        _compiler().raiser()  # now, as the thread of asynchronous fills must not compile
        return Kernel(*_compiler().linked(_function(_KERNELS, source, options), name))


def _function(package: str, source: str, options: tuple[Any, ...]) -> Any:
    module, _, name = source.rpartition(".")
    function = getattr(importlib.import_module(f"{package}.{module}"), name)
    return function(*options) if options else function


def _compiler() -> Any:
    return importlib.import_module(f"{_KERNELS}.compiler")


@contextlib.contextmanager
def _logged(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _logger.info("compiled %s in %.2f s", name, time.perf_counter() - started)


def _address_of(code: bytes, name: str) -> int:
    engine = _engine()
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(name)


@functools.cache
def _engine() -> Any:
    """Return the owner of all loaded code. It is never freed, as helpers may run until the exit."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(jit=True)
    return keep_for_ever(binding.create_mcjit_compiler(binding.parse_assembly(""), machine))
