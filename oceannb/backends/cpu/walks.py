"""What a plan is made of. Axes are numbered as in the nest, from the target's innermost."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...core.shapes import Shape
from ..words import CACHE_LINE
from .step_kinds import StepKernel


class Cut(NamedTuple):
    """How an axis is divided among tiles. The last takes what is left, which may be more."""

    size: int
    extent: int
    tiles: int

    @property
    def last(self) -> int:
        return self.size - (self.tiles - 1) * self.extent

    @property
    def least(self) -> int:
        return min(self.extent, self.last)

    @property
    def most(self) -> int:
        return max(self.extent, self.last)


Tile = tuple[Cut, ...]

ENDLESS = Cut(2**62, 1, 2**62)
"""Of a flat map. Each element is a tile, and a call walks as many as it has, joined."""


def nest_volume(tile: Tile) -> int:
    """Of the whole nest that it cuts."""
    return math.prod(cut.size for cut in tile)


class Slot(NamedTuple):
    """Something that a step reads or writes: an array, a buffer, or the positions."""

    name: str
    word: int | None  # the call's word that it counts from; None is the walker's buffer
    offset: int
    strides: Shape
    size: int
    period: int = 0  # of a buffer that is one row, and repeats after this many elements


class Loop(NamedTuple):
    factor: int
    cut: int | None  # an axis whose extent, in the tile at hand, multiplies the factor
    strides: Shape  # one for each of the step's slots

    def least(self, tile: Tile) -> int:
        return self.factor * (1 if self.cut is None else tile[self.cut].least)

    def most(self, tile: Tile) -> int:
        return self.factor * (1 if self.cut is None else tile[self.cut].most)


class Step(NamedTuple):
    """One pass over a tile. The kernel does the first two loops, and writes the first slot."""

    kernel: StepKernel
    table: Sequence[int]
    slots: Sequence[Slot]
    loops: Sequence[Loop]
    backward: frozenset[int]  # cut axes that it walks from their end
    reordered: bool  # whether its loops leave the order in which tiles could be joined
    once: bool = False  # whether it gives the same for every tile


class Walk(NamedTuple):
    tile: Tile
    cut_order: list[int]  # the axes that are cut, from the one that changes fastest
    steps: Sequence[Step]
    joins_tiles: bool
    buffer_bytes: int
    tile_cost: float | None  # a guess at one thread's nanoseconds, if there can be one
    in_order: bool  # whether the tiles must be done one after another

    @property
    def tiles(self) -> int:
        return math.prod(cut.tiles for cut in self.tile)

    def __str__(self) -> str:
        def shape(sizes: Sequence[int]) -> str:
            return " x ".join(map(str, reversed(sizes)))

        whole, extents = (shape([cut[field] for cut in self.tile]) for field in (0, 1))
        lines = [f"{whole} in {self.tiles} tiles of {extents}{', joined' * self.joins_tiles}"]
        lines = ["flat"] if self.tile == (ENDLESS,) else lines
        for step in self.steps:
            read = ", ".join(slot.name for slot in step.slots[1:] if any(slot.strides))
            loops = shape([loop.most(self.tile) for loop in step.loops])
            lines.append(
                f"  {step.slots[0].name} <- {read or 'scalars'}: {step.kernel}, "
                f"over {loops}{', once' * step.once}"
            )
        return "\n".join(lines)


class CpuPlan(NamedTuple):
    """Walks that are done one after another. Together they cover the target."""

    walks: tuple[Walk, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.walks))


def moving_axes(slot: Slot) -> tuple[int, ...]:
    """The axes along which a slot moves, from the smallest stride."""
    moving = [axis for axis, stride in enumerate(slot.strides) if stride]
    return tuple(sorted(moving, key=lambda axis: abs(slot.strides[axis])))


def loops_over(tile: Tile, slots: Sequence[Slot], lead: Slot, axes: Sequence[int]) -> list[Loop]:
    """Along these axes, in the direction in which `lead` rises, merged where all slots allow."""
    loops: list[Loop] = []
    for axis in axes:
        sign = -1 if lead.strides[axis] < 0 else 1
        strides = tuple([sign * slot.strides[axis] for slot in slots])
        factor, cut = (1, axis) if tile[axis].tiles > 1 else (tile[axis].size, None)
        last = loops[-1] if loops and loops[-1].cut is None else None
        if last and strides == tuple([stride * last.factor for stride in last.strides]):
            loops[-1] = Loop(last.factor * factor, cut, last.strides)
        else:
            loops.append(Loop(factor, cut, strides))
    return loops


def moved_to_start(
    tile: Tile, slots: Sequence[Slot], lead: Slot
) -> tuple[list[Slot], frozenset[int]]:
    """Move the slots to the end of each axis along which `lead` falls.

    Only the walker knows where a cut axis ends, so those are returned for it.
    """
    falling = [axis for axis, stride in enumerate(lead.strides) if stride < 0]
    if not falling:
        return list(slots), frozenset()
    whole = [axis for axis in falling if tile[axis].tiles == 1]
    moves = [sum((tile[k].size - 1) * slot.strides[k] for k in whole) for slot in slots]
    moved = [s._replace(offset=s.offset + move) for s, move in zip(slots, moves, strict=True)]
    return moved, frozenset(falling).difference(whole)


class Buffers:
    def __init__(self, tile: Tile) -> None:
        self._tile, self._count = tile, 0
        self.bytes = 0

    def allocate(
        self, size: int, axes: Sequence[int], signs: Sequence[int], padded: int | None = None
    ) -> Slot:
        """Dense along `axes`, each in the direction of its sign. Axis `padded` starts a line."""
        strides, offset, length = [0] * len(self._tile), self.bytes, size
        for axis in axes:
            if axis == padded:
                length = _whole_lines(length) | CACHE_LINE  # an odd number uses all cache sets
            strides[axis] = -length if signs[axis] < 0 else length
            offset += (self._tile[axis].most - 1) * length * (signs[axis] < 0)
            length *= self._tile[axis].most
        self.bytes, self._count = self.bytes + _whole_lines(length), self._count + 1
        return Slot(f"buffer {self._count}", None, offset, tuple(strides), size)


def _whole_lines(size: int) -> int:
    return -(-size // CACHE_LINE) * CACHE_LINE
