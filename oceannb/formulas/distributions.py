"""Random formulas. A seed's bits are frozen: `docs/pages/streams.md` specifies each of these.

32-bit draws give float32 and 64-bit draws float64.
"""

import math

from ..core.dtypes import DType, float32, float64, int32, uint32, uint64
from .casts import Element, from_components
from .elementary import exp, log, multiply_add, sincos_turn
from .formula import Formula, Sample
from .rounding import saturated
from .values import LOW_HALF, Value, clamp, fma, minimum, sqrt, where

# One word resolves a chance this small to one part in 2**20. A rarer outcome takes two.
RARE = 2**-12


def unit(draw: Value) -> Value:
    """Uniform in [0, 1), on a grid of 2**-24 or 2**-53."""
    if draw.dtype == uint32:
        return (draw >> 8).view(int32).to(float32) * 2.0**-24
    # Both parts are laid into the fractions of floats: AVX2 cannot convert 64-bit integers.
    high = ((draw >> 32) | (0x413 << 52)).view(float64)
    low = (((draw & LOW_HALF) >> 11) | (0x3FE << 52)).view(float64)
    return (high - (2**20 + 0.5)) + low


def positive_unit(draw: Value) -> Value:
    """Uniform in (0, 1], down to 2**-32 or 2**-65."""
    if draw.dtype == uint32:
        return fma((draw >> 1).view(int32).to(float32), 2.0**-31, 2.0**-32)
    return fma(draw.to(float64), 2.0**-64, 2.0**-65)


def bits(sample: Sample) -> Value:
    return sample.draw(uint32)


def standard_uniform(sample: Sample, most: Value) -> Value:
    return minimum(unit(sample.draw(most.dtype)), most)


def uniform(
    sample: Sample, halved: bool, low: Value, span: Value, least: Value, most: Value
) -> Value:
    """With `halved`, low and span are half their size, since the span would overflow."""
    x = fma(unit(sample.draw(low.dtype)), span, low)
    return clamp(x + x if halved else x, least, most)


def box_muller(first: Value, second: Value) -> tuple[Value, Value]:
    radius = sqrt(log(positive_unit(first)) * -2)
    sine, cosine = sincos_turn(second)
    return radius * cosine, radius * sine


def normal(sample: Sample, mean: Value, std: Value) -> Value:
    return fma(sample.paired(mean.dtype, box_muller), std, mean)


def log_normal(sample: Sample, mean: Value, std: Value) -> Value:
    return exp(normal(sample, mean, std))


def _exponential(sample: Sample, working: DType, mean: Value) -> Value:
    """Where the uniform rounds to 1, take the middle of what rounds so, and never give 0."""
    nearest_zero = -(2.0**-26) if working == float32 else -(2.0**-55)
    logarithm = minimum(log(positive_unit(sample.draw(working))), nearest_zero)
    return fma(logarithm, -mean.to(working), 0)


def exponential(sample: Sample, working: DType, rate: Value) -> Value:
    return _exponential(sample, working, 1 / rate)


def bernoulli(sample: Sample, threshold: Value) -> Value:
    """A 64-bit draw gives up one bit, so that the threshold for p = 1 fits."""
    draw = sample.draw(threshold.dtype)
    return (draw if draw.dtype == uint32 else draw >> 1) < threshold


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


def complex_normal(sample: Sample, mean: Value, std: Value) -> Value | Element:
    real, imaginary = box_muller(*sample.draws(mean.dtype, 2))
    spread = std * 0.7071067811865476
    return from_components([fma(real, spread, mean), imaginary * spread])


def scaled_exponential(sample: Sample, working: DType, scale: Value) -> Value:
    """It has the bits of `exponential` at the rate 1 / scale, unless that rate overflows."""
    rate = 1 / scale
    return _exponential(sample, working, where(rate < math.inf, 1 / rate, scale))


def saturating(sample: Sample, formula: Formula, dtype: DType, *arguments: Value) -> Value:
    """A heavy tail must not store infinity, NaN or a wrapped count."""
    return saturated(formula(sample, *arguments), dtype)  # type: ignore[arg-type]
