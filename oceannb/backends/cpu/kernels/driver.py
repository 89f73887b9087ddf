"""The kernel that runs work on Numba's own threads."""

import numba
from llvmlite import ir
from numba import types

from ....core.dtypes import int32, int64
from ....formulas.values import Value
from ... import numba_internals
from ...machine import Machine, traced
from .calls import call_kernel


@traced(types.int64)
def _limit_numbas_threads(machine: Machine, most: Value) -> Value:
    """Set how many of Numba's threads this thread may use, and return the previous limit."""
    getter, setter = numba_internals.THREAD_COUNT_SYMBOLS
    before = Value(machine, machine.call_external(getter, ir.IntType(64)), int64).to(int32)
    machine.call_external(setter, ir.VoidType(), most.to(int32).ir)
    return before.to(int64)


def drive(worker: int, work: int, threads: int) -> None:
    """Call `worker(work, seat)` for each seat. This is the one kernel with `parallel=True`."""
    users_limit = _limit_numbas_threads(threads)
    for seat in numba.prange(threads):
        call_kernel(worker, work, numba.int64(seat))
    _limit_numbas_threads(users_limit)
