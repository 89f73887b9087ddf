"""What CPU kernels do with raw addresses: read tables, take memory, share work, sleep."""

import sys
from typing import Any

from llvmlite import ir
from numba import types

from ....core.dtypes import DType, float64, int64
from ....formulas.values import Value
from ... import numba_internals
from ...machine import Machine, llvm_type, traced
from ...words import CACHE_LINE, WORD


def accessors(dtype: DType) -> tuple[Any, Any]:
    """What read and write item `index` of a dense table, in a form that LLVM can vectorise."""
    kind, wide = llvm_type(dtype), float64 if dtype.kind == "f" else int64

    def place(machine: Machine, table: Value, index: Value) -> ir.Value:
        return machine.builder.gep(machine.pointer(table, kind), [index.to(int64).ir])

    @traced(types.float64 if dtype.kind == "f" else types.int64)
    def read(machine: Machine, table: Value, index: Value) -> Value:
        item = machine.builder.load(place(machine, table, index), align=1, typ=kind)
        return Value(machine, item, dtype).to(wide)

    @traced()
    def write(machine: Machine, table: Value, index: Value, item: Value) -> None:
        machine.builder.store(item.to(dtype).ir, place(machine, table, index), align=1)

    return read, write


peek, poke = accessors(int64)
peek_real, poke_real = accessors(float64)


def reader(record: Any) -> Any:
    """A kernel function that reads one row of a table whose rows are a named tuple of integers."""
    count = len(record._fields)

    @traced(types.NamedUniTuple(types.int64, count, record))
    def read(machine: Machine, table: Value, row: Value) -> list[Value]:
        return [machine.load(table + (row * count + k) * WORD, int64) for k in range(count)]

    return read


def on_stack(machine: Machine, size: int) -> Value:
    """The address of `size` bytes that last until the kernel returns.

    Keep it to a few KiB: a thread may have 64, of which spilled registers can take half.
    """
    with machine.builder.goto_entry_block():
        memory = machine.builder.alloca(ir.ArrayType(ir.IntType(8), size))
        memory.align = CACHE_LINE
    return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)


def scratch(size: int) -> Any:
    """`on_stack`, as a function for kernels."""
    return traced(types.int64)(lambda machine: on_stack(machine, size))


@traced(types.int64)
def lines_on_stack(machine: Machine, count: Value) -> Value:
    """As `on_stack`, for a number of cache lines that is known only as the kernel runs."""
    memory = machine.builder.alloca(ir.ArrayType(ir.IntType(8), CACHE_LINE), count.ir)
    memory.align = CACHE_LINE
    return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)


def on_heap(machine: Machine, size: Value) -> Value:
    """0 if there is no memory. An array would take far longer to compile."""
    memory = machine.builtin("malloc", ir.IntType(8).as_pointer(), size.ir)
    return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)


def release(machine: Machine, address: Value) -> None:
    machine.builtin("free", ir.VoidType(), machine.pointer(address, ir.IntType(8)))


malloc, free = traced(types.int64)(on_heap), traced()(release)


@traced(types.int64)
def multiply_high(machine: Machine, a: Value, b: Value) -> Value:
    """The high word of an unsigned product."""
    return machine.high_product(a.to(int64), b.to(int64))


@traced(types.int64)
def bit_length(machine: Machine, x: Value) -> Value:
    return 64 - Value(machine, machine.builder.ctlz(x.ir, ir.IntType(1)(0)), int64)


@traced(types.int64)
def fetch_add(machine: Machine, counter: Value, amount: Value) -> Value:
    pointer = machine.pointer(counter, amount.ir.type)
    return Value(machine, machine.builder.atomic_rmw("add", pointer, amount.ir, "seq_cst"), int64)


@traced(types.int64)
def swap(machine: Machine, address: Value, word: Value) -> Value:
    pointer = machine.pointer(address, word.ir.type)
    return Value(machine, machine.builder.atomic_rmw("xchg", pointer, word.ir, "seq_cst"), int64)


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


def copy_bytes(machine: Machine, dst: Value, src: Value, count: Value) -> None:
    to, start = (machine.pointer(address, ir.IntType(8)) for address in (dst, src))
    numba_internals.emit_memmove(machine.builder, to, start, count.ir)


def set_bytes(machine: Machine, dst: Value, byte: Value, count: Value) -> None:
    to = machine.pointer(dst, ir.IntType(8))
    numba_internals.emit_memset(machine.builder, to, byte.ir, count.ir)


def prefetch(machine: Machine, address: Value) -> None:
    """Start to read a cache line. Any address is safe."""
    hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # read, into L2, data
    pointer = machine.pointer(address, ir.IntType(8))
    machine.builtin(f"llvm.prefetch.{pointer.type.intrinsic_name}", ir.VoidType(), pointer, *hints)


_BYTE, _INT = ir.IntType(8), ir.IntType(32)


@traced(types.int64)
def new_bell(machine: Machine) -> Value:
    """What a thread sleeps on: one of Python's locks, which need no GIL.

    It has been rung once. 0 if there is no memory.
    """
    lock = machine.builtin("PyThread_allocate_lock", _BYTE.as_pointer())
    return Value(machine, machine.builder.ptrtoint(lock, ir.IntType(64)), int64)


@traced()
def wait_for(machine: Machine, bell: Value) -> None:
    machine.builtin("PyThread_acquire_lock", _INT, machine.pointer(bell, _BYTE), _INT(1))


@traced()
def ring(machine: Machine, bell: Value) -> None:
    machine.builtin("PyThread_release_lock", ir.VoidType(), machine.pointer(bell, _BYTE))
