"""Distributions whose parameters vary by element, where a scalar's are worked on beforehand.

Each gives the bits of its scalar form in `distributions`, and does that work in the kernel.
"""

from typing import cast

from ..core.dtypes import DType, float32, float64, int64, is_float, uint32, uint64
from ..core.rounding import float_format, integer_limits
from .distributions import unit
from .elementary import multiply_add
from .formula import Formula, Sample
from .rounding import directed
from .values import LOW_HALF, Value, clamp, floor, fma, maximum, minimum, round_even, where

# One word resolves a chance this small to one part in 2**20. A rarer outcome takes two.
RARE = 2**-12


def standard_uniform(sample: Sample, most: Value) -> Value:
    return minimum(unit(sample.draw(most.dtype)), most)


def uniform(
    sample: Sample, halved: bool, low: Value, span: Value, least: Value, most: Value
) -> Value:
    """With `halved`, low and span are half their size, since the span would overflow."""
    x = fma(unit(sample.draw(low.dtype)), span, low)
    return clamp(x + x if halved else x, least, most)


def _floats_between(dtype: DType, low: Value, high: Value) -> tuple[Value, Value]:
    """The least and greatest values of `dtype` in [low, high)."""
    largest, bits = float_format(dtype)[2], high.view(int64)
    before = where(high == 0, -5e-324, where(high > 0, bits - 1, bits + 1).view(float64))
    least, most = maximum(low, -largest), minimum(before, largest)
    return directed(least, dtype, up=True), directed(most, dtype, up=False)


def uniform_floats(sample: Sample, dtype: DType, low: Value, high: Value) -> Value:
    working = float64 if dtype == float64 else float32
    halved = high - low > float_format(working)[2]
    start, span = where(halved, low * 0.5, low), where(halved, high * 0.5 - low * 0.5, high - low)
    x = fma(unit(sample.draw(working)), span.to(working), start.to(working))
    least, most = _floats_between(dtype, low, high)
    return clamp(where(halved, x + x, x), least.to(working), most.to(working))


def uniform_or_equal(sample: Sample, dtype: DType, low: Value, high: Value) -> Value:
    """NumPy lets the bounds be equal. A range that holds no value gives `low`, rounded."""
    x = uniform_floats(sample, dtype, low, high)
    return where(holds_no_float(sample, dtype, low, high), low.to(x.dtype), x)


def holds_no_float(sample: Sample, dtype: DType, low: Value, high: Value) -> Value:
    least, most = _floats_between(dtype, low, high)
    return least > most


def small_integer(sample: Sample, low: Value, span: Value) -> Value:
    """low + floor(draw · span / 2**64), for a span under 2**32."""
    draw, factor = sample.draw(uint64), span.to(uint32).to(uint64)
    scaled = ((draw >> 32) * factor + (((draw & LOW_HALF) * factor) >> 32)) >> 32
    return low + scaled.view(low.dtype)


def large_integer(sample: Sample, low: Value, span: Value) -> Value:
    """low + floor(128 random bits · span / 2**128), for a span under 2**64."""
    (lower, upper), span = sample.draws(uint64, 2), span.view(uint64)
    carried, _ = multiply_add(lower, span, span & 0)
    return low + multiply_add(upper, span, carried)[0].view(low.dtype)


def any_integer(sample: Sample, low: Value) -> Value:
    """For a span of 2**64."""
    return low + sample.draw(uint64).view(low.dtype)


def _ceiling(bound: Value) -> Value:
    """Modulo 2**64."""
    if bound.dtype.kind != "f":
        return bound.view(uint64)
    whole = -floor(-bound)
    signed = where(whole >= 2.0**63, whole - 2.0**64, whole)
    return signed.to(int64).view(uint64)


def uniform_integers(sample: Sample, any_large: bool, low: Value, high: Value) -> Value:
    first = _ceiling(low)
    span = _ceiling(high) - first
    small = small_integer(sample, first, span)
    if not any_large:
        return small
    large = where(span < 2**32, small, large_integer(sample, first, span))
    return where(span == 0, any_integer(sample, first), large)


def integers_through(sample: Sample, any_large: bool, first: Value, last: Value) -> Value:
    return uniform_integers(sample, any_large, first, last + 1)


def holds_no_integer(sample: Sample, low: Value, high: Value) -> Value:
    return (_ceiling(low) == _ceiling(high)) & (high.to(float64) - low.to(float64) < 2)


def surely_holds(sample: Sample, holds_nothing: Formula, low: Value, high: Value) -> Value:
    """It is false for integers that float64 cannot tell apart."""
    is_empty = cast(Value, holds_nothing(sample, low, high))
    return (is_empty ^ 1) & (low.to(float64) < high.to(float64))


def holds_values(dtype: DType, low: Value, high: Value) -> Value:
    """Whether [low, high) is a range of a dtype's values, and not an empty one."""
    start, stop = low.to(float64), high.to(float64)
    if is_float(dtype):
        largest = float_format(dtype)[2]
        fits = (abs(start) <= largest) & (abs(stop) <= largest)
        first, last = _floats_between(dtype, start, stop)
        return fits & (first <= last)
    (least, most), span = integer_limits(dtype), (_ceiling(high) - _ceiling(low)).view(int64)
    is_ordered = where(abs(stop - start) < 2**20, span > 0, start < stop)
    return (-floor(-start) >= least) & (stop <= most + 1) & is_ordered


def bernoulli(sample: Sample, threshold: Value) -> Value:
    """A 64-bit draw gives up one bit, so that the threshold for p = 1 fits."""
    draw = sample.draw(threshold.dtype)
    return (draw if draw.dtype == uint32 else draw >> 1) < threshold


def varying_bernoulli(sample: Sample, any_rare: bool, p: Value) -> Value:
    is_rare = minimum(p, 1 - p) < RARE
    usual = bernoulli(sample, round_even(where(is_rare, 0, p) * 2.0**32).to(uint32))
    if not any_rare:
        return usual
    return where(is_rare, bernoulli(sample, round_even(p * 2.0**63).to(uint64)), usual)
