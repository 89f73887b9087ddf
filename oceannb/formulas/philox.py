"""The counter-based generator Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

It is never recorded. A graph has only a node for each request, and this code runs at its replay.
"""

from typing import Any, NamedTuple

from ..core.dtypes import uint16, uint32, uint64
from .values import LOW_HALF, Value, where

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


class Key(NamedTuple):
    """The seed and the stream, as 64-bit integers."""

    seed: Value
    stream: Value


def halves(value: Value) -> tuple[Value, Value]:
    """Return the low and the high uint32 of a 64-bit integer."""
    return value.to(uint32), (value >> 32).to(uint32)


def _machine(x: Value) -> Any:
    """Return x's machine. Here it is a back end's, which has more methods than `Arithmetic`."""
    return x.machine


def multiply_wide(x: Value, factor: Value | int) -> tuple[Value, Value]:
    """Return the high and the low half of the 64-bit product of a uint32 and a 32-bit factor.

    In a vector, both come with their lanes in the order of `swap_middle_lanes`. That is the order
    in which x86 gathers them most cheaply from its 64-bit products.
    """
    if x.lanes == 1 and _machine(x).on_gpu:
        narrow = factor.to(uint32) if isinstance(factor, Value) else x * 0 + factor
        return _machine(x).high_product(x, narrow), x * narrow
    if x.lanes == 1:
        product = x.to(uint64) * factor
        return (product >> 32).to(uint32), product.to(uint32)
    shuffle = _machine(x).shuffle
    pairs = x.view(uint64)
    even, odd = ((half * factor).view(uint32) for half in (pairs & LOW_HALF, pairs >> 32))
    # The shuffle numbers the lanes of `odd` from x.lanes on.
    lows = [group + k for group in range(0, x.lanes, 4) for k in (0, 2, x.lanes, x.lanes + 2)]
    highs = [k + 1 for k in lows]
    return shuffle(even, highs, odd), shuffle(even, lows, odd)


def swap_middle_lanes(x: Value) -> Value:
    """Swap the second and third of every four lanes."""
    order = [group + k for group in range(0, x.lanes, 4) for k in (0, 2, 1, 3)]
    return x if x.lanes == 1 else _machine(x).shuffle(x, order)


def philox(counter_low: Value, counter_high: Value, key: Key) -> tuple[Value, Value, Value, Value]:
    """Return the four uint32 words for a counter."""
    c0, c1 = counter_low, counter_high
    c2, c3 = halves(key.stream)
    k0, k1 = halves(key.seed)
    # Products come with their middle lanes swapped, and cross between the two pairs of words.
    # So c0 and c1 stay in order, and c2 and c3 stay swapped, with no shuffle to restore them.
    for _ in range(10):
        high0, low0 = multiply_wide(c0, _MULTIPLIERS[0])
        high1, low1 = multiply_wide(c2, _MULTIPLIERS[1])
        c0, c1, c2, c3 = high1 ^ (c1 ^ k0), low1, high0 ^ (c3 ^ k1), low0
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return c0, c1, swap_middle_lanes(c2), swap_middle_lanes(c3)


def counter_draws(counter: Value, key: Key, bits: int) -> list[Value]:
    """Return a counter's 128 bits as draws of 16, 32 or 64 bits, in the order of the stream."""
    words = philox(*halves(counter), key)
    if bits == 16:
        return [(word >> shift).to(uint16) for word in words for shift in (0, 16)]
    if bits == 32:
        return list(words)
    return [low.to(uint64) | (high.to(uint64) << 32) for low, high in (words[:2], words[2:])]


def numbered_key(key: Key, number: Value) -> Key:
    """Return the key for a numbered part or attempt. Number 0 gets `key` itself.

    Any other key is drawn from the counter 2**63 + number, which no position reaches.
    """
    seed, stream = counter_draws(number.view(uint64) + 2**63, key, 64)
    return Key(
        where(number == 0, key.seed, seed.view(key.seed.dtype)),
        where(number == 0, key.stream, stream.view(key.stream.dtype)),
    )
