"""Tests of whether views overlap themselves or each other, and the checks on a call's views."""

import functools
import math

import numpy as np

from .dtypes import DType
from .shapes import Shape
from .view import CPU, View

# Exact overlap is NP-hard. Past this much work, views are taken to overlap.
_MAX_WORK = 100_000
_FAR = 1 << 56  # an address from which no negative stride reaches below zero


def share_bytes(first: View, second: View) -> bool:
    """Return whether two views have a byte in common, or are too intricate to tell."""
    low, high = first.span()
    other_low, other_high = second.span()
    if low >= other_high or other_low >= high or first.device != second.device:
        return False
    distance = second.address - first.address
    one = View(_FAR, first.shape, first.strides, first.dtype, None)
    other = View(_FAR + distance, second.shape, second.strides, second.dtype, None)
    return np.may_share_memory(one.as_ndarray(), other.as_ndarray(), _MAX_WORK)  # type: ignore[arg-type]


def shift_between(target: View, source: View) -> int | None:
    """Return the direction in which a source is shifted from its target, of the same shape.

    It is 0 if they coincide, 1 if the source lies higher in memory, and -1 if lower. It is None
    unless the source is just the target at another address, and an ordered pass can read each
    element before overwriting it. Only the CPU makes such a pass.
    """
    distance = source.address - target.address
    axes = zip(target.shape, target.strides, source.strides, strict=True)
    if any(size > 1 and stride != other for size, stride, other in axes):
        return None
    if source.dtype.itemsize != target.dtype.itemsize:
        return None
    if distance == 0:
        return 0
    if target.device is not CPU:
        return None
    if not _axes_are_separate(target.shape, target.strides, target.dtype):
        return None
    return 1 if distance > 0 else -1


def overlaps_itself(view: View) -> bool:
    """Return whether two elements of a view share a byte, as those of a broadcast array do."""
    if 0 in view.shape or _axes_are_separate(view.shape, view.strides, view.dtype):
        return False
    # Flipping an axis moves no element, and this keeps NumPy's addresses from wrapping around.
    view = View(64, view.shape, tuple(map(abs, view.strides)), view.dtype, None)
    # Along each axis, compare the first slice with all the others.
    for axis, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        rest = view.shape[axis + 1 :]
        strides = view.strides[axis:]
        first = view.restrided((1, *rest), strides)
        others = view.restrided((size - 1, *rest), strides, stride)
        if share_bytes(first, others):
            return True
    return False


@functools.lru_cache(maxsize=1024)  # each `out=` is checked, at every call
def _axes_are_separate(shape: Shape, strides: Shape, dtype: DType) -> bool:
    """Return whether each axis steps past all the bytes that the axes of smaller stride cover.

    If so, no elements overlap. If not, they may still be interleaved without overlapping.
    """
    reach = dtype.itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < reach:
            return False
        reach += stride * (size - 1)
    return True


def check_target(view: View) -> None:
    """Raise unless the view is writable, in native byte order, and free of overlap."""
    if not view.writable:
        raise ValueError("the target is read-only")
    if not view.dtype.isnative:
        raise TypeError(f"the target is byte-swapped (dtype {view.dtype.str})")
    if overlaps_itself(view):
        raise ValueError(
            f"the target overlaps itself, as a broadcast array does "
            f"(shape {view.shape}, byte strides {view.strides})"
        )


def check_aligned(view: View) -> None:
    """Raise if a GPU view is not aligned to its elements, or to their parts if complex."""
    if view.device is not CPU:
        size = view.dtype.itemsize // (2 if view.dtype.kind == "c" else 1)
        if math.gcd(view.address, *view.strides) % size:
            raise ValueError(f"a GPU array's address and strides must be multiples of {size} bytes")
