"""Picks the kernels for a fill or a copy."""

from typing import NamedTuple

from ...core import dtypes
from ...core.axes import Axes, Axis, Nest, merge_axes, volume
from ...core.dtypes import DType
from ...core.view import View
from ...formulas.formula import Formula, Program
from .. import CopyRun, FillRun
from . import producers, walkers
from .compiler import Kernel
from .jobs import STREAMING_BYTES, Tables
from .rows import Spacing, row_kernel, spacing_of
from .schedule import scheduled
from .tiles import walk_tiles
from .tiling import plan_tiles

# A shorter row of a fill wastes most of the batch that is made for it.
_LEAST_FILLED_ROW = 16
# Shorter rows of a copy are moved as the items of a transposition.
_LEAST_COPIED_ROW_BYTES = 512
_NANOSECONDS_PER_BYTE = 0.04


class _Walk(NamedTuple):
    kernel: Kernel
    job: int
    units: int
    dst_offset: int = 0


def _element_cost(formula: Formula, dtype: DType) -> float:
    """Rough nanoseconds. A user's function may be very slow, so guess high."""
    if formula.constant:
        return dtype.itemsize * _NANOSECONDS_PER_BYTE
    return 10 if formula.foreign else 2.5 / formula.per_block if formula.draws else 0.6


def prepare_fill(program: Program, dtype: DType, nest: Nest) -> FillRun:
    tables = Tables()
    kernel, job, units, offset = _walk_fill(tables, program, dtype, nest)
    cost = volume(nest.axes) * _element_cost(program.formula, dtype)
    run, offset = scheduled(kernel, units, cost), nest.dst_offset + offset

    def fill(target: View, seed: int, stream: int, keep_alive: Tables = tables) -> None:
        run(job, target.address + offset, seed, stream, 0, units)

    return fill


def _walk_fill(tables: Tables, program: Program, dtype: DType, nest: Nest) -> _Walk:
    formula, size, first = program.formula, dtype.itemsize, nest.src_offset
    inner, total = nest.axes[0], volume(nest.axes)
    streaming = total * size >= STREAMING_BYTES

    def producer() -> Kernel:
        return producers.consecutive(formula, program.parameter_dtypes, dtype)

    if inner.dst == size and (inner.src == 1 or formula.constant or total == 1):
        if len(nest.axes) == 1 and program.mirror and first == 0 and total >= program.mirror:
            raw = dtypes.RAW[size]
            reverse = row_kernel(raw, raw, Spacing.REVERSED).address
            job = tables.producer_job(program, first)
            mirror = walkers.MirrorJob(
                producer().address, job, reverse, size, total, program.mirror
            )
            return _Walk(
                walkers.mirrored(), tables.words(mirror), min(program.mirror // 2 + 1, total)
            )
        if len(nest.axes) == 1:
            return _Walk(producer(), tables.producer_job(program, first, streaming), total)
        if inner.size >= _LEAST_FILLED_ROW:
            job = tables.producer_job(program, first, streaming and inner.size * size >= 2048)
            rows = _rows_job(tables, nest.axes, producer())._replace(producer_job=job)
            return _Walk(walkers.rows(), tables.words(rows), total)

    job = tables.producer_job(program, first)
    raw = dtypes.RAW[size]
    tiled = plan_tiles(tables, nest.axes, raw, raw, streaming, generated=True)
    if tiled and (tiled[0].src_joined or tiled[0].tile_columns >= _LEAST_FILLED_ROW):
        tiles = tiled[0]._replace(producer=producer().address, producer_job=job)
        return _Walk(walk_tiles(), tables.words(tiles), tiled[1])
    return _walk_scattered(tables, program, dtype, nest)


def _walk_scattered(tables: Tables, program: Program, dtype: DType, nest: Nest) -> _Walk:
    """Any nest at all. If its positions have no gaps, it is walked in their order."""
    axes, first, dst_offset = nest.axes, nest.src_offset, 0
    rising = [Axis(n, dst if src >= 0 else -dst, abs(src)) for n, dst, src in axes]
    rising.sort(key=lambda axis: axis.src)
    positions = merge_axes((axis.size, 0, axis.src) for axis in rising)
    consecutive = positions == (Axis(volume(axes), 0, 1),)
    if consecutive:
        first += sum((n - 1) * src for n, _, src in axes if src < 0)
        dst_offset = sum((n - 1) * dst for n, dst, src in axes if src < 0)
        axes = tuple(rising)
    consecutive = consecutive or program.formula.constant
    make = producers.consecutive if consecutive else producers.scattered
    job = walkers.ScatterJob(
        walkers.offsets().address,
        tables.axes(axes),
        make(program.formula, program.parameter_dtypes, dtype).address,
        tables.producer_job(program, first),
        consecutive,
    )
    return _Walk(walkers.scatter(dtype.itemsize), tables.words(job), volume(axes), dst_offset)


def _rows_job(tables: Tables, axes: Axes, kernel: Kernel) -> walkers.RowsJob:
    return walkers.RowsJob(
        walkers.offsets().address, tables.axes(axes[1:]), *axes[0], kernel.address
    )


def prepare_copy(target: DType, source: DType, nest: Nest, weighted: bool) -> CopyRun:
    tables = Tables()
    kernel, job, units, _ = _walk_copy(tables, target, source, nest.axes, weighted)
    cost = volume(nest.axes) * max(target.itemsize, source.itemsize) * _NANOSECONDS_PER_BYTE
    run = scheduled(kernel, units, cost * (1 if len(nest.axes) == 1 else 2))
    _, dst_offset, src_offset = nest

    def copy(dst: View, src: View, weights: View | None, keep_alive: Tables = tables) -> None:
        table = weights.address if weights else 0
        run(job, dst.address + dst_offset, src.address + src_offset, table, 0, units)

    return copy


def _walk_copy(tables: Tables, target: DType, source: DType, axes: Axes, weighted: bool) -> _Walk:
    inner, total = axes[0], volume(axes)
    streaming = total * target.itemsize >= STREAMING_BYTES
    spacing = spacing_of(target, source, inner.dst, inner.src)
    if len(axes) > 1 and not weighted:
        tiled = None
        if spacing is not Spacing.CONTIGUOUS:
            tiled = plan_tiles(tables, axes, target, source, streaming)
        elif (
            inner.size * source.itemsize < _LEAST_COPIED_ROW_BYTES
            and axes[1].dst == inner.size * inner.dst
        ):
            tiled = plan_tiles(tables, axes[1:], target, source, streaming, inner.size)
        if tiled:
            return _Walk(walk_tiles(), tables.words(tiled[0]), tiled[1])
    row_bytes = inner.size * inner.dst
    # A cache line that two rows share must not get both kinds of store.
    streaming &= row_bytes >= 4096 or (row_bytes % 16 == 0 and axes[:2][-1].dst == row_bytes)
    kernel = row_kernel(target, source, spacing, streaming, weighted)
    weight_step = dtypes.COMPLEX_PARTS.get(target, target).itemsize if weighted else 0
    job = _rows_job(tables, axes, kernel)._replace(weight_step=weight_step)
    return _Walk(walkers.rows(), tables.words(job), total)
