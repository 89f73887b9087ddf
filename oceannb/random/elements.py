"""Single elements of the random streams, for Python and for compiled code."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from ..backends.machine import Machine, traced
from ..core import dtypes, forks
from ..core.arguments import as_count, as_number, unknown_name
from ..core.dtypes import DType, as_dtype, float32, float64, int64, uint32, uint64
from ..core.entry import entry
from ..core.seeds import Stream, as_seed, stream_id
from ..core.shapes import MAX_ELEMENTS
from ..distributions.recipes import formula_of, precision_of, working_dtype
from ..distributions.table import DISTRIBUTIONS
from ..fillers.filler import Filler
from ..formulas import distributions, varying
from ..formulas.formula import Formula, record
from ..formulas.philox import Key
from ..formulas.replay import Inputs, replay
from ..formulas.values import Value
from .streams import is_stream, number_of

_ElementAt = Callable[[int, Stream, int], Any]

_KINDS = ("uniform", "normal", "log_normal", "exponential", "bernoulli", *DISTRIBUTIONS)
_ANY_VALUE = 0, 1e300


def _compiled_element(
    function: Any, formula: Formula, dtype: DType, precision: DType | None, defaults: Sequence[Any]
) -> Any:
    """Give a function its body in compiled code. No `precision` keeps each parameter exact."""

    @traced(numba.from_dtype(dtype))
    def element(machine: Machine, seed: Value, stream: Value, index: Value, given: Any) -> Value:
        values = [*given, *(machine.constant(x, float64) for x in defaults[len(given) :])]
        exact = {"f": float64, "i": int64, "u": uint64, "b": uint64}
        values = [x.to(exact[x.dtype.kind] if precision is None else precision) for x in values]
        scalar_types: Any = tuple(value.dtype.type for value in values)
        inputs = Inputs(
            index.to(int64), Key(seed.to(int64), stream.to(int64)), dict(enumerate(values))
        )
        [bits] = replay(record(formula, scalar_types, dtype, False), machine, inputs)
        return bits != 0 if dtype == dtypes.bool_ else bits.view(dtype)

    def implementation(seed: Any, stream: Any, index: Any, *parameters: Any) -> Any:
        are_real = all(
            isinstance(x, types.Integer | types.Float | types.Boolean) for x in parameters
        )
        are_whole = isinstance(seed, types.Integer) and isinstance(index, types.Integer)
        are_all = len(parameters) <= len(defaults) and None not in defaults[len(parameters) :]
        if not (are_real and are_whole and are_all and is_stream(stream)):
            return None
        return lambda seed, stream, index, *parameters: element(
            seed, number_of(stream), index, parameters
        )

    # A caller's fastmath must not reach the formula.
    options = {"fastmath": False, "forceinline": True}
    overload(function, target="generic", jit_options=options, strict=False)(implementation)
    return element


def at(kind: str, dtype: Any) -> Callable[..., Any]:
    """The function `f(seed, stream, index, *parameters)` for a distribution of `Filler`'s.

    It equals that element of the bulk fill. The parameters are scalars, with the constructor's
    order and defaults. Compiled code does not check them, and a bad one gives some number.

    >>> at("poisson", "int64")(1, "photons", 5, 0.0)
    np.int64(0)
    """
    if not isinstance(kind, str) or kind not in _KINDS:
        raise unknown_name("distribution", str(kind), _KINDS)
    return _at(str(kind), as_dtype(dtype))


@functools.cache
def _at(kind: str, dtype: DType) -> Callable[..., Any]:
    dtypes.require_real(dtype, "at")
    if dtypes.is_narrow_float(dtype):
        raise TypeError(f"compiled code has no {dtype}; use float32, and round that")
    constructor = getattr(Filler, kind)

    def element_at(seed: int, stream: Stream, index: int, *parameters: float) -> Any:
        numbers = [as_number(parameter, "each parameter") for parameter in parameters]
        filler = constructor(*numbers, seed=as_seed(seed), stream=stream)
        place = {"global_shape": MAX_ELEMENTS, "offset": as_count(index, "index")}
        return filler.fill(np.empty(1, dtype), **place)[0]

    *declared, _ = inspect.signature(constructor).parameters.values()
    defaults = [None if p.default is p.empty else p.default for p in declared]
    formula, precision = _for_any_parameters(kind, dtype)
    _compiled_element(element_at, formula, dtype, precision, defaults)
    return element_at


def _for_any_parameters(kind: str, dtype: DType) -> tuple[Formula, DType | None]:
    if kind in DISTRIBUTIONS:
        distribution = DISTRIBUTIONS[kind]
        precision = precision_of(distribution, dtype, kind)
        return formula_of(
            distribution, dtype, [_ANY_VALUE] * len(distribution.parameters)
        ), precision
    if kind == "bernoulli":
        return Formula(varying.bernoulli, (True,)), float64
    if kind == "uniform" and not dtypes.is_float(dtype):
        return Formula(varying.uniform_integers, (True,)), None
    working = working_dtype(dtype, kind)
    if kind == "uniform":
        return Formula(varying.uniform_floats, (dtype,)), float64
    if kind == "exponential":
        return Formula(distributions.exponential, (working,)), float64
    return Formula(getattr(distributions, kind)), working


def _element_of(
    formula: Callable[..., Any], dtype: DType, *parameters: int
) -> Callable[[_ElementAt], _ElementAt]:
    """Give a documented function its body, in Python and in compiled code."""

    def decorate(documented: _ElementAt) -> _ElementAt:
        @functools.cache
        def compiled() -> Any:
            with forks.compiling:
                return numba.njit((types.uint64,) * 3)(lambda a, b, c: element(a, b, c, ()))

        @entry
        @functools.wraps(documented)
        def function(seed: int, stream: Stream, index: int) -> Any:
            position = as_seed(as_count(index, "index"), "index")
            return dtype.type(compiled()(as_seed(seed), stream_id(stream), position))

        element = _compiled_element(function, Formula(formula), dtype, dtype, parameters)
        return function

    return decorate


@_element_of(distributions.bits, uint32)
def bits_at(seed: int, stream: Stream, index: int) -> Any:
    """Word `index` of the stream, as uint32."""


@_element_of(distributions.standard_uniform, float32, 1)
def uniform_at(seed: int, stream: Stream, index: int) -> Any:
    """Element `index` of `Filler.uniform()` in float32."""


@_element_of(distributions.standard_uniform, float64, 1)
def uniform64_at(seed: int, stream: Stream, index: int) -> Any:
    """Element `index` of `Filler.uniform()` in float64."""


@_element_of(distributions.normal, float32, 0, 1)
def normal_at(seed: int, stream: Stream, index: int) -> Any:
    """Element `index` of `Filler.normal()` in float32."""


@_element_of(distributions.normal, float64, 0, 1)
def normal64_at(seed: int, stream: Stream, index: int) -> Any:
    """Element `index` of `Filler.normal()` in float64."""
