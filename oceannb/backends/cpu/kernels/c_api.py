"""The C functions of CPython and NumPy that kernels call. All but `take_gil` need the GIL.

As in C, a function that returns an object returns a new reference, or null with an error set.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from ....core.dtypes import float64, int32, int64
from ....formulas.values import Value
from ...machine import Machine, traced
from ..structs import Objects, Words
from .compiler import subroutine
from .objects import ArrayObject, BitGenerator, DTypeObject, as_array
from .pointers import NULL, PyObject, as_words, numba_type, stack_room

_POINTER = ir.IntType(8).as_pointer()

# Each C type's LLVM type, and its type in a kernel.
_C_TYPES: dict[str, tuple[ir.Type, Any]] = {
    "object": (_POINTER, PyObject),
    "pointer": (_POINTER, int),
    "long": (ir.IntType(64), int),
    "int": (ir.IntType(32), int),
    "double": (ir.DoubleType(), float),
    "void": (ir.VoidType(), None),
}
_NUMPY_EMPTY, _NUMPY_SCALAR = 184, 60  # indices in NumPy's table of C functions


def _c_function(returns: str, name: str | None, *parameters: str) -> Callable[..., Any]:
    """Declare a C function. If it has no name, a call gives its address before its arguments."""
    c_result, result_in_kernel = _C_TYPES[returns]

    @traced(numba_type(result_in_kernel))
    def emit(machine: Machine, *arguments: Value) -> Value | None:
        pairs = zip(arguments if name else arguments[1:], parameters, strict=True)
        converted = [_to_c(machine, *pair) for pair in pairs]
        if name:
            result = machine.call_external(name, c_result, *converted)
        else:
            signature = ir.FunctionType(c_result, [x.type for x in converted])
            result = machine.builder.call(machine.pointer(arguments[0], signature), converted)
        if returns in ("object", "pointer"):
            return Value(machine, machine.builder.ptrtoint(result, ir.IntType(64)), int64)
        if returns == "int":
            return Value(machine, result, int32).to(int64)
        return Value(machine, result, float64 if returns == "double" else int64)

    return emit


def _to_c(machine: Machine, value: Value, c_type: str) -> ir.Value:
    if c_type in ("object", "pointer"):
        return machine.pointer(value, ir.IntType(8))
    return value.to({"long": int64, "int": int32, "double": float64}[c_type]).ir


retain = _c_function("void", "Py_IncRef", "object")
release = _c_function("void", "Py_DecRef", "object")
"""Unlike the macro `Py_DECREF`, this takes null."""
drop_gil = _c_function("pointer", "PyEval_SaveThread")
take_gil = _c_function("void", "PyEval_RestoreThread", "pointer")

hash_of = _c_function("long", "PyObject_Hash", "object")
is_subtype = _c_function("int", "PyType_IsSubtype", "object", "object")
call = _c_function("object", "PyObject_Vectorcall", "object", "pointer", "long", "object")
call_method = _c_function(
    "object", "PyObject_VectorcallMethod", "object", "pointer", "long", "object"
)
set_item = _c_function("int", "PyObject_SetItem", "object", "object", "object")
dict_item = _c_function("object", "PyDict_GetItemWithError", "object", "object")
"""This returns a borrowed reference, so it suits only a dictionary that never changes."""

low_bits = _c_function("long", "PyLong_AsUnsignedLongLongMask", "object")
to_long = _c_function("long", "PyLong_AsLongLongAndOverflow", "object", "pointer")
to_double = _c_function("double", "PyFloat_AsDouble", "object")
new_int = _c_function("object", "PyLong_FromLongLong", "long")
new_float = _c_function("object", "PyFloat_FromDouble", "double")
new_bytes = _c_function("object", "PyBytes_FromStringAndSize", "pointer", "long")
new_tuple = _c_function("object", "PyTuple_New", "long")
set_tuple_item = _c_function("int", "PyTuple_SetItem", "object", "long", "object")
"""This steals the reference to the item."""

error = _c_function("object", "PyErr_Occurred")
"""This returns a borrowed reference to the type of the error that is set, or null."""
error_matches = _c_function("int", "PyErr_ExceptionMatches", "object")
clear_error = _c_function("void", "PyErr_Clear")
set_error = _c_function("void", "PyErr_SetObject", "object", "object")
no_memory = _c_function("object", "PyErr_NoMemory")
check_signals = _c_function("int", "PyErr_CheckSignals")

_capsule_name = _c_function("pointer", "PyCapsule_GetName", "object")
_capsule_pointer = _c_function("pointer", "PyCapsule_GetPointer", "object", "pointer")
_call_empty = _c_function("object", None, "int", "pointer", "object", "int")
_call_scalar = _c_function("object", None, "pointer", "object", "object")
_call_next_uint64 = _c_function("long", None, "pointer")

_reserve_argument = stack_room(Objects)


@subroutine
def _functions_in(capsule: Any) -> Words:
    return as_words(_capsule_pointer(capsule, _capsule_name(capsule)))


@subroutine
def new_array(numpy_api: Any, ndim: int, shape: Words, dtype: DTypeObject) -> ArrayObject:
    """Call NumPy's `PyArray_Empty`, which steals a reference to the dtype."""
    function = _functions_in(numpy_api)[_NUMPY_EMPTY]
    return as_array(_call_empty(function, ndim, shape, retained(dtype), 0))


@subroutine
def new_scalar(numpy_api: Any, data: int, dtype: DTypeObject) -> PyObject:
    """Call NumPy's `PyArray_Scalar`."""
    return _call_scalar(_functions_in(numpy_api)[_NUMPY_SCALAR], data, dtype, NULL)


@subroutine
def next_uint64(generator: BitGenerator) -> int:
    return _call_next_uint64(generator.next_uint64, generator.state)


@subroutine
def retained(item: PyObject) -> PyObject:
    """Return a new reference to an object."""
    retain(item)
    return item


@subroutine
def call_with(function: Any, argument: PyObject) -> PyObject:
    """Call a Python function of one argument."""
    arguments = _reserve_argument()
    arguments[0] = argument
    return call(function, arguments, 1, NULL)


@subroutine
def call_with_integer(function: Any, integer: int) -> PyObject:
    argument = new_int(integer)
    result = call_with(function, argument) if argument else NULL
    release(argument)
    return result


@subroutine
def tuple_of(items: Objects, count: int) -> PyObject:
    """Make a tuple, and steal the references to its items. If any is null, so is the result."""
    are_all_there = True
    for k in range(count):
        are_all_there &= items[k] is not NULL
    result = new_tuple(count) if are_all_there else NULL
    for k in range(count):
        if result:
            set_tuple_item(result, k, items[k])
        else:
            release(items[k])
    return result
