"""Calls of kernels by their addresses, from other kernels and from Python."""

from llvmlite import ir
from numba import types

from ....core.dtypes import int64
from ....formulas.values import Value
from ...machine import Machine, traced
from ...words import WORD
from ..loading import Invocation
from . import objects as c
from .intrinsics import peek, poke, reader, scratch

_MOST_ARGUMENTS = 10
_read_invocation, _reserve_arguments = reader(Invocation), scratch(_MOST_ARGUMENTS * WORD)


def _call(machine: Machine, address: Value, *arguments: Value) -> Value:
    word = ir.IntType(64)
    kernel = machine.pointer(address, ir.FunctionType(word, [word] * len(arguments)))
    return Value(machine, machine.builder.call(kernel, [x.to(int64).ir for x in arguments]), int64)


call_kernel = traced(types.int64)(_call)
"""`call_kernel(address, *arguments)` gives its status, which is 0 unless it has failed."""


@traced(types.int64)
def _call_with_table(machine: Machine, address: Value, table: Value) -> Value:
    """In C's convention, a function takes no notice of spare arguments."""
    arguments = [machine.load(table + k * WORD, int64) for k in range(_MOST_ARGUMENTS)]
    return _call(machine, address, *arguments)


def invoke(own: int, given: int, count: int) -> int:
    """The built-in function that is `Kernel.call`."""
    invocation, arguments = _read_invocation(c.constants_of(own), 0), _reserve_arguments()
    for k in range(_MOST_ARGUMENTS):
        poke(arguments, k, c.low_bits(peek(given, k)) if k < count else 0)
    state = c.drop_gil()
    status = _call_with_table(invocation.address, arguments)
    c.take_gil(state)
    if status:
        return c.call_with_integer(invocation.raise_for, status)
    return c.retained(invocation.none)
