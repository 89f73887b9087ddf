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
from ..formulas import wide_normal
from ..formulas.formula import Formula, Program, Variant
from ..formulas.rounding import directed
from ..formulas.values import Value, clamp, maximum, where, with_sign
from ..formulas.wide import Wide, chosen, exp, wide
from ..formulas.wide_normal import FARTHEST
from .parameters import LARGEST, Relation

# float32 arithmetic is enough for an interval this wide that comes this near the mean, in σ.
SINGLE_WIDTH, SINGLE_DISTANCE = 0.25, 3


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


def variants(dtype: DType, *given: Value | None) -> list[Variant]:
    mean, std, low, high = (None if x is None else x.to(float64) for x in given)
    assert mean is not None and std is not None
    lower, upper = mean - std * 2 if low is None else low, mean + std * 2 if high is None else high
    endless = mean.machine.constant(math.inf, float64)
    inner, outer = _floats_within(
        dtype, -endless if low is None else low, endless if high is None else high
    )
    least, most = _floats_within(dtype, lower, upper)
    nearest = clamp(mean.to(dtype).to(float64), inner, outer)
    bounds = [where(least <= most, x, nearest).to(dtype) for x in (least, most)]

    largest = float_format(dtype)[2]
    is_valid = (abs(mean) <= LARGEST) & (std > 0) & (std <= LARGEST) & (inner <= outer)
    is_valid &= abs(clamp(mean, lower, upper).to(dtype)) <= largest
    if low is not None or high is not None:
        is_valid &= lower < upper

    a, b, width = (_in_stds(*x, std) for x in ((mean, lower), (mean, upper), (lower, upper)))
    is_left, is_right = -b >= formulas.TAIL_START, a >= formulas.TAIL_START
    is_tail, is_central = is_valid & (is_left | is_right), is_valid & ((is_left | is_right) ^ 1)

    def tail() -> list[Value]:
        start, stop = chosen(is_left, -b, a), chosen(is_left, -a, b)
        beyond = (
            exp((start + stop) * width * -0.5)
            * wide_normal.mills_ratio(stop)
            / wide_normal.mills_ratio(start)
        )
        affine = where(is_left, upper, lower), where(is_left, -std, std)
        return [start.high, beyond.high, (-beyond + 1).high, *affine, *bounds]

    def central(precision: DType) -> list[Value]:
        return [x.to(precision) for x in (*_wide_masses(a, b), mean, std)] + bounds

    found = [Variant(is_tail, Formula(formulas.tail), tail)]
    if dtype == float32:
        is_single = (maximum(abs(mean), std) <= largest) & (width.high >= SINGLE_WIDTH)
        is_single &= is_central & (((a >= SINGLE_DISTANCE) | (-b >= SINGLE_DISTANCE)) ^ 1)
        found.append(Variant(is_single, Formula(formulas.central), lambda: central(float32)))
        is_central ^= is_single
    return [*found, Variant(is_central, Formula(formulas.central), lambda: central(float64))]


def _floats_within(dtype: DType, low: Value, high: Value) -> tuple[Value, Value]:
    """The least and greatest finite values of `dtype` in [low, high], which may be infinite."""
    largest = float_format(dtype)[2]
    least = directed(clamp(low, -largest, largest), dtype, up=True)
    most = directed(clamp(high, -largest, largest), dtype, up=False)
    return where(low <= largest, least, math.inf), where(high >= -largest, most, -math.inf)


def _in_stds(start: Value, end: Value, std: Value) -> Wide:
    """From `start` to `end`, but no farther than `FARTHEST`."""
    size = maximum(maximum(abs(start), abs(end)), std)
    scale = where(size > 1e300, 2.0**-4, where(size < 1e-200, 2.0**300, 1))
    distance, unit = wide(end * scale) - start * scale, maximum(std * scale, math.ulp(0))
    rough = (end * scale - start * scale) / unit
    farthest = with_sign(distance.alike(FARTHEST).high, rough)
    return chosen(abs(rough) < FARTHEST, distance / unit, farthest)


def _wide_masses(a: Wide, b: Wide) -> list[Value]:
    (from_a, below, past_a), (from_b, before_b, above) = wide_normal.cdf(a), wide_normal.cdf(b)
    # Far out, the tails have more digits than the masses from the mean.
    mass = chosen(a >= 1, past_a - above, chosen(-b >= 1, before_b - below, from_b - from_a))
    return [x.high for x in (below, above, mass, from_b + from_a)]
