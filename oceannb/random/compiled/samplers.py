"""Runs a formula for a compiled method, on up to three arguments that the call's words hold.

Bit k of a *mask* says that argument k is the address of a dense array of 8-byte items. Bit 0 of the
*flags* says that the Python method must judge the arguments, and the other bits are their cases.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ...backends.cpu import objects as c
from ...backends.cpu.calls import kernel_fails
from ...backends.cpu.compiler import compile_kernel
from ...backends.cpu.intrinsics import WORD, on_stack, peek, poke, scratch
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
from ...formulas.values import Value, where
from .calls import FLAGS

# The words of a sampler's table. Each set of cases has a plan for each mask, and then a loop.
_LEARN, DTYPE, ARGUMENT_DTYPE, ARGUMENT_COUNT, _JUDGE, _VARIANTS = range(6)
_MASKS, _MOST_CASES = 8, 5
_MOST_IN_A_LOOP = 4  # elements. More are sooner done in a batch, even with most of it idle.
_LANES = 8
_reserve_error = scratch(2 * WORD)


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
    ) -> None:
        self._formula, self._types, self._judge = formula, types, judge
        learn, argument_dtype = self._learn, np.dtype(types[0] if types else np.float64)
        self._kept: list[Any] = [learn, dtype, argument_dtype]
        self._dtype, self.table = dtype, np.zeros(_VARIANTS + (_MASKS + 1 << _MOST_CASES), np.int64)
        self.table[:_JUDGE] = *map(id, self._kept), len(types)

    @functools.cached_property
    def _flags(self) -> Graph:
        recorder = Recorder(False)
        given = [recorder.add("scalar", np.dtype(x), detail=k) for k, x in enumerate(self._types)]
        return recorder.finish(self._judge(recorder, *given) if self._judge else given[:1], ())

    @entry
    def _learn(self, word: int) -> None:
        """Fill in a word of the table."""
        cases, mask = divmod(word - _VARIANTS, _MASKS + 1)
        if word == _JUDGE:
            return self._compile(word, _judge_all, self._flags)
        count = len(self._flags.body.results) - 1 if self._judge else 0
        formula = self._formula(*[bool(cases >> k & 1) for k in range(count)])
        if mask == _MASKS:
            return self._compile(
                word, _one_by_one, record(formula, self._types, self._dtype, False)
            )
        arguments = [
            Operand(np.empty(4096, kind), np.dtype(kind)) if mask >> k & 1 else kind(1)
            for k, kind in enumerate(self._types)
        ]
        plan = prepare(Program(formula, tuple(arguments)), np.empty(4096, self._dtype))[0]
        self._kept.append(plan)
        self.table[word] = plan.short.ctypes.data

    def _compile(self, word: int, emit: Callable[..., None], graph: Graph) -> None:
        body = traced()(lambda machine, *call: emit(machine, graph, len(self._types), *call))

        def sampler(words: int, mask: int, count: int) -> None:
            body(words, mask, count)

        kernel = compile_kernel(sampler, emit.__name__, graph, len(self._types), caller="kernels")
        self._kept.append(kernel)
        self.table[word] = kernel.address


def _reader(machine: Machine, arguments: int, words: Value, mask: Value, lanes: int) -> Any:
    """A function from a graph and an element's index to its arguments."""
    rows = []
    for k in range(arguments):
        word, is_array = machine.load(words + (ARGUMENTS + k) * WORD, int64), mask >> k & 1
        repeated = on_stack(machine, lanes * WORD)
        machine.store(repeated, machine.splat(word, lanes))
        rows.append((where(is_array != 0, word, repeated), is_array * WORD))
    return lambda graph, index: read_scalars(
        graph, lambda k: machine.load(rows[k][0] + index * rows[k][1], int64, lanes)
    )


def _judge_all(
    machine: Machine, graph: Graph, arguments: int, words: Value, mask: Value, count: Value
) -> None:
    zero = machine.constant(0, int64)
    done, flags = Variable(zero), Variable(zero)
    for lanes in (_LANES, 1):
        with machine.builder.if_then((done.get() + lanes <= count).ir):
            read = _reader(machine, arguments, words, mask, lanes)
            seen = Variable(machine.splat(zero, lanes))
            with machine.while_(lambda: done.get() + lanes <= count):  # noqa: B023
                inputs = Inputs(zero, Key(zero, zero), read(graph, done.get()), lanes=lanes)
                for bit, flag in enumerate(replay(graph, machine, inputs)):
                    seen.set(where(flag, seen.get() | 1 << bit, seen.get()))
                done.set(done.get() + lanes)
            flags.set(functools.reduce(operator.or_, machine.unpack(seen.get()), flags.get()))
    machine.store(words + FLAGS * WORD, flags.get())


def _one_by_one(
    machine: Machine, graph: Graph, arguments: int, words: Value, mask: Value, count: Value
) -> None:
    seed, stream, first, target = (
        machine.load(words + k * WORD, int64) for k in (SEED, STREAM, FIRST_POSITION, TARGET)
    )
    read = _reader(machine, arguments, words, mask, 1)
    with machine.range_(count) as index:
        inputs = Inputs(first + index, Key(seed, stream), read(graph, index))
        machine.store(target + index * graph.target.size, replay(graph, machine, inputs)[0])


@register_jitable
def _learnt(sampler: int, word: int) -> int:
    """Null for an error."""
    if not peek(sampler, word):
        argument = _reserve_error()
        poke(argument, 0, c.new_int(word))
        if peek(argument, 0):
            c.release(c.call(peek(sampler, _LEARN), argument, 1, 0))
            c.release(peek(argument, 0))
    return 0 if c.error() else peek(sampler, word)


@register_jitable
def flags_of(sampler: int, words: int, mask: int, count: int) -> int:
    """-1 for an error."""
    judge = peek(sampler, _JUDGE) or _learnt(sampler, _JUDGE)
    if not judge:
        return -1
    kernel_fails(judge, _reserve_error(), words, mask, count if mask else 1)
    return peek(words, FLAGS)


@register_jitable
def sampled(
    sampler: int, words: int, mask: int, flags: int, first: int, target: int, count: int
) -> bool:
    """Writes `count` elements from position `first`. The words of arrays may be moved on."""
    if flags < 0:
        return False
    word = _VARIANTS + (flags >> 1) * (_MASKS + 1) + (mask if count > _MOST_IN_A_LOOP else _MASKS)
    variant = peek(sampler, word) or _learnt(sampler, word)
    if not variant:
        return False
    poke(words, FIRST_POSITION, first)
    poke(words, TARGET, target)
    if count <= _MOST_IN_A_LOOP:
        return not kernel_fails(variant, _reserve_error(), words, mask, count)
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
