"""Turns draws into floats in the unit interval, and those into normals and exponentials.

32-bit draws make float32 values, and 64-bit draws float64. A seed's bits are frozen:
`docs/pages/streams.md` specifies each of these formulas.
"""

import math

from ..core.dtypes import DType, float32, float64, int32, uint32
from .casts import Element, from_components
from .elementary import exp, log, sincos_turn
from .formula import Formula, Sample
from .rounding import saturated
from .values import LOW_HALF, Value, fma, minimum, sqrt, where

_BITS_OF_2_TO_THE_20, _BITS_OF_ONE_HALF = 0x413 << 52, 0x3FE << 52  # as float64s
_SQRT_HALF = 0.7071067811865476


def unit(draw: Value) -> Value:
    """Turn a draw into a uniform float in [0, 1), on a grid of 2**-24 or 2**-53."""
    if draw.dtype == uint32:
        return (draw >> 8).view(int32).to(float32) * 2.0**-24
    # AVX2 cannot convert 64-bit integers. So the draw's high 32 bits are laid into the fraction of
    # 2**20 and its next 21 into that of 0.5, and those two numbers are then taken away again.
    high = ((draw >> 32) | _BITS_OF_2_TO_THE_20).view(float64)
    low = (((draw & LOW_HALF) >> 11) | _BITS_OF_ONE_HALF).view(float64)
    return (high - (2**20 + 0.5)) + low


def positive_unit(draw: Value) -> Value:
    """Turn a draw into a uniform float in (0, 1], which is at least 2**-32 or 2**-65."""
    if draw.dtype == uint32:
        return fma((draw >> 1).view(int32).to(float32), 2.0**-31, 2.0**-32)
    return fma(draw.to(float64), 2.0**-64, 2.0**-65)


def bits(sample: Sample) -> Value:
    return sample.draw(uint32)


def box_muller(first: Value, second: Value) -> tuple[Value, Value]:
    """Turn two draws into two independent standard normals."""
    radius = sqrt(log(positive_unit(first)) * -2)
    sine, cosine = sincos_turn(second)
    return radius * cosine, radius * sine


def normal(sample: Sample, mean: Value, std: Value) -> Value:
    return fma(sample.paired(mean.dtype, box_muller), std, mean)


def complex_normal(sample: Sample, mean: Value, std: Value) -> Value | Element:
    real, imaginary = box_muller(*sample.draws(mean.dtype, 2))
    spread = std * _SQRT_HALF
    return from_components([fma(real, spread, mean), imaginary * spread])


def log_normal(sample: Sample, mean: Value, std: Value) -> Value:
    return exp(normal(sample, mean, std))


def _exponential(sample: Sample, working: DType, mean: Value) -> Value:
    """Draw an exponential with this mean, from a standard one that is never 0."""
    # A uniform that has rounded up to 1 stands for the middle of the values that round to 1.
    nearest_zero = -(2.0**-26) if working == float32 else -(2.0**-55)
    logarithm = minimum(log(positive_unit(sample.draw(working))), nearest_zero)
    return fma(logarithm, -mean.to(working), 0)


def exponential(sample: Sample, working: DType, rate: Value) -> Value:
    return _exponential(sample, working, 1 / rate)


def scaled_exponential(sample: Sample, working: DType, scale: Value) -> Value:
    """Draw NumPy's exponential, which is `exponential` at the rate 1 / scale, bit for bit.

    If that rate overflows, the scale itself is taken as the mean.
    """
    rate = 1 / scale
    return _exponential(sample, working, where(rate < math.inf, 1 / rate, scale))


def saturating(sample: Sample, formula: Formula, dtype: DType, *arguments: Value) -> Value:
    """Run `formula`, and clamp its result to the finite range of `dtype`.

    A heavy tail could otherwise be stored as infinity, as NaN or as a wrapped count.
    """
    return saturated(formula(sample, *arguments), dtype)  # type: ignore[arg-type]
