"""Random formulas. A seed's bits are frozen: `docs/pages/streams.md` specifies each of these.

32-bit draws give float32 and 64-bit draws float64.
"""

from ..core.dtypes import float32, float64, int32, uint32, uint64
from .elementary import exp, log, sincos_turn
from .formula import Sample
from .values import LOW_HALF, Value, clamp, fma, minimum, sqrt
from .wide import multiply_add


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
    return sample.draws[0]


def standard_uniform(sample: Sample, most: Value) -> Value:
    return minimum(unit(sample.draws[0]), most)


def uniform(
    sample: Sample, halved: bool, low: Value, span: Value, least: Value, most: Value
) -> Value:
    """With `halved`, low and span are half their size, since the span would overflow."""
    x = fma(unit(sample.draws[0]), span, low)
    return clamp(x + x if halved else x, least, most)


def normal(sample: Sample, mean: Value, std: Value) -> tuple[Value, Value]:
    """Box–Muller."""
    radius = sqrt(log(positive_unit(sample.draws[0])) * -2)
    sine, cosine = sincos_turn(sample.draws[1])
    return fma(radius * cosine, std, mean), fma(radius * sine, std, mean)


def log_normal(sample: Sample, mean: Value, std: Value) -> tuple[Value, Value]:
    first, second = normal(sample, mean, std)
    return exp(first), exp(second)


def exponential(sample: Sample, mean: Value) -> Value:
    """Where the uniform rounds to 1, take the middle of what rounds so, and never give 0."""
    nearest_zero = -(2.0**-26) if mean.dtype == float32 else -(2.0**-55)
    return fma(minimum(log(positive_unit(sample.draws[0])), nearest_zero), -mean, 0)


def bernoulli(sample: Sample, threshold: Value) -> Value:
    """A 64-bit draw gives up one bit, so that the threshold for p = 1 fits."""
    draw = sample.draws[0]
    return (draw if draw.dtype == uint32 else draw >> 1) < threshold


def small_integer(sample: Sample, low: Value, span: Value) -> Value:
    """low + floor(draw · span / 2**64), for a uint32 span."""
    draw, factor = sample.draws[0], span.to(uint64)
    scaled = ((draw >> 32) * factor + (((draw & LOW_HALF) * factor) >> 32)) >> 32
    return low + scaled.view(low.dtype)


def large_integer(sample: Sample, low: Value, span: Value) -> Value:
    """low + floor(128 random bits · span / 2**128), for a span under 2**64."""
    carried, _ = multiply_add(sample.draws[0], span, span & 0)
    return low + multiply_add(sample.draws[1], span, carried)[0].view(low.dtype)


def any_integer(sample: Sample, low: Value) -> Value:
    """For a span of 2**64."""
    return low + sample.draws[0]
