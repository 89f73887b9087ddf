"""Builds a transposer's step, which brings a source into the target's order.

A transposer sees a tile of the source as a matrix whose rows are contiguous, and writes each of its
columns contiguously. So the tile's axes fall into three lists:

- The *row axes* number the matrix's rows. They are the target's innermost.
- The *column axes* number its columns. Together they are one run in the source.
- The *outer axes* are the rest, which the walker loops over.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.shapes import Shape
from .step_kinds import GROUP_BYTES, Join, Split, Squares, StepKernel, channel_lanes
from .step_tables import transposer_table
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
_CROWDING_STRIDE = 1024  # a multiple of this reaches only a few of a cache's sets
_SHORT_ROW_BYTES = 256


class _Matrix(NamedTuple):
    """A tile seen as a matrix. Each list has its innermost axis first."""

    axes: list[int]  # all along which the tile has several elements, in the target's order
    row_axes: list[int]
    column_axes: list[int]


class _LoopOrder(NamedTuple):
    """How one transposer walks a matrix."""

    row_axes: list[int]
    column_axes: list[int]
    outer_axes: list[int]
    signs: Shape  # for each axis of the nest, a number that is negative if it is walked backward


def _is_cached(slot: Slot, count: int, axis: int) -> bool:
    """Whether a slot of `count` elements is likely to stay in a cache when walked along `axis`."""
    stride = slot.strides[axis]
    crowds_sets = stride != 0 and stride % _CROWDING_STRIDE == 0
    return count * slot.size <= _CACHED_BYTES and not crowds_sets


def is_gathered(slot: Slot, count: int, axis: int) -> bool:
    """Whether a slot's items are so wide that reading them one by one beats a transposer.

    It has `count` elements, and would be read along `axis`.
    """
    return slot.size > 8 or (slot.size == 8 and _is_cached(slot, count, axis))


def staging_step(
    tile: Tile, buffers: Buffers, target: Slot, source: Slot
) -> tuple[Step, Slot] | None:
    """Return a step that transposes `source` into a new buffer, and that buffer.

    Return None if the source is not transposed, or no transposer suits it.
    """
    matrix = _find_matrix(tile, target, source)
    if matrix is None:
        return None
    kernel = _choose_kernel(tile, source, matrix)
    if kernel is None:
        return None
    order = _loop_order(kernel, matrix, target, source)
    first_column_axis = order.column_axes[0]
    # Where the target's rows follow each other without gaps, padding would break up that run.
    is_one_run = len(loops_over(tile, [target], target, [*order.row_axes, first_column_axis])) == 1
    padded = None if isinstance(kernel, Join) or is_one_run else first_column_axis
    buffer_axes = order.row_axes + order.column_axes + order.outer_axes
    buffer = buffers.allocate(source.size, buffer_axes, order.signs, padded)
    return _step(kernel, tile, buffer, source, buffer, order), buffer


def direct_step(tile: Tile, target: Slot, source: Slot) -> Step | None:
    """Return a step that transposes `source` straight into `target`, or None if that does not suit.

    This is for a plain copy within a cache, where a second pass would cost as much as the first.
    """
    matrix = _find_matrix(tile, target, source)
    if matrix is None:
        return None
    _, row_axes, column_axes = matrix
    if target.strides[row_axes[0]] != target.size:
        return None
    count = nest_volume(tile)
    if not (_is_cached(target, count, column_axes[0]) and _is_cached(source, count, row_axes[0])):
        return None

    # Unlike a buffer, the target may have gaps. Shorten each side, in place, to a single loop.
    while len(loops_over(tile, [target], target, row_axes)) > 1:
        row_axes.pop()
    while len(loops_over(tile, [target, source], source, column_axes)) > 1:
        column_axes.pop()

    kernel = _choose_kernel(tile, source, matrix)
    if kernel is None:
        return None
    if isinstance(kernel, Join):
        pitch = _stride_along(target, source, column_axes[0])
        if pitch != _least_length(tile, row_axes) * target.size:
            return None  # it cannot leave gaps between the rows that it writes
    if isinstance(kernel, Split) and source.strides[row_axes[0]] < 0:
        return None  # it follows the source, and cannot write backward
    order = _loop_order(kernel, matrix, target, source)
    return _step(kernel, tile, target, source, target._replace(strides=order.signs), order)


def _find_matrix(tile: Tile, target: Slot, source: Slot) -> _Matrix | None:
    """Return the matrix to transpose, or None if the source is best read as it is.

    There is one if the source is strided along the target's innermost axis, and contiguous along
    another.
    """
    axes = [axis for axis in moving_axes(target) if tile[axis].most > 1]
    contiguous = [axis for axis in axes[1:] if abs(source.strides[axis]) == source.size]
    if not contiguous or abs(source.strides[axes[0]]) <= source.size:
        return None
    if is_gathered(source, nest_volume(tile), axes[0]):
        return None
    matrix = _Matrix(axes, row_axes=[axes[0]], column_axes=[contiguous[0]])
    _grow_sides(tile, source, matrix)
    return matrix


def _grow_sides(tile: Tile, source: Slot, matrix: _Matrix) -> None:
    """Add to each side of a matrix the axes that continue it, to the shorter side first.

    The rows continue with the target's next axis, and the columns with one that extends the
    source's run. Only a side's last axis may be cut.
    """
    axes, row_axes, column_axes = matrix
    while True:
        candidates = []  # each is a side, and an axis for it
        if len(row_axes) < len(axes):
            candidates.append((row_axes, axes[len(row_axes)]))
        run_bytes = _least_length(tile, column_axes) * source.size
        candidates += [(column_axes, k) for k in axes if abs(source.strides[k]) == run_bytes]
        taken = row_axes + column_axes
        allowed = [
            (side, axis)
            for side, axis in candidates
            if tile[side[-1]].tiles == 1 and axis not in taken
        ]
        if not allowed:
            return
        side, axis = min(allowed, key=lambda candidate: _least_length(tile, candidate[0]))
        side.append(axis)


def _choose_kernel(tile: Tile, source: Slot, matrix: _Matrix) -> StepKernel | None:
    """Return the transposer for a matrix, or None if it is too small for any."""
    _, row_axes, column_axes = matrix
    size = source.size
    rows, columns = _least_length(tile, row_axes), _least_length(tile, column_axes)
    square_side = GROUP_BYTES // size
    lanes = channel_lanes(size)
    most_channels = max(square_side - 1, 4)

    # The number of channels is compiled in, so their axes must not be cut.
    columns_are_channels = tile[column_axes[-1]].tiles == 1 and columns <= most_channels
    rows_touch = abs(source.strides[row_axes[0]]) == columns * size
    if columns_are_channels and rows_touch and tile[row_axes[0]].least >= lanes:
        return Split(size, columns)
    rows_are_channels = tile[row_axes[-1]].tiles == 1 and rows <= most_channels
    if rows_are_channels and columns >= lanes:
        return Join(size, rows)
    if min(rows, columns) < square_side:
        return None

    follows_stores = _is_cached(source, nest_volume(tile), row_axes[0])
    most_stacked = 4 if follows_stores and size == 4 else 2
    stacked = max(count for count in (1, 2, most_stacked) if count * square_side <= rows)
    sides = row_axes + column_axes
    outer_axes = [axis for axis, cut in enumerate(tile) if cut.most > 1 and axis not in sides]
    has_short_rows = any(0 < source.strides[axis] <= _SHORT_ROW_BYTES for axis in outer_axes)
    return Squares(size, stacked, follows_stores, reads_on=has_short_rows and not follows_stores)


def _loop_order(kernel: StepKernel, matrix: _Matrix, target: Slot, source: Slot) -> _LoopOrder:
    """Decide which axes the kernel walks, and in which directions.

    An axis along which it loads vectors must rise in the source. Every other rises in the target.
    """
    axes, row_axes, column_axes = matrix
    loaded_axes = column_axes
    if isinstance(kernel, Split):
        # It loads many rows as one vector, and only those along the first axis are known to touch.
        row_axes = row_axes[:1]
        loaded_axes = column_axes + row_axes
    signs = list(target.strides)
    for axis in loaded_axes:
        signs[axis] = source.strides[axis]
    outer_axes = [axis for axis in axes if axis not in row_axes + column_axes]
    return _LoopOrder(row_axes, column_axes, outer_axes, tuple(signs))


def _step(
    kernel: StepKernel, tile: Tile, output: Slot, source: Slot, lead: Slot, order: _LoopOrder
) -> Step:
    """Return a transposer's step. Each axis is walked in the direction in which `lead` rises."""
    row_offsets = np.zeros(1, np.int64)
    if not isinstance(kernel, Split):  # whose rows touch, and so need no list
        for axis in order.row_axes:
            along_axis = np.arange(tile[axis].most) * _stride_along(source, lead, axis)
            row_offsets = np.add.outer(along_axis, row_offsets).ravel()
    output_pitch = _stride_along(output, lead, order.column_axes[0])
    table = transposer_table(output_pitch, row_offsets.tolist())

    slots, backward = moved_to_start(tile, [output, source], lead)
    loops = [_side_loop(tile, order.row_axes), _side_loop(tile, order.column_axes)]
    loops += loops_over(tile, slots, lead, order.outer_axes)
    return Step(kernel, table, slots, loops, backward, reordered=True)


def _stride_along(slot: Slot, lead: Slot, axis: int) -> int:
    """Return a slot's stride along `axis`, walked in the direction in which `lead` rises."""
    return -slot.strides[axis] if lead.strides[axis] < 0 else slot.strides[axis]


def _least_length(tile: Tile, axes: Sequence[int]) -> int:
    """Return the number of elements along these axes together, in the smallest tile."""
    return math.prod(tile[axis].least for axis in axes)


def _side_loop(tile: Tile, axes: Sequence[int]) -> Loop:
    """Return one loop over a side of the matrix. It has no strides, which the table replaces."""
    uncut_length = math.prod(tile[axis].size for axis in axes if tile[axis].tiles == 1)
    cut = axes[-1] if tile[axes[-1]].tiles > 1 else None
    return Loop(uncut_length, cut, (0, 0))
