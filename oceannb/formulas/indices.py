"""Random indices: one of several categories, or an element of a permutation."""

from ..core.dtypes import int64, uint32, uint64
from .formula import Sample
from .values import Value, lookup, minimum, multiply_high, until, where

ROUNDS = 16


def categorical(sample: Sample, table: Value, bits: Value) -> Value:
    """An alias table of 2**bits columns. Each entry is a threshold above `bits` bits of alias."""
    draw, mask = sample.draw(uint64), (bits.machine.constant(1, uint64) << bits) - 1
    column = draw & mask
    entry = lookup(table, column.view(int64), uint64)
    return where(draw >> (bits + 2) < entry >> bits, column, entry & mask).view(int64)


def scrambled(x: Value, key: Value) -> Value:
    """Its high bits are the best."""
    x = (x ^ key) * 0x9E3779B1
    return (x ^ (x >> 15)) * 0x85EBCA77


def permutation(sample: Sample, size: Value, bits: Value, rows: Value) -> Value:
    """A keyed Feistel network on `rows` rows of 2**bits, applied until it lands below `size`."""
    keys = [word for counter in range(ROUNDS // 4 + 1) for word in sample.shared_words(counter)]
    width = bits.to(int64)

    def step(turn: Value, x: Value) -> list[Value]:
        row = (x >> width).to(uint32)
        column = x.to(uint32) - (row << bits)
        for k in range(0, ROUNDS, 2):
            column ^= scrambled(row, keys[k]) >> (32 - bits)
            row += multiply_high(scrambled(column, keys[k + 1]), rows)
            row = minimum(row, row - rows)
        is_final = x < where(turn > 0, size, 0)
        x = where(is_final, x, (row.to(int64) << width) | column.to(int64))
        return [x < size, x]

    # A batch may reach past the end, and a walk from there need never come back.
    start = minimum(sample.position, size - 1)
    x = until(step, start)[0]
    # The network's parity is biased, so one more key bit swaps 0 and 1.
    return where((x < 2) & (size > 1), x ^ (keys[ROUNDS] & 1).to(int64), x)
