"""How a map's kernel reads its call, and the elements of its slots.

The slots are the target, the position, then the operands. The kernel's table holds two strides
for each, along a row and between rows, then the bytes to prefetch of a coming row of the
target and of the first operand, and last the bytes from which a row is read in several parts.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....core.dtypes import int64
from ....formulas.graph import Graph, Storage
from ....formulas.philox import Key
from ....formulas.replay import read_scalars
from ....formulas.values import Value
from ... import words
from ...machine import Machine
from ...words import CACHE_LINE, WORD
from ..step_kinds import Access
from .intrinsics import prefetch
from .shuffles import interleave

ROWS_AHEAD = 4


class Row(NamedTuple):
    """One row of a slot. Its stride is a number if the kernel is compiled for that one."""

    start: Value
    stride: Value | int

    def at(self, index: Value | int) -> Value:
        return self.start + index * self.stride


class Invariants:
    """What is the same for all rows. It is read first, so that it stays in registers."""

    def __init__(
        self,
        machine: Machine,
        graph: Graph,
        accesses: Sequence[Access],
        table: Value,
        starts: Value,
        values: Value,
    ) -> None:
        def word(address: Value, index: int) -> Value:
            return machine.load(address + index * WORD, int64)

        sizes = [graph.target.size, 1, *(operand.size for operand in graph.operands)]
        self._machine = machine
        self._rows = [
            Row(word(starts, k), word(table, 2 * k) if how is Access.STRIDED else how.value * size)
            for k, (how, size) in enumerate(zip(accesses, sizes, strict=True))
        ]
        self._pitches = [word(table, 2 * k + 1) for k in range(len(sizes))]
        self._prefetched = [word(table, 2 * len(sizes) + k) for k in range(2)]
        self.least_split_bytes = word(table, 2 * len(sizes) + 2)
        self.key = Key(word(values, words.SEED), word(values, words.STREAM))
        self.scalars = read_scalars(graph, lambda k: word(values, words.ARGUMENTS + k))

    def rows(self, number: Value) -> list[Row]:
        pairs = zip(self._rows, self._pitches, strict=True)
        return [Row(row.start + number * pitch, row.stride) for row, pitch in pairs]

    def prefetch_after(self, number: Value) -> None:
        """The hardware cannot foresee where a coming row starts."""
        target, _, *operands = self.rows(number + ROWS_AHEAD)
        for row, wanted in zip([target, *operands], self._prefetched, strict=False):
            with self._machine.range_(wanted, CACHE_LINE) as offset:
                prefetch(self._machine, row.start + offset)


def load(machine: Machine, row: Row, index: Value, storage: Storage, lanes: int) -> list[Value]:
    """The parts of `lanes` elements, from the one at `index`."""
    part, parts = storage
    if isinstance(row.stride, int) and row.stride and lanes > 1:
        lowest = row.at(index if row.stride > 0 else index + (lanes - 1))
        whole = machine.load(lowest, part, lanes * parts)
        order = range(0, lanes * parts, parts)[:: 1 if row.stride > 0 else -1]
        return [machine.shuffle(whole, [lane + k for lane in order]) for k in range(parts)]
    addresses = [row.at(index + k) for k in range(1 if isinstance(row.stride, int) else lanes)]
    return [
        machine.pack([machine.load(address + k * part.itemsize, part) for address in addresses])
        for k in range(parts)
    ]


def fetch(
    machine: Machine, row: Row, index: Value, storage: Storage, lanes: int, distance: Value
) -> list[Value]:
    """As `load`, for an anchor."""
    if distance.lanes == 1:
        return load(machine, Row(row.start + distance, row.stride), index, storage, lanes)
    addresses, part = row.at(index + machine.ramp(lanes)) + distance, storage.part
    return [machine.gather(addresses + k * part.itemsize, part) for k in range(storage.parts)]


def store(
    machine: Machine,
    row: Row,
    index: Value,
    parts: Sequence[Value],
    lanes: int,
    streaming: bool = False,
) -> None:
    """The row is contiguous or strided."""
    vectors = [machine.splat(part, lanes) for part in parts]
    if isinstance(row.stride, int):
        return machine.store(row.at(index), interleave(machine, vectors), streaming)
    for k, element in enumerate(zip(*map(machine.unpack, vectors), strict=True)):
        machine.store(row.at(index + k), machine.pack(element))
