"""How threads divide a range of tiles.

Each has a seat, and starts on that seat's portion, so that a repeated call finds its memory in the
same core's cache. It then helps with the others' portions.
"""

import functools
from typing import NamedTuple

from ..machine import CACHE_LINE
from .calls import walker_fails
from .compiler import Kernel, compile_kernel
from .intrinsics import WORD, fetch_add, peek, poke, reader, scratch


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
                failed = first < last and walker_fails(
                    work.walker, work.walk, work.words, first, last, error
                )
                if failed and fetch_add(address + _FAILURES, 1) == 0:
                    poke(address + _ERROR, 0, peek(error, 0))
                    poke(address + _ERROR, 1, peek(error, 1))

    return compile_kernel(claim_chunks, from_python=False)
