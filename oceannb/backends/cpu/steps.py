"""Chooses the steps for a tile. A slot that does not suit a kernel is staged through a buffer.

A *row* is the innermost loop of a step: the elements that all its slots pass through without a
jump. Kernels are fastest on long rows, and most staging is done to lengthen them.
"""

import math
from collections.abc import Sequence

from ...formulas.graph import Graph
from .. import words
from .row_steps import (
    LEAST_STREAMED_ROW_BYTES,
    LONG_ROW_BYTES,
    accesses_of,
    copy_graph,
    light_step,
    row_step,
)
from .step_kinds import Heavy
from .transposing import direct_step, staging_step
from .walks import Buffers, Cut, Slot, Step, Tile, loops_over, moving_axes

_LONGEST_PERIOD = 8  # each period has kernels of its own
_LEAST_REPEATS = 3  # within a tile, for a strided operand to be worth staging


class StepBuilder:
    """Collects the steps of one walk, and the buffers that they need."""

    def __init__(self, tile: Tile, streaming: bool) -> None:
        self.steps: list[Step] = []
        self.buffers = Buffers(tile)
        self._tile = tile
        self._streaming = streaming
        # A copy reads no position, but every row kernel has a slot for one.
        self._no_position = Slot("position", words.FIRST_POSITION, 0, (0,) * len(tile), 1)

    @property
    def can_join(self) -> bool:
        """Whether one call of a kernel could do several tiles, since no buffer limits its size."""
        step, *others = [step for step in self.steps if not step.once]
        is_unbounded = all(slot.word is not None or slot.period for slot in step.slots)
        return is_unbounded and not others and not step.reordered

    def add_light(
        self, graph: Graph, target: Slot, position: Slot, operands: Sequence[Slot]
    ) -> None:
        """Add the steps of a light graph, whose loops follow the target's order."""
        if graph.is_copy:
            transposer = direct_step(self._tile, target, operands[0])
            if transposer:
                self.steps.append(transposer)
                return
        axes = self._looped_axes(moving_axes(target))
        operands = [
            operand if k in graph.anchors else self._stage_if_strided(operand, target, axes)
            for k, operand in enumerate(operands)
        ]
        self._stage_fixed_operands(graph, target, position, operands, axes)

        # An anchor's prefetching would start afresh with each buffer.
        if self._may_stream(target, axes) and not graph.anchors:
            row_bytes = self._row_length(target, axes, position, *operands) * target.size
            target_row_bytes = self._row_length(target, axes) * target.size
            if row_bytes < LEAST_STREAMED_ROW_BYTES and target_row_bytes >= 2 * LONG_ROW_BYTES:
                self._stream_through_buffer(graph, target, position, operands, axes)
                return
        self._append_light(graph, [target, position, *operands], axes)

    def add_heavy(
        self,
        graph: Graph,
        target: Slot,
        position: Slot,
        operands: Sequence[Slot],
        order: Sequence[int],
    ) -> None:
        """Add the steps of a heavy graph, whose loops follow `order` with the positions rising.

        Any slot that does not run along with the positions is staged, even the target.
        """
        axes = self._looped_axes(order)
        wanted_length = min(self._row_length(position, axes), LONG_ROW_BYTES // 2)

        def follows_positions(slot: Slot) -> bool:
            row = loops_over(self._tile, [slot, position], position, axes)[0]
            return row.strides[0] in (0, slot.size) and row.most(self._tile) >= wanted_length

        sources = [
            operand if follows_positions(operand) else self.stage(operand, position, axes)
            for operand in operands
        ]
        is_direct = follows_positions(target)
        output = target if is_direct else self.buffers.allocate(target.size, axes, position.strides)
        slots = [output, position, *sources]
        loops = loops_over(self._tile, slots, position, axes)
        is_long = self._row_length(target, axes) * target.size >= 2 * LONG_ROW_BYTES
        streaming = is_direct and self._streaming and is_long
        kernel = Heavy(graph, accesses_of(slots, loops[0]), streaming)
        # Otherwise a kernel that cannot stream would be compiled under two names.
        kernel = kernel._replace(streaming=kernel.can_stream)
        self.steps.append(row_step(self._tile, kernel, slots, position, loops))
        if not is_direct:
            self.add_copy(target, output)

    def add_copy(self, target: Slot, source: Slot) -> None:
        self.add_light(copy_graph(target.size), target, self._no_position, [source])

    def stage(self, source: Slot, lead: Slot, axes: Sequence[int]) -> Slot:
        """Add the steps that copy `source` to a new buffer, and return that buffer.

        The buffer is dense along `axes`, and rises where `lead` does.
        """
        buffer = self.buffers.allocate(source.size, axes, lead.strides)
        tile = self._tile
        first_added = len(self.steps)
        once = self._is_fixed(source)
        if once:
            # One copy serves every tile, so it must fill the buffer for the largest.
            self._tile = tuple(Cut(cut.most, cut.most, 1) for cut in tile)
        source = self._stage_if_transposed(source, buffer)
        self._append_light(copy_graph(source.size), [buffer, self._no_position, source], axes)
        if once:
            added = self.steps[first_added:]
            self.steps[first_added:] = [step._replace(once=True) for step in added]
            self._tile = tile
        return buffer

    def _stage_if_strided(self, source: Slot, target: Slot, axes: Sequence[int]) -> Slot:
        """Return the slot to read for `source`: itself, or a buffer in the target's order.

        A strided source that is much repeated is gathered once, and not again for each repeat.
        Any other is staged only if a transposer can do it.
        """
        moving = [axis for axis in axes if source.strides[axis]]
        repeats = math.prod(self._tile[axis].least for axis in axes if axis not in moving)
        is_repeated = repeats >= _LEAST_REPEATS or self._is_fixed(source)
        is_strided = abs(source.strides[axes[0]]) > source.size
        if is_repeated and is_strided:
            return self.stage(source, target, moving)
        return self._stage_if_transposed(source, target)

    def _stage_if_transposed(self, source: Slot, target: Slot) -> Slot:
        """Add a transposer's step and return its buffer, or return `source` if none suits it."""
        staged = staging_step(self._tile, self.buffers, target, source)
        if staged is None:
            return source
        step, buffer = staged
        self.steps.append(step)
        return buffer

    def _stage_fixed_operands(
        self, graph: Graph, target: Slot, position: Slot, operands: list[Slot], axes: Sequence[int]
    ) -> None:
        """Replace by a buffer each fixed operand that would make the rows shorter than the rest do.

        The usual case is a scale for each channel, which is repeated to fill its buffer just once.
        """
        fixed = [
            k for k, slot in enumerate(operands) if self._is_fixed(slot) and k not in graph.anchors
        ]
        if not fixed:
            return
        others = [operand for k, operand in enumerate(operands) if k not in fixed]
        length_without = self._row_length(target, axes, position, *others)
        wanted_length = min(length_without, LONG_ROW_BYTES // target.size)
        for k in fixed:
            if self._row_length(target, axes, operands[k]) < wanted_length:
                buffer = self.stage(operands[k], target, axes)
                operands[k] = buffer._replace(period=self._period(operands[k], axes))

    def _stream_through_buffer(
        self, graph: Graph, target: Slot, position: Slot, operands: list[Slot], axes: Sequence[int]
    ) -> None:
        """Join rows that are too short to stream in a buffer, and stream that to the target."""
        buffer = self.buffers.allocate(target.size, axes, target.strides)
        # The buffer is in a cache and can be written in any order, so the loops follow the source.
        strides = operands[0].strides if operands else target.strides
        inner, *outer = axes
        outer.sort(key=lambda axis: abs(strides[axis]) or math.inf)
        self._append_light(graph, [buffer, position, *operands], [inner, *outer])
        self._append_light(copy_graph(target.size), [target, self._no_position, buffer], axes)

    def _append_light(self, graph: Graph, slots: list[Slot], axes: Sequence[int]) -> None:
        """Add exactly one step, on the slots as they are."""
        may_stream = self._may_stream(slots[0], axes)
        self.steps.append(light_step(self._tile, graph, slots, axes, may_stream))

    def _looped_axes(self, order: Sequence[int]) -> list[int]:
        """Return the axes of `order` that need a loop.

        One along which a tile is a single element needs none, unless it is the innermost, or the
        first that is cut: tiles may be joined along that one.
        """
        cut_axes = [axis for axis in order if self._tile[axis].tiles > 1]
        always = order[0], *cut_axes[:1]
        return [axis for axis in order if self._tile[axis].most > 1 or axis in always]

    def _row_length(self, lead: Slot, axes: Sequence[int], *others: Slot) -> int:
        """Return how many elements these slots pass through together before one of them jumps."""
        return loops_over(self._tile, [lead, *others], lead, axes)[0].most(self._tile)

    def _is_fixed(self, slot: Slot) -> bool:
        """Whether there are several tiles, and all read the same part of this array."""
        strides = [slot.strides[axis] for axis, cut in enumerate(self._tile) if cut.tiles > 1]
        return slot.word is not None and bool(strides) and not any(strides)

    def _period(self, operand: Slot, axes: Sequence[int]) -> int:
        """Return the number of channels, if an operand is one value for each of a few, or else 0.

        A kernel reads such an operand over and over from the start of its buffer.
        """
        channels = self._tile[axes[0]].size
        is_per_channel = moving_axes(operand) == (axes[0],)
        return channels if is_per_channel and channels <= _LONGEST_PERIOD else 0

    def _may_stream(self, target: Slot, axes: Sequence[int]) -> bool:
        is_contiguous = abs(target.strides[axes[0]]) == target.size
        is_buffer = target.word is None
        return self._streaming and not is_buffer and is_contiguous
