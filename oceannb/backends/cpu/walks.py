"""The parts of a plan: walks, tiles, steps, slots and loops.

A walk stands for these loops, which `kernels/walker.py` runs:

    for each tile:
        for each step:
            for each turn of step.loops[2:]:
                call the kernel for step.loops[1] rows of step.loops[0] elements

Axes are numbered as in the nest, so axis 0 is the target's innermost. An axis is *cut* if it is
divided among several tiles. A step's *lead* is the slot that sets the direction of its loops: each
runs so that the lead rises.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...core.shapes import Shape
from ..words import CACHE_LINE
from .step_kinds import StepKernel


class Cut(NamedTuple):
    """How one axis is divided among tiles. The last tile takes what is left, be it more or less."""

    size: int  # of the whole axis
    extent: int  # of each tile but the last
    tiles: int

    @property
    def last(self) -> int:
        """The extent of the last tile."""
        return self.size - (self.tiles - 1) * self.extent

    @property
    def least(self) -> int:
        """The least extent of any tile."""
        return min(self.extent, self.last)

    @property
    def most(self) -> int:
        """The greatest extent of any tile."""
        return max(self.extent, self.last)


Tile = tuple[Cut, ...]
"""How a nest is divided into tiles: a `Cut` for each of its axes."""

ENDLESS = Cut(2**62, 1, 2**62)
"""The one axis of a flat map. Each element is a tile, and a call joins as many as it has."""


def nest_volume(tile: Tile) -> int:
    """Return the number of elements in all the tiles together."""
    return math.prod(cut.size for cut in tile)


class Slot(NamedTuple):
    """Something that a step reads or writes: an array, a buffer, or the positions.

    The positions are treated as the addresses of one-byte items.
    """

    name: str  # for printing
    word: int | None  # which of the call's words has its base address, or None for a buffer
    offset: int  # from the base address, or from the start of the walker's buffers
    strides: Shape  # in bytes, for each axis
    size: int  # of an item, in bytes
    period: int = 0  # if not 0, it is a buffer of one row, which repeats after this many elements


class Loop(NamedTuple):
    """One loop of a step, over one axis or several merged ones.

    Its length is `factor`, times the current tile's extent along the axis `cut`, if there is one.
    """

    factor: int
    cut: int | None
    strides: Shape  # one for each of the step's slots

    def least(self, tile: Tile) -> int:
        """Return its least length in any tile."""
        return self.factor * (1 if self.cut is None else tile[self.cut].least)

    def most(self, tile: Tile) -> int:
        """Return its greatest length in any tile."""
        return self.factor * (1 if self.cut is None else tile[self.cut].most)


class Step(NamedTuple):
    """One pass over a tile. The kernel does the first two loops, and writes the first slot."""

    kernel: StepKernel
    table: Sequence[int]  # for the kernel, as `step_tables.py` lays it out
    slots: Sequence[Slot]
    loops: Sequence[Loop]  # the innermost first
    backward: frozenset[int]  # the cut axes that it walks from their end
    reordered: bool  # whether its loops have left the order in which tiles could be joined
    once: bool = False  # whether its result is the same for every tile, and so need not be redone


class Walk(NamedTuple):
    """The tiles of a nest, and the steps that are done on each."""

    tile: Tile
    cut_order: list[int]  # the axes that are cut, from the one that changes fastest
    steps: Sequence[Step]
    joins_tiles: bool  # whether neighbours along the first of those may be done as one tile
    buffer_bytes: int
    tile_cost: float | None  # estimated nanoseconds on one thread, or None for a user's function
    in_order: bool  # whether the tiles must be done one after another

    @property
    def tiles(self) -> int:
        return math.prod(cut.tiles for cut in self.tile)

    def __str__(self) -> str:
        return "\n".join([self._describe_tiles(), *map(self._describe_step, self.steps)])

    def _describe_tiles(self) -> str:
        if self.tile == (ENDLESS,):
            return "flat"
        sizes = _shape_text([cut.size for cut in self.tile])
        extents = _shape_text([cut.extent for cut in self.tile])
        suffix = ", joined" if self.joins_tiles else ""
        return f"{sizes} in {self.tiles} tiles of {extents}{suffix}"

    def _describe_step(self, step: Step) -> str:
        output, *inputs = step.slots
        sources = ", ".join(slot.name for slot in inputs if any(slot.strides)) or "scalars"
        lengths = _shape_text([loop.most(self.tile) for loop in step.loops])
        suffix = ", once" if step.once else ""
        return f"  {output.name} <- {sources}: {step.kernel}, over {lengths}{suffix}"


def _shape_text(inner_first: Sequence[int]) -> str:
    return " x ".join(map(str, reversed(inner_first)))


class CpuPlan(NamedTuple):
    """Walks that are done one after another. Together they cover the target."""

    walks: tuple[Walk, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.walks))


def moving_axes(slot: Slot) -> tuple[int, ...]:
    """Return the axes along which a slot moves, from the smallest stride to the largest."""
    moving = [axis for axis, stride in enumerate(slot.strides) if stride]
    return tuple(sorted(moving, key=lambda axis: abs(slot.strides[axis])))


def loops_over(tile: Tile, slots: Sequence[Slot], lead: Slot, axes: Sequence[int]) -> list[Loop]:
    """Return the loops that walk a tile along `axes`, in the direction in which `lead` rises.

    An axis is merged into the loop before it if that loop is not cut, and every slot goes straight
    on from its end.
    """
    loops: list[Loop] = []
    for axis in axes:
        sign = -1 if lead.strides[axis] < 0 else 1
        strides = tuple([sign * slot.strides[axis] for slot in slots])
        if tile[axis].tiles > 1:
            factor, cut = 1, axis
        else:
            factor, cut = tile[axis].size, None
        inner = loops[-1] if loops and loops[-1].cut is None else None
        if inner and strides == tuple([stride * inner.factor for stride in inner.strides]):
            loops[-1] = Loop(inner.factor * factor, cut, inner.strides)
        else:
            loops.append(Loop(factor, cut, strides))
    return loops


def moved_to_start(
    tile: Tile, slots: Sequence[Slot], lead: Slot
) -> tuple[list[Slot], frozenset[int]]:
    """Move the slots to where their loops start: the far end of each axis along which `lead` falls.

    Return the moved slots, and those of the falling axes that are cut. Only the walker knows where
    a tile ends along these, so it makes that part of the move.
    """
    falling = [axis for axis, stride in enumerate(lead.strides) if stride < 0]
    if not falling:
        return list(slots), frozenset()
    uncut = [axis for axis in falling if tile[axis].tiles == 1]
    moved = []
    for slot in slots:
        distance = sum((tile[axis].size - 1) * slot.strides[axis] for axis in uncut)
        moved.append(slot._replace(offset=slot.offset + distance))
    return moved, frozenset(falling).difference(uncut)


class Buffers:
    """Lays out a walk's buffers one after another, in a block that the walker allocates."""

    def __init__(self, tile: Tile) -> None:
        self._tile = tile
        self._count = 0
        self.bytes = 0

    def allocate(
        self, size: int, axes: Sequence[int], signs: Sequence[int], padded: int | None = None
    ) -> Slot:
        """Return a buffer for the largest tile, with items of `size` bytes.

        It is dense along `axes`, of which the first is innermost, and repeats along all others. It
        runs backward along each axis whose entry in `signs` is negative. The stride of the axis
        `padded` is rounded up to an odd number of cache lines, so that it uses all cache sets.
        """
        strides = [0] * len(self._tile)
        offset = self.bytes
        span = size  # the bytes that the axes so far cover
        for axis in axes:
            extent = self._tile[axis].most
            if axis == padded:
                span = _round_up_to_lines(span) | CACHE_LINE
            if signs[axis] < 0:
                strides[axis] = -span
                offset += (extent - 1) * span
            else:
                strides[axis] = span
            span *= extent
        self.bytes += _round_up_to_lines(span)
        self._count += 1
        return Slot(f"buffer {self._count}", None, offset, tuple(strides), size)


def _round_up_to_lines(size: int) -> int:
    return (size + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
