"""Writes a walk out as tables of words, which the walker reads."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...core.view import address_of
from ..words import WORD
from .step_kinds import kernel_for
from .structs import Rows, Words
from .walks import Step, Walk

BUFFER = -1


class CutRow(NamedTuple):
    """An axis of the nest, and how it is cut into tiles."""

    size: int
    extent: int  # of each tile but the last, which takes what is left
    tiles: int


class SlotRow(NamedTuple):
    """Where a step finds a tile in one slot."""

    word: int  # which of the call's words the slot starts at, or `BUFFER`
    offset: int
    origin_strides: Words  # for each cut, what each unit of the tile's origin adds
    end_strides: Words  # the same for its extent, along an axis that the step walks backward


class LoopRow(NamedTuple):
    """A loop of a step. It makes `factor` turns for each unit of the tile's extent along `cut`."""

    factor: int
    cut: int  # one past the last cut, if the loop follows none
    strides: Words  # for each slot


class StepRow(NamedTuple):
    kernel: int
    table: Words  # the kernel's own parameters
    slot_count: int
    slots: Rows[SlotRow]
    loop_count: int
    loops: Rows[LoopRow]  # from the innermost


class WalkRow(NamedTuple):
    cut_count: int
    cuts: Rows[CutRow]
    joins_tiles: bool
    step_count: int
    first_repeated: int  # the steps before it give the same for every tile, so they run once
    steps: Rows[StepRow]
    buffer_bytes: int


class Tables:
    """All of a walk's tables, in one array. `address` is its `WalkRow`, valid while this lives."""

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
        row_offset = self._table(row)
        self._array = np.empty(len(self._words), np.int64)
        start = address_of(self._array)
        self._array[:] = [start + x if type(x) is _Offset else x for x in self._words]
        self.address = start + row_offset
        del self._words  # the list would be most of a cached plan's memory

    def _table(self, *rows: Iterable[Any]) -> Any:
        """Append a table, and return what stands for a pointer to it."""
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
        kernel, table = kernel_for(step.kernel).address, self._table(step.table)
        return StepRow(
            kernel, table, len(slots), self._table(*slots), len(loops), self._table(*loops)
        )


class _Offset(int):
    """A table's offset in the array, which becomes a pointer once the array has an address."""
