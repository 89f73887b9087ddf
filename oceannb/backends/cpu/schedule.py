"""Cuts a walk into slices that Ctrl-C can stop, and gives each threads to suit it."""

import functools
import time
from collections.abc import Callable
from typing import NamedTuple

from ...core.threads import own_limit
from ..numba_internals import thread_limit
from . import pool
from .compiler import Kernel
from .pool import MOST_THREADS

# In nanoseconds of one thread's work.
_WORTH_SHARING = 14_000
_WORTH_A_THREAD = 15_000
_LEAST_CHUNK = 4_000
_SLICE = 50_000_000  # Python sees Ctrl-C between slices

_MOST_GROWTH = 32


class Schedule(NamedTuple):
    call: Callable[..., None]  # takes the walker's arguments
    threads: int  # that it would like
    least_chunk: int
    cost: float


def _power_of_two(units: float) -> int:
    """Rounded down, but at least 1. Such cuts fall on vector and page boundaries."""
    return 1 << (int(units) // 2).bit_length()


def threads_allowed(wanted: int) -> int:
    limit = own_limit()
    return 1 if limit == 1 else min(wanted, limit, thread_limit())


def scheduled(walker: Kernel, count: int, cost: float | None, in_order: bool) -> Schedule:
    """The best way to call `walker(walk, words, 0, count)`.

    `cost` estimates one thread's time for it, in nanoseconds. None has it timed on the way.
    """
    if cost is None or cost >= _WORTH_SHARING:
        pool.kernels()  # the thread of asynchronous fills must not have to compile
    if cost is not None and cost <= _SLICE:
        return _one_slice(walker, count, cost, in_order)
    return Schedule(functools.partial(_in_slices, walker, cost, in_order), MOST_THREADS, 1, _SLICE)


def _one_slice(walker: Kernel, units: int, cost: float, in_order: bool) -> Schedule:
    wanted = min(max(int(cost / _WORTH_A_THREAD), 2), units, MOST_THREADS)
    if in_order or cost < _WORTH_SHARING or wanted == 1:
        return Schedule(walker.call, 1, units, cost)
    least_chunk = _power_of_two(_LEAST_CHUNK * units / cost)

    def call(walk: int, words: int, first: int, stop: int) -> None:
        threads = threads_allowed(wanted)
        if threads == 1:
            return walker.call(walk, words, first, stop)
        pool.share((walker.address, walk, words, first, stop, least_chunk, threads), cost)

    return Schedule(call, wanted, least_chunk, cost)


def _in_slices(
    walker: Kernel, cost: float | None, in_order: bool, walk: int, words: int, done: int, count: int
) -> None:
    unit_cost = 1 if cost is None else cost / count
    span = 1 if cost is None else 2 * _SLICE / unit_cost
    while done < count:
        started, units = time.perf_counter_ns(), min(_power_of_two(span), count - done)
        schedule = _one_slice(walker, units, units * unit_cost, in_order)
        schedule.call(walk, words, done, done + units)
        elapsed = max(time.perf_counter_ns() - started, 1)
        done, span = done + units, units * min(2 * _SLICE / elapsed, _MOST_GROWTH)
        unit_cost = elapsed * threads_allowed(schedule.threads) / units
