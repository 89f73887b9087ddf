"""What a plan is made of. Axes are numbered as in the nest, from the target's innermost."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...core.shapes import Shape
from .kernels import StepKernel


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


def elements_of(tile: Tile) -> int:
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
    nanoseconds: float | None  # a guess at one thread's time, if there can be one
    in_order: bool  # whether the tiles must be done one after another

    @property
    def tiles(self) -> int:
        return math.prod(cut.tiles for cut in self.tile)

    def __str__(self) -> str:
        def shape(sizes: Sequence[int]) -> str:
            return " x ".join(map(str, reversed(sizes)))

        whole, extents = (shape([cut[field] for cut in self.tile]) for field in (0, 1))
        lines = [f"{whole} in {self.tiles} tiles of {extents}{', joined' * self.joins_tiles}"]
        for step in self.steps:
            read = ", ".join(slot.name for slot in step.slots[1:] if any(slot.strides))
            loops = shape([loop.most(self.tile) for loop in step.loops])
            lines.append(
                f"  {step.slots[0].name} <- {read or 'scalars'}: {step.kernel}, "
                f"over {loops}{', once' * step.once}"
            )
        return "\n".join(lines)


class Plan(NamedTuple):
    """Walks that are done one after another. Together they cover the target."""

    walks: tuple[Walk, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.walks))
