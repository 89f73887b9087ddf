"""Cuts a kernel's work into chunks that threads claim, and into slices that Ctrl-C can stop."""

import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from ...core import parallelism
from . import pool
from .compiler import Kernel, compile_kernel
from .memory import fence, fetch_add, peek, poke, reader, succeeds

# Estimated nanoseconds: below the first, waking another thread costs more than it saves.
_WORTH_THREADS = 40_000
_LEAST_CHUNK = 8_000
_FIRST_SLICE = 100_000_000

_CHUNKS_PER_THREAD = 16
_SLICE_SECONDS = 0.1  # Python sees Ctrl-C between slices


class _Work(NamedTuple):
    next: int  # the first unclaimed unit
    failed: int  # the first unit of a chunk that raised, or -1
    stop: int
    chunk: int
    least_chunk: int
    threads: int
    kernel: int
    job: int


_read_work = reader(_Work)


@functools.cache
def _worker() -> Kernel:
    def claim_chunks(shared: int, dst: int, a: int, b: int, _: int, __: int) -> None:
        work = _read_work(shared)
        while peek(shared, 1) < 0:
            # Chunks shrink toward the end, so that the threads finish together.
            share = (work.stop - peek(shared, 0)) // (2 * work.threads) & -work.least_chunk
            chunk = max(min(share, work.chunk), work.least_chunk)
            lo = fetch_add(shared, chunk)
            if lo >= work.stop:
                break
            if not succeeds(work.kernel, work.job, dst, a, b, lo, min(lo + chunk, work.stop)):
                poke(shared, 1, lo)
        fence()

    return compile_kernel(claim_chunks)


def _power_of_two(units: float) -> int:
    """Rounded down, but at least 1. Such cuts fall on vector and page boundaries."""
    return 1 << (int(units) // 2).bit_length()


def scheduled(kernel: Kernel, count: int, cost: float) -> Callable[..., None]:
    """The best way to call `kernel(job, dst, a, b, 0, count)`.

    `cost` estimates one thread's time for it, in nanoseconds.
    """
    call = kernel.call
    if cost < _WORTH_THREADS:
        return call
    worker = _worker()
    least_chunk = _power_of_two(count * _LEAST_CHUNK / cost)

    def run_slice(job: int, dst: int, a: int, b: int, lo: int, hi: int) -> None:
        threads = min(parallelism.threads_here(), numba.config.NUMBA_NUM_THREADS)
        chunk = max(_power_of_two((hi - lo) / (threads * _CHUNKS_PER_THREAD)), least_chunk)
        work = np.array((lo, -1, hi, chunk, least_chunk, threads, kernel.address, job), np.int64)
        pool.run_on_threads(worker, work, (dst, a, b), threads)
        if (failed := int(work[1])) >= 0:
            # Workers cannot raise, so meet the user's exception again on this thread.
            call(job, dst, a, b, failed, min(failed + chunk, hi))
            raise RuntimeError("the function raised in a worker, but not when it was run again")

    def run(job: int, dst: int, a: int, b: int, done: int, count: int) -> None:
        span = count * _FIRST_SLICE / cost
        while done < count:
            started = time.perf_counter()
            stop = min(done + _power_of_two(span), count)
            run_slice(job, dst, a, b, done, stop)
            pace = _SLICE_SECONDS / max(time.perf_counter() - started, _SLICE_SECONDS / 2)
            done, span = stop, (stop - done) * pace

    return run
