"""Chooses the steps for a tile. A slot that does not suit a kernel is staged through a buffer."""

import functools
import math
from collections.abc import Sequence

from ....core.dtypes import RAW
from ....formulas.formula import COPY, OperandType, record
from ....formulas.graph import Graph
from ... import words
from ...machine import CACHE_LINE
from ..kernels import Memmove, StepKernel
from ..kernels.heavy import Heavy
from ..kernels.light import Light
from ..kernels.slots import Access
from .buffers import Buffers
from .loops import facing, loops_over, order_of
from .plans import Cut, Loop, Slot, Step, Tile
from .transposing import direct_step, transposing_step

_LEAST_ROW = 5  # shorter rows cost more than striding across them
_LONGEST_PERIOD = 8  # each period has kernels of its own
_LEAST_REPEATS = 3
_LEAST_PLANE = 256  # elements for each call of a kernel
LONG_ROW_BYTES = 1024  # the ends of such a row cost little, even if they cannot be streamed
_LEAST_SPECIALISED = 4096  # elements
_LEAST_STREAMED_BYTES = 256
_NEAR_BYTES = 1 << 20  # so much stays in an L2 cache, and needs no prefetching
_PREFETCHED_BYTES = 1024
_FORESEEN_GAP = 256  # between rows, by the hardware's own prefetching


@functools.cache
def copy_graph(size: int) -> Graph:
    return record(COPY, (OperandType(RAW[size]),), RAW[size], False)


class Steps:
    """Collects the steps of one walk."""

    def __init__(self, tile: Tile, streaming: bool) -> None:
        self.tile, self.buffers = tile, Buffers(tile)
        self.steps: list[Step] = []
        self._reorders = False
        self._count = math.prod(cut.size for cut in tile)
        self._streaming = streaming
        self._nowhere = Slot("position", words.FIRST_POSITION, 0, (0,) * len(tile), 1)

    @property
    def can_join(self) -> bool:
        """Whether one call could do several tiles: no buffer limits it."""
        step, *others = [step for step in self.steps if not step.once]
        is_free = all(slot.word is not None or slot.period for slot in step.slots)
        return is_free and not others and not self._reorders

    def light(self, graph: Graph, target: Slot, position: Slot, operands: Sequence[Slot]) -> None:
        """Follow the target's order."""
        step = graph.is_copy and direct_step(self.tile, target, operands[0])
        if step:
            self._reorders = True
            return self.steps.append(step)
        axes = self._walked(order_of(target))
        operands = [
            operand if k in graph.anchors else self._in_rows(target, operand, axes)
            for k, operand in enumerate(operands)
        ]
        own_row = self._row(target, axes)
        for k, operand in enumerate(operands):
            breaks_rows = self._row(target, axes, operand) * target.size < LONG_ROW_BYTES
            if (
                breaks_rows
                and self._row(target, axes, operand) < own_row
                and self._is_fixed(operand)
                and k not in graph.anchors
            ):
                buffer = self.staged(operand, target, axes)
                operands[k] = buffer._replace(period=self._period(operand, axes))
        row = self._row(target, axes, position, *operands) * target.size
        joins_rows = row < _LEAST_STREAMED_BYTES and own_row * target.size >= 2 * LONG_ROW_BYTES
        # An anchor's prefetching would start afresh with each buffer.
        if self._streams(target, axes) and joins_rows and not graph.anchors:
            buffer = self.buffers.new(target.size, axes, target.strides)
            # The buffer is in a cache, so it is the one to be jumped about in.
            steps = operands[0].strides if operands else target.strides
            as_read = [axes[0], *sorted(axes[1:], key=lambda axis: abs(steps[axis]) or math.inf)]
            self._add_light(graph, [buffer, position, *operands], as_read)
            self._add_light(copy_graph(target.size), [target, self._nowhere, buffer], axes)
        else:
            self._add_light(graph, [target, position, *operands], axes)

    def heavy(
        self,
        graph: Graph,
        target: Slot,
        position: Slot,
        operands: Sequence[Slot],
        order: Sequence[int],
    ) -> None:
        """Follow `order`, in the direction of the positions."""
        axes = self._walked(order)
        wanted = min(self._row(position, axes), LONG_ROW_BYTES // 2)

        def suits(slot: Slot) -> bool:
            [loop, *_] = loops_over(self.tile, [slot, position], position, axes)
            return loop.strides[0] in (0, slot.size) and loop.most(self.tile) >= wanted

        sources = [x if suits(x) else self.staged(x, position, axes) for x in operands]
        out = target if suits(target) else self.buffers.new(target.size, axes, position.strides)
        slots = [out, position, *sources]
        loops = loops_over(self.tile, slots, position, axes)
        streams = out is target and self._streaming and self._row(target, axes) * out.size >= 2048
        self._add(Heavy(graph, _accesses(slots, loops[0]), streams), slots, position, loops)
        if out is not target:
            self.copy(target, out)

    def copy(self, target: Slot, source: Slot) -> None:
        self.light(copy_graph(target.size), target, self._nowhere, [source])

    def staged(self, source: Slot, lead: Slot, axes: Sequence[int]) -> Slot:
        """Copy into a buffer that is dense along `axes`, in the direction of `lead`."""
        buffer, tile, first = (
            self.buffers.new(source.size, axes, lead.strides),
            self.tile,
            len(self.steps),
        )
        once, reorders = self._is_fixed(source), self._reorders
        if once:
            self.tile = tuple(Cut(cut.most, cut.most, 1) for cut in tile)
        slots = [buffer, self._nowhere, self._transposed(buffer, source)]
        self._add_light(copy_graph(source.size), slots, axes)
        self.steps[first:] = [step._replace(once=once) for step in self.steps[first:]]
        if once:
            self.tile, self._reorders = tile, reorders
        return buffer

    def _walked(self, order: Sequence[int]) -> list[int]:
        """The axes that need a loop. Tiles may be joined along the first cut one."""
        cut = [axis for axis in order if self.tile[axis].tiles > 1]
        return [axis for axis in order if self.tile[axis].most > 1 or axis in (order[0], *cut[:1])]

    def _row(self, lead: Slot, axes: Sequence[int], *others: Slot) -> int:
        """How many elements these slots go together before one of them jumps."""
        return loops_over(self.tile, [lead, *others], lead, axes)[0].most(self.tile)

    def _is_fixed(self, slot: Slot) -> bool:
        """Whether there are several tiles, and all read the same from a slot."""
        strides = [slot.strides[axis] for axis, cut in enumerate(self.tile) if cut.tiles > 1]
        return slot.word is not None and bool(strides) and not any(strides)

    def _period(self, operand: Slot, axes: Sequence[int]) -> int:
        """A value for each channel is read over and over from the start of its buffer."""
        size = self.tile[axes[0]].size
        return size if order_of(operand) == (axes[0],) and size <= _LONGEST_PERIOD else 0

    def _streams(self, target: Slot, axes: Sequence[int]) -> bool:
        is_contiguous = abs(target.strides[axes[0]]) == target.size
        return self._streaming and target.word is not None and is_contiguous

    def _in_rows(self, target: Slot, source: Slot, axes: Sequence[int]) -> Slot:
        """What is strided and much repeated is gathered once, and not for each repeat."""
        moving = [axis for axis in axes if source.strides[axis]]
        repeats = math.prod(self.tile[axis].least for axis in axes if axis not in moving)
        if repeats >= _LEAST_REPEATS and abs(source.strides[axes[0]]) > source.size:
            return self.staged(source, target, moving)
        return self._transposed(target, source)

    def _transposed(self, target: Slot, source: Slot) -> Slot:
        found = transposing_step(self.tile, self.buffers, target, source)
        if found is None:
            return source
        self.steps.append(found[0])
        return found[1]

    def _add_light(self, graph: Graph, slots: list[Slot], axes: Sequence[int]) -> None:
        target, tile = slots[0], self.tile
        loops = loops_over(tile, slots, target, axes)
        longer = next((loop for loop in loops if loop.most(tile) > 2 * _LEAST_ROW), None)
        if loops[0].most(tile) < _LEAST_ROW and longer:
            loops.remove(longer)
            loops.insert(0, longer)
            self._reorders = True
        if graph.is_copy or len(loops) > 1:
            slots = [slot._replace(period=0) for slot in slots]
        accesses, row = _accesses(slots, loops[0]), loops[0]
        streams = self._streams(target, axes) and accesses[0] is Access.CONTIGUOUS
        streams = streams and row.most(tile) * target.size >= _LEAST_STREAMED_BYTES
        if graph.is_copy and accesses[0] is accesses[2] is Access.CONTIGUOUS:
            # As bytes, one kernel serves all dtypes, and streams to any address.
            graph, loops[0] = copy_graph(1), Loop(row.factor * target.size, row.cut, (1, 0, 1))
            accesses = Access.CONTIGUOUS, Access.REPEATED, Access.CONTIGUOUS
            # Out of the cache, a shorter row needs the prefetching that memmove lacks.
            least = LONG_ROW_BYTES * (4 if self._count * target.size > _NEAR_BYTES else 1)
            if not streams and loops[0].most(tile) >= least:
                return self._add(Memmove(), slots, target, loops)
        is_long = row.most(tile) * target.size >= 2 * LONG_ROW_BYTES
        # Buffers are aligned as they are, so that would cost more loads than it saves stores.
        buffers = sum(slot.word is None and not slot.period for slot in slots[2:])
        aligns = is_long and accesses[0] is Access.CONTIGUOUS and not streams and buffers < 2
        periods = tuple(slot.period for slot in slots[2:])
        ends = 0 if streams or is_long else self._end_lanes(graph, accesses, loops)
        self._add(Light(graph, accesses, streams, aligns, periods, ends), slots, target, loops)

    def _end_lanes(self, graph: Graph, accesses: Sequence[Access], loops: list[Loop]) -> int:
        """Each width is a kernel of its own, which only a map of many rows repays."""
        length = loops[0].least(self.tile)
        if len(loops) == 1 or length == 1 or self._count < _LEAST_SPECIALISED:
            return 0
        if Access.STRIDED in accesses or "call" in graph.operations:
            return 0
        return min(1 << (length - 1).bit_length() - 1, CACHE_LINE // graph.target.size)

    def _add(self, kernel: StepKernel, slots: list[Slot], lead: Slot, loops: list[Loop]) -> None:
        tile = self.tile
        along, *others = loops
        if len(others) > 1 and along.most(tile) * others[0].most(tile) < _LEAST_PLANE:
            others.sort(key=lambda loop: -loop.most(tile))
            self._reorders = True
        across, *others = others or [Loop(1, None, (0,) * len(slots))]
        table = [x for pair in zip(along.strides, across.strides, strict=True) for x in pair]
        streams = isinstance(kernel, Light) and kernel.streaming
        table.append(0 if streams else self._prefetched(slots[0], along, across, 0))
        table.append(self._prefetched(slots[2], along, across, 2) if slots[2:] else 0)
        slots, backward = facing(tile, slots, lead)
        self.steps.append(Step(kernel, table, slots, [along, across, *others], backward))

    def _prefetched(self, slot: Slot, along: Loop, across: Loop, index: int) -> int:
        """The bytes of a coming row, if the hardware would not foresee it."""
        stride, pitch = along.strides[index], abs(across.strides[index])
        row_bytes = along.most(self.tile) * stride
        is_far = slot.word is not None and self._count * slot.size > _NEAR_BYTES
        is_unforeseen = is_far and 0 < stride <= slot.size and pitch > row_bytes + _FORESEEN_GAP
        return min(row_bytes, _PREFETCHED_BYTES) if is_unforeseen else 0


def _accesses(slots: Sequence[Slot], loop: Loop) -> tuple[Access, ...]:
    return tuple(Access.of(x, slot.size) for x, slot in zip(loop.strides, slots, strict=True))
