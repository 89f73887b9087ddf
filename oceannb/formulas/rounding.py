"""Directed rounding, stochastic rounding and saturation, which a plain cast does not do.

Each runs before the cast, and returns a wider value that the cast will then store as intended.
"""

from ..core import dtypes
from ..core.dtypes import UNSIGNED, DType, bool_, float32, float64, int32, uint32
from ..core.rounding import float_format, integer_limits
from .values import Value, clamp, floor, maximum, minimum, round_even, where, with_sign


def spacing(magnitude: Value, dtype: DType) -> Value:
    """Return the gap between a float dtype's values around `magnitude`, which is a wider float."""
    fraction_bits, least_exponent, _ = float_format(dtype)
    exponent_mask = 0xFF << 23 if magnitude.dtype == float32 else 0x7FF << 52
    bits = magnitude.view(UNSIGNED[magnitude.dtype.itemsize])
    power_of_two = (bits & exponent_mask).view(magnitude.dtype)
    return maximum(power_of_two, 2.0**least_exponent) * 2.0**-fraction_bits


def directed(x: Value, dtype: DType, up: bool) -> Value:
    """Round a finite float64 up or down to a value of a float dtype."""
    if dtype == float64:
        return x
    gap = spacing(abs(x), dtype)
    steps = x / gap
    return with_sign(abs(floor(-steps if up else steps)) * gap, x)


def stochastic(x: Value, draw: Value, dtype: DType) -> Value:
    """Round x at random to one of the two values of `dtype` around it, by a 16-bit draw.

    It goes away from zero if (draw + 1/2) / 2**16 is below the fraction of the gap that x covers.
    It never overflows where rounding to nearest would not.
    """
    if x.dtype.kind != "f":
        x = x.to(float32 if x.dtype.itemsize < 4 else float64)
    if dtype == bool_ or (dtype.kind == "f" and dtype.itemsize >= x.dtype.itemsize):
        return x
    if x.dtype == float32 and dtypes.name_of(dtype) == "bfloat16":
        # The 16 dropped bits are that fraction, in subnormals too. Adding ~draw to them carries
        # exactly when x should go away from zero.
        is_near_largest = (x.view(uint32) & 0x7FFF8000) == 0x7F7F0000
        noise = where(is_near_largest, 0, (draw ^ 0xFFFF).to(uint32))
        bits = (x.view(uint32) + noise) & 0xFFFF0000
        return where(x != x, x, bits.view(float32))
    magnitude = abs(x)
    gap = spacing(magnitude, dtype) if dtypes.is_float(dtype) else x.machine.constant(1, x.dtype)
    steps = magnitude / gap
    below = floor(steps)
    u = (draw.to(int32).to(x.dtype) + 0.5) * 2.0**-16
    rounded = where(u < steps - below, below + 1, below) * gap
    if dtypes.is_float(dtype):
        _, _, largest = float_format(dtype)
        nearest_fits = round_even(steps) * gap <= largest
        rounded = where(nearest_fits, minimum(rounded, largest), rounded)
    is_finite = magnitude < float("inf")
    return where(is_finite, with_sign(rounded, x), x)


def saturated(x: Value, dtype: DType) -> Value:
    """Clamp x to the finite range of a real dtype. NaN stays NaN."""
    if bool_ in (dtype, x.dtype):
        return x
    if x.dtype.kind == "f":
        if not dtypes.is_float(dtype):
            return x  # the cast to an integer saturates
        if dtype == float64:
            x = x.to(float64)
        _, _, largest = float_format(dtype)
        x = where(x > largest, largest, x)
        return where(x < -largest, -largest, x)
    if dtypes.is_float(dtype):
        most = int(float_format(dtype)[2])
        least = -most
    else:
        least, most = integer_limits(dtype)
    # The bounds become constants of x's dtype, so they must lie in its range too.
    source_least, source_most = integer_limits(x.dtype)
    return clamp(x, max(least, source_least), min(most, source_most))
