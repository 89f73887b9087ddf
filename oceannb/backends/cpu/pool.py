"""Runs a range of tiles on several threads: TBB's, or helpers of our own.

The caller posts the work, takes part and waits for the others all inside one compiled call, so
neither Ctrl-C nor a signal handler ever finds it half done. A helper watches for more work for a
moment before it sleeps, because waking it takes longer than a short call.

Each thread has a seat, and starts on that seat's portion, so that a repeated call finds its memory
in the same core's cache. It then helps with the others' portions.
"""

import contextlib
import functools
from typing import NamedTuple

import numpy as np

from ...core import forks, native
from ...core.builtins import keep_for_ever
from ...core.threads import cores
from ...core.view import address_of
from ..machine import CACHE_LINE
from .kernels.calls import call_driver, call_worker, kernel_fails, raise_kept
from .kernels.compiler import Kernel, compile_kernel
from .kernels.intrinsics import (
    WORD,
    fetch_add,
    lines_on_stack,
    new_bell,
    peek,
    poke,
    reader,
    ring,
    scratch,
    swap,
    wait_for,
    yield_core,
)
from .tbb import driver_here


class Work(NamedTuple):
    """Calls of `walker(walk, words, first, stop)`. The portions follow it, a cache line each."""

    walker: int
    walk: int
    words: int
    threads: int
    least_chunk: int
    failures: int
    error_code: int
    error_details: int


MOST_THREADS = 256
# The words of a portion: its first unclaimed tile, its end, and whether its own thread has come.
NEXT, STOP, ATTENDED = range(3)
_CHUNKS_LEFT_ALONE = 4  # moving their lines to another core would take longer than waiting
read_work, _reserve_error = reader(Work), scratch(2 * WORD)
_FAILURES, _ERROR = (WORD * Work._fields.index(name) for name in ("failures", "error_code"))


@functools.cache
def worker() -> Kernel:
    def claim_chunks(address: int, seat: int) -> None:
        work, error = read_work(address, 0), _reserve_error()
        for turn in range(work.threads if seat < work.threads else 0):
            portion = address + (1 + (seat + turn) % work.threads) * CACHE_LINE
            stop = peek(portion, STOP)
            if turn == 0:
                poke(portion, ATTENDED, 1)
            spared = _CHUNKS_LEFT_ALONE * work.least_chunk if turn else 0
            while (
                peek(portion, NEXT) < stop - spared * peek(portion, ATTENDED)
                and peek(address + _FAILURES, 0) == 0
            ):
                # Chunks shrink toward the end, so that the threads finish together.
                chunk = max((stop - peek(portion, NEXT)) // 4 & -work.least_chunk, work.least_chunk)
                first = fetch_add(portion, chunk)
                last = min(first + chunk, stop)
                failed = first < last and kernel_fails(
                    work.walker, error, work.walk, work.words, first, last
                )
                if failed and fetch_add(address + _FAILURES, 1) == 0:
                    poke(address + _ERROR, 0, peek(error, 0))
                    poke(address + _ERROR, 1, peek(error, 1))

    return compile_kernel(claim_chunks, caller="kernels")


# The board is what callers and helpers share. These are the distances to its words.
_TAKEN, _HELPERS = 0, WORD  # taken by one caller at a time
KERNELS = 2 * WORD  # `lead` and `claim_chunks`, once a helper has started
_POSTS, _WORK, _THREADS = (CACHE_LINE + k * WORD for k in range(3))
_VISITORS = 2 * CACHE_LINE  # helpers that may be reading the work
_BELLS = 3 * CACHE_LINE  # a word for each seat, which is 0 unless its helper sleeps
_board = np.zeros(_BELLS // WORD + MOST_THREADS, np.int64)
BOARD = address_of(keep_for_ever(_board))
_helpers = _board[_HELPERS // WORD :].data
forks.on_fork(after_in_child=functools.partial(_board.fill, 0))

LONG = 2_000_000  # nanoseconds. TBB takes tens of microseconds to start, which only this repays
_WATCHED_TURNS = 500  # each yields the core, and takes under a microsecond if nobody wants it


def share(job: tuple[int, ...], cost: float) -> None:
    """`job` is `lead`'s arguments from `walker` to `threads`. Exceptions pass."""
    lead, _, claim = kernels()
    driver = driver_here() if cost >= LONG else None
    if not driver:
        start_helpers(job[-1])
    lead.call(*job, claim.address, BOARD, driver.address if driver else 0)


def start_helpers(threads: int) -> None:
    """Two callers may start one for the same seat. The spare one ends up asleep for ever."""
    for seat in range(_helpers[0] + 1, threads):
        lead, watch, claim = kernels()
        _board[KERNELS // WORD :][:2] = lead.address, claim.address
        # A helper with no core of its own would watch at the cost of those that have work.
        patience = _WATCHED_TURNS if seat < cores() else 0
        with contextlib.suppress(RuntimeError):  # it cannot start, so work without it
            native.start_thread(_watch, (watch, claim, seat, patience, _board))
            _helpers[0] = seat


def _watch(watch: Kernel, claim: Kernel, seat: int, patience: int, board: np.ndarray) -> None:
    watch.call(claim.address, address_of(board), seat, patience)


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
        work = lines_on_stack(1 + threads)
        fields = walker, walk, words, threads, least_chunk, 0, 0, 0
        for k in range(len(fields)):
            poke(work, k, fields[k])
        grain, end = max(least_chunk // 16, 1), stop  # so that a flat map is cut between vectors
        for seat in range(threads - 1, -1, -1):
            portion = work + (1 + seat) * CACHE_LINE
            poke(portion, ATTENDED, 0)
            poke(portion, STOP, end)
            end = first + ((stop - first) * seat // threads & -grain)
            poke(portion, NEXT, end)

        if driver:
            call_driver(driver, claim, work, threads)
        elif swap(board + _TAKEN, 1):  # the helpers are busy for another caller
            call_worker(claim, work, 0)
        else:
            poke(board + _THREADS, 0, threads)
            swap(board + _WORK, work)
            fetch_add(board + _POSTS, 1)
            for seat in range(1, threads):
                if peek(board + _BELLS, seat):
                    ring(swap(board + _BELLS + seat * WORD, 0))
            call_worker(claim, work, 0)
            swap(board + _WORK, 0)
            while fetch_add(board + _VISITORS, 0):
                yield_core()
            swap(board + _TAKEN, 0)
        raise_kept(read_work(work, 0).error_code, read_work(work, 0).error_details)

    def watch(claim: int, board: int, seat: int, patience: int) -> None:
        bell, seen, turns = new_bell(), -1, 0
        if bell:
            wait_for(bell)
        while bell:
            posts, turns = peek(board + _POSTS, 0), turns + 1
            if posts != seen and seat < peek(board + _THREADS, 0):
                fetch_add(board + _VISITORS, 1)
                work = fetch_add(board + _WORK, 0)
                if work:
                    call_worker(claim, work, seat)
                fetch_add(board + _VISITORS, -1)
                seen, turns = posts, 0
            if turns < patience:
                yield_core()
            else:
                swap(board + _BELLS + seat * WORD, bell)
                wait_for(bell)
                turns = 0

    return compile_kernel(lead), compile_kernel(watch), worker()
