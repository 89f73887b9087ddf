"""Gives kernels: stored machine code where there is some, and otherwise newly compiled.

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

import numpy as np
from llvmlite import binding

from ...core import forks
from ...core.builtins import FAST_CALL, Definition, keep_for_ever, new_function
from .. import levels
from ..kernel_files import KernelFile, name_for
from ..levels import Level

NO_MEMORY = -100
"""A kernel's status. 0 is success, and any other stands for an exception of a user's function."""

stored_levels: tuple[Level, ...] = ()
"""Set to compile ahead of time: each kernel is then stored for exactly these levels."""

_KERNELS = f"{__package__}.kernels"
_logger = logging.getLogger("oceannb")


class Kernel:
    def __init__(self, address: int, owner: Any = None) -> None:
        self.address, self._owner = address, owner

    @functools.cached_property
    def call(self) -> Callable[..., None]:
        """Runs it on integers, without the GIL, and raises what its status stands for."""
        return builtin(load("calls.invoke"), Invocation(np.int64(self.address)))


def _raise_for(status: int) -> None:
    if status == NO_MEMORY:
        raise MemoryError
    _compiler().raiser()(status)


class Invocation(NamedTuple):
    address: Any
    raise_for: Any = _raise_for
    none: Any = None


def builtin(kernel: Kernel, constants: NamedTuple) -> Callable[..., Any]:
    """A built-in function of `kernel(own, arguments, count)`.

    Stored code can hold no address, so it is given the objects that it needs.
    """
    definition = Definition(b"compiled", kernel.address, FAST_CALL, None)
    return new_function(definition, (table_of(constants), constants, definition, kernel))


def table_of(constants: NamedTuple) -> np.ndarray:
    """Each object's address. A `np.int64` stands for its own value."""
    return np.array([x if type(x) is np.int64 else id(x) for x in constants], np.int64)


@functools.lru_cache(maxsize=None, typed=True)
def load(source: str, *options: Any, package: str = _KERNELS, numba: str = "") -> Kernel:
    """`source` is `module.function`. With options, that function makes the kernel's from them.

    The options' `repr` tells the kernels apart. `numba` is its version, for a kernel that calls
    into Numba's own runtime.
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

    with forks.compiling:
        for level in stored_levels:
            compile_for(level)
        code = KernelFile(name, levels.host().name).read()
        # Code for AVX2 is far quicker than a wait, as where an image was built on an older CPU.
        if not code and levels.host() == levels.AVX512:
            code = KernelFile(name, levels.AVX2.name).read()
        return Kernel(_address_of(code or compile_for(levels.host()), name))


@functools.lru_cache(maxsize=None, typed=True)
def load_unstored(source: str, *options: Any) -> Kernel:
    """For a kernel with a user's function in it, which no checksum of ours covers."""
    name = name_for(source.rpartition(".")[2], (source, options))
    with forks.compiling, _logged(name):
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
    """It owns the loaded code, which helper threads may be running as the process ends."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(jit=True)
    return keep_for_ever(binding.create_mcjit_compiler(binding.parse_assembly(""), machine))
