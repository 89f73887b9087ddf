"""Makes Python's built-in functions and methods from the addresses of compiled code."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")

FAST_CALL, _WITH_KEYWORDS = 0x80, 0x02
BYTES_FIELD = bytes.__basicsize__ - 1
"""Where a bytes object keeps its contents."""
NUMPY_API = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
"""The capsule of NumPy's C functions, in which each keeps its number."""


class Definition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _api(name: str, returns: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


_OBJECT = ctypes.py_object
_new_function = _api("PyCFunction_NewEx", _OBJECT, ctypes.c_void_p, _OBJECT, ctypes.c_void_p)
_new_method, _retain = (
    _api("PyInstanceMethod_New", _OBJECT, _OBJECT),
    _api("Py_IncRef", None, _OBJECT),
)


def keep_for_ever(item: Item) -> Item:
    """For what compiled code knows by address. At exit, Python might free it before a last call."""
    _retain(item)
    return item


def new_function(definition: Definition, own: Any) -> Callable[..., Any]:
    """`own` is the code's first argument, and must hold on to the definition."""
    return _new_function(ctypes.addressof(definition), own, None)


def new_method(name: str, doc: str, own: Callable[..., Any]) -> tuple[Any, Definition]:
    """A method that calls `own`, until its definition is given another address.

    That code gets `(own, arguments, count, keywords)`, just as `PyObject_Vectorcall` does.
    """
    address = ctypes.cast(ctypes.pythonapi.PyObject_Vectorcall, ctypes.c_void_p)
    definition = Definition(name.encode(), address, FAST_CALL | _WITH_KEYWORDS, doc.encode())
    keep_for_ever((own, definition))
    return _new_method(new_function(definition, own)), definition


def held_offset(lock: Any) -> int:
    """Where locks like this free one have a word that is 0 only while they are free.

    If they have none, it is the offset of the count of references, which is never 0.
    """
    word = ctypes.sizeof(ctypes.c_int64)
    words = (ctypes.c_int64 * (type(lock).__basicsize__ // word)).from_address(id(lock))
    free = list(words)
    with lock:
        changed = [k * word for k, before in enumerate(free) if before == 0 != words[k]]
    return changed[0] if changed else 0
