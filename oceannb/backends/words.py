"""How a call's values reach a kernel: each at the low end of a 64-bit word."""

import struct
from typing import Any

import numpy as np

from ..core.rounding import scalar_dtype

SEED, STREAM, FIRST_POSITION, TARGET, ARGUMENTS = range(5)
"""The numbers of the words. The formula's arguments follow the rest."""

pack_key = struct.Struct("<QQ").pack


@np.errstate(all="ignore")
def pack_scalar(scalar: Any, kind: type) -> bytes:
    """`kind` is the type that the formula gets it as."""
    if kind is bytes:
        return scalar
    if kind is int:
        return (scalar % 2**64).to_bytes(8, "little")
    number = float(scalar) if isinstance(scalar, int) else scalar
    return np.array(number).astype(scalar_dtype(kind)).tobytes().ljust(8, b"\0")
