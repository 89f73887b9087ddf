"""The programs of the uniform distribution, on floats and on integers, and of Bernoulli's.

Scalar parameters are turned into a formula's constants here, once. For arrays the kernel does
that, and this module only checks them. `formulas/uniforms.py` has both kinds of formula.
"""

import functools
import math
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import Real
from ..core.dtypes import DType, float64, int64, uint64, working_dtype
from ..core.rounding import as_scalars, check_fits, float_format, floats_between, integer_limits
from ..core.view import view_of
from ..engine.calls import run
from ..formulas import uniforms
from ..formulas.formula import Formula, Operand, Program
from .parameters import (
    ParameterValue,
    Varying,
    all_pass_on_a_card,
    as_argument,
    check_all,
    check_all_fit,
    extremes_of,
    index_of,
    unbroadcast_operands,
    unbroadcast_values,
)


def formula(dtype: DType, any_large: bool = False) -> Formula:
    """Return the formula that takes `low` and `high` themselves.

    `any_large` says that some range may hold 2**32 integers or more.
    """
    if dtypes.is_float(dtype):
        return Formula(uniforms.uniform_floats, (dtype,))
    return Formula(uniforms.uniform_integers, (any_large,))


def program(dtype: DType, low: ParameterValue, high: ParameterValue) -> Program:
    """Return the program for [low, high) in any real dtype. Either bound may be an array."""
    is_float = dtypes.is_float(dtype)
    if isinstance(low, Varying) or isinstance(high, Varying):
        return (_varying_floats if is_float else _varying_integers)(dtype, low, high)
    return (floats if is_float else _integers)(dtype, low, high)


def floats(dtype: DType, low: Real, high: Real) -> Program:
    """Return the program for scalar bounds and a float dtype.

    `uniforms.uniform_floats` works out the same constants in a kernel.
    """
    working = working_dtype(dtype, "uniform")
    check_fits(low, dtype, "low")
    check_fits(high, dtype, "high")
    least, most = floats_between(low, high, dtype, closed=False)
    if low == 0 and high == 1:
        return Program(Formula(uniforms.uniform_below_one), as_scalars(working, most))
    is_halved = high - low > float_format(working)[2]
    start = low / 2 if is_halved else low
    span = high / 2 - low / 2 if is_halved else high - low
    arguments = as_scalars(working, start, span, least, most)
    return Program(Formula(uniforms.uniform_in_span, (is_halved,)), arguments)


def _integers(dtype: DType, low: Real, high: Real) -> Program:
    first, stop = math.ceil(low), math.ceil(high)
    least, most = integer_limits(dtype)
    if first >= stop:
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value")
    if first < least or stop > most + 1:
        raise ValueError(f"the range from {low} to {high} is out of range for {dtype}")
    return _integers_in_span(first, stop - first)


def _integers_in_span(first: int, span: int) -> Program:
    if span < 2**32:
        return Program(Formula(uniforms.small_integer), (first, span))
    if span < 2**64:
        return Program(Formula(uniforms.large_integer), (first, span))
    return Program(Formula(uniforms.any_integer), (first,))


def whole_numbers(dtype: DType, low: int, high: int) -> Program:
    """Return the program for the integers in [low, high), even if `dtype` is a float's."""
    if not dtypes.is_float(dtype):
        return _integers(dtype, low, high)
    fraction_bits = float_format(dtype)[0]
    if max(-low, high - 1) > 2 ** (fraction_bits + 1):
        raise ValueError(f"{dtype} cannot hold every integer from {low} to {high}")
    return _integers_in_span(low, high - low)


def _varying_floats(dtype: DType, low: ParameterValue, high: ParameterValue) -> Program:
    check_all_fit(low, "low", dtype)
    check_all_fit(high, "high", dtype)
    bounds = as_argument(low, float64), as_argument(high, float64)
    check = functools.partial(_check_ranges, Formula(uniforms.holds_no_float, (dtype,)), dtype)
    return Program(formula(dtype), bounds, check=check)


def _varying_integers(dtype: DType, low: ParameterValue, high: ParameterValue) -> Program:
    least, most = integer_limits(dtype)

    def check_bound(bound: Real, name: str) -> None:
        if not least <= math.ceil(bound) <= most + 1:
            raise ValueError(f"{name} {bound} is out of range for {dtype}")

    check_all(low, "low", check_bound)
    check_all(high, "high", check_bound)
    widest = max(extremes_of(high), default=0) - min(extremes_of(low), default=0)
    any_large = widest >= 2**32 - 1  # rounding the bounds up can add one
    bounds = _as_integer_bound(low), _as_integer_bound(high)
    check = functools.partial(_check_ranges, Formula(uniforms.holds_no_integer), dtype)
    return Program(formula(dtype, any_large), bounds, check=check)


def _as_integer_bound(bound: ParameterValue) -> Any:
    """Return a 64-bit argument for a formula, with exactly the same ceiling as the bound."""
    if isinstance(bound, Varying):
        widest = {"f": float64, "i": int64}.get(bound.view.dtype.kind, uint64)
        return as_argument(bound, widest)
    whole = math.ceil(bound)
    if whole < 0:
        return np.int64(whole)
    return np.uint64(whole) if whole < 2**64 else np.float64(whole)


def _check_ranges(holds_nothing: Formula, dtype: DType, *arguments: Any) -> None:
    """Raise for the first element whose range is empty. `arguments` are a program's two bounds."""
    bounds = unbroadcast_operands(arguments)
    if all_pass_on_a_card(Formula(uniforms.surely_holds, (holds_nothing,)), bounds):
        return
    low, high = (
        unbroadcast_values(view_of(x.array)) if type(x) is Operand else np.asarray(x)
        for x in bounds
    )
    holds_no_value = np.empty(np.broadcast_shapes(low.shape, high.shape), bool)
    run(Program(holds_nothing, bounds), holds_no_value)
    is_empty = holds_no_value | (low > high)
    if is_empty.any():
        index = index_of(is_empty.argmax(), is_empty.shape)
        low, high = (np.broadcast_to(bound, is_empty.shape)[*index] for bound in (low, high))
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value at index {index}")


def bernoulli_program(dtype: DType, p: ParameterValue) -> Program | None:
    """Return the program for a scalar `p`, or None for an array, which the row's formula serves."""
    if isinstance(p, Varying):
        return None
    return Program(uniforms.BELOW_THRESHOLD, (uniforms.bernoulli_threshold(p),))
