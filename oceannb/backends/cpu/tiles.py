"""The walker of transposing copies and fills.

Each tile is transposed into a buffer that stays in the L2 cache, and written from there in long
runs, with any cast. A tile's rows follow the written axes, and its columns the read ones.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..machine import CACHE_LINE
from .runtime.compiler import Kernel, compile_kernel
from .runtime.memory import WORD, invoke, peek, poke, reader


class TileJob(NamedTuple):
    pitch: int  # the first three fields are a TileShape
    item: int
    step: int
    offsets: int
    written_axes: int
    read_axes: int
    batch_axes: int
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    margin: int  # spare rows, so that each column's run can start on a cache line
    least_rows: int
    least_columns: int
    transpose: int
    rows_listed: int  # how many source rows the transposing kernel looks up
    write_row: int
    item_elements: int
    dst_step: int
    src_size: int
    dst_joined: int  # whether a tile is one run in the destination
    src_joined: int  # whether it is one run in the source
    buffer_bytes: int
    producer: int = 0  # for a fill, which makes each tile in a second buffer
    producer_job: int = 0


_read_job = reader(TileJob)


@functools.cache
def walk_tiles() -> Kernel:
    def walk_tiles(address: int, dst: int, a: int, b: int, lo: int, hi: int) -> None:
        job = _read_job(address)
        list_bytes = max(job.rows_listed, 1 if job.dst_joined else job.tile_columns) * WORD
        memory = np.empty(CACHE_LINE + job.buffer_bytes + 3 * list_bytes, np.uint8)
        buffer = (np.int64(memory.ctypes.data) + CACHE_LINE) & -CACHE_LINE
        dst_list = buffer + job.buffer_bytes
        src_list, unused = dst_list + list_bytes, dst_list + 2 * list_bytes
        across, down = -(-job.columns // job.tile_columns), -(-job.rows // job.tile_rows)
        dst_item = job.item_elements * job.dst_step
        for tile in range(lo, hi):
            # A last tile that is too small for the kernel reaches back into its neighbour.
            own_row = tile // across % down * job.tile_rows
            row = min(own_row, job.rows - job.least_rows)
            column = min(tile % across * job.tile_columns, job.columns - job.least_columns)
            height = min(job.tile_rows + job.margin, job.rows - row)
            width = min(job.tile_columns, job.columns - column)
            matrix = tile // (across * down)
            invoke(job.offsets, job.batch_axes, dst_list, src_list, 0, matrix, matrix + 1)
            out, at = dst + peek(dst_list, 0) + row * dst_item, peek(src_list, 0)

            listed = min(height, job.rows_listed)
            invoke(job.offsets, job.written_axes, unused, src_list, 0, row, row + listed)
            src = a + at + column * job.step
            if job.producer:
                src = buffer + job.tile_columns * job.pitch
                run = width * height if job.src_joined else width
                spacing = width * job.item + (0 if job.src_joined else CACHE_LINE)
                for k in range(listed):
                    if k == 0 or not job.src_joined:
                        first = at + peek(src_list, k) + column
                        origin = src + k * spacing - first * job.item
                        invoke(job.producer, job.producer_job, origin, a, b, first, first + run)
                    poke(src_list, k, k * spacing)
            invoke(job.transpose, address, buffer, src, src_list, height, width)

            runs, length = (1, width * height) if job.dst_joined else (width, height)
            invoke(job.offsets, job.read_axes, dst_list, unused, 0, column, column + runs)
            for k in range(runs):
                line, start, stop = out + peek(dst_list, k), 0, length
                if job.margin and row == own_row:
                    skew = (-line & (CACHE_LINE - 1)) // dst_item
                    start, stop = skew if row else 0, min(job.tile_rows + skew, length)
                to, source = line + start * dst_item, buffer + k * job.pitch + start * job.item
                count = (stop - start) * job.item_elements
                invoke(job.write_row, to, job.dst_step, source, job.src_size, count, 0)
        memory[0] = 0  # Numba frees an array after its last use

    return compile_kernel(walk_tiles)
