"""Kernels that transpose one tile into a buffer.

Each takes (shape, buffer, src, table, rows, columns). Source row r starts at `src + table[r]`, and
becomes column r of the buffer. A ragged edge is covered by a last block that overlaps the others.
"""

import functools
from typing import NamedTuple

from numba import types

from ....core.dtypes import UNSIGNED, int64, uint8
from ....formulas.values import Value
from ...machine import Machine, traced
from ..runtime.compiler import Kernel, compile_kernel
from ..runtime.memory import WORD, peek, prefetch, reader
from .shuffles import GROUP_BYTES, concatenate, interleave, zip_groups


class TileShape(NamedTuple):
    pitch: int  # bytes between the buffer's rows
    item: int  # bytes in an item
    step: int  # bytes between the items of a source row


_read_shape = reader(TileShape)


@functools.cache
def blocks(size: int, stacked: int) -> Kernel:
    """For at least `stacked * 16 // size` rows of at least 16 bytes."""
    side = GROUP_BYTES // size
    height = side * stacked

    @traced(types.UniTuple(types.int64, height))
    def row_starts(machine: Machine, src: Value, listed: Value) -> list[Value]:
        return [src + machine.load(listed + row * WORD, int64) for row in range(height)]

    @traced()
    def transpose_block(
        machine: Machine, out: Value, pitch: Value, starts: tuple[Value, ...], offset: Value
    ) -> None:
        rows = [machine.load(start + offset, UNSIGNED[size], side) for start in starts]
        vectors = [concatenate(machine, rows[k::side]) for k in range(side)]
        for _ in range(side.bit_length() - 1):
            pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
            vectors = [vector for a, b in pairs for vector in zip_groups(machine, a, b)]
        for k, vector in enumerate(vectors):
            machine.store(out + pitch * k, vector)

    def transpose_blocks(
        shape: int, buffer: int, src: int, table: int, rows: int, columns: int
    ) -> None:
        pitch = _read_shape(shape).pitch
        for wanted_row in range(0, rows, height):
            row = min(wanted_row, rows - height)
            starts = row_starts(src, table + row * WORD)
            ahead = row_starts(src, table + min(row + 2 * height, rows - height) * WORD)
            for wanted in range(0, columns, side):
                column = min(wanted, columns - side)
                if (wanted * size) & 63 == 0:
                    for start in ahead:
                        prefetch(start + wanted * size)
                transpose_block(buffer + column * pitch + row * size, pitch, starts, column * size)

    return compile_kernel(transpose_blocks, size, stacked)


def channel_run(size: int) -> int:
    """The least length of the long side, for `split_channels` and `join_channels`."""
    return 32 // size


@functools.cache
def split_channels(size: int, channels: int) -> Kernel:
    """For a source of very short rows that follow each other without gaps."""
    run = channel_run(size)

    @traced()
    def split(machine: Machine, out: Value, pitch: Value, src: Value) -> None:
        mixed = machine.load(src, UNSIGNED[size], run * channels)
        for k in range(channels):
            machine.store(out + pitch * k, machine.shuffle(mixed, range(k, mixed.lanes, channels)))

    def split_rows(shape: int, buffer: int, src: int, table: int, rows: int, _: int) -> None:
        pitch, start = _read_shape(shape).pitch, src + peek(table, 0)
        for wanted in range(0, rows, run):
            row = min(wanted, rows - run)
            split(buffer + row * size, pitch, start + row * channels * size)

    return compile_kernel(split_rows, size, channels)


@functools.cache
def join_channels(size: int, channels: int) -> Kernel:
    """For very few source rows. The buffer's rows follow each other without gaps."""
    run = channel_run(size)

    @traced()
    def join(machine: Machine, out: Value, src: Value, table: Value) -> None:
        starts = [src + machine.load(table + k * WORD, int64) for k in range(channels)]
        rows = [machine.load(start, UNSIGNED[size], run) for start in starts]
        machine.store(out, interleave(machine, rows))

    def join_rows(shape: int, buffer: int, src: int, table: int, _: int, columns: int) -> None:
        for wanted in range(0, columns, run):
            column = min(wanted, columns - run)
            join(buffer + column * channels * size, src + column * size, table)

    return compile_kernel(join_rows, size, channels)


@functools.cache
def items(width: int, exact: bool) -> Kernel:
    """For any tile. An item is moved in pieces of `width` bytes; if `exact`, in one."""

    @traced()
    def move(machine: Machine, dst: Value, src: Value) -> None:
        machine.store(dst, machine.load(src, uint8, width))

    def move_items(shape: int, buffer: int, src: int, table: int, rows: int, columns: int) -> None:
        pitch, item, step = _read_shape(shape)
        # Rows that follow each other are one stream. Otherwise, read several at once.
        adjacent = rows > 1 and peek(table, 1) - peek(table, 0) == columns * step
        together, lead = (1, 2) if adjacent else (4, 4)
        for first in range(0, rows, together):
            for column in range(columns):
                for row in range(first, min(first + together, rows)):
                    start = src + peek(table, row) + column * step
                    ahead = src + peek(table, min(row + lead, rows - 1)) + column * step
                    out = buffer + column * pitch + row * item
                    for piece in range(0, 0 if exact else item - width, width):
                        prefetch(ahead + piece)
                        move(out + piece, start + piece)
                    prefetch(ahead + item - width)
                    move(out + item - width, start + item - width)

    return compile_kernel(move_items, width, exact)
