"""Single elements of the random streams, for Python and for compiled code."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from ..backends.machine import Machine, traced
from ..core import dtypes
from ..core.arguments import as_count, as_number, unknown_name
from ..core.dtypes import DType, as_dtype, float64, int64, uint64
from ..core.entry import entry
from ..core.seeds import Stream, as_seed, stream_id
from ..core.shapes import Block
from ..distributions.draws import Draw
from ..distributions.guarded import guarded
from ..distributions.parameters import REQUIRED
from ..distributions.table import DISTRIBUTIONS, Distribution, Gives
from ..engine.recipes import fill
from ..formulas.distributions import bits
from ..formulas.formula import Formula, record
from ..formulas.philox import Key
from ..formulas.replay import Inputs, replay
from ..formulas.values import Value
from .streams import is_stream, number_of


def at(kind: str, dtype: Any) -> Callable[..., Any]:
    """The function `f(seed, stream, index, *parameters)` for a distribution of `Filler`'s.

    It equals that element of the bulk fill. The parameters are scalars, with the constructor's
    order and defaults. In compiled code a bad one gives NaN, a signed integer's least value or an
    unsigned one's greatest.

    >>> at("poisson", "int64")(1, "photons", 5, 0.0)
    np.int64(0)
    """
    if not isinstance(kind, str) or kind not in DISTRIBUTIONS:
        raise unknown_name("distribution", str(kind), DISTRIBUTIONS)
    return _element_function(DISTRIBUTIONS[kind], as_dtype(dtype), "element_at")


@functools.cache
def _element_function(row: Distribution, dtype: DType, name: str) -> Callable[..., Any]:
    dtypes.require_real(dtype, "at")
    row.precision_for(dtype)
    if dtypes.is_narrow_float(dtype):
        raise TypeError(f"compiled code has no {dtype}; use float32, and round that")
    defaults = [parameter.default for parameter in row.parameters]

    @entry
    def function(seed: int, stream: Stream, index: int, *parameters: float) -> Any:
        if not takes(len(parameters)):
            names = ", ".join(parameter.name for parameter in row.parameters) or "none"
            raise TypeError(
                f"{row.kind} takes the parameters {names}, not {len(parameters)} of them"
            )
        numbers = [as_number(parameter, "each parameter") for parameter in parameters]
        recipe, element = Draw(row, (*numbers, *defaults[len(numbers) :])), np.empty(1, dtype)
        block = Block((2**64,), (as_seed(as_count(index, "index"), "index"),))
        fill(recipe, element, block, (as_seed(seed), stream_id(stream)))
        return element[0]

    def takes(count: int) -> bool:
        return count <= len(defaults) and REQUIRED not in defaults[count:]

    @traced(numba.from_dtype(dtype))
    def element(machine: Machine, seed: Value, stream: Value, index: Value, given: Any) -> Value:
        values = [x.to({"f": float64, "i": int64}.get(x.dtype.kind, uint64)) for x in given]
        values += [machine.constant(x, float64) for x in defaults[len(given) :]]
        kinds = tuple([value.dtype.type for value in values])
        key = Key(seed.to(int64), stream.to(int64))
        graph = record(Formula(guarded, (row, dtype)), kinds, dtype, False)
        [bits] = replay(graph, machine, Inputs(index.to(int64), key, dict(enumerate(values))))
        return bits != 0 if dtype == dtypes.bool_ else bits.view(dtype)

    # A caller's fastmath must not reach the formula.
    @overload(
        function,
        target="generic",
        jit_options={"fastmath": False, "forceinline": True},
        strict=False,
    )
    def compiled(seed: Any, stream: Any, index: Any, *parameters: Any) -> Any:
        are_real = all(
            isinstance(x, types.Integer | types.Float | types.Boolean) for x in parameters
        )
        are_whole = isinstance(seed, types.Integer) and isinstance(index, types.Integer)
        if not (are_real and are_whole and takes(len(parameters)) and is_stream(stream)):
            return None
        return lambda seed, stream, index, *parameters: element(
            seed, number_of(stream), index, parameters
        )

    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"Element `index` of the {row.kind} fill with this seed and stream, as {dtype}."
    )
    return function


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
