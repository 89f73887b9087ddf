"""The kernels that a sampler's table points to, and how a compiled method runs them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels.calls import call_kernel
from ...backends.cpu.kernels.compiler import all_traced, subroutine
from ...backends.cpu.kernels.intrinsics import on_stack, peek, poke
from ...backends.cpu.kernels.short_calls import ran_short, read_short_walks
from ...backends.cpu.kernels.slots import Row
from ...backends.machine import Machine, Variable, traced
from ...backends.words import ARGUMENTS, FIRST_POSITION, SEED, STREAM, TARGET, WORD
from ...core.dtypes import int64
from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import Inputs, read_scalars, replay
from ...formulas.values import Value, minimum, where
from ..samplers import DTYPE, FEW, FORMS, JUDGE, LEARN, MOST_IN_A_LOOP, ONE, VARIANTS
from .calls import FLAGS


def judge_all(graph: Graph, most_lanes: int) -> Callable[..., None]:
    return _kernel(_judge_all, graph, most_lanes)


def by_position(graph: Graph, lanes: int, takes_arrays: bool) -> Callable[..., None]:
    return _kernel(_by_position, graph, lanes, takes_arrays)


def _kernel(emit: Callable[..., None], *options: Any) -> Callable[..., None]:
    body = traced()(lambda machine, *call: emit(machine, *options, *call))

    @all_traced
    def sampler(words: int, mask: int, count: int) -> None:
        body(words, mask, count)

    return sampler


def _argument(machine: Machine, words: Value, mask: Value, number: int) -> Row:
    """A scalar repeats."""
    word, is_array = words + (ARGUMENTS + number) * WORD, mask >> number & 1
    return Row(where(is_array != 0, machine.load(word, int64), word), is_array * WORD)


def _judge_all(
    machine: Machine, graph: Graph, most_lanes: int, words: Value, mask: Value, count: Value
) -> None:
    zero = machine.constant(0, int64)
    done, flags = Variable(zero), Variable(zero)
    numbers = [node.detail for node in graph.nodes if node.operation == "scalar"]

    def widened(row: Row, lanes: int) -> Row:
        repeated = on_stack(machine, lanes * WORD)
        machine.store(repeated, machine.splat(machine.load(row.start, int64), lanes))
        return Row(where(zero != row.stride, row.start, repeated), row.stride)

    def judge(lanes: int) -> None:
        rows = {k: widened(_argument(machine, words, mask, k), lanes) for k in numbers}
        seen = Variable(machine.splat(zero, lanes))
        with machine.while_(lambda: done.get() + lanes <= count):
            given = read_scalars(
                graph, lambda k: machine.load(rows[k].at(done.get()), int64, lanes)
            )
            inputs = Inputs(zero, Key(zero, zero), given, lanes=lanes)
            for bit, flag in enumerate(replay(graph, machine, inputs)):
                seen.set(where(flag, seen.get() | 1 << bit, seen.get()))
            done.set(done.get() + lanes)
        flags.set(functools.reduce(operator.or_, machine.unpack(seen.get()), flags.get()))

    for lanes in (most_lanes, 1):
        with machine.builder.if_then((done.get() + lanes <= count).ir):
            judge(lanes)
    machine.store(words + FLAGS * WORD, flags.get())


def _by_position(
    machine: Machine,
    graph: Graph,
    lanes: int,
    takes_arrays: bool,
    words: Value,
    mask: Value,
    count: Value,
) -> None:
    """Spare lanes repeat the last element."""
    seed, stream, first, target = (
        machine.load(words + k * WORD, int64) for k in (SEED, STREAM, FIRST_POSITION, TARGET)
    )
    with machine.range_(count, lanes) as start:
        indices = minimum(start + machine.ramp(lanes), count - 1)
        read = indices if takes_arrays else start
        given = read_scalars(
            graph, lambda k: machine.gather(_argument(machine, words, mask, k).at(read), int64)
        )
        [made] = replay(graph, machine, Inputs(first + indices, Key(seed, stream), given))
        elements = machine.unpack(machine.splat(made, lanes))
        for index, element in zip(machine.unpack(indices), elements, strict=True):
            machine.store(target + index * graph.target.size, element)


@subroutine
def _learnt(sampler: int, word: int) -> int:
    """Null for an error."""
    if not peek(sampler, word):
        c.release(c.call_with_integer(peek(sampler, LEARN), word))
    return 0 if c.error() else peek(sampler, word)


@subroutine
def flags_of(sampler: int, words: int, mask: int, count: int) -> int:
    """-1 for an error."""
    judge = peek(sampler, JUDGE) or _learnt(sampler, JUDGE)
    if not judge:
        return -1
    call_kernel(judge, words, mask, count if mask else 1)
    return peek(words, FLAGS)


@subroutine
def sampled(
    sampler: int, words: int, mask: int, flags: int, first: int, target: int, count: int
) -> bool:
    """Writes `count` elements from position `first`. The words of arrays may be moved on."""
    if flags < 0:
        return False
    form = mask if count > MOST_IN_A_LOOP else FEW if count > 1 else ONE
    word = VARIANTS + (flags >> 1) * FORMS + form
    variant = peek(sampler, word) or _learnt(sampler, word)
    if not variant:
        return False
    poke(words, FIRST_POSITION, first)
    poke(words, TARGET, target)
    if count <= MOST_IN_A_LOOP:
        return call_kernel(variant, words, mask, count) == 0
    most = max(read_short_walks(variant, 0).limit & -1024, 1024)
    for done in range(0, count, most):
        poke(words, FIRST_POSITION, first + done)
        poke(words, TARGET, target + done * c.itemsize_of(peek(sampler, DTYPE)))
        if not ran_short(variant, words, min(count - done, most)):
            return False
        if count > 1024 and c.check_signals():
            return False
        for k in range(FLAGS - ARGUMENTS):
            poke(words, ARGUMENTS + k, peek(words, ARGUMENTS + k) + (mask >> k & 1) * most * WORD)
    return True
