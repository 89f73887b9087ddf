"""The walker, which runs a walk's steps on a range of its tiles.

It knows no formula and no dtype, so one kernel serves every plan. It reads `cpu/tables.py`'s rows.
"""

from ....core.shapes import MAX_DIMENSIONS
from ...words import CACHE_LINE
from ..loading import NO_MEMORY
from ..structs import Words
from ..tables import BUFFER, WalkRow
from .calls import call_kernel
from .intrinsics import fence, free, malloc
from .pointers import stack_room

_reserve_words = stack_room(Words, MAX_DIMENSIONS + 1)


def walk_tiles(walk: WalkRow, words: Words, first: int, stop: int) -> int:
    cut_count = walk.cut_count
    origins, extents = _reserve_words(), _reserve_words()  # of the tile, along each cut
    corners, starts = _reserve_words(), _reserve_words()  # in each slot: of the tile, and of a call
    memory = malloc(walk.buffer_bytes + CACHE_LINE) if walk.buffer_bytes else 0
    if walk.buffer_bytes and not memory:
        return NO_MEMORY
    buffers = (memory + CACHE_LINE) & -CACHE_LINE
    extents[cut_count] = 1  # for the loops that follow no cut

    tile = first
    while tile < stop:
        # Find the tile. If nothing is staged, those that follow it along the first cut join it.
        rest, joined = tile, 1
        for axis in range(cut_count):
            cut = walk.cuts[axis]
            index, rest = rest % cut.tiles, rest // cut.tiles
            taken = 1
            if axis == 0 and walk.joins_tiles:
                joined = taken = min(stop - tile, cut.tiles - index)
            origin = index * cut.extent
            end = cut.size if index + taken == cut.tiles else (index + taken) * cut.extent
            origins[axis], extents[axis] = origin, end - origin

        first_step = 0 if tile == first else walk.first_repeated
        for number in range(first_step, walk.step_count):
            step = walk.steps[number]
            slot_count = step.slot_count
            for k in range(slot_count):
                slot = step.slots[k]
                corner = (buffers if slot.word == BUFFER else words[slot.word]) + slot.offset
                for axis in range(cut_count):
                    corner += origins[axis] * slot.origin_strides[axis]
                    corner += (extents[axis] - 1) * slot.end_strides[axis]
                corners[k] = corner

            # The step's kernel does the first two loops. `turn` counts through all the others.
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
                    break
                status = call_kernel(step.kernel, step.table, starts, words, length, rows)
                if status:
                    free(memory)
                    return status
                turn += 1
        tile += joined
    fence()
    free(memory)
    return 0
