"""Retries in two passes over a stretch of a row.

Most batches have a lane that is rejected, so retrying whole batches would take several times the
work. The first pass makes one attempt. The second gathers the elements that this left unsure, and
computes them from the start, by position. If the graph has just one retry, that too goes an attempt
at a time, on an ever shorter list.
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

_LONG_SEGMENT = 4096  # its room is more than a small thread's stack can spare
_SHORT_SEGMENT = 256


class Workspace(NamedTuple):
    """The most elements in a stretch, and the addresses for their values and their list."""

    length: Value
    values: Value
    listed: Value


@contextlib.contextmanager
def workspace_for(machine: Machine, length: Value, batch: int, size: int) -> Iterator[Workspace]:
    """Short rows, which would notice a `malloc`, use the stack. So do long ones if it fails."""

    def bytes_for(elements: int) -> int:
        return elements * size + (elements + 1) * int32.itemsize

    short, taken = max(_SHORT_SEGMENT, batch), Variable(machine.constant(0, int64))
    with machine.builder.if_then((length > short).ir):
        taken.set(on_heap(machine, machine.constant(bytes_for(_LONG_SEGMENT) + CACHE_LINE, int64)))
    heap, stack = taken.get(), on_stack(machine, bytes_for(short))
    values = where(heap != 0, (heap + CACHE_LINE) & -CACHE_LINE, stack)
    most = where(heap != 0, machine.constant(_LONG_SEGMENT, int64), short)
    yield Workspace(most, values, values + most * size)
    with machine.builder.if_then((heap != 0).ir):
        release(machine, heap)


class Retries:
    def __init__(self, machine: Machine, lanes: int, workspace: Workspace) -> None:
        self._machine, self._lanes, self._workspace = machine, lanes, workspace
        # Each has a bit for each element. The unpatched are listed together, to share batches.
        self._unpatched, self._unsure = (on_stack(machine, _LONG_SEGMENT // 8) for _ in range(2))
        self._end = Variable(machine.constant(0, int64))

    def attempt(self, graph: Graph, inputs: Inputs, index: Value) -> list[Value]:
        machine, lanes = self._machine, inputs.position.lanes
        first = OneAttempt(machine.constant(0, int64), True, [], [])
        parts = replay(graph, machine, inputs, first)
        none = machine.splat(machine.constant(0, bool_), lanes)
        unpatched = functools.reduce(operator.or_, first.unpatched, none)
        unsure = functools.reduce(operator.or_, first.unsure) & (unpatched ^ 1)
        for flags, mask in ((self._unpatched, unpatched), (self._unsure, unsure)):
            bits = machine.builder.bitcast(mask.ir, ir.IntType(lanes))
            machine.builder.store(bits, machine.pointer(flags + index // 8, bits.type), align=1)
        self._end.set(index + lanes)
        return parts

    def finish(
        self, graph: Graph, invariants: Invariants, out: Row, first: Value, operands: Sequence[Row]
    ) -> None:
        machine, lanes = self._machine, self._lanes
        listed, left = self._listed()
        number = Variable(machine.constant(0, int64))
        has_one_retry = sum(node.operation == "retry" for node in graph.nodes) == 1
        with machine.while_(lambda: left.get() > 0):
            count, attempt = left.get(), OneAttempt(number.get(), False, [], [])
            left.set(count & 0)
            with machine.range_(count, lanes) as start:
                turns = start + machine.ramp(lanes)
                # Spare lanes repeat the last.
                places = listed + minimum(turns, count - 1) * int32.itemsize
                indices = machine.gather(places, int32).to(int64)
                each = machine.unpack(indices)
                pairs = zip(operands, graph.operands, strict=True)
                elements = [self._gathered(row, storage, each) for row, storage in pairs]
                inputs = Inputs(first + indices, invariants.key, invariants.scalars, elements)
                made = replay(graph, machine, inputs, attempt if has_one_retry else None)
                parts = [machine.unpack(machine.splat(part, lanes)) for part in made]
                for index, *element in zip(each, *parts, strict=True):
                    store(machine, out, index, element, 1)
                for unsure in attempt.unsure:
                    stays = machine.unpack((unsure & (turns < count)).to(int64))
                    for index, step in zip(each, stays, strict=True):
                        machine.store(listed + left.get() * int32.itemsize, index.to(int32))
                        left.set(left.get() + step)
            number.set(number.get() + 1)

    def _gathered(self, row: Row, storage: Storage, indices: Sequence[Value]) -> list[Value]:
        loaded = [load(self._machine, row, index, storage, 1) for index in indices]
        return [self._machine.pack(part) for part in zip(*loaded, strict=True)]

    def _listed(self) -> tuple[Value, Variable]:
        """The address of the unsure elements' indices, and their number."""
        listed, count = self._workspace.listed, Variable(self._machine.constant(0, int64))
        for flags in (self._unpatched, self._unsure):
            self._add_flagged(flags, listed, count)
        return listed, count

    def _add_flagged(self, flags: Value, listed: Value, count: Variable) -> None:
        machine, end = self._machine, self._end.get()
        with machine.range_(end, 64) as start:
            word = machine.load(flags + start // 8, int64)
            in_range = machine.constant(-1, int64) >> (64 - minimum(end - start, 64))
            left = Variable(word & in_range)
            with machine.while_(lambda: left.get() != 0):
                bits = left.get()
                lowest = Value(machine, machine.builder.cttz(bits.ir, ir.IntType(1)(1)), int64)
                machine.store(listed + count.get() * int32.itemsize, (start + lowest).to(int32))
                count.set(count.get() + 1)
                left.set(bits & (bits - 1))
