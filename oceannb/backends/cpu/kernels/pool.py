"""The kernels that share tiles among threads. `cpu/pool.py` says how."""

from typing import NamedTuple

from ...words import CACHE_LINE, WORD
from ..pool import BELLS, POSTS, TAKEN, THREADS, VISITORS, WORK
from .calls import call_kernel
from .intrinsics import (
    fetch_add,
    lines_on_stack,
    new_bell,
    peek,
    poke,
    reader,
    ring,
    swap,
    wait_for,
    yield_core,
)


class Work(NamedTuple):
    """Calls of `walker(walk, words, first, stop)`. The portions follow it, a cache line each."""

    walker: int
    walk: int
    words: int
    threads: int
    least_chunk: int
    failures: int
    status: int  # of the first failure


# The words of a portion: its first unclaimed tile, its end, and whether its own thread has come.
NEXT, STOP, ATTENDED = range(3)
_CHUNKS_LEFT_ALONE = 4  # moving their lines to another core would take longer than waiting
read_work = reader(Work)
_FAILURES, _STATUS = (WORD * Work._fields.index(name) for name in ("failures", "status"))


def claim_chunks(address: int, seat: int) -> None:
    work = read_work(address, 0)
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
            if first < last:
                status = call_kernel(work.walker, work.walk, work.words, first, last)
                if status and fetch_add(address + _FAILURES, 1) == 0:
                    poke(address + _STATUS, 0, status)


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
) -> int:
    work = lines_on_stack(1 + threads)
    fields = walker, walk, words, threads, least_chunk, 0, 0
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
        call_kernel(driver, claim, work, threads)
    elif swap(board + TAKEN, 1):  # the helpers are busy for another caller
        call_kernel(claim, work, 0)
    else:
        poke(board + THREADS, 0, threads)
        swap(board + WORK, work)
        fetch_add(board + POSTS, 1)
        for seat in range(1, threads):
            if peek(board + BELLS, seat):
                ring(swap(board + BELLS + seat * WORD, 0))
        call_kernel(claim, work, 0)
        swap(board + WORK, 0)
        while fetch_add(board + VISITORS, 0):
            yield_core()
        swap(board + TAKEN, 0)
    return read_work(work, 0).status


def watch(claim: int, board: int, seat: int, patience: int) -> None:
    bell, seen, turns = new_bell(), -1, 0
    if bell:
        wait_for(bell)
    while bell:
        posts, turns = peek(board + POSTS, 0), turns + 1
        if posts != seen and seat < peek(board + THREADS, 0):
            fetch_add(board + VISITORS, 1)
            work = fetch_add(board + WORK, 0)
            if work:
                call_kernel(claim, work, seat)
            fetch_add(board + VISITORS, -1)
            seen, turns = posts, 0
        if turns < patience:
            yield_core()
        else:
            swap(board + BELLS + seat * WORD, bell)
            wait_for(bell)
            turns = 0
