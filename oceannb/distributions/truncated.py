"""The recipe for the truncated normal distribution."""

import math
from decimal import Decimal
from typing import Any

from ..core import precise
from ..core.arguments import as_finite, as_positive, as_real
from ..core.dtypes import DType, float32, float64
from ..core.rounding import check_fits, float_format, floats_between, round_to
from ..core.shapes import Shape
from ..engine.recipes import Recipe, remembered
from ..formulas import truncated as formulas
from ..formulas.formula import Formula, Program
from .recipes import rounded, working_dtype

# float32 arithmetic is enough for an interval this wide that comes this near the mean, in σ.
_SINGLE_WIDTH, _SINGLE_DISTANCE = 0.25, 3
_FARTHEST = 1e150  # beyond this many σ, every value rounds to the bound


@remembered
def truncated_normal(mean: Any, std: Any, low: Any, high: Any) -> Recipe:
    mean, std = as_finite(mean, "mean"), as_positive(std, "std")
    low = None if low is None else as_real(low, "low")
    high = None if high is None else as_real(high, "high")
    lower = mean - 2 * std if low is None else low
    upper = mean + 2 * std if high is None else high
    if lower >= upper and (low, high) != (None, None):
        default = "; the default is 2 std from the mean" if None in (low, high) else ""
        raise ValueError(f"low must be less than high, but they are {lower} and {upper}{default}")

    def bounds_in(dtype: DType) -> tuple[float, float]:
        given = -math.inf if low is None else low, math.inf if high is None else high
        least, most = floats_between(*given, dtype, closed=True)
        try:
            return floats_between(lower, upper, dtype, closed=True)
        except ValueError:  # a default bound gives way to the value nearest the mean
            nearest = min(max(round_to(mean, dtype), least), most)
            return nearest, nearest

    def bind(dtype: DType, shape: Shape) -> Program:
        result = working_dtype(dtype, "truncated_normal")
        bounds = rounded(result, *bounds_in(dtype))
        check_fits(min(max(mean, lower), upper), dtype, "the most likely value")
        with precise.precisely():
            a, b = ((Decimal(bound) - Decimal(mean)) / Decimal(std) for bound in (lower, upper))
            if a >= formulas.TAIL_START:
                return _tail(a, b, (lower, std), bounds)
            if b <= -formulas.TAIL_START:
                return _tail(-b, -a, (upper, -std), bounds)
            single = result == float32 and max(abs(mean), std) <= float_format(float32)[2]
            single = single and float(b - a) >= _SINGLE_WIDTH and max(a, -b) < _SINGLE_DISTANCE
            return _central(a, b, (mean, std), bounds, float32 if single else float64)

    args = {"mean": mean, "std": std, "low": low, "high": high}
    return Recipe("truncated_normal", args, bind, random=True)


def _central(
    a: Decimal, b: Decimal, affine: tuple[float, float], bounds: tuple[Any, ...], working: DType
) -> Program:
    from_a, from_b = precise.mass_from_mean(a), precise.mass_from_mean(b)
    masses = precise.upper_tail(-a), precise.upper_tail(b), from_b - from_a, from_b + from_a
    formula = Formula(formulas.central)
    return Program(formula, rounded(working, *map(float, masses), *affine) + bounds)


def _tail(a: Decimal, b: Decimal, affine: tuple[float, float], bounds: tuple[Any, ...]) -> Program:
    beyond = ((a - b) * (a + b) / 2).exp() * precise.mills_ratio(b) / precise.mills_ratio(a)
    constants = min(float(a), _FARTHEST), float(beyond), float(1 - beyond), *affine
    return Program(Formula(formulas.tail), rounded(float64, *constants) + bounds)
