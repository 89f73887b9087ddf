"""A walk, as tables of int64s for the walker. A field that names a table is its address."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.view import address_of
from ..words import WORD
from .step_kinds import kernel_for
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
        del self._words  # which would be most of a kept plan's memory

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
        kernel, table = kernel_for(step.kernel).address, self._table(step.table)
        return StepRow(
            kernel, table, len(slots), self._table(*slots), len(loops), self._table(*loops)
        )


class _Offset(int):
    """Of a table, until the array has an address."""
