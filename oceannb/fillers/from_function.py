"""The recipe for a user's own formula."""

import functools
import inspect
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..core import dtypes, forks
from ..core.arguments import as_number
from ..core.view import view_of_ndarray
from ..engine.recipes import Recipe
from ..engine.sources import is_array, snapshot_of
from ..formulas import patterns
from ..formulas.formula import Formula, Program
from ..tensors.tensor import wrap
from .captures import describe_captures, with_frozen_captures


def _as_parameter(value: Any) -> Any:
    """A NumPy scalar, or a read-only snapshot in a dtype that Numba has."""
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


@functools.lru_cache(maxsize=256)
def _compiled(function: Any, parameters: tuple[Any, ...], captures: Hashable) -> Any:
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
    compiled = _compiled(function, tuple((p.dtype, p.ndim) for p in parameters), captures)
    formula = Formula(patterns.user_function, (compiled, compiled.result))
    # An array goes as its address and then its shape.
    program = Program(formula, tuple(x for p in parameters for x in (p, *map(np.int64, p.shape))))
    kept = tuple(
        wrap(view_of_ndarray(own)) if own.ndim else given if np.isscalar(given) else own
        for own, given in zip(parameters, params, strict=False)
    )
    identity = captures, tuple((p.dtype.str, p.shape or p.tobytes()) for p in parameters)
    args = {"f": f, "params": kept}
    return Recipe("from_function", args, lambda dtype, shape: program, identity=identity)
