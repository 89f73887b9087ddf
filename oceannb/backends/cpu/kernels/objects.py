"""Python's and NumPy's objects, as compiled code sees them. An object is its address.

This is all that the package knows of their C side: CPython's stable functions, the layouts of its
simplest objects, and NumPy 2's ABI. A kernel that uses any of it must hold the GIL.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ....core.dtypes import float64, int32, int64
from ....formulas.values import Value
from ...machine import Machine, traced
from ...words import WORD
from .compiler import subroutine
from .intrinsics import peek, poke, scratch

_HEADER = object.__basicsize__

_C_TYPES = {
    "pointer": ir.IntType(8).as_pointer(),
    "long": ir.IntType(64),
    "int": ir.IntType(32),
    "double": ir.DoubleType(),
    "void": ir.VoidType(),
}


def _c_function(returns: str, name: str | None, *parameters: str) -> Any:
    """A kernel gives and gets every integer and pointer as an int64.

    Without a name, the function's address comes before its arguments.
    """

    @traced({"void": types.void, "double": types.float64}.get(returns, types.int64))
    def emit(machine: Machine, *arguments: Value) -> Value | None:
        pairs = zip(arguments if name else arguments[1:], parameters, strict=True)
        given = [_to_c(machine, *pair) for pair in pairs]
        if name:
            result = machine.builtin(name, _C_TYPES[returns], *given)
        else:
            kind = ir.FunctionType(_C_TYPES[returns], [x.type for x in given])
            result = machine.builder.call(machine.pointer(arguments[0], kind), given)
        if returns == "pointer":
            return Value(machine, machine.builder.ptrtoint(result, _C_TYPES["long"]), int64)
        if returns == "int":
            return Value(machine, result, int32).to(int64)
        return Value(machine, result, float64 if returns == "double" else int64)

    return emit


def _to_c(machine: Machine, value: Value, kind: str) -> ir.Value:
    if kind == "pointer":
        return machine.pointer(value, ir.IntType(8))
    return value.to({"long": int64, "int": int32, "double": float64}[kind]).ir


retain = _c_function("void", "Py_IncRef", "pointer")
release = _c_function("void", "Py_DecRef", "pointer")
hash_of = _c_function("long", "PyObject_Hash", "pointer")
is_subtype = _c_function("int", "PyType_IsSubtype", "pointer", "pointer")
drop_gil = _c_function("pointer", "PyEval_SaveThread")
take_gil = _c_function("void", "PyEval_RestoreThread", "pointer")
no_memory = _c_function("pointer", "PyErr_NoMemory")
low_bits = _c_function("long", "PyLong_AsUnsignedLongLongMask", "pointer")
new_int = _c_function("pointer", "PyLong_FromLongLong", "long")
new_bytes = _c_function("pointer", "PyBytes_FromStringAndSize", "pointer", "long")
new_tuple = _c_function("pointer", "PyTuple_New", "long")
dict_item = _c_function("pointer", "PyDict_GetItemWithError", "pointer", "pointer")
"""A borrowed reference, so only for a dictionary that never changes."""
as_float = _c_function("double", "PyFloat_AsDouble", "pointer")
call = _c_function("pointer", "PyObject_Vectorcall", "pointer", "pointer", "long", "pointer")
call_method = _c_function(
    "pointer", "PyObject_VectorcallMethod", "pointer", "pointer", "long", "pointer"
)
give_item = _c_function("int", "PyTuple_SetItem", "pointer", "long", "pointer")
set_item = _c_function("int", "PyObject_SetItem", "pointer", "pointer", "pointer")
new_float = _c_function("pointer", "PyFloat_FromDouble", "double")
as_long = _c_function("long", "PyLong_AsLongLongAndOverflow", "pointer", "pointer")
error = _c_function("pointer", "PyErr_Occurred")
error_is = _c_function("int", "PyErr_ExceptionMatches", "pointer")
clear_error = _c_function("void", "PyErr_Clear")
set_error = _c_function("void", "PyErr_SetObject", "pointer", "pointer")
check_signals = _c_function("int", "PyErr_CheckSignals")
_capsule_name = _c_function("pointer", "PyCapsule_GetName", "pointer")
_capsule_pointer = _c_function("pointer", "PyCapsule_GetPointer", "pointer", "pointer")
_empty = _c_function("pointer", None, "int", "pointer", "pointer", "int")
_scalar = _c_function("pointer", None, "pointer", "pointer", "pointer")
_next_uint64 = _c_function("long", None, "pointer")


def _field(offset: int, dtype: np.dtype = int64) -> Any:
    return traced(types.int64)(lambda machine, owner: machine.load(owner + offset, dtype).to(int64))


def slots_of(owner: type) -> list[Any]:
    """What reads each of a class's `__slots__`, in alphabetical order, as Python lays them out."""
    return [_field(_HEADER + k * WORD) for k in range(len(vars(owner)["__slots__"]))]


@traced(types.int64)
def tuple_item(machine: Machine, owner: Value, index: Value) -> Value:
    return machine.load(owner + tuple.__basicsize__ + index * WORD, int64)


size_of = _field(_HEADER)
"""Of a tuple or a list."""
items_of = _field(_HEADER + WORD)
"""The address of a list's items."""
type_of = _field(_HEADER - WORD)
value_bits = _field(_HEADER)
"""Of a float or a NumPy scalar, in the low end of a word."""

data_of, shape_of, strides_of, dtype_of = (_field(_HEADER + k * WORD) for k in (0, 2, 3, 5))
rank_of, flags_of = (_field(_HEADER + k * WORD, int32) for k in (1, 6))

dtype_code = _field(_HEADER + WORD)
"""A dtype's kind, byte order and number, which tell all supported ones apart."""
itemsize_of = _field(_HEADER + 3 * WORD)


type_number = _field(_HEADER + WORD + 4, int32)

C_CONTIGUOUS_FLAG, ALIGNED_FLAG = 0x1, 0x100


@subroutine
def _opened(capsule: int) -> int:
    return _capsule_pointer(capsule, _capsule_name(capsule))


@subroutine
def new_array(api: int, rank: int, shape: int, dtype: int) -> int:
    """NumPy's `PyArray_Empty`."""
    return _empty(peek(_opened(api), 184), rank, shape, retained(dtype), 0)


@subroutine
def new_scalar(api: int, address: int, dtype: int) -> int:
    """NumPy's `PyArray_Scalar`."""
    return _scalar(peek(_opened(api), 60), address, dtype, 0)


@subroutine
def two_draws(bitgen: int) -> tuple[int, int]:
    """Of NumPy's `bitgen_t`, which starts with a state and its `next_uint64`."""
    state, function = peek(bitgen, 0), peek(bitgen, 1)
    return _next_uint64(function, state), _next_uint64(function, state)


@subroutine
def retained(item: int) -> int:
    retain(item)
    return item


_reserve_word = scratch(WORD)


@subroutine
def call_with(function: int, argument: int) -> int:
    """A new reference, or null for an error."""
    arguments = _reserve_word()
    poke(arguments, 0, argument)
    return call(function, arguments, 1, 0)


@subroutine
def call_with_integer(function: int, integer: int) -> int:
    argument = new_int(integer)
    result = call_with(function, argument) if argument else 0
    release(argument)
    return result


@subroutine
def tuple_of(items: tuple[int, ...]) -> int:
    """Takes over the references. If any is null, so is the result."""
    are_all_there = True
    for k in range(len(items)):
        are_all_there &= items[k] != 0
    result = new_tuple(len(items)) if are_all_there else 0
    for k in range(len(items)):
        if result:
            give_item(result, k, items[k])
        else:
            release(items[k])
    return result


@subroutine
def constants_of(own: int) -> int:
    """The address of what `loading.builtin` was given."""
    return data_of(tuple_item(own, 0))
