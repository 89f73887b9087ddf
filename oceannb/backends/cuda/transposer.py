"""The CUDA kernel for a map with a transposed operand. `grid` describes its arguments.

A block loads a square tile of the operand into shared memory, row by row, and then computes and
stores the target column by column. So both the reads and the writes are coalesced.
"""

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
    AXIS_HEADER,
    FIRST_OPERAND_SLOT,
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
    """Return the kernel that stages operand `staged`, which must not be complex.

    An iteration is one tile, so `axes` counts tiles: across the columns, down the rows, and then
    through the batch. The last argument, `sides`, holds the number of rows and each slot's stride
    between rows, and then the same for the columns. Unless `is_full` says that all tiles are whole,
    each element is tested against the edge.

    The kernel is cached, since loaded kernels are found by identity.
    """
    slots = len(word_layout.slot_words)
    words_per_side = 1 + slots
    groups = word_layout.word_count, 1, slots, rank * (AXIS_HEADER + slots), 2 * words_per_side
    words_type, _, offsets_type, axes_type, sides_type = map(tuple_type, groups)
    origin_type = tuple_type(slots + 2)
    bits_dtype = graph.operands[staged].part
    bits_type = numba.from_dtype(bits_dtype)

    @on_device(origin_type, types.int64, words_type, offsets_type, axes_type, sides_type)
    def origin_of(
        machine: Machine, tile: Value, words: Values, offsets: Values, axes: Values, sides: Values
    ) -> list[Value]:
        """Return each slot's place at a tile's corner, and then the tile's rows and columns."""
        places, (across, down, *_) = locate(machine, word_layout, tile, words, offsets, axes)
        rows_left = sides[0] - down * TILE
        columns_left = sides[words_per_side] - across * TILE
        return [*places, minimum(rows_left, TILE), minimum(columns_left, TILE)]

    def places_in_tile(origin: Values, sides: Values, row: Value, column: Value) -> list[Value]:
        row_strides, column_strides = sides[1:words_per_side], sides[words_per_side + 1 :]
        return advance(advance(origin[:slots], row, row_strides), column, column_strides)

    # The next two functions take the arguments of `places_in_tile` last, as `where`.
    where_types = origin_type, sides_type, types.int64, types.int64

    @on_device(bits_type, *where_types)
    def read_staged(machine: Machine, *where: Any) -> Value:
        return machine.load(places_in_tile(*where)[FIRST_OPERAND_SLOT + staged], bits_dtype)

    @on_device(types.void, words_type, bits_type, *where_types)
    def write(machine: Machine, words: Values, bits: Value, *where: Any) -> None:
        """Compute and store one element of the target. `bits` is the staged operand's element."""
        target, position, *sources = places_in_tile(*where)
        elements = [
            [bits] if k == staged else read(machine, at, graph, k) for k, at in enumerate(sources)
        ]
        key, scalars = unpack_call(machine, graph, word_layout, words)
        store(machine, target, replay(graph, machine, Inputs(position, key, scalars, elements)))

    @cuda.jit
    def each_tile(words: Words, count: Words, offsets: Words, axes: Words, sides: Words) -> None:
        shared = cuda.shared.array((TILE, _PADDED), bits_type)
        # Through uint16, these are known not to be negative, so indexing needs no test for that.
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
