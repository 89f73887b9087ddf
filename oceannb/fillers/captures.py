"""The globals and closure variables that a user's function reads, which Numba freezes."""

import hashlib
import inspect
import types
from collections.abc import Hashable
from typing import Any

import numpy as np


def _names(code: types.CodeType) -> set[str]:
    nested = [_names(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return set(code.co_names).union(*nested)


def _describe(value: Any, names: list[str]) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return tuple(_describe(item, names) for item in value)
    if isinstance(value, types.ModuleType):
        members = [(name, vars(value)[name]) for name in names if name in vars(value)]
        # Modules may hold each other, so each name is followed once.
        return value.__name__, *(_describe(x, [n for n in names if n != k]) for k, x in members)
    # A function is known by its identity: Numba has frozen what it reads, if it is compiled.
    return value if hasattr(value, "py_func") or inspect.isfunction(value) else repr(value)


def describe_captures(function: types.FunctionType) -> Hashable:
    """Equal for as long as compiling the function again would give the same code."""
    names = sorted(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    return _describe(tuple(values), names)


def with_frozen_captures(function: types.FunctionType) -> types.FunctionType:
    """A copy that a GPU can compile later, whatever has changed by then."""

    def frozen(value: Any) -> Any:
        return value.copy("K") if isinstance(value, np.ndarray) else value

    read = _names(function.__code__) & function.__globals__.keys()
    scope = function.__globals__ | {name: frozen(function.__globals__[name]) for name in read}
    cells = tuple(types.CellType(frozen(cell.cell_contents)) for cell in function.__closure__ or ())
    return types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
