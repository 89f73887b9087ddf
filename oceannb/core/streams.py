"""Seeds and stream names."""

import hashlib
from typing import Any

from .scalars import as_integer


def as_seed(value: Any, name: str = "seed") -> int:
    number = value if type(value) is int else as_integer(value, name)
    if not 0 <= number < 2**64:
        raise ValueError(f"{name} must be in [0, 2**64), not {number}")
    return number


def as_stream(value: Any) -> int | str:
    return str(value) if isinstance(value, str) else as_seed(value, "stream")


def stream_id(stream: int | str) -> int:
    """The 64-bit number of a stream: a name's BLAKE2b digest, or the integer itself."""
    if isinstance(stream, str):
        return int.from_bytes(hashlib.blake2b(stream.encode(), digest_size=8).digest(), "little")
    return as_seed(stream, "stream")
