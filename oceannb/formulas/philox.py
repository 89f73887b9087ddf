"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011)."""

from typing import NamedTuple

from ..core.dtypes import uint32
from .values import Value, multiply_wide, swap_middle_lanes

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


class Key(NamedTuple):
    """The seed and the stream, as 64-bit integers."""

    seed: Value
    stream: Value


def halves(value: Value) -> tuple[Value, Value]:
    """The low and the high uint32 of a 64-bit integer."""
    return value.to(uint32), (value >> 32).to(uint32)


def philox(block_low: Value, block_high: Value, key: Key) -> tuple[Value, Value, Value, Value]:
    """The four uint32 words of a block."""
    c0, c1, (c2, c3), (k0, k1) = block_low, block_high, halves(key.stream), halves(key.seed)
    # Products come with their middle lanes swapped, and cross between the two pairs of words.
    # So c0 and c1 stay in order, and c2 and c3 stay swapped, with no shuffle to restore them.
    for _ in range(10):
        high0, low0 = multiply_wide(c0, _MULTIPLIERS[0])
        high1, low1 = multiply_wide(c2, _MULTIPLIERS[1])
        c0, c1, c2, c3 = high1 ^ (c1 ^ k0), low1, high0 ^ (c3 ^ k1), low0
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return c0, c1, swap_middle_lanes(c2), swap_middle_lanes(c3)
