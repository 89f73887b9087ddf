"""All that the package uses of numba-cuda beyond its public API."""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
from llvmlite import ir

_FIRST_CODE = 1 << 20  # beyond those that numba-cuda gives out
_exceptions: list[tuple[type[BaseException] | None, tuple[Any, ...]]] = []

_EMPTY_MODULE = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "{layout}"
!nvvmir.version = !{{!0}}
!0 = !{{i32 {major}, i32 {minor}}}
"""


def load_compiler() -> None:
    """One of its modules looks up `np.row_stack`, which NumPy 2.5 has removed."""
    alias = getattr(np, "row_stack", np.vstack)
    with mock.patch.object(np, "row_stack", alias, create=True):
        importlib.import_module("numba.cuda.np.arrayobj")


def _empty_ptx(**options: str) -> bytes:
    from numba.cuda.cudadrv import nvvm

    library = nvvm.NVVM()
    major, minor, *_ = library.get_ir_version()
    module = _EMPTY_MODULE.format(layout=library.data_layout, major=major, minor=minor)
    return nvvm.compile_ir(module, **options)


def nvvm_release() -> tuple[int, int]:
    """The CUDA release that it belongs to, which it tells only in the PTX that it writes."""
    [(major, minor)] = re.findall(rb"release (\d+)\.(\d+)", _empty_ptx())
    return int(major), int(minor)


def nvvm_compiles_for(capability: tuple[int, int]) -> bool:
    """NVVM has no list of its architectures, so it is tried."""
    from cuda.bindings.nvvm import nvvmError
    from numba.cuda.cudadrv.error import NvvmError

    try:
        _empty_ptx(arch="compute_{}{}".format(*capability))
    except (nvvmError, NvvmError):
        return False
    return True


class _ExceptionCodes:
    """Numbers the exceptions of all functions together, so a code means the same in any caller."""

    def _add_exception(self, kind: Any, arguments: Any, place: Any) -> int:
        _exceptions.append((kind, arguments or ()))
        return _FIRST_CODE + len(_exceptions) - 1


@contextlib.contextmanager
def checking_indices() -> Iterator[None]:
    """For what is compiled meanwhile. numba-cuda has the checks, but no option for them."""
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
    """If the function raises, its exception's code goes to the int64 at `place`."""
    context.add_linking_libs([compiled.library])
    status, result = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, arguments
    )
    with builder.if_then(status.is_error, likely=False):
        builder.store(builder.sext(status.code, ir.IntType(64)), place)
    return result


def exception_for(code: int) -> BaseException:
    kind, arguments = _exceptions[code - _FIRST_CODE] if code >= _FIRST_CODE else (None, ())
    return kind(*arguments) if kind else RuntimeError("the function raised an exception on the GPU")
