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
    locate,
    on_device,
    open_call,
    stepped,
    tuple_type,
)
from .launches import Launchable, launchable

TILE = 64
_PADDED = TILE + 1  # puts the items of a column in different banks of shared memory
_ACROSS, _DOWN = (2, 1) if SIMULATED else (TILE, 4)


@functools.cache
def transpose_kernel(
    graph: Graph, call: WordLayout, rank: int, staged: int, is_full: bool
) -> Launchable:
    """Operand `staged` passes through shared memory, so its reads and the writes are coalesced.

    `axes` counts tiles: along the read axis, along the written axis, then through the batch.
    `sides` is the size and strides of the written axis and the read axis, in elements. The operand
    is not complex. Unless all tiles are full, each element is tested.
    """
    slots, raw = 2 + len(graph.operands), graph.operands[staged].part
    raw_type = numba.from_dtype(raw)
    groups = call.words, 1, slots, rank * (slots + 3), 2 * (slots + 1)
    place = tuple_type(slots + 2), tuple_type(groups[-1]), types.int64, types.int64

    def located(origin: Values, sides: Values, row: Value, column: Value) -> list[Value]:
        in_row = stepped(origin[:slots], row, sides[1 : slots + 1])
        return stepped(in_row, column, sides[slots + 2 :])

    @on_device(place[0], types.int64, *map(tuple_type, (call.words, *groups[2:])))
    def origin_of(machine: Machine, tile: Value, *arguments: Values) -> list[Value]:
        """Each slot's place, and then the tile's rows and columns."""
        words, offsets, axes, sides = arguments
        starts, (across, down, *_) = locate(machine, call, tile, words, offsets, axes)
        left = sides[0] - down * TILE, sides[slots + 1] - across * TILE
        return [*starts, *(minimum(count, TILE) for count in left)]

    @on_device(raw_type, *place)
    def read_staged(machine: Machine, *where: Any) -> Value:
        return machine.load(located(*where)[2 + staged], raw)

    @on_device(types.void, tuple_type(call.words), raw_type, *place)
    def write(machine: Machine, words: Values, bits: Value, *where: Any) -> None:
        target, position, *sources = located(*where)
        elements = [
            [bits] if k == staged else read(machine, at, graph, k) for k, at in enumerate(sources)
        ]
        inputs = Inputs(position, *open_call(machine, graph, call, words), elements)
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
            for i in range(TILE // _DOWN):
                for j in range(TILE // _ACROSS):
                    row, column = y + i * _DOWN, x + j * _ACROSS
                    if is_full or (i * _DOWN < rows - y and j * _ACROSS < columns - x):
                        shared[row, column] = read_staged(origin, sides, row, column)
            cuda.syncthreads()
            for i in range(TILE // _DOWN):
                for j in range(TILE // _ACROSS):
                    row, column = x + j * _ACROSS, y + i * _DOWN
                    if is_full or (j * _ACROSS < rows - x and i * _DOWN < columns - y):
                        write(words, shared[row, column], origin, sides, row, column)
            cuda.syncthreads()

    return launchable(each_tile, groups, (_ACROSS, _DOWN), graph, call, staged, is_full)
