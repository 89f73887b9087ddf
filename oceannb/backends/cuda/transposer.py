"""The CUDA kernel for a transposed operand. `grid` describes its arguments."""

import functools
from typing import Any

import numba
import numpy as np
from numba import cuda, types

from ...formulas.graph import Graph
from ...formulas.replay import Inputs, replay
from ...formulas.values import Value, minimum
from ..machine import Machine
from .elements import read, store
from .grid import (
    SIMULATED,
    Values,
    WordLayout,
    Words,
    advance,
    locate,
    on_device,
    tuple_type,
    unpack_call,
)
from .launches import Launchable, launchable

TILE = 64
_PADDED = TILE + 1  # puts the items of a column in different banks of shared memory
_THREADS_X, _THREADS_Y = (2, 1) if SIMULATED else (TILE, 4)


@functools.cache
def transpose_kernel(
    graph: Graph, word_layout: WordLayout, rank: int, staged: int, is_full: bool
) -> Launchable:
    """Operand `staged` passes through shared memory, so its reads and the writes are coalesced.

    `axes` counts tiles: along the read axis, along the written axis, then through the batch.
    `sides` is the size and strides of the written axis and the read axis, in elements. The operand
    is not complex. Unless all tiles are full, each element is tested.
    """
    slots, raw = 2 + len(graph.operands), graph.operands[staged].part
    raw_type = numba.from_dtype(raw)
    groups = word_layout.word_count, 1, slots, rank * (slots + 3), 2 * (slots + 1)
    place = tuple_type(slots + 2), tuple_type(groups[-1]), types.int64, types.int64

    def located(origin: Values, sides: Values, row: Value, column: Value) -> list[Value]:
        in_row = advance(origin[:slots], row, sides[1 : slots + 1])
        return advance(in_row, column, sides[slots + 2 :])

    @on_device(place[0], types.int64, *map(tuple_type, (word_layout.word_count, *groups[2:])))
    def origin_of(machine: Machine, tile: Value, *arguments: Values) -> list[Value]:
        """Each slot's place, and then the tile's rows and columns."""
        words, offsets, axes, sides = arguments
        starts, (across, down, *_) = locate(machine, word_layout, tile, words, offsets, axes)
        left = sides[0] - down * TILE, sides[slots + 1] - across * TILE
        return [*starts, *(minimum(count, TILE) for count in left)]

    @on_device(raw_type, *place)
    def read_staged(machine: Machine, *where: Any) -> Value:
        return machine.load(located(*where)[2 + staged], raw)

    @on_device(types.void, tuple_type(word_layout.word_count), raw_type, *place)
    def write(machine: Machine, words: Values, bits: Value, *where: Any) -> None:
        target, position, *sources = located(*where)
        elements = [
            [bits] if k == staged else read(machine, at, graph, k) for k, at in enumerate(sources)
        ]
        inputs = Inputs(position, *unpack_call(machine, graph, word_layout, words), elements)
        store(machine, target, replay(graph, machine, inputs), False)

    @cuda.jit
    def each_tile(words: Words, count: Words, offsets: Words, axes: Words, sides: Words) -> None:
        shared = cuda.shared.array((TILE, _PADDED), raw_type)
        # Once they are known not to be negative, indexing needs no test for that.
        x, y = np.int64(np.uint16(cuda.threadIdx.x)), np.int64(np.uint16(cuda.threadIdx.y))
        tile = np.int64(cuda.blockIdx.x)
        while tile < count[0]:
            origin = origin_of(tile, words, offsets, axes, sides)
            rows, columns = origin[slots], origin[slots + 1]
            tile += cuda.gridDim.x
            for i in range(TILE // _THREADS_Y):
                for j in range(TILE // _THREADS_X):
                    row, column = y + i * _THREADS_Y, x + j * _THREADS_X
                    if is_full or (i * _THREADS_Y < rows - y and j * _THREADS_X < columns - x):
                        shared[row, column] = read_staged(origin, sides, row, column)
            cuda.syncthreads()
            for i in range(TILE // _THREADS_Y):
                for j in range(TILE // _THREADS_X):
                    row, column = x + j * _THREADS_X, y + i * _THREADS_Y
                    if is_full or (j * _THREADS_X < rows - x and i * _THREADS_Y < columns - y):
                        write(words, shared[row, column], origin, sides, row, column)
            cuda.syncthreads()

    return launchable(
        each_tile, groups, (_THREADS_X, _THREADS_Y), graph, word_layout, staged, is_full
    )
