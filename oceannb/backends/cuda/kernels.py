"""The CUDA kernel that works along lines of elements. `grid` describes its arguments."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from ...core.dtypes import int32, int64
from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import Inputs, replay
from ...formulas.values import Value, clamp, minimum
from ..machine import Machine, Variable
from .elements import NeighbourInputs, load, read, store, store_rounded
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

THREADS = 2 if SIMULATED else 256  # the simulator runs each as one of Python's


class ThreadWork(NamedTuple):
    """A thread does `width` elements at a turn, one step apart, from a Philox counter's start."""

    width: int
    vectors: tuple[bool, ...]  # whether it can store them as one, then read each operand so
    rounds_pairs: bool = False  # whether the card rounds them to 16 bits
    ragged_axis: int | None = None  # if so, each line along it starts anywhere within a counter


@functools.cache
def map_kernel(graph: Graph, word_layout: WordLayout, rank: int, work: ThreadWork) -> Launchable:
    """`line` is each slot's step, and then the elements in a line."""
    slots = len(word_layout.slot_words)
    groups = word_layout.word_count, 1, slots, rank * (slots + 3), slots + 1

    @on_device(types.void, types.int64, types.int64, *map(tuple_type, groups))
    def grid_stride_loop(machine: Machine, first: Value, stride: Value, *arguments: Values) -> None:
        words, (count,), offsets, axes, (*steps, length) = arguments
        given, index = unpack_call(machine, graph, word_layout, words), Variable(first)
        # To unroll this loop, NVVM would divide in 64 bits, in every thread.
        with machine.while_(lambda: index.get() < count):
            starts, coordinates = locate(machine, word_layout, index.get(), words, offsets, axes)
            if work.ragged_axis is None:
                _emit_aligned(machine, graph, work, given, starts, steps)
            else:
                done = coordinates[work.ragged_axis] * work.width
                _emit_ragged(machine, graph, given, starts, steps, done, length)
            index.set(index.get() + stride)

    @cuda.jit
    def each_element(words: Words, count: Words, offsets: Words, axes: Words, line: Words) -> None:
        first = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        grid_stride_loop(
            first, np.int64(cuda.gridDim.x) * THREADS, words, count, offsets, axes, line
        )

    return launchable(each_element, groups, (THREADS, 1), graph, word_layout, work)


def _emit_aligned(
    machine: Machine,
    graph: Graph,
    work: ThreadWork,
    given: tuple[Key, dict[int, Value]],
    starts: Sequence[Value],
    steps: Sequence[Value],
) -> None:
    (target, first, *sources), (target_step, position_step, *source_steps) = starts, steps
    operands = [
        load(machine, at, graph.operands[number], work.width)
        if work.vectors[1 + number]
        else [read(machine, at + step * k, graph, number) for k in range(work.width)]
        for number, (at, step) in enumerate(zip(sources, source_steps, strict=True))
    ]
    if work.rounds_pairs and graph.unrounded:
        single, dtype = graph.unrounded
        graph = dataclasses.replace(graph, body=graph.body._replace(results=(single,)))
    results = []
    drawn: dict[Any, list[Value]] = {}
    for k in range(work.width):
        elements = [operand[k] for operand in operands]
        if work.width > 1 and graph.draws:
            inputs: Inputs = NeighbourInputs(first, k, drawn, *given, elements)
        else:
            inputs = Inputs(first + position_step * k, *given, elements)
        results.append(replay(graph, machine, inputs))
    if work.rounds_pairs:
        store_rounded(machine, target, [x for [x] in results], dtype)
    elif work.vectors[0]:
        store(machine, target, [part for parts in results for part in parts], True)
    else:
        for k, parts in enumerate(results):
            store(machine, target + target_step * k, parts, False)


def _emit_ragged(
    machine: Machine,
    graph: Graph,
    given: tuple[Key, dict[int, Value]],
    starts: Sequence[Value],
    steps: Sequence[Value],
    done: Value,
    length: Value,
) -> None:
    """Goes back to where the counter starts, and stores only what lies within the line."""
    width = graph.per_counter
    back = starts[1] & (width - 1)
    (target, _, *sources), first = advance(starts, -back, steps), starts[1] - back
    least = (back * (done == 0).to(int64)).to(int32)
    stop = minimum(length - done + back, width).to(int32)
    results = []
    drawn: dict[Any, list[Value]] = {}
    for k in range(width):
        nearest = clamp(machine.constant(k, int32), least, stop - 1).to(int64)
        places = enumerate(advance(sources, nearest, steps[2:]))
        elements = [read(machine, at, graph, number) for number, at in places]
        results.append(replay(graph, machine, NeighbourInputs(first, k, drawn, *given, elements)))
    for k, parts in enumerate(results):
        with machine.builder.if_then(((least <= k) & (stop > k)).ir):
            store(machine, target + steps[0] * k, parts, False)
