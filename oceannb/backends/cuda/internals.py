"""All that the package uses of numba-cuda beyond its public API."""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
from llvmlite import ir

_FIRST_CODE = 1 << 20  # of our exceptions, beyond the codes that numba-cuda gives out
# The type and the arguments of the exception for each code from there on.
_exceptions: list[tuple[type[BaseException] | None, tuple[Any, ...]]] = []

_EMPTY_MODULE = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "{layout}"
!nvvmir.version = !{{!0}}
!0 = !{{i32 {major}, i32 {minor}}}
"""


def load_compiler() -> None:
    """Import numba-cuda's array support, with a temporary `np.row_stack`.

    That module looks the name up, and NumPy 2.5 has removed it.
    """
    alias = getattr(np, "row_stack", np.vstack)
    with mock.patch.object(np, "row_stack", alias, create=True):
        importlib.import_module("numba.cuda.np.arrayobj")


def _empty_ptx(**options: str) -> bytes:
    """Compile an empty module with NVVM, to learn about the compiler."""
    from numba.cuda.cudadrv import nvvm

    library = nvvm.NVVM()
    major, minor, *_ = library.get_ir_version()
    module = _EMPTY_MODULE.format(layout=library.data_layout, major=major, minor=minor)
    return nvvm.compile_ir(module, **options)


def nvvm_release() -> tuple[int, int]:
    """Return the CUDA release that NVVM belongs to, which shows only in the PTX that it writes."""
    [(major, minor)] = re.findall(rb"release (\d+)\.(\d+)", _empty_ptx())
    return int(major), int(minor)


def nvvm_compiles_for(capability: tuple[int, int]) -> bool:
    """Return whether NVVM supports an architecture. It has no list of them, so this tries it."""
    from cuda.bindings.nvvm import nvvmError
    from numba.cuda.cudadrv.error import NvvmError

    try:
        _empty_ptx(arch="compute_{}{}".format(*capability))
    except (nvvmError, NvvmError):
        return False
    return True


class _ExceptionCodes:
    """Replaces numba-cuda's call helper, which numbers each function's exceptions separately.

    This one numbers those of all functions together, so that a code means the same in any caller.
    """

    def _add_exception(self, exception: Any, arguments: Any, location: Any) -> int:
        _exceptions.append((exception, arguments or ()))
        return _FIRST_CODE + len(_exceptions) - 1


@contextlib.contextmanager
def checking_indices() -> Iterator[None]:
    """Turn on bounds checks in all device functions that are compiled within the block.

    numba-cuda has the checks, but no option for them. The functions' exceptions get codes that
    `exception_for` can look up.
    """
    from numba.cuda.core import callconv
    from numba.cuda.core.compiler_lock import global_compiler_lock
    from numba.cuda.target import CUDATargetContext

    load_compiler()
    with (
        global_compiler_lock,
        mock.patch.object(CUDATargetContext, "enable_boundscheck", True),
        mock.patch.object(
            callconv.MinimalCallConv, "_make_call_helper", lambda *_: _ExceptionCodes()
        ),
    ):
        yield


def emit_call_noting_failure(
    context: Any, builder: ir.IRBuilder, compiled: Any, arguments: Sequence[Any], place: ir.Value
) -> ir.Value:
    """Emit a call that, if the function raises, stores the exception's code at `place`."""
    context.add_linking_libs([compiled.library])
    status, result = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, arguments
    )
    with builder.if_then(status.is_error, likely=False):
        builder.store(builder.sext(status.code, ir.IntType(64)), place)
    return result


def exception_for(code: int) -> BaseException:
    """Return the exception that a kernel reported by its code."""
    exception, arguments = _exceptions[code - _FIRST_CODE] if code >= _FIRST_CODE else (None, ())
    if exception is None:
        return RuntimeError("the function raised an exception on the GPU")
    return exception(*arguments)
