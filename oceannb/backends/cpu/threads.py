"""The one parallel driver, and good manners toward the rest of the process."""

import ctypes
import functools
import importlib.metadata
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from ...core import locks, parallelism
from ...core.view import address_of
from .compiler import Kernel, compile_kernel
from .memory import fence, fetch_add, invoke, peek, poke, reader, succeeds

# Estimated nanoseconds: below the first, waking another thread costs more than it saves.
_WORTH_THREADS = 40_000
_LEAST_CHUNK = 8_000
_FIRST_SLICE = 50_000_000

_CHUNKS_PER_THREAD = 16
_SLICE_SECONDS = 0.1  # Python sees Ctrl-C between slices


class _Work(NamedTuple):
    next: int  # the first unclaimed unit
    failed: int  # the first unit of a chunk that raised, or -1
    stop: int
    chunk: int
    kernel: int
    job: int


_read_work = reader(_Work)


@functools.cache
def _worker() -> Kernel:
    def claim_chunks(shared: int, dst: int, a: int, b: int, _: int, __: int) -> None:
        work = _read_work(shared)
        while peek(shared, 1) < 0:
            lo = fetch_add(shared, work.chunk)
            if lo >= work.stop:
                break
            if not succeeds(work.kernel, work.job, dst, a, b, lo, min(lo + work.chunk, work.stop)):
                poke(shared, 1, lo)
        fence()

    return compile_kernel(claim_chunks)


@functools.cache
def _driver() -> Kernel:
    def drive(shared: int, dst: int, a: int, b: int, worker: int, threads: int) -> None:
        for _ in numba.prange(threads):
            invoke(worker, shared, dst, a, b, 0, 0)

    return compile_kernel(drive, parallel=True)


@functools.cache
def start_pool() -> int:
    """Start Numba's threads and undo the side effects. Returns the thread that started them."""
    if sys.platform == "linux":
        # pip puts TBB where the loader does not look.
        for package in importlib.metadata.distributions(name="tbb"):
            for file in package.files or ():
                if file.name == "libtbb.so.12":
                    ctypes.CDLL(str(file.locate()))
    start_method = multiprocessing.get_start_method(allow_none=True)
    torch = sys.modules.get("torch")
    torch_threads = torch and torch.get_num_threads()
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)
    if torch and torch.get_num_threads() != torch_threads:
        torch.set_num_threads(torch_threads)
    return threading.get_ident()


@functools.cache
def _safe_driver(forked_by: int | None) -> Kernel | None:
    """Only TBB survives a fork, and only one made by the thread that started it."""
    with locks.compiling:
        inherited = start_pool.cache_info().currsize
        starter = start_pool()
        broken = numba.threading_layer() != "tbb" or (inherited and starter != forked_by)
        return None if forked_by is not None and broken else _driver()


def scheduled(kernel: Kernel, count: int, cost: float) -> Callable[..., None]:
    """The best way to call `kernel(job, dst, a, b, 0, count)`.

    `cost` estimates one thread's time for it, in nanoseconds.
    """
    call = kernel.call
    if cost < _WORTH_THREADS:
        return call
    worker = _worker()
    least_chunk = int(count * _LEAST_CHUNK / cost) + 1

    def run_slice(job: int, dst: int, a: int, b: int, lo: int, hi: int) -> None:
        threads = min(parallelism.threads_here(), numba.config.NUMBA_NUM_THREADS)
        chunk = max((hi - lo) // (threads * _CHUNKS_PER_THREAD), least_chunk)
        chunk = 1 << (chunk.bit_length() - 1)  # keeps chunks on vector and page boundaries
        work = np.array((lo, -1, hi, chunk, kernel.address, job), np.int64)
        driver = _safe_driver(locks.forked_by) if threads > 1 else None
        # A second caller finds the cores busy anyway, and some threading layers would abort.
        if driver and locks.pool.acquire(blocking=False):
            try:
                driver.call(address_of(work), dst, a, b, worker.address, threads)
            finally:
                locks.pool.release()
        else:
            worker.call(address_of(work), dst, a, b, 0, 0)
        if (failed := int(work[1])) >= 0:
            # Workers cannot raise, so meet the user's exception again on this thread.
            call(job, dst, a, b, failed, min(failed + chunk, hi))
            raise RuntimeError("the function raised in a worker, but not when it was run again")

    def run(job: int, dst: int, a: int, b: int, done: int, count: int) -> None:
        span = int(count * _FIRST_SLICE / cost) + 1
        while done < count:
            started = time.perf_counter()
            stop = min(done + (1 << span.bit_length()), count)
            run_slice(job, dst, a, b, done, stop)
            pace = _SLICE_SECONDS / max(time.perf_counter() - started, _SLICE_SECONDS / 2)
            done, span = stop, int((stop - done) * pace / 2) + 1

    return run
