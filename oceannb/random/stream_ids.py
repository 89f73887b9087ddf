"""`stream_id`, which is apart from `streams.py` so that it can be used without importing Numba."""

from ..core import seeds
from ..core.seeds import Stream


class StreamId(int):
    """A stream's number, which may need all 64 bits.

    Once a Numba function has been called with an `int`, it takes every `int` for an int64. It
    types a subclass by its value, so a large number arrives as a uint64.
    """

    __slots__ = ()


def stream_id(stream: Stream) -> int:
    """Return the 64-bit number of a stream: a name's BLAKE2b digest, or the integer itself."""
    return StreamId(seeds.stream_id(stream))
