"""Runs a range of tiles on several threads: TBB's, or helpers of our own.

The caller posts the work, takes part and waits for the others all inside one compiled call, so
neither Ctrl-C nor a signal handler ever finds it half done. A helper watches for more work for a
moment before it sleeps, because waking it takes longer than a short call.

Each thread has a seat, and starts on that seat's portion, so that a repeated call finds its memory
in the same core's cache. It then helps with the others' portions.
"""

import contextlib
import functools

import numpy as np

from ...core import forks, native
from ...core.builtins import keep_for_ever
from ...core.threads import cores
from ...core.view import address_of
from ..words import CACHE_LINE, WORD
from .loading import Kernel, load
from .tbb import driver_here

MOST_THREADS = 256
# The board is what callers and helpers share. These are the distances to its words.
TAKEN, _HELPERS = 0, WORD  # taken by one caller at a time
KERNELS = 2 * WORD  # `lead` and `claim_chunks`, once a helper has started
POSTS, WORK, THREADS = (CACHE_LINE + k * WORD for k in range(3))
VISITORS = 2 * CACHE_LINE  # helpers that may be reading the work
BELLS = 3 * CACHE_LINE  # a word for each seat, which is 0 unless its helper sleeps
_board = np.zeros(BELLS // WORD + MOST_THREADS, np.int64)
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
    load("calls.invoke")  # now, as a helper calls through it and must not compile
    return load("pool.lead"), load("pool.watch"), load("pool.claim_chunks")
