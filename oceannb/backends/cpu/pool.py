"""Runs a range of tiles on several threads: TBB's, or helpers of our own.

The caller posts the work, takes part and waits for the others all inside one compiled call, so
neither Ctrl-C nor a signal handler ever finds it half done. A helper watches for more work for a
moment before it sleeps, because waking it takes longer than a short call.

Each thread has a seat, and starts on that seat's portion, so that a repeated call finds its memory
in the same core's cache. It then helps with the others' portions.
"""

import contextlib
import functools
from typing import Annotated

import numpy as np

from ...core import forks, native
from ...core.builtins import keep_for_ever
from ...core.threads import cores
from ..words import CACHE_LINE, WORD
from .loading import Kernel, load
from .structs import At, Atomic, Inline, Rows, pointer_to, size_of, word_of
from .tbb import driver_here

MOST_THREADS = 256
LONG = 2_000_000  # nanoseconds. TBB takes tens of microseconds to start, which only this repays.
_WATCHED_TURNS = 500  # each yields the core, and takes under a microsecond if nobody wants it


class PoolState:
    """What callers and helpers share. Fields that different threads write lie on separate lines."""

    is_taken: Annotated[Atomic, Inline()]  # one caller at a time has the helpers
    helpers: int  # how many have started
    lead_kernel: int  # 0 until a helper has started
    claim_kernel: int
    posts: Annotated[Atomic, At(CACHE_LINE), Inline()]  # how many jobs have been posted
    work: Annotated[Atomic, Inline()]  # the address of the current job, or 0
    threads: int  # how many seats that job has
    visitors: Annotated[Atomic, At(2 * CACHE_LINE), Inline()]  # helpers that may be reading the job
    # For each seat, the semaphore that its helper sleeps on, or 0 while it is awake.
    sleepers: Annotated[Rows[Atomic], At(3 * CACHE_LINE), Inline(MOST_THREADS)]


_state = np.zeros(size_of(PoolState) // WORD, np.int64)
STATE = pointer_to(keep_for_ever(_state))
_helpers = _state[word_of(PoolState, "helpers") :].data  # a memoryview is quicker to index
forks.on_fork(after_in_child=functools.partial(_state.fill, 0))


def share(job: tuple[int, ...], cost: float) -> None:
    """Run a job of `cost` nanoseconds on several threads, and raise if any of them fails.

    `job` is the arguments of the kernel `lead`, from `walker` to `threads`.
    """
    lead, _, claim = kernels()
    driver = driver_here() if cost >= LONG else None
    if not driver:
        start_helpers(job[-1])
    lead.call(*job, claim.address, STATE, driver.address if driver else 0)


def start_helpers(threads: int) -> None:
    """Start a helper for each seat that has none.

    Two callers may both start one for the same seat. The spare one ends up asleep for ever.
    """
    for seat in range(_helpers[0] + 1, threads):
        lead, watch, claim = kernels()
        _state[word_of(PoolState, "claim_kernel")] = claim.address
        _state[word_of(PoolState, "lead_kernel")] = lead.address  # last, as callers test this one
        # A helper with no core of its own would watch at the cost of those that have work.
        patience = _WATCHED_TURNS if seat < cores() else 0
        with contextlib.suppress(RuntimeError):  # the work is done without a thread that fails
            native.start_thread(_watch, (watch, claim, seat, patience))
            _helpers[0] = seat


def _watch(watch: Kernel, claim: Kernel, seat: int, patience: int) -> None:
    watch.call(claim.address, STATE, seat, patience)


@functools.cache
def kernels() -> tuple[Kernel, Kernel, Kernel]:
    """Load `lead`, `watch` and `claim_chunks`."""
    load("calls.invoke")  # a helper calls through this one, and must not compile it
    return load("pool.lead"), load("pool.watch"), load("pool.claim_chunks")
