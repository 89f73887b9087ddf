"""Cuts a walk into slices that Ctrl-C can stop, and gives each threads to suit it."""

import time
from collections.abc import Callable

import numba

from ....core.threads import threads_here
from . import pool
from .compiler import Kernel

# In nanoseconds of one thread's work.
_WORTH_A_THREAD = 20_000
_LEAST_CHUNK = 8_000
_SLICE = 50_000_000  # Python sees Ctrl-C between slices

_CHUNKS_PER_THREAD = 16
_MOST_GROWTH = 32


def _power_of_two(units: float) -> int:
    """Rounded down, but at least 1. Such cuts fall on vector and page boundaries."""
    return 1 << (int(units) // 2).bit_length()


def scheduled(
    walker: Kernel, count: int, cost: float | None, in_order: bool
) -> Callable[..., None]:
    """The best way to call `walker(walk, words, 0, count)`.

    `cost` estimates one thread's time for it, in nanoseconds. None has it timed on the way.
    """
    if cost is not None and cost < 2 * _WORTH_A_THREAD:
        return walker.call
    pool.worker()  # the thread of asynchronous fills must not have to compile

    def run(walk: int, words: int, done: int, count: int) -> None:
        most = 1 if in_order else min(threads_here(), numba.config.NUMBA_NUM_THREADS)
        unit_cost = 1 if cost is None else cost / count
        span = 1 if cost is None else 2 * _SLICE / unit_cost
        while done < count:
            started, units = time.perf_counter_ns(), min(_power_of_two(span), count - done)
            threads = max(min(int(units * unit_cost / _WORTH_A_THREAD), most, units), 1)
            if threads == 1 and cost is None:
                walker.call(walk, words, done, done + units)
            else:
                least = _power_of_two(_LEAST_CHUNK / unit_cost)
                chunk = max(_power_of_two(units / (threads * _CHUNKS_PER_THREAD)), least)
                limits = done, done + units, chunk, least, threads
                pool.share(pool.Work(*limits, walker.address, walk, words))
            elapsed = max(time.perf_counter_ns() - started, 1)
            done, span = done + units, units * min(2 * _SLICE / elapsed, _MOST_GROWTH)
            unit_cost = elapsed * threads / units

    return run
