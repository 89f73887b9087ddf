"""Compiles kernels. They take int64s, so one can call another by address."""

import contextlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numba
from numba import types
from numba.extending import register_jitable

from ....core import forks
from ... import numba_internals
from ...kernel_files import KernelFile, name_for

subroutine = register_jitable(no_cfunc_wrapper=True)
"""Marks a function that kernels call. A wrapper for C would only take time to compile."""


class Kernel(NamedTuple):
    call: Callable[..., Any]
    address: int
    compiled: Any  # which owns the code


def signature(arguments: int, returns: Any = types.void) -> Any:
    return returns(*[types.int64] * arguments)


def is_stored(name: str, *identity: Any) -> bool:
    """Whether `compile_kernel` would find the function of that name on disk."""
    return KernelFile(name_for(name, identity)).read() is not None


def compile_kernel(
    function: Any,
    *identity: Any,
    returns: Any = types.void,
    parallel: bool = False,
    keep: bool = True,
    caller: Literal["Python", "kernels", "C"] = "Python",
) -> Kernel:
    """`identity` tells apart the kernels made from one function, by its `repr`.

    Kernels can call what Python can. For C, the address is of a function in its convention.
    """
    if numba.config.DISABLE_JIT:
        raise RuntimeError("oceannb's kernels must be compiled; unset NUMBA_DISABLE_JIT")
    function.__qualname__ = name_for(function.__name__, identity)
    file = KernelFile(function.__qualname__)
    claim = file.claimed() if keep else contextlib.nullcontext()
    with forks.compiling, numba_internals.blaming_a_new_numba(), claim as code:
        if code:
            compiled = numba_internals.load(code)
        else:
            dispatcher = numba.njit(
                nogil=True,
                parallel=parallel,
                error_model="numpy",
                fastmath=False,
                no_cfunc_wrapper=caller != "C",
                no_cpython_wrapper=caller != "Python",
            )(function)
            wanted = signature(function.__code__.co_argcount, returns)
            compiled, code = numba_internals.compile_and_dump(dispatcher, wanted, keep)
            if code:
                file.write(code)
        return Kernel(*numba_internals.entry_points(compiled, caller == "C"), compiled)
