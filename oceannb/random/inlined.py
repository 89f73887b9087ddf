"""Emits the code that `at` and `fill_at` put into a user's kernel.

These functions run at trace time. What they emit holds no address, so Numba may cache the kernel.
A `key` is the pair of a seed and a stream.
"""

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

# `Invariants` reads a stride and a pitch for the target and for the positions, and three more
# words. A single contiguous row needs them all to be 0.
_TABLE_WORDS = 7


def element(
    row: Distribution, dtype: DType, machine: Machine, key: Any, index: Value, parameters: Any
) -> Value:
    """Emit the element at `index`, which is the error value if a parameter is bad."""
    result = Variable(_bits(machine.constant(error_value(dtype), dtype)))
    for graph, arguments in _branches(row, dtype, machine, parameters):
        position = index.to(int64)
        philox_key = Key(*(x.to(int64) for x in key))
        inputs = Inputs(position, philox_key, scalars=dict(enumerate(arguments)))
        result.set(*replay(graph, machine, inputs))
    return result.get() != 0 if dtype == bool_ else result.get().view(dtype)


def run(
    row: Distribution,
    dtype: DType,
    machine: Machine,
    key: Any,
    start: Value,
    parameters: Any,
    out: tuple[Value, Value],
) -> None:
    """Emit a fill of `out`, an address and a number of elements, with the elements from `start` on.

    If a parameter is bad, or the run leaves the stream, every element gets the error value.
    """
    address, length = out
    address = address.to(int64)
    first = start.to(uint64)
    starts_in_stream = start >= 0
    last = first + length.to(uint64) - 1  # it wraps if the run passes the stream's end
    is_in_range = starts_in_stream & ((last >= first) | (length == 0))
    zero = length & 0
    is_filled = Variable(machine.constant(0, bool_))
    with machine.builder.if_then(is_in_range.ir):
        for graph, arguments in _branches(row, dtype, machine, parameters):
            # The kernel of a bulk fill is emitted in place, with what a walker would give it.
            table = _words_on_stack(machine, [zero] * _TABLE_WORDS)
            starts = _words_on_stack(machine, [address, first])
            seed, stream = (x.to(int64) for x in key)
            words = _words_on_stack(machine, [seed, stream, first, address, *arguments])
            kernel = HeavyEmitter(graph, (Access.CONTIGUOUS,) * 2, streaming=False)
            row_count = zero + 1
            kernel.emit(machine, table, starts, words, length, row_count)
            is_filled.set(is_in_range)
    with machine.builder.if_then((is_filled.get() ^ 1).ir), machine.range_(length) as index:
        bits = _bits(machine.constant(error_value(dtype), dtype))
        machine.store(address + index * dtype.itemsize, bits)


def _branches(
    row: Distribution, dtype: DType, machine: Machine, parameters: Sequence[Value | None]
) -> Iterator[tuple[Graph, Sequence[Value]]]:
    """Yield the graph and the arguments of each formula that the parameters might need.

    Each is yielded inside an `if`. So what the caller emits for it runs only if that formula is the
    right one, and nothing runs if a parameter is bad.
    """
    widest = {"f": float64, "i": int64}
    values = [x if x is None else x.to(widest.get(x.dtype.kind, uint64)) for x in parameters]
    for omitted in row.parameters[len(parameters) :]:
        default = omitted.default
        values.append(None if default is None else machine.constant(default, float64))
    for variant in variants(machine, row, dtype, *values):
        with machine.builder.if_then(variant.applies.ir):
            arguments = variant.arguments()
            types: Any = tuple([x.dtype.type for x in arguments])
            yield record(variant.formula, types, dtype, False), arguments


def _bits(x: Value) -> Value:
    """Return a value's bits, as an unsigned integer of the same size."""
    unsigned = UNSIGNED[x.dtype.itemsize]
    return x.to(unsigned) if x.dtype == bool_ else x.view(unsigned)


def _words_on_stack(machine: Machine, values: Sequence[Value]) -> Value:
    """Store the values on the stack, one to a 64-bit word, and return their address."""
    words = on_stack(machine, len(values) * WORD)
    for number, value in enumerate(values):
        machine.store(words + number * WORD, _bits(value).to(uint64))
    return words
