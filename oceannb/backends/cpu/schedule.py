"""Runs a walk in slices that Ctrl-C can stop between, each on as many threads as it repays."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.builtins import BYTES_FIELD, keep_for_ever
from ...core.threads import limit_for_this_thread, numba_max_threads
from .. import loaded_numba
from . import pool
from .loading import Kernel, load
from .pool import MOST_THREADS, PoolState
from .structs import table_of
from .tables import Tables
from .walks import ENDLESS, Walk

# In nanoseconds of one thread's work.
_WORTH_SHARING = 12_000
_WORTH_A_THREAD = 15_000
_LEAST_CHUNK = 3_000
_SLICE = 50_000_000  # Python sees Ctrl-C between slices

_MOST_GROWTH = 64  # of a slice over the one before


def _power_of_two(units: float) -> int:
    """Round down to a power of two, or up to 1. Such cuts fall on vector and page boundaries."""
    return 1 << (int(units) // 2).bit_length()


def threads_allowed(wanted: int) -> int:
    """Cap a number of threads by oceannb's own limit, and by Numba's."""
    limit = limit_for_this_thread()
    if limit == 1:
        return 1
    return min(wanted, limit, loaded_numba.thread_limit() or numba_max_threads())


class Schedule:
    """How to run one walk: by calls of `kernel(address, words, first, stop)` on ranges of tiles.

    `tiles` is 0 if each call says how many it has. `tile_cost` estimates one thread's nanoseconds
    for a tile; if it is None, the tiles are timed as they run. With `in_order`, one thread does
    them all. `owner` keeps the table at `address` alive.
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
        """Run a call. Only a GPU's launch needs `target` and `arguments`."""
        tiles = self.tiles or length
        if tiles < self.fewest_shared:
            self._call(self.address, id(words) + BYTES_FIELD, 0, tiles)
        elif self.tile_cost and tiles * self.tile_cost <= _SLICE:
            self._one_slice(id(words) + BYTES_FIELD, 0, tiles, self.tile_cost)
        else:
            self._in_slices(id(words) + BYTES_FIELD, tiles)

    def _one_slice(self, words: int, first: int, stop: int, tile_cost: float) -> int:
        """Run a range of tiles, and return how many threads it took."""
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
        """Run all tiles, and size each slice by the time that the one before took."""
        done, tile_cost = 0, self.tile_cost or 1.0
        span = 2 * _SLICE / tile_cost if self.tile_cost else 1
        while done < count:
            tiles = min(_power_of_two(span), count - done)
            started = time.perf_counter_ns()
            threads = self._one_slice(words, done, done + tiles, tile_cost)
            elapsed = max(time.perf_counter_ns() - started, 1)
            done += tiles
            span = tiles * min(2 * _SLICE / elapsed, _MOST_GROWTH)
            tile_cost = elapsed * threads / tiles


class ShortWalks(NamedTuple):
    """A plan in the form that compiled code runs, for calls too short for Ctrl-C or TBB to matter.

    All counts are of tiles, which in a flat call are elements.
    """

    walker: int
    head: int  # a walk of one tile that comes first, or 0
    walk: int
    tiles: int  # or 0, if each call says how many it has
    limit: int  # a short call has fewer
    fewest_shared: int  # with fewer, one thread does them all
    tiles_per_thread: int
    least_chunk: int
    start_threads: Any
    pool: PoolState


def short_walks(schedules: Sequence[Schedule]) -> np.ndarray | None:
    """Return a plan's `ShortWalks` table, or None if none of its calls can be short."""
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
        _start_threads,
        pool.STATE,
    )
    return table_of(walks) if walks.tiles < walks.limit else None


@keep_for_ever
def _start_threads(wanted: int) -> int:
    """Start the helpers that a short call may use, and return its number of threads."""
    threads = threads_allowed(wanted)
    if threads > 1:
        pool.start_helpers(threads)
    return threads
