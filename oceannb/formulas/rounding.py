"""Other ways to round than a cast's: each gives a value that the cast then stores exactly."""

from ..core import dtypes
from ..core.dtypes import UNSIGNED, DType, bool_, float32, float64, int32, uint32
from ..core.rounding import float_format, integer_limits
from .values import Value, clamp, floor, maximum, minimum, round_even, where, with_sign


def spacing(size: Value, dtype: DType) -> Value:
    """The gap between the values of a float dtype around a wider float that is not negative."""
    fraction_bits, least_exponent, _ = float_format(dtype)
    exponent = 0xFF << 23 if size.dtype == float32 else 0x7FF << 52
    power = (size.view(UNSIGNED[size.dtype.itemsize]) & exponent).view(size.dtype)
    return maximum(power, 2.0**least_exponent) * 2.0**-fraction_bits


def directed(x: Value, dtype: DType, up: bool) -> Value:
    """The nearest value of a float dtype on one side of a finite float64."""
    if dtype == float64:
        return x
    gap = spacing(abs(x), dtype)
    steps = x / gap
    return with_sign(abs(floor(-steps if up else steps)) * gap, x)


def stochastic(x: Value, draw: Value, dtype: DType) -> Value:
    """Round away from zero if (draw + 1/2) / 2**16 is below the share of the gap that x covers.

    It never overflows where rounding to nearest would not.
    """
    if x.dtype.kind != "f":
        x = x.to(float32 if x.dtype.itemsize < 4 else float64)
    if dtype == bool_ or (dtype.kind == "f" and dtype.itemsize >= x.dtype.itemsize):
        return x
    if x.dtype == float32 and dtypes.name_of(dtype) == "bfloat16":
        # The dropped bits are that share, in subnormals too.
        is_near_largest = x.view(uint32) & 0x7FFF8000 == 0x7F7F0000
        bits = (x.view(uint32) + where(is_near_largest, 0, (draw ^ 0xFFFF).to(uint32))) & 0xFFFF0000
        return where(x != x, x, bits.view(float32))
    size = abs(x)
    gap = spacing(size, dtype) if dtypes.is_float(dtype) else x.machine.constant(1, x.dtype)
    steps = size / gap
    below = floor(steps)
    chance = (draw.to(int32).to(x.dtype) + 0.5) * 2.0**-16
    rounded = where(chance < steps - below, below + 1, below) * gap
    if dtypes.is_float(dtype):
        largest = float_format(dtype)[2]
        rounded = where(round_even(steps) * gap <= largest, minimum(rounded, largest), rounded)
    return where(size < float("inf"), with_sign(rounded, x), x)


def saturated(x: Value, dtype: DType) -> Value:
    """Within the finite range of a real dtype. NaN stays."""
    if bool_ in (dtype, x.dtype):
        return x
    if x.dtype.kind == "f":
        if not dtypes.is_float(dtype):
            return x  # the cast saturates
        x, largest = x.to(float64) if dtype == float64 else x, float_format(dtype)[2]
        x = where(x > largest, largest, x)
        return where(x < -largest, -largest, x)
    largest = int(float_format(dtype)[2]) if dtypes.is_float(dtype) else integer_limits(dtype)[1]
    least = -largest if dtypes.is_float(dtype) else integer_limits(dtype)[0]
    own_least, own_largest = integer_limits(x.dtype)
    return clamp(x, max(least, own_least), min(largest, own_largest))
