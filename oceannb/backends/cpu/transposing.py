"""The step that brings an operand into a buffer in the target's order, if a transposer can."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.shapes import Shape
from .step_kinds import GROUP_BYTES, Join, Split, Squares, StepKernel, channel_run
from .walks import (
    Buffers,
    Loop,
    Slot,
    Step,
    Tile,
    loops_over,
    moved_to_start,
    moving_axes,
    nest_volume,
)

_CACHED_BYTES = 4 << 20
_CROWDING_STRIDE = 1024
_SHORT_ROW_BYTES = 256


def is_cached(slot: Slot, count: int, axis: int) -> bool:
    """Whether it is likely in a cache, whose sets are not crowded by stepping along `axis`."""
    is_crowded = slot.strides[axis] and slot.strides[axis] % _CROWDING_STRIDE == 0
    return count * slot.size <= _CACHED_BYTES and not is_crowded


def is_gathered(slot: Slot, count: int, axis: int) -> bool:
    """Whether its items are so wide that reading them one by one beats a transposer."""
    return slot.size > 8 or (slot.size == 8 and is_cached(slot, count, axis))


def transposing_step(
    tile: Tile, buffers: Buffers, target: Slot, source: Slot
) -> tuple[Step, Slot] | None:
    """The step, and the buffer that it fills."""
    axes, row_axes, column_axes = _matrix(tile, target, source)
    chosen = _choose_kernel(tile, source, row_axes, column_axes) if column_axes else None
    if chosen is None:
        return None
    row_axes, outer_axes, signs = _walked(chosen, axes, target, source, row_axes, column_axes)
    # Without padding, a buffer is one run wherever the target is.
    is_one_run = len(loops_over(tile, [target], target, [*row_axes, column_axes[0]])) == 1
    padded = None if isinstance(chosen, Join) or is_one_run else column_axes[0]
    buffer = buffers.allocate(source.size, row_axes + column_axes + outer_axes, signs, padded)
    return _step(chosen, tile, [buffer, source], buffer, row_axes, column_axes, outer_axes), buffer


def direct_step(tile: Tile, target: Slot, source: Slot) -> Step | None:
    """For a plain copy within a cache, where a second pass would cost as much as the first."""
    axes, row_axes, column_axes = _matrix(tile, target, source)
    if not column_axes or target.strides[axes[0]] != target.size:
        return None
    count = nest_volume(tile)
    if not (is_cached(target, count, column_axes[0]) and is_cached(source, count, row_axes[0])):
        return None
    while len(loops_over(tile, [target], target, row_axes)) > 1:
        row_axes.pop()
    while len(loops_over(tile, [target, source], source, column_axes)) > 1:
        column_axes.pop()
    chosen = _choose_kernel(tile, source, row_axes, column_axes)
    if chosen is None:
        return None
    if (
        isinstance(chosen, Join)
        and _pitch(target, source, column_axes) != _least(tile, row_axes) * target.size
    ):
        return None
    if isinstance(chosen, Split) and source.strides[row_axes[0]] < 0:
        return None
    row_axes, outer_axes, signs = _walked(chosen, axes, target, source, row_axes, column_axes)
    return _step(
        chosen,
        tile,
        [target, source],
        target._replace(strides=signs),
        row_axes,
        column_axes,
        outer_axes,
    )


def _walked(
    kernel: StepKernel,
    axes: list[int],
    target: Slot,
    source: Slot,
    row_axes: list[int],
    column_axes: list[int],
) -> tuple[list[int], list[int], Shape]:
    """The written axes that the kernel takes, those left to the walker, and all axes' signs."""
    splits = isinstance(kernel, Split)
    row_axes = row_axes[:1] if splits else row_axes
    by_source = column_axes + row_axes * splits
    signs = [(source if k in by_source else target).strides[k] for k in range(len(target.strides))]
    return row_axes, [axis for axis in axes if axis not in row_axes + column_axes], tuple(signs)


def _step(
    kernel: StepKernel,
    tile: Tile,
    slots: list[Slot],
    lead: Slot,
    row_axes: list[int],
    column_axes: list[int],
    outer_axes: list[int],
) -> Step:
    """Each axis is walked in the direction in which `lead` rises."""
    (out, source), offsets = slots, np.zeros(1, np.int64)
    for axis in row_axes:
        stride = source.strides[axis] * (-1 if lead.strides[axis] < 0 else 1)
        count = 1 if isinstance(kernel, Split) else tile[axis].most
        offsets = np.add.outer(np.arange(count) * stride, offsets).ravel()
    slots, backward = moved_to_start(tile, slots, lead)
    loops = [
        _as_one(tile, row_axes),
        _as_one(tile, column_axes),
        *loops_over(tile, slots, lead, outer_axes),
    ]
    return Step(
        kernel,
        [_pitch(out, lead, column_axes), *offsets.tolist()],
        slots,
        loops,
        backward,
        reordered=True,
    )


def _pitch(out: Slot, lead: Slot, column_axes: list[int]) -> int:
    return out.strides[column_axes[0]] * (-1 if lead.strides[column_axes[0]] < 0 else 1)


def _matrix(tile: Tile, target: Slot, source: Slot) -> tuple[list[int], list[int], list[int]]:
    """The tile's axes and the two sides of a matrix, which are empty if there is none."""
    axes, size = [axis for axis in moving_axes(target) if tile[axis].most > 1], source.size
    nearest = [axis for axis in axes[1:] if abs(source.strides[axis]) == size]
    if not nearest or abs(source.strides[axes[0]]) <= size:
        return axes, [], []
    if is_gathered(source, nest_volume(tile), axes[0]):
        return axes, [], []
    return axes, *_sides(tile, axes, source, nearest[0])


def _sides(tile: Tile, axes: list[int], source: Slot, nearest: int) -> tuple[list[int], list[int]]:
    """The axes of a matrix: the target's innermost, and those that are one run in the source.

    The shorter side grows first. Only a side's last axis may be cut.
    """
    row_axes, column_axes = axes[:1], [nearest]
    while True:
        run = _least(tile, column_axes) * source.size
        choices = [(row_axes, axis) for axis in axes[len(row_axes) :][:1]]
        choices += [(column_axes, axis) for axis in axes if abs(source.strides[axis]) == run]
        free = [
            (s, k) for s, k in choices if tile[s[-1]].tiles == 1 and k not in row_axes + column_axes
        ]
        if not free:
            return row_axes, column_axes
        side, axis = min(free, key=lambda choice: _least(tile, choice[0]))
        side.append(axis)


def _least(tile: Tile, axes: Sequence[int]) -> int:
    return math.prod(tile[axis].least for axis in axes)


def _as_one(tile: Tile, axes: Sequence[int]) -> Loop:
    whole = math.prod(tile[axis].size for axis in axes if tile[axis].tiles == 1)
    return Loop(whole, axes[-1] if tile[axes[-1]].tiles > 1 else None, (0, 0))


def _choose_kernel(
    tile: Tile, source: Slot, row_axes: list[int], column_axes: list[int]
) -> StepKernel | None:
    size, rows, columns = source.size, _least(tile, row_axes), _least(tile, column_axes)
    side, run = GROUP_BYTES // size, channel_run(size)

    def are_channels(axes: list[int]) -> bool:
        return tile[axes[-1]].tiles == 1 and _least(tile, axes) <= max(side - 1, 4)

    rows_touch = abs(source.strides[row_axes[0]]) == columns * size
    if are_channels(column_axes) and rows_touch and tile[row_axes[0]].least >= run:
        return Split(size, columns)
    if are_channels(row_axes) and columns >= run:
        return Join(size, rows)
    if min(rows, columns) >= side:
        follows_stores = is_cached(source, nest_volume(tile), row_axes[0])
        most = 4 if follows_stores and size == 4 else 2
        stacked = max(count for count in (1, 2, most) if count * side <= rows)
        outer = [
            k for k, cut in enumerate(tile) if cut.most > 1 and k not in row_axes + column_axes
        ]
        reads_on = any(0 < source.strides[axis] <= _SHORT_ROW_BYTES for axis in outer)
        return Squares(size, stacked, follows_stores, reads_on and not follows_stores)
    return None
