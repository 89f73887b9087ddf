"""The walker, which runs a walk's steps on a range of its tiles.

It knows no formula and no dtype, so one kernel serves every plan. It reads `cpu/tables.py`'s rows.
"""

from ....core.shapes import MAX_DIMENSIONS
from ...words import CACHE_LINE
from ..loading import NO_MEMORY
from ..structs import Words
from ..tables import BUFFER, StepRow, WalkRow
from .calls import call_kernel
from .compiler import subroutine
from .intrinsics import fence, free, malloc
from .pointers import stack_room


class TileBox:
    """Where the current tile lies in the nest. Each array has an item for each cut."""

    origins: Words
    extents: Words  # with a last item of 1, for the loops that follow no cut


_reserve_box, _reserve_words = stack_room(TileBox), stack_room(Words, MAX_DIMENSIONS + 1)


def walk_tiles(walk: WalkRow, words: Words, first: int, stop: int) -> int:
    """Do the tiles from `first` up to `stop`. Return 0, or the status of the first failure."""
    memory = malloc(walk.buffer_bytes + CACHE_LINE) if walk.buffer_bytes else 0
    if walk.buffer_bytes and not memory:
        return NO_MEMORY
    buffers = (memory + CACHE_LINE) & -CACHE_LINE
    box, corners = _reserve_box(), _reserve_words()
    box.origins, box.extents = _reserve_words(), _reserve_words()
    box.extents[walk.cut_count] = 1

    tile = first
    while tile < stop:
        tile_count = _find_box(box, walk, tile, stop)
        first_step = 0 if tile == first else walk.first_repeated
        for number in range(first_step, walk.step_count):
            step = walk.steps[number]
            _find_corners(corners, step, box, walk.cut_count, words, buffers)
            status = _run_step(step, box, corners, words)
            if status:
                free(memory)
                return status
        tile += tile_count
    fence()
    free(memory)
    return 0


@subroutine
def _find_box(box: TileBox, walk: WalkRow, tile: int, stop: int) -> int:
    """Write where a tile lies, and return how many tiles the box holds.

    In a walk that joins tiles, it also holds those that follow along the first cut, up to `stop`.
    """
    rest, tile_count = tile, 1
    for axis in range(walk.cut_count):
        cut = walk.cuts[axis]
        index, rest = rest % cut.tiles, rest // cut.tiles
        taken = 1
        if axis == 0 and walk.joins_tiles:
            tile_count = taken = min(stop - tile, cut.tiles - index)
        origin = index * cut.extent
        end = cut.size if index + taken == cut.tiles else (index + taken) * cut.extent
        box.origins[axis], box.extents[axis] = origin, end - origin
    return tile_count


@subroutine
def _find_corners(
    corners: Words, step: StepRow, box: TileBox, cut_count: int, words: Words, buffers: int
) -> None:
    """Write, for each of a step's slots, where the step starts on this box."""
    origins, extents = box.origins, box.extents
    for k in range(step.slot_count):
        slot = step.slots[k]
        corner = (buffers if slot.word == BUFFER else words[slot.word]) + slot.offset
        for axis in range(cut_count):
            corner += origins[axis] * slot.origin_strides[axis]
            corner += (extents[axis] - 1) * slot.end_strides[axis]
        corners[k] = corner


@subroutine
def _run_step(step: StepRow, box: TileBox, corners: Words, words: Words) -> int:
    """Run a step's loops over a box. Return 0, or the status of the first failure.

    The step's kernel does the first two loops. It is called once for each turn of all the others.
    """
    extents, slot_count, starts = box.extents, step.slot_count, _reserve_words()
    along, across = step.loops[0], step.loops[1]
    length = along.factor * extents[along.cut]
    rows = across.factor * extents[across.cut]
    turn = 0
    while True:
        for k in range(slot_count):
            starts[k] = corners[k]
        rest = turn
        for depth in range(2, step.loop_count):
            loop = step.loops[depth]
            count, strides = loop.factor * extents[loop.cut], loop.strides
            index, rest = rest % count, rest // count
            for k in range(slot_count):
                starts[k] += index * strides[k]
        if rest:  # the outermost loop has ended
            return 0
        status = call_kernel(step.kernel, step.table, starts, words, length, rows)
        if status:
            return status
        turn += 1
