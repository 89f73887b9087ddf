"""What `at` and `fill_at` put into a user's kernel. It holds no address, so Numba may cache it."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..backends.cpu.kernels.heavy import HeavyEmitter
from ..backends.cpu.kernels.intrinsics import on_stack
from ..backends.cpu.step_kinds import Access
from ..backends.machine import Machine, Variable
from ..backends.words import WORD
from ..core.dtypes import UNSIGNED, DType, bool_, float64, int64, uint64
from ..distributions.guarded import error_value, variants
from ..distributions.table import Distribution
from ..formulas.formula import record
from ..formulas.graph import Graph
from ..formulas.philox import Key
from ..formulas.replay import Inputs, replay
from ..formulas.values import Value


def element(
    row: Distribution, dtype: DType, machine: Machine, key: Any, index: Value, given: Any
) -> Value:
    result = Variable(_bits(machine.constant(error_value(dtype), dtype)))
    for graph, arguments in _branches(row, dtype, machine, given):
        inputs = Inputs(
            index.to(int64), Key(*(x.to(int64) for x in key)), dict(enumerate(arguments))
        )
        result.set(*replay(graph, machine, inputs))
    return result.get() != 0 if dtype == bool_ else result.get().view(dtype)


def run(
    row: Distribution,
    dtype: DType,
    machine: Machine,
    key: Any,
    start: Value,
    given: Any,
    place: tuple[Value, Value],
) -> None:
    """`place` is an address and a number of elements."""
    address, length, first = place[0].to(int64), place[1], start.to(uint64)
    is_in_range = (start >= 0) & ((first + length.to(uint64) - 1 >= first) | (length == 0))
    zero, is_done = length & 0, Variable(machine.constant(0, bool_))
    with machine.builder.if_then(is_in_range.ir):
        for graph, arguments in _branches(row, dtype, machine, given):
            table, starts = _words(machine, [zero] * 7), _words(machine, [address, first])
            words = _words(machine, [*(x.to(int64) for x in key), first, address, *arguments])
            kernel = HeavyEmitter(graph, (Access.CONTIGUOUS,) * 2, streaming=False)
            kernel.emit(machine, table, starts, words, length, zero + 1)
            is_done.set(is_in_range)
    with machine.builder.if_then((is_done.get() ^ 1).ir), machine.range_(length) as index:
        bits = _bits(machine.constant(error_value(dtype), dtype))
        machine.store(address + index * dtype.itemsize, bits)


def _branches(
    row: Distribution, dtype: DType, machine: Machine, given: Sequence[Value | None]
) -> Iterator[tuple[Graph, Sequence[Value]]]:
    """What the caller emits for each runs only if that graph suits the parameters."""
    widest = {"f": float64, "i": int64}
    values = [x if x is None else x.to(widest.get(x.dtype.kind, uint64)) for x in given]
    for parameter in row.parameters[len(given) :]:
        default = parameter.default
        values.append(None if default is None else machine.constant(default, float64))
    for variant in variants(machine, row, dtype, *values):
        with machine.builder.if_then(variant.applies.ir):
            arguments = variant.arguments()
            types: Any = tuple([x.dtype.type for x in arguments])
            yield record(variant.formula, types, dtype, False), arguments


def _bits(x: Value) -> Value:
    unsigned = UNSIGNED[x.dtype.itemsize]
    return x.to(unsigned) if x.dtype == bool_ else x.view(unsigned)


def _words(machine: Machine, values: Sequence[Value]) -> Value:
    words = on_stack(machine, len(values) * WORD)
    for number, value in enumerate(values):
        machine.store(words + number * WORD, _bits(value).to(uint64))
    return words
