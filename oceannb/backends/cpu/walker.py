"""The one walker, and the tables of int64s that it reads.

It knows no formula and no dtype, so it is compiled once. A field that names a table is its address.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.shapes import MAX_DIMENSIONS
from ...core.view import address_of
from ..machine import CACHE_LINE
from . import kernels
from .kernels.calls import call_step
from .kernels.compiler import Kernel, compile_kernel
from .kernels.intrinsics import WORD, fence, free, malloc, peek, poke, reader, scratch
from .walks import Step, Walk

BUFFER = -1


class WalkRow(NamedTuple):
    cut_count: int
    cuts: int
    joins_tiles: int
    step_count: int
    first_repeated: int  # the steps before it are the same for every tile
    steps: int
    buffer_bytes: int


class CutRow(NamedTuple):
    size: int
    extent: int
    tiles: int


class StepRow(NamedTuple):
    kernel: int
    table: int
    slot_count: int
    slots: int
    loop_count: int
    loops: int


class SlotRow(NamedTuple):
    word: int  # which of the call's words it counts from, or BUFFER
    offset: int
    origin_strides: int  # for each cut, what the tile's origin adds
    end_strides: int  # and what its extent adds, along an axis that the step walks backward


class LoopRow(NamedTuple):
    factor: int
    cut: int  # whose extent multiplies the factor; one past the last stands for none
    strides: int


class Tables:
    """All in one array, which is valid for as long as this object lives."""

    def __init__(self, walk: Walk) -> None:
        self._words: list[int] = []
        self._cuts = cuts = walk.cut_order
        steps = sorted(walk.steps, key=lambda step: not step.once)
        row = WalkRow(
            len(cuts),
            self._table(*[walk.tile[axis] for axis in cuts]),
            walk.joins_tiles,
            len(steps),
            sum([step.once for step in steps]),
            self._table(*map(self._step, steps)),
            walk.buffer_bytes,
        )
        own = self._table(row)
        self._array = np.empty(len(self._words), np.int64)
        start = address_of(self._array)
        self._array[:] = [start + x if type(x) is _Offset else x for x in self._words]
        self.address = start + own

    def _table(self, *rows: Iterable[int]) -> int:
        offset = _Offset(len(self._words) * WORD)
        self._words += itertools.chain(*rows)
        return offset

    def _step(self, step: Step) -> StepRow:
        cuts = self._cuts
        slots = [
            SlotRow(
                BUFFER if word is None else word,
                offset,
                self._table([0 if word is None else strides[axis] for axis in cuts]),
                self._table([strides[axis] * (axis in step.backward) for axis in cuts]),
            )
            for _, word, offset, strides, *_ in step.slots
        ]
        loops = [
            LoopRow(factor, len(cuts) if cut is None else cuts.index(cut), self._table(strides))
            for factor, cut, strides in step.loops
        ]
        kernel, table = kernels.compiled(step.kernel).address, self._table(step.table)
        return StepRow(
            kernel, table, len(slots), self._table(*slots), len(loops), self._table(*loops)
        )


class _Offset(int):
    """Of a table, until the array has an address."""


_read_walk, _read_cut, _read_step, _read_slot, _read_loop = map(
    reader, (WalkRow, CutRow, StepRow, SlotRow, LoopRow)
)
_reserve_words = scratch((MAX_DIMENSIONS + 1) * WORD)


@functools.cache
def walker() -> Kernel:
    def walk_tiles(address: int, words: int, first: int, stop: int) -> None:
        walk = _read_walk(address, 0)
        origins, extents = _reserve_words(), _reserve_words()
        corners, starts = _reserve_words(), _reserve_words()
        memory = malloc(walk.buffer_bytes + CACHE_LINE) if walk.buffer_bytes else 0
        if walk.buffer_bytes and not memory:
            raise MemoryError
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
                    call_step(step.kernel, step.table, starts, words, length, rows)
                    turn += 1
            tile += joined
        fence()
        free(memory)

    return compile_kernel(walk_tiles)
