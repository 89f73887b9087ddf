"""Picks the kernels for a copy."""

import numpy as np

from ...core import dtypes
from ...core.axes import Axes, Nest, volume
from ...core.dtypes import DType
from ...core.view import View
from .. import CopyRun
from . import walkers
from .jobs import LEAST_ROW, NANOSECONDS_PER_BYTE, STREAMING_BYTES, Tables, Walk, rows_job
from .rows import Spacing, row_kernel, spacing_of
from .runtime.schedule import scheduled
from .tiles import walk_tiles
from .tiling import plan_tiles

# Shorter rows of a copy are moved as the items of a transposition.
_LEAST_COPIED_ROW_BYTES = 2048
# Matrices of up to this many elements are copied from a list of offsets, of this length.
_MOST_UNTILED, _PATTERN = 256, 1024
_PREFETCHED_BYTES = 1024  # of a coming row, which the hardware cannot foresee


def prepare_copy(target: DType, source: DType, nest: Nest, weighted: bool) -> CopyRun:
    tables = Tables()
    kernel, job, units, _ = _walk_copy(tables, target, source, nest.axes, weighted)
    cost = volume(nest.axes) * max(target.itemsize, source.itemsize) * NANOSECONDS_PER_BYTE
    run = scheduled(kernel, units, cost * (1 if len(nest.axes) == 1 else 2))
    _, dst_offset, src_offset = nest

    def copy(dst: View, src: View, weights: View | None, keep_alive: Tables = tables) -> None:
        table = weights.address if weights else 0
        run(job, dst.address + dst_offset, src.address + src_offset, table, 0, units)

    return copy


def _walk_copy(tables: Tables, target: DType, source: DType, axes: Axes, weighted: bool) -> Walk:
    inner, total = axes[0], volume(axes)
    streaming = total * target.itemsize >= STREAMING_BYTES
    spacing = spacing_of(target, source, inner.dst, inner.src)
    rows_touch = len(axes) > 1 and axes[1].dst == inner.size * inner.dst
    if len(axes) > 1 and not weighted:
        tiled = None
        if spacing is not Spacing.CONTIGUOUS:
            tiled = plan_tiles(tables, axes, target, source, streaming)
        elif rows_touch and inner.size * source.itemsize < _LEAST_COPIED_ROW_BYTES:
            tiled = plan_tiles(tables, axes[1:], target, source, streaming, inner.size)
        if tiled:
            tiny = tiled[0].rows * tiled[0].columns * tiled[0].item_elements <= _MOST_UNTILED
        else:
            tiny = inner.size < LEAST_ROW
        if tiny and rows_touch and inner.dst == target.itemsize:
            return _walk_pattern(tables, target, source, axes)
        if tiled:
            return Walk(walk_tiles(), tables.words(tiled[0]), tiled[1])
    row_bytes = inner.size * inner.dst
    # The ends of a row are stored plainly, and in a short one they are most of it.
    streaming &= row_bytes >= 4096 or (rows_touch and row_bytes % 16 == 0)
    job = rows_job(tables, axes, row_kernel(target, source, spacing, streaming, weighted))
    job = job._replace(
        weight_step=dtypes.real_part(target).itemsize if weighted else 0,
        prefetched=min(inner.size * inner.src, _PREFETCHED_BYTES)
        if spacing is Spacing.CONTIGUOUS
        else 0,
    )
    return Walk(walkers.rows(), tables.words(job), total)


def _walk_pattern(tables: Tables, target: DType, source: DType, axes: Axes) -> Walk:
    """List the source offsets of the innermost axes, and of a stretch of the next."""
    pattern, taken = np.zeros(1, np.int64), 0
    for axis in axes:
        if axis.dst != pattern.size * target.itemsize:
            break
        taken, stretch = taken + 1, min(axis.size, _PATTERN // pattern.size)
        pattern = np.add.outer(np.arange(stretch) * axis.src, pattern).ravel()
        advance = stretch * axis.src
        if stretch < axis.size:
            break
    length = volume(axes[:taken])
    job = walkers.PatternJob(
        walkers.offsets().address,
        tables.axes(axes[taken:]),
        length,
        target.itemsize,
        tables.keep(pattern),
        pattern.size,
        advance,
        row_kernel(target, source, Spacing.LISTED).address,
    )
    return Walk(walkers.patterned(), tables.words(job), volume(axes))
