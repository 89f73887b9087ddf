"""Emits the kernel for a graph of few operations, such as a cast. Its slots may have any access.

Such a graph is cheap to compile, so it is emitted for several widths of vector:

    for each row:
        prefetch a later row
        if aligning or streaming, go as far as the start of a cache line of the target
        if streaming, do all the whole lines
        for each width, from the widest to a single lane:
            while that many elements are left:
                load the operands, run the graph, and store the results

Where the plan knows the rows' least length, their ends are instead two vectors that overlap the
rest. AVX-512's masks would make shorter code, but out of cache they are up to three times slower.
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
from ...words import CACHE_LINE
from ..step_kinds import Access, Light, Memmove
from ..step_tables import FIRST_OPERAND_SLOT, POSITION_SLOT, TARGET_SLOT, pitch_word
from . import user_calls
from .intrinsics import copy_bytes, prefetch, set_bytes
from .slots import ROWS_AHEAD, Invariants, Row, fetch, load, load_word, store

# A long streamed row is read in this many sections at once, with a burst from each in turn.
_SECTIONS, _BURST_BYTES = 4, 256
_AHEAD_BYTES = 4096  # how far ahead an anchor is prefetched, and the most of one of its rows
_LEAST_MEMSET_BYTES = 8192

_Preloaded = Mapping[int, list[Value]]
"""The parts of the operands that are already in registers, by each operand's number."""


class LightEmitter(Light):
    @property
    def widths(self) -> list[int]:
        """The numbers of lanes for which the graph is emitted, from the widest."""
        target, _, *operands = self.accesses
        size = self.graph.target.size
        if target is Access.CONTIGUOUS and size == 8:
            return [8, 2, 1]  # LLVM would store 4 strided lanes in halves, the later one first
        if Access.STRIDED in (target, *operands):
            return [max(16 // size, 4), 1]
        line = CACHE_LINE // size
        return [*(lanes for lanes in (line, line // 4, line // 16) if lanes > 1), 1]

    @property
    def _is_constant(self) -> bool:
        """Whether all of a row's elements are equal, and have a single part."""
        _, *inputs = self.accesses
        all_repeat = all(access is Access.REPEATED for access in inputs)
        return all_repeat and not self.graph.anchors and self.graph.target.parts == 1

    @property
    def _has_contiguous_anchor(self) -> bool:
        operands = self.accesses[FIRST_OPERAND_SLOT:]
        return any(operands[k] is Access.CONTIGUOUS for k in self.graph.anchors)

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
        row_bytes = length * self.graph.target.size
        rows_ahead = machine.constant(_AHEAD_BYTES, int64) // row_bytes + 1
        with machine.range_(rows) as number:
            if not self.is_bare:
                invariants.prefetch_later_row(number)
            if self._has_contiguous_anchor:
                later = minimum(number + rows_ahead, rows - 1)
                _RowEmitter(self, machine, invariants, later).prefetch_anchors(length)

            row = _RowEmitter(self, machine, invariants, number)
            if "call" in self.graph.operations:
                row.do_in_blocks(length)
            elif self.end_lanes:
                row.do_with_overlapping_ends(length, self.end_lanes)
            else:
                if self.aligns and self._is_constant:
                    row.try_memset(length)
                if self.streaming or self.aligns:
                    row.advance_to_line(length)
                if self.streaming:
                    # The lines at a row's ends are stored plainly, and so must be read first.
                    later_target = invariants.rows(number + rows_ahead + ROWS_AHEAD)[TARGET_SLOT]
                    prefetch(machine, later_target.start)
                    prefetch(machine, later_target.at(length) - 1)
                    row.stream_lines(length)
                row.advance_to(length)


class _RowEmitter:
    """Emits the work on one row. Each method's code goes on from where the last one's stopped."""

    def __init__(
        self, kernel: LightEmitter, machine: Machine, invariants: Invariants, number: Value
    ) -> None:
        self._kernel = kernel
        self._graph = kernel.graph
        self._size = kernel.graph.target.size
        self._machine = machine
        self._invariants = invariants
        self._target, self._positions, *self._operands = invariants.rows(number)
        self._done = Variable(machine.constant(0, int64))  # the index of the next element
        self._read_user_results: user_calls.ResultReader | None = None

    def advance_to(self, stop: Value) -> None:
        """Do every element before index `stop`, in vectors of falling widths."""
        for lanes in self._kernel.widths:
            self._sweep(stop, lanes)

    def advance_to_line(self, length: Value) -> None:
        """Do the elements before the target's next cache line, or all if none starts a line."""
        bytes_to_line = -self._target.start & (CACHE_LINE - 1)
        can_align = bytes_to_line & (self._size - 1) == 0
        self.advance_to(where(can_align, minimum(bytes_to_line // self._size, length), length))

    def stream_lines(self, stop: Value) -> None:
        """Do all whole cache lines before `stop` with streaming stores, after `advance_to_line`.

        Most of a long row with operands is first done in several sections at once:

            for offset in range(0, section_length, burst):
                for section in range(_SECTIONS):
                    do a burst at section * section_length + offset
        """
        machine, size = self._machine, self._size
        start = self._done.get()
        if self._operands:
            burst = _BURST_BYTES // size
            left = stop - start
            is_split = left * size >= self._invariants.hints.least_split_bytes
            section_length = where(is_split, left // (_SECTIONS * burst) * burst, 0)
            with machine.range_(section_length, burst) as offset:
                section_count = section_length * 0 + _SECTIONS  # as a `Value`
                with machine.range_(section_count) as section:
                    index = start + section * section_length + offset
                    self._do_vector(index, burst, streaming=True)
            self._done.set(start + section_length * _SECTIONS)
        self._sweep(stop, CACHE_LINE // size, streaming=True)

    def try_memset(self, length: Value) -> None:
        """Do the whole of a constant row by memset, if it is long and all its bytes are equal.

        The C library's string instructions write a line without first reading it.
        """
        machine, size = self._machine, self._size
        [value] = self._compute(self._done.get(), 1)
        bits = value.view(UNSIGNED[size])
        one_in_each_byte = 256**size // 255
        has_equal_bytes = bits == (bits & 0xFF) * one_in_each_byte
        is_long = length * size >= _LEAST_MEMSET_BYTES
        with machine.builder.if_then((has_equal_bytes & is_long).ir):
            set_bytes(machine, self._target.start, bits.to(uint8), length * size)
            self._done.set(length)

    def do_with_overlapping_ends(self, length: Value, lanes: int) -> None:
        """Do a whole row of more than `lanes` elements, in vectors of just that width.

        The first and the last vector may overlap those between them. So they are computed first and
        stored last, and an update still reads only old values.
        """
        first, last = self._done.get(), length - lanes
        ends = [(index, self._compute(index, lanes)) for index in (first, last)]
        if not self._kernel.is_bare:
            # Vectors as wide as a cache line are aligned to the target's lines.
            alignment = CACHE_LINE if lanes * self._size == CACHE_LINE else 1
            bytes_past_line = self._target.start & (alignment - 1)
            self._done.set(lanes - bytes_past_line // self._size)
            self._sweep(length - 1, lanes)
        for index, parts in ends:
            store(self._machine, self._target, index, parts, lanes)

    def do_in_blocks(self, length: Value) -> None:
        """Do a whole row that calls a user's function.

        For each block, the function is called first, and the rest of the graph reads its results.
        """
        with self._machine.while_(lambda: self._done.get() < length):
            start = self._done.get()
            # Blocks end where the target's lines do, since a store across two takes twice as long.
            past_line = (self._target.at(start) & (CACHE_LINE - 1)) // self._size
            count = minimum(length - start, user_calls.BLOCK_LENGTH - past_line)
            positions = self._positions.from_index(start)
            self._read_user_results = user_calls.call_for_block(
                self._machine, self._graph, self._invariants, positions, count, start
            )
            self.advance_to(start + count)

    def prefetch_anchors(self, length: Value) -> None:
        """Prefetch what this row will read from its anchors.

        Only the formula knows where that is. So it is run for the row's first element, with a
        prefetch in place of each read of an anchor, and its result is dropped.
        """
        machine, graph, invariants = self._machine, self._graph, self._invariants
        zero = machine.constant(0, int64)

        def prefetch_instead(row: Row, storage: Storage, distance: Value) -> list[Value]:
            if isinstance(row.stride, int) and row.stride > 0:
                byte_count = minimum(length * row.stride, _AHEAD_BYTES)
                with machine.range_(byte_count, CACHE_LINE) as offset:
                    prefetch(machine, row.start + distance + offset)
                prefetch(machine, row.start + distance + byte_count - 1)
            return [machine.constant(0, storage.part)] * storage.parts

        elements: list[Any] = []
        for k, (row, storage) in enumerate(zip(self._operands, graph.operands, strict=True)):
            if k in graph.anchors:
                elements.append(functools.partial(prefetch_instead, row, storage))
            else:
                elements.append(load(machine, row, zero, storage, 1))
        inputs = Inputs(self._positions.start, invariants.key, invariants.scalars, elements)
        replay(graph, machine, inputs)

    def _sweep(self, stop: Value, lanes: int, streaming: bool = False) -> None:
        """Do vectors of `lanes` elements for as long as one fits before index `stop`."""
        done = self._done
        last = stop - lanes
        if any(self._kernel.periods) and lanes * self._size == CACHE_LINE:
            self._sweep_periods(stop, lanes, streaming)
        with self._machine.while_(lambda: done.get() <= last):
            self._do_vector(done.get(), lanes, streaming)
            done.set(done.get() + lanes)

    def _sweep_periods(self, stop: Value, lanes: int, streaming: bool) -> None:
        """Sweep in spans of whole periods, so that the periodic operands stay in registers."""
        done = self._done
        periods = {k: period for k, period in enumerate(self._kernel.periods) if period}
        span = math.lcm(lanes, *periods.values())
        preloaded_at = {
            offset: {k: self._operand(k, done.get() + offset, lanes) for k in periods}
            for offset in range(0, span, lanes)
        }
        with self._machine.while_(lambda: done.get() <= stop - span):
            for offset, preloaded in preloaded_at.items():
                self._do_vector(done.get() + offset, lanes, streaming, preloaded)
            done.set(done.get() + span)

    def _do_vector(
        self, index: Value, lanes: int, streaming: bool, preloaded: _Preloaded | None = None
    ) -> None:
        parts = self._compute(index, lanes, preloaded)
        store(self._machine, self._target, index, parts, lanes, streaming)

    def _compute(
        self, index: Value, lanes: int, preloaded: _Preloaded | None = None
    ) -> list[Value]:
        """Run the graph for `lanes` elements from `index` on, and return the parts to store."""
        machine, invariants = self._machine, self._invariants
        elements = [
            preloaded[k] if preloaded and k in preloaded else self._operand(k, index, lanes)
            for k in range(len(self._operands))
        ]
        position = self._positions.at(index)
        if self._kernel.accesses[POSITION_SLOT] is not Access.REPEATED:
            position += machine.ramp(lanes) * self._positions.stride
        inputs = Inputs(position, invariants.key, invariants.scalars, elements, lanes)
        if self._read_user_results:
            inputs.computed = self._read_user_results(index, lanes)
        return replay(self._graph, machine, inputs)

    def _operand(self, k: int, index: Value, lanes: int) -> Any:
        """Load operand `k`'s parts. For an anchor, return a function from a distance to them."""
        row, storage, period = self._operands[k], self._graph.operands[k], self._kernel.periods[k]
        if period:
            index = index - index // period * period  # a `Value` has no `%`
        if k in self._graph.anchors:
            return functools.partial(fetch, self._machine, row, index, storage, lanes)
        return load(self._machine, row, index, storage, lanes)


class MemmoveEmitter(Memmove):
    """Emits one memmove for each row. Its `length` counts bytes."""

    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, length: Value, rows: Value
    ) -> None:
        target = load_word(machine, starts, TARGET_SLOT)
        source = load_word(machine, starts, FIRST_OPERAND_SLOT)
        target_pitch = load_word(machine, table, pitch_word(TARGET_SLOT))
        source_pitch = load_word(machine, table, pitch_word(FIRST_OPERAND_SLOT))
        with machine.range_(rows) as row:
            copy_bytes(machine, target + row * target_pitch, source + row * source_pitch, length)
