"""The recipe for a user's own function, which Numba compiles.

A function's *captures* are the globals and closure variables that it reads.
"""

import functools
import hashlib
import inspect
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..core import dtypes, forks
from ..core.arguments import as_number
from ..core.view import view_of
from ..engine.recipes import Custom, Recipe
from ..engine.sources import is_array, snapshot_of
from ..formulas import patterns
from ..formulas.formula import Formula, Program, Table
from ..tensors.tensor import wrap


def _names_used_by(code: types.CodeType) -> set[str]:
    """Return the names of globals and attributes in a code object, and in those nested in it."""
    nested = [_names_used_by(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return set(code.co_names).union(*nested)


def _describe(value: Any, names: list[str]) -> Hashable:
    """Return a hashable description of a captured value. Of a module, only `names` count."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return tuple(_describe(item, names) for item in value)
    if isinstance(value, types.ModuleType):
        members = [(name, vars(value)[name]) for name in names if name in vars(value)]
        # Modules may hold each other, so each name is followed once.
        described = [
            _describe(member, [other for other in names if other != name])
            for name, member in members
        ]
        return value.__name__, *described
    # A function is known by its identity: Numba has frozen what it reads, if it is compiled.
    return value if hasattr(value, "py_func") or inspect.isfunction(value) else repr(value)


def describe_captures(function: types.FunctionType) -> Hashable:
    """Return a key that stays equal while compiling the function again would make the same code."""
    names = sorted(_names_used_by(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    return _describe(tuple(values), names)


def with_frozen_captures(function: types.FunctionType) -> types.FunctionType:
    """Return a copy of a function that a GPU can compile later, whatever has changed by then."""

    def frozen(value: Any) -> Any:
        return value.copy("K") if isinstance(value, np.ndarray) else value

    read = _names_used_by(function.__code__) & function.__globals__.keys()
    scope = function.__globals__ | {name: frozen(function.__globals__[name]) for name in read}
    cells = tuple(types.CellType(frozen(cell.cell_contents)) for cell in function.__closure__ or ())
    return types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)


def _as_parameter(value: Any) -> Any:
    """Return a NumPy scalar, or a read-only snapshot of an array, in a dtype that Numba has."""
    if isinstance(value, np.generic) and value.dtype in (*dtypes.INTEGERS, dtypes.float32):
        return value
    if is_array(value):
        dense = wrap(snapshot_of(value)).contiguous()
        dense.setflags(write=False)
        return dense.numpy()
    scalar = np.array(as_number(value, "each parameter"))
    if scalar.dtype.kind not in "biuf":
        raise TypeError(f"a parameter must be a real number that fits in 64 bits, not {value!r}")
    return scalar[()]


def _as_shown(parameter: Any, original: Any) -> Any:
    """Return a parameter as `Filler.args` shows it: in a form that its caller cannot change."""
    if parameter.ndim:
        return wrap(view_of(parameter))
    return original if np.isscalar(original) else parameter


# `captures` is only a part of the cache's key: it makes a changed global compile the function anew.
@functools.lru_cache(maxsize=256)
def _compiled(function: Any, parameters: tuple[Any, ...], captures: Hashable) -> Any:
    with forks.compile_lock:
        from ..backends.user_functions import UserFunction

        return UserFunction(with_frozen_captures(function), parameters)


def from_function(f: Any, params: tuple[Any, ...]) -> Recipe:
    function = getattr(f, "py_func", f)  # Numba's decorators keep the original there
    if not inspect.isfunction(function):
        raise TypeError(f"from_function needs a Python or Numba function, not {f!r}")
    try:
        call = inspect.signature(function).bind(0, *params)  # 0 stands for the index
    except TypeError as error:
        raise TypeError(f"cannot call {function.__name__}(index, *params): {error}") from None
    call.apply_defaults()
    parameters = tuple(map(_as_parameter, call.args[1:]))
    captures = describe_captures(function)
    compiled = _compiled(function, tuple((p.dtype, p.ndim) for p in parameters), captures)
    formula = Formula(patterns.user_function, (compiled, compiled.result))
    # An array is passed as its address and then its shape.
    words = [(Table(p), *p.shape) if p.ndim else (p,) for p in parameters]
    program = Program(formula, sum(words, ()))
    kept = tuple(map(_as_shown, parameters, params))
    identity = captures, tuple((p.dtype.str, p.shape or p.tobytes()) for p in parameters)
    args = {"f": f, "params": kept}
    return Custom("from_function", args, lambda dtype, shape: program, identity=identity)
