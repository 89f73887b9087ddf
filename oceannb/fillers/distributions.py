"""Recipes for the random distributions."""

import math
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType, float32, float64
from ..core.rounding import check_fits, float_format, floats_between, integer_limits, round_to
from ..core.scalars import Real, as_finite, as_non_negative, as_positive
from ..core.shapes import Shape
from ..engine.recipes import Recipe, remembered
from ..formulas import distributions as formulas
from ..formulas.formula import Formula, Program


def working_dtype(dtype: DType, kind: str) -> DType:
    """The precision that a float dtype's values are computed in."""
    dtypes.require_float(dtype, kind)
    return float64 if dtype == float64 else float32


def rounded(working: DType, *values: Real) -> tuple[Any, ...]:
    return tuple([working.type(round_to(value, working)) for value in values])


@remembered
def uniform(low: Any, high: Any) -> Recipe:
    low, high = as_finite(low, "low"), as_finite(high, "high")
    if low >= high:
        raise ValueError(f"low must be less than high, but they are {low} and {high}")

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "uniform")
        return (_uniform_floats if dtypes.is_float(dtype) else _uniform_integers)(low, high, dtype)

    return Recipe("uniform", {"low": low, "high": high}, bind, random=True)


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


def _gaussian(kind: str, function: Any, mean: Any, std: Any) -> Recipe:
    mean, std = as_finite(mean, "mean"), as_non_negative(std, "std")

    def bind(dtype: DType, shape: Shape) -> Program:
        working = working_dtype(dtype, kind)
        check_fits(mean, dtype, "mean")
        check_fits(std, dtype, "std")
        return Program(Formula(function), rounded(working, mean, std))

    return Recipe(kind, {"mean": mean, "std": std}, bind, random=True)


@remembered
def normal(mean: Any, std: Any) -> Recipe:
    return _gaussian("normal", formulas.normal, mean, std)


@remembered
def log_normal(mean: Any, std: Any) -> Recipe:
    return _gaussian("log_normal", formulas.log_normal, mean, std)


@remembered
def exponential(rate: Any) -> Recipe:
    rate = as_positive(rate, "rate")

    def bind(dtype: DType, shape: Shape) -> Program:
        working = working_dtype(dtype, "exponential")
        check_fits(1 / rate, dtype, "1 / rate =")
        return Program(Formula(formulas.exponential, (working,)), (np.float64(rate),))

    return Recipe("exponential", {"rate": rate}, bind, random=True)


@remembered
def bernoulli(p: Any) -> Recipe:
    p = as_finite(p, "p")
    if not 0 <= p <= 1:
        raise ValueError(f"p must be in [0, 1], not {p}")
    # One word resolves the rarer outcome to one part in 2**20 or better; otherwise take two.
    bits = 32 if min(p, 1 - p) >= 2**-12 else 64
    threshold = dtypes.UNSIGNED[bits // 8].type(round(p * 2 ** (bits if bits == 32 else 63)))

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "bernoulli")
        return Program(Formula(formulas.bernoulli), (threshold,))

    return Recipe("bernoulli", {"p": p}, bind, random=True)
