"""Recipes with NumPy's parameters and errors, where those differ from `Filler`'s."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import as_finite, as_non_negative
from ..core.dtypes import DType, float64, int64, uint64
from ..core.rounding import integer_limits
from ..core.shapes import Shape
from ..core.view import view_of_ndarray
from ..distributions import recipes
from ..distributions import uniform as uniforms
from ..distributions.parameters import (
    Varying,
    as_argument,
    as_parameter,
    check_all,
    check_relation,
    shown,
)
from ..distributions.recipes import fitting, working_dtype
from ..engine.recipes import Recipe, remembered
from ..engine.sources import as_ndarray, is_array
from ..formulas import distributions as formulas
from ..formulas import varying
from ..formulas.formula import Formula, Operand, Program


def _refusing_minus_zero(make: Callable[..., Recipe]) -> Callable[..., Recipe]:
    def strictly(*arguments: Any) -> Recipe:
        recipe = make(*arguments)
        for name in recipe.args.keys() & {"scale", "std", "shape", "a"}:
            if repr(recipe.args[name]) == "-0.0":
                raise ValueError(f"{name} must not be negative, but is -0.0")
        return recipe

    return remembered(strictly)


normal = _refusing_minus_zero(recipes.normal)
lognormal = _refusing_minus_zero(recipes.log_normal)
declared = _refusing_minus_zero(recipes.declared)


def binomial(n: Any, p: Any) -> Recipe:
    """NumPy drops the fraction of `n`."""
    if type(n) is not int and (trials := as_ndarray(n)).dtype.kind == "f":
        n = np.broadcast_to(np.trunc(_own(trials)), trials.shape)
    return declared("binomial", n, p)


@_refusing_minus_zero
def exponential(scale: Any) -> Recipe:
    scale = as_parameter(scale, "scale", as_non_negative)

    def bind(dtype: DType, shape: Shape) -> Program:
        formula = Formula(formulas.scaled_exponential, (working_dtype(dtype, "exponential"),))
        check_all(scale, "scale", fitting(dtype))
        return Program(formula, (as_argument(scale, float64),))

    return Recipe("exponential", {"scale": shown(scale)}, bind, random=True)


def _as_bound(value: Any, name: str) -> Any:
    try:
        return as_finite(value, name)
    except ValueError as error:
        raise OverflowError(str(error)) from None


@remembered
def uniform(low: Any, high: Any) -> Recipe:
    low, high = as_parameter(low, "low", _as_bound), as_parameter(high, "high", _as_bound)
    bounds = as_argument(low, float64), as_argument(high, float64)

    def check(*given: Any) -> None:
        check_relation(np.less_equal, "high - low must not be negative", ("low", "high"), *given)
        try:
            check_relation(
                lambda a, b: b - a < math.inf, "the range must be finite", ("low", "high"), *given
            )
        except ValueError as error:
            raise OverflowError(str(error)) from None

    is_plain = not isinstance(low, Varying) and not isinstance(high, Varying)
    is_plain = is_plain and 0 < bounds[1] - bounds[0] < math.inf
    if not is_plain:
        check(*bounds)

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_float(dtype, "uniform")
        if is_plain:
            return uniforms.uniform(low, high).bind(dtype, shape)
        check_all(low, "low", fitting(dtype))
        check_all(high, "high", fitting(dtype))
        return Program(Formula(varying.uniform_or_equal, (dtype,)), bounds, check=check)

    return Recipe("uniform", {"low": shown(low), "high": shown(high)}, bind, random=True)


@remembered
def integers(low: Any, high: Any, endpoint: Any) -> Recipe:
    order = "low > high" if endpoint else "low >= high"
    if high is None:
        low, high, order = 0, low, "high < 0" if endpoint else "high <= 0"
    short = 0 if endpoint else 1
    is_plain = not is_array(low) and not is_array(high)
    low, high = _whole(low, "low"), _whole(high, "high")

    def bind(dtype: DType, shape: Shape) -> Program:
        if dtype.kind not in "biu":
            raise TypeError(f"integers needs an integer or bool dtype, not {dtype}")
        if 0 in shape:  # NumPy then accepts any bounds
            return uniforms.uniform(0, 1).bind(dtype, shape)
        least, most = integer_limits(dtype)
        lows, highs = _own(low), _own(high)
        if min(int(lows.min()), int(highs.min()) - short + 1) < least:
            raise ValueError(f"low is out of bounds for {dtype}")
        if max(int(highs.max()) - short, int(lows.max()) - 1) > most:
            raise ValueError(f"high is out of bounds for {dtype}")
        if int(highs.min()) - short < least or int(lows.max()) > most:
            raise ValueError(order)
        if is_plain and int(low) <= int(high) - short:
            return uniforms.uniform(int(low), int(high) - short + 1).bind(dtype, shape)
        wide = int64 if dtype.kind == "i" else uint64
        first, last = _wrapped(lows, 0).view(wide), _wrapped(highs, short).view(wide)
        bounds = np.broadcast_to(first, low.shape), np.broadcast_to(last, high.shape)

        def check(*given: Any) -> None:
            check_relation(
                np.less_equal, f"{order} is not allowed", ("low", "the greatest"), *given
            )

        formula = Formula(
            varying.integers_through, (int(last.max()) - int(first.min()) >= 2**32 - 1,)
        )
        return Program(
            formula, tuple(Operand(view_of_ndarray(x), uint64) for x in bounds), check=check
        )

    return Recipe("integers", {"low": low, "high": high}, bind, random=True)


def _own(array: np.ndarray) -> np.ndarray:
    """With size 1 along each axis that only repeats."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def _whole(bound: Any, name: str) -> np.ndarray:
    """Integers, as Python's own if need be. Fractions are dropped."""
    array = as_ndarray(bound)
    if array.dtype.kind in "biu":
        return array
    if array.dtype.kind == "f" and (abs(_own(array)) < 2**53).all():
        return np.broadcast_to(_own(array).astype(int64), array.shape)
    exact = np.array(bound, object)
    return np.reshape(np.array([int(as_finite(x, name)) for x in exact.flat], object), exact.shape)


def _wrapped(bound: np.ndarray, less: int) -> np.ndarray:
    """`bound - less`, modulo 2**64."""
    bits = np.array(bound % 2**64 if bound.dtype == object else bound).astype(uint64)
    return np.subtract(bits, less, out=bits)
