"""The programs of the truncated normal distribution."""

import functools
import math
from decimal import Decimal
from typing import Any

from ..core import precise
from ..core.arguments import Real
from ..core.dtypes import DType, float32, float64, working_dtype
from ..core.rounding import as_scalars, check_fits, float_format, floats_between, round_to
from ..formulas import truncated as formulas
from ..formulas.formula import Formula, Program
from .parameters import Relation

# float32 arithmetic is enough for an interval this wide that comes this near the mean, in σ.
SINGLE_WIDTH, SINGLE_DISTANCE = 0.25, 3
FARTHEST = 1e150  # beyond this many σ, every value rounds to the bound


def _bounds(mean: Real, std: Real, low: Real | None, high: Real | None) -> tuple[Real, Real]:
    return mean - 2 * std if low is None else low, mean + 2 * std if high is None else high


def _are_ordered(mean: Real, std: Real, low: Real | None, high: Real | None) -> bool:
    lower, upper = _bounds(mean, std, low, high)
    return (low is None and high is None) or lower < upper


ORDERED = Relation(
    _are_ordered, "low must be less than high, and the default is 2 std from the mean"
)


def program(dtype: DType, mean: Real, std: Real, low: Real | None, high: Real | None) -> Program:
    result, (lower, upper) = working_dtype(dtype, "truncated_normal"), _bounds(mean, std, low, high)
    given = -math.inf if low is None else low, math.inf if high is None else high
    least, most = floats_between(*given, dtype, closed=True)
    try:
        least, most = floats_between(lower, upper, dtype, closed=True)
    except ValueError:  # a default bound gives way to the value nearest the mean
        least = most = min(max(round_to(mean, dtype), least), most)
    bounds = as_scalars(result, least, most)
    check_fits(min(max(mean, lower), upper), dtype, "the most likely value")
    with precise.precisely():
        a, b = ((Decimal(bound) - Decimal(mean)) / Decimal(std) for bound in (lower, upper))
        if a >= formulas.TAIL_START:
            return _tail(a, b, (lower, std), bounds)
        if b <= -formulas.TAIL_START:
            return _tail(-b, -a, (upper, -std), bounds)
        single = result == float32 and max(abs(mean), std) <= float_format(float32)[2]
        single = single and float(b - a) >= SINGLE_WIDTH and max(a, -b) < SINGLE_DISTANCE
        arguments = as_scalars(float32 if single else float64, *_masses(a, b), mean, std)
    return Program(Formula(formulas.central), arguments + bounds)


@functools.lru_cache(maxsize=64)
def _masses(a: Decimal, b: Decimal) -> tuple[float, ...]:
    """These take long, and a model's layers all ask for the same."""
    from_a, from_b = precise.mass_from_mean(a), precise.mass_from_mean(b)
    masses = precise.upper_tail(-a), precise.upper_tail(b), from_b - from_a, from_b + from_a
    return tuple(map(float, masses))


def _tail(a: Decimal, b: Decimal, affine: tuple[float, float], bounds: tuple[Any, ...]) -> Program:
    beyond = ((a - b) * (a + b) / 2).exp() * precise.mills_ratio(b) / precise.mills_ratio(a)
    constants = min(float(a), FARTHEST), float(beyond), float(1 - beyond), *affine
    return Program(Formula(formulas.tail), as_scalars(float64, *constants) + bounds)
