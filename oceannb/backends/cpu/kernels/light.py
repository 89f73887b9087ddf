"""The kernel for a graph of few operations, such as a cast. It takes slots of any access.

A row is done in the widest vectors that fit. Its ends are done in narrower ones or, where the plan
knows the row's least length, in two that overlap the rest. AVX-512's masks would be shorter, but
out of cache they are up to three times slower.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

from ....core.dtypes import UNSIGNED, int64, uint8
from ....formulas.graph import Storage
from ....formulas.replay import Inputs, replay
from ....formulas.values import Value, minimum, where
from ...machine import Machine, Variable
from ...words import CACHE_LINE, WORD
from ..step_kinds import Access, Light, Memmove
from . import user_calls
from .intrinsics import copy_bytes, prefetch, set_bytes
from .slots import ROWS_AHEAD, Invariants, Row, fetch, load, store

_PARTS, _BURST_BYTES = 4, 256  # of a long row that is read in several parts at once
_FORESEEN_BYTES = 4096
_LEAST_SET_BYTES = 8192

Held = Mapping[int, list[Value]]
"""The parts of operands that are already in registers, by the operand's number."""
_NOTHING: Held = {}


class LightEmitter(Light):
    @property
    def widths(self) -> list[int]:
        target, _, *operands = self.accesses
        if target is Access.CONTIGUOUS and self.graph.target.size == 8:
            return [8, 2, 1]  # LLVM would store 4 strided lanes in halves, the later one first
        if Access.STRIDED in (target, *operands):
            return [max(16 // self.graph.target.size, 4), 1]
        widest = CACHE_LINE // self.graph.target.size
        return [*(lanes for lanes in (widest, widest // 4, widest // 16) if lanes > 1), 1]

    @property
    def _is_constant(self) -> bool:
        """Along a row, and in one part."""
        repeats = all(access is Access.REPEATED for access in self.accesses[1:])
        return repeats and not self.graph.anchors and self.graph.target.parts == 1

    def emit(
        self,
        machine: Machine,
        table: Value,
        starts: Value,
        words: Value,
        length: Value,
        rows: Value,
    ) -> None:
        invariants = Invariants(machine, self.graph, self.accesses, table, starts, words)
        size = self.graph.target.size
        ahead = machine.constant(_FORESEEN_BYTES, int64) // (length * size) + 1
        with machine.range_(rows) as number:
            if not self.is_bare:
                invariants.prefetch_after(number)
            if any(self.accesses[2 + k] is Access.CONTIGUOUS for k in self.graph.anchors):
                _RowEmitter(self, machine, invariants, minimum(number + ahead, rows - 1)).prefetch(
                    length
                )
            row = _RowEmitter(self, machine, invariants, number)
            if "call" in self.graph.operations:
                row.in_blocks(length)
            elif self.end_lanes:
                row.overlapped(length, self.end_lanes)
            else:
                if self.aligns and self._is_constant:
                    row.set_bytes_if_equal(length)
                if self.streaming or self.aligns:
                    row.reach_line(length)
                if self.streaming:
                    # The lines at a row's ends are stored plainly, and so must be read first.
                    coming = invariants.rows(number + ahead + ROWS_AHEAD)[0]
                    prefetch(machine, coming.start)
                    prefetch(machine, coming.at(length) - 1)
                    row.store_lines(length)
                row.finish(length)


class _RowEmitter:
    """Emits the work on one row, each part going on from where the last stopped."""

    def __init__(
        self, kernel: LightEmitter, machine: Machine, invariants: Invariants, number: Value
    ) -> None:
        self._kernel, self._machine, self._invariants = kernel, machine, invariants
        self.target, self._positions, *self._operands = invariants.rows(number)
        self._done = Variable(machine.constant(0, int64))
        self._results: user_calls.Results | None = None

    def finish(self, stop: Value) -> None:
        for lanes in self._kernel.widths:
            self._sweep(stop, lanes)

    def in_blocks(self, length: Value) -> None:
        """A user's function gives a block of results, and the rest of the graph reads those."""
        with self._machine.while_(lambda: self._done.get() < length):
            start = self._done.get()
            # Blocks end where the target's lines do, since a store across two takes twice as long.
            past_line = (self.target.at(start) & (CACHE_LINE - 1)) // self._kernel.graph.target.size
            count = minimum(length - start, user_calls.BLOCK - past_line)
            positions = Row(self._positions.at(start), self._positions.stride)
            self._results = user_calls.call_for_block(
                self._machine, self._kernel.graph, self._invariants, positions, count, start
            )
            self.finish(start + count)

    def set_bytes_if_equal(self, length: Value) -> None:
        """The C library's string instructions write a line without first reading it."""
        machine, size = self._machine, self._kernel.graph.target.size
        bits = self._values(self._done.get(), 1)[0].view(UNSIGNED[size])
        are_equal = bits == (bits & 0xFF) * (256**size // 255)
        with machine.builder.if_then((are_equal & (length * size >= _LEAST_SET_BYTES)).ir):
            set_bytes(machine, self.target.start, bits.to(uint8), length * size)
            self._done.set(length)

    def reach_line(self, length: Value) -> None:
        size, to_line = self._kernel.graph.target.size, -self.target.start & (CACHE_LINE - 1)
        can_align = to_line & (size - 1) == 0
        self.finish(where(can_align, minimum(to_line // size, length), length))

    def overlapped(self, length: Value, lanes: int) -> None:
        """The ends are read first and stored last, so an update still sees only old values."""
        size, start, last = self._kernel.graph.target.size, self._done.get(), length - lanes
        ends = [(index, self._values(index, lanes)) for index in (start, last)]
        if not self._kernel.is_bare:
            past_line = self.target.start & (CACHE_LINE - 1 if lanes * size == CACHE_LINE else 0)
            self._done.set(lanes - past_line // size)
            self._sweep(length - 1, lanes)
        for index, parts in ends:
            store(self._machine, self.target, index, parts, lanes)

    def prefetch(self, length: Value) -> None:
        """Only the formula knows where it will read an anchor, so it is run with no result."""
        machine, graph, invariants = self._machine, self._kernel.graph, self._invariants
        zero = machine.constant(0, int64)

        def foresee(row: Row, storage: Storage, distance: Value) -> list[Value]:
            if isinstance(row.stride, int) and row.stride > 0:
                wanted = minimum(length * row.stride, _FORESEEN_BYTES)
                with machine.range_(wanted, CACHE_LINE) as offset:
                    prefetch(machine, row.start + distance + offset)
                prefetch(machine, row.start + distance + wanted - 1)
            return [machine.constant(0, storage.part)] * storage.parts

        elements = [
            functools.partial(foresee, row, storage)
            if k in graph.anchors
            else load(machine, row, zero, storage, 1)
            for k, (row, storage) in enumerate(zip(self._operands, graph.operands, strict=True))
        ]
        replay(
            graph,
            machine,
            Inputs(self._positions.start, invariants.key, invariants.scalars, elements),
        )

    def store_lines(self, stop: Value) -> None:
        """Whole lines."""
        machine, size, done = self._machine, self._kernel.graph.target.size, self._done.get()
        if self._operands:
            burst, left = _BURST_BYTES // size, stop - done
            is_split = left * size >= self._invariants.least_split_bytes
            part = where(is_split, left // (_PARTS * burst) * burst, 0)
            with machine.range_(part, burst) as at, machine.range_(part * 0 + _PARTS) as k:
                self._compute(done + k * part + at, burst, streaming=True)
            self._done.set(done + part * _PARTS)
        self._sweep(stop, CACHE_LINE // size, streaming=True)

    def _sweep(self, stop: Value, lanes: int, streaming: bool = False) -> None:
        done, last = self._done, stop - lanes
        if any(self._kernel.periods) and lanes * self._kernel.graph.target.size == CACHE_LINE:
            self._sweep_periods(stop, lanes, streaming)
        with self._machine.while_(lambda: done.get() <= last):
            self._compute(done.get(), lanes, streaming)
            done.set(done.get() + lanes)

    def _sweep_periods(self, stop: Value, lanes: int, streaming: bool) -> None:
        """Take enough vectors at a time for periodic operands to stay in registers."""
        done, periods = self._done, self._kernel.periods
        span = math.lcm(lanes, *filter(None, periods))
        periodic = [k for k, period in enumerate(periods) if period]
        held = {
            at: {k: self._element(k, done.get() + at, lanes) for k in periodic}
            for at in range(0, span, lanes)
        }
        with self._machine.while_(lambda: done.get() <= stop - span):
            for at, elements in held.items():
                self._compute(done.get() + at, lanes, streaming, elements)
            done.set(done.get() + span)

    def _compute(self, index: Value, lanes: int, streaming: bool, held: Held = _NOTHING) -> None:
        parts = self._values(index, lanes, held)
        store(self._machine, self.target, index, parts, lanes, streaming)

    def _element(self, k: int, index: Value, lanes: int) -> Any:
        graph, period = self._kernel.graph, self._kernel.periods[k]
        at = index - index // period * period if period else index
        place = self._machine, self._operands[k], at, graph.operands[k], lanes
        return functools.partial(fetch, *place) if k in graph.anchors else load(*place)

    def _values(self, index: Value, lanes: int, held: Held = _NOTHING) -> list[Value]:
        machine, graph, invariants = self._machine, self._kernel.graph, self._invariants
        elements = [
            held.get(k) or self._element(k, index, lanes) for k in range(len(graph.operands))
        ]
        position = self._positions.at(index)
        if self._kernel.accesses[1] is not Access.REPEATED:
            position += machine.ramp(lanes) * self._positions.stride
        inputs = Inputs(position, invariants.key, invariants.scalars, elements, lanes)
        inputs.computed = self._results(index, lanes) if self._results else {}
        return replay(graph, machine, inputs)


class MemmoveEmitter(Memmove):
    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, length: Value, rows: Value
    ) -> None:
        target, source = (machine.load(starts + slot * WORD, int64) for slot in (0, 2))
        pitch, source_pitch = (machine.load(table + (2 * k + 1) * WORD, int64) for k in (0, 2))
        with machine.range_(rows) as row:
            copy_bytes(machine, target + row * pitch, source + row * source_pitch, length)
