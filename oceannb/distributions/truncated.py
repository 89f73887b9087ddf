"""Chooses a formula for the truncated normal distribution, and works out its constants.

That is done twice, since the constants need more digits than float64 has. `program` does it on the
host, in decimal arithmetic. `variants` does it for `at` and `fill_at` inside a user's kernel, which
has no `Decimal` and cannot raise, in `Wide` arithmetic. The rules that both follow come first.

Throughout, `low` and `high` are the bounds as the user gave them, and may be None. `lower` and
`upper` have the defaults filled in, and `a` and `b` are those in standard deviations from the mean.
"""

import functools
import math
from decimal import Decimal
from typing import Any

from ..core import precise
from ..core.arguments import Real
from ..core.dtypes import DType, float32, float64, working_dtype
from ..core.rounding import as_scalars, check_fits, float_format, floats_between, round_to
from ..formulas import truncated as formulas
from ..formulas.formula import Formula, Program, Variant
from ..formulas.rounding import directed
from ..formulas.values import Value, clamp, maximum, where, with_sign
from ..formulas.wide import Wide, chosen, exp, wide
from ..formulas.wide_normal import FARTHEST, masses_at, mills_ratio
from .parameters import LARGEST, Relation

# The rules. All but `_are_ordered` use operators alone, and so take numbers and `Value`s alike.

# float32 arithmetic is enough for an interval this wide that comes this near the mean, in σ.
_FLOAT32_WIDTH, _FLOAT32_DISTANCE = 0.25, 3


def _with_defaults(mean: Any, std: Any, low: Any, high: Any) -> tuple[Any, Any]:
    lower = mean - std * 2 if low is None else low
    upper = mean + std * 2 if high is None else high
    return lower, upper


def _are_ordered(mean: Real, std: Real, low: Real | None, high: Real | None) -> bool:
    lower, upper = _with_defaults(mean, std, low, high)
    return (low is None and high is None) or lower < upper


ORDERED = Relation(
    _are_ordered, "low must be less than high, and the default is 2 std from the mean"
)


def _lies_beyond(distance: int, a: Any, b: Any) -> tuple[Any, Any]:
    """Return whether all of [a, b] is this far left of the mean, and whether this far right."""
    return -b >= distance, a >= distance


def _float32_is_enough(magnitude: Any, width: Any, a: Any, b: Any) -> Any:
    """Whether `central` may compute in float32. `magnitude` is the greater of |mean| and std."""
    fits = magnitude <= float_format(float32)[2]
    is_wide = width >= _FLOAT32_WIDTH
    is_far_left, is_far_right = _lies_beyond(_FLOAT32_DISTANCE, a, b)
    is_near = (is_far_left | is_far_right) ^ 1
    return fits & is_wide & is_near


# On the host.


def program(dtype: DType, mean: Real, std: Real, low: Real | None, high: Real | None) -> Program:
    working = working_dtype(dtype, "truncated_normal")
    lower, upper = _with_defaults(mean, std, low, high)
    # The user's own bounds must hold a value, and this raises if they do not.
    least_allowed, most_allowed = floats_between(
        -math.inf if low is None else low, math.inf if high is None else high, dtype, closed=True
    )
    try:
        least, most = floats_between(lower, upper, dtype, closed=True)
    except ValueError:  # a default bound gives way to the value nearest the mean
        least = most = min(max(round_to(mean, dtype), least_allowed), most_allowed)
    limits = as_scalars(working, least, most)
    check_fits(min(max(mean, lower), upper), dtype, "the most likely value")
    with precise.precisely():
        a = (Decimal(lower) - Decimal(mean)) / Decimal(std)
        b = (Decimal(upper) - Decimal(mean)) / Decimal(std)
        is_left, is_right = _lies_beyond(formulas.TAIL_START, a, b)
        if is_right:
            return _tail_program(a, b, lower, std, limits)
        if is_left:
            return _tail_program(-b, -a, upper, -std, limits)
        if working == float32 and _float32_is_enough(max(abs(mean), std), float(b - a), a, b):
            precision = float32
        else:
            precision = float64
        constants = as_scalars(precision, *_decimal_masses(a, b), mean, std)
    return Program(Formula(formulas.central), constants + limits)


@functools.lru_cache(maxsize=64)  # they take long, and a model's layers all ask for the same
def _decimal_masses(a: Decimal, b: Decimal) -> tuple[float, ...]:
    """Return the `below`, `above`, `mass` and `centre` that `formulas.central` takes."""
    below, above = precise.upper_tail(-a), precise.upper_tail(b)
    to_a, to_b = precise.mass_from_mean(a), precise.mass_from_mean(b)
    return float(below), float(above), float(to_b - to_a), float(to_b + to_a)


def _tail_program(
    a: Decimal, b: Decimal, bound: Real, std: Real, limits: tuple[float, ...]
) -> Program:
    """Return the program for an interval in the right tail, or for a left one's mirror image."""
    density_ratio = ((a - b) * (a + b) / 2).exp()
    beyond = density_ratio * precise.mills_ratio(b) / precise.mills_ratio(a)
    start = min(float(a), FARTHEST)  # from there on, every value rounds to the bound
    constants = as_scalars(float64, start, float(beyond), float(1 - beyond), bound, std)
    return Program(Formula(formulas.tail), constants + limits)


# In a kernel.


def variants(dtype: DType, *parameters: Value | None) -> list[Variant]:
    """Return each formula that `program` might choose. Where it would raise, none applies."""
    mean, std, low, high = (None if x is None else x.to(float64) for x in parameters)
    assert mean is not None and std is not None
    lower, upper = _with_defaults(mean, std, low, high)
    infinity = mean.machine.constant(math.inf, float64)
    least_allowed, most_allowed = _floats_within(
        dtype, -infinity if low is None else low, infinity if high is None else high
    )
    least, most = _floats_within(dtype, lower, upper)
    nearest_to_mean = clamp(mean.to(dtype).to(float64), least_allowed, most_allowed)
    limits = [where(least <= most, x, nearest_to_mean).to(dtype) for x in (least, most)]

    is_valid = (abs(mean) <= LARGEST) & (std > 0) & (std <= LARGEST)
    is_valid &= least_allowed <= most_allowed
    most_likely = clamp(mean, lower, upper)
    is_valid &= abs(most_likely.to(dtype)) <= float_format(dtype)[2]
    if low is not None or high is not None:
        is_valid &= lower < upper

    a = _in_stds(mean, lower, std)
    b = _in_stds(mean, upper, std)
    width = _in_stds(lower, upper, std)
    is_left, is_right = _lies_beyond(formulas.TAIL_START, a, b)
    is_tail = is_valid & (is_left | is_right)
    is_central = is_valid & ((is_left | is_right) ^ 1)

    def tail_arguments() -> list[Value]:
        start, stop = chosen(is_left, -b, a), chosen(is_left, -a, b)
        density_ratio = exp((start + stop) * width * -0.5)
        beyond = density_ratio * mills_ratio(stop) / mills_ratio(start)
        bound = where(is_left, upper, lower)
        signed_std = where(is_left, -std, std)
        mass = -beyond + 1
        return [start.high, beyond.high, mass.high, bound, signed_std, *limits]

    def central(applies: Value, precision: DType) -> Variant:
        def arguments() -> list[Value]:
            return [x.to(precision) for x in (*_wide_masses(a, b), mean, std)] + limits

        return Variant(applies, Formula(formulas.central), arguments)

    tail = Variant(is_tail, Formula(formulas.tail), tail_arguments)
    if dtype != float32:
        return [tail, central(is_central, float64)]
    in_float32 = is_central & _float32_is_enough(maximum(abs(mean), std), width.high, a, b)
    return [tail, central(in_float32, float32), central(is_central ^ in_float32, float64)]


def _wide_masses(a: Wide, b: Wide) -> list[Value]:
    """Return the `below`, `above`, `mass` and `centre` that `formulas.central` takes."""
    at_a, at_b = masses_at(a), masses_at(b)
    # Far out, the tails have more digits than the masses from the mean.
    is_right, right_mass = a >= 1, at_a.above - at_b.above
    is_left, left_mass = -b >= 1, at_b.below - at_a.below
    middle_mass = at_b.from_mean - at_a.from_mean
    mass = chosen(is_right, right_mass, chosen(is_left, left_mass, middle_mass))
    centre = at_b.from_mean + at_a.from_mean
    return [x.high for x in (at_a.below, at_b.above, mass, centre)]


def _floats_within(dtype: DType, low: Value, high: Value) -> tuple[Value, Value]:
    """Return the least and greatest finite values of `dtype` in [low, high].

    The bounds may be infinite. If the range holds no value, the first result exceeds the second.
    """
    largest = float_format(dtype)[2]
    least = directed(clamp(low, -largest, largest), dtype, up=True)
    most = directed(clamp(high, -largest, largest), dtype, up=False)
    return where(low <= largest, least, math.inf), where(high >= -largest, most, -math.inf)


def _in_stds(start: Value, end: Value, std: Value) -> Wide:
    """Return (end - start) / std, clamped to ±`FARTHEST`."""
    # A power of two keeps huge numbers from overflowing, and tiny ones from losing digits.
    size = maximum(maximum(abs(start), abs(end)), std)
    scale = where(size > 1e300, 2.0**-4, where(size < 1e-200, 2.0**300, 1))
    distance = wide(end * scale) - start * scale
    unit = maximum(std * scale, math.ulp(0))
    rough = (end * scale - start * scale) / unit
    farthest = with_sign(distance.alike(FARTHEST).high, rough)
    return chosen(abs(rough) < FARTHEST, distance / unit, farthest)
