"""The gamma distribution, and those that are made from it.

Marsaglia and Tsang's sampler needs a shape of at least 1. A smaller shape is *boosted*: the sampler
runs at shape + 1, and its result is multiplied by exp(-E / shape), for a standard exponential E.
That factor easily underflows, so the distributions that divide gammas combine the exponents first.

`any_small` says whether a shape may be below 1. If none is, leaving the boost out changes no bit.
"""

from ..core.dtypes import DType, float64, int32, uint32
from .closed_forms import fine_exponential
from .distributions import box_muller
from .elementary import exp, log, log1p_minus_x
from .formula import Attempt, Sample
from .values import Value, fma, minimum, sqrt, where

PARTS = 3  # how many of a sample's parts one gamma uses: a normal, a uniform and the boost
_LEAST_NORMAL = 2.0**-126  # of float32


def marsaglia_tsang(sample: Sample, shape: Value) -> Value:
    """Sample a standard gamma by Marsaglia and Tsang (2000). A shape below 1 is raised by 1."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    c = (1 / 3) / sqrt(d)

    def attempt(sample: Sample) -> Attempt:
        x = sample.paired(shape.dtype, box_muller)
        draw = sample.part(1).draw(uint32)
        t = x * c
        cube_root = t + 1
        # The value is d·(1 + t)³. This expansion of it keeps its digits when d is huge.
        near_d = fma(d, t * fma(t, t + 3, 3), d)
        value = where(abs(t) < 0.25, near_d, cube_root * cube_root * cube_root * d)

        # The log of the chance to accept is at least -x²t² / (12·min(1, 1 + t)). `slack` is at most
        # 12·(1 - u), and 1 - u is at most -log u.
        slack = (draw >> 8).view(int32).to(shape.dtype) * (12 * 2.0**-24)
        passes_quick_test = slack * minimum(cube_root, 1) > (x * t) * (x * t)

        # That log is exactly 3d·(log(1 + t) - t + t²/2 - t³/3).
        t64 = t.to(float64)
        u = ((draw ^ -1).to(float64) + 0.5) * 2.0**-32
        remainder = fma(t64 * t64, fma(t64, -1 / 3, 0.5), log1p_minus_x(t64))
        passes_full_test = (cube_root > 0) & (log(u) < remainder * 3 * d.to(float64))
        return Attempt(value, passes_quick_test, passes_full_test)

    return sample.retry(attempt)


def boost_exponential(sample: Sample, shape: Value) -> Value:
    """Return the E of the boost's factor exp(-E / shape), or 0 for a shape of at least 1."""
    return where(shape < 1, fine_exponential(sample.part(2).draw(shape.dtype)), 0)


def gamma(sample: Sample, any_small: bool, shape: Value, scale: Value) -> Value:
    value = marsaglia_tsang(sample, shape)
    if not any_small:
        return value * scale
    # The factor is applied as two square roots, since a large scale may make up for its underflow.
    root = exp(boost_exponential(sample, shape) * (-0.5 / abs(shape)))
    return (value * root) * (scale * root)


def rounded_gamma(
    sample: Sample, working: DType, any_small: bool, shape: Value, scale: Value
) -> Value:
    """Sample a gamma in the precision `working`, from float64 parameters."""
    if working == float64:
        return gamma(sample, any_small, shape, scale)
    # A subnormal scale loses digits in float32, which would show once a large shape multiplied it.
    is_tiny = (scale < _LEAST_NORMAL) & (shape > 2**10)
    normal_scale = where(is_tiny, scale * (1 / _LEAST_NORMAL), scale)
    x = gamma(sample, any_small, shape.to(working), normal_scale.to(working))
    return x * where(is_tiny, _LEAST_NORMAL, x.machine.constant(1, working))


def chisquare(sample: Sample, any_small: bool, df: Value) -> Value:
    return gamma(sample, any_small, df * 0.5, df.machine.constant(2, df.dtype))


def boost_difference(sample: Sample, a: Value, b: Value) -> Value:
    """Return E₁ / a - E₂ / b for the boosts of two gammas, never as infinity minus infinity."""
    least = minimum(a, b)
    first = boost_exponential(sample, a) * (least / a)
    second = boost_exponential(sample.part(PARTS), b) * (least / b)
    return (first - second) / least


def beta(sample: Sample, any_small: bool, a: Value, b: Value) -> Value:
    x, y = marsaglia_tsang(sample, a), marsaglia_tsang(sample.part(PARTS), b)
    if any_small:
        # Only the ratio of the two factors matters, so the greater of them is taken as 1.
        difference = boost_difference(sample, a, b)
        factor = exp(-abs(difference))
        x = where(difference > 0, x * factor, x)
        y = where(difference > 0, y, y * factor)
    return x / (x + y)


def f(sample: Sample, any_small: bool, dfnum: Value, dfden: Value) -> Value:
    a, b = dfnum * 0.5, dfden * 0.5
    x, y = marsaglia_tsang(sample, a) / a, marsaglia_tsang(sample.part(PARTS), b) / b
    if not any_small:
        return x / y
    is_boosted = minimum(a, b) < 1
    boosted = exp(log(x) - log(y) - boost_difference(sample, a, b))
    return where(is_boosted, boosted, x / y)


def student_t(sample: Sample, any_small: bool, df: Value) -> Value:
    shape = df * 0.5
    scale = sqrt(shape / marsaglia_tsang(sample, shape))
    if any_small:
        scale = minimum(scale * exp(boost_exponential(sample, shape) / df), 1e308)
    return sample.part(PARTS).paired(df.dtype, box_muller) * scale


def scaled_log_gamma(sample: Sample, any_small: bool, shape: Value, unit: Value) -> Value:
    """Return `unit` times the log of a standard gamma, for one component of a Dirichlet.

    The log alone overflows at a tiny shape. The product stays finite if the shape is near `unit`.
    """
    scaled = log(marsaglia_tsang(sample, shape)) * unit
    if not any_small:
        return scaled
    return scaled - boost_exponential(sample, shape) * (unit / abs(shape))


def dirichlet_weight(sample: Sample, scaled_log: Value, greatest: Value, unit: Value) -> Value:
    """Return a gamma divided by the greatest in its row, from `scaled_log_gamma` of each."""
    return exp((scaled_log - greatest) / unit)
