"""Chooses the steps for a tile. A slot that does not suit a kernel is staged through a buffer."""

import math
from collections.abc import Sequence

from ...formulas.graph import Graph
from .. import words
from .row_steps import (
    LEAST_STREAMED_BYTES,
    LONG_ROW_BYTES,
    accesses_of,
    copy_graph,
    light_step,
    row_step,
)
from .step_kinds import Heavy
from .transposing import direct_step, transposing_step
from .walks import Buffers, Cut, Slot, Step, Tile, loops_over, moving_axes

_LONGEST_PERIOD = 8  # each period has kernels of its own
_LEAST_REPEATS = 3


class StepBuilder:
    """Collects the steps of one walk."""

    def __init__(self, tile: Tile, streaming: bool) -> None:
        self.tile, self.buffers = tile, Buffers(tile)
        self.steps: list[Step] = []
        self._streaming = streaming
        self._nowhere = Slot("position", words.FIRST_POSITION, 0, (0,) * len(tile), 1)

    @property
    def can_join(self) -> bool:
        """Whether one call could do several tiles: no buffer limits it."""
        step, *others = [step for step in self.steps if not step.once]
        is_free = all(slot.word is not None or slot.period for slot in step.slots)
        return is_free and not others and not step.reordered

    def light(self, graph: Graph, target: Slot, position: Slot, operands: Sequence[Slot]) -> None:
        """Follow the target's order."""
        step = graph.is_copy and direct_step(self.tile, target, operands[0])
        if step:
            return self.steps.append(step)
        axes = self._walked(moving_axes(target))
        operands = [
            operand if k in graph.anchors else self._in_rows(target, operand, axes)
            for k, operand in enumerate(operands)
        ]
        own_row = self._row(target, axes)
        fixed = [k for k, x in enumerate(operands) if self._is_fixed(x) and k not in graph.anchors]
        others = [operand for k, operand in enumerate(operands) if k not in fixed]
        reachable = min(self._row(target, axes, position, *others), LONG_ROW_BYTES // target.size)
        for k in fixed:
            if self._row(target, axes, operands[k]) < reachable:  # it alone makes the rows short
                buffer = self.staged(operands[k], target, axes)
                operands[k] = buffer._replace(period=self._period(operands[k], axes))
        row = self._row(target, axes, position, *operands) * target.size
        joins_rows = row < LEAST_STREAMED_BYTES and own_row * target.size >= 2 * LONG_ROW_BYTES
        # An anchor's prefetching would start afresh with each buffer.
        if self._may_stream(target, axes) and joins_rows and not graph.anchors:
            buffer = self.buffers.allocate(target.size, axes, target.strides)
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
        out = (
            target if suits(target) else self.buffers.allocate(target.size, axes, position.strides)
        )
        slots = [out, position, *sources]
        loops = loops_over(self.tile, slots, position, axes)
        is_long = self._row(target, axes) * out.size >= 2 * LONG_ROW_BYTES
        streaming = out is target and self._streaming and is_long
        kernel = Heavy(graph, accesses_of(slots, loops[0]), streaming)
        kernel = kernel._replace(streaming=kernel.can_stream)  # or it would be compiled twice
        self.steps.append(row_step(self.tile, kernel, slots, position, loops))
        if out is not target:
            self.copy(target, out)

    def copy(self, target: Slot, source: Slot) -> None:
        self.light(copy_graph(target.size), target, self._nowhere, [source])

    def staged(self, source: Slot, lead: Slot, axes: Sequence[int]) -> Slot:
        """Copy into a buffer that is dense along `axes`, in the direction of `lead`."""
        buffer = self.buffers.allocate(source.size, axes, lead.strides)
        tile, first, once = self.tile, len(self.steps), self._is_fixed(source)
        if once:
            self.tile = tuple(Cut(cut.most, cut.most, 1) for cut in tile)
        slots = [buffer, self._nowhere, self._transposed(buffer, source)]
        self._add_light(copy_graph(source.size), slots, axes)
        self.steps[first:] = [step._replace(once=once) for step in self.steps[first:]]
        self.tile = tile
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
        return size if moving_axes(operand) == (axes[0],) and size <= _LONGEST_PERIOD else 0

    def _may_stream(self, target: Slot, axes: Sequence[int]) -> bool:
        is_contiguous = abs(target.strides[axes[0]]) == target.size
        return self._streaming and target.word is not None and is_contiguous

    def _in_rows(self, target: Slot, source: Slot, axes: Sequence[int]) -> Slot:
        """What is strided and much repeated is gathered once, and not for each repeat."""
        moving = [axis for axis in axes if source.strides[axis]]
        repeats = math.prod(self.tile[axis].least for axis in axes if axis not in moving)
        is_repeated = repeats >= _LEAST_REPEATS or self._is_fixed(source)
        if is_repeated and abs(source.strides[axes[0]]) > source.size:
            return self.staged(source, target, moving)
        return self._transposed(target, source)

    def _transposed(self, target: Slot, source: Slot) -> Slot:
        found = transposing_step(self.tile, self.buffers, target, source)
        if found is None:
            return source
        self.steps.append(found[0])
        return found[1]

    def _add_light(self, graph: Graph, slots: list[Slot], axes: Sequence[int]) -> None:
        self.steps.append(
            light_step(self.tile, graph, slots, axes, self._may_stream(slots[0], axes))
        )
