"""Runs a plan from compiled code, with no return to Python."""

from ..pool import MOST_THREADS
from ..schedule import ShortWalks
from ..structs import Words
from . import c_api
from .calls import call_kernel
from .compiler import subroutine
from .pointers import caster

as_short_walks = caster(ShortWalks)


@subroutine
def run_short(walks: ShortWalks, words: Words, length: int) -> bool:
    """Run a short call, and return False if an error is set.

    The caller holds the GIL, which is released only for work that is worth sharing.
    """
    walker, walk, tiles = walks.walker, walks.walk, walks.tiles or length
    status = call_kernel(walker, walks.head, words, 0, 1) if walks.head else 0
    if tiles < walks.fewest_shared:
        status |= call_kernel(walker, walk, words, 0, tiles)
    else:
        wanted = min(max(tiles // walks.tiles_per_thread, 2), tiles, MOST_THREADS)
        allowed = c_api.call_with_integer(walks.start_threads, wanted)
        if not allowed:
            return False
        threads = c_api.low_bits(allowed)
        c_api.release(allowed)
        pool, chunk = walks.pool, walks.least_chunk
        lead, claim = pool.lead_kernel, pool.claim_kernel
        thread_state = c_api.drop_gil()
        if threads > 1 and lead:
            status |= call_kernel(
                lead, walker, walk, words, 0, tiles, chunk, threads, claim, pool, 0
            )
        else:
            status |= call_kernel(walker, walk, words, 0, tiles)
        c_api.take_gil(thread_state)
    if status:  # a short call has no user's function, so only memory can have failed
        c_api.no_memory()
    return status == 0
