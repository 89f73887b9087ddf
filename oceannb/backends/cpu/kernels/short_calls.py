"""Runs a plan from compiled code, with no return to Python."""

from .. import pool
from ..pool import MOST_THREADS
from ..schedule import ShortWalks
from . import objects as c
from .calls import call_kernel
from .compiler import subroutine
from .intrinsics import peek, reader

read_short_walks = reader(ShortWalks)


@subroutine
def ran_short(short: int, words: int, length: int) -> bool:
    """For code that holds the GIL, which shared work lets go. If false, Python has an error."""
    walks = read_short_walks(short, 0)
    tiles = walks.tiles or length
    status = call_kernel(walks.walker, walks.head, words, 0, 1) if walks.head else 0
    if tiles < walks.fewest_shared:
        status |= call_kernel(walks.walker, walks.walk, words, 0, tiles)
    else:
        wanted = min(max(tiles // walks.for_each_thread, 2), tiles, MOST_THREADS)
        allowed = c.call_with_integer(walks.gather, wanted)
        if not allowed:
            return False
        threads = c.low_bits(allowed)
        c.release(allowed)
        lead, claim = peek(walks.board + pool.KERNELS, 0), peek(walks.board + pool.KERNELS, 1)
        job, state = (walks.walker, walks.walk, words, 0, tiles), c.drop_gil()
        if threads > 1 and lead:
            status |= call_kernel(lead, *job, walks.chunk, threads, claim, walks.board, 0)
        else:
            status |= call_kernel(*job)
        c.take_gil(state)
    if status:  # a short call has no user's function, so nothing else can fail
        c.no_memory()
    return status == 0
