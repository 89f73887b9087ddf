"""Makes Python's built-in functions and methods from the addresses of compiled code."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")

FAST_CALL, _WITH_KEYWORDS = 0x80, 0x02
_HAS_GC = 1 << 14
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
_retain = _api("Py_IncRef", None, _OBJECT)
as_method = _api("PyInstanceMethod_New", _OBJECT, _OBJECT)
"""Makes any callable bind to an instance, as a function does."""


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
    return as_method(new_function(definition, own)), definition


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


def offset_of(word: int, owner: Any) -> int:
    """Where an object of a C type keeps the field that now holds this address."""
    size = ctypes.sizeof(ctypes.c_size_t)
    words = (ctypes.c_size_t * (type(owner).__basicsize__ // size)).from_address(id(owner))
    return list(words).index(word) * size


def set_class(item: Any, kind: type) -> None:
    """`item.__class__ = kind`, which Python refuses for a C type, however alike they are.

    A class that is defined in Python must have been kept for ever, as the object owns no reference.
    """

    def layout(x: type) -> tuple[int, ...]:
        is_collected = x.__flags__ & _HAS_GC
        return x.__basicsize__, x.__itemsize__, x.__dictoffset__, x.__weakrefoffset__, is_collected

    if layout(kind) != layout(type(item)):
        raise RuntimeError(f"a {type(item).__name__} cannot be given the class {kind}")
    class_field = id(item) + object.__basicsize__ - ctypes.sizeof(ctypes.c_size_t)
    ctypes.c_size_t.from_address(class_field).value = id(kind)
