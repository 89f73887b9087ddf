"""Cuts a walk into slices that Ctrl-C can stop, and gives each threads to suit it."""

import time
from collections.abc import Callable

from ....core.threads import threads_here
from ...numba_internals import thread_limit
from . import pool
from .claims import MOST_THREADS
from .compiler import Kernel

# In nanoseconds of one thread's work.
_WORTH_SHARING = 14_000
_WORTH_A_THREAD = 15_000
_LEAST_CHUNK = 4_000
_LONG = 2_000_000
_SLICE = 50_000_000  # Python sees Ctrl-C between slices

_MOST_GROWTH = 32


def _power_of_two(units: float) -> int:
    """Rounded down, but at least 1. Such cuts fall on vector and page boundaries."""
    return 1 << (int(units) // 2).bit_length()


def is_small(cost: float | None) -> bool:
    return cost is not None and cost < _WORTH_SHARING


def scheduled(
    walker: Kernel, count: int, cost: float | None, in_order: bool
) -> Callable[..., object]:
    """The best way to call `walker(walk, words, 0, count)`.

    `cost` estimates one thread's time for it, in nanoseconds. None has it timed on the way.
    """
    if is_small(cost):
        return walker.call
    pool.kernels()  # the thread of asynchronous fills must not have to compile
    if cost is not None and cost <= _SLICE:
        return _one_slice(walker, count, cost, in_order)[0]

    def walk_slices(walk: int, words: int, done: int, count: int) -> None:
        unit_cost = 1 if cost is None else cost / count
        span = 1 if cost is None else 2 * _SLICE / unit_cost
        while done < count:
            started, units = time.perf_counter_ns(), min(_power_of_two(span), count - done)
            call, wanted = _one_slice(walker, units, units * unit_cost, in_order)
            call(walk, words, done, done + units)
            elapsed = max(time.perf_counter_ns() - started, 1)
            done, span = done + units, units * min(2 * _SLICE / elapsed, _MOST_GROWTH)
            unit_cost = elapsed * min(wanted, threads_here()) / units

    return walk_slices


def _one_slice(
    walker: Kernel, units: int, cost: float, in_order: bool
) -> tuple[Callable[..., None], int]:
    """The call, and the threads that it would like."""
    wanted = min(max(int(cost / _WORTH_A_THREAD), 2), units, MOST_THREADS)
    if in_order or is_small(cost) or wanted == 1:
        return walker.call, 1
    least_chunk, is_long = _power_of_two(_LEAST_CHUNK * units / cost), cost >= _LONG

    def call(walk: int, words: int, first: int, stop: int) -> None:
        threads = min(wanted, threads_here(), thread_limit())
        if threads == 1:
            return walker.call(walk, words, first, stop)
        pool.share((walker.address, walk, words, first, stop, least_chunk, threads), is_long)

    return call, wanted
