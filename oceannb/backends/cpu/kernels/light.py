"""The kernel for a graph of few operations, such as a cast. It takes slots of any access.

A row is done in the widest vectors that fit, and its end in narrower ones.
"""

from typing import NamedTuple

from ....core.dtypes import int64
from ....formulas.graph import Graph
from ....formulas.replay import Inputs, replay
from ....formulas.values import Value, minimum, where
from ...machine import CACHE_LINE, Machine, Variable
from .slots import Access, Call, load, store

# A long row is read in several parts at once, which keeps more reads in flight than one can.
_PARTS, _BURST_LINES = 4, 4
_LEAST_SPLIT_LINES = 4096


class Light(NamedTuple):
    graph: Graph
    accesses: tuple[Access, ...]
    streaming: bool

    def __str__(self) -> str:
        verb = "copy" if self.graph.is_copy else "map"
        return f"{verb} in vectors{', streaming' if self.streaming else ''}"

    @property
    def widths(self) -> list[int]:
        if "call" in self.graph.operations:  # LLVM vectorises a user's function, if it can
            return [1]
        target, _, *operands = self.accesses
        if Access.STRIDED in (target, *operands):
            return [max(16 // self.graph.target.size, 4), 1]
        widest = CACHE_LINE // self.graph.target.size
        return [*(lanes for lanes in (widest, widest // 4, widest // 16) if lanes > 1), 1]

    def emit(
        self,
        machine: Machine,
        table: Value,
        starts: Value,
        words: Value,
        length: Value,
        rows: Value,
    ) -> None:
        graph, widths = self.graph, self.widths
        call = Call(machine, graph, self.accesses, table, starts, words)
        with machine.range_(rows) as row:
            call.prefetch_after(row)
            target, positions, *operands = call.rows(row)
            done = Variable(machine.constant(0, int64))

            def compute(index: Value, lanes: int, streaming: bool = False) -> None:
                pairs = zip(operands, graph.operands, strict=True)
                elements = [load(machine, slot, index, storage, lanes) for slot, storage in pairs]
                position = positions.at(index) + machine.ramp(lanes) * positions.stride
                parts = replay(graph, machine, Inputs(position, call.key, call.scalars, elements))
                store(machine, target, index, parts, lanes, streaming)

            def sweep(stop: Value, lanes: int) -> None:
                last = stop - lanes
                with machine.while_(lambda: done.get() <= last, as_written=len(widths) > 1):
                    compute(done.get(), lanes)
                    done.set(done.get() + lanes)

            if self.streaming:
                size = graph.target.size
                to_line = -target.start & (CACHE_LINE - 1)
                head = where(to_line & (size - 1) == 0, minimum(to_line // size, length), length)
                for lanes in widths:
                    sweep(head, lanes)
                lanes = CACHE_LINE // size
                lines = (length - head) // lanes
                with machine.range_(lines) as turn:
                    line = _interleaved(turn, lines) if operands else turn
                    compute(head + line * lanes, lanes, streaming=True)
                done.set(head + lines * lanes)
            for lanes in widths:
                sweep(length, lanes)


def _interleaved(turn: Value, lines: Value) -> Value:
    """The line to do at this turn: a burst from each part in turn, and then what is left."""
    cycle = _PARTS * _BURST_LINES
    part = where(lines >= _LEAST_SPLIT_LINES, lines // cycle * _BURST_LINES, 0)
    within = turn // cycle * _BURST_LINES + (turn & (_BURST_LINES - 1))
    return where(turn < part * _PARTS, (turn // _BURST_LINES & (_PARTS - 1)) * part + within, turn)
