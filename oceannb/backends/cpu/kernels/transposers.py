"""Kernels that transpose a matrix of a tile into a buffer, or into a target that serves as one.

The slots are the buffer and the source. The table holds the buffer's pitch, then the offset of
each of the source's rows. Each of those `length` rows has `columns` neighbouring items, and becomes
a column of the buffer. A ragged edge is covered by a last piece that overlaps the others.
"""

from ....core.dtypes import UNSIGNED, int64
from ....formulas.values import Value, minimum
from ...machine import Machine
from ...words import CACHE_LINE, WORD
from ..step_kinds import GROUP_BYTES, Join, Split, Squares, channel_run
from .intrinsics import prefetch
from .shuffles import concatenate, interleave, zip_groups

# In each channel. The hardware stops reading ahead while the next step empties the buffer.
_AHEAD_BYTES = 2048
_SHORT_AHEAD_BYTES = 256  # in each of many short rows


def _words(machine: Machine, address: Value, count: int) -> list[Value]:
    return [machine.load(address + k * WORD, int64) for k in range(count)]


class SquaresEmitter(Squares):
    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, length: Value, columns: Value
    ) -> None:
        size, side = self.size, GROUP_BYTES // self.size
        height, last = side * self.stacked, columns - side
        (buffer, source), [pitch] = _words(machine, starts, 2), _words(machine, table, 1)

        def rows_from(row: Value) -> list[Value]:
            listed = table + (minimum(row, length - height) + 1) * WORD
            return [source + offset for offset in _words(machine, listed, height)]

        def square(starts: list[Value], row: Value, wanted: Value) -> None:
            out, column = buffer + minimum(row, length - height) * size, minimum(wanted, last)
            rows = [machine.load(start + column * size, UNSIGNED[size], side) for start in starts]
            vectors = [concatenate(machine, rows[k::side]) for k in range(side)]
            for _round in range(side.bit_length() - 1):
                pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
                vectors = [vector for a, b in pairs for vector in zip_groups(machine, a, b)]
            for k, vector in enumerate(vectors):
                machine.store(out + (column + k) * pitch, vector)

        if self.follows_stores:
            with machine.range_(columns, side) as column, machine.range_(length, height) as row:
                square(rows_from(row), row, column)
            return
        with machine.range_(length, height) as row:
            now = rows_from(row)
            further = [start + _SHORT_AHEAD_BYTES for start in now]
            ahead = further if self.reads_on else rows_from(row + 2 * height)
            with machine.range_(columns, side) as column:
                with machine.builder.if_then(((column * size) & (CACHE_LINE - 1) == 0).ir):
                    for start in ahead:
                        prefetch(machine, start + column * size)
                square(now, row, column)


class SplitEmitter(Split):
    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, length: Value, columns: Value
    ) -> None:
        (size, channels), run = self, channel_run(self.size)
        (buffer, source), [pitch] = _words(machine, starts, 2), _words(machine, table, 1)
        with machine.range_(length, run) as wanted:
            at = minimum(wanted, length - run) * size
            for line in range(0, run * size * channels, CACHE_LINE):
                prefetch(machine, source + (at + _AHEAD_BYTES) * channels + line)
            mixed = machine.load(source + at * channels, UNSIGNED[size], run * channels)
            for k in range(channels):
                channel = machine.shuffle(mixed, range(k, mixed.lanes, channels))
                machine.store(buffer + pitch * k + at, channel)


class JoinEmitter(Join):
    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, length: Value, columns: Value
    ) -> None:
        (size, channels), run = self, channel_run(self.size)
        buffer, source = _words(machine, starts, 2)
        offsets = _words(machine, table + WORD, channels)
        with machine.range_(columns, run) as wanted:
            at = minimum(wanted, columns - run) * size
            for offset in offsets:
                prefetch(machine, source + offset + at + _AHEAD_BYTES)
            rows = [machine.load(source + offset + at, UNSIGNED[size], run) for offset in offsets]
            machine.store(buffer + at * channels, interleave(machine, rows))
