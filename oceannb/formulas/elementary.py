"""Elementary functions in float32 and float64. No libm, so the bits never vary."""

import math

from ..core.dtypes import UNSIGNED, float32, float64, int32, uint32, uint64
from . import coefficients as fitted
from .values import LOW_HALF, Value, clamp, fma, polynomial, where

LN2 = 0.6931471805599453
_LN2_REST = {float32: -1.904654323148236e-09, float64: 2.3190468138462996e-17}
_LOG2_E = 1.4426950408889634
_SQRT_HALF_BITS = {float32: 0x3F3504F3, float64: 0x3FE6A09E667F3BCD}
_FRACTION_BITS = {float32: 23, float64: 52}
_EXPONENT_BIAS = {float32: 127, float64: 1023}


def log(x: Value) -> Value:
    """The natural logarithm of a positive normal number, within 1.6 ulp."""
    shift, pivot = _FRACTION_BITS[x.dtype], _SQRT_HALF_BITS[x.dtype]
    bias = _EXPONENT_BIAS[x.dtype]
    # x = 2**exponent * (1 + m), with 1 + m in [sqrt(1/2), sqrt(2)).
    bits = x.view(UNSIGNED[x.dtype.itemsize]) + ((bias << shift) - pivot)
    m = ((bits & ((1 << shift) - 1)) + pivot).view(x.dtype) - 1
    if x.dtype == float32:
        exponent = ((bits >> shift) - bias).view(int32).to(float32)
        return fma(exponent, LN2, fma(polynomial(m, fitted.LOG32), m * m, m))
    exponent = ((bits >> shift) | (0x433 << 52)).view(float64) - (2**52 + bias)
    s = m / (m + 2)
    z = s * s
    return fma(exponent, LN2, fma(s, fma(polynomial(z, fitted.LOG64), z, -m), m))


def exp(x: Value) -> Value:
    """e**x for any x but NaN, through the subnormals to zero and up to infinity. Within 1.2 ulp."""
    single = x.dtype == float32
    shift, bias = _FRACTION_BITS[x.dtype], _EXPONENT_BIAS[x.dtype]
    limit = 110 if single else 750
    x = clamp(x, -limit, limit)
    # The low bits of `shifted` hold round(x / ln 2) + 2 * bias.
    shifter = 3 * 2 ** (shift - 1) + 2 * bias
    shifted = fma(x, _LOG2_E, shifter)
    k = shifted - shifter
    r = fma(k, -_LN2_REST[x.dtype], fma(k, -LN2, x))
    power = fma(fma(polynomial(r, fitted.EXP32 if single else fitted.EXP64), r, 1), r, 1)
    # 2**k comes in two factors, since it need not be a normal number itself.
    both = shifted.view(UNSIGNED[x.dtype.itemsize])
    first = both >> 1
    return power * (first << shift).view(x.dtype) * ((both - first) << shift).view(x.dtype)


def log1p(x: Value) -> Value:
    """log(1 + x) for a finite x above -1, within 2.5 ulp."""
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded


def log1p_minus_x(x: Value) -> Value:
    """log(1 + x) - x for a finite float64 above -1, within 32 ulp. It does not cancel near 0."""
    s = x / (x + 2)
    near_zero = s * fma(polynomial(s * s, fitted.LOG64), s * s, -x)
    return where(abs(x) < 0.28125, near_zero, log(x + 1) - x)


def expm1(x: Value) -> Value:
    """e**x - 1 for any x but NaN, within 5 ulp."""
    near_zero = fma(polynomial(x, fitted.EXP32 if x.dtype == float32 else fitted.EXP64), x * x, x)
    return where(abs(x) < 0.34375, near_zero, exp(x) - 1)


def sincos_turn(angle: Value) -> tuple[Value, Value]:
    """Sine and cosine of a fraction of a turn: uint32 gives float32, uint64 float64."""
    if angle.dtype == uint32:
        return _sincos((angle << 2).view(int32).to(float32) * 2.0**-33, angle + 2**29)
    centred = angle + 2**61
    within_quadrant = (((centred << 2) >> 12) | (0x3FE << 52)).view(float64)
    return _sincos(within_quadrant - 0.75, centred)


def sincos_pi(x: Value) -> tuple[Value, Value]:
    """sin(πx) and cos(πx) for a float64 below 2**50. Exact at multiples of one half."""
    shifter = 3 * 2**51
    quadrant = fma(x, 2, shifter)
    sine, cosine = _sincos(fma(quadrant - shifter, -0.5, x), quadrant.view(uint64) << 62)
    return sine + 0, cosine + 0  # turns -0 into 0


def small_sin_pi(r: Value) -> Value:
    """sin(πr) for |r| <= 1/4."""
    z = r * r
    return fma(
        r, math.pi, r * z * polynomial(z, fitted.SIN32 if r.dtype == float32 else fitted.SIN64)
    )


def small_cos_pi(r: Value) -> Value:
    """cos(πr) for |r| <= 1/4."""
    z = r * r
    return fma(polynomial(z, fitted.COS32 if r.dtype == float32 else fitted.COS64), z, 1)


def _sincos(r: Value, quadrant: Value) -> tuple[Value, Value]:
    """Sine and cosine of πr, |r| <= 1/4, plus the quarter turns in `quadrant`'s top two bits."""
    sine, cosine = small_sin_pi(r), small_cos_pi(r)
    sign = 1 << (8 * r.dtype.itemsize - 1)
    odd = quadrant << 1
    swap = odd >= sign
    return (
        (where(swap, cosine, sine).view(quadrant.dtype) ^ (quadrant & sign)).view(r.dtype),
        (where(swap, sine, cosine).view(quadrant.dtype) ^ ((quadrant ^ odd) & sign)).view(r.dtype),
    )


def arctan(x: Value) -> Value:
    """For a float64 that is not negative, and may be infinite. Within 3 ulp."""
    is_middle, is_steep = x > math.sqrt(2) - 1, x > math.sqrt(2) + 1
    above = where(is_steep, -1, where(is_middle, x - 1, x))
    r = above / where(is_steep, x, where(is_middle, x + 1, 1))
    series = [(-1) ** k / (2 * k + 1) for k in range(1, 21)]
    start = where(is_steep, math.pi / 2, where(is_middle, math.pi / 4, 0))
    return start + fma(polynomial(r * r, series), r * r * r, r)


def multiply_add(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """The high and low halves of a·b + c, all uint64."""
    a_low, a_high, b_low, b_high = a & LOW_HALF, a >> 32, b & LOW_HALF, b >> 32
    lowest = a_low * b_low + (c & LOW_HALF)
    middle = a_high * b_low + (lowest >> 32) + (c >> 32)
    crossed = a_low * b_high + (middle & LOW_HALF)
    high = a_high * b_high + (middle >> 32) + (crossed >> 32)
    return high, (crossed << 32) | (lowest & LOW_HALF)


def carry_of(total: Value, addend: Value) -> Value:
    """1 where adding `addend` wrapped around to give `total`."""
    return (total < addend).to(uint64)


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and what rounding took from it."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(a: Value, b: Value | float) -> tuple[Value, Value]:
    """The rounded sum, and what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
