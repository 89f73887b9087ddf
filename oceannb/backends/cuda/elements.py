"""Emits the loads, stores and draws of a GPU thread's elements. All of it runs at trace time."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, cast

from llvmlite import ir

from ...core import dtypes
from ...core.dtypes import DType
from ...formulas.casts import encode
from ...formulas.graph import Draws, Graph, Storage
from ...formulas.philox import Key, counter_draws
from ...formulas.replay import Inputs
from ...formulas.values import Value
from ..machine import Machine

VECTOR_BYTES = 16  # the most that a thread loads or stores in one instruction
_REGISTER_BYTES = 4


def store(machine: Machine, address: Value, parts: Sequence[Value]) -> None:
    """Store the parts of one element, each with an instruction of its own."""
    size = parts[0].dtype.itemsize
    for k, part in enumerate(parts):
        machine.store(address + k * size, part)


def store_vectors(machine: Machine, address: Value, parts: Sequence[Value]) -> None:
    """Store the parts of neighbouring elements as vectors. The address must be vector-aligned."""
    if parts[0].dtype.itemsize < _REGISTER_BYTES:
        # Only a vector of whole registers is sure to become one instruction.
        parts = _packed_in_registers(parts)
    size = parts[0].dtype.itemsize
    per_vector = VECTOR_BYTES // size
    for k in range(0, len(parts), per_vector):
        machine.store(address + k * size, machine.pack(parts[k : k + per_vector]))


def _packed_in_registers(parts: Sequence[Value]) -> list[Value]:
    """Pack parts of 1 or 2 bytes into integers of up to 4 bytes, with the first part lowest."""
    size = parts[0].dtype.itemsize
    per_register = min(_REGISTER_BYTES // size, len(parts))
    register = dtypes.UNSIGNED[size * per_register]
    shifted = [
        part.view(dtypes.UNSIGNED[size]).to(register) << (8 * size * (k % per_register))
        for k, part in enumerate(parts)
    ]
    return [
        functools.reduce(operator.or_, shifted[k : k + per_register])
        for k in range(0, len(shifted), per_register)
    ]


def store_rounded(machine: Machine, address: Value, singles: Sequence[Value], dtype: DType) -> None:
    """Round float32 values to float16 or bfloat16, and store them as one vector.

    The card rounds two in one instruction, but loses a NaN's sign. So if any value is NaN, all take
    the ordinary cast.
    """
    ptx_type = "f16" if dtype == dtypes.float16 else "bf16"
    signature = ir.FunctionType(ir.IntType(32), [ir.FloatType()] * 2)
    round_pair = ir.InlineAsm(signature, f"cvt.rn.{ptx_type}x2.f32 $0, $1, $2;", "=r,f,f")
    has_nan = functools.reduce(operator.or_, [x != x for x in singles])
    with machine.builder.if_else(has_nan.ir, likely=False) as (rare, usual):
        with rare:
            store_vectors(machine, address, [encode(x, dtype)[0] for x in singles])
        with usual:
            pairs = zip(singles[::2], singles[1::2], strict=True)
            packed = [machine.builder.call(round_pair, [high.ir, low.ir]) for low, high in pairs]
            store_vectors(machine, address, [Value(machine, x, dtypes.uint32) for x in packed])


def load(machine: Machine, address: Value, storage: Storage, count: int) -> list[list[Value]]:
    """Load `count` neighbouring elements, and return the parts of each.

    More than one are read as vectors, so the address must then be vector-aligned.
    """
    part, per_element = storage
    size = part.itemsize
    if count == 1:
        return [[machine.load(address + k * size, part) for k in range(per_element)]]
    # Small parts are loaded in whole registers, and then shifted out of those.
    total_bytes = count * storage.size
    lane = dtypes.UNSIGNED[min(max(size, _REGISTER_BYTES), total_bytes)]
    vector_bytes = min(total_bytes, VECTOR_BYTES)
    vectors = [
        machine.load(address + offset, lane, vector_bytes // lane.itemsize)
        for offset in range(0, total_bytes, vector_bytes)
    ]
    parts = [
        (bits >> shift).to(part)
        for vector in vectors
        for bits in machine.unpack(vector)
        for shift in range(0, 8 * lane.itemsize, 8 * size)
    ]
    return [parts[k : k + per_element] for k in range(0, len(parts), per_element)]


def read(machine: Machine, address: Value, graph: Graph, operand: int) -> Any:
    """Return an operand's entry for `Inputs`: its element's parts, or an anchor's function."""
    storage = graph.operands[operand]
    if operand in graph.anchors:
        return lambda distance: load(machine, address + distance, storage, 1)[0]
    return load(machine, address, storage, 1)[0]


DrawCache = dict[tuple[Draws, int], list[Value]]
"""The draws that a thread has made so far, by request and by counter, numbered from its first."""


class NeighbourInputs(Inputs):
    """The inputs of the element at position `first + number`, where `first` starts a counter.

    A thread's elements are given the same `drawn`, so that Philox runs once for each counter.
    """

    def __init__(
        self,
        first: Value,
        number: int,
        drawn: DrawCache,
        key: Key,
        scalars: Mapping[int, Value],
        operands: Sequence[Any],
    ) -> None:
        self._first = first
        self._number = number
        self._drawn = drawn
        super().__init__(first + number, key, scalars, operands)

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        counter, within = divmod(self._number, draws.per_counter)
        # Draws under a part's or a retry's key are not shared, and nor are those made in a branch,
        # which do not exist after it.
        in_branch = cast(Machine, self._first.machine).open_branches
        drawn = self._drawn if key is self.key and not in_branch else {}
        if (draws, counter) not in drawn:
            first_counter = self._first // draws.per_counter
            drawn[draws, counter] = counter_draws(first_counter + counter, key, draws.bits)
        start = within // draws.shared * draws.count
        return drawn[draws, counter][start : start + draws.count]

    def pair(self, even: Value, odd: Value) -> Value:
        return odd if self._number % 2 else even
