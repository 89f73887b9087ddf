"""The CUDA kernel for every map that has no transposed operand. `grid` describes its arguments.

A *line* is a run of elements along the one axis that the planner has chosen. In each iteration, a
thread computes a few neighbouring elements of a line.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import cuda, types

from ...core.dtypes import int32, int64
from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import Inputs, replay
from ...formulas.values import Value, clamp, minimum
from ..machine import Machine, Variable
from .elements import DrawCache, NeighbourInputs, load, read, store, store_rounded, store_vectors
from .grid import (
    AXIS_HEADER,
    FIRST_OPERAND_SLOT,
    POSITION_SLOT,
    SIMULATED,
    TARGET_SLOT,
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

THREADS = 2 if SIMULATED else 256  # in a block; the simulator starts a Python thread for each


class ThreadWork(NamedTuple):
    """What a thread does in one iteration.

    It computes `width` neighbouring elements of a line. If there are several and the graph draws,
    the first of them is at the start of a Philox counter.
    """

    width: int
    stores_vectors: bool
    loads_vectors: tuple[bool, ...]  # for each operand
    rounds_pairs: bool = False  # whether the card's own instruction rounds them to 16 bits
    ragged_axis: int | None = None  # the lines' axis, if they may start anywhere within a counter


@functools.cache
def map_kernel(graph: Graph, word_layout: WordLayout, rank: int, work: ThreadWork) -> Launchable:
    """Return the kernel for a graph. It is cached, since loaded kernels are found by identity.

    Its last argument, `line`, holds each slot's stride along a line, and then a line's length.
    """
    slots = len(word_layout.slot_words)
    groups = word_layout.word_count, 1, slots, rank * (AXIS_HEADER + slots), slots + 1

    @on_device(types.void, types.int64, types.int64, *map(tuple_type, groups))
    def grid_stride_loop(machine: Machine, first: Value, stride: Value, *arguments: Values) -> None:
        words, (count,), offsets, axes, line = arguments
        *strides, length = line
        key, scalars = unpack_call(machine, graph, word_layout, words)
        index = Variable(first)
        # `while_` forbids unrolling, for which NVVM would divide in 64 bits in every thread.
        with machine.while_(lambda: index.get() < count):
            places, coordinates = locate(machine, word_layout, index.get(), words, offsets, axes)
            if work.ragged_axis is None:
                _emit_aligned(machine, graph, work, key, scalars, places, strides)
            else:
                along = coordinates[work.ragged_axis] * work.width
                _emit_ragged(machine, graph, key, scalars, places, strides, along, length)
            index.set(index.get() + stride)

    @cuda.jit
    def each_element(words: Words, count: Words, offsets: Words, axes: Words, line: Words) -> None:
        first = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        stride = np.int64(cuda.gridDim.x) * THREADS
        grid_stride_loop(first, stride, words, count, offsets, axes, line)

    return launchable(each_element, groups, (THREADS, 1), graph, word_layout, work)


def _emit_aligned(
    machine: Machine,
    graph: Graph,
    work: ThreadWork,
    key: Key,
    scalars: Mapping[int, Value],
    places: Sequence[Value],
    strides: Sequence[Value],
) -> None:
    """Emit an iteration whose elements start at `places`, and all lie within the line."""
    target, first, *sources = places
    target_stride, position_stride, *source_strides = strides
    operands = [
        load(machine, at, graph.operands[number], work.width)
        if work.loads_vectors[number]
        else [read(machine, at + stride * k, graph, number) for k in range(work.width)]
        for number, (at, stride) in enumerate(zip(sources, source_strides, strict=True))
    ]
    if work.rounds_pairs and graph.unrounded:
        # Take the float32 from before the graph's own cast, which becomes dead code.
        single, dtype = graph.unrounded
        graph = dataclasses.replace(graph, body=graph.body._replace(results=(single,)))

    results = []
    drawn: DrawCache = {}
    for k in range(work.width):
        elements = [operand[k] for operand in operands]
        if work.width > 1 and graph.draws:
            inputs: Inputs = NeighbourInputs(first, k, drawn, key, scalars, elements)
        else:
            inputs = Inputs(first + position_stride * k, key, scalars, elements)
        results.append(replay(graph, machine, inputs))

    if work.rounds_pairs:
        store_rounded(machine, target, [x for [x] in results], dtype)
    elif work.stores_vectors:
        store_vectors(machine, target, [part for parts in results for part in parts])
    else:
        for k, parts in enumerate(results):
            store(machine, target + target_stride * k, parts)


def _emit_ragged(
    machine: Machine,
    graph: Graph,
    key: Key,
    scalars: Mapping[int, Value],
    places: Sequence[Value],
    strides: Sequence[Value],
    along: Value,
    length: Value,
) -> None:
    """Emit an iteration for lines that may start anywhere within a Philox counter.

    `places` is at element `along` of a line of `length`. The thread goes back to where the counter
    starts, computes all of the counter's elements, and stores only those that lie within the line.
    """
    width = graph.per_counter
    back = places[POSITION_SLOT] & (width - 1)
    target, _, *sources = advance(places, -back, strides)
    first = places[POSITION_SLOT] - back
    # Elements `start` to `stop` of the counter are within the line.
    is_line_start = (along == 0).to(int64)
    start = (back * is_line_start).to(int32)
    stop = minimum(length - along + back, width).to(int32)

    results = []
    drawn: DrawCache = {}
    for k in range(width):
        # An element outside the line reads the operands of the nearest one inside it.
        nearest = clamp(machine.constant(k, int32), start, stop - 1).to(int64)
        addresses = advance(sources, nearest, strides[FIRST_OPERAND_SLOT:])
        elements = [read(machine, at, graph, number) for number, at in enumerate(addresses)]
        inputs = NeighbourInputs(first, k, drawn, key, scalars, elements)
        results.append(replay(graph, machine, inputs))

    for k, parts in enumerate(results):
        is_inside = (start <= k) & (stop > k)
        with machine.builder.if_then(is_inside.ir):
            store(machine, target + strides[TARGET_SLOT] * k, parts)
