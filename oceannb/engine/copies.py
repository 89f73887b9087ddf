"""Plain copies: broadcast, cast, and cross between devices."""

import functools
from collections.abc import Iterator

from ..backends import Planned, Run, cuda
from ..core import dtypes
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.indexing import index_view, permute_view, stretched, unstretched
from ..core.layouts import ROW_MAJOR, Layout, has_layout
from ..core.overlap import (
    check_aligned,
    check_destination,
    check_writable,
    share_bytes,
    shift_between,
)
from ..core.shapes import Shape
from ..core.view import CPU, Device, View
from ..formulas.formula import COPY, OperandType
from . import pending
from .allocation import allocate
from .plans import planned

_STAGED_BYTES = 4 << 20


def copy_view(dst: View, src: View) -> Run | None:
    """Copy as if `src` were read first. Within one device, this gives what it ran last."""
    check_writable(dst)
    geometry = dst.shape, dst.strides, dst.dtype, src.shape, src.strides, src.dtype
    strides, nearest, farthest = _checked_geometry(*geometry)
    pending.begin_read(src)
    shift = None
    if nearest < src.address - dst.address < farthest and share_bytes(dst, src):
        shift = shift_between(dst, src)
        if shift is None:
            return copy_view(dst, converted(src))
    pending.begin_write(dst)
    is_alike = src.shape == dst.shape
    return copy_unordered(dst, src if is_alike else src.restrided(dst.shape, strides), shift)


@functools.lru_cache(maxsize=1024)
def _checked_geometry(
    shape: Shape, strides: Shape, target: DType, src_shape: Shape, src_strides: Shape, source: DType
) -> tuple[Shape, int, int]:
    """The source's strides when broadcast, and the distances between which the two may overlap."""
    dst, src = View(0, shape, strides, target, None), View(0, src_shape, src_strides, source, None)
    check_destination(dst)
    dtypes.check_cast(target, source)
    (low, high), (src_low, src_high) = dst.span(), src.span()
    return stretched(src_shape, src_strides, shape)[0], low - src_high, high - src_low


@entry
def converted(
    src: View, dtype: DType | None = None, layout: Layout = ROW_MAJOR, device: Device | None = None
) -> View:
    """A copy in new memory."""
    dtype = dtypes.native(src.dtype) if dtype is None else dtype
    dtypes.check_cast(dtype, src.dtype)
    dst = allocate(src.shape, dtype, layout, device or src.device)
    pending.begin_read(src)
    copy_unordered(dst, src)
    return dst


def copy_unordered(dst: View, src: View, shift: int | None = None) -> Run | None:
    """Copy checked views of one shape, without regard to pending fills."""
    if dst.device == src.device:
        plan = _planned_copy(
            dst.device, dst.shape, dst.strides, dst.dtype, src.strides, src.dtype, shift
        )
        run = plan(dst, 0, (src.address,), (src,))
        run(dst, 0, 0)
        return run
    if 0 not in dst.shape:
        _transfer(dst, src)
    return None


@functools.lru_cache(maxsize=1024)
def _planned_copy(
    device: Device,
    shape: Shape,
    dst_strides: Shape,
    target: DType,
    src_strides: Shape,
    source: DType,
    shift: int | None,
) -> Planned:
    strides = dst_strides, (0,) * len(shape), src_strides
    return planned(device, COPY, (OperandType(source),), target, shape, strides, None, shift)


def _transfer(dst: View, src: View) -> None:
    """Only packed bytes move between devices: no repeats, and in the narrower of the dtypes.

    They go in the order that the host has them, since a card reorders them faster.
    """
    host = src if src.device is CPU else dst
    order = tuple(sorted(range(len(dst.shape)), key=lambda axis: -abs(host.strides[axis])))
    dst, src = permute_view(dst, order), permute_view(src, order)
    check_aligned(dst)
    dtype = dst.dtype if dst.dtype.itemsize < src.dtype.itemsize else dtypes.native(src.dtype)
    if _is_packed(dst, dtype) and _is_packed(src, dtype) and CPU in (dst.device, src.device):
        return cuda.runtime().move_bytes(dst, src)
    for to, piece in _pieces(dst, src):
        moved = _packed(unstretched(piece), dtype)
        for device in (CPU, to.device):  # from card to card, it passes through the host
            if moved.device != device:
                moved, near = allocate(moved.shape, dtype, device=device), moved
                cuda.runtime().move_bytes(moved, near)
        strides, _ = stretched(moved.shape, moved.strides, to.shape)
        copy_unordered(to, moved.restrided(to.shape, strides))


def _is_packed(view: View, dtype: DType) -> bool:
    return view.dtype == dtype and has_layout(view.shape, view.strides, dtype.itemsize, ROW_MAJOR)


def _packed(view: View, dtype: DType) -> View:
    if _is_packed(view, dtype):
        return view
    packed = allocate(view.shape, dtype, device=view.device)
    copy_unordered(packed, view)
    return packed


def _pieces(dst: View, src: View) -> Iterator[tuple[View, View]]:
    own = unstretched(src)
    if own.nbytes <= _STAGED_BYTES:
        yield dst, src
        return
    axis = next(axis for axis, size in enumerate(own.shape) if size > 1)
    middle = own.shape[axis] // 2
    for half in (slice(middle), slice(middle, None)):
        key = (*[slice(None)] * axis, half)
        yield from _pieces(index_view(dst, key), index_view(src, key))
