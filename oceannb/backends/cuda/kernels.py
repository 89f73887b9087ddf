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
from .elements import Neighbour, load, read, store, store_rounded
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

THREADS = 2 if SIMULATED else 256  # the simulator runs each as one of Python's


class Share(NamedTuple):
    """A thread does `width` elements at a turn, one step apart, from a Philox counter's start."""

    width: int
    vectors: tuple[bool, ...]  # whether it can store them as one, then read each operand so
    rounds_pairs: bool = False  # whether the card rounds them to 16 bits
    ragged_axis: int | None = None  # if so, each line along it starts anywhere within a counter


@functools.cache
def map_kernel(graph: Graph, call: WordLayout, rank: int, share: Share) -> Launchable:
    """`line` is each slot's step, and then the elements in a line."""
    slots = len(call.slot_words)
    groups = call.words, 1, slots, rank * (slots + 3), slots + 1

    @on_device(types.void, types.int64, types.int64, *map(tuple_type, groups))
    def take_turns(machine: Machine, first: Value, stride: Value, *arguments: Values) -> None:
        words, (count,), offsets, axes, (*steps, length) = arguments
        given, index = open_call(machine, graph, call, words), Variable(first)
        # To unroll this loop, NVVM would divide in 64 bits, in every thread.
        with machine.while_(lambda: index.get() < count):
            starts, coordinates = locate(machine, call, index.get(), words, offsets, axes)
            if share.ragged_axis is None:
                _whole_turn(machine, graph, share, given, starts, steps)
            else:
                done = coordinates[share.ragged_axis] * share.width
                _ragged_turn(machine, graph, given, starts, steps, done, length)
            index.set(index.get() + stride)

    @cuda.jit
    def each_element(words: Words, count: Words, offsets: Words, axes: Words, line: Words) -> None:
        first = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        take_turns(first, np.int64(cuda.gridDim.x) * THREADS, words, count, offsets, axes, line)

    return launchable(each_element, groups, (THREADS, 1), graph, call, share)


def _whole_turn(
    machine: Machine,
    graph: Graph,
    share: Share,
    given: tuple[Key, dict[int, Value]],
    starts: Sequence[Value],
    steps: Sequence[Value],
) -> None:
    (target, first, *sources), (target_step, position_step, *source_steps) = starts, steps
    operands = [
        load(machine, at, graph.operands[number], share.width)
        if share.vectors[1 + number]
        else [read(machine, at + step * k, graph, number) for k in range(share.width)]
        for number, (at, step) in enumerate(zip(sources, source_steps, strict=True))
    ]
    if share.rounds_pairs and graph.unrounded:
        single, dtype = graph.unrounded
        graph = dataclasses.replace(graph, body=graph.body._replace(results=(single,)))
    results = []
    made: dict[Any, list[Value]] = {}
    for k in range(share.width):
        elements = [operand[k] for operand in operands]
        if share.width > 1 and graph.draws:
            inputs: Inputs = Neighbour(first, k, made, *given, elements)
        else:
            inputs = Inputs(first + position_step * k, *given, elements)
        results.append(replay(graph, machine, inputs))
    if share.rounds_pairs:
        store_rounded(machine, target, [x for [x] in results], dtype)
    elif share.vectors[0]:
        store(machine, target, [part for parts in results for part in parts], True)
    else:
        for k, parts in enumerate(results):
            store(machine, target + target_step * k, parts, False)


def _ragged_turn(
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
    (target, _, *sources), first = stepped(starts, -back, steps), starts[1] - back
    least = (back * (done == 0).to(int64)).to(int32)
    stop = minimum(length - done + back, width).to(int32)
    results = []
    made: dict[Any, list[Value]] = {}
    for k in range(width):
        nearest = clamp(machine.constant(k, int32), least, stop - 1).to(int64)
        places = enumerate(stepped(sources, nearest, steps[2:]))
        elements = [read(machine, at, graph, number) for number, at in places]
        results.append(replay(graph, machine, Neighbour(first, k, made, *given, elements)))
    for k, parts in enumerate(results):
        with machine.builder.if_then(((least <= k) & (stop > k)).ir):
            store(machine, target + steps[0] * k, parts, False)
