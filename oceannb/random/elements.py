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
from .streams import check_stream, explain_mismatches, is_stream, number_of


def at(kind: str, dtype: Any) -> Callable[..., Any]:
    """The function `f(seed, stream, index, *parameters)` for a distribution of `Filler`'s.

    It equals that element of the bulk fill. The parameters are scalars, with the constructor's
    order and defaults. In compiled code a bad one gives NaN, a signed integer's least value or an
    unsigned one's greatest.

    >>> at("poisson", "int64")(1, "photons", 5, 0.0)
    np.int64(0)
    """
    return _element_function(*_checked(kind, dtype), "element_at")


def fill_at(kind: str, dtype: Any) -> Callable[..., None]:
    """The function `f(out, seed, stream, start, *parameters)`, which is `at` at vector speed.

    It fills a contiguous one-dimensional `out` with the elements from `start` on, on the calling
    thread, in Python or `@njit` code.

    >>> out = np.empty(3)
    >>> fill_at("normal", "float64")(out, 1, "noise", 5)
    >>> print(out[2] == at("normal", "float64")(1, "noise", 7))
    True
    """
    return _run_function(*_checked(kind, dtype))


def _checked(kind: Any, given: Any) -> tuple[Distribution, DType]:
    if isinstance(kind, str) and kind in BUILT_IN and kind not in DISTRIBUTIONS:
        raise ValueError(
            f"single elements of {kind} are not offered; fill a block of Filler.{kind}, with "
            "global_shape and offset"
        )
    if not isinstance(kind, str) or kind not in DISTRIBUTIONS:
        raise unknown_name("distribution", str(kind), DISTRIBUTIONS)
    row, dtype = DISTRIBUTIONS[kind], as_dtype(given)
    dtypes.require_real(dtype, "at")
    row.precision_for(dtype)
    if dtypes.is_narrow_float(dtype):
        raise TypeError(f"compiled code has no {dtype}; use float32, and round that")
    return row, dtype


def _takes(row: Distribution, count: int) -> bool:
    left_out = [parameter.default for parameter in row.parameters[count:]]
    return count <= len(row.parameters) and REQUIRED not in left_out


def _check_count(row: Distribution, given: Sequence[Any], keywords: Collection[str] = ()) -> None:
    names = ", ".join(parameter.name for parameter in row.parameters) or "none"
    if keywords:
        raise TypeError(
            f"{row.kind} takes its parameters by position ({names}), so not {min(keywords)}="
        )
    if not _takes(row, len(given)):
        raise TypeError(f"{row.kind} takes the parameters {names}, not {len(given)} of them")


def _write(
    row: Distribution, out: Array, seed: Any, stream: Any, start: int, given: Sequence[Any]
) -> None:
    if start + out.size > 2**64:
        raise ValueError(f"a stream ends at element 2**64 - 1, before {start + out.size - 1}")
    numbers = [x if x is None else as_number(x, "each parameter") for x in given]
    recipe = Draw(row, (*numbers, *[x.default for x in row.parameters[len(given) :]]))
    fill(recipe, out, Block((2**64,), (start,)), (as_seed(seed), stream_id(stream)))


def _are_real(row: Distribution, given: Any) -> bool:
    return all(
        isinstance(x, types.Integer | types.Float | types.Boolean)
        or (x == types.none and parameter.default is None)
        for x, parameter in zip(given, row.parameters, strict=False)
    )


def _compiles_for(row: Distribution, seed: Any, stream: Any, index: Any, given: Any) -> bool:
    are_whole = isinstance(seed, types.Integer) and isinstance(index, types.Integer)
    return _are_real(row, given) and are_whole and _takes(row, len(given)) and is_stream(stream)


def _explain(row: Distribution, seed: Any, stream: Any, index: Any, given: Any) -> None:
    """Raises for the types that `_compiles_for` refuses."""
    check_stream(stream)
    if not _are_real(row, given):
        listed = ", ".join(str(types.unliteral(x)) for x in given)
        raise TypeError(
            f"each parameter of {row.kind} must be a real number, but they are {listed}"
        )
    if not (isinstance(seed, types.Integer) and isinstance(index, types.Integer)):
        raise TypeError(f"the seed and the index must be integers, not {seed} and {index}")


@functools.cache
def _element_function(row: Distribution, dtype: DType, name: str) -> Callable[..., Any]:
    @entry
    def function(seed: int, stream: Stream, index: int, *parameters: float, **named: Any) -> Any:
        _check_count(row, parameters, named)
        out = np.empty(1, dtype)
        _write(row, out, seed, stream, as_count(index, "index"), parameters)
        return out[0]

    element = traced(numba.from_dtype(dtype))(lambda *call: inlined.element(row, dtype, *call))
    options = {"fastmath": False, "forceinline": True}  # a caller's must not reach the formula

    @overload(function, target="generic", jit_options=options, strict=False)
    def compiled(seed: Any, stream: Any, index: Any, *parameters: Any) -> Any:
        if not _compiles_for(row, seed, stream, index, parameters):
            return None
        return lambda seed, stream, index, *parameters: element(
            (seed, number_of(stream)), index, parameters
        )

    def check(seed: Any, stream: Any, index: Any, *parameters: Any, **named: Any) -> None:
        _check_count(row, parameters, named)
        _explain(row, seed, stream, index, parameters)

    explain_mismatches(function, check)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"Element `index` of the {row.kind} fill with this seed and stream, as {dtype}."
    )
    return function


@functools.cache
def _run_function(row: Distribution, dtype: DType) -> Callable[..., None]:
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
            _write(row, target, seed, stream, as_count(start, "start"), parameters)

    run = traced()(lambda *call: inlined.run(row, dtype, *call))
    item, size, unusable = numba.from_dtype(dtype), dtype.itemsize, dtype.type(error_value(dtype))

    def is_target(out: Any) -> bool:
        return isinstance(out, types.Array) and out.mutable and out.ndim == 1 and out.dtype == item

    @overload(fill_run, jit_options={"fastmath": False}, strict=False)
    def compiled(out: Any, seed: Any, stream: Any, start: Any, *parameters: Any) -> Any:
        if not (is_target(out) and _compiles_for(row, seed, stream, start, parameters)):
            return None

        def body(out: Any, seed: Any, stream: Any, start: Any, *parameters: Any) -> None:
            if out.strides[0] != size and out.size > 1:
                for k in range(out.size):
                    out[k] = unusable  # in `prange`, the exception could be lost
                raise ValueError("out must be contiguous")
            run((seed, number_of(stream)), start, parameters, (out.ctypes.data, out.size))

        return body

    def check(out: Any, seed: Any, stream: Any, start: Any, *parameters: Any, **named: Any) -> None:
        _check_count(row, parameters, named)
        if not is_target(out):
            raise TypeError(
                f"out must be a writable, one-dimensional array of {dtype}, not {out}; "
                "a contiguous array of more axes can be given as out.reshape(-1)"
            )
        _explain(row, seed, stream, start, parameters)

    explain_mismatches(fill_run, check)
    fill_run.__doc__ = f"Fill `out` with the {row.kind} fill's elements from `start`, as {dtype}."
    return fill_run


_BITS = Distribution("bits", (), lambda dtype: Formula(bits), gives=Gives.REALS)

bits_at = _element_function(_BITS, dtypes.uint32, "bits_at")
"""`bits_at(seed, stream, index)` is that word of the stream, as uint32."""
uniform_at = _element_function(DISTRIBUTIONS["uniform"], dtypes.float32, "uniform_at")
"""As `at("uniform", "float32")`."""
uniform64_at = _element_function(DISTRIBUTIONS["uniform"], float64, "uniform64_at")
"""As `at("uniform", "float64")`."""
normal_at = _element_function(DISTRIBUTIONS["normal"], dtypes.float32, "normal_at")
"""As `at("normal", "float32")`."""
normal64_at = _element_function(DISTRIBUTIONS["normal"], float64, "normal64_at")
"""As `at("normal", "float64")`."""
