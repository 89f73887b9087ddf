"""The kernel for a graph of many operations, such as a distribution.

The graph is compiled once, for a batch of several vectors, whose long chains of operations then
overlap. The target is contiguous, and each operand contiguous or repeated.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from ....core.dtypes import UNSIGNED, bool_, int64, uint32, uint64
from ....formulas.graph import Draws, Storage
from ....formulas.philox import Key, philox, swap_middle_lanes
from ....formulas.replay import Inputs, replay
from ....formulas.values import Value, minimum, where
from ... import levels, numba_internals
from ...machine import Machine, Variable
from ...words import CACHE_LINE
from ..step_kinds import Heavy, least_batch
from .intrinsics import copy_bytes, on_stack, prefetch
from .retries import Retries, workspace_for
from .shuffles import concatenate, zip_groups
from .slots import Invariants, Row, load, store

_AHEAD_BYTES = 4096  # a batch's loads come too far apart for the hardware to read ahead


class _Segment(NamedTuple):
    """Part of a row. If it is not whole batches, it is made aside, within one."""

    length: Value
    is_whole: Value
    skipped: Value  # lanes before its first element
    streaming: Value


class HeavyEmitter(Heavy):
    def emit(
        self,
        machine: Machine,
        table: Value,
        starts: Value,
        words: Value,
        length: Value,
        rows: Value,
    ) -> None:
        graph, batch, size = self.graph, self.batch, self.graph.target.size
        if graph.draws and levels.target() == levels.AVX2:
            # LLVM would save registers by putting the batch's chains one after another. For a CPU
            # that runs instructions in order, it overlaps them.
            numba_internals.tune_for(machine.builder, "bonnell")
        invariants = Invariants(machine, graph, self.accesses, table, starts, words)
        rooms = (
            workspace_for(machine, length, batch, size)
            if self.has_retries
            else contextlib.nullcontext()
        )
        with rooms as workspace, machine.range_(rows) as row:
            whole_rows, done = invariants.rows(row), Variable(machine.constant(0, int64))
            with machine.while_(lambda: done.get() < length):
                target, positions, *operands = (Row(r.at(done.get()), r.stride) for r in whole_rows)
                left = (
                    minimum(length - done.get(), workspace.length)
                    if workspace
                    else length - done.get()
                )
                segment = self._next_segment(machine, target, positions, left)
                # Retries are mended aside too: an update must not read what it has stored.
                aside = workspace.values if workspace else on_stack(machine, batch * size)
                is_direct = segment.is_whole & int(not self.has_retries)
                out = Row(where(is_direct, target.start, aside), size)
                pairs = zip(operands, graph.operands, strict=True)
                operands = [self._padded(machine, *pair, segment) for pair in pairs]
                retries = Retries(machine, least_batch(), workspace) if workspace else None
                with machine.range_(segment.length, batch) as index:
                    inputs = self._inputs(machine, invariants, positions, operands, segment, index)
                    parts = (
                        retries.attempt(graph, inputs, index)
                        if retries
                        else replay(graph, machine, inputs)
                    )
                    self._store(machine, out, index, parts, segment)
                if retries:
                    retries.finish(
                        graph, invariants, out, positions.start - segment.skipped, operands
                    )
                with machine.builder.if_then((is_direct ^ 1).ir):
                    made = out.at(segment.skipped)
                    copy_bytes(machine, target.start, made, segment.length * size)
                done.set(done.get() + segment.length)

    def _next_segment(self, machine: Machine, target: Row, positions: Row, left: Value) -> _Segment:
        batch, size = self.batch, self.graph.target.size
        per_counter = self.graph.per_counter if self.is_neighbouring else 1
        skipped, streaming = positions.start & (per_counter - 1), machine.constant(0, bool_)
        if self.is_neighbouring and self.graph.draws:
            epoch = self.least_per_counter << 32
            left = minimum(left, epoch - (positions.start & (epoch - 1)))
        if self.can_stream:
            to_line = -target.start & (CACHE_LINE - 1)
            # Lines can be streamed only if they start where counters do.
            reachable = (to_line + skipped * size) & (per_counter * size - 1) == 0
            left = where(reachable & (to_line != 0), minimum(left, to_line // size), left)
            streaming = to_line == 0
        is_whole = (skipped == 0) & (left >= batch)
        length = where(is_whole, left & -batch, minimum(left, batch - skipped))
        return _Segment(length, is_whole, skipped, streaming & is_whole)

    def _padded(self, machine: Machine, row: Row, storage: Storage, segment: _Segment) -> Row:
        """A row that a whole batch can be read from. Spare lanes repeat a real element."""
        if row.stride == 0:
            return row
        spare, zero = Row(on_stack(machine, self.batch * storage.size), row.stride), row.start & 0
        with machine.builder.if_then((segment.is_whole ^ 1).ir):
            store(machine, spare, zero, load(machine, row, zero, storage, 1), self.batch)
            copy_bytes(machine, spare.at(segment.skipped), row.start, segment.length * storage.size)
        return Row(where(segment.is_whole, row.start, spare.start), row.stride)

    def _inputs(
        self,
        machine: Machine,
        invariants: Invariants,
        positions: Row,
        operands: list[Row],
        segment: _Segment,
        index: Value,
    ) -> Inputs:
        pairs = list(zip(operands, self.graph.operands, strict=True))
        for row, storage in pairs:
            for line in range(0, self.batch * storage.size if row.stride else 0, CACHE_LINE):
                prefetch(machine, row.at(index) + (_AHEAD_BYTES + line))
        elements = [load(machine, row, index, storage, self.batch) for row, storage in pairs]
        given = invariants.key, invariants.scalars, elements
        if self.is_neighbouring:
            first = positions.start - segment.skipped
            return NeighbouringInputs(first + index, first, self.batch, *given)
        indices = minimum(index + machine.ramp(self.batch), segment.length - 1)
        return Inputs(positions.at(indices), *given)

    def _store(
        self, machine: Machine, out: Row, index: Value, parts: list[Value], segment: _Segment
    ) -> None:
        if not self.can_stream:
            return store(machine, out, index, parts, self.batch)
        with machine.builder.if_else(segment.streaming.ir) as (around_caches, through_caches):
            with around_caches:
                store(machine, out, index, parts, self.batch, streaming=True)
            with through_caches:
                store(machine, out, index, parts, self.batch)


class NeighbouringInputs(Inputs):
    """For a batch from `first`, where a Philox counter starts.

    Its counters have the same high half as the one at `epoch`, which LLVM can hoist from a loop.
    """

    def __init__(self, first: Value, epoch: Value, lanes: int, *inputs: Any) -> None:
        self._machine, self._first, self._epoch = cast(Machine, first.machine), first, epoch
        super().__init__(first + self._machine.ramp(lanes), *inputs)

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        lanes, per_counter = self.position.lanes, draws.per_counter
        low, high = self._first // per_counter, self._epoch // (per_counter << 32)
        words = _words(self._machine, low, high, key, lanes // per_counter)
        numbers = words.view(UNSIGNED[draws.bits // 8])
        turns = _pair_order(lanes // 2, draws.bits) if draws.shared == 2 else range(lanes)
        return [
            self._machine.shuffle(numbers, [turn * draws.count + k for turn in turns])
            for k in range(draws.count)
        ]

    def pair(self, even: Value, odd: Value) -> Value:
        pairs = even.lanes
        order = _pair_order(pairs, 8 * even.dtype.itemsize)
        lanes = [order.index(pair) + k * pairs for pair in range(pairs) for k in (0, 1)]
        return self._machine.shuffle(even, lanes, odd)


def _pair_order(pairs: int, bits: int) -> list[int]:
    """Which pair each lane holds: the order that is the cheapest to shuffle to, and back from."""
    run = 64 // bits
    starts = range(0, pairs // 2, run)
    return [half + start + k for start in starts for half in (0, pairs // 2) for k in range(run)]


def _words(machine: Machine, low: Value, high: Value, key: Key, counters: int) -> Value:
    """The words of consecutive counters, in order, dealt so that no shuffle leaves its group."""
    groups = counters // 4
    dealt = machine.shuffle(
        machine.ramp(counters, uint32), [k % 4 * groups + k // 4 for k in range(counters)]
    )
    w0, w1, w2, w3 = philox(low.to(uint32) + dealt, high.to(uint32), key)
    fronts = [pair.view(uint64) for pair in zip_groups(machine, w0, w1)]
    # This undoes the last step of `philox`, so LLVM drops both.
    backs = [pair.view(uint64) for pair in zip_groups(machine, *map(swap_middle_lanes, (w2, w3)))]
    lanes = 2 * groups
    return concatenate(
        machine,
        [
            machine.shuffle(
                fronts[i], [g + k for g in range(0, lanes, 2) for k in (j, lanes + i)], backs[j]
            )
            for i in (0, 1)
            for j in (0, 1)
        ],
    )
