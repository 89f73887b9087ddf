"""Single elements of the random streams, for Python and for your own Numba and CUDA code.

Each function equals element `index` of the standard bulk fill with that seed and stream, so a
`prange` loop or a kernel that uses them gives the same result on any number of threads. In
compiled code, a stream's name must be a literal; `stream_id` gives the number of any other.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from ..backends.machine import Machine, traced
from ..core import forks, streams
from ..core.dtypes import DType, float32, float64, int64, uint32
from ..core.entry import entry
from ..core.scalars import as_count
from ..core.streams import as_seed, as_stream
from ..formulas import distributions
from ..formulas.formula import Formula, record
from ..formulas.philox import Key
from ..formulas.replay import Inputs, replay
from ..formulas.values import Value

__all__ = ["bits_at", "normal64_at", "normal_at", "stream_id", "uniform64_at", "uniform_at"]

_ElementAt = Callable[[int, int | str, int], Any]


class _StreamId(int):
    """Numba takes a plain int for an int64 once it has met one, but types this by its value."""

    __slots__ = ()


def stream_id(stream: int | str) -> int:
    """The 64-bit number of a stream: a name's BLAKE2b digest, or the integer itself."""
    return _StreamId(streams.stream_id(stream))


def _element_of(
    function: Callable[..., Any], dtype: DType, *parameters: int
) -> Callable[[_ElementAt], _ElementAt]:
    """Give a documented function its body, in Python and in compiled code."""

    @traced(numba.from_dtype(dtype))
    def element(machine: Machine, seed: Value, stream: Value, index: Value) -> Value:
        scalar_types: Any = (dtype.type,) * len(parameters)
        graph = record(Formula(function), scalar_types, dtype, False)
        scalars = {k: machine.constant(parameter, dtype) for k, parameter in enumerate(parameters)}
        inputs = Inputs(index.to(int64), Key(seed.to(int64), stream.to(int64)), scalars)
        return replay(graph, machine, inputs)[0].view(dtype)

    def implementation(seed: Any, stream: Any, index: Any) -> Any:
        if not isinstance(seed, types.Integer) or not isinstance(index, types.Integer):
            return None
        if isinstance(stream, types.StringLiteral):
            number = np.uint64(stream_id(stream.literal_value))
            return lambda seed, stream, index: element(seed, number, index)
        if isinstance(stream, types.Integer):
            return lambda seed, stream, index: element(seed, stream, index)
        return None

    @functools.cache
    def compiled() -> Any:
        with forks.compiling:
            return numba.njit((types.uint64,) * 3)(lambda a, b, c: element(a, b, c))

    def decorate(documented: _ElementAt) -> _ElementAt:
        @entry
        @functools.wraps(documented)
        def function(seed: int, stream: int | str, index: int) -> Any:
            position = as_seed(as_count(index, "index"), "index")
            return dtype.type(compiled()(as_seed(seed), stream_id(as_stream(stream)), position))

        # A caller's fastmath must not reach the formula.
        options = {"fastmath": False, "forceinline": True}
        overload(function, target="generic", jit_options=options, strict=False)(implementation)
        return function

    return decorate


@_element_of(distributions.bits, uint32)
def bits_at(seed: int, stream: int | str, index: int) -> Any:
    """Word `index` of the stream, as uint32."""


@_element_of(distributions.standard_uniform, float32, 1)
def uniform_at(seed: int, stream: int | str, index: int) -> Any:
    """Element `index` of `Filler.uniform()` in float32."""


@_element_of(distributions.standard_uniform, float64, 1)
def uniform64_at(seed: int, stream: int | str, index: int) -> Any:
    """Element `index` of `Filler.uniform()` in float64."""


@_element_of(distributions.normal, float32, 0, 1)
def normal_at(seed: int, stream: int | str, index: int) -> Any:
    """Element `index` of `Filler.normal()` in float32."""


@_element_of(distributions.normal, float64, 0, 1)
def normal64_at(seed: int, stream: int | str, index: int) -> Any:
    """Element `index` of `Filler.normal()` in float64."""
