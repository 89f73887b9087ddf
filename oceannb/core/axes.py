"""The loop nest of a fill or a copy, with its axes sorted and merged."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from .shapes import Shape


class Axis(NamedTuple):
    """One loop. `src` is in bytes for a copy, and in global positions for a fill."""

    size: int
    dst: int
    src: int


Axes = tuple[Axis, ...]


class Nest(NamedTuple):
    """Loops, innermost first, and where their first element lies from the views' own."""

    axes: Axes
    dst_offset: int
    src_offset: int


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def merge_axes(inner_first: Iterable[tuple[int, int, int]]) -> Axes:
    """Drop axes of size 1, and join each axis that continues the one before on both sides."""
    merged: list[Axis] = []
    for size, dst, src in inner_first:
        if size == 1:
            continue
        last = merged[-1] if merged else None
        if last and dst == last.dst * last.size and src == last.src * last.size:
            merged[-1] = Axis(last.size * size, last.dst, last.src)
        else:
            merged.append(Axis(size, dst, src))
    return tuple(merged)


@functools.lru_cache(maxsize=1024)
def plan_nest(shape: Shape, dst_strides: Shape, src_strides: Shape, itemsize: int) -> Nest:
    """Loops that walk a destination with items of `itemsize` upward through memory."""
    axes = []
    dst_offset = src_offset = 0
    for size, dst, src in zip(shape, dst_strides, src_strides, strict=True):
        if dst < 0:
            dst_offset += (size - 1) * dst
            src_offset += (size - 1) * src
            dst, src = -dst, -src
        axes.append(Axis(size, dst, src))
    merged = merge_axes(sorted(axes, key=lambda axis: axis.dst))
    return Nest(merged or (Axis(1, itemsize, 0),), dst_offset, src_offset)


class Transposition(NamedTuple):
    """A nest as a batch of matrices. Each side is one or more axes, flattened."""

    written: Axes  # evenly spaced in the destination
    read: Axes  # evenly spaced in the source
    batch: Axes


def plan_transposition(axes: Axes, wanted_run: int) -> Transposition | None:
    """Group the axes that are innermost on each side, or None if one axis is so on both.

    The shorter side grows first, until both have `wanted_run` items or cannot grow.
    """
    rest = list(axes[1:])
    nearest = min((axis for axis in rest if axis.src), key=lambda a: abs(a.src), default=None)
    if nearest is None or abs(nearest.src) >= abs(axes[0].src):
        return None
    rest.remove(nearest)
    written, read = [axes[0]], [nearest]
    while True:
        next_dst, next_src = volume(written) * axes[0].dst, volume(read) * nearest.src
        choices = [(written, axis) for axis in rest if axis.dst == next_dst]
        choices += [(read, axis) for axis in rest if axis.src == next_src]
        side, axis = min(choices, key=lambda choice: volume(choice[0]), default=(None, nearest))
        if side is None or volume(side) >= wanted_run:
            return Transposition(tuple(written), tuple(read), tuple(rest))
        side.append(axis)
        rest.remove(axis)
