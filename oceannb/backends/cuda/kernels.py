"""The CUDA kernels. All arguments are tuples of int64s; addresses are raw.

`words` is the call's values. The slots are the target, the position, then the operands. Each starts
at one of the words, plus its entry in `offsets`. `axes` has a row for each of `rank` loops, from
the innermost: its size, the two numbers that divide by it, and each slot's stride. Each kernel
is a grid-stride loop over `count`, so any grid covers any size.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import cuda, types

from ...core.arguments import as_signed
from ...core.dtypes import int64, uint64
from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import Inputs, read_scalars, replay
from ...formulas.values import LOW_HALF, Value
from ..machine import Machine, traced
from ..words import ARGUMENTS, SEED, STREAM
from . import is_simulated
from .elements import Neighbour, load, read, store
from .launches import Launchable

# numba-cuda 0.30 looks this name up when it first compiles, and NumPy 2.5 has removed it.
vars(np).setdefault("row_stack", np.vstack)

SIMULATED = is_simulated()
TILE = 64
_PADDED = TILE + 1  # puts the items of a column in different banks of shared memory
# The simulator runs each thread as one of Python's.
THREADS, TILE_THREADS = (2, (2, 1)) if SIMULATED else (256, (32, 8))

Words = tuple[int, ...]
Values = tuple[Value, ...]


class Call(NamedTuple):
    """How many words it has, and from which of them each slot starts."""

    words: int
    slot_words: Words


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


def axis_row(size: int, strides: Sequence[int]) -> Words:
    """Granlund and Montgomery's division by a constant, for dividends under 2⁶³."""
    shift = (size - 1).bit_length()
    return size, as_signed((1 << (63 + shift)) // size + 1), shift, *strides


def _divided(index: Value, multiplier: Value, shift: Value) -> Value:
    """A GPU has no instruction that divides."""
    a, b = (index + index).view(uint64), multiplier.view(uint64)
    (a0, a1), (b0, b1) = ((x & LOW_HALF, x >> 32) for x in (a, b))
    middle = a1 * b0 + ((a0 * b0) >> 32)
    high = a1 * b1 + (middle >> 32) + ((a0 * b1 + (middle & LOW_HALF)) >> 32)
    return (high >> shift.view(uint64)).view(int64)


def _locate(index: Value, starts: Sequence[Value], axes: Values) -> list[Value]:
    """Each slot's place at an index, and then its coordinates."""
    fields, coordinates = len(starts) + 3, []
    for at in range(0, len(axes), fields):
        size, multiplier, shift, *strides = axes[at : at + fields]
        outer = _divided(index, multiplier, shift) if at + fields < len(axes) else index * 0
        coordinates.append(index - outer * size)
        starts, index = _stepped(starts, coordinates[-1], strides), outer
    return [*starts, *coordinates]


def _starts(slot_words: Words, words: Values, offsets: Values) -> list[Value]:
    return [words[number] + offset for number, offset in zip(slot_words, offsets, strict=True)]


def _kernel(function: Any, groups: Words, threads: Any, graph: Graph, *options: Any) -> Launchable:
    identity = None if "call" in graph.operations else (graph, groups, *options)
    return Launchable(function, groups, threads, identity)


def _stepped(starts: Sequence[Value], steps: Value | int, strides: Sequence[Value]) -> list[Value]:
    return [start + stride * steps for start, stride in zip(starts, strides, strict=True)]


def _of_the_call(graph: Graph, words: Values) -> tuple[Key, dict[int, Value]]:
    return Key(words[SEED], words[STREAM]), read_scalars(graph, lambda k: words[ARGUMENTS + k])


@functools.cache
def map_kernel(
    graph: Graph, call: Call, rank: int, width: int, vectors: tuple[bool, ...]
) -> Launchable:
    """A thread does `width` elements, one `step` apart. Any draws then start a Philox counter.

    `vectors` says whether it can store them as one, and then which operands it can read so.
    """
    slots = len(call.slot_words)
    groups = call.words, 1, slots, rank * (slots + 3), slots

    @_on_device(types.void, types.int64, *map(_words, groups[:1] + groups[2:]))
    def one(machine: Machine, index: Value, words: Values, *place: Values) -> None:
        offsets, axes, (target_stride, position_stride, *strides) = place
        starts = _starts(call.slot_words, words, offsets)
        target, first, *sources = _locate(index, starts, axes)[:slots]
        operands = [
            load(machine, at, graph.operands[number], width)
            if vectors[1 + number]
            else [read(machine, at + stride * k, graph, number) for k in range(width)]
            for number, (at, stride) in enumerate(zip(sources, strides, strict=True))
        ]
        given, results = _of_the_call(graph, words), []
        made: dict[Any, list[Value]] = {}
        for k in range(width):
            elements = [operand[k] for operand in operands]
            if width > 1 and graph.draws:
                inputs: Inputs = Neighbour(first, k, made, *given, elements)
            else:
                inputs = Inputs(first + position_stride * k, *given, elements)
            results.append(replay(graph, machine, inputs))
        if vectors[0]:
            return store(machine, target, [part for parts in results for part in parts], True)
        for k, parts in enumerate(results):
            store(machine, target + target_stride * k, parts, False)

    @cuda.jit
    def each_element(words: Words, count: Words, offsets: Words, axes: Words, step: Words) -> None:
        index = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        while index < count[0]:  # a range with a step would divide in 64 bits, in every thread
            one(index, words, offsets, axes, step)
            index += np.int64(cuda.gridDim.x) * THREADS

    return _kernel(each_element, groups, (THREADS, 1), graph, call, width, vectors)


@functools.cache
def transpose_kernel(graph: Graph, call: Call, rank: int, staged: int) -> Launchable:
    """Operand `staged` passes through shared memory, so its reads and the writes are coalesced.

    `axes` counts tiles: along the read axis, along the written axis, then through the batch.
    `sides` is the size and strides of the written axis and the read axis, in elements. The operand
    is not complex.
    """
    slots, raw = 2 + len(graph.operands), graph.operands[staged].part
    raw_type, (across, down) = numba.from_dtype(raw), TILE_THREADS
    groups = call.words, 1, slots, rank * (slots + 3), 2 * (slots + 1)
    place = _words(slots + 2), _words(groups[-1]), types.int64, types.int64

    def located(origin: Values, sides: Values, row: Value, column: Value) -> list[Value]:
        in_row = _stepped(origin[:slots], row, sides[1 : slots + 1])
        return _stepped(in_row, column, sides[slots + 2 :])

    @_on_device(place[0], types.int64, *map(_words, (call.words, *groups[2:4])))
    def origin_of(machine: Machine, tile: Value, words: Values, *rest: Values) -> list[Value]:
        offsets, axes = rest
        return _locate(tile, _starts(call.slot_words, words, offsets), axes)[: slots + 2]

    @_on_device(raw_type, *place)
    def read_staged(machine: Machine, *where: Any) -> Value:
        return machine.load(located(*where)[2 + staged], raw)

    @_on_device(types.void, _words(call.words), raw_type, *place)
    def write(machine: Machine, words: Values, bits: Value, *where: Any) -> None:
        target, position, *sources = located(*where)
        elements = [
            [bits] if k == staged else read(machine, at, graph, k) for k, at in enumerate(sources)
        ]
        inputs = Inputs(position, *_of_the_call(graph, words), elements)
        store(machine, target, replay(graph, machine, inputs), False)

    @cuda.jit
    def each_tile(words: Words, count: Words, offsets: Words, axes: Words, sides: Words) -> None:
        shared = cuda.shared.array((TILE, _PADDED), raw_type)
        x, y = np.int64(cuda.threadIdx.x), np.int64(cuda.threadIdx.y)
        tile = np.int64(cuda.blockIdx.x)
        while tile < count[0]:
            origin = origin_of(tile, words, offsets, axes)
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

    return _kernel(each_tile, groups, TILE_THREADS, graph, call, staged)
