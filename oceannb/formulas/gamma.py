"""The gamma distribution, and those that are made from it.

`any_small` says whether a shape may be below 1. If none is, leaving that work out changes no bit.
"""

from ..core.dtypes import DType, float64, int32, uint32
from .closed_forms import fine_exponential
from .distributions import box_muller
from .elementary import exp, log, log1p_minus_x
from .formula import Attempt, Sample
from .values import Value, fma, minimum, sqrt, where

PARTS = 3  # of the sample, that one gamma takes
_LEAST_NORMAL = 2.0**-126  # of float32


def marsaglia_tsang(sample: Sample, shape: Value) -> Value:
    """Marsaglia and Tsang (2000), for the shape, or for 1 more if it is below 1."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    c = (1 / 3) / sqrt(d)

    def attempt(sample: Sample) -> Attempt:
        x, draw = sample.paired(shape.dtype, box_muller), sample.part(1).draw(uint32)
        t = x * c
        root = t + 1
        near_d = fma(d, t * fma(t, t + 3, 3), d)  # keeps its digits when d is huge
        value = where(abs(t) < 0.25, near_d, root * root * root * d)
        # The log of the chance to accept is at least -x²t² / (12·min(1, 1 + t)).
        slack = (draw >> 8).view(int32).to(shape.dtype) * (12 * 2.0**-24)
        surely = slack * minimum(root, 1) > (x * t) * (x * t)
        s, u = t.to(float64), ((draw ^ -1).to(float64) + 0.5) * 2.0**-32
        remainder = fma(s * s, fma(s, -1 / 3, 0.5), log1p_minus_x(s))
        return Attempt(value, surely, (root > 0) & (log(u) < remainder * 3 * d.to(float64)))

    return sample.retry(attempt)


def boost_exponential(sample: Sample, shape: Value) -> Value:
    """E, where a gamma below shape 1 is one of 1 more times exp(-E / shape). Otherwise 0."""
    return where(shape < 1, fine_exponential(sample.part(2).draw(shape.dtype)), 0)


def gamma(sample: Sample, any_small: bool, shape: Value, scale: Value) -> Value:
    value = marsaglia_tsang(sample, shape)
    if not any_small:
        return value * scale
    # In two halves, since a large scale may make up for what would underflow.
    half = exp(boost_exponential(sample, shape) * (-0.5 / abs(shape)))
    return (value * half) * (scale * half)


def rounded_gamma(
    sample: Sample, working: DType, any_small: bool, shape: Value, scale: Value
) -> Value:
    """`gamma` of float64 parameters, in the working precision."""
    if working == float64:
        return gamma(sample, any_small, shape, scale)
    # float32 drops a tiny scale's digits, and a large shape would bring that into sight.
    is_tiny = (scale < _LEAST_NORMAL) & (shape > 2**10)
    usable = where(is_tiny, scale * (1 / _LEAST_NORMAL), scale)
    x = gamma(sample, any_small, shape.to(working), usable.to(working))
    return x * where(is_tiny, _LEAST_NORMAL, x.machine.constant(1, working))


def chisquare(sample: Sample, any_small: bool, df: Value) -> Value:
    return gamma(sample, any_small, df * 0.5, df.machine.constant(2, df.dtype))


def boost_difference(sample: Sample, a: Value, b: Value) -> Value:
    """E₁ / a - E₂ / b, without infinity minus infinity."""
    least = minimum(a, b)
    return (
        boost_exponential(sample, a) * (least / a)
        - boost_exponential(sample.part(PARTS), b) * (least / b)
    ) / least


def beta(sample: Sample, any_small: bool, a: Value, b: Value) -> Value:
    x, y = marsaglia_tsang(sample, a), marsaglia_tsang(sample.part(PARTS), b)
    if any_small:
        difference = boost_difference(sample, a, b)
        fading = exp(-abs(difference))
        x, y = where(difference > 0, x * fading, x), where(difference > 0, y, y * fading)
    return x / (x + y)


def f(sample: Sample, any_small: bool, dfnum: Value, dfden: Value) -> Value:
    a, b = dfnum * 0.5, dfden * 0.5
    x, y = marsaglia_tsang(sample, a) / a, marsaglia_tsang(sample.part(PARTS), b) / b
    if not any_small:
        return x / y
    return where(minimum(a, b) < 1, exp(log(x) - log(y) - boost_difference(sample, a, b)), x / y)


def student_t(sample: Sample, any_small: bool, df: Value) -> Value:
    shape = df * 0.5
    spread = sqrt(shape / marsaglia_tsang(sample, shape))
    if any_small:
        spread = minimum(spread * exp(boost_exponential(sample, shape) / df), 1e308)
    return sample.part(PARTS).paired(df.dtype, box_muller) * spread


def scaled_log_gamma(sample: Sample, any_small: bool, shape: Value, unit: Value) -> Value:
    """`unit` times the log of a gamma, which stays finite for a shape near `unit`."""
    scaled = log(marsaglia_tsang(sample, shape)) * unit
    return scaled - boost_exponential(sample, shape) * (unit / abs(shape)) if any_small else scaled


def dirichlet_weight(sample: Sample, scaled_log: Value, greatest: Value, unit: Value) -> Value:
    """A part over its row's greatest."""
    return exp((scaled_log - greatest) / unit)
