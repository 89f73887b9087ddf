"""Random formulas. A seed's bits are frozen: `docs/pages/streams.md` specifies each of these.

32-bit draws give float32 and 64-bit draws float64.
"""

import math

from ..core.dtypes import DType, float32, float64, int32, uint32
from .casts import Element, from_components
from .elementary import exp, log, sincos_turn
from .formula import Formula, Sample
from .rounding import saturated
from .values import LOW_HALF, Value, fma, minimum, sqrt, where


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
