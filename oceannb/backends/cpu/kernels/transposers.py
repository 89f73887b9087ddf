"""Emits the transposers, which all do this to a matrix within a tile:

    for row in range(rows):
        for column in range(columns):
            output[column][row] = source[row][column]

Their two slots are the output, which is a buffer or the target, and the source. The items of a row
are neighbours in both. The output's rows are one pitch apart, and the table lists where each of the
source's starts. A ragged edge is covered by a last piece that overlaps the one before.
"""

from ....core.dtypes import UNSIGNED
from ....formulas.values import Value, minimum
from ...machine import Machine
from ...words import CACHE_LINE, WORD
from ..step_kinds import GROUP_BYTES, Join, Split, Squares, channel_lanes
from ..step_tables import FIRST_ROW_OFFSET_WORD, OUTPUT_PITCH_WORD
from .intrinsics import prefetch
from .shuffles import concatenate, interleave, zip_groups
from .slots import load_word

# How far to prefetch in each channel. The hardware stops while the next step empties the buffer.
_CHANNEL_AHEAD_BYTES = 2048
_SHORT_ROW_AHEAD_BYTES = 256  # and how far in each of many short rows


def _load_words(machine: Machine, address: Value, count: int) -> list[Value]:
    return [load_word(machine, address, k) for k in range(count)]


class SquaresEmitter(Squares):
    """Emits the general transposer. A *band* is the source's rows for `stacked` squares.

        for each band:
            for each square's width of columns:
                load a piece of each of the band's rows
                transpose the squares in registers
                store a vector for each column

    With `follows_stores` the two loops are swapped, and nothing is prefetched.
    """

    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, rows: Value, columns: Value
    ) -> None:
        size = self.size
        side = GROUP_BYTES // size
        height = side * self.stacked
        last_column = columns - side
        output, source = _load_words(machine, starts, 2)
        pitch = load_word(machine, table, OUTPUT_PITCH_WORD)

        def band_at(row: Value) -> list[Value]:
            """Return the address of each of the rows of a band."""
            offsets = table + (minimum(row, rows - height) + FIRST_ROW_OFFSET_WORD) * WORD
            return [source + offset for offset in _load_words(machine, offsets, height)]

        def transpose_squares(band: list[Value], row: Value, column: Value) -> None:
            corner = output + minimum(row, rows - height) * size
            column = minimum(column, last_column)
            pieces = [machine.load(start + column * size, UNSIGNED[size], side) for start in band]
            # Vector k gets row k of every square, so that each square has a group to itself.
            vectors = [concatenate(machine, pieces[k::side]) for k in range(side)]
            for k, vector in enumerate(_transpose_groups(machine, vectors)):
                machine.store(corner + (column + k) * pitch, vector)

        if self.follows_stores:
            with machine.range_(columns, side) as column, machine.range_(rows, height) as row:
                transpose_squares(band_at(row), row, column)
            return
        with machine.range_(rows, height) as row:
            band = band_at(row)
            further_along = [start + _SHORT_ROW_AHEAD_BYTES for start in band]
            prefetched = further_along if self.reads_on else band_at(row + 2 * height)
            with machine.range_(columns, side) as column:
                starts_line = (column * size) & (CACHE_LINE - 1) == 0
                with machine.builder.if_then(starts_line.ir):
                    for start in prefetched:
                        prefetch(machine, start + column * size)
                transpose_squares(band, row, column)


def _transpose_groups(machine: Machine, vectors: list[Value]) -> list[Value]:
    """Transpose the square that lies in each group of these vectors, which are its rows.

    Each round zips the first half of the rows with the second, and log2 of their number suffice.
    """
    half = len(vectors) // 2
    for _ in range(len(vectors).bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [vector for a, b in pairs for vector in zip_groups(machine, a, b)]
    return vectors


class SplitEmitter(Split):
    """Emits the transposer that splits channels.

    The source's columns are the channels:

        for each vector's worth of rows:
            load all their items, which are neighbours
            for each channel:
                pick out its lanes, and store them
    """

    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, rows: Value, columns: Value
    ) -> None:
        size, channels = self.size, self.channels
        lanes = channel_lanes(size)
        output, source = _load_words(machine, starts, 2)
        pitch = load_word(machine, table, OUTPUT_PITCH_WORD)
        with machine.range_(rows, lanes) as row:
            offset = minimum(row, rows - lanes) * size  # within a channel
            for line in range(0, lanes * size * channels, CACHE_LINE):
                prefetch(machine, source + (offset + _CHANNEL_AHEAD_BYTES) * channels + line)
            mixed = machine.load(source + offset * channels, UNSIGNED[size], lanes * channels)
            for k in range(channels):
                channel = machine.shuffle(mixed, range(k, mixed.lanes, channels))
                machine.store(output + pitch * k + offset, channel)


class JoinEmitter(Join):
    """Emits the transposer that joins channels.

    The source's rows are the channels:

        for each vector's worth of columns:
            load a vector from each channel
            interleave them, and store the result whole
    """

    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, rows: Value, columns: Value
    ) -> None:
        size, channels = self.size, self.channels
        lanes = channel_lanes(size)
        output, source = _load_words(machine, starts, 2)
        row_offsets = _load_words(machine, table + FIRST_ROW_OFFSET_WORD * WORD, channels)
        with machine.range_(columns, lanes) as column:
            offset = minimum(column, columns - lanes) * size  # within a channel
            for row_offset in row_offsets:
                prefetch(machine, source + row_offset + offset + _CHANNEL_AHEAD_BYTES)
            vectors = [
                machine.load(source + row_offset + offset, UNSIGNED[size], lanes)
                for row_offset in row_offsets
            ]
            machine.store(output + offset * channels, interleave(machine, vectors))
