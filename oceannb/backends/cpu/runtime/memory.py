"""What CPU kernels do with raw addresses: read tables, call each other, share work."""

import sys
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from ....core.dtypes import bool_, int64
from ....formulas.values import Value
from ... import numba_internals
from ...machine import Machine, traced
from .compiler import SIGNATURE

WORD = 8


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
    return numba_internals.emit_call_by_address(
        machine.context, machine.builder, kernel.ir, SIGNATURE, [value.ir for value in arguments]
    )


@traced()
def invoke(machine: Machine, kernel: Value, *arguments: Value) -> None:
    """Call the kernel at an address. An exception from a user's function passes through."""
    status = _call(machine, kernel, arguments)
    numba_internals.emit_raise_if_failed(machine.context, machine.builder, status)


@traced(types.boolean)
def fails(machine: Machine, record: Value, kernel: Value, *arguments: Value) -> Value:
    """Call the kernel at an address. If it raises, keep the exception in two words at `record`."""
    status = _call(machine, kernel, arguments)
    numba_internals.emit_keep_failure(machine.builder, status, record.ir)
    return Value(machine, numba_internals.emit_failed(status), bool_)


@traced()
def raise_kept(machine: Machine, code: Value, details: Value) -> None:
    numba_internals.emit_raise_kept(machine.context, machine.builder, code.ir, details.ir)


@traced(types.int64)
def fetch_add(machine: Machine, counter: Value, amount: Value) -> Value:
    pointer = machine.pointer(counter, amount.ir.type)
    return Value(machine, machine.builder.atomic_rmw("add", pointer, amount.ir, "seq_cst"), int64)


@traced()
def yield_core(machine: Machine) -> None:
    machine.builtin("SwitchToThread" if sys.platform == "win32" else "sched_yield", ir.IntType(32))


@traced()
def fence(machine: Machine) -> None:
    """Make this thread's streaming stores visible to the others."""
    if machine.builder.module.triple.startswith("x86_64"):
        machine.builtin("llvm.x86.sse.sfence", ir.VoidType())
    else:
        machine.builder.fence("seq_cst")


@traced()
def copy_bytes(machine: Machine, dst: Value, src: Value, count: Value) -> None:
    to, start = (machine.pointer(address, ir.IntType(8)) for address in (dst, src))
    numba_internals.emit_memcpy(machine.builder, to, start, count.ir)


@traced()
def prefetch(machine: Machine, address: Value) -> None:
    """Start to read a cache line. Any address is safe."""
    hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # read, into L2, data
    pointer = machine.pointer(address, ir.IntType(8))
    machine.builtin(f"llvm.prefetch.{pointer.type.intrinsic_name}", ir.VoidType(), pointer, *hints)
