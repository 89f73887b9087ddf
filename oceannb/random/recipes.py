"""The recipes of the generators' methods, with NumPy's parameters and errors.

Most are rows of the table of distributions. Those that differ from `Filler`'s are defined here.
"""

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
    Parameter,
    ParameterValue,
    Relation,
    Varying,
    check_relation,
    unbroadcast_values,
)
from ..distributions.table import DISTRIBUTIONS, Distribution, Gives
from ..engine.recipes import Custom, Recipe
from ..engine.sources import as_ndarray, is_array, read_source
from ..formulas import distributions as formulas
from ..formulas import uniforms
from ..formulas.formula import Formula, Operand, Program
from ..tensors.tensor import wrap


def _scalar_uniform(dtype: DType, low: ParameterValue, high: ParameterValue) -> Program | None:
    """Return the program for two different scalar bounds, or None to use the general formula."""
    if isinstance(low, Varying) or isinstance(high, Varying) or float(low) == float(high):
        return None
    return uniform.floats(dtype, low, high)


_NUMPYS_NAMES = {"normal": ("loc", "scale"), "lognormal": ("mean", "sigma")}


def _renamed_for(row: Distribution, method: str) -> Distribution:
    """Return the row with the names of NumPy's method and its parameters, for error messages."""
    names = _NUMPYS_NAMES.get(method, [parameter.name for parameter in row.parameters])
    parameters = [p._replace(name=name) for p, name in zip(row.parameters, names, strict=True)]
    return replace(row, kind=method, parameters=tuple(parameters))


METHODS = {name: _renamed_for(row, name) for row in DISTRIBUTIONS.values() for name in row.numpy}
"""The distribution of each method that draws one value for each element, apart from `integers`."""

# NumPy's exponential takes a scale, where `Filler`'s takes a rate.
METHODS["exponential"] = replace(
    DISTRIBUTIONS["exponential"],
    parameters=(Parameter("scale", 1, 0, math.inf, Fits.TARGET),),
    formula=lambda dtype: Formula(
        formulas.scaled_exponential, (working_dtype(dtype, "exponential"),)
    ),
)
# NumPy's uniform allows equal bounds, and raises OverflowError for a range that is not finite.
METHODS["random"] = METHODS["uniform"] = Distribution(
    "uniform",
    tuple(p._replace(error=OverflowError) for p in DISTRIBUTIONS["uniform"].parameters),
    lambda dtype: Formula(uniforms.uniform_or_equal, (dtype,)),
    relations=(
        Relation(lambda low, high: low * 1.0 <= high * 1.0, "high - low must not be negative"),
        Relation(
            lambda low, high: high * 1.0 - low < math.inf, "the range must be finite", OverflowError
        ),
    ),
    precision=float64,
    program=_scalar_uniform,
)


def _legacy_hypergeometric() -> Distribution:
    """Return `RandomState`'s hypergeometric, which takes larger urns, and no empty sample."""
    row = METHODS["hypergeometric"]
    good, bad, drawn = (parameter._replace(most=5 * 10**14) for parameter in row.parameters)
    return replace(row, parameters=(good, bad, drawn._replace(least=1)))


ROWS = METHODS | {"legacy hypergeometric": _legacy_hypergeometric()}
"""`METHODS`, and the one distribution that differs in `RandomState`."""


def recipe_of(method: str, *arguments: Any) -> Recipe:
    """Check a method's arguments as NumPy would, and return the recipe of its fill.

    A parameter of the distribution that the method lacks takes its default, as the scale does in
    `standard_gamma`. The arguments of "integers" are `low`, `high` and `endpoint`.
    """
    if method == "integers":
        return _integers(*arguments)
    row = ROWS[method]
    defaults = [parameter.default for parameter in row.parameters[len(arguments) :]]
    values = [*arguments, *defaults]
    for number, parameter in enumerate(row.parameters):
        if parameter.is_whole and type(values[number]) is not int:
            values[number] = without_fractions(values[number], parameter.name)
        elif isinstance(values[number], list | tuple):  # a tensor's default would be float32
            values[number] = wrap(read_source(values[number], float64)[0])
    recipe = Draw(row, tuple(values))
    for parameter, value in zip(row.parameters, recipe.values, strict=True):
        # NumPy's continuous distributions test the sign bit of such a parameter.
        refuses_negative_zero = parameter.least == 0 and row.gives is not Gives.COUNTS
        if refuses_negative_zero and _has_negative_zero(value):
            raise ValueError(f"{parameter.name} must not be negative, but is -0.0")
    return recipe


def _has_negative_zero(value: ParameterValue) -> bool:
    """Return whether a number or array holds -0.0, given that it holds nothing below 0."""
    if isinstance(value, Varying):
        return 0 in value.extremes and bool(np.signbit(unbroadcast_values(value.view)).any())
    return math.copysign(1, value) < 0


def without_fractions(argument: Any, name: str) -> Any:
    """Round floats towards zero, as NumPy does for a count. Return any other argument as it is."""
    values = as_ndarray(argument)
    if values.dtype.kind != "f":
        return argument
    if np.isinf(_unbroadcast(values)).any():
        raise OverflowError(f"{name} must be finite")
    return np.broadcast_to(np.trunc(_unbroadcast(values)), values.shape)


def _integers(low: Any, high: Any, endpoint: Any) -> Recipe:
    """Return the recipe of `integers`. Its bounds are checked once the dtype is known."""
    if high is None:
        low, high = 0, low
        empty_message = "high < 0" if endpoint else "high <= 0"
    else:
        empty_message = "low > high" if endpoint else "low >= high"
    excluded = 0 if endpoint else 1  # `high - excluded` is the greatest value that can be drawn
    are_scalars = not is_array(low) and not is_array(high)
    low, high = _integer_bound(low, "low"), _integer_bound(high, "high")

    def bind(dtype: DType, shape: Shape) -> Program:
        if dtype.kind not in "biu":
            raise TypeError(f"integers needs an integer or bool dtype, not {dtype}")
        if 0 in shape:  # NumPy then accepts any bounds
            return uniform.program(dtype, 0, 1)
        least, most = integer_limits(dtype)
        lows, highs = _unbroadcast(low), _unbroadcast(high)
        # The first and last values of each element's range, at their extremes.
        min_first, max_first = int(lows.min()), int(lows.max())
        min_last, max_last = int(highs.min()) - excluded, int(highs.max()) - excluded
        # A range that is empty just past the dtype's limit counts as empty, not as out of bounds.
        if min_first < least or min_last < least - 1:
            raise ValueError(f"low is out of bounds for {dtype}")
        if max_last > most or max_first > most + 1:
            raise ValueError(f"high is out of bounds for {dtype}")
        if min_last < least or max_first > most:
            raise ValueError(empty_message)
        if are_scalars and int(low) <= int(high) - excluded:
            return uniform.program(dtype, int(low), int(high) - excluded + 1)

        wide = int64 if dtype.kind == "i" else uint64
        first = _wrapping_subtract(lows, 0).view(wide)
        last = _wrapping_subtract(highs, excluded).view(wide)
        bounds = np.broadcast_to(first, low.shape), np.broadcast_to(last, high.shape)

        def check(*operands: Any) -> None:
            ordered = Relation(np.less_equal, f"{empty_message} is not allowed")
            check_relation(ordered, ("low", "the greatest"), operands)

        any_large = int(last.max()) - int(first.min()) >= 2**32 - 1
        formula = Formula(uniforms.integers_through, (any_large,))
        return Program(formula, tuple(Operand(x, uint64) for x in bounds), check=check)

    return Custom("integers", {"low": low, "high": high}, bind, random=True)


def _unbroadcast(array: np.ndarray) -> np.ndarray:
    """Return a view with size 1 along each broadcast axis, which is one of stride 0."""
    slices = [slice(None) if stride else slice(1) for stride in array.strides]
    return array[*slices, ...]  # with the ellipsis, an array of no axes stays an array


def _integer_bound(bound: Any, name: str) -> np.ndarray:
    """Return a bound as an array of integers, rounded towards zero.

    A bound that NumPy cannot read exactly becomes an object array of Python's integers.
    """
    array = as_ndarray(bound)
    if array.dtype.kind in "biu":
        return array
    if array.dtype.kind == "f" and (abs(_unbroadcast(array)) < 2**53).all():
        return np.broadcast_to(_unbroadcast(array).astype(int64), array.shape)
    exact = np.array(bound, object)
    integers = [_truncated(x, name) for x in exact.flat]
    return np.array(integers, object).reshape(exact.shape)


def _truncated(bound: Any, name: str) -> int:
    number = as_real(bound, name)
    if math.isinf(number):
        raise OverflowError(f"{name} must be finite, not {number}")
    return int(number)


def _wrapping_subtract(bound: np.ndarray, amount: int) -> np.ndarray:
    """Return `bound - amount` modulo 2**64, as uint64."""
    bits = np.array(bound % 2**64 if bound.dtype == object else bound).astype(uint64)
    return np.subtract(bits, amount, out=bits)
