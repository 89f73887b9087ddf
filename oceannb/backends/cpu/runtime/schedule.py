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


def is_small(cost: float | None) -> bool:
    return cost is not None and cost < 2 * _WORTH_A_THREAD


def scheduled(
    walker: Kernel, count: int, cost: float | None, in_order: bool
) -> Callable[..., object]:
    """The best way to call `walker(walk, words, 0, count)`.

    `cost` estimates one thread's time for it, in nanoseconds. None has it timed on the way.
    """
    if is_small(cost):
        return walker.call
    pool.worker()  # the thread of asynchronous fills must not have to compile

    def walk_slice(walk: int, words: int, first: int, stop: int, unit_cost: float) -> int:
        """Gives the number of threads that it used."""
        units, threads = stop - first, 1 if in_order else threads_here()
        if threads > 1:
            worthwhile = int(units * unit_cost / _WORTH_A_THREAD)
            threads = min(threads, numba.config.NUMBA_NUM_THREADS, worthwhile, units)
        if threads <= 1:
            walker.call(walk, words, first, stop)
            return 1
        least = _power_of_two(_LEAST_CHUNK / unit_cost)
        chunk = max(_power_of_two(units / (threads * _CHUNKS_PER_THREAD)), least)
        pool.share(pool.Work(first, stop, chunk, least, threads, walker.address, walk, words))
        return threads

    def walk_slices(walk: int, words: int, done: int, count: int) -> None:
        unit_cost = 1 if cost is None else cost / count
        span = 1 if cost is None else 2 * _SLICE / unit_cost
        while done < count:
            started, units = time.perf_counter_ns(), min(_power_of_two(span), count - done)
            threads = walk_slice(walk, words, done, done + units, unit_cost)
            elapsed = max(time.perf_counter_ns() - started, 1)
            done, span = done + units, units * min(2 * _SLICE / elapsed, _MOST_GROWTH)
            unit_cost = elapsed * threads / units

    if cost is None or cost > _SLICE:
        return walk_slices
    return lambda walk, words, first, stop: walk_slice(walk, words, first, stop, cost / count)
