"""Retries in two passes over a stretch of a row.

Most batches have a lane that is rejected, so retrying whole batches would take several times the
work. The first pass makes one attempt. The second gathers the elements that this left unsure, and
computes them from the start, by position.
"""

import functools
import operator
from collections.abc import Sequence

from llvmlite import ir

from ....core.dtypes import int32, int64
from ....formulas.graph import Graph
from ....formulas.replay import Inputs, replay
from ....formulas.values import Value, minimum
from ...machine import Machine, Variable
from ..runtime.memory import on_stack
from .slots import Call, Row, load, store

DEFERRED_STRETCH = 2048


class Deferred:
    def __init__(self, machine: Machine, lanes: int) -> None:
        self._machine, self._lanes = machine, lanes
        self._flags = on_stack(machine, DEFERRED_STRETCH // 8)  # a bit for each element
        self._end = Variable(machine.constant(0, int64))

    def attempt(self, graph: Graph, inputs: Inputs, index: Value) -> list[Value]:
        machine, lanes = self._machine, inputs.position.lanes
        unsure: list[Value] = []
        parts = replay(graph, machine, inputs, unsure)
        bits = machine.builder.bitcast(functools.reduce(operator.or_, unsure).ir, ir.IntType(lanes))
        machine.builder.store(bits, machine.pointer(self._flags + index // 8, bits.type), align=1)
        self._end.set(index + lanes)
        return parts

    def finish(
        self, graph: Graph, call: Call, out: Row, first: Value, operands: Sequence[Row]
    ) -> None:
        machine, lanes = self._machine, self._lanes
        listed, count = self._listed()
        with machine.range_(count, lanes) as start:
            # Spare lanes repeat the last.
            places = listed + minimum(start + machine.ramp(lanes), count - 1) * int32.itemsize
            indices = machine.gather(places, int32).to(int64)
            each = machine.unpack(indices)
            elements = []
            for row, storage in zip(operands, graph.operands, strict=True):
                loaded = [load(machine, row, index, storage, 1) for index in each]
                elements.append([machine.pack(part) for part in zip(*loaded, strict=True)])
            inputs = Inputs(first + indices, call.key, call.scalars, elements)
            parts = [
                machine.unpack(machine.splat(x, lanes)) for x in replay(graph, machine, inputs)
            ]
            for index, *element in zip(each, *parts, strict=True):
                store(machine, out, index, element, 1)

    def _listed(self) -> tuple[Value, Value]:
        """The address of the unsure elements' indices, and their number."""
        machine, end = self._machine, self._end.get()
        listed, count = on_stack(machine, DEFERRED_STRETCH * int32.itemsize), Variable(end & 0)
        with machine.range_(end, 64) as start:
            word = machine.load(self._flags + start // 8, int64)
            in_range = machine.constant(-1, int64) >> (64 - minimum(end - start, 64))
            left = Variable(word & in_range)
            with machine.while_(lambda: left.get() != 0):
                bits = left.get()
                lowest = Value(machine, machine.builder.cttz(bits.ir, ir.IntType(1)(1)), int64)
                machine.store(listed + count.get() * int32.itemsize, (start + lowest).to(int32))
                count.set(count.get() + 1)
                left.set(bits & (bits - 1))
        return listed, count.get()
