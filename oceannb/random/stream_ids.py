"""The numbers of streams, for Python alone."""

from ..core import seeds
from ..core.seeds import Stream


class StreamId(int):
    """Numba takes a plain int for an int64 once it has met one, but types this by its value."""

    __slots__ = ()


def stream_id(stream: Stream) -> int:
    """The 64-bit number of a stream: a name's BLAKE2b digest, or the integer itself."""
    return StreamId(seeds.stream_id(stream))
