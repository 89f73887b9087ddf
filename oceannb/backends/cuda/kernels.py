"""The CUDA kernels. All arguments are int64s, or tuples of them; addresses are raw.

The slots are the target, the position, then the operands, and `starts` holds the first of each.
`axes` holds the size and then each slot's stride for `rank` loops, innermost first. `words` is the
call's values. Each kernel is a grid-stride loop, so any grid covers any size.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import cuda, types

from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import Inputs, read_scalars, replay
from ...formulas.values import Value
from ..machine import Machine, traced
from ..words import ARGUMENTS, SEED, STREAM
from .driver import SIMULATED
from .elements import Neighbour, load, read, store

# numba-cuda 0.30 looks this name up when it first compiles, and NumPy 2.5 has removed it.
vars(np).setdefault("row_stack", np.vstack)

TILE = 64
_PADDED = TILE + 1  # puts the items of a column in different banks of shared memory
# The simulator runs each thread as one of Python's.
THREADS, TILE_THREADS = (2, (2, 1)) if SIMULATED else (256, (32, 8))

Words = tuple[int, ...]
Values = tuple[Value, ...]


def _on_device(returns: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """`traced`. The simulator's kernels are Python, so there the body is compiled for the host."""

    def decorate(body: Callable[..., Any]) -> Any:
        function = traced(returns)(body)
        if not SIMULATED:
            return function
        # Compile now: in a simulated thread, it would fight the launcher for the GIL.
        call = numba.njit(lambda given: function(*given)).compile((types.Tuple(arguments),))
        return lambda *given: call(given)

    return decorate


def _words(count: int) -> Any:
    return types.UniTuple(types.int64, count)


def _locate(index: Value, starts: Sequence[Value], axes: Values, width: int = 1) -> list[Value]:
    """Each slot's place at an index, and then its coordinates. The first counts in `width`s."""
    fields, coordinates = len(starts) + 1, []
    for size in axes[:-fields:fields]:
        outer = index // size
        coordinates.append(index - outer * size)
        index = outer
    coordinates.append(index)
    coordinates[0] *= width
    for axis, coordinate in enumerate(coordinates):
        starts = _stepped(starts, coordinate, axes[axis * fields + 1 : (axis + 1) * fields])
    return [*starts, *coordinates]


def _stepped(starts: Sequence[Value], steps: Value | int, strides: Values) -> list[Value]:
    return [start + stride * steps for start, stride in zip(starts, strides, strict=True)]


def _of_the_call(graph: Graph, words: Values) -> tuple[Key, dict[int, Value]]:
    return Key(words[SEED], words[STREAM]), read_scalars(graph, lambda k: words[ARGUMENTS + k])


@functools.cache
def map_kernel(graph: Graph, words: int, rank: int, width: int, vectors: tuple[bool, ...]) -> Any:
    """A thread does `width` neighbours. `vectors` says which operands it can read as one.

    With a `width` above 1, its target is aligned, and any draws start a Philox counter.
    """
    slots = 2 + len(graph.operands)

    @_on_device(types.void, types.int64, _words(slots), _words(rank * (slots + 1)), _words(words))
    def step(machine: Machine, index: Value, starts: Values, axes: Values, words: Values) -> None:
        target, first, *sources = _locate(index, starts, axes, width)[:slots]
        _, position_stride, *strides = axes[1 : slots + 1]
        operands = [
            load(machine, at, graph.operands[number], width)
            if vectors[number]
            else [read(machine, at + stride * k, graph, number) for k in range(width)]
            for number, (at, stride) in enumerate(zip(sources, strides, strict=True))
        ]
        call, parts = _of_the_call(graph, words), []
        made: dict[Any, list[Value]] = {}
        for k in range(width):
            elements = [operand[k] for operand in operands]
            if width > 1 and graph.draws:
                parts += replay(graph, machine, Neighbour(first, k, made, *call, elements))
            else:
                parts += replay(
                    graph, machine, Inputs(first + position_stride * k, *call, elements)
                )
        store(machine, target, parts, width > 1)

    def each_element(starts: Words, words: Words, count: int, axes: Words) -> None:
        index = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        while index < count:  # a range with a step would divide in 64 bits, in every thread
            step(index, starts, axes, words)
            index += np.int64(cuda.gridDim.x) * THREADS

    return cuda.jit(each_element)


@functools.cache
def transpose_kernel(graph: Graph, words: int, rank: int, staged: int) -> Any:
    """Operand `staged` passes through shared memory, so its reads and the writes are coalesced.

    `axes` counts tiles: along the read axis, along the written axis, then through the batch.
    `sides` is the written axis and the read axis, in elements. The operand is not complex.
    """
    slots, raw = 2 + len(graph.operands), graph.operands[staged].part
    raw_type, (across, down) = numba.from_dtype(raw), TILE_THREADS
    place = _words(slots + 2), _words(2 * (slots + 1)), types.int64, types.int64

    def located(origin: Values, sides: Values, row: Value, column: Value) -> list[Value]:
        in_row = _stepped(origin[:slots], row, sides[1 : slots + 1])
        return _stepped(in_row, column, sides[slots + 2 :])

    @_on_device(place[0], types.int64, _words(slots), _words(rank * (slots + 1)))
    def origin_of(machine: Machine, tile: Value, starts: Values, axes: Values) -> list[Value]:
        return _locate(tile, starts, axes)[: slots + 2]

    @_on_device(raw_type, *place)
    def read_staged(machine: Machine, *where: Any) -> Value:
        return machine.load(located(*where)[2 + staged], raw)

    @_on_device(types.void, _words(words), raw_type, *place)
    def write(machine: Machine, words: Values, bits: Value, *where: Any) -> None:
        target, position, *sources = located(*where)
        elements = [
            [bits] if k == staged else read(machine, at, graph, k) for k, at in enumerate(sources)
        ]
        inputs = Inputs(position, *_of_the_call(graph, words), elements)
        store(machine, target, replay(graph, machine, inputs), False)

    def transpose_tiles(starts: Words, words: Words, count: int, axes: Words, sides: Words) -> None:
        shared = cuda.shared.array((TILE, _PADDED), raw_type)
        x, y = np.int64(cuda.threadIdx.x), np.int64(cuda.threadIdx.y)
        tile = np.int64(cuda.blockIdx.x)
        while tile < count:
            origin = origin_of(tile, starts, axes)
            rows = sides[0] - origin[slots + 1] * TILE
            columns = sides[slots + 1] - origin[slots] * TILE
            tile += cuda.gridDim.x
            for i in range(TILE // down):
                for j in range(TILE // across):
                    row, column = y + i * down, x + j * across
                    if row < rows and column < columns:
                        shared[row, column] = read_staged(origin, sides, row, column)
            cuda.syncthreads()
            for i in range(TILE // down):
                for j in range(TILE // across):
                    row, column = x + j * across, y + i * down
                    if row < rows and column < columns:
                        write(words, shared[row, column], origin, sides, row, column)
            cuda.syncthreads()

    return cuda.jit(transpose_tiles)
