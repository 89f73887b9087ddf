"""A bell is what a thread sleeps on inside a kernel: one of Python's locks, which need no GIL."""

from llvmlite import ir
from numba import types

from ...core.dtypes import int64
from ...formulas.values import Value
from ..machine import Machine, traced

_BYTE, _INT = ir.IntType(8), ir.IntType(32)


@traced(types.int64)
def new_bell(machine: Machine) -> Value:
    """It has been rung once. 0 if there is no memory."""
    lock = machine.builtin("PyThread_allocate_lock", _BYTE.as_pointer())
    return Value(machine, machine.builder.ptrtoint(lock, ir.IntType(64)), int64)


@traced()
def wait_for(machine: Machine, bell: Value) -> None:
    machine.builtin("PyThread_acquire_lock", _INT, machine.pointer(bell, _BYTE), _INT(1))


@traced()
def ring(machine: Machine, bell: Value) -> None:
    machine.builtin("PyThread_release_lock", ir.VoidType(), machine.pointer(bell, _BYTE))
