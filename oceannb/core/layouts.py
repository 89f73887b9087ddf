"""The order of axes in memory, which sets the strides but never the shape, and in a loop nest."""

import enum
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .shapes import Shape


class Layout(enum.Enum):
    """The order of a tensor's axes in memory."""

    TZYX = "TZYX"
    """Row-major, the default."""
    XYZT = "XYZT"
    """Column-major."""
    TYXZ = "TYXZ"
    """Channels last: the third axis from the end is innermost."""

    # Enum's own hash runs in Python, and layouts key the caches on the small-call path.
    __hash__ = object.__hash__


ROW_MAJOR = Layout.TZYX


def as_layout(spec: Any, default: Layout = ROW_MAJOR) -> Layout:
    """Return the `Layout` that `spec` names. None is `default`, and "strided" is row-major."""
    if spec is None:
        return default
    if isinstance(spec, Layout):
        return spec
    name = str(spec)
    if name in ("strided", "torch.strided"):
        return ROW_MAJOR
    if name.upper() in Layout.__members__:
        return Layout[name.upper()]
    error = ValueError if isinstance(spec, str) or name.startswith("torch.") else TypeError
    raise error(f"unsupported layout {spec!r}; use Layout.TZYX, XYZT, TYXZ or 'strided'")


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: Shape, itemsize: int, layout: Layout = ROW_MAJOR) -> Shape:
    """Return the strides of an array that has this layout and no gaps.

    They are in bytes, or in elements if `itemsize` is 1. The cache serves small calls.
    """
    inner_first = list(range(len(shape)))
    if layout is not Layout.XYZT:
        inner_first.reverse()
    if layout is Layout.TYXZ and len(shape) >= 3:
        inner_first.insert(0, inner_first.pop(2))
    strides = [0] * len(shape)
    step = itemsize
    for axis in inner_first:
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def has_layout(shape: Shape, strides: Shape, itemsize: int, layout: Layout) -> bool:
    """Return whether these strides are dense in this layout. Axes of size 1 are ignored."""
    wanted = dense_strides(shape, itemsize, layout)
    return 0 in shape or all(
        size == 1 or stride == dense
        for size, stride, dense in zip(shape, strides, wanted, strict=True)
    )


@functools.lru_cache(maxsize=1024)
def layout_of(shape: Shape, strides: Shape, itemsize: int) -> Layout | None:
    """Return the layout of these strides, or None. If several fit, an exact match wins."""
    fitting = [layout for layout in Layout if has_layout(shape, strides, itemsize, layout)]
    exact = [layout for layout in fitting if dense_strides(shape, itemsize, layout) == strides]
    return next(iter(exact + fitting), None)


class Axis(NamedTuple):
    """One loop of a nest, with a stride for each slot. The target's stride comes first."""

    size: int
    strides: Shape


class Nest(NamedTuple):
    """The loops of a map, innermost first.

    `offsets` says, for each slot, how far the first element that the loops visit lies from the
    slot's own start.
    """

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


def nest_of(shape: Shape, strides: Sequence[Shape], single_strides: Shape) -> Nest:
    """Return the sorted and merged loops that walk the target upward through memory.

    `strides` has the strides of each slot, the target's first. If there is only one element, the
    nest has one loop of size 1, with `single_strides`.
    """
    axes = []
    offsets = [0] * len(strides)
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if steps[0] < 0:  # walk this axis from its other end
            offsets = [at + (size - 1) * step for at, step in zip(offsets, steps, strict=True)]
            steps = tuple([-step for step in steps])
        axes.append(Axis(size, steps))
    axes.sort(key=lambda axis: axis.strides[0])
    return Nest(merge_axes(axes) or (Axis(1, single_strides),), tuple(offsets))
