"""What CPU kernels need beyond arithmetic: memory, atomic operations, fences and semaphores."""

import sys

from llvmlite import ir
from numba import types

from ....core.dtypes import int64
from ....formulas.values import Value
from ... import numba_internals
from ...machine import Machine, traced
from ...words import CACHE_LINE


def on_stack(machine: Machine, size: int) -> Value:
    """Reserve `size` bytes until the kernel returns, and return their address.

    Keep it to a few KiB: a thread's stack may have 64, of which spilled registers can take half.
    """
    with machine.builder.goto_entry_block():
        memory = machine.builder.alloca(ir.ArrayType(ir.IntType(8), size))
        memory.align = CACHE_LINE
    return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)


@traced(types.int64)
def lines_on_stack(machine: Machine, count: Value) -> Value:
    """Reserve a number of cache lines that is known only as the kernel runs."""
    memory = machine.builder.alloca(ir.ArrayType(ir.IntType(8), CACHE_LINE), count.ir)
    memory.align = CACHE_LINE
    return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)


def on_heap(machine: Machine, size: Value) -> Value:
    """Call `malloc`, which returns 0 if it fails. A NumPy array would be far slower to compile."""
    memory = machine.call_external("malloc", ir.IntType(8).as_pointer(), size.ir)
    return Value(machine, machine.builder.ptrtoint(memory, ir.IntType(64)), int64)


def release(machine: Machine, address: Value) -> None:
    machine.call_external("free", ir.VoidType(), machine.pointer(address, ir.IntType(8)))


malloc, free = traced(types.int64)(on_heap), traced()(release)


@traced(types.int64)
def multiply_high(machine: Machine, a: Value, b: Value) -> Value:
    """Return the high word of an unsigned product."""
    return machine.high_product(a.to(int64), b.to(int64))


@traced(types.int64)
def bit_length(machine: Machine, x: Value) -> Value:
    return 64 - Value(machine, machine.builder.ctlz(x.ir, ir.IntType(1)(0)), int64)


@traced(types.int64)
def fetch_add(machine: Machine, counter: Value, amount: Value) -> Value:
    """Add to an `Atomic`, and return the value that it had."""
    pointer = machine.pointer(counter, amount.ir.type)
    return Value(machine, machine.builder.atomic_rmw("add", pointer, amount.ir, "seq_cst"), int64)


@traced(types.int64)
def swap(machine: Machine, atomic: Value, word: Value) -> Value:
    """Set an `Atomic`, and return the value that it had."""
    pointer = machine.pointer(atomic, word.ir.type)
    return Value(machine, machine.builder.atomic_rmw("xchg", pointer, word.ir, "seq_cst"), int64)


@traced()
def yield_core(machine: Machine) -> None:
    machine.call_external(
        "SwitchToThread" if sys.platform == "win32" else "sched_yield", ir.IntType(32)
    )


@traced()
def fence(machine: Machine) -> None:
    """Make this thread's streaming stores visible to the others."""
    if machine.builder.module.triple.startswith("x86_64"):
        machine.call_external("llvm.x86.sse.sfence", ir.VoidType())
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
    machine.call_external(
        f"llvm.prefetch.{pointer.type.intrinsic_name}", ir.VoidType(), pointer, *hints
    )


_BYTE, _INT = ir.IntType(8), ir.IntType(32)


@traced(types.int64)
def new_semaphore(machine: Machine) -> Value:
    """Make a binary semaphore that starts at 1, or return 0 if there is no memory.

    It is one of CPython's own locks, which need no GIL, and which any thread may release.
    """
    lock = machine.call_external("PyThread_allocate_lock", _BYTE.as_pointer())
    return Value(machine, machine.builder.ptrtoint(lock, ir.IntType(64)), int64)


@traced()
def wait_on_semaphore(machine: Machine, semaphore: Value) -> None:
    machine.call_external("PyThread_acquire_lock", _INT, machine.pointer(semaphore, _BYTE), _INT(1))


@traced()
def post_semaphore(machine: Machine, semaphore: Value) -> None:
    machine.call_external("PyThread_release_lock", ir.VoidType(), machine.pointer(semaphore, _BYTE))
