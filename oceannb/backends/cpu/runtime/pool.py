"""Shares a range of work among threads: Numba's where they are TBB's, and otherwise our own.

The caller opens the work, takes part and waits for the others all inside one compiled call, so
neither Ctrl-C nor a signal handler ever finds it half done.
"""

import contextlib
import ctypes
import functools
import importlib.metadata
import multiprocessing
import threading
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types

from ....core import forks
from ....core.dtypes import int32, int64
from ....core.threads import Crew
from ....core.view import address_of
from ....formulas.values import Value
from ... import numba_internals
from ...machine import Machine, traced
from .calls import call_worker, raise_kept, walker_fails
from .compiler import Kernel, compile_kernel
from .memory import WORD, fetch_add, peek, poke, reader, scratch, yield_core


class Work(NamedTuple):
    """Calls of `walker(walk, words, first, stop)` that cover the tiles from `next` to `stop`."""

    next: int  # the first tile that no thread has claimed
    stop: int
    chunk: int
    least_chunk: int
    threads: int
    walker: int
    walk: int
    words: int
    is_open: int = 0
    busy: int = 0  # threads that may be in a chunk
    failures: int = 0
    error_code: int = 0
    error_details: int = 0


_NEXT, _OPEN, _BUSY, _FAILURES, _ERROR = (
    WORD * Work._fields.index(name)
    for name in ("next", "is_open", "busy", "failures", "error_code")
)
_read_work, _reserve_error = reader(Work), scratch(2 * WORD)
_helpers = Crew()
_PATIENCE = 100  # on a busy machine, a woken helper often displaces the caller


@functools.cache
def worker() -> Kernel:
    def claim_chunks(shared: int, leads: int) -> None:
        work, error = _read_work(shared, 0), _reserve_error()
        turns = 0
        while fetch_add(shared + _OPEN, leads) + leads == 0:
            if turns == _PATIENCE:  # the caller was interrupted, and will never open the work
                return
            yield_core()
            turns += 1
        fetch_add(shared + _BUSY, 1)
        while peek(shared + _FAILURES, 0) == 0:
            # Chunks shrink toward the end, so that the threads finish together.
            share = (work.stop - peek(shared + _NEXT, 0)) // (2 * work.threads) & -work.least_chunk
            chunk = max(min(share, work.chunk), work.least_chunk)
            lo = fetch_add(shared + _NEXT, chunk)
            if lo >= work.stop:
                break
            hi = min(lo + chunk, work.stop)
            failed = walker_fails(work.walker, work.walk, work.words, lo, hi, error)
            if failed and fetch_add(shared + _FAILURES, 1) == 0:
                poke(shared + _ERROR, 0, peek(error, 0))
                poke(shared + _ERROR, 1, peek(error, 1))
        fetch_add(shared + _BUSY, -1)
        if leads:
            while fetch_add(shared + _BUSY, 0):
                yield_core()
            raise_kept(peek(shared + _ERROR, 0), peek(shared + _ERROR, 1))

    return compile_kernel(claim_chunks)


def share(work: Work) -> None:
    """Do the work on this thread and up to `work.threads - 1` others. Its exceptions pass."""
    # TBB cannot be shut down for a fork while another thread that has used it lives.
    on_main = threading.get_ident() == threading.main_thread().ident
    driver = work.threads > 1 and on_main and forks.CHILD not in forks.history and _driver()
    shared, claim = np.array(work, np.int64), worker()
    address = address_of(shared)
    if driver:
        driver.call(address, claim.address, work.threads)
    else:
        with contextlib.suppress(RuntimeError):  # no thread can start, so work alone
            _helpers.ask(lambda: claim.call(address_of(shared), 0), work.threads - 1)
    claim.call(address, 1)


@traced(types.int64)
def _limit_numbas_threads(machine: Machine, most: Value) -> Value:
    """Set this thread's limit, and give the one before."""
    getter, setter = numba_internals.THREAD_COUNT_SYMBOLS
    before = Value(machine, machine.builtin(getter, ir.IntType(64)), int64).to(int32)
    machine.builtin(setter, ir.VoidType(), most.to(int32).ir)
    return before.to(int64)


@functools.cache
def _driver() -> Kernel | None:
    def drive(shared: int, claim: int, threads: int) -> None:
        poke(shared + _OPEN, 0, 1)
        users_limit = _limit_numbas_threads(threads)
        _limit_numbas_threads(min(threads, users_limit))
        for _ in numba.prange(threads):
            call_worker(claim, shared, 0)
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
