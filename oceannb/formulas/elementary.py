"""Elementary functions in float32 and float64. They use no libm, so their bits never vary."""

import math

from ..core.dtypes import UNSIGNED, float32, float64, int32, uint32, uint64
from . import coefficients as fitted
from .values import LOW_HALF, Value, clamp, fma, polynomial, where

LN2 = 0.6931471805599453
# What rounding to each dtype takes from ln 2.
_LN2_REST = {float32: -1.904654323148236e-09, float64: 2.3190468138462996e-17}
_LOG2_E = 1.4426950408889634
_SQRT_HALF_BITS = {float32: 0x3F3504F3, float64: 0x3FE6A09E667F3BCD}
_FRACTION_BITS = {float32: 23, float64: 52}
_EXPONENT_BIAS = {float32: 127, float64: 1023}


def log(x: Value) -> Value:
    """Return the natural logarithm of a positive normal number, within 1.6 ulp."""
    shift, pivot = _FRACTION_BITS[x.dtype], _SQRT_HALF_BITS[x.dtype]
    bias = _EXPONENT_BIAS[x.dtype]
    # x = 2**exponent * (1 + m), with 1 + m in [sqrt(1/2), sqrt(2)).
    bits = x.view(UNSIGNED[x.dtype.itemsize]) + ((bias << shift) - pivot)
    m = ((bits & ((1 << shift) - 1)) + pivot).view(x.dtype) - 1
    if x.dtype == float32:
        exponent = ((bits >> shift) - bias).view(int32).to(float32)
        return fma(exponent, LN2, fma(polynomial(m, fitted.LOG32), m * m, m))
    # The integer is laid into the fraction of 2**52, since AVX2 cannot convert 64-bit integers.
    exponent = ((bits >> shift) | (0x433 << 52)).view(float64) - (2**52 + bias)
    s = m / (m + 2)  # so log(1 + m) = 2 atanh(s)
    z = s * s
    return fma(exponent, LN2, fma(s, fma(polynomial(z, fitted.LOG64), z, -m), m))


def exp(x: Value) -> Value:
    """Return e**x for any x but NaN, within 1.2 ulp. It underflows gradually, and may overflow."""
    is_single = x.dtype == float32
    shift, bias = _FRACTION_BITS[x.dtype], _EXPONENT_BIAS[x.dtype]
    limit = 110 if is_single else 750
    x = clamp(x, -limit, limit)
    # x = k·ln 2 + r. Adding `shifter` rounds k to an integer, and puts k + 2·bias in the low bits.
    shifter = 3 * 2 ** (shift - 1) + 2 * bias
    shifted = fma(x, _LOG2_E, shifter)
    k = shifted - shifter
    r = fma(k, -_LN2_REST[x.dtype], fma(k, -LN2, x))
    exp_r = fma(fma(polynomial(r, fitted.EXP32 if is_single else fitted.EXP64), r, 1), r, 1)
    # 2**k is applied in two factors, since it need not be a normal number itself.
    exponents = shifted.view(UNSIGNED[x.dtype.itemsize])
    first = exponents >> 1
    partly_scaled = exp_r * (first << shift).view(x.dtype)
    second = exponents - first
    return partly_scaled * (second << shift).view(x.dtype)


def log1p(x: Value) -> Value:
    """Return log(1 + x) for a finite x above -1, within 2.5 ulp."""
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded


def log1p_minus_x(x: Value) -> Value:
    """Return log(1 + x) - x for a finite float64 above -1, within 32 ulp even near 0."""
    s = x / (x + 2)
    near_zero = s * fma(polynomial(s * s, fitted.LOG64), s * s, -x)
    return where(abs(x) < 0.28125, near_zero, log(x + 1) - x)


def expm1(x: Value) -> Value:
    """Return e**x - 1 for any x but NaN, within 5 ulp."""
    near_zero = fma(polynomial(x, fitted.EXP32 if x.dtype == float32 else fitted.EXP64), x * x, x)
    return where(abs(x) < 0.34375, near_zero, exp(x) - 1)


def sincos_turn(angle: Value) -> tuple[Value, Value]:
    """Return the sine and cosine of an angle, where the integer's whole range is one turn.

    The results are float32 for a uint32 angle, and float64 for a uint64 one.
    """
    # After an eighth of a turn is added, the top two bits hold the nearest quarter turn.
    if angle.dtype == uint32:
        remainder = (angle << 2).view(int32).to(float32) * 2.0**-33
        return _sincos(remainder, angle + 2**29)
    centred = angle + 2**61
    # The next 52 bits become the fraction of a float in [1/2, 1).
    within_quadrant = (((centred << 2) >> 12) | (0x3FE << 52)).view(float64)
    return _sincos(within_quadrant - 0.75, centred)


def sincos_pi(x: Value) -> tuple[Value, Value]:
    """Return sin(πx) and cos(πx) for a float64 below 2**50. They are exact at multiples of 1/2."""
    # Adding `shifter` rounds 2x to a whole number of quarter turns, and puts that in the low bits.
    shifter = 3 * 2**51
    shifted = fma(x, 2, shifter)
    remainder = fma(shifted - shifter, -0.5, x)
    sine, cosine = _sincos(remainder, shifted.view(uint64) << 62)
    return sine + 0, cosine + 0  # turns -0 into 0


def small_sin_pi(r: Value) -> Value:
    """Return sin(πr) for |r| <= 1/4."""
    coefficients = fitted.SIN32 if r.dtype == float32 else fitted.SIN64
    z = r * r
    return fma(r, math.pi, r * z * polynomial(z, coefficients))


def small_cos_pi(r: Value) -> Value:
    """Return cos(πr) for |r| <= 1/4."""
    coefficients = fitted.COS32 if r.dtype == float32 else fitted.COS64
    z = r * r
    return fma(polynomial(z, coefficients), z, 1)


def _sincos(r: Value, quadrant: Value) -> tuple[Value, Value]:
    """Return the sine and cosine of πr + q·π/2, for |r| <= 1/4. q is `quadrant`'s top two bits."""
    sine, cosine = small_sin_pi(r), small_cos_pi(r)
    sign_bit = 1 << (8 * r.dtype.itemsize - 1)
    low_bit_on_top = quadrant << 1
    is_odd = low_bit_on_top >= sign_bit
    # An odd q swaps the two. Then the sine is negated for q = 2 or 3, and the cosine for 1 or 2.
    sine_bits = where(is_odd, cosine, sine).view(quadrant.dtype)
    turned_sine = (sine_bits ^ (quadrant & sign_bit)).view(r.dtype)
    cosine_bits = where(is_odd, sine, cosine).view(quadrant.dtype)
    turned_cosine = (cosine_bits ^ ((quadrant ^ low_bit_on_top) & sign_bit)).view(r.dtype)
    return turned_sine, turned_cosine


def arctan(x: Value) -> Value:
    """Return arctan x, within 3 ulp, for a float64 that is not negative. It may be infinite."""
    # arctan x = start + arctan r, where start is 0, π/4 or π/2 and |r| <= tan(π/8).
    is_middle, is_steep = x > math.sqrt(2) - 1, x > math.sqrt(2) + 1
    numerator = where(is_steep, -1, where(is_middle, x - 1, x))
    denominator = where(is_steep, x, where(is_middle, x + 1, 1))
    r = numerator / denominator
    series = [(-1) ** k / (2 * k + 1) for k in range(1, 21)]
    start = where(is_steep, math.pi / 2, where(is_middle, math.pi / 4, 0))
    return start + fma(polynomial(r * r, series), r * r * r, r)


def multiply_add(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """Return the high and low halves of the 128-bit a·b + c. All are uint64."""
    a_low, a_high = a & LOW_HALF, a >> 32
    b_low, b_high = b & LOW_HALF, b >> 32
    lowest = a_low * b_low + (c & LOW_HALF)
    middle = a_high * b_low + (lowest >> 32) + (c >> 32)
    crossed = a_low * b_high + (middle & LOW_HALF)
    high = a_high * b_high + (middle >> 32) + (crossed >> 32)
    return high, (crossed << 32) | (lowest & LOW_HALF)


def carry_of(total: Value, addend: Value) -> Value:
    """Return 1 where adding `addend` wrapped around to make `total`, and 0 elsewhere."""
    return (total < addend).to(uint64)


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """Return the rounded product and its rounding error, which add up to a·b (TwoProduct)."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(a: Value, b: Value | float) -> tuple[Value, Value]:
    """Return the rounded sum and its rounding error, which add up to a + b (Knuth's TwoSum)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
