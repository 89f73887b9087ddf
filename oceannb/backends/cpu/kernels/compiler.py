"""Has Numba compile a kernel, with an entry in C's convention that gives a status."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ....formulas.values import Value
from ... import levels, numba_internals
from ...machine import Machine, traced


def machine_code(function: Any, name: str, is_parallel: bool) -> bytes:
    """An object file for the targeted level, which defines only `name`."""
    library = numba_internals.new_stored_library(levels.target().name, name)
    with numba_internals.blaming_a_new_numba(), contextlib.ExitStack() as stack:
        if hasattr(function, "is_all_traced"):
            stack.enter_context(numba_internals.without_the_library_of_functions())
        _compile_with_entry(function, name, library, is_parallel)
        return numba_internals.emit_object(library)


def all_traced(function: Any) -> Any:
    """Marks a kernel that is one call of a `traced` function, and so compiles sooner."""
    function.is_all_traced = True
    return function


def linked(function: Any, name: str) -> tuple[int, Any]:
    """The entry's address among Numba's own code, and what owns it."""
    library = numba_internals.new_linked_library(name)
    _compile_with_entry(function, name, library, is_parallel=False)
    return library.get_pointer_to_function(name), library


def _compile_with_entry(function: Any, name: str, library: Any, is_parallel: bool) -> None:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("oceannb must compile a kernel; unset NUMBA_DISABLE_JIT")
    arguments = (types.int64,) * function.__code__.co_argcount
    with numba_internals.blaming_a_new_numba():
        compiled = numba_internals.compile_into(library, function, arguments, is_parallel)
        numba_internals.add_entry(compiled, name)


def subroutine(function: Callable[..., Any]) -> Any:
    """Marks a function that kernels call. It is optimised only as part of each of them."""

    @functools.cache
    def compiled_for(arguments: tuple[Any, ...]) -> Any:
        library = numba_internals.new_stored_library(levels.GENERIC.name, entry=None)
        return numba_internals.compile_into(library, function, arguments, is_parallel=False)

    def typer(typing_context: Any, *given: Any) -> Any:
        compiled = compiled_for(tuple(map(types.unliteral, given)))
        signature = compiled.signature

        def emit(context: Any, builder: ir.IRBuilder, _: Any, packed: Any) -> Any:
            arguments = [builder.extract_value(packed[0], k) for k in range(len(given))]
            return numba_internals.emit_call(context, builder, compiled, arguments)

        return signature.return_type(types.StarArgTuple.from_types(signature.args)), emit

    typer.__name__ = function.__name__
    return intrinsic(typer)


@traced()
def _raise_again(machine: Machine, status: Value) -> None:
    numba_internals.emit_raise(machine.context, machine.builder, status.ir)


@functools.cache
def raiser() -> Callable[[int], None]:
    """Raises the exception that a kernel's status stands for."""
    return numba.njit("void(int64)")(lambda status: _raise_again(status))
