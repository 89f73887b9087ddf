"""Recipes for the uniform distribution, on floats and on integers."""

import functools
import math
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import Real, as_finite
from ..core.dtypes import DType, float64, int64, uint64
from ..core.indexing import unstretched
from ..core.rounding import check_fits, float_format, floats_between, integer_limits
from ..core.shapes import Shape
from ..engine import maps
from ..engine.allocation import allocate
from ..engine.recipes import Recipe, remembered
from ..formulas import distributions as formulas
from ..formulas import varying
from ..formulas.formula import Formula, Operand, Program
from .parameters import (
    Parameter,
    Varying,
    as_argument,
    as_parameter,
    check_all,
    exact_values,
    extremes_of,
    index_of,
    shown,
)
from .recipes import fitting, rounded, working_dtype


@remembered
def uniform(low: Any, high: Any) -> Recipe:
    low, high = as_parameter(low, "low", as_finite), as_parameter(high, "high", as_finite)
    varies = isinstance(low, Varying) or isinstance(high, Varying)
    if varies:
        _check_order(*map(exact_values, (low, high)))
    elif low >= high:
        raise ValueError(f"low must be less than high, but they are {low} and {high}")

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "uniform")
        if dtypes.is_float(dtype):
            return (_varying_floats if varies else _uniform_floats)(low, high, dtype)
        return (_varying_integers if varies else _uniform_integers)(low, high, dtype)

    return Recipe("uniform", {"low": shown(low), "high": shown(high)}, bind, random=True)


def _uniform_floats(low: Real, high: Real, dtype: DType) -> Program:
    working = working_dtype(dtype, "uniform")
    check_fits(low, dtype, "low")
    check_fits(high, dtype, "high")
    least, most = floats_between(low, high, dtype, closed=False)
    if low == 0 and high == 1:
        return Program(Formula(formulas.standard_uniform), rounded(working, most))
    halved = high - low > float_format(working)[2]
    start, span = (low / 2, high / 2 - low / 2) if halved else (low, high - low)
    formula = Formula(formulas.uniform, (halved,))
    return Program(formula, rounded(working, start, span, least, most))


def _uniform_integers(low: Real, high: Real, dtype: DType) -> Program:
    first, stop = math.ceil(low), math.ceil(high)
    least, most = integer_limits(dtype)
    if first >= stop:
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value")
    if first < least or stop > most + 1:
        raise ValueError(f"the range from {low} to {high} is out of range for {dtype}")
    return _integers(first, stop - first, signed=False)


def _integers(first: int, span: int, signed: bool) -> Program:
    start = np.int64(first) if signed else np.uint64(first % 2**64)
    if span < 2**32:
        return Program(Formula(formulas.small_integer), (start, np.uint32(span)))
    if span < 2**64:
        return Program(Formula(formulas.large_integer), (start, np.uint64(span)))
    return Program(Formula(formulas.any_integer), (start,))


@remembered
def whole_numbers(low: int, high: int) -> Recipe:
    """`randint`: as `uniform` on integers, but float dtypes get whole numbers too."""
    plain = uniform(low, high)

    def bind(dtype: DType, shape: Shape) -> Any:
        if not dtypes.is_float(dtype):
            return plain.bind(dtype, shape)
        if max(-low, high - 1) > 2 ** (float_format(dtype)[0] + 1):
            raise ValueError(f"{dtype} cannot hold every integer from {low} to {high}")
        return _integers(low, high - low, signed=True)

    return Recipe("randint", plain.args, bind, random=True)


def _varying_floats(low: Parameter, high: Parameter, dtype: DType) -> Program:
    check_all(low, "low", fitting(dtype))
    check_all(high, "high", fitting(dtype))
    bounds = as_argument(low, float64), as_argument(high, float64)
    check = functools.partial(_check_ranges, Formula(varying.holds_no_float, (dtype,)), dtype)
    return Program(Formula(varying.uniform_floats, (dtype,)), bounds, check=check)


def _varying_integers(low: Parameter, high: Parameter, dtype: DType) -> Program:
    least, most = integer_limits(dtype)

    def check_bound(bound: Real, name: str) -> None:
        if not least <= math.ceil(bound) <= most + 1:
            raise ValueError(f"{name} {bound} is out of range for {dtype}")

    check_all(low, "low", check_bound)
    check_all(high, "high", check_bound)
    widest = max(extremes_of(high), default=0) - min(extremes_of(low), default=0)
    formula = Formula(varying.uniform_integers, (widest >= 2**32 - 1,))
    check = functools.partial(_check_ranges, Formula(varying.holds_no_integer), dtype)
    return Program(formula, (_exactly(low), _exactly(high)), check=check)


def _exactly(bound: Parameter) -> Any:
    """As an argument of 64 bits that has the same ceiling."""
    if isinstance(bound, Varying):
        return as_argument(bound, {"f": float64, "i": int64}.get(bound.tensor.dtype.kind, uint64))
    whole = math.ceil(bound)
    return (np.int64 if whole < 0 else np.uint64 if whole < 2**64 else np.float64)(whole)


def _check_order(low: np.ndarray, high: np.ndarray) -> None:
    """Bounds that broadcast only once they are cut down to a block are checked then."""
    if all(a == b or 1 in (a, b) for a, b in zip(low.shape[::-1], high.shape[::-1], strict=False)):
        _refuse_any(low >= high, low, high, "low must be less than high, but they are {} and {}")


def _check_ranges(holds_nothing: Formula, dtype: DType, *bounds: Any) -> None:
    """Give the bounds as the formula gets them."""
    bounds = tuple(
        x._replace(view=unstretched(x.view)) if type(x) is Operand else x for x in bounds
    )
    low, high = (x.view.as_ndarray() if type(x) is Operand else np.asarray(x) for x in bounds)
    empty = allocate(np.broadcast_shapes(low.shape, high.shape), dtypes.bool_)
    maps.prepare(Program(holds_nothing, bounds), empty)(empty, 0, 0)
    message = f"the range from {{}} to {{}} holds no {dtype} value"
    _refuse_any(empty.as_ndarray() | (low > high), low, high, message)


def _refuse_any(bad: np.ndarray, low: np.ndarray, high: np.ndarray, message: str) -> None:
    if bad.any():
        index = index_of(bad.argmax(), bad.shape)
        found = (np.broadcast_to(bound, bad.shape)[*index] for bound in (low, high))
        raise ValueError(f"{message.format(*found)} at index {index}")
