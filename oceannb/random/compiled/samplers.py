"""Runs a formula for a compiled method, on up to three arguments that the call's words hold.

Bit k of a *mask* says that argument k is the address of a dense array of 8-byte items. Bit 0 of the
*flags* says that the Python method must judge the arguments, and the other bits are their cases.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels.calls import kernel_fails
from ...backends.cpu.kernels.compiler import compile_kernel, subroutine
from ...backends.cpu.kernels.intrinsics import WORD, on_stack, peek, poke, scratch
from ...backends.cpu.kernels.slots import Row
from ...backends.cpu.schedule import ran_short, read_short_walks
from ...backends.machine import Machine, Variable, traced
from ...backends.words import ARGUMENTS, FIRST_POSITION, SEED, STREAM, TARGET
from ...core.dtypes import DType, float64, int64, uint64
from ...core.entry import entry
from ...core.rounding import integer_limits
from ...distributions.draws import formula_of
from ...distributions.guarded import allowed
from ...distributions.table import Distribution
from ...engine.calls import prepare
from ...formulas import varying
from ...formulas.formula import Formula, Operand, Program, Sample, record
from ...formulas.graph import Graph, Recorder
from ...formulas.philox import Key
from ...formulas.replay import Inputs, read_scalars, replay
from ...formulas.values import Value, minimum, where
from .calls import FLAGS

# The words of a sampler's table. Each set of cases has a plan for each mask, and then two loops:
# for one element, and for so few that most of a plan's batch would be idle.
_LEARN, DTYPE, ARGUMENT_DTYPE, ARGUMENT_COUNT, _JUDGE, _VARIANTS = range(6)
_ONE, _FEW, _FORMS = 8, 9, 10
_MOST_CASES, _MOST_IN_A_LOOP, _LANES = 5, 32, 8
_reserve_pair = scratch(2 * WORD)


class Sampler:
    """`formula(*cases)` takes scalars of `types`. `judge(machine, *arguments)` gives the flags.

    Its kernels are compiled as calls need them.
    """

    def __init__(
        self,
        formula: Callable[..., Formula],
        types: tuple[type, ...],
        dtype: DType,
        judge: Callable[..., Sequence[Value]] | None = None,
        takes_arrays: bool = True,
    ) -> None:
        self._formula, self._types, self._judge = formula, types, judge
        self._takes_arrays = takes_arrays
        learn, argument_dtype = self._learn, np.dtype(types[0] if types else np.float64)
        self._kept: list[Any] = [learn, dtype, argument_dtype]
        self._dtype, self.table = dtype, np.zeros(_VARIANTS + (_FORMS << _MOST_CASES), np.int64)
        self.table[:_JUDGE] = *map(id, self._kept), len(types)

    @functools.cached_property
    def _flags(self) -> Graph:
        recorder = Recorder(False)
        given = [recorder.add("scalar", np.dtype(x), detail=k) for k, x in enumerate(self._types)]
        return recorder.finish(self._judge(recorder, *given) if self._judge else given[:1], ())

    @entry
    def _learn(self, word: int) -> None:
        """Fill in a word of the table."""
        cases, form = divmod(word - _VARIANTS, _FORMS)
        if word == _JUDGE:
            return self._compile(word, _judge_all, self._flags, _LANES)
        count = len(self._flags.body.results) - 1 if self._judge else 0
        formula = self._formula(*[bool(cases >> k & 1) for k in range(count)])
        if form >= _ONE:
            graph = record(formula, self._types, self._dtype, False)
            lanes = 1 if form == _ONE else _LANES
            return self._compile(word, _by_position, graph, lanes, self._takes_arrays)
        arguments = [
            Operand(np.empty(4096, kind), np.dtype(kind)) if form >> k & 1 else kind(1)
            for k, kind in enumerate(self._types)
        ]
        plan = prepare(Program(formula, tuple(arguments)), np.empty(4096, self._dtype))[0]
        self._kept.append(plan)
        self.table[word] = plan.short.ctypes.data

    def _compile(self, word: int, emit: Callable[..., None], *options: Any) -> None:
        body = traced()(lambda machine, *call: emit(machine, *options, *call))

        def sampler(words: int, mask: int, count: int) -> None:
            body(words, mask, count)

        kernel = compile_kernel(sampler, emit.__name__, *options, caller="kernels")
        self._kept.append(kernel)
        self.table[word] = kernel.address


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
        argument = _reserve_pair()
        poke(argument, 0, c.new_int(word))
        if peek(argument, 0):
            c.release(c.call(peek(sampler, _LEARN), argument, 1, 0))
            c.release(peek(argument, 0))
    return 0 if c.error() else peek(sampler, word)


@subroutine
def flags_of(sampler: int, words: int, mask: int, count: int) -> int:
    """-1 for an error."""
    judge = peek(sampler, _JUDGE) or _learnt(sampler, _JUDGE)
    if not judge:
        return -1
    kernel_fails(judge, _reserve_pair(), words, mask, count if mask else 1)
    return peek(words, FLAGS)


@subroutine
def sampled(
    sampler: int, words: int, mask: int, flags: int, first: int, target: int, count: int
) -> bool:
    """Writes `count` elements from position `first`. The words of arrays may be moved on."""
    if flags < 0:
        return False
    form = mask if count > _MOST_IN_A_LOOP else _FEW if count > 1 else _ONE
    word = _VARIANTS + (flags >> 1) * _FORMS + form
    variant = peek(sampler, word) or _learnt(sampler, word)
    if not variant:
        return False
    poke(words, FIRST_POSITION, first)
    poke(words, TARGET, target)
    if count <= _MOST_IN_A_LOOP:
        return not kernel_fails(variant, _reserve_pair(), words, mask, count)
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


def _with_rounded_parameters(sample: Sample, formula: Formula, *parameters: Value) -> Any:
    return formula(sample, *[x.to(formula.precision or float64) for x in parameters])


@functools.cache
def of_distribution(row: Distribution, dtype: DType) -> Sampler:
    def formula(*cases: bool) -> Formula:
        return Formula(_with_rounded_parameters, (formula_of(row, dtype, cases),))

    def judge(machine: Any, *values: Value) -> list[Value]:
        is_odd = allowed(machine, row, dtype, *values) ^ 1
        for parameter, x in zip(row.parameters, values, strict=True):
            if parameter.least == 0:
                is_odd |= x.view(int64) < 0  # -0.0
            if parameter.is_whole:
                is_odd |= x >= 2**53  # it may have been rounded
        return [is_odd, *(row.cases(*values) if row.cases else ())]

    return Sampler(formula, (np.float64,) * len(row.parameters), dtype, judge)


@functools.cache
def of_integers(dtype: DType, endpoint: bool) -> Sampler:
    least, most = integer_limits(dtype)
    function = varying.integers_through if endpoint else varying.uniform_integers

    def judge(machine: Any, low: Value, high: Value) -> list[Value]:
        is_empty, last = (low > high, high) if endpoint else (low >= high, high - 1)
        is_odd = is_empty | (low < least) | (last > min(most, 2**63 - 1))
        return [is_odd, (high - low).view(uint64) >= 2**32 - 1]

    return Sampler(lambda *cases: Formula(function, cases), (np.int64,) * 2, dtype, judge)


def _draw(sample: Sample) -> Value:
    return sample.draw(uint64)


DRAWS = Sampler(lambda: Formula(_draw), (), uint64)
