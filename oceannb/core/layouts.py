"""The order of axes: in memory, where it sets strides but never the shape, and in a loop nest."""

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
    wanted = dense_strides(shape, itemsize, layout)
    return 0 in shape or all(
        size == 1 or stride == dense
        for size, stride, dense in zip(shape, strides, wanted, strict=True)
    )


@functools.lru_cache(maxsize=1024)
def layout_of(shape: Shape, strides: Shape, itemsize: int) -> Layout | None:
    """The layout that these strides have. Where several fit, an exact match comes first."""
    fitting = [layout for layout in Layout if has_layout(shape, strides, itemsize, layout)]
    exact = [layout for layout in fitting if dense_strides(shape, itemsize, layout) == strides]
    return next(iter(exact + fitting), None)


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


def nest_of(shape: Shape, strides: Sequence[Shape], single_strides: Shape) -> Nest:
    """Loops that walk the target upward through memory. A single element gets `single_strides`."""
    axes = []
    offsets = [0] * len(strides)
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if steps[0] < 0:
            offsets = [at + (size - 1) * step for at, step in zip(offsets, steps, strict=True)]
            steps = tuple([-step for step in steps])
        axes.append(Axis(size, steps))
    axes.sort(key=lambda axis: axis.strides[0])
    return Nest(merge_axes(axes) or (Axis(1, single_strides),), tuple(offsets))
