"""The loop nest of a map, with its axes sorted and merged."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .shapes import Shape


class Axis(NamedTuple):
    """One loop, and a stride for each thing that steps along it. The target's comes first."""

    size: int
    strides: Shape


class Nest(NamedTuple):
    """Loops, innermost first, and how far from each thing's own start the first element lies."""

    axes: tuple[Axis, ...]
    offsets: Shape


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def merge_axes(inner_first: Iterable[Axis]) -> tuple[Axis, ...]:
    """Drop axes of size 1, and join each axis that continues the one before in all its strides."""
    merged: list[Axis] = []
    for axis in inner_first:
        if axis.size == 1:
            continue
        last = merged[-1] if merged else None
        if last and axis.strides == tuple([stride * last.size for stride in last.strides]):
            merged[-1] = Axis(last.size * axis.size, last.strides)
        else:
            merged.append(axis)
    return tuple(merged)


def nest_of(shape: Shape, strides: Sequence[Shape], lone: Shape) -> Nest:
    """Loops that walk the target upward through memory. A single element gets `lone` strides."""
    axes, offsets = [], [0] * len(strides)
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if steps[0] < 0:
            offsets = [at + (size - 1) * step for at, step in zip(offsets, steps, strict=True)]
            steps = tuple([-step for step in steps])
        axes.append(Axis(size, steps))
    axes.sort(key=lambda axis: axis.strides[0])
    return Nest(merge_axes(axes) or (Axis(1, lone),), tuple(offsets))
