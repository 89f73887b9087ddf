"""Checks on seeds and streams, and the 64-bit number that stands for a stream."""

import functools
import hashlib
from typing import Any

from .arguments import as_integer

Stream = int | str | tuple[Any, ...]

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, as in SplitMix64
_MASK = 2**64 - 1


def as_seed(value: Any, name: str = "seed") -> int:
    number = value if type(value) is int else as_integer(value, name)
    if not 0 <= number < 2**64:
        raise ValueError(f"{name} must be in [0, 2**64), not {number}")
    return number


def as_stream(value: Any) -> Stream:
    """Return a checked stream: a name, a number, or a tuple of either followed by indices."""
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, tuple | list):
        return as_seed(value, "stream")
    if not value or isinstance(value[0], tuple | list):
        raise ValueError(f"a stream's tuple is a name or a number, then integers, not {value!r}")
    base = as_stream(value[0])
    return base, *(as_seed(index, "each index of a stream") for index in value[1:])


def stream_id(stream: Stream) -> int:
    """Return the 64-bit number of a stream: a name's BLAKE2b digest, or the integer itself.

    The indices of a tuple are folded into that number, one after another.
    """
    stream = as_stream(stream)
    if isinstance(stream, str):
        return int.from_bytes(hashlib.blake2b(stream.encode(), digest_size=8).digest(), "little")
    if isinstance(stream, tuple):
        return functools.reduce(fold_in, stream[1:], stream_id(stream[0]))
    return stream


def fold_in(stream: Any, index: Any) -> Any:
    """Return the number of the stream that `index` selects within `stream`.

    Both are Python integers, or a formula's uint64s. The indices of one stream never collide.
    """
    return _mixed((_mixed(stream ^ _GOLDEN) + (index + 1) * _GOLDEN) & _MASK)


def _mixed(x: Any) -> Any:
    """Apply SplitMix64's finaliser, which is a bijection on 64-bit words."""
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return x ^ (x >> 31)
