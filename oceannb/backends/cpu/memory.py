"""What CPU kernels do with raw addresses: read tables, call each other, share work."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...core.dtypes import bool_, int64
from ...formulas.values import Value
from ..machine import Machine, traced
from .compiler import SIGNATURE

WORD = 8
CACHE_LINE = 64


@traced(types.int64)
def peek(machine: Machine, table: Value, index: Value) -> Value:
    return machine.load(table + index * WORD, int64)


@traced()
def poke(machine: Machine, table: Value, index: Value, word: Value) -> None:
    machine.store(table + index * WORD, word)


def reader(record: Any) -> Any:
    """A kernel function that reads a named tuple of integers from an address."""
    count = len(record._fields)

    @traced(types.NamedUniTuple(types.int64, count, record))
    def read(machine: Machine, address: Value) -> list[Value]:
        return [machine.load(address + field * WORD, int64) for field in range(count)]

    return read


def scratch(size: int) -> Any:
    """A kernel function that gives the address of `size` bytes on the stack."""

    @traced(types.int64)
    def reserve(machine: Machine) -> Value:
        with machine.builder.goto_entry_block():
            memory = machine.builder.alloca(ir.ArrayType(ir.IntType(8), size))
            memory.align = 64
        return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)

    return reserve


def _call(machine: Machine, kernel: Value, arguments: Sequence[Value]) -> Any:
    convention = machine.context.call_conv
    function = machine.pointer(kernel, convention.get_function_type(types.void, SIGNATURE.args))
    status, _ = convention.call_function(
        machine.builder, function, types.void, SIGNATURE.args, [value.ir for value in arguments]
    )
    return status


@traced()
def invoke(machine: Machine, kernel: Value, *arguments: Value) -> None:
    """Call the kernel at an address. An exception from a user's function passes through."""
    status = _call(machine, kernel, arguments)
    with cgutils.if_unlikely(machine.builder, status.is_error):
        machine.context.call_conv.return_status_propagate(machine.builder, status)


@traced(types.boolean)
def succeeds(machine: Machine, kernel: Value, *arguments: Value) -> Value:
    """Call the kernel at an address, and say whether it returned without an exception."""
    return Value(machine, _call(machine, kernel, arguments).is_ok, bool_)


@traced(types.int64)
def fetch_add(machine: Machine, counter: Value, amount: Value) -> Value:
    pointer = machine.pointer(counter, amount.ir.type)
    return Value(machine, machine.builder.atomic_rmw("add", pointer, amount.ir, "monotonic"), int64)


@traced()
def fence(machine: Machine) -> None:
    """Make this thread's streaming stores visible to the others."""
    if machine.builder.module.triple.startswith("x86_64"):
        machine.builtin("llvm.x86.sse.sfence", ir.VoidType())
    else:
        machine.builder.fence("seq_cst")


@traced()
def copy_bytes(machine: Machine, dst: Value, src: Value, count: Value) -> None:
    pointers = [machine.pointer(address, ir.IntType(8)) for address in (dst, src)]
    cgutils.raw_memcpy(machine.builder, *pointers, count.ir, 1)


@traced()
def prefetch(machine: Machine, address: Value) -> None:
    """Start to read a cache line. Any address is safe."""
    hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # read, into L2, data
    pointer = machine.pointer(address, ir.IntType(8))
    machine.builtin("llvm.prefetch.p0", ir.VoidType(), pointer, *hints)
