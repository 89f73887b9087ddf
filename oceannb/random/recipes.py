"""Recipes with NumPy's parameters and errors, where those differ from `Filler`'s."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arguments import as_real
from ..core.dtypes import DType, float64, int64, uint64, working_dtype
from ..core.rounding import integer_limits
from ..core.shapes import Shape
from ..distributions import uniform
from ..distributions.draws import Draw
from ..distributions.parameters import (
    Fits,
    Given,
    Parameter,
    Relation,
    Varying,
    check_relation,
    own_values,
)
from ..distributions.table import DISTRIBUTIONS, Distribution, Gives
from ..engine.recipes import Custom, Recipe
from ..engine.sources import as_ndarray, is_array, read_source
from ..formulas import distributions as formulas
from ..formulas import varying
from ..formulas.formula import Formula, Operand, Program
from ..tensors.tensor import wrap


def _scalar_uniform(dtype: DType, low: Given, high: Given) -> Program | None:
    if isinstance(low, Varying) or isinstance(high, Varying) or float(low) == float(high):
        return None
    return uniform.floats(dtype, low, high)


_NUMPYS_NAMES = {"normal": ("loc", "scale"), "lognormal": ("mean", "sigma")}


def _renamed_for(row: Distribution, method: str) -> Distribution:
    """Messages then name the method and its own parameters."""
    names = _NUMPYS_NAMES.get(method, [parameter.name for parameter in row.parameters])
    parameters = [p._replace(name=name) for p, name in zip(row.parameters, names, strict=True)]
    return replace(row, kind=method, parameters=tuple(parameters))


METHODS = {name: _renamed_for(row, name) for row in DISTRIBUTIONS.values() for name in row.numpy}
"""The distribution of each method that draws one value for each element, apart from `integers`."""

METHODS["exponential"] = replace(
    DISTRIBUTIONS["exponential"],
    parameters=(Parameter("scale", 1, 0, math.inf, Fits.TARGET),),
    formula=lambda dtype: Formula(
        formulas.scaled_exponential, (working_dtype(dtype, "exponential"),)
    ),
)
METHODS["random"] = METHODS["uniform"] = Distribution(
    "uniform",
    tuple(p._replace(error=OverflowError) for p in DISTRIBUTIONS["uniform"].parameters),
    lambda dtype: Formula(varying.uniform_or_equal, (dtype,)),
    relations=(
        Relation(lambda low, high: low * 1.0 <= high * 1.0, "high - low must not be negative"),
        Relation(
            lambda low, high: high * 1.0 - low < math.inf, "the range must be finite", OverflowError
        ),
    ),
    precision=float64,
    program=_scalar_uniform,
)


_URN = METHODS["hypergeometric"]
_good, _bad, _drawn = (p._replace(most=5 * 10**14) for p in _URN.parameters)
ROWS = METHODS | {
    "legacy hypergeometric": replace(_URN, parameters=(_good, _bad, _drawn._replace(least=1)))
}
"""With the row of `RandomState`'s that differs: it takes larger urns, and no empty sample."""


def recipe_of(method: str, *given: Any) -> Recipe:
    """Parameters that the method lacks have their defaults."""
    if method == "integers":
        return _integers(*given)
    row = ROWS[method]
    values = [*given, *[parameter.default for parameter in row.parameters[len(given) :]]]
    for number, parameter in enumerate(row.parameters):
        if parameter.is_whole and type(values[number]) is not int:
            values[number] = without_fractions(values[number], parameter.name)
        elif isinstance(values[number], list | tuple):  # a tensor's default would be float32
            values[number] = wrap(read_source(values[number], float64)[0])
    recipe = Draw(row, tuple(values))
    for parameter, value in zip(row.parameters, recipe.values, strict=True):
        if parameter.least == 0 and row.gives is not Gives.COUNTS and _has_negative_zero(value):
            raise ValueError(f"{parameter.name} must not be negative, but is -0.0")
    return recipe


def _has_negative_zero(value: Given) -> bool:
    """`value` is known not to be below 0."""
    if isinstance(value, Varying):
        return 0 in value.extremes and bool(np.signbit(own_values(value.view)).any())
    return math.copysign(1, value) < 0


def without_fractions(given: Any, name: str) -> Any:
    values = as_ndarray(given)
    if values.dtype.kind != "f":
        return given
    if np.isinf(_unbroadcast(values)).any():
        raise OverflowError(f"{name} must be finite")
    return np.broadcast_to(np.trunc(_unbroadcast(values)), values.shape)


def _integers(low: Any, high: Any, endpoint: Any) -> Recipe:
    order = "low > high" if endpoint else "low >= high"
    if high is None:
        low, high, order = 0, low, "high < 0" if endpoint else "high <= 0"
    short = 0 if endpoint else 1
    are_scalars = not is_array(low) and not is_array(high)
    low, high = _integer_bound(low, "low"), _integer_bound(high, "high")

    def bind(dtype: DType, shape: Shape) -> Program:
        if dtype.kind not in "biu":
            raise TypeError(f"integers needs an integer or bool dtype, not {dtype}")
        if 0 in shape:  # NumPy then accepts any bounds
            return uniform.program(dtype, 0, 1)
        least, most = integer_limits(dtype)
        lows, highs = _unbroadcast(low), _unbroadcast(high)
        if min(int(lows.min()), int(highs.min()) - short + 1) < least:
            raise ValueError(f"low is out of bounds for {dtype}")
        if max(int(highs.max()) - short, int(lows.max()) - 1) > most:
            raise ValueError(f"high is out of bounds for {dtype}")
        if int(highs.min()) - short < least or int(lows.max()) > most:
            raise ValueError(order)
        if are_scalars and int(low) <= int(high) - short:
            return uniform.program(dtype, int(low), int(high) - short + 1)
        wide = int64 if dtype.kind == "i" else uint64
        first, last = (
            _wrapping_subtract(lows, 0).view(wide),
            _wrapping_subtract(highs, short).view(wide),
        )
        bounds = np.broadcast_to(first, low.shape), np.broadcast_to(last, high.shape)

        def check(*given: Any) -> None:
            ordered = Relation(np.less_equal, f"{order} is not allowed")
            check_relation(ordered, ("low", "the greatest"), given)

        formula = Formula(
            varying.integers_through, (int(last.max()) - int(first.min()) >= 2**32 - 1,)
        )
        return Program(formula, tuple(Operand(x, uint64) for x in bounds), check=check)

    return Custom("integers", {"low": low, "high": high}, bind, random=True)


def _unbroadcast(array: np.ndarray) -> np.ndarray:
    """With size 1 along each axis that only repeats."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def _integer_bound(bound: Any, name: str) -> np.ndarray:
    """Integers, as Python's own if need be. Fractions are dropped."""
    array = as_ndarray(bound)
    if array.dtype.kind in "biu":
        return array
    if array.dtype.kind == "f" and (abs(_unbroadcast(array)) < 2**53).all():
        return np.broadcast_to(_unbroadcast(array).astype(int64), array.shape)
    exact = np.array(bound, object)
    return np.reshape(np.array([_truncated(x, name) for x in exact.flat], object), exact.shape)


def _truncated(bound: Any, name: str) -> int:
    if math.isinf(number := as_real(bound, name)):
        raise OverflowError(f"{name} must be finite, not {number}")
    return int(number)


def _wrapping_subtract(bound: np.ndarray, less: int) -> np.ndarray:
    """`bound - less`, modulo 2**64."""
    bits = np.array(bound % 2**64 if bound.dtype == object else bound).astype(uint64)
    return np.subtract(bits, less, out=bits)
