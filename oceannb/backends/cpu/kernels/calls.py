"""Calls a kernel by its address, from another kernel or from Python."""

from llvmlite import ir
from numba import types

from ....core.dtypes import int64
from ....formulas.values import Value
from ...machine import Machine, traced
from ...words import WORD
from ..loading import Invocation
from ..structs import Objects, Words
from . import c_api
from .objects import TupleObject, constants_address
from .pointers import PyObject, caster, stack_room

_MOST_ARGUMENTS = 10
_as_invocation = caster(Invocation)
_reserve_arguments = stack_room(Words, _MOST_ARGUMENTS)


@traced(types.int64)
def call_kernel(machine: Machine, address: Value, *arguments: Value) -> Value:
    """Call a kernel on integers and pointers. Return its status, which is 0 unless it failed."""
    return _emit_call(machine, address, arguments)


@traced(types.int64)
def _call_with_words(machine: Machine, address: Value, words: Value) -> Value:
    """Call a kernel that takes the first few of these words. C's convention ignores the rest."""
    arguments = tuple(machine.load(words + k * WORD, int64) for k in range(_MOST_ARGUMENTS))
    return _emit_call(machine, address, arguments)


def _emit_call(machine: Machine, address: Value, arguments: tuple[Value, ...]) -> Value:
    word = ir.IntType(64)
    kernel = machine.pointer(address, ir.FunctionType(word, [word] * len(arguments)))
    return Value(machine, machine.builder.call(kernel, [x.to(int64).ir for x in arguments]), int64)


def invoke(closure: TupleObject, arguments: Objects, count: int) -> PyObject:
    """Run a kernel on Python's integers, without the GIL. This is the built-in `Kernel.call`."""
    invocation = _as_invocation(constants_address(closure))
    words = _reserve_arguments()
    for k in range(_MOST_ARGUMENTS):
        words[k] = c_api.low_bits(arguments[k]) if k < count else 0
    kernel = invocation.address
    thread_state = c_api.drop_gil()
    status = _call_with_words(kernel, words)
    c_api.take_gil(thread_state)
    if status:
        return c_api.call_with_integer(invocation.raise_for, status)
    return c_api.retained(invocation.none)
