"""Picks the kernels for a fill."""

import numpy as np

from ...core import dtypes
from ...core.axes import Axis, Nest, merge_axes, volume
from ...core.dtypes import DType
from ...core.view import View, view_of_ndarray
from ...formulas.formula import Formula, Program
from .. import FillRun
from . import producers, walkers
from .copies import prepare_copy
from .jobs import LEAST_ROW, NANOSECONDS_PER_BYTE, STREAMING_BYTES, Tables, Walk, rows_job
from .rows import Spacing, row_kernel
from .runtime.compiler import Kernel
from .runtime.schedule import scheduled
from .tiles import walk_tiles
from .tiling import plan_tiles

# A constant that fits in the caller's cache stays on its thread: moving the lines to a core on
# another die costs more than writing them.
_CACHED_BYTES = 8 << 20


def _cost(formula: Formula, dtype: DType, count: int) -> float | None:
    """Rough nanoseconds. A user's function may take any time."""
    if formula.foreign:
        return None
    if formula.constant:
        size = count * dtype.itemsize
        return size * NANOSECONDS_PER_BYTE if size > _CACHED_BYTES else 1
    return count * (2.5 / formula.per_block if formula.draws else 0.6)


def prepare_fill(program: Program, dtype: DType, nest: Nest) -> FillRun:
    inner = nest.axes[0]
    if program.formula.constant and inner.dst != dtype.itemsize and inner.size >= LEAST_ROW:
        # With gaps between the elements, a copy's row kernel is faster than scattering.
        copy = prepare_copy(dtype, dtype, nest, weighted=False)
        value = view_of_ndarray(np.array(program.parameters))
        return lambda target, seed, stream: copy(target, value, None)
    tables = Tables()
    kernel, job, units, offset = _walk_fill(tables, program, dtype, nest)
    cost = _cost(program.formula, dtype, volume(nest.axes))
    run, offset = scheduled(kernel, units, cost), nest.dst_offset + offset

    def fill(target: View, seed: int, stream: int, keep_alive: Tables = tables) -> None:
        run(job, target.address + offset, seed, stream, 0, units)

    return fill


def _walk_fill(tables: Tables, program: Program, dtype: DType, nest: Nest) -> Walk:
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
            return Walk(
                walkers.mirrored(), tables.words(mirror), min(program.mirror // 2 + 1, total)
            )
        if len(nest.axes) == 1:
            return Walk(producer(), tables.producer_job(program, first, streaming), total)
        if inner.size >= LEAST_ROW:
            job = tables.producer_job(program, first, streaming and inner.size * size >= 2048)
            rows = rows_job(tables, nest.axes, producer())._replace(producer_job=job)
            return Walk(walkers.rows(), tables.words(rows), total)

    job = tables.producer_job(program, first)
    raw = dtypes.RAW[size]
    tiled = plan_tiles(tables, nest.axes, raw, raw, streaming, generated=True)
    if tiled and (tiled[0].src_joined or tiled[0].tile_columns >= LEAST_ROW):
        tiles = tiled[0]._replace(producer=producer().address, producer_job=job)
        return Walk(walk_tiles(), tables.words(tiles), tiled[1])
    return _walk_scattered(tables, program, dtype, nest)


def _walk_scattered(tables: Tables, program: Program, dtype: DType, nest: Nest) -> Walk:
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
    return Walk(walkers.scatter(dtype.itemsize), tables.words(job), volume(axes), dst_offset)
