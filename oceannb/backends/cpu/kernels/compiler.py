"""Compiles a kernel with Numba, and gives it an entry point in C's calling convention.

A kernel's annotations are its signature. Each parameter is an `int`, or one of the pointers that
`cpu/structs.py` explains.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ....formulas.values import Value
from ... import levels, numba_internals
from ...machine import Machine, traced
from .pointers import numba_type

Function = TypeVar("Function", bound=Callable[..., Any])


def machine_code(function: Any, name: str, is_parallel: bool) -> bytes:
    """Compile an object file for the targeted CPU level. Its only public symbol is `name`."""
    library = numba_internals.new_stored_library(levels.target().name, name)
    with numba_internals.blaming_a_new_numba(), contextlib.ExitStack() as stack:
        if hasattr(function, "is_all_traced"):
            stack.enter_context(numba_internals.without_the_library_of_functions())
        _compile_with_entry(function, name, library, is_parallel)
        return numba_internals.emit_object(library)


def all_traced(function: Any) -> Any:
    """Mark a kernel that is one call of a `traced` function. Numba then loads less for it."""
    function.is_all_traced = True
    return function


def linked(function: Any, name: str) -> tuple[int, Any]:
    """Compile into Numba's own JIT, and return the entry's address and what keeps it alive."""
    library = numba_internals.new_linked_library(name)
    _compile_with_entry(function, name, library, is_parallel=False)
    return library.get_pointer_to_function(name), library


def _compile_with_entry(function: Any, name: str, library: Any, is_parallel: bool) -> None:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("oceannb must compile a kernel; unset NUMBA_DISABLE_JIT")
    with numba_internals.blaming_a_new_numba():
        compiled = numba_internals.compile_into(
            library, function, _signature(function), is_parallel
        )
        numba_internals.add_entry(compiled, name)


def _signature(function: Any) -> Any:
    parameters = {name: numba_type(x) for name, x in function.__annotations__.items()}
    result = parameters.pop("return")
    return result(*parameters.values())


def subroutine(function: Function) -> Function:
    """Mark a function that kernels call. It is typed once, and optimised as part of each caller."""

    @functools.cache
    def compiled() -> Any:
        library = numba_internals.new_stored_library(levels.GENERIC.name, entry=None)
        return numba_internals.compile_into(library, function, _signature(function), False)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
        arguments = [builder.extract_value(packed[0], k) for k in range(len(signature.args[0]))]
        return numba_internals.emit_call(context, builder, compiled(), arguments)

    def typer(typing_context: Any, *given: Any) -> Any:
        signature = compiled().signature
        pairs = zip(given, signature.args, strict=True)
        if not all(typing_context.can_convert(actual, declared) for actual, declared in pairs):
            return None
        return signature.return_type(types.StarArgTuple.from_types(signature.args)), emit

    typer.__name__ = function.__name__
    return intrinsic(typer)


@traced()
def _raise_again(machine: Machine, status: Value) -> None:
    numba_internals.emit_raise(machine.context, machine.builder, status.ir)


@functools.cache
def raiser() -> Callable[[int], None]:
    """Return a function that raises the exception that a kernel's status stands for."""
    return numba.njit("void(int64)")(lambda status: _raise_again(status))
