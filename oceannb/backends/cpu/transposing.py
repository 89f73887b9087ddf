"""The step that brings an operand into a buffer in the target's order, if a transposer can."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.shapes import Shape
from .step_kinds import GROUP_BYTES, Join, Split, Squares, StepKernel, channel_run
from .walks import Buffers, Loop, Slot, Step, Tile, elements_of, facing, loops_over, order_of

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
    axes, written, read = _matrix(tile, target, source)
    chosen = _choose_kernel(tile, source, written, read) if read else None
    if chosen is None:
        return None
    written, others, signs = _walked(chosen, axes, target, source, written, read)
    # Without padding, a buffer is one run wherever the target is.
    is_one_run = len(loops_over(tile, [target], target, [*written, read[0]])) == 1
    padded = None if isinstance(chosen, Join) or is_one_run else read[0]
    buffer = buffers.new(source.size, written + read + others, signs, padded)
    return _step(chosen, tile, [buffer, source], buffer, written, read, others), buffer


def direct_step(tile: Tile, target: Slot, source: Slot) -> Step | None:
    """For a plain copy within a cache, where a second pass would cost as much as the first."""
    axes, written, read = _matrix(tile, target, source)
    if not read or target.strides[axes[0]] != target.size:
        return None
    count = elements_of(tile)
    if not (is_cached(target, count, read[0]) and is_cached(source, count, written[0])):
        return None
    while len(loops_over(tile, [target], target, written)) > 1:
        written.pop()
    while len(loops_over(tile, [target, source], source, read)) > 1:
        read.pop()
    chosen = _choose_kernel(tile, source, written, read)
    if chosen is None:
        return None
    if (
        isinstance(chosen, Join)
        and _pitch(target, source, read) != _least(tile, written) * target.size
    ):
        return None
    if isinstance(chosen, Split) and source.strides[written[0]] < 0:
        return None
    written, others, signs = _walked(chosen, axes, target, source, written, read)
    return _step(
        chosen, tile, [target, source], target._replace(strides=signs), written, read, others
    )


def _walked(
    kernel: StepKernel,
    axes: list[int],
    target: Slot,
    source: Slot,
    written: list[int],
    read: list[int],
) -> tuple[list[int], list[int], Shape]:
    """The written axes that the kernel takes, those left to the walker, and all axes' signs."""
    splits = isinstance(kernel, Split)
    written = written[:1] if splits else written
    by_source = read + written * splits
    signs = [(source if k in by_source else target).strides[k] for k in range(len(target.strides))]
    return written, [axis for axis in axes if axis not in written + read], tuple(signs)


def _step(
    kernel: StepKernel,
    tile: Tile,
    slots: list[Slot],
    lead: Slot,
    written: list[int],
    read: list[int],
    others: list[int],
) -> Step:
    """Each axis is walked in the direction in which `lead` rises."""
    (out, source), offsets = slots, np.zeros(1, np.int64)
    for axis in written:
        stride = source.strides[axis] * (-1 if lead.strides[axis] < 0 else 1)
        count = 1 if isinstance(kernel, Split) else tile[axis].most
        offsets = np.add.outer(np.arange(count) * stride, offsets).ravel()
    slots, backward = facing(tile, slots, lead)
    loops = [_as_one(tile, written), _as_one(tile, read), *loops_over(tile, slots, lead, others)]
    return Step(
        kernel, [_pitch(out, lead, read), *offsets.tolist()], slots, loops, backward, reordered=True
    )


def _pitch(out: Slot, lead: Slot, read: list[int]) -> int:
    return out.strides[read[0]] * (-1 if lead.strides[read[0]] < 0 else 1)


def _matrix(tile: Tile, target: Slot, source: Slot) -> tuple[list[int], list[int], list[int]]:
    """The tile's axes and the two sides of a matrix, which are empty if there is none."""
    axes, size = [axis for axis in order_of(target) if tile[axis].most > 1], source.size
    nearest = [axis for axis in axes[1:] if abs(source.strides[axis]) == size]
    if not nearest or abs(source.strides[axes[0]]) <= size:
        return axes, [], []
    if is_gathered(source, elements_of(tile), axes[0]):
        return axes, [], []
    return axes, *_sides(tile, axes, source, nearest[0])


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
        follows_stores = is_cached(source, elements_of(tile), written[0])
        most = 4 if follows_stores and size == 4 else 2
        stacked = max(count for count in (1, 2, most) if count * side <= rows)
        outer = [k for k, cut in enumerate(tile) if cut.most > 1 and k not in written + read]
        reads_on = any(0 < source.strides[axis] <= _SHORT_ROW_BYTES for axis in outer)
        return Squares(size, stacked, follows_stores, reads_on and not follows_stores)
    return None
