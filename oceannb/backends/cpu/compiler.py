"""Compiles kernels. They take int64s, so one can call another by address."""

import hashlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numba
from numba import types

from ...core import forks
from .. import numba_internals
from ..kernel_files import file_for


class Kernel(NamedTuple):
    call: Callable[..., Any]
    address: int
    dispatcher: Any


def signature(arguments: int, returns: Any = types.void) -> Any:
    return returns(*[types.int64] * arguments)


def _name(function: Any, identity: Any) -> None:
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:20]
    function.__qualname__ = f"{function.__name__}_{digest}"


def is_stored(function: Any, *identity: Any) -> bool:
    """Whether `compile_kernel` would find it on disk."""
    _name(function, identity)
    file = file_for(function)
    return file is not None and file.read() is not None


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
    _name(function, identity)
    with forks.compiling, numba_internals.blaming_a_new_numba():
        dispatcher = numba.njit(
            nogil=True,
            parallel=parallel,
            error_model="numpy",
            fastmath=False,
            no_cfunc_wrapper=caller != "C",
            no_cpython_wrapper=caller != "Python",
        )(function)
        file = file_for(function) if keep else None
        wanted = signature(function.__code__.co_argcount, returns)
        call, address = numba_internals.compile_stored(dispatcher, wanted, file, caller == "C")
        return Kernel(call, address, dispatcher)
