"""The copy engine: broadcast, check, plan, run."""

import functools
from collections.abc import Iterator

from ..backends import CopyRun, backend_for, cuda
from ..core import dtypes, forks
from ..core.axes import Axis, Nest, plan_nest
from ..core.devices import CPU, Device
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.indexing import broadcast_strides, index_view, permute_view
from ..core.layouts import ROW_MAJOR, Layout, has_layout
from ..core.overlap import check_destination, share_bytes
from ..core.shapes import Shape
from ..core.view import View
from . import pending
from .memory import allocate

_STAGED_BYTES = 4 << 20


def check_writable(view: View) -> None:
    if not view.writable:
        raise ValueError("the target is read-only")


def check_cast(target: DType, source: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        raise TypeError(f"cannot copy {source} to {target}: that would drop the imaginary part")


def copy_view(dst: View, src: View, weights: View | None = None) -> None:
    """Copy as if `src` were read first.

    `weights` multiply along the last axis. They are contiguous, real, of the destination's
    precision and on its device, as is `src` then.
    """
    check_writable(dst)
    strides = _checked_strides(dst.shape, dst.strides, dst.dtype, src.shape, src.strides, src.dtype)
    pending.begin_read(src)
    if share_bytes(dst, src):
        src = converted(src)
        strides = broadcast_strides(src.shape, src.strides, dst.shape)
    pending.begin_write(dst)
    copy_unordered(dst, src.restrided(dst.shape, strides), weights)


@functools.lru_cache(maxsize=1024)
def _checked_strides(
    shape: Shape, strides: Shape, target: DType, src_shape: Shape, src_strides: Shape, source: DType
) -> Shape:
    check_destination(View(64, shape, strides, target, None))
    check_cast(target, source)
    return broadcast_strides(src_shape, src_strides, shape)


@entry
def converted(
    src: View, dtype: DType | None = None, layout: Layout = ROW_MAJOR, device: Device | None = None
) -> View:
    """A copy in new memory."""
    dtype = dtypes.native(src.dtype) if dtype is None else dtype
    check_cast(dtype, src.dtype)
    dst = allocate(src.shape, dtype, layout, device or src.device)
    pending.begin_read(src)
    copy_unordered(dst, src)
    return dst


def copy_unordered(dst: View, src: View, weights: View | None = None) -> None:
    """Copy checked views of one shape, without regard to pending fills."""
    if 0 in dst.shape:
        return
    if dst.device != src.device:
        return _transfer(dst, src)
    weighted = weights is not None
    run = _prepare(dst.device, dst.shape, dst.strides, dst.dtype, src.strides, src.dtype, weighted)
    run(dst, src, weights)


@functools.lru_cache(maxsize=1024)
def _prepare(
    device: Device,
    shape: Shape,
    dst_strides: Shape,
    target: DType,
    src_strides: Shape,
    source: DType,
    weighted: bool,
) -> CopyRun:
    if weighted:
        outer = plan_nest(shape[:-1], dst_strides[:-1], src_strides[:-1], 0)
        nest: Nest = outer._replace(
            axes=(Axis(shape[-1], dst_strides[-1], src_strides[-1]), *outer.axes)
        )
    else:
        nest = plan_nest(shape, dst_strides, src_strides, target.itemsize)
        if target == source and (device is CPU or target.kind != "c"):
            target = source = dtypes.RAW[target.itemsize]
    with forks.compiling:
        return backend_for(device).prepare_copy(target, source, nest, weighted)


def _is_packed(view: View) -> bool:
    return has_layout(view.shape, view.strides, view.dtype.itemsize, ROW_MAJOR)


def _transfer(dst: View, src: View) -> None:
    """Between devices only packed bytes move, so anything else is staged in pieces."""
    order = tuple(sorted(range(len(dst.shape)), key=lambda axis: -abs(dst.strides[axis])))
    dst, src = permute_view(dst, order), permute_view(src, order)
    if (
        _is_packed(dst)
        and _is_packed(src)
        and dst.dtype == src.dtype
        and CPU in (dst.device, src.device)
    ):
        return cuda.runtime().move_bytes(dst, src)
    for to, piece in _pieces(dst, src):
        # Casts happen on the CPU: only there can a source be byte-swapped.
        if piece.device is not CPU:
            piece = _packed(piece, piece.dtype, CPU)
        if to.device is not CPU:
            piece = _packed(piece, to.dtype, to.device)
        copy_unordered(to, piece)


def _packed(src: View, dtype: DType, device: Device) -> View:
    """Pack and cast where `src` is, then move to `device`."""
    if not _is_packed(src) or src.dtype != dtype:
        near = allocate(src.shape, dtype, device=src.device)
        copy_unordered(near, src)
        src = near
    far = allocate(src.shape, dtype, device=device)
    cuda.runtime().move_bytes(far, src)
    return far


def _pieces(dst: View, src: View) -> Iterator[tuple[View, View]]:
    if dst.size * max(dst.dtype.itemsize, src.dtype.itemsize) <= _STAGED_BYTES:
        yield dst, src
        return
    rows = dst.shape[0]
    for half in [0] if rows == 1 else [slice(rows // 2), slice(rows // 2, None)]:
        yield from _pieces(index_view(dst, half), index_view(src, half))
