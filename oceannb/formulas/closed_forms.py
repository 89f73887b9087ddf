"""Distributions that invert their CDF on one draw, with both tails resolved as finely."""

import numpy as np

from ..core.dtypes import DType
from .distributions import positive_unit
from .elementary import exp, expm1, log, small_cos_pi, small_sin_pi
from .formula import Sample
from .rounding import directed
from .values import Value, clamp, fma, maximum, minimum, sqrt, where


def both_units(draw: Value) -> tuple[Value, Value]:
    """u and 1 - u, each exact where it is small."""
    return positive_unit(draw), positive_unit(draw ^ -1)


def fine_exponential(draw: Value) -> Value:
    """-log u, which is above 0 and keeps its digits near there."""
    u, rest = both_units(draw)
    is_low, rounded = u < 0.5, 1 - rest
    return where(is_low, 0, rest - (1 - rounded)) - log(where(is_low, u, rounded))


def signed(size: Value, draw: Value) -> Value:
    return where(draw & 1 == 0, size, -size)


def laplace(sample: Sample, loc: Value, scale: Value) -> Value:
    draw = sample.draw(loc.dtype)
    return fma(signed(fine_exponential(draw), draw), scale, loc)


def logistic(sample: Sample, loc: Value, scale: Value) -> Value:
    u, rest = both_units(sample.draw(loc.dtype))
    return fma(log(u / rest), scale, loc)


def gumbel(sample: Sample, loc: Value, scale: Value) -> Value:
    return fma(log(fine_exponential(sample.draw(loc.dtype))), -scale, loc)


def quarter_turn(draw: Value) -> tuple[Value, Value]:
    """The sine and cosine of a uniform share of a right angle. Each keeps its digits near 0."""
    u, rest = both_units(draw)
    angle = minimum(u, rest) * 0.5
    sine, cosine = small_sin_pi(angle), small_cos_pi(angle)
    return where(u < rest, sine, cosine), where(u < rest, cosine, sine)


def cauchy(sample: Sample, loc: Value, scale: Value) -> Value:
    draw = sample.draw(loc.dtype)
    sine, cosine = quarter_turn(draw)
    return fma(signed(cosine / sine, draw), scale, loc)


def weibull(sample: Sample, working: DType, a: Value) -> Value:
    """`a` is float64, since one that would round to 0 means something else than 0 does."""
    rounded = maximum(a.to(working), float(np.finfo(working).smallest_subnormal))
    return where(a == 0, 0, exp(log(fine_exponential(sample.draw(working))) / rounded))


def pareto(sample: Sample, a: Value) -> Value:
    return expm1(fine_exponential(sample.draw(a.dtype)) / a)


def power(sample: Sample, a: Value) -> Value:
    return exp(fine_exponential(sample.draw(a.dtype)) / -a)


def rayleigh(sample: Sample, scale: Value) -> Value:
    return sqrt(fine_exponential(sample.draw(scale.dtype)) * 2) * scale


def triangular(sample: Sample, dtype: DType, working: DType, *corners: Value) -> Value:
    """The corners are float64. Halves are taken so that their differences do not overflow."""
    left, mode, right = corners
    half = right * 0.5 - left * 0.5
    before = ((mode * 0.5 - left * 0.5) / half).to(working)
    after = ((right * 0.5 - mode * 0.5) / half).to(working)
    u, rest = both_units(sample.draw(working))
    rises = u < before
    share = sqrt(where(rises, u * before, rest * after)) * 2
    start = where(rises, left.to(working), right.to(working))
    x = fma(where(rises, share, -share), half.to(working), start)
    least, most = directed(left, dtype, up=True), directed(right, dtype, up=False)
    return where(least <= most, clamp(x, least.to(working), most.to(working)), mode.to(working))
