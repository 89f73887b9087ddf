"""Random indices: one of several categories, or an element of a permutation."""

from ..core.dtypes import int64, uint32, uint64
from .formula import Sample
from .values import Value, lookup, minimum, multiply_high, until, where

ROUNDS = 16  # of the permutation's Feistel network


def categorical(sample: Sample, table: Value, bits: Value) -> Value:
    """Sample a category by Walker's alias method, from a table of 2**bits columns.

    Each entry holds its column's alias in its low `bits` bits, and its threshold above them.
    """
    draw = sample.draw(uint64)
    mask = (bits.machine.constant(1, uint64) << bits) - 1
    column = draw & mask
    entry = lookup(table, column.view(int64), uint64)
    uniform = draw >> (bits + 2)  # a column's whole mass is 2**(62 - bits)
    threshold = entry >> bits
    return where(uniform < threshold, column, entry & mask).view(int64)


def scrambled(x: Value, key: Value) -> Value:
    """Hash a uint32 under a key, for one Feistel round. The high bits are the best mixed."""
    x = (x ^ key) * 0x9E3779B1
    return (x ^ (x >> 15)) * 0x85EBCA77


def permutation(sample: Sample, size: Value, bits: Value, rows: Value) -> Value:
    """Return the element at this position in a random permutation of `range(size)`.

    A keyed Feistel network permutes a grid of `rows` rows and 2**bits columns, which has at least
    `size` cells. It is applied again until the result is below `size`, which is cycle walking.
    """
    # Each round takes one word as its key, and one more decides the final swap.
    keys = [word for counter in range(ROUNDS // 4 + 1) for word in sample.shared_words(counter)]
    shift = bits.to(int64)

    def step(iteration: Value, x: Value) -> list[Value]:
        row = (x >> shift).to(uint32)
        column = x.to(uint32) - (row << bits)
        for k in range(0, ROUNDS, 2):
            column ^= scrambled(row, keys[k]) >> (32 - bits)
            row += multiply_high(scrambled(column, keys[k + 1]), rows)
            row = minimum(row, row - rows)  # row % rows, since a negative difference wraps
        # Every lane takes the first step. After that, one that is below `size` keeps its value.
        is_final = x < where(iteration > 0, size, 0)
        x = where(is_final, x, (row.to(int64) << shift) | column.to(int64))
        return [x < size, x]

    # A batch may reach past the last position, and a walk from there might never get below `size`.
    start = minimum(sample.position, size - 1)
    [x] = until(step, start)
    # The network's parity is biased, so one more key bit swaps 0 and 1.
    return where((x < 2) & (size > 1), x ^ (keys[ROUNDS] & 1).to(int64), x)
