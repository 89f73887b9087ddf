"""The kernels that share tiles among threads. `cpu/pool.py` explains the scheme."""

from typing import Annotated

from ...words import CACHE_LINE
from ..pool import PoolState
from ..structs import At, Atomic, Inline, Rows, Words
from .calls import call_kernel
from .intrinsics import (
    fetch_add,
    lines_on_stack,
    new_semaphore,
    post_semaphore,
    swap,
    wait_on_semaphore,
    yield_core,
)
from .pointers import address, caster

# A portion's last few chunks are left to its own thread, if that has come. Moving their cache lines
# to another core would take longer than waiting.
_CHUNKS_LEFT_ALONE = 4


class Portion:
    """The tiles that one seat starts on. Each portion has a cache line to itself."""

    next_tile: Annotated[Atomic, Inline()]  # the first that nobody has claimed
    stop: int
    is_attended: bool  # whether the seat's own thread has come
    padding: Annotated[Words, Inline(5)]


class Work:
    """A job for the threads, who call `walker(walk, words, first, stop)` on chunks of tiles."""

    walker: int
    walk: int
    words: int
    threads: int
    least_chunk: int
    failures: Annotated[Atomic, Inline()]
    status: int  # of the first failure
    portions: Annotated[Rows[Portion], At(CACHE_LINE), Inline(0)]


_as_work = caster(Work)


def claim_chunks(work: Work, seat: int) -> None:
    """Do chunks of a seat's own portion, and then of the others', until none is left."""
    threads, least_chunk = work.threads, work.least_chunk
    if seat >= threads:
        return
    work.portions[seat].is_attended = True
    for turn in range(threads):
        portion = work.portions[(seat + turn) % threads]
        stop = portion.stop
        left_to_its_thread = _CHUNKS_LEFT_ALONE * least_chunk if turn else 0
        while work.failures.value == 0:
            remaining = stop - portion.next_tile.value
            if remaining <= (left_to_its_thread if portion.is_attended else 0):
                break
            # Chunks shrink toward the end, so that the threads finish together.
            chunk = max((remaining // 4) & -least_chunk, least_chunk)
            first = fetch_add(portion.next_tile, chunk)
            last = min(first + chunk, stop)
            if first < last:
                status = call_kernel(work.walker, work.walk, work.words, first, last)
                if status and fetch_add(work.failures, 1) == 0:
                    work.status = status


def lead(
    walker: int,
    walk: int,
    words: int,
    first: int,
    stop: int,
    least_chunk: int,
    threads: int,
    claim: int,
    pool: PoolState,
    driver: int,
) -> int:
    """Share tiles among threads, take seat 0, and return the status once all have finished.

    `claim` is the address of `claim_chunks`, and `driver` that of TBB's driver, or 0.
    """
    work = _as_work(lines_on_stack(1 + threads))
    work.walker, work.walk, work.words = walker, walk, words
    work.threads, work.least_chunk = threads, least_chunk
    work.failures.value = work.status = 0
    grain = max(least_chunk // 16, 1)  # so that a flat map is cut between vectors
    end = stop
    for seat in range(threads - 1, -1, -1):
        portion = work.portions[seat]
        start = first + (((stop - first) * seat // threads) & -grain)
        portion.next_tile.value, portion.stop, portion.is_attended = start, end, False
        end = start

    if driver:
        call_kernel(driver, claim, work, threads)
    elif swap(pool.is_taken, 1):  # the helpers are busy for another caller
        call_kernel(claim, work, 0)
    else:
        pool.threads = threads
        swap(pool.work, address(work))
        fetch_add(pool.posts, 1)
        for seat in range(1, threads):
            if pool.sleepers[seat].value:
                post_semaphore(swap(pool.sleepers[seat], 0))
        call_kernel(claim, work, 0)
        # The work lies on this stack, so no helper may still be reading it at the return.
        swap(pool.work, 0)
        while fetch_add(pool.visitors, 0):
            yield_core()
        swap(pool.is_taken, 0)
    return work.status


def watch(claim: int, pool: PoolState, seat: int, patience: int) -> None:
    """Be a helper for ever: join each job that is posted, and sleep after `patience` idle turns."""
    semaphore = new_semaphore()
    if not semaphore:
        return
    wait_on_semaphore(semaphore)  # it starts at 1
    posts_seen, idle_turns = -1, 0
    while semaphore:
        posts = pool.posts.value
        idle_turns += 1
        if posts != posts_seen and seat < pool.threads:
            fetch_add(pool.visitors, 1)
            work = fetch_add(pool.work, 0)  # an atomic read
            if work:
                call_kernel(claim, work, seat)
            fetch_add(pool.visitors, -1)
            posts_seen, idle_turns = posts, 0
        if idle_turns < patience:
            yield_core()
        else:
            swap(pool.sleepers[seat], semaphore)
            wait_on_semaphore(semaphore)
            idle_turns = 0
