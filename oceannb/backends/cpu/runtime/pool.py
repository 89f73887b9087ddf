"""Runs a range of tiles on several threads: TBB's, or helpers of our own.

The caller posts the work, takes part and waits for the others all inside one compiled call, so
neither Ctrl-C nor a signal handler ever finds it half done. A helper watches for more work for a
moment before it sleeps, because waking it takes longer than a short call.
"""

import contextlib
import functools
import time

import numpy as np

from ....core import forks
from ....core.threads import Background
from ....core.view import address_of
from ...machine import CACHE_LINE
from .calls import call_driver, call_worker, raise_kept
from .claims import ATTENDED, MOST_THREADS, NEXT, STOP, WORK_BYTES, read_work, worker
from .compiler import Kernel, compile_kernel
from .memory import WORD, fetch_add, peek, poke, scratch, swap, yield_core
from .tbb import driver_here

# The board is what callers and helpers share. These are the distances to its words.
_TAKEN = 0  # by one caller at a time
_POSTS, _WORK, _THREADS = (CACHE_LINE + k * WORD for k in range(3))
_VISITORS = 2 * CACHE_LINE  # helpers that may be reading the work
_WATCHING = 3 * CACHE_LINE  # a word for each seat
_board = np.zeros(_WATCHING // WORD + MOST_THREADS, np.int64)
BOARD = address_of(_board)
_is_watching = _board[_WATCHING // WORD :].data
forks.on_fork(after_in_child=functools.partial(_board.fill, 0))

# In nanoseconds.
LONG = 2_000_000  # TBB takes tens of microseconds to start, which only such a call repays
_WORTH_WAKING = 60_000
_A_BURST = 500_000  # a call that comes so soon after another is likely to be followed by more
_last_missed = [0]

_WATCHED_TURNS = 500  # each yields the core, and takes under a microsecond if nobody wants it
_helper = functools.cache(lambda seat: Background())
_reserve_work = scratch(WORK_BYTES)


def share(job: tuple[int, ...], cost: float) -> None:
    """`job` is `lead`'s arguments from `walker` to `threads`. Exceptions pass."""
    lead, _, claim = kernels()
    driver = driver_here() if cost >= LONG else None
    if not driver:
        wake(job[-1], cost)
    lead.call(*job, claim.address, BOARD, driver.address if driver else 0)


def wake(threads: int, cost: float) -> None:
    """The helper in the last seat is the first to fall asleep, so it speaks for all."""
    if _is_watching[threads - 1]:
        return
    before, _last_missed[0] = _last_missed[0], time.perf_counter_ns()
    if cost < _WORTH_WAKING and _last_missed[0] - before > _A_BURST:
        return
    _, watch, claim = kernels()
    for seat in range(1, threads):
        if not _is_watching[seat] and _helper(seat).has_no_calls:
            with contextlib.suppress(RuntimeError):  # it cannot start, so work without it
                _helper(seat).ask(functools.partial(_watch, watch, claim, seat, _board))


def _watch(watch: Kernel, claim: Kernel, seat: int, board: np.ndarray) -> None:
    watch.call(claim.address, address_of(board), seat)


@functools.cache
def kernels() -> tuple[Kernel, Kernel, Kernel]:
    def lead(
        walker: int,
        walk: int,
        words: int,
        first: int,
        stop: int,
        least_chunk: int,
        threads: int,
        claim: int,
        board: int,
        driver: int,
    ) -> None:
        work = _reserve_work()
        fields = walker, walk, words, threads, least_chunk, 0, 0, 0
        for k in range(len(fields)):
            poke(work, k, fields[k])
        for seat in range(threads):
            portion = work + (1 + seat) * CACHE_LINE
            poke(portion, ATTENDED, 0)
            poke(portion, NEXT, first + (stop - first) * seat // threads)
            poke(portion, STOP, first + (stop - first) * (seat + 1) // threads)

        if driver:
            call_driver(driver, claim, work, threads)
        elif swap(board + _TAKEN, 1):  # the helpers are busy for another caller
            call_worker(claim, work, 0)
        else:
            poke(board + _THREADS, 0, threads)
            swap(board + _WORK, work)
            fetch_add(board + _POSTS, 1)
            call_worker(claim, work, 0)
            swap(board + _WORK, 0)
            while fetch_add(board + _VISITORS, 0):
                yield_core()
            swap(board + _TAKEN, 0)
        raise_kept(read_work(work, 0).error_code, read_work(work, 0).error_details)

    def watch(claim: int, board: int, seat: int) -> None:
        swap(board + _WATCHING + seat * WORD, 1)
        seen, turns = -1, 0
        while turns < _WATCHED_TURNS:
            posts, turns = peek(board + _POSTS, 0), turns + 1
            if posts != seen and seat < peek(board + _THREADS, 0):
                fetch_add(board + _VISITORS, 1)
                work = fetch_add(board + _WORK, 0)
                if work:
                    call_worker(claim, work, seat)
                fetch_add(board + _VISITORS, -1)
                seen, turns = posts, 0
            yield_core()
        swap(board + _WATCHING + seat * WORD, 0)

    return compile_kernel(lead), compile_kernel(watch), worker()
