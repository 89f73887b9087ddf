"""Loads, stores and draws of a GPU thread's elements, at trace time."""

import functools
import operator
from collections.abc import Sequence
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

VECTOR_BYTES = 16


def store(machine: Machine, address: Value, parts: Sequence[Value], vectors: bool) -> None:
    size = parts[0].dtype.itemsize
    if not vectors:
        for k, part in enumerate(parts):
            machine.store(address + k * size, part)
        return
    # Only vectors of whole registers are sure to become one instruction.
    if size < 4:
        group = min(4 // size, len(parts))
        word = dtypes.UNSIGNED[size * group]
        lanes = [
            p.view(dtypes.UNSIGNED[size]).to(word) << (8 * size * (k % group))
            for k, p in enumerate(parts)
        ]
        parts = [
            functools.reduce(operator.or_, lanes[k : k + group])
            for k in range(0, len(lanes), group)
        ]
        size = word.itemsize
    for k in range(0, len(parts), VECTOR_BYTES // size):
        machine.store(address + k * size, machine.pack(parts[k : k + VECTOR_BYTES // size]))


def store_rounded(machine: Machine, address: Value, singles: Sequence[Value], dtype: DType) -> None:
    """As one vector of float16 or bfloat16. The card rounds two at once, but loses a NaN's sign."""
    code, word = "f16" if dtype == dtypes.float16 else "bf16", ir.IntType(32)
    kind = ir.FunctionType(word, [ir.FloatType()] * 2)
    convert = ir.InlineAsm(kind, f"cvt.rn.{code}x2.f32 $0, $1, $2;", "=r,f,f")
    has_nan = functools.reduce(operator.or_, [x != x for x in singles])
    with machine.builder.if_else(has_nan.ir, likely=False) as (rare, usual):
        with rare:
            store(machine, address, [encode(x, dtype)[0] for x in singles], True)
        with usual:
            pairs = zip(singles[::2], singles[1::2], strict=True)
            packed = [machine.builder.call(convert, [high.ir, low.ir]) for low, high in pairs]
            store(machine, address, [Value(machine, x, dtypes.uint32) for x in packed], True)


def load(machine: Machine, address: Value, storage: Storage, count: int) -> list[list[Value]]:
    """The parts of `count` elements. More than one are read as aligned vectors."""
    part, per_element = storage
    size, total = part.itemsize, count * storage.size
    if count == 1:
        return [[machine.load(address + k * size, part) for k in range(per_element)]]
    word, vector = dtypes.UNSIGNED[min(max(size, 4), total)], min(total, VECTOR_BYTES)
    loaded = [
        machine.load(address + k, word, vector // word.itemsize) for k in range(0, total, vector)
    ]
    shifts = range(0, 8 * word.itemsize, 8 * size)
    parts = [(w >> shift).to(part) for x in loaded for w in machine.unpack(x) for shift in shifts]
    return [parts[k : k + per_element] for k in range(0, len(parts), per_element)]


def read(machine: Machine, address: Value, graph: Graph, operand: int) -> Any:
    """One element of an operand, as `Inputs` takes it."""
    storage = graph.operands[operand]
    if operand in graph.anchors:
        return lambda distance: load(machine, address + distance, storage, 1)[0]
    return load(machine, address, storage, 1)[0]


class NeighbourInputs(Inputs):
    """Element `number` of a thread whose first starts a Philox counter. They share `drawn`."""

    def __init__(
        self, first: Value, number: int, drawn: dict[Any, list[Value]], *rest: Any
    ) -> None:
        self._first, self._number, self._made = first, number, drawn
        super().__init__(first + number, *rest)

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        counter, within = divmod(self._number, draws.per_counter)
        in_branch = cast(Machine, self._first.machine).open_branches
        drawn = self._made if key is self.key and not in_branch else {}  # a retry's are its own
        if (draws, counter) not in drawn:
            first = self._first // draws.per_counter
            drawn[draws, counter] = counter_draws(first + counter, key, draws.bits)
        return drawn[draws, counter][within // draws.shared * draws.count :][: draws.count]

    def pair(self, even: Value, odd: Value) -> Value:
        return odd if self._number % 2 else even
