"""The one walker. It knows no formula and no dtype, and reads its plan from tables."""

from ....core.shapes import MAX_DIMENSIONS
from ...words import CACHE_LINE, WORD
from ..loading import NO_MEMORY
from ..tables import BUFFER, CutRow, LoopRow, SlotRow, StepRow, WalkRow
from .calls import call_kernel
from .intrinsics import fence, free, malloc, peek, poke, reader, scratch

_read_walk, _read_cut, _read_step, _read_slot, _read_loop = map(
    reader, (WalkRow, CutRow, StepRow, SlotRow, LoopRow)
)
_reserve_words = scratch((MAX_DIMENSIONS + 1) * WORD)


def walk_tiles(address: int, words: int, first: int, stop: int) -> int:
    walk = _read_walk(address, 0)
    origins, extents = _reserve_words(), _reserve_words()
    corners, starts = _reserve_words(), _reserve_words()
    memory = malloc(walk.buffer_bytes + CACHE_LINE) if walk.buffer_bytes else 0
    if walk.buffer_bytes and not memory:
        return NO_MEMORY
    poke(extents, walk.cut_count, 1)
    tile = first
    while tile < stop:
        # Find the tile. If nothing is staged, those that follow it along one axis join it.
        rest, joined = tile, 1
        for axis in range(walk.cut_count):
            cut = _read_cut(walk.cuts, axis)
            index, rest, taken = rest % cut.tiles, rest // cut.tiles, 1
            if axis == 0 and walk.joins_tiles:
                joined = taken = min(stop - tile, cut.tiles - index)
            end = cut.size if index + taken == cut.tiles else (index + taken) * cut.extent
            poke(origins, axis, index * cut.extent)
            poke(extents, axis, end - index * cut.extent)

        for number in range(0 if tile == first else walk.first_repeated, walk.step_count):
            step = _read_step(walk.steps, number)
            for k in range(step.slot_count):
                slot = _read_slot(step.slots, k)
                at = (memory + CACHE_LINE) & -CACHE_LINE
                at = (at if slot.word == BUFFER else peek(words, slot.word)) + slot.offset
                for axis in range(walk.cut_count):
                    at += peek(origins, axis) * peek(slot.origin_strides, axis)
                    at += (peek(extents, axis) - 1) * peek(slot.end_strides, axis)
                poke(corners, k, at)

            # The kernel does the first two loops. Count through the others.
            along, across = _read_loop(step.loops, 0), _read_loop(step.loops, 1)
            length = along.factor * peek(extents, along.cut)
            rows = across.factor * peek(extents, across.cut)
            turn = 0
            while True:
                for k in range(step.slot_count):
                    poke(starts, k, peek(corners, k))
                rest = turn
                for depth in range(2, step.loop_count):
                    loop = _read_loop(step.loops, depth)
                    count = loop.factor * peek(extents, loop.cut)
                    for k in range(step.slot_count):
                        poke(starts, k, peek(starts, k) + rest % count * peek(loop.strides, k))
                    rest //= count
                if rest:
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
