"""Chooses the tiles and the micro-kernel of a transposing copy or fill."""

from typing import NamedTuple

from ...core.axes import Axes, Transposition, plan_transposition, volume
from ...core.dtypes import DType
from ..machine import CACHE_LINE
from . import walkers
from .jobs import Tables
from .kernels import transposers as transposes
from .kernels.shuffles import GROUP_BYTES
from .rows import row_kernel, spacing_of
from .runtime.compiler import Kernel
from .tiles import TileJob

_WANTED_RUN_BYTES = 2048  # short axes are grouped until a side is this long
_WRITTEN_RUN_BYTES = 512
_LEAST_STREAMED_BYTES = 256
_TILE_BYTES = 128 * 1024
_CHANNEL_TILE_BYTES = 8 * 1024  # these tiles are long runs on both sides, so L1 can hold them


class _Choice(NamedTuple):
    kernel: Kernel
    least_rows: int = 1
    least_columns: int = 1
    splits: bool = False
    joins: bool = False


def _choose_kernel(plan: Transposition, item: int, step: int) -> _Choice:
    rows, columns = volume(plan.written), volume(plan.read)
    if item in (1, 2, 4, 8) and step == item:
        side, run = GROUP_BYTES // item, transposes.channel_run(item)
        channels = max(side - 1, 4)
        if columns <= channels and rows >= run and _continues(plan.written, plan.read, "src"):
            return _Choice(transposes.split_channels(item, columns), run, columns, splits=True)
        if rows <= channels and columns >= run:
            return _Choice(transposes.join_channels(item, rows), rows, run, joins=True)
        if min(rows, columns) >= side:
            stacked = 2 if rows >= 2 * side else 1
            return _Choice(transposes.blocks(item, stacked), stacked * side, side)
    width = min(1 << (item.bit_length() - 1), 32)
    return _Choice(transposes.items(width, width == item))


def _continues(outer: Axes, inner: Axes, side: str) -> bool:
    """Whether `outer` is a single axis that carries on from `inner`, in "dst" or in "src"."""
    return len(outer) == 1 and getattr(outer[0], side) == volume(inner) * getattr(inner[0], side)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _tile_side(total: int, wanted: int, multiple: int) -> int:
    """About `wanted`, evened out so that the last tile is no sliver."""
    tiles = max(round(total / max(wanted, 1)), 1)
    return min(_round_up(-(-total // tiles), multiple), total)


def plan_tiles(
    tables: Tables,
    axes: Axes,
    target: DType,
    source: DType,
    streaming: bool,
    item_elements: int = 1,
    generated: bool = False,
) -> tuple[TileJob, int] | None:
    """The job and its number of tiles, or None if the nest transposes nothing.

    An item is `item_elements` neighbouring elements. If `generated`, the source is positions.
    """
    item = item_elements * source.itemsize
    plan = plan_transposition(axes, _WANTED_RUN_BYTES // item)
    if plan is None or (generated and plan.read[0].src != 1):
        return None
    rows, columns = volume(plan.written), volume(plan.read)
    step = item if generated else plan.read[0].src
    dst_step = plan.written[0].dst // item_elements
    choice = _choose_kernel(plan, item, step)

    # Streaming stores are slow on part of a cache line, so runs are skewed to start on one.
    skewed = streaming and item_elements == 1 and dst_step == target.itemsize
    src_line = max(CACHE_LINE // item, 1)
    dst_line = CACHE_LINE // target.itemsize if skewed else 1
    budget = (_CHANNEL_TILE_BYTES if choice.splits or choice.joins else _TILE_BYTES) // item
    run = _WRITTEN_RUN_BYTES if item_elements == 1 else _WANTED_RUN_BYTES  # no skew for those
    wanted_rows = max(run // item, budget // columns, 4)
    tile_rows = _tile_side(rows, wanted_rows, max(src_line, dst_line))
    tile_columns = _tile_side(columns, budget // tile_rows, src_line)
    margin = dst_line if skewed and tile_rows < rows else 0

    dst_joined = tile_rows == rows and _continues(plan.read, plan.written, "dst")
    src_joined = tile_columns == columns and _continues(plan.written, plan.read, "src")
    height, pitch = tile_rows + margin, (tile_rows + margin) * item
    if not (dst_joined or choice.joins):
        pitch = _round_up(pitch, CACHE_LINE) | CACHE_LINE  # an odd number of lines uses all sets
    staged = height * (tile_columns * item + (0 if src_joined else CACHE_LINE)) if generated else 0
    long_runs = dst_joined or tile_rows * plan.written[0].dst >= _LEAST_STREAMED_BYTES
    spacing = spacing_of(target, source, dst_step, source.itemsize)
    job = TileJob(
        pitch=pitch,
        item=item,
        step=step,
        offsets=walkers.offsets().address,
        written_axes=tables.axes(plan.written),
        read_axes=tables.axes(plan.read),
        batch_axes=tables.axes(plan.batch),
        rows=rows,
        columns=columns,
        tile_rows=tile_rows,
        tile_columns=tile_columns,
        margin=margin,
        least_rows=choice.least_rows,
        least_columns=choice.least_columns,
        transpose=choice.kernel.address,
        rows_listed=1 if choice.splits else height,
        write_row=row_kernel(target, source, spacing, streaming and long_runs).address,
        item_elements=item_elements,
        dst_step=dst_step,
        src_size=source.itemsize,
        dst_joined=dst_joined,
        src_joined=src_joined,
        buffer_bytes=_round_up(tile_columns * pitch + staged, CACHE_LINE),
    )
    return job, volume(plan.batch) * -(-rows // tile_rows) * -(-columns // tile_columns)
