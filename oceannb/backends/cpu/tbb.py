"""Numba's own threads, which are used only where they are TBB's."""

import contextlib
import ctypes
import functools
import importlib.metadata
import multiprocessing
import threading

import numba
from llvmlite import ir
from numba import types

from ...core import forks
from ...core.dtypes import int32, int64
from ...formulas.values import Value
from .. import numba_internals
from ..machine import Machine, traced
from .kernels.calls import call_worker
from .kernels.compiler import Kernel, compile_kernel


def driver_here() -> Kernel | None:
    """A kernel that calls `worker(work, seat)` for each seat, if this thread may use one."""
    # TBB cannot be shut down for a fork while another thread that has used it lives.
    on_main = threading.get_ident() == threading.main_thread().ident
    return _driver() if on_main and forks.CHILD not in forks.history else None


@traced(types.int64)
def _limit_numbas_threads(machine: Machine, most: Value) -> Value:
    """Set this thread's limit, and give the one before."""
    getter, setter = numba_internals.THREAD_COUNT_SYMBOLS
    before = Value(machine, machine.builtin(getter, ir.IntType(64)), int64).to(int32)
    machine.builtin(setter, ir.VoidType(), most.to(int32).ir)
    return before.to(int64)


@functools.cache
def _driver() -> Kernel | None:
    def drive(worker: int, work: int, threads: int) -> None:
        users_limit = _limit_numbas_threads(threads)
        for seat in numba.prange(threads):
            call_worker(worker, work, numba.int64(seat))
        _limit_numbas_threads(users_limit)

    with forks.compiling:
        return compile_kernel(drive, parallel=True) if start_tbb() else None


def start_tbb() -> bool:
    """Start Numba's threads if they will be TBB's. Its other pools do not survive a fork."""
    with contextlib.suppress(ValueError):  # none has started yet
        return numba.threading_layer() == "tbb"
    # pip puts TBB where the loader does not look, and with --target, not where it records.
    for package in importlib.metadata.distributions(name="tbb"):
        for folder in ("../..", "lib"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(package.locate_file(f"{folder}/libtbb.so.12")))
    if not numba_internals.would_start_tbb():
        return False
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)  # Numba has just fixed it
    return True
