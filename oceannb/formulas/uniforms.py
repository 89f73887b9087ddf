"""Uniform floats, uniform integers and Bernoulli trials. `docs/pages/streams.md` specifies them.

Each has a formula that takes constants worked out from its parameters, such as a span or a
threshold. Python works those out once if the parameters are scalars, so that the kernel has less
to do. Beside it is a formula that takes the parameters themselves, works out the same constants in
the kernel, and then does the same steps. That one serves arrays of parameters, and compiled
callers. Both produce the same bits.
"""

import math
from typing import Any, cast

import numpy as np

from ..core.arguments import Real
from ..core.dtypes import DType, float32, float64, int64, is_float, uint32, uint64
from ..core.rounding import float_format, integer_limits
from .distributions import unit
from .elementary import multiply_add
from .formula import Formula, Sample
from .rounding import directed
from .values import LOW_HALF, Value, clamp, floor, fma, maximum, minimum, round_even, where

# Floats. Each of these formulas is `standard_uniform`, moved to a range and kept inside it.


def standard_uniform(sample: Sample, working: DType) -> Value:
    """Draw a float32 or a float64 in [0, 1)."""
    return unit(sample.draw(working))


def _scaled_uniform(sample: Sample, working: DType, start: Value, span: Value) -> Value:
    return fma(standard_uniform(sample, working), span.to(working), start.to(working))


def _in_range(x: Value, is_halved: Value | bool, least: Value, most: Value) -> Value:
    """Undo any halving of the range, and clamp `x`, which rounding may have taken outside it."""
    if isinstance(is_halved, Value):
        x = where(is_halved, x + x, x)
    elif is_halved:
        x = x + x
    return clamp(x, least.to(x.dtype), most.to(x.dtype))


def uniform_below_one(sample: Sample, most: Value) -> Value:
    """Draw from [0, 1), which needs no scaling. `most` is the target's greatest value below 1."""
    return minimum(standard_uniform(sample, most.dtype), most)


def uniform_in_span(
    sample: Sample, is_halved: bool, start: Value, span: Value, least: Value, most: Value
) -> Value:
    """Draw from a range whose constants `distributions.uniform.floats` has worked out.

    With `is_halved`, `start` and `span` are half their size, since the span would overflow.
    `least` and `most` are the first and last of the target's values in the range.
    """
    x = _scaled_uniform(sample, start.dtype, start, span)
    return _in_range(x, is_halved, least, most)


def uniform_floats(sample: Sample, dtype: DType, low: Value, high: Value) -> Value:
    """Draw from [low, high), working out the constants of `uniform_in_span` from float64 bounds."""
    working = float64 if dtype == float64 else float32
    is_halved = high - low > float_format(working)[2]
    start = where(is_halved, low * 0.5, low)
    span = where(is_halved, high * 0.5 - low * 0.5, high - low)
    x = _scaled_uniform(sample, working, start, span)
    least, most = _floats_between(dtype, low, high)
    return _in_range(x, is_halved, least, most)


def uniform_or_equal(sample: Sample, dtype: DType, low: Value, high: Value) -> Value:
    """Draw NumPy's uniform, whose bounds may be equal. An empty range returns `low`, rounded."""
    x = uniform_floats(sample, dtype, low, high)
    return where(holds_no_float(sample, dtype, low, high), low.to(x.dtype), x)


def _floats_between(dtype: DType, low: Value, high: Value) -> tuple[Value, Value]:
    """Return the least and greatest values of `dtype` in [low, high)."""
    largest = float_format(dtype)[2]
    bits = high.view(int64)
    just_below_high = where(
        high == 0, -math.ulp(0), where(high > 0, bits - 1, bits + 1).view(float64)
    )
    least = maximum(low, -largest)
    most = minimum(just_below_high, largest)
    return directed(least, dtype, up=True), directed(most, dtype, up=False)


# Integers. The span, which is the number of values in the range, chooses one of three formulas.


def small_integer(sample: Sample, low: Value, span: Value) -> Value:
    """Return low + floor(draw · span / 2**64), for a span under 2**32."""
    draw = sample.draw(uint64)
    factor = span.to(uint32).to(uint64)
    high_product = (draw >> 32) * factor
    low_product = (draw & LOW_HALF) * factor
    offset = (high_product + (low_product >> 32)) >> 32
    return low + offset.view(low.dtype)


def large_integer(sample: Sample, low: Value, span: Value) -> Value:
    """Return low + floor(128 random bits · span / 2**128), for a span under 2**64."""
    lower, upper = sample.draws(uint64, 2)
    span = span.view(uint64)
    zero = span & 0
    carried, _ = multiply_add(lower, span, zero)
    offset, _ = multiply_add(upper, span, carried)
    return low + offset.view(low.dtype)


def any_integer(sample: Sample, low: Value) -> Value:
    """Return low + draw, for a span of 2**64."""
    return low + sample.draw(uint64).view(low.dtype)


def uniform_integers(sample: Sample, any_large: bool, low: Value, high: Value) -> Value:
    """Draw from [low, high). `any_large` says that some span may be 2**32 or more."""
    first = _ceiling(low)
    span = _ceiling(high) - first  # 2**64 wraps to 0
    small = small_integer(sample, first, span)
    if not any_large:
        return small
    small_or_large = where(span < 2**32, small, large_integer(sample, first, span))
    return where(span == 0, any_integer(sample, first), small_or_large)


def integers_through(sample: Sample, any_large: bool, first: Value, last: Value) -> Value:
    """Draw from [first, last], with both ends included."""
    return uniform_integers(sample, any_large, first, last + 1)


def _ceiling(bound: Value) -> Value:
    """Round a 64-bit number up to a whole one, and return that modulo 2**64."""
    if bound.dtype.kind != "f":
        return bound.view(uint64)
    whole = -floor(-bound)
    signed = where(whole >= 2.0**63, whole - 2.0**64, whole)
    return signed.to(int64).view(uint64)


# Tests of whether the range [low, high) holds any of a dtype's values.


def holds_no_float(sample: Sample, dtype: DType, low: Value, high: Value) -> Value:
    least, most = _floats_between(dtype, low, high)
    return least > most


def holds_no_integer(sample: Sample, low: Value, high: Value) -> Value:
    # The ceilings are modulo 2**64, so they are also equal for a span of 2**64.
    return (_ceiling(low) == _ceiling(high)) & (high.to(float64) - low.to(float64) < 2)


def surely_holds(sample: Sample, holds_nothing: Formula, low: Value, high: Value) -> Value:
    """Whether the bounds are in order, and `holds_nothing` is false of them.

    The answer is also false for integer bounds that float64 cannot tell apart.
    """
    is_empty = cast(Value, holds_nothing(sample, low, high))
    return (is_empty ^ 1) & (low.to(float64) < high.to(float64))


def is_valid_range(dtype: DType, low: Value, high: Value) -> Value:
    """Whether [low, high) lies within a dtype's limits, and holds one of its values."""
    start, stop = low.to(float64), high.to(float64)
    if is_float(dtype):
        largest = float_format(dtype)[2]
        fits = (abs(start) <= largest) & (abs(stop) <= largest)
        first, last = _floats_between(dtype, start, stop)
        return fits & (first <= last)
    least, most = integer_limits(dtype)
    span = (_ceiling(high) - _ceiling(low)).view(int64)
    # The span may wrap for bounds that are far apart, and float64 may confuse close ones.
    are_close = abs(stop - start) < 2**20
    is_ordered = where(are_close, span > 0, start < stop)
    return (-floor(-start) >= least) & (stop <= most + 1) & is_ordered


# Bernoulli trials. A trial succeeds if its draw is below a threshold, which is p times a scale.

# One word resolves a chance this small to one part in 2**20. A rarer outcome takes two.
_RARE = 2**-12
# A draw of two words gives up one bit, so that the threshold for p = 1 fits.
_ONE_WORD_SCALE, _TWO_WORD_SCALE = 2.0**32, 2.0**63


def has_rare_outcome(p: Any) -> Any:
    """Whether a trial needs a draw of two words. `p` is a number or a `Value`."""
    lesser = minimum(p, 1 - p) if isinstance(p, Value) else min(p, 1 - p)
    return lesser < _RARE


def _below_threshold(sample: Sample, threshold: Value) -> Value:
    draw = sample.draw(threshold.dtype)
    return (draw if draw.dtype == uint32 else draw >> 1) < threshold


BELOW_THRESHOLD = Formula(_below_threshold)
"""A trial whose one argument comes from `bernoulli_threshold`."""


def bernoulli_threshold(p: Real) -> np.uint32 | np.uint64:
    if has_rare_outcome(p):
        return np.uint64(round(p * _TWO_WORD_SCALE))
    return np.uint32(round(p * _ONE_WORD_SCALE))


def bernoulli(sample: Sample, any_rare: bool, p: Value) -> Value:
    """Make a trial, working out `bernoulli_threshold` in the kernel.

    `any_rare` says that some element may have a rare outcome.
    """
    is_rare = has_rare_outcome(p)
    usual_p = where(is_rare, 0, p)  # a p near 1 would overflow one word
    usual = _below_threshold(sample, round_even(usual_p * _ONE_WORD_SCALE).to(uint32))
    if not any_rare:
        return usual
    rare = _below_threshold(sample, round_even(p * _TWO_WORD_SCALE).to(uint64))
    return where(is_rare, rare, usual)
