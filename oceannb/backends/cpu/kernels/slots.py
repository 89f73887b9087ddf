"""Emits the reading of a row kernel's arguments, and the loads and stores of its slots.

An element is held as a list of its *parts*, each a `Value`: two if it is complex, and else one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....core.dtypes import int64
from ....formulas.graph import Graph, Storage
from ....formulas.philox import Key
from ....formulas.replay import read_scalars
from ....formulas.values import Value
from ...machine import Machine
from ...words import ARGUMENTS, CACHE_LINE, SEED, STREAM, WORD
from ..step_kinds import Access
from ..step_tables import MemoryHints, hint_words, pitch_word, stride_word
from .intrinsics import prefetch
from .shuffles import interleave

ROWS_AHEAD = 4
"""How many rows ahead of the current one a kernel prefetches."""


def load_word(machine: Machine, address: Value, index: int) -> Value:
    """Load entry `index` of an array of int64s."""
    return machine.load(address + index * WORD, int64)


class Row(NamedTuple):
    """One row of a slot. For the positions, `start` and `at` are positions and not addresses."""

    start: Value
    stride: Value | int  # an int if it is compiled in, and a `Value` if the row is strided

    def at(self, index: Value | int) -> Value:
        """Return the address of an element."""
        return self.start + index * self.stride

    def from_index(self, index: Value) -> "Row":
        """Return the rest of the row, from element `index` on."""
        return Row(self.at(index), self.stride)


class Invariants:
    """What a kernel reads from its arguments, all of which is the same for every row.

    It is loaded before the loops, so that it stays in registers.
    """

    def __init__(
        self,
        machine: Machine,
        graph: Graph,
        accesses: Sequence[Access],
        table: Value,
        starts: Value,
        words: Value,
    ) -> None:
        self._machine = machine
        item_sizes = [graph.target.size, 1, *(operand.size for operand in graph.operands)]
        slot_count = len(item_sizes)
        self._first_rows = []
        for slot, (access, size) in enumerate(zip(accesses, item_sizes, strict=True)):
            start = load_word(machine, starts, slot)
            if access is Access.STRIDED:
                self._first_rows.append(Row(start, load_word(machine, table, stride_word(slot))))
            else:
                self._first_rows.append(Row(start, access.value * size))
        self._pitches = [load_word(machine, table, pitch_word(slot)) for slot in range(slot_count)]
        self.hints = MemoryHints(*[load_word(machine, table, k) for k in hint_words(slot_count)])
        self.key = Key(load_word(machine, words, SEED), load_word(machine, words, STREAM))
        self.scalars = read_scalars(graph, lambda k: load_word(machine, words, ARGUMENTS + k))

    def rows(self, number: Value) -> list[Row]:
        """Return row `number` of each slot: the target, the positions, then the operands."""
        pairs = zip(self._first_rows, self._pitches, strict=True)
        return [Row(row.start + number * pitch, row.stride) for row, pitch in pairs]

    def prefetch_later_row(self, number: Value) -> None:
        """Prefetch the start of a row after `number`, which the hardware cannot foresee."""
        target, _, *operands = self.rows(number + ROWS_AHEAD)
        self._prefetch(target, self.hints.target_prefetch_bytes)
        if operands:
            self._prefetch(operands[0], self.hints.operand_prefetch_bytes)

    def _prefetch(self, row: Row, byte_count: Value) -> None:
        with self._machine.range_(byte_count, CACHE_LINE) as offset:
            prefetch(self._machine, row.start + offset)


def load(machine: Machine, row: Row, index: Value, storage: Storage, lanes: int) -> list[Value]:
    """Load `lanes` elements from `index` on, and return their parts.

    A repeated row's parts have a single lane, however many are asked for.
    """
    dtype, part_count = storage
    if isinstance(row.stride, int) and row.stride and lanes > 1:
        # The elements are neighbours, so one load takes them all.
        firsts = range(0, lanes * part_count, part_count)  # the lane of each one's first part
        if row.stride > 0:
            lowest = row.at(index)
        else:
            lowest = row.at(index + (lanes - 1))
            firsts = firsts[::-1]
        whole = machine.load(lowest, dtype, lanes * part_count)
        return [machine.shuffle(whole, [first + k for first in firsts]) for k in range(part_count)]
    element_count = 1 if isinstance(row.stride, int) else lanes
    addresses = [row.at(index + lane) for lane in range(element_count)]
    return [
        machine.pack([machine.load(address + k * dtype.itemsize, dtype) for address in addresses])
        for k in range(part_count)
    ]


def fetch(
    machine: Machine, row: Row, index: Value, storage: Storage, lanes: int, distance: Value
) -> list[Value]:
    """Load an anchor's elements, each `distance` bytes from where `load` would find it."""
    if distance.lanes == 1:
        return load(machine, Row(row.start + distance, row.stride), index, storage, lanes)
    addresses = row.at(index + machine.ramp(lanes)) + distance
    dtype, part_count = storage
    return [machine.gather(addresses + k * dtype.itemsize, dtype) for k in range(part_count)]


def store(
    machine: Machine,
    row: Row,
    index: Value,
    parts: Sequence[Value],
    lanes: int,
    streaming: bool = False,
) -> None:
    """Store `lanes` elements from `index` on. The row must be contiguous or strided."""
    vectors = [machine.splat(part, lanes) for part in parts]
    if isinstance(row.stride, int):
        machine.store(row.at(index), interleave(machine, vectors), streaming)
        return
    elements = zip(*map(machine.unpack, vectors), strict=True)
    for lane, element in enumerate(elements):
        machine.store(row.at(index + lane), machine.pack(element))
