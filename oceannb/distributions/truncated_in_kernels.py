"""The truncated normal for compiled code, which works out what `truncated.program` does."""

import math

from ..core import precise
from ..core.dtypes import DType, float32, float64
from ..core.rounding import float_format
from ..formulas import truncated as formulas
from ..formulas.formula import Formula, Variant
from ..formulas.rounding import directed
from ..formulas.values import Value, clamp, floor, maximum, minimum, until, where, with_sign
from ..formulas.wide import Wide, chosen, exp, wide
from .parameters import LARGEST
from .truncated import FARTHEST, SINGLE_DISTANCE, SINGLE_WIDTH

_SERIES_END = 3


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
        beyond = exp((start + stop) * width * -0.5) * _mills_ratio(stop) / _mills_ratio(start)
        affine = where(is_left, upper, lower), where(is_left, -std, std)
        return [start.high, beyond.high, (-beyond + 1).high, *affine, *bounds]

    def central(precision: DType) -> list[Value]:
        return [x.to(precision) for x in (*_masses(a, b), mean, std)] + bounds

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


def _masses(a: Wide, b: Wide) -> list[Value]:
    (from_a, below, past_a), (from_b, before_b, above) = _shares(a), _shares(b)
    # Far out, the tails have more digits than the masses from the mean.
    mass = chosen(a >= 1, past_a - above, chosen(-b >= 1, before_b - below, from_b - from_a))
    return [x.high for x in (below, above, mass, from_b + from_a)]


def _shares(z: Wide) -> tuple[Wide, Wide, Wide]:
    """Φ(z) - 1/2, Φ(z) and 1 - Φ(z)."""
    is_right = z >= 0
    size = chosen(is_right, z, -z)
    with precise.precisely():
        peak = 1 / (2 * precise.PI).sqrt()
    density, is_far = exp(size * size * -0.5) * peak, size >= _SERIES_END
    series = density * _series(chosen(is_far ^ 1, size, 0))
    fraction = density * _mills_ratio(chosen(is_far, size, FARTHEST))
    inside, tail = chosen(is_far, -fraction + 0.5, series), chosen(is_far, fraction, -series + 0.5)
    rest = inside + 0.5
    return (
        chosen(is_right, inside, -inside),
        chosen(is_right, rest, tail),
        chosen(is_right, tail, rest),
    )


def _series(z: Wide) -> Wide:
    """(Φ(z) - 1/2) / φ(z)."""

    def step(turn: Value, *state: Value) -> list[Value]:
        term = Wide(*state[:2]) * (square / (turn * 2 + 3).to(float64))
        total = Wide(*state[2:]) + term
        return [(term.high > total.high * 1e-33) ^ 1, term.high, term.low, total.high, total.low]

    square = z * z
    return Wide(*until(step, z.high, z.low, z.high, z.low)[2:])


def _mills_ratio(z: Wide) -> Wide:
    """Laplace's continued fraction, from its far end, as the ratio of two running sums."""

    def step(turn: Value, *state: Value) -> list[Value]:
        k = terms - turn.to(float64)
        following = Wide(*state[:2]) + inverse * k * Wide(*state[2:])
        return [(k > 1) ^ 1, following.high, following.low, *state[:2]]

    one = z.alike(1)
    inverse = one / (z * z)
    terms = floor(minimum(inverse.high, 1) * 1400) + 24
    last = until(step, one.high, one.low, one.high, one.low)
    return Wide(*last[2:]) / (Wide(*last[:2]) * z)
