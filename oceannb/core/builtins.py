"""Makes Python's built-in functions and methods from the addresses of compiled code."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")

FAST_CALL, _WITH_KEYWORDS = 0x80, 0x02
_HAS_GC = 1 << 14
BYTES_FIELD = bytes.__basicsize__ - 1
"""The offset of a bytes object's contents from its `id`."""
NUMPY_API = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
"""The capsule that holds NumPy's table of C functions. No function's index ever changes."""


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
_retain = _api("Py_IncRef", None, _OBJECT)
as_method = _api("PyInstanceMethod_New", _OBJECT, _OBJECT)
"""Wrap any callable so that, in a class, it binds to an instance as a function does."""


def keep_for_ever(item: Item) -> Item:
    """Leak an object that compiled code knows by address, and may still use as Python exits."""
    _retain(item)
    return item


def new_function(definition: Definition, closure: Any) -> Callable[..., Any]:
    """Make a built-in function, whose code gets `closure` as its first argument.

    CPython keeps only the address of `definition`, so `closure` must keep that alive.
    """
    return _new_function(ctypes.addressof(definition), closure, None)


def new_method(name: str, doc: str, closure: Callable[..., Any]) -> tuple[Any, Definition]:
    """Make a built-in method that calls `closure`, until its definition is given another address.

    The code at that address gets `(closure, arguments, count, keywords)`. At first it is
    `PyObject_Vectorcall`, which takes just those.
    """
    address = ctypes.cast(ctypes.pythonapi.PyObject_Vectorcall, ctypes.c_void_p)
    definition = Definition(name.encode(), address, FAST_CALL | _WITH_KEYWORDS, doc.encode())
    keep_for_ever((closure, definition))
    return as_method(new_function(definition, closure)), definition


def held_offset(lock: Any) -> int:
    """Return the offset of the word that is 0 only while a lock is free. `lock` must be free.

    If locks of its type have no such word, return that of the reference count, which is never 0.
    """
    word = ctypes.sizeof(ctypes.c_int64)
    words = (ctypes.c_int64 * (type(lock).__basicsize__ // word)).from_address(id(lock))
    while_free = list(words)
    with lock:
        while_held = list(words)
    for k, (free, held) in enumerate(zip(while_free, while_held, strict=True)):
        if free == 0 and held != 0:
            return k * word
    return 0


def offset_of(address: int, owner: Any) -> int:
    """Return the offset, within an object, of the field that holds this address."""
    size = ctypes.sizeof(ctypes.c_size_t)
    words = (ctypes.c_size_t * (type(owner).__basicsize__ // size)).from_address(id(owner))
    return list(words).index(address) * size


def set_class(item: Any, kind: type) -> None:
    """Do `item.__class__ = kind`, which Python refuses for a C type even if the layouts agree.

    The object takes no reference to its new class, so a Python class must be kept for ever.
    """

    def layout(x: type) -> tuple[int, ...]:
        is_collected = x.__flags__ & _HAS_GC
        return x.__basicsize__, x.__itemsize__, x.__dictoffset__, x.__weakrefoffset__, is_collected

    if layout(kind) != layout(type(item)):
        raise RuntimeError(f"a {type(item).__name__} cannot be given the class {kind}")
    class_field = id(item) + object.__basicsize__ - ctypes.sizeof(ctypes.c_size_t)
    ctypes.c_size_t.from_address(class_field).value = id(kind)
