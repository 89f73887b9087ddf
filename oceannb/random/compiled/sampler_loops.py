"""Emits a sampler's own kernels: its predicate, and its loops for up to a few dozen elements.

Each is `kernel(words, mask, count)`. `random/samplers.py` defines the mask and the flags.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from ...backends.cpu.kernels.compiler import all_traced
from ...backends.cpu.kernels.intrinsics import on_stack
from ...backends.cpu.kernels.slots import Row
from ...backends.machine import Machine, Variable, traced
from ...backends.words import ARGUMENTS, FIRST_POSITION, SEED, STREAM, TARGET, WORD
from ...core.dtypes import int64
from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import Inputs, read_scalars, replay
from ...formulas.values import Value, minimum, where
from ..samplers import FLAGS


def predicate_loop(graph: Graph, most_lanes: int) -> Callable[..., None]:
    """Make the kernel that ORs a predicate's flags over all elements, into the word `FLAGS`."""
    return _kernel(_emit_predicate_loop, graph, most_lanes)


def drawing_loop(graph: Graph, lanes: int, takes_arrays: bool) -> Callable[..., None]:
    """Make the kernel that draws `lanes` elements at a time, each from its own position."""
    return _kernel(_emit_drawing_loop, graph, lanes, takes_arrays)


def _kernel(emit: Callable[..., None], *options: Any) -> Callable[..., None]:
    body = traced()(lambda machine, *call: emit(machine, *options, *call))

    @all_traced
    def sampler(words: int, mask: int, count: int) -> None:
        body(words, mask, count)

    return sampler


def _parameter_row(machine: Machine, words: Value, mask: Value, number: int) -> Row:
    """Return where a parameter's values lie. A scalar is its own word, with a stride of 0."""
    word = words + (ARGUMENTS + number) * WORD
    is_array = (mask >> number) & 1
    return Row(where(is_array != 0, machine.load(word, int64), word), is_array * WORD)


def _emit_predicate_loop(
    machine: Machine, graph: Graph, most_lanes: int, words: Value, mask: Value, count: Value
) -> None:
    zero = machine.constant(0, int64)
    done, flags = Variable(zero), Variable(zero)
    numbers = [node.detail for node in graph.nodes if node.operation == "scalar"]

    def readable_in_vectors(row: Row, lanes: int) -> Row:
        """Point a scalar's row at a vector of copies, so that it is read as an array is."""
        copies = on_stack(machine, lanes * WORD)
        machine.store(copies, machine.splat(machine.load(row.start, int64), lanes))
        return Row(where(zero != row.stride, row.start, copies), row.stride)

    def emit_loop(lanes: int) -> None:
        rows = {
            k: readable_in_vectors(_parameter_row(machine, words, mask, k), lanes) for k in numbers
        }
        lane_flags = Variable(machine.splat(zero, lanes))
        with machine.while_(lambda: done.get() + lanes <= count):
            scalars = read_scalars(
                graph, lambda k: machine.load(rows[k].at(done.get()), int64, lanes)
            )
            inputs = Inputs(zero, Key(zero, zero), scalars, lanes=lanes)
            for bit, flag in enumerate(replay(graph, machine, inputs)):
                lane_flags.set(where(flag, lane_flags.get() | (1 << bit), lane_flags.get()))
            done.set(done.get() + lanes)
        flags.set(functools.reduce(operator.or_, machine.unpack(lane_flags.get()), flags.get()))

    for lanes in (most_lanes, 1):
        with machine.builder.if_then((done.get() + lanes <= count).ir):
            emit_loop(lanes)
    machine.store(words + FLAGS * WORD, flags.get())


def _emit_drawing_loop(
    machine: Machine,
    graph: Graph,
    lanes: int,
    takes_arrays: bool,
    words: Value,
    mask: Value,
    count: Value,
) -> None:
    seed, stream, first, target = (
        machine.load(words + k * WORD, int64) for k in (SEED, STREAM, FIRST_POSITION, TARGET)
    )
    with machine.range_(count, lanes) as start:
        # Lanes past the end repeat the last element, so they need no mask.
        indices = minimum(start + machine.ramp(lanes), count - 1)
        read_at = indices if takes_arrays else start

        def read(number: int) -> Value:
            return machine.gather(_parameter_row(machine, words, mask, number).at(read_at), int64)

        scalars = read_scalars(graph, read)
        [drawn] = replay(graph, machine, Inputs(first + indices, Key(seed, stream), scalars))
        elements = machine.unpack(machine.splat(drawn, lanes))
        for index, element in zip(machine.unpack(indices), elements, strict=True):
            machine.store(target + index * graph.target.size, element)
