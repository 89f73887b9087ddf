"""Distributions that are sampled by inverting their CDF in closed form, from one draw.

Both tails are resolved equally finely, since u and 1 - u are each made directly from the draw.
"""

import numpy as np

from ..core.dtypes import DType
from .distributions import positive_unit
from .elementary import exp, expm1, log, small_cos_pi, small_sin_pi
from .formula import Sample
from .rounding import directed
from .values import Value, clamp, fma, maximum, minimum, sqrt, where


def both_units(draw: Value) -> tuple[Value, Value]:
    """Return a uniform u and its complement 1 - u, each with full precision where it is small."""
    return positive_unit(draw), positive_unit(draw ^ -1)


def fine_exponential(draw: Value) -> Value:
    """Return the standard exponential -log u, which is never 0 and keeps its digits near 0."""
    u, complement = both_units(draw)
    is_low = u < 0.5
    # Near u = 1 this is -log1p(-complement): a logarithm, corrected for its argument's rounding.
    rounded = 1 - complement
    correction = where(is_low, 0, complement - (1 - rounded))
    return correction - log(where(is_low, u, rounded))


def signed(magnitude: Value, draw: Value) -> Value:
    """Give a number a random sign, from the draw's lowest bit."""
    return where((draw & 1) == 0, magnitude, -magnitude)


def laplace(sample: Sample, loc: Value, scale: Value) -> Value:
    draw = sample.draw(loc.dtype)
    return fma(signed(fine_exponential(draw), draw), scale, loc)


def logistic(sample: Sample, loc: Value, scale: Value) -> Value:
    u, complement = both_units(sample.draw(loc.dtype))
    return fma(log(u / complement), scale, loc)


def gumbel(sample: Sample, loc: Value, scale: Value) -> Value:
    return fma(log(fine_exponential(sample.draw(loc.dtype))), -scale, loc)


def quarter_turn(draw: Value) -> tuple[Value, Value]:
    """Return the sine and cosine of a uniform angle in (0, π/2). Each keeps its digits near 0."""
    u, complement = both_units(draw)
    angle = minimum(u, complement) * 0.5
    sine, cosine = small_sin_pi(angle), small_cos_pi(angle)
    return where(u < complement, sine, cosine), where(u < complement, cosine, sine)


def cauchy(sample: Sample, loc: Value, scale: Value) -> Value:
    draw = sample.draw(loc.dtype)
    sine, cosine = quarter_turn(draw)
    return fma(signed(cosine / sine, draw), scale, loc)


def weibull(sample: Sample, working: DType, a: Value) -> Value:
    """Sample a Weibull. `a` is float64, since a tiny shape must not be mistaken for 0."""
    rounded = maximum(a.to(working), float(np.finfo(working).smallest_subnormal))
    return where(a == 0, 0, exp(log(fine_exponential(sample.draw(working))) / rounded))


def pareto(sample: Sample, a: Value) -> Value:
    return expm1(fine_exponential(sample.draw(a.dtype)) / a)


def power(sample: Sample, a: Value) -> Value:
    return exp(fine_exponential(sample.draw(a.dtype)) / -a)


def rayleigh(sample: Sample, scale: Value) -> Value:
    return sqrt(fine_exponential(sample.draw(scale.dtype)) * 2) * scale


def triangular(sample: Sample, dtype: DType, working: DType, *corners: Value) -> Value:
    """Sample a triangular distribution, whose corners (left, mode, right) are float64.

    The result is one of `dtype`'s values in [left, right], or the mode if it has none there.
    """
    left, mode, right = corners
    # The corners are halved so that their differences cannot overflow.
    half_width = right * 0.5 - left * 0.5
    left_mass = ((mode * 0.5 - left * 0.5) / half_width).to(working)
    right_mass = ((right * 0.5 - mode * 0.5) / half_width).to(working)
    u, complement = both_units(sample.draw(working))
    is_left = u < left_mass
    half_widths = sqrt(where(is_left, u * left_mass, complement * right_mass)) * 2
    corner = where(is_left, left.to(working), right.to(working))
    x = fma(where(is_left, half_widths, -half_widths), half_width.to(working), corner)
    least, most = directed(left, dtype, up=True), directed(right, dtype, up=False)
    return where(least <= most, clamp(x, least.to(working), most.to(working)), mode.to(working))
