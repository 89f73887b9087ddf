"""Cuts a walk into slices that Ctrl-C can stop, and gives each threads to suit it."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.builtins import BYTES_FIELD, keep_for_ever
from ...core.threads import most_threads, own_limit
from .. import loaded_numba
from . import pool
from .loading import Kernel, load
from .pool import MOST_THREADS
from .tables import Tables
from .walks import ENDLESS, Walk

# In nanoseconds of one thread's work.
_WORTH_SHARING = 12_000
_WORTH_A_THREAD = 15_000
_LEAST_CHUNK = 3_000
_SLICE = 50_000_000  # Python sees Ctrl-C between slices

_MOST_GROWTH = 64


def _power_of_two(units: float) -> int:
    """Rounded down, but at least 1. Such cuts fall on vector and page boundaries."""
    return 1 << (int(units) // 2).bit_length()


def threads_allowed(wanted: int) -> int:
    limit = own_limit()
    return 1 if limit == 1 else min(wanted, limit, loaded_numba.thread_limit() or most_threads())


class Schedule:
    """Calls `kernel(address, words, first, stop)` on ranges of tiles. `owner` holds the table.

    `tiles` is 0 where each call gives their number. `tile_cost` estimates one thread's time for
    one, in nanoseconds, and None has it timed on the way.
    """

    def __init__(
        self,
        kernel: Kernel,
        address: int,
        tiles: int,
        tile_cost: float | None,
        in_order: bool,
        owner: Any,
    ) -> None:
        self.kernel, self.address, self.tiles, self.tile_cost = kernel, address, tiles, tile_cost
        self.in_order, self._call, self._owner = in_order, kernel.call, owner
        self.fewest_shared = 0 if tile_cost is None else math.ceil(_WORTH_SHARING / tile_cost)

    @classmethod
    def of(cls, walk: Walk) -> "Schedule":
        tables, tiles = Tables(walk), 0 if walk.tile == (ENDLESS,) else walk.tiles
        walker = load("walker.walk_tiles")
        return cls(walker, tables.address, tiles, walk.tile_cost, walk.in_order, tables)

    def launch(self, words: bytes, length: int, target: Any, arguments: Any) -> None:
        tiles = self.tiles or length
        if tiles < self.fewest_shared:
            self._call(self.address, id(words) + BYTES_FIELD, 0, tiles)
        elif self.tile_cost and tiles * self.tile_cost <= _SLICE:
            self._one_slice(id(words) + BYTES_FIELD, 0, tiles, self.tile_cost)
        else:
            self._in_slices(id(words) + BYTES_FIELD, tiles)

    def _one_slice(self, words: int, first: int, stop: int, tile_cost: float) -> int:
        """Gives the number of threads."""
        cost, threads = (stop - first) * tile_cost, 1
        if cost >= _WORTH_SHARING and not self.in_order:
            wanted = max(int(cost / _WORTH_A_THREAD), 2)
            threads = threads_allowed(min(wanted, stop - first, MOST_THREADS))
        if threads == 1:
            self._call(self.address, words, first, stop)
        else:
            chunk = _power_of_two(_LEAST_CHUNK / tile_cost)
            job = self.kernel.address, self.address, words, first, stop, chunk, threads
            pool.share(job, cost)
        return threads

    def _in_slices(self, words: int, count: int) -> None:
        done, tile_cost = 0, self.tile_cost or 1.0
        span = 2 * _SLICE / tile_cost if self.tile_cost else 1
        while done < count:
            started, tiles = time.perf_counter_ns(), min(_power_of_two(span), count - done)
            threads = self._one_slice(words, done, done + tiles, tile_cost)
            elapsed = max(time.perf_counter_ns() - started, 1)
            done, span = done + tiles, tiles * min(2 * _SLICE / elapsed, _MOST_GROWTH)
            tile_cost = elapsed * threads / tiles


class ShortWalks(NamedTuple):
    """A plan as compiled code runs it, if it takes too little time for Ctrl-C or TBB to matter.

    Lengths count tiles, which in a flat call are elements.
    """

    walker: int
    head: int  # a walk of one tile that comes first, or 0
    walk: int
    tiles: int  # or 0, where each call gives their number
    limit: int  # a short call has fewer
    fewest_shared: int
    for_each_thread: int
    chunk: int
    gather: int  # the address of `_gather`
    board: int


def short_walks(schedules: Sequence[Schedule]) -> np.ndarray | None:
    *heads, last = schedules
    if not last.tile_cost or any(head.tiles != 1 for head in heads):
        return None
    walks = ShortWalks(
        last.kernel.address,
        heads[0].address if heads else 0,
        last.address,
        last.tiles,
        last.fewest_shared if last.in_order else math.ceil(pool.LONG / last.tile_cost),
        last.fewest_shared,
        math.ceil(_WORTH_A_THREAD / last.tile_cost),
        _power_of_two(_LEAST_CHUNK / last.tile_cost),
        id(_gather),
        pool.BOARD,
    )
    return np.array(walks) if walks.tiles < walks.limit else None


@keep_for_ever
def _gather(wanted: int) -> int:
    """The number of threads that may work, once their helpers have started."""
    threads = threads_allowed(wanted)
    if threads > 1:
        pool.start_helpers(threads)
    return threads
