"""The recipe for a user's own formula."""

import functools
import inspect
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..core import dtypes, forks
from ..core.scalars import as_number
from ..engine.recipes import Recipe
from ..formulas import patterns
from ..formulas.formula import Formula, Program
from .captures import describe_captures, with_frozen_captures


def _as_parameter(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype in (*dtypes.INTEGERS, dtypes.float32):
        return value
    scalar = np.array(as_number(value, "each parameter"))
    if scalar.dtype.kind not in "biuf":
        raise TypeError(f"a parameter must be a real number that fits in 64 bits, not {value!r}")
    return scalar[()]


@functools.lru_cache(maxsize=256)
def _compiled(function: Any, parameters: tuple[dtypes.DType, ...], captures: Hashable) -> Any:
    with forks.compiling:
        from ..backends.user_functions import UserFunction

        return UserFunction(with_frozen_captures(function), parameters)


def from_function(f: Any, params: tuple[Any, ...]) -> Recipe:
    function = getattr(f, "py_func", f)  # Numba's decorators keep the original there
    if not inspect.isfunction(function):
        raise TypeError(f"from_function needs a Python or Numba function, not {f!r}")
    try:
        call = inspect.signature(function).bind(0, *params)
    except TypeError as error:
        raise TypeError(f"cannot call {function.__name__}(index, *params): {error}") from None
    call.apply_defaults()
    parameters = tuple(map(_as_parameter, call.args[1:]))
    captures = describe_captures(function)
    compiled = _compiled(function, tuple(p.dtype for p in parameters), captures)
    formula = Formula(patterns.user_function, (compiled, compiled.result))
    program = Program(formula, parameters)
    # A 0-d array could change after this.
    kept = tuple(q if np.isscalar(q) else p for p, q in zip(parameters, params, strict=False))
    args, identity = {"f": f, "params": kept}, (captures, repr(parameters))
    return Recipe("from_function", args, lambda dtype, shape: program, identity=identity)
