"""Copies between devices."""

from collections.abc import Callable, Iterator

from ..backends import cuda
from ..core import dtypes
from ..core.dtypes import DType
from ..core.indexing import broadcast_to_block, index_view, permute_view, unbroadcast
from ..core.layouts import ROW_MAJOR, has_layout
from ..core.overlap import check_aligned, check_target
from ..core.view import CPU, View
from . import pending
from .allocation import allocate

_STAGED_BYTES = 4 << 20  # the most of a source that is staged at a time

Copy = Callable[[View, View], None]


def transfer(dst: View, src: View, copy: Copy) -> None:
    """Broadcast and cast `src` into `dst` on another device. `copy` copies within one device.

    Only packed bytes move between devices: no repeats, and in the narrower of the dtypes.
    They go in the order that the host has them, since a card reorders them faster.
    """
    check_target(dst)
    check_aligned(dst)
    dtypes.check_cast(dst.dtype, src.dtype)
    src = broadcast_to_block(src, dst.shape, None)
    pending.begin_read(src)
    pending.begin_write(dst)
    if 0 in dst.shape:
        return
    host = src if src.device is CPU else dst
    order = tuple(sorted(range(len(dst.shape)), key=lambda axis: -abs(host.strides[axis])))
    dst = permute_view(dst.already_announced(), order)
    src = permute_view(src.already_announced(), order)
    dtype = dst.dtype if dst.dtype.itemsize < src.dtype.itemsize else dtypes.native(src.dtype)
    if _is_packed(dst, dtype) and _is_packed(src, dtype) and CPU in (dst.device, src.device):
        return cuda.runtime().move_bytes(dst, src)
    for dst_piece, src_piece in _pieces(dst, src):
        staged = _packed(unbroadcast(src_piece), dtype, copy)
        for device in (CPU, dst_piece.device):  # from card to card, it passes through the host
            if staged.device != device:
                previous = staged
                staged = allocate(previous.shape, dtype, device=device)
                cuda.runtime().move_bytes(staged, previous)
        copy(dst_piece, staged)


def _is_packed(view: View, dtype: DType) -> bool:
    return view.dtype == dtype and has_layout(view.shape, view.strides, dtype.itemsize, ROW_MAJOR)


def _packed(view: View, dtype: DType, copy: Copy) -> View:
    """Return the view if it is dense, row-major and of this dtype, or else a copy that is."""
    if _is_packed(view, dtype):
        return view
    packed = allocate(view.shape, dtype, device=view.device)
    copy(packed, view)
    return packed


def _pieces(dst: View, src: View) -> Iterator[tuple[View, View]]:
    """Halve both views alike, until each piece of the source is small enough to stage."""
    distinct = unbroadcast(src)
    if distinct.nbytes <= _STAGED_BYTES:
        yield dst, src
        return
    axis = next(axis for axis, size in enumerate(distinct.shape) if size > 1)
    middle = distinct.shape[axis] // 2
    for half in (slice(middle), slice(middle, None)):
        key = (*[slice(None)] * axis, half)
        yield from _pieces(index_view(dst, key), index_view(src, key))
