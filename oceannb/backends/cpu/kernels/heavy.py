"""Emits the kernel for a graph of many operations, such as a distribution.

The graph is compiled just once, for a *batch* of several vectors, whose long chains of operations
then overlap. So there is no narrower code for the ends of a row. Instead a row is cut into
*segments*, each of which is either whole batches or a part of one batch:

    for each row:
        for each segment:
            if it is part of a batch, copy its operands into padded buffers
            for each batch:
                load the operands, run the graph, and store the results
            finish any retries
            if the results went to a scratch buffer, copy them to the target

The target is contiguous, and each operand is contiguous or repeated.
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
from .retries import Retries, Workspace, workspace_for
from .shuffles import concatenate, zip_groups
from .slots import Invariants, Row, load, store

_AHEAD_BYTES = 4096  # a batch's loads come too far apart for the hardware to read ahead


class _Segment(NamedTuple):
    """A part of a row: either whole batches, or some of the lanes of one batch."""

    length: Value  # in elements
    is_whole: Value  # whether it is whole batches
    skipped: Value  # the lanes before its first element, since a batch starts where a counter does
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
        graph = self.graph
        if graph.draws and levels.target() == levels.AVX2:
            # LLVM would save registers by putting the batch's chains one after another. Told that
            # the CPU runs instructions in order, as Intel's Bonnell does, it overlaps them.
            numba_internals.tune_for(machine.builder, "bonnell")
        invariants = Invariants(machine, graph, self.accesses, table, starts, words)
        reserving = (
            workspace_for(machine, length, self.batch, graph.target.size)
            if self.has_retries
            else contextlib.nullcontext()
        )
        with reserving as workspace, machine.range_(rows) as row_number:
            slot_rows = invariants.rows(row_number)
            done = Variable(machine.constant(0, int64))
            with machine.while_(lambda: done.get() < length):
                target, positions, *operands = [row.from_index(done.get()) for row in slot_rows]
                most = length - done.get()
                if workspace:
                    most = minimum(most, workspace.capacity)
                segment = self._next_segment(machine, target, positions, most)
                self._do_segment(
                    machine, invariants, segment, target, positions, operands, workspace
                )
                done.set(done.get() + segment.length)

    def _next_segment(self, machine: Machine, target: Row, positions: Row, most: Value) -> _Segment:
        """Choose the segment at the start of these rows, of at most `most` elements."""
        batch, size = self.batch, self.graph.target.size
        per_counter = self.graph.per_counter if self.is_neighbouring else 1
        skipped = positions.start & (per_counter - 1)
        if self.is_neighbouring and self.graph.draws:
            # All the counters of a segment must have the same high half.
            per_high_half = self.least_per_counter << 32
            most = minimum(most, per_high_half - (positions.start & (per_high_half - 1)))
        is_aligned = machine.constant(0, bool_)
        if self.can_stream:
            # Stop at the next cache line so as to stream from there, if a counter starts there too.
            bytes_to_line = -target.start & (CACHE_LINE - 1)
            line_starts_counter = (bytes_to_line + skipped * size) & (per_counter * size - 1) == 0
            stops_at_line = line_starts_counter & (bytes_to_line != 0)
            most = where(stops_at_line, minimum(most, bytes_to_line // size), most)
            is_aligned = bytes_to_line == 0
        is_whole = (skipped == 0) & (most >= batch)
        in_whole_batches = most & -batch
        length = where(is_whole, in_whole_batches, minimum(most, batch - skipped))
        return _Segment(length, is_whole, skipped, streaming=is_aligned & is_whole)

    def _do_segment(
        self,
        machine: Machine,
        invariants: Invariants,
        segment: _Segment,
        target: Row,
        positions: Row,
        operands: list[Row],
        workspace: Workspace | None,
    ) -> None:
        """Compute the segment at which these rows start. A workspace means that it has retries."""
        graph, batch, size = self.graph, self.batch, self.graph.target.size
        # Part of a batch cannot be stored straight to the target. Nor can a first attempt, since
        # an update's second pass would then read what the first had stored.
        scratch = workspace.values if workspace else on_stack(machine, batch * size)
        is_direct = segment.is_whole & (0 if workspace else 1)
        output = Row(where(is_direct, target.start, scratch), size)
        operands = [
            self._padded(machine, row, storage, segment)
            for row, storage in zip(operands, graph.operands, strict=True)
        ]
        retries = Retries(machine, least_batch(), workspace) if workspace else None

        with machine.range_(segment.length, batch) as index:
            inputs = self._batch_inputs(machine, invariants, positions, operands, segment, index)
            if retries:
                parts = retries.first_attempt(graph, inputs, index)
            else:
                parts = replay(graph, machine, inputs)
            self._store_batch(machine, output, index, parts, segment)
        if retries:
            retries.finish(graph, invariants, output, positions.start - segment.skipped, operands)
        with machine.builder.if_then((is_direct ^ 1).ir):
            copy_bytes(machine, target.start, output.at(segment.skipped), segment.length * size)

    def _padded(self, machine: Machine, row: Row, storage: Storage, segment: _Segment) -> Row:
        """Return a row of an operand from which whole batches can be read.

        For part of a batch that is a copy, whose spare lanes repeat a real element.
        """
        if row.stride == 0:
            return row
        padded = Row(on_stack(machine, self.batch * storage.size), row.stride)
        zero = row.start & 0
        with machine.builder.if_then((segment.is_whole ^ 1).ir):
            first_element = load(machine, row, zero, storage, 1)
            store(machine, padded, zero, first_element, self.batch)
            real_lanes = padded.at(segment.skipped)
            copy_bytes(machine, real_lanes, row.start, segment.length * storage.size)
        return Row(where(segment.is_whole, row.start, padded.start), row.stride)

    def _batch_inputs(
        self,
        machine: Machine,
        invariants: Invariants,
        positions: Row,
        operands: list[Row],
        segment: _Segment,
        index: Value,
    ) -> Inputs:
        """Load what the graph reads for the batch at `index`, and prefetch for a later one."""
        pairs = list(zip(operands, self.graph.operands, strict=True))
        for row, storage in pairs:
            if row.stride:
                for line in range(0, self.batch * storage.size, CACHE_LINE):
                    prefetch(machine, row.at(index) + (_AHEAD_BYTES + line))
        elements = [load(machine, row, index, storage, self.batch) for row, storage in pairs]
        key, scalars = invariants.key, invariants.scalars
        if self.is_neighbouring:
            origin = positions.start - segment.skipped
            return NeighbouringInputs(origin + index, origin, self.batch, key, scalars, elements)
        # Lanes beyond the end of the segment repeat its last position.
        indices = minimum(index + machine.ramp(self.batch), segment.length - 1)
        return Inputs(positions.at(indices), key, scalars, elements)

    def _store_batch(
        self, machine: Machine, output: Row, index: Value, parts: list[Value], segment: _Segment
    ) -> None:
        if not self.can_stream:
            store(machine, output, index, parts, self.batch)
            return
        with machine.builder.if_else(segment.streaming.ir) as (around_caches, through_caches):
            with around_caches:
                store(machine, output, index, parts, self.batch, streaming=True)
            with through_caches:
                store(machine, output, index, parts, self.batch)


class NeighbouringInputs(Inputs):
    """The inputs of a batch of consecutive positions, which share out each counter's words.

    The batch starts at position `first`, where a counter must start too. Its counters have the same
    high half as that of position `origin`. That is fixed for a segment, so LLVM can hoist the work
    on it out of the loop.
    """

    def __init__(self, first: Value, origin: Value, lanes: int, *inputs: Any) -> None:
        self._machine = cast(Machine, first.machine)
        self._first = first
        self._origin = origin
        super().__init__(first + self._machine.ramp(lanes), *inputs)

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        """Return a vector for each of an element's draws.

        Where two elements share their draws, it has a lane for each pair, in `_pair_order`.
        """
        lanes, per_counter = self.position.lanes, draws.per_counter
        counter_low = self._first // per_counter
        counter_high = self._origin // (per_counter << 32)
        words = _stream_words(self._machine, counter_low, counter_high, key, lanes // per_counter)
        numbers = words.view(UNSIGNED[draws.bits // 8])
        takers = _pair_order(lanes // 2, draws.bits) if draws.shared == 2 else range(lanes)
        return [
            self._machine.shuffle(numbers, [taker * draws.count + k for taker in takers])
            for k in range(draws.count)
        ]

    def pair(self, even: Value, odd: Value) -> Value:
        """Merge the values of the even and the odd positions, which are in `_pair_order`."""
        pairs = even.lanes
        order = _pair_order(pairs, 8 * even.dtype.itemsize)
        lanes = []
        for pair in range(pairs):
            lane = order.index(pair)
            lanes += [lane, pairs + lane]  # in `even`, and in `odd`
        return self._machine.shuffle(even, lanes, odd)


def _pair_order(pairs: int, bits: int) -> list[int]:
    """Return which pair each lane holds, in the order that is cheapest to shuffle to and back.

    It takes 64 bits from the first half of the pairs and from the second in turn. For eight pairs
    of 32 bits, that is 0 1 4 5 2 3 6 7.
    """
    run, half = 64 // bits, pairs // 2
    order: list[int] = []
    for start in range(0, half, run):
        order += range(start, start + run)
        order += range(half + start, half + start + run)
    return order


def _stream_words(machine: Machine, low: Value, high: Value, key: Key, counters: int) -> Value:
    """Return the words of consecutive counters as one vector, in the order of the stream.

    `low` and `high` are the halves of the first counter. Philox returns a vector for each of its
    four words, and these must be transposed. A shuffle is cheapest within a group of four lanes, so
    the counters are dealt out to the groups like cards. For 16 counters:

        lane      0 1 2  3    0 1 2  3    0 1  2  3    0 1  2  3
        counter   0 4 8 12    1 5 9 13    2 6 10 14    3 7 11 15

    Lane 0 of the groups then makes the first quarter of the result, lane 1 the second, and so on.
    """
    groups = counters // 4
    dealt_order = [lane * groups + group for group in range(groups) for lane in range(4)]
    dealt = machine.shuffle(machine.ramp(counters, uint32), dealt_order)
    w0, w1, w2, w3 = philox(low.to(uint32) + dealt, high.to(uint32), key)

    # A counter's front is its words 0 and 1 as one uint64, and its back is words 2 and 3.
    # In each group, `fronts[0]` has those of lanes 0 and 1, and `fronts[1]` those of 2 and 3.
    fronts = [zipped.view(uint64) for zipped in zip_groups(machine, w0, w1)]
    # `backs[0]` has lanes 0 and 2, and `backs[1]` has 1 and 3. The swap undoes `philox`'s last
    # step, so LLVM drops both.
    w2, w3 = swap_middle_lanes(w2), swap_middle_lanes(w3)
    backs = [zipped.view(uint64) for zipped in zip_groups(machine, w2, w3)]

    quarters = []
    for lane in range(4):
        front, front_item = fronts[lane // 2], lane % 2
        back, back_item = backs[lane % 2], lane // 2
        order = []  # A shuffle numbers the items of its second vector after those of its first.
        for group in range(groups):
            order += [2 * group + front_item, front.lanes + 2 * group + back_item]
        quarters.append(machine.shuffle(front, order, back))
    return concatenate(machine, quarters)
