"""Elements of the random streams, singly or in runs, for Python and for compiled code."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from ..backends.machine import traced
from ..core import dtypes
from ..core.arguments import as_count, as_number, unknown_name
from ..core.dtypes import DType, as_dtype, float64
from ..core.entry import entry
from ..core.layouts import ROW_MAJOR, has_layout
from ..core.seeds import Stream, as_seed, stream_id
from ..core.shapes import Block
from ..core.threads import serially
from ..core.view import Array
from ..distributions.draws import Draw
from ..distributions.guarded import error_value
from ..distributions.parameters import REQUIRED
from ..distributions.table import DISTRIBUTIONS, Distribution, Gives
from ..engine.arrays import locate
from ..engine.recipes import fill
from ..fillers.kinds import BUILT_IN
from ..formulas.distributions import bits
from ..formulas.formula import Formula
from . import inlined
from .streams import check_stream, explain_mismatches, number_of


def at(kind: str, dtype: Any) -> Callable[..., Any]:
    """Return a function `f(seed, stream, index, *parameters)` that computes one element of a fill.

    `kind` names one of `Filler`'s distributions, and `f` returns element `index` of its bulk fill.
    The parameters are scalars, with the constructor's order and defaults. In compiled code, a bad
    one makes the result NaN, a signed integer's least value or an unsigned one's greatest.

    Examples:
        >>> at("poisson", "int64")(1, "photons", 5, 0.0)
        np.int64(0)
    """
    return _element_function(*_checked(kind, dtype), "element_at")


def fill_at(kind: str, dtype: Any) -> Callable[..., None]:
    """Return a function `f(out, seed, stream, start, *parameters)`, which is `at` at vector speed.

    `f` fills a contiguous one-dimensional `out` with the elements from `start` on. It runs on the
    calling thread, in Python or `@njit` code.

    Examples:
        >>> out = np.empty(3)
        >>> fill_at("normal", "float64")(out, 1, "noise", 5)
        >>> print(out[2] == at("normal", "float64")(1, "noise", 7))
        True
    """
    return _run_function(*_checked(kind, dtype))


def _checked(kind: Any, dtype_like: Any) -> tuple[Distribution, DType]:
    """Check the arguments of `at` or `fill_at`, and return the table's row and the dtype."""
    if isinstance(kind, str) and kind in BUILT_IN and kind not in DISTRIBUTIONS:
        raise ValueError(
            f"single elements of {kind} are not offered; fill a block of Filler.{kind}, with "
            "global_shape and offset"
        )
    if not isinstance(kind, str) or kind not in DISTRIBUTIONS:
        raise unknown_name("distribution", str(kind), DISTRIBUTIONS)
    row, dtype = DISTRIBUTIONS[kind], as_dtype(dtype_like)
    dtypes.require_real(dtype, "at")
    row.precision_for(dtype)  # this refuses a dtype that the distribution cannot fill
    if dtypes.is_narrow_float(dtype):
        raise TypeError(f"compiled code has no {dtype}; use float32, and round that")
    return row, dtype


def _check_count(row: Distribution, parameters: Sequence[Any], keywords: Collection[str]) -> None:
    """Raise if a call has keywords, too many parameters, or too few."""
    names = ", ".join(parameter.name for parameter in row.parameters) or "none"
    if keywords:
        raise TypeError(
            f"{row.kind} takes its parameters by position ({names}), so not {min(keywords)}="
        )
    count = len(parameters)
    defaults = [parameter.default for parameter in row.parameters[count:]]
    if count > len(row.parameters) or REQUIRED in defaults:
        raise TypeError(f"{row.kind} takes the parameters {names}, not {count} of them")


def _check_types(
    row: Distribution, seed: Any, stream: Any, index: Any, parameters: Sequence[Any]
) -> None:
    """Raise unless compiled code can take arguments of these Numba types."""
    check_stream(stream)
    for numba_type, parameter in zip(parameters, row.parameters, strict=False):
        is_real = isinstance(numba_type, types.Integer | types.Float | types.Boolean)
        is_allowed_none = numba_type == types.none and parameter.default is None
        if not (is_real or is_allowed_none):
            listed = ", ".join(str(types.unliteral(x)) for x in parameters)
            raise TypeError(
                f"each parameter of {row.kind} must be a real number, but they are {listed}"
            )
    if not (isinstance(seed, types.Integer) and isinstance(index, types.Integer)):
        raise TypeError(f"the seed and the index must be integers, not {seed} and {index}")


def _passes(check: Callable[..., None], *numba_types: Any) -> bool:
    """Whether `check` accepts a call's types.

    An overload declines the types that it cannot take, since Numba may try it again with literals.
    If that fails too, `explain_mismatches` has the same check raise its error.
    """
    try:
        check(*numba_types)
    except TypeError:
        return False
    return True


def _fill_in_python(
    row: Distribution, out: Array, seed: Any, stream: Any, start: int, parameters: Sequence[Any]
) -> None:
    """Fill `out` as a block of a fill that is 2**64 elements long."""
    if start + out.size > 2**64:
        raise ValueError(f"a stream ends at element 2**64 - 1, before {start + out.size - 1}")
    numbers = [x if x is None else as_number(x, "each parameter") for x in parameters]
    defaults = [parameter.default for parameter in row.parameters[len(parameters) :]]
    recipe = Draw(row, (*numbers, *defaults))
    fill(recipe, out, Block((2**64,), (start,)), (as_seed(seed), stream_id(stream)))


@functools.cache  # Numba knows a function by its identity, and would compile a second one again
def _element_function(row: Distribution, dtype: DType, name: str) -> Callable[..., Any]:
    """Make the function that `at` returns, and register its compiled form with Numba."""

    @entry
    def function(seed: int, stream: Stream, index: int, *parameters: float, **named: Any) -> Any:
        _check_count(row, parameters, named)
        out = np.empty(1, dtype)
        _fill_in_python(row, out, seed, stream, as_count(index, "index"), parameters)
        return out[0]

    def check(seed: Any, stream: Any, index: Any, *parameters: Any, **named: Any) -> None:
        _check_count(row, parameters, named)
        _check_types(row, seed, stream, index, parameters)

    element = traced(numba.from_dtype(dtype))(lambda *call: inlined.element(row, dtype, *call))
    # A caller's `fastmath` must not reach the formula.
    options = {"fastmath": False, "forceinline": True}

    @overload(function, target="generic", jit_options=options, strict=False)
    def compiled(seed: Any, stream: Any, index: Any, *parameters: Any) -> Any:
        if not _passes(check, seed, stream, index, *parameters):
            return None
        return lambda seed, stream, index, *parameters: element(
            (seed, number_of(stream)), index, parameters
        )

    explain_mismatches(function, check)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"Element `index` of the {row.kind} fill with this seed and stream, as {dtype}."
    )
    return function


@functools.cache  # Numba knows a function by its identity
def _run_function(row: Distribution, dtype: DType) -> Callable[..., None]:
    """Make the function that `fill_at` returns, and register its compiled form with Numba."""

    @entry
    def fill_run(
        out: Any, seed: int, stream: Stream, start: int, *parameters: float, **named: Any
    ) -> None:
        _check_count(row, parameters, named)
        target, block = locate(out, None, None)
        if target.dtype != dtype:
            raise TypeError(f"out must have dtype {dtype}, not {target.dtype}")
        is_dense = has_layout(target.shape, target.strides, dtype.itemsize, ROW_MAJOR)
        if block or len(target.shape) != 1 or not is_dense:
            raise ValueError("out must be contiguous and one-dimensional")
        with serially():
            _fill_in_python(row, target, seed, stream, as_count(start, "start"), parameters)

    element_type = numba.from_dtype(dtype)

    def check(out: Any, seed: Any, stream: Any, start: Any, *parameters: Any, **named: Any) -> None:
        _check_count(row, parameters, named)
        is_writable_vector = isinstance(out, types.Array) and out.mutable and out.ndim == 1
        if not is_writable_vector or out.dtype != element_type:
            raise TypeError(
                f"out must be a writable, one-dimensional array of {dtype}, not {out}; "
                "a contiguous array of more axes can be given as out.reshape(-1)"
            )
        _check_types(row, seed, stream, start, parameters)

    run = traced()(lambda *call: inlined.run(row, dtype, *call))
    itemsize = dtype.itemsize
    error = dtype.type(error_value(dtype))

    @overload(fill_run, jit_options={"fastmath": False}, strict=False)
    def compiled(out: Any, seed: Any, stream: Any, start: Any, *parameters: Any) -> Any:
        if not _passes(check, out, seed, stream, start, *parameters):
            return None

        def body(out: Any, seed: Any, stream: Any, start: Any, *parameters: Any) -> None:
            if out.strides[0] != itemsize and out.size > 1:
                for k in range(out.size):
                    out[k] = error  # in `prange`, the exception could be lost
                raise ValueError("out must be contiguous")
            run((seed, number_of(stream)), start, parameters, (out.ctypes.data, out.size))

        return body

    explain_mismatches(fill_run, check)
    fill_run.__doc__ = f"Fill `out` with the {row.kind} fill's elements from `start`, as {dtype}."
    return fill_run


_BITS = Distribution("bits", (), lambda dtype: Formula(bits), gives=Gives.REALS)

bits_at = _element_function(_BITS, dtypes.uint32, "bits_at")
"""`bits_at(seed, stream, index)` returns word `index` of the stream, as a uint32."""
uniform_at = _element_function(DISTRIBUTIONS["uniform"], dtypes.float32, "uniform_at")
"""The same as `at("uniform", "float32")`."""
uniform64_at = _element_function(DISTRIBUTIONS["uniform"], float64, "uniform64_at")
"""The same as `at("uniform", "float64")`."""
normal_at = _element_function(DISTRIBUTIONS["normal"], dtypes.float32, "normal_at")
"""The same as `at("normal", "float32")`."""
normal64_at = _element_function(DISTRIBUTIONS["normal"], float64, "normal64_at")
"""The same as `at("normal", "float64")`."""
