"""Conversions between every pair of dtypes, with the same bits on every device.

An element is stored as one *part*, or two if it is complex. Bools, and the *narrow* floats of 8 and
16 bits, are stored as unsigned integers. A NaN that changes dtype keeps its sign and becomes the
default quiet NaN.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ..core import dtypes
from ..core.dtypes import (
    DType,
    bool_,
    float16,
    float32,
    float64,
    int32,
    int64,
    uint8,
    uint32,
    uint64,
)
from ..core.rounding import float_format, integer_limits
from .values import Value, clamp, minimum, where

_SIGN32, _INFINITY32, _NAN32 = 0x80000000, 0x7F800000, 0x7FC00000
_NAN64 = 0x7FF8 << 48
_FRACTION_BITS32, _BIAS32 = 23, 127


def storage(dtype: DType) -> tuple[DType, int]:
    """Return the dtype of an element's parts in memory, and how many there are."""
    if dtype in dtypes.COMPLEX_PARTS:
        return dtypes.COMPLEX_PARTS[dtype], 2
    if dtypes.is_narrow_float(dtype) or dtype == bool_:
        return dtypes.UNSIGNED[dtype.itemsize], 1
    return dtype, 1


class Element(NamedTuple):
    """A number of any dtype, even one that formulas cannot compute in, as its stored parts."""

    parts: Sequence[Value]
    dtype: DType


def cast(number: Value | Element, dtype: DType) -> Element:
    """Convert a number to an element of `dtype`, as a copy does."""
    if isinstance(number, Value):
        return Element(encode(number, dtype), dtype)
    if number.dtype == dtype:
        return number
    dtypes.check_cast(dtype, number.dtype)
    parts = components(number)
    if len(parts) == 1:
        return Element(encode(parts[0], dtype), dtype)
    if dtype == bool_:
        return Element([((parts[0] != 0) | (parts[1] != 0)).to(uint8)], dtype)
    return Element([encode(part, dtypes.COMPLEX_PARTS[dtype])[0] for part in parts], dtype)


def components(element: Element) -> list[Value]:
    """Decode an element exactly, into one real value or else its real and imaginary parts."""
    if dtypes.is_narrow_float(element.dtype):
        [stored] = element.parts
        return [_default_nan(decode(stored, element.dtype), stored)]
    return [decode(part, element.dtype) for part in element.parts]


def number_in(element: Element, dtype: DType) -> Value:
    """Return a real element's number, converted to a dtype that formulas compute in."""
    return decode(element.parts[0], element.dtype).to(dtype)


def with_default_nans(values: Sequence[Value]) -> list[Value]:
    """Replace every NaN by the default one, since devices differ in the NaNs that they produce."""
    return [where(x != x, float("nan"), x) for x in values]


def from_components(parts: Sequence[Value]) -> Value | Element:
    """Return a formula's result for one real value, or for a real and an imaginary part."""
    if len(parts) == 1:
        return parts[0]
    return Element(parts, dtypes.complex64 if parts[0].dtype == float32 else dtypes.complex128)


def swap_bytes(bits: Value) -> Value:
    top = 8 * bits.dtype.itemsize - 8
    moved = [((bits >> shift) & 0xFF) << (top - shift) for shift in range(0, top + 8, 8)]
    return functools.reduce(operator.or_, moved)


def decode(stored: Value, dtype: DType) -> Value:
    """Return the exact number in one stored part. Narrow floats become float32."""
    if dtype == bool_:
        return stored != 0
    if dtypes.name_of(dtype) == "bfloat16":
        return (stored.to(uint32) << 16).view(float32)
    if dtype == float16 and stored.machine.converts_float16:
        return stored.view(float16).to(float32)
    return _widen(stored, dtype) if dtypes.is_narrow_float(dtype) else stored


def encode(value: Value, dtype: DType) -> list[Value]:
    """Convert a real number to the stored parts of an element of `dtype`."""
    if dtype in dtypes.COMPLEX_PARTS:
        [real] = encode(value, dtypes.COMPLEX_PARTS[dtype])
        return [real, value.machine.constant(0, real.dtype)]
    if dtype == bool_:
        return [(value != 0).to(uint8)]
    if dtypes.is_narrow_float(dtype):
        return [_narrow(_round_to_odd(value), dtype).to(storage(dtype)[0])]
    if value.dtype.kind != "f" or value.dtype == dtype:
        return [value.to(dtype)]
    if dtype.kind != "f":
        return [_saturate(value, dtype)]
    if value.machine.converts_float16:
        # Such a CPU keeps a NaN's sign as it converts, so NaNs can be fixed in the cheaper float32.
        single = value if dtype == float64 else value.to(dtype)
        return [_default_nan(single, single).to(dtype)]
    return [_default_nan(value.to(dtype), value)]


def _default_nan(value: Value, original: Value) -> Value:
    """Replace NaN by the default one, with the top bit of `original` as its sign."""
    size, original_size = value.dtype.itemsize, original.dtype.itemsize
    top_bit = original.view(dtypes.UNSIGNED[original_size]) >> (8 * original_size - 1)
    sign = top_bit.to(dtypes.UNSIGNED[size]) << (8 * size - 1)
    nan_bits = _NAN32 if size == 4 else _NAN64
    return where(value != value, (sign | nan_bits).view(value.dtype), value)


def _saturate(value: Value, dtype: DType) -> Value:
    """Truncate a float to an integer dtype, clamped to its range. NaN becomes 0."""
    least, most = integer_limits(dtype)
    number = where(value == value, value, 0)
    if dtype.itemsize < 4:
        return clamp(number, least, most).to(int32).to(dtype)
    # A float may not hold `most` exactly, but it does hold the power of two above it.
    too_large = number >= most + 1
    inside = where(too_large, 0, where(number > least, number, least))
    return where(too_large, most, inside.to(dtype))


def _round_to_odd(value: Value) -> Value:
    """Return a float32 that rounds to any narrow float just as `value` itself would.

    Rounding to nearest twice can be off by one. Rounding to odd the first time cannot.
    """
    if value.dtype == float32 or value.dtype.itemsize < 4:
        return value.to(float32)
    if value.dtype in (int64, uint64):
        # Beyond 2**53, the conversion to float64 would round too.
        least_exact = -(2**53) if value.dtype == int64 else 0
        is_large = (value >= 2**53) | (value < least_exact)
        value = where(is_large, _sticky(value, 12), value)
    # Keep 13 of the 52 fraction bits. That is at least two more than float16 has, and fits in the
    # float32 subnormals that matter.
    wide = _sticky(value.to(float64).view(uint64), 39).view(float64)
    return _default_nan(wide.to(float32), wide)


def _sticky(bits: Value, dropped: int) -> Value:
    """Clear the `dropped` low bits, and set the next one if any of them was set."""
    mask = (1 << dropped) - 1
    return (bits | ((bits & mask) + mask)) & ~mask


def _exponent_offset(least_exponent: int) -> int:
    """Return float32's exponent bias less a narrow float's, in float32's exponent field."""
    bias = 1 - least_exponent
    return (_BIAS32 - bias) << _FRACTION_BITS32


def _power_of_two_bits(exponent: int) -> int:
    """Return the bits of the float32 2**exponent."""
    return (_BIAS32 + exponent) << _FRACTION_BITS32


def _narrow(value: Value, dtype: DType) -> Value:
    """Round a float32 to the nearest value of a narrow float, ties to even, and return its bits."""
    bits = value.view(uint32)
    if dtype == float16 and value.machine.converts_float16:
        return _default_nan(value, value).to(float16).view(dtypes.uint16)
    fraction_bits, least_exponent, _ = float_format(dtype)
    dropped = _FRACTION_BITS32 - fraction_bits
    # This is just under half of the last kept bit, or exactly half if that bit is odd.
    round_up = ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
    if dtypes.name_of(dtype) == "bfloat16":  # the top half of a float32
        return where(value != value, (bits & _SIGN32) | _NAN32, bits + round_up) >> 16

    magnitude = bits & ~_SIGN32
    normal = (magnitude + round_up - _exponent_offset(least_exponent)) >> dropped
    # Adding a float whose last bit weighs one subnormal step makes the adder do the rounding.
    shifter_exponent = least_exponent + dropped
    shifted = magnitude.view(float32) + 2.0**shifter_exponent
    subnormal = shifted.view(uint32) - _power_of_two_bits(shifter_exponent)
    overflow, nan = _special_codes(dtype)
    is_subnormal = magnitude < _power_of_two_bits(least_exponent)
    code = where(is_subnormal, subnormal, minimum(normal, overflow))
    code = where(magnitude > _INFINITY32, nan, code)
    sign = (bits >> 31) << (8 * dtype.itemsize - 1)
    return code | sign


def _widen(stored: Value, dtype: DType) -> Value:
    """Convert the bits of a float16 or a float8 to float32, exactly."""
    fraction_bits, least_exponent, _ = float_format(dtype)
    sign_bit = 8 * dtype.itemsize - 1
    code = stored.to(uint32) & ((1 << sign_bit) - 1)
    normal = (code << (_FRACTION_BITS32 - fraction_bits)) + _exponent_offset(least_exponent)
    subnormal = code.view(int32).to(float32) * 2.0 ** (least_exponent - fraction_bits)
    is_subnormal = code < (1 << fraction_bits)
    magnitude = where(is_subnormal, subnormal.view(uint32), normal)
    overflow, nan = _special_codes(dtype)
    magnitude = where(code >= overflow, _NAN32, magnitude)
    has_infinity = overflow != nan
    if has_infinity:
        magnitude = where(code == overflow, _INFINITY32, magnitude)
    sign = (stored.to(uint32) >> sign_bit) << 31
    return (magnitude | sign).view(float32)


def _special_codes(dtype: DType) -> tuple[int, int]:
    """Return the bits that a float16 or a float8 stores for overflow and for NaN, sign aside."""
    if dtypes.name_of(dtype) == "float8_e4m3fn":
        return 0x7F, 0x7F  # it has no infinity
    return (0x7C00, 0x7E00) if dtype == float16 else (0x7C, 0x7E)
