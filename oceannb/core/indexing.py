"""New views of the same memory: indexing, permuting, reshaping and broadcasting."""

import math
from typing import Any

from .arguments import as_integer
from .dtypes import real_part
from .layouts import Axis, dense_strides, merge_axes
from .shapes import Block, Shape, as_axis, as_integers
from .view import View

_BASIC_TYPES = (int, slice, type(None), type(...))


def is_basic(key: Any) -> bool:
    """Return whether an index is basic: it has no index array or mask, and so selects a view."""
    if isinstance(key, tuple):
        return not any(type(item) not in _BASIC_TYPES and _is_advanced(item) for item in key)
    return type(key) in _BASIC_TYPES or not _is_advanced(key)


def _is_advanced(item: Any) -> bool:
    """Return whether one item of an index is an index array or a mask."""
    is_mask = str(getattr(item, "dtype", "")).endswith("bool")
    return isinstance(item, list | tuple | range | bool) or is_mask or getattr(item, "ndim", 0) > 0


def index_view(view: View, key: Any) -> View:
    """Return the view that a basic index selects: integers, slices, None and one ellipsis."""
    items = key if isinstance(key, tuple) else (key,)
    ellipses = sum(item is ... for item in items)
    indexed_axes = sum(item is not None and item is not ... for item in items)
    ellipsis_axes = len(view.shape) - indexed_axes
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    if ellipsis_axes < 0:
        raise IndexError(f"too many indices for a tensor of shape {view.shape}")
    shape: list[int] = []
    strides: list[int] = []
    axis = offset = 0
    if not ellipses:
        items = (*items, ...)
    for item in items:
        if item is None:
            shape.append(1)
            strides.append(view.dtype.itemsize)
        elif item is ...:
            shape += view.shape[axis : axis + ellipsis_axes]
            strides += view.strides[axis : axis + ellipsis_axes]
            axis += ellipsis_axes
        elif isinstance(item, slice):
            chosen = range(view.shape[axis])[item]
            shape.append(len(chosen))
            strides.append(view.strides[axis] * (chosen.step if len(chosen) > 1 else 1))
            offset += view.strides[axis] * (chosen.start if chosen else 0)
            axis += 1
        else:
            offset += view.strides[axis] * _checked_index(item, view.shape[axis], f"axis {axis}")
            axis += 1
    return view.restrided(tuple(shape), tuple(strides), offset)


def _checked_index(item: Any, size: int, where: str) -> int:
    """Return an index into `size` items, counted from the start, or raise if out of range."""
    index = as_integer(item, "an index")
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for {where} of size {size}")
    return index % size


def flat_element(view: View, index: Any) -> View:
    """Return the 0-d view of the element at a row-major position."""
    position = _checked_index(index, view.size, "a tensor")
    offset = 0
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        position, coordinate = divmod(position, size)
        offset += coordinate * stride
    return view.restrided((), (), offset)


def permute_view(view: View, order: Shape) -> View:
    ndim = len(view.shape)
    axes = [as_axis(axis, ndim) for axis in order]
    if sorted(axes) != list(range(ndim)):
        raise ValueError(f"{order} is not a permutation of {ndim} axes")
    return view.restrided(
        tuple(view.shape[axis] for axis in axes), tuple(view.strides[axis] for axis in axes)
    )


def squeeze_view(view: View, axes: Any) -> View:
    """Return the view without these axes of size 1, or without all such axes if `axes` is None."""
    ones = [axis for axis, size in enumerate(view.shape) if size == 1]
    if axes is None:
        dropped = ones
    else:
        dropped = [as_axis(axis, len(view.shape)) for axis in as_integers(axes, "axis")]
    if not set(dropped) <= set(ones):
        raise ValueError(f"cannot squeeze axis {axes} of shape {view.shape}: its size is not 1")
    key = tuple(0 if axis in dropped else slice(None) for axis in range(len(view.shape)))
    return index_view(view, key)


def complex_part_view(view: View, imaginary: bool) -> View:
    """Return a view of the real parts, or of the imaginary parts."""
    dtype = real_part(view.dtype)
    offset = dtype.itemsize if imaginary else 0
    part = view.restrided(view.shape, view.strides, offset)
    part.dtype = dtype
    return part


def reshape_view(view: View, shape: Shape) -> View | None:
    """Return the same elements in a shape of the same size, or None if that needs a copy."""
    if math.prod(shape) <= 1 or view.strides == dense_strides(view.shape, view.dtype.itemsize):
        return view.restrided(shape, dense_strides(shape, view.dtype.itemsize))
    # Merge the old axes into evenly strided runs, and cut the new axes from them, innermost first.
    # `left` is the factor of the current run's size that no new axis has taken yet.
    axes = zip(view.shape[::-1], view.strides[::-1], strict=True)
    runs = iter(merge_axes(Axis(size, (stride,)) for size, stride in axes))
    left, (stride,) = next(runs)
    strides = []
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, (stride,) = next(runs)
        if left % size:
            return None
        strides.append(stride)
        left //= size
        stride *= size
    return view.restrided(shape, tuple(reversed(strides)))


def broadcast_to_block(source: View, shape: Shape, block: Block | None) -> View:
    """Return the part of `source` that a target of `shape` reads, broadcast to that shape.

    `block` says where the target lies in a global shape, if it does. Each axis of the source must
    have size 1, the block's size, or the global size, of which only the part under the block is
    read. Extra leading axes are allowed if their size is 1.
    """
    sizes = source.shape
    if sizes == shape and not block:
        return source
    global_shape, offset = block or (shape, (0,) * len(shape))
    extra = max(len(sizes) - len(shape), 0)
    axes = [(1, 0)] * (len(shape) - len(sizes))
    axes += zip(sizes[extra:], source.strides[extra:], strict=True)
    fits = sizes[:extra] == (1,) * extra
    strides = []
    start = 0
    for (size, stride), block_size, global_size, first in zip(
        axes, shape, global_shape, offset, strict=True
    ):
        fits = fits and size in (1, block_size, global_size)
        step = 0 if size == 1 else stride
        strides.append(step)
        if size == global_size:
            start += first * step
    if not fits:
        where = f"{global_shape}, or to its block of {shape}" if block else shape
        raise ValueError(f"shape {sizes} does not broadcast to {where}")
    return source.restrided(shape, tuple(strides), start)


def unbroadcast(view: View) -> View:
    """Return the view with size 1 along each broadcast axis, whose stride is 0."""
    axes = zip(view.shape, view.strides, strict=True)
    shape = tuple(size if stride else min(size, 1) for size, stride in axes)
    return view.restrided(shape, view.strides)
