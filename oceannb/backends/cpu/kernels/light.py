"""The kernel for a graph of few operations, such as a cast. It takes slots of any access.

A row is done in the widest vectors that fit, and its end in narrower ones.
"""

from typing import NamedTuple

from ....core.dtypes import int64
from ....formulas.graph import Graph
from ....formulas.replay import Inputs, replay
from ....formulas.values import Value, minimum, where
from ...machine import CACHE_LINE, Machine, Variable, cpu_features
from ..runtime.memory import prefetch
from .slots import ROWS_AHEAD, Access, Call, load, store

# Reading a long row in several parts at once keeps more reads in flight. That gains 15% on Zen 3,
# and loses up to half on Zen 5; AVX-512 stands for the newer kind of prefetcher.
_PARTS = 1 if "+avx512f" in cpu_features() else 4
_BURST_BYTES, _LEAST_SPLIT_BYTES = 256, 256 * 1024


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

            def sweep(stop: Value, lanes: int, streaming: bool = False) -> None:
                last = stop - lanes
                with machine.while_(lambda: done.get() <= last, as_written=len(widths) > 1):
                    compute(done.get(), lanes, streaming)
                    done.set(done.get() + lanes)

            if self.streaming:
                # The lines at a row's ends are stored plainly, and so must be read first.
                coming = call.rows(row + ROWS_AHEAD)[0]
                prefetch(machine, coming.start)
                prefetch(machine, coming.at(length) - 1)
                size, to_line = graph.target.size, -target.start & (CACHE_LINE - 1)
                head = where(to_line & (size - 1) == 0, minimum(to_line // size, length), length)
                for lanes in widths:
                    sweep(head, lanes)
                if operands and _PARTS > 1:
                    burst, left = _BURST_BYTES // size, length - head
                    part = where(
                        left * size >= _LEAST_SPLIT_BYTES, left // (_PARTS * burst) * burst, 0
                    )
                    with machine.range_(part, burst) as at, machine.range_(part * 0 + _PARTS) as k:
                        compute(head + k * part + at, burst, streaming=True)
                    done.set(head + part * _PARTS)
                sweep(length, CACHE_LINE // size, streaming=True)
            for lanes in widths:
                sweep(length, lanes)
