"""The step that brings an operand into a buffer in the target's order, if a transposer can."""

import math
from collections.abc import Sequence

import numpy as np

from ..kernels import StepKernel
from ..kernels.shuffles import GROUP_BYTES
from ..kernels.transposers import Join, Split, Squares, channel_run
from .buffers import Buffers
from .loops import facing, loops_over, order_of
from .plans import Loop, Slot, Step, Tile


def transposing_step(
    tile: Tile, buffers: Buffers, target: Slot, source: Slot
) -> tuple[Step, Slot] | None:
    """The step, and the buffer that it fills."""
    axes, size = [axis for axis in order_of(target) if tile[axis].most > 1], source.size
    nearest = [axis for axis in axes[1:] if abs(source.strides[axis]) == size]
    if size > 8 or not nearest or abs(source.strides[axes[0]]) <= size:
        return None
    written, read = _sides(tile, axes, source, nearest[0])
    chosen = _choose_kernel(tile, source, written, read)
    if chosen is None:
        return None
    splits = isinstance(chosen, Split)
    written = written[:1] if splits else written
    others = [axis for axis in axes if axis not in written + read]
    by_source = read + written * splits
    signs = [(source if k in by_source else target).strides[k] for k in range(len(tile))]
    # Without padding, a buffer is one run wherever the target is.
    is_one_run = len(loops_over(tile, [target], target, [*written, read[0]])) == 1
    padded = None if isinstance(chosen, Join) or is_one_run else read[0]
    buffer = buffers.new(size, written + read + others, signs, padded)

    offsets = np.zeros(1, np.int64)
    for axis in written:
        stride = source.strides[axis] * (-1 if signs[axis] < 0 else 1)
        offsets = np.add.outer(
            np.arange(1 if splits else tile[axis].most) * stride, offsets
        ).ravel()
    slots, backward = facing(tile, [buffer, source], buffer)
    loops = [_as_one(tile, written), _as_one(tile, read), *loops_over(tile, slots, buffer, others)]
    table = [abs(buffer.strides[read[0]]), *offsets.tolist()]
    return Step(chosen, table, slots, loops, backward), buffer


def _sides(tile: Tile, axes: list[int], source: Slot, nearest: int) -> tuple[list[int], list[int]]:
    """The axes of a matrix: the target's innermost, and those that are one run in the source.

    The shorter side grows first. Only a side's last axis may be cut.
    """
    written, read = axes[:1], [nearest]
    while True:
        run = _least(tile, read) * source.size
        choices = [(written, axis) for axis in axes[len(written) :][:1]]
        choices += [(read, axis) for axis in axes if abs(source.strides[axis]) == run]
        free = [(s, k) for s, k in choices if tile[s[-1]].tiles == 1 and k not in written + read]
        if not free:
            return written, read
        side, axis = min(free, key=lambda choice: _least(tile, choice[0]))
        side.append(axis)


def _least(tile: Tile, axes: Sequence[int]) -> int:
    return math.prod(tile[axis].least for axis in axes)


def _as_one(tile: Tile, axes: Sequence[int]) -> Loop:
    whole = math.prod(tile[axis].size for axis in axes if tile[axis].tiles == 1)
    return Loop(whole, axes[-1] if tile[axes[-1]].tiles > 1 else None, (0, 0))


def _choose_kernel(
    tile: Tile, source: Slot, written: list[int], read: list[int]
) -> StepKernel | None:
    size, rows, columns = source.size, _least(tile, written), _least(tile, read)
    side, run = GROUP_BYTES // size, channel_run(size)

    def are_channels(axes: list[int]) -> bool:
        return tile[axes[-1]].tiles == 1 and _least(tile, axes) <= max(side - 1, 4)

    rows_touch = abs(source.strides[written[0]]) == columns * size
    if are_channels(read) and rows_touch and tile[written[0]].least >= run:
        return Split(size, columns)
    if are_channels(written) and columns >= run:
        return Join(size, rows)
    if min(rows, columns) >= side:
        return Squares(size, 2 if rows >= 2 * side else 1)
    return None
