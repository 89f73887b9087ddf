"""Emits a heavy graph's retries, in two passes over a segment of a row.

Most batches have a lane that is rejected, so retrying whole batches would take several times the
work. Instead the elements that need more are gathered into batches of their own:

    for each batch of the segment:
        make one quick attempt, store its values, and flag the lanes that it leaves unfinished
    list the flagged elements
    while any are listed:
        for each batch of the list:
            compute those elements from the start, by position, and store them one by one

A quick attempt leaves a lane *unsure* if only a costly test could accept its value, and *unpatched*
if it needs a rare branch. If the graph has just one retry, the second pass also goes an attempt at
a time, on an ever shorter list. Otherwise it runs once, and each retry loops within its batch.
"""

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir

from ....core.dtypes import bool_, int32, int64
from ....formulas.graph import Graph, Storage
from ....formulas.replay import Inputs, OneAttempt, replay
from ....formulas.values import Value, minimum, where
from ...machine import Machine, Variable
from ...words import CACHE_LINE
from .intrinsics import on_heap, on_stack, release
from .slots import Invariants, Row, load, store

_LONG_SEGMENT = 4096  # elements. Its workspace is more than a small thread's stack can spare.
_SHORT_SEGMENT = 256
_INDEX_BYTES = int32.itemsize
_FLAGS_PER_BYTE, _FLAGS_PER_WORD = 8, 64


class Workspace(NamedTuple):
    """The memory in which a segment is computed."""

    capacity: Value  # the most elements in a segment
    values: Value  # the address of their values
    indices: Value  # the address of the list of unfinished elements


@contextlib.contextmanager
def workspace_for(machine: Machine, length: Value, batch: int, size: int) -> Iterator[Workspace]:
    """Reserve a workspace for rows of `length` items of `size` bytes, around the `with` block.

    Long rows get it from the heap. Short rows, which would notice a `malloc`, get a smaller one on
    the stack, and so do long ones if the `malloc` fails.
    """

    def bytes_for(elements: int) -> int:
        list_entries = elements + 1  # `_list_again` may store one past the last that it keeps
        return elements * size + list_entries * _INDEX_BYTES

    stack_capacity = max(_SHORT_SEGMENT, batch)
    allocated = Variable(machine.constant(0, int64))
    with machine.builder.if_then((length > stack_capacity).ir):
        heap_bytes = bytes_for(_LONG_SEGMENT) + CACHE_LINE  # with room to align it
        allocated.set(on_heap(machine, machine.constant(heap_bytes, int64)))
    heap = allocated.get()
    stack = on_stack(machine, bytes_for(stack_capacity))
    values = where(heap != 0, (heap + CACHE_LINE) & -CACHE_LINE, stack)
    capacity = where(heap != 0, machine.constant(_LONG_SEGMENT, int64), stack_capacity)
    yield Workspace(capacity, values, values + capacity * size)
    with machine.builder.if_then((heap != 0).ir):
        release(machine, heap)


class Retries:
    """Emits the two passes over one segment. The second has batches of `lanes` elements."""

    def __init__(self, machine: Machine, lanes: int, workspace: Workspace) -> None:
        self._machine = machine
        self._lanes = lanes
        self._indices = workspace.indices
        # Each of these has a bit for each element. They are kept apart so that the unpatched
        # elements are listed together, and few batches have to take the rare branch.
        self._unpatched_flags = on_stack(machine, _LONG_SEGMENT // _FLAGS_PER_BYTE)
        self._unsure_flags = on_stack(machine, _LONG_SEGMENT // _FLAGS_PER_BYTE)
        self._flag_count = Variable(machine.constant(0, int64))

    def first_attempt(self, graph: Graph, inputs: Inputs, index: Value) -> list[Value]:
        """Do the first pass for the batch at `index`, and return the parts to store."""
        machine = self._machine
        lanes = inputs.position.lanes
        attempt = OneAttempt(machine.constant(0, int64), is_quick=True, unsure=[], unpatched=[])
        parts = replay(graph, machine, inputs, attempt)
        no_lanes = machine.splat(machine.constant(0, bool_), lanes)
        unpatched = functools.reduce(operator.or_, attempt.unpatched, no_lanes)
        unsure = functools.reduce(operator.or_, attempt.unsure) & (unpatched ^ 1)
        for flags, mask in ((self._unpatched_flags, unpatched), (self._unsure_flags, unsure)):
            bits = machine.builder.bitcast(mask.ir, ir.IntType(lanes))
            pointer = machine.pointer(flags + index // _FLAGS_PER_BYTE, bits.type)
            machine.builder.store(bits, pointer, align=1)
        self._flag_count.set(index + lanes)
        return parts

    def finish(
        self,
        graph: Graph,
        invariants: Invariants,
        output: Row,
        first_position: Value,
        operands: Sequence[Row],
    ) -> None:
        """Do the second pass, which overwrites the flagged elements of `output`.

        `first_position` is that of the first lane of the first batch, where the rows also start.
        """
        machine, lanes = self._machine, self._lanes
        listed = Variable(machine.constant(0, int64))  # the length of the list
        self._list_flagged(self._unpatched_flags, listed)
        self._list_flagged(self._unsure_flags, listed)
        attempt_number = Variable(machine.constant(0, int64))
        has_one_retry = sum(node.operation == "retry" for node in graph.nodes) == 1
        with machine.while_(lambda: listed.get() > 0):
            count = listed.get()
            attempt = OneAttempt(attempt_number.get(), is_quick=False, unsure=[], unpatched=[])
            listed.set(count & 0)  # the next list is written over this one, behind its reader
            with machine.range_(count, lanes) as start:
                entries = start + machine.ramp(lanes)
                # Lanes beyond the end of the list repeat its last entry.
                addresses = self._indices + minimum(entries, count - 1) * _INDEX_BYTES
                indices = machine.gather(addresses, int32).to(int64)
                lane_indices = machine.unpack(indices)
                elements = [
                    self._gather(row, storage, lane_indices)
                    for row, storage in zip(operands, graph.operands, strict=True)
                ]
                positions = first_position + indices
                inputs = Inputs(positions, invariants.key, invariants.scalars, elements)
                parts = replay(graph, machine, inputs, attempt if has_one_retry else None)
                self._scatter(output, lane_indices, parts)
                for rejected in attempt.unsure:  # there is one mask, or none
                    self._list_again(lane_indices, rejected & (entries < count), listed)
            attempt_number.set(attempt_number.get() + 1)

    def _gather(self, row: Row, storage: Storage, indices: Sequence[Value]) -> list[Value]:
        """Load the elements at `indices` one by one, and return their parts as vectors."""
        elements = [load(self._machine, row, index, storage, 1) for index in indices]
        return [self._machine.pack(part) for part in zip(*elements, strict=True)]

    def _scatter(self, row: Row, indices: Sequence[Value], parts: Sequence[Value]) -> None:
        machine = self._machine
        unpacked = [machine.unpack(machine.splat(part, len(indices))) for part in parts]
        for index, *element in zip(indices, *unpacked, strict=True):
            store(machine, row, index, element, 1)

    def _list_again(self, indices: Sequence[Value], mask: Value, listed: Variable) -> None:
        """Append to the list the indices whose lanes are set in `mask`.

        To avoid branches, every index is stored, but the list grows only past those that stay.
        """
        machine = self._machine
        for index, stays in zip(indices, machine.unpack(mask.to(int64)), strict=True):
            machine.store(self._indices + listed.get() * _INDEX_BYTES, index.to(int32))
            listed.set(listed.get() + stays)

    def _list_flagged(self, flags: Value, listed: Variable) -> None:
        """Append to the list the index of each bit that is set in `flags`."""
        machine = self._machine
        flag_count = self._flag_count.get()
        with machine.range_(flag_count, _FLAGS_PER_WORD) as start:
            word = machine.load(flags + start // _FLAGS_PER_BYTE, int64)
            valid_bits = minimum(flag_count - start, _FLAGS_PER_WORD)
            valid_mask = machine.constant(-1, int64) >> (_FLAGS_PER_WORD - valid_bits)
            remaining = Variable(word & valid_mask)
            with machine.while_(lambda: remaining.get() != 0):
                bits = remaining.get()
                is_never_zero = ir.IntType(1)(1)
                lowest = Value(machine, machine.builder.cttz(bits.ir, is_never_zero), int64)
                entry = self._indices + listed.get() * _INDEX_BYTES
                machine.store(entry, (start + lowest).to(int32))
                listed.set(listed.get() + 1)
                remaining.set(bits & (bits - 1))  # clears the lowest bit
