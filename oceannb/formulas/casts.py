"""Conversions between every pair of dtypes, with the same bits on every device.

An element is stored as one part, or two if it is complex. Narrow floats and bools are stored as
unsigned integers. A NaN that changes dtype keeps its sign and becomes the default quiet NaN.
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


def storage(dtype: DType) -> tuple[DType, int]:
    """The dtype of an element's parts in memory, and how many there are."""
    if dtype in dtypes.COMPLEX_PARTS:
        return dtypes.COMPLEX_PARTS[dtype], 2
    if dtypes.is_narrow_float(dtype) or dtype == bool_:
        return dtypes.UNSIGNED[dtype.itemsize], 1
    return dtype, 1


class Element(NamedTuple):
    """A number of some dtype, as its stored parts."""

    parts: Sequence[Value]
    dtype: DType


def cast(number: Value | Element, dtype: DType) -> Element:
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
    """The exact number in an element, or its real and imaginary parts."""
    if dtypes.is_narrow_float(element.dtype):
        return [_default_nan(decode(element.parts[0], element.dtype), element.parts[0])]
    return [decode(part, element.dtype) for part in element.parts]


def number_in(element: Element, dtype: DType) -> Value:
    """A real element, rounded to a dtype that formulas compute in."""
    return decode(element.parts[0], element.dtype).to(dtype)


def with_default_nans(values: Sequence[Value]) -> list[Value]:
    """Devices disagree on which NaN arithmetic gives."""
    return [where(x != x, float("nan"), x) for x in values]


def from_components(parts: Sequence[Value]) -> Value | Element:
    if len(parts) == 1:
        return parts[0]
    return Element(parts, dtypes.complex64 if parts[0].dtype == float32 else dtypes.complex128)


def swap_bytes(bits: Value) -> Value:
    top = 8 * bits.dtype.itemsize - 8
    moved = [((bits >> shift) & 0xFF) << (top - shift) for shift in range(0, top + 8, 8)]
    return functools.reduce(operator.or_, moved)


def decode(stored: Value, dtype: DType) -> Value:
    """The exact number in a stored real element. Narrow floats become float32."""
    if dtype == bool_:
        return stored != 0
    if dtypes.name_of(dtype) == "bfloat16":
        return (stored.to(uint32) << 16).view(float32)
    if dtype == float16 and stored.machine.converts_float16:
        return stored.view(float16).to(float32)
    return _widen(stored, dtype) if dtypes.is_narrow_float(dtype) else stored


def encode(value: Value, dtype: DType) -> list[Value]:
    """A real number as the stored parts of an element of `dtype`."""
    if dtype in dtypes.COMPLEX_PARTS:
        [real] = encode(value, dtypes.COMPLEX_PARTS[dtype])
        return [real, value.machine.constant(0, real.dtype)]
    if dtype == bool_:
        return [(value != 0).to(uint8)]
    if dtypes.is_narrow_float(dtype):
        return [_narrow(_round_to_odd(value), dtype).to(storage(dtype)[0])]
    if value.dtype.kind != "f" or value.dtype == dtype:
        return [value.to(dtype)]
    if dtype.kind == "f" and value.machine.converts_float16:
        # Such a CPU keeps a NaN's sign as it converts, so the narrower lanes can do the work.
        narrower = value if dtype == float64 else value.to(dtype)
        return [_default_nan(narrower, narrower).to(dtype)]
    return [_default_nan(value.to(dtype), value) if dtype.kind == "f" else _saturate(value, dtype)]


def _default_nan(value: Value, original: Value) -> Value:
    """Replace NaN by the default one, with the top bit of `original` as its sign."""
    size, original_size = value.dtype.itemsize, original.dtype.itemsize
    top_bit = original.view(dtypes.UNSIGNED[original_size]) >> (8 * original_size - 1)
    sign = top_bit.to(dtypes.UNSIGNED[size]) << (8 * size - 1)
    return where(
        value != value, (sign | (_NAN32 if size == 4 else _NAN64)).view(value.dtype), value
    )


def _saturate(value: Value, dtype: DType) -> Value:
    least, most = integer_limits(dtype)
    number = where(value == value, value, 0)
    if dtype.itemsize < 4:
        return clamp(number, least, most).to(int32).to(dtype)
    too_large = number >= most + 1
    inside = where(too_large, 0, where(number > least, number, least))
    return where(too_large, most, inside.to(dtype))


def _round_to_odd(value: Value) -> Value:
    """A float32 that rounds to any narrow float just as `value` itself would."""
    if value.dtype == float32 or value.dtype.itemsize < 4:
        return value.to(float32)
    if value.dtype in (int64, uint64):
        large = (value >= 2**53) | (value < (-(2**53) if value.dtype == int64 else 0))
        value = where(large, _sticky(value, 12), value)
    # 13 fraction bits are two more than float16 has, and fit in the float32 subnormals that count.
    wide = _sticky(value.to(float64).view(uint64), 39).view(float64)
    return _default_nan(wide.to(float32), wide)


def _sticky(bits: Value, dropped: int) -> Value:
    """Clear the low bits, and set the next one if any of them was set."""
    mask = (1 << dropped) - 1
    return (bits | ((bits & mask) + mask)) & ~mask


def _narrow(value: Value, dtype: DType) -> Value:
    bits = value.view(uint32)
    if dtype == float16 and value.machine.converts_float16:
        return _default_nan(value, value).to(float16).view(dtypes.uint16)
    fraction_bits, least_exponent, _ = float_format(dtype)
    dropped, width = 23 - fraction_bits, 8 * dtype.itemsize
    round_up = ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
    if dtypes.name_of(dtype) == "bfloat16":
        return where(value != value, (bits & _SIGN32) | _NAN32, bits + round_up) >> 16
    magnitude = bits & ~_SIGN32
    normal = (magnitude + round_up - ((126 + least_exponent) << 23)) >> dropped
    # Adding a float whose last bit weighs one subnormal step makes the adder do the rounding.
    shifter = least_exponent + dropped
    subnormal = (magnitude.view(float32) + 2.0**shifter).view(uint32) - ((127 + shifter) << 23)
    overflow, nan = _special_codes(dtype)
    code = where(magnitude < (127 + least_exponent) << 23, subnormal, minimum(normal, overflow))
    return where(magnitude > _INFINITY32, nan, code) | ((bits >> 31) << (width - 1))


def _widen(stored: Value, dtype: DType) -> Value:
    fraction_bits, least_exponent, _ = float_format(dtype)
    sign_bit = 8 * dtype.itemsize - 1
    code = stored.to(uint32) & ((1 << sign_bit) - 1)
    normal = (code << (23 - fraction_bits)) + ((126 + least_exponent) << 23)
    subnormal = code.view(int32).to(float32) * 2.0 ** (least_exponent - fraction_bits)
    magnitude = where(code < 1 << fraction_bits, subnormal.view(uint32), normal)
    overflow, nan = _special_codes(dtype)
    magnitude = where(code >= overflow, _NAN32, magnitude)
    if overflow != nan:
        magnitude = where(code == overflow, _INFINITY32, magnitude)
    return (magnitude | ((stored.to(uint32) >> sign_bit) << 31)).view(float32)


def _special_codes(dtype: DType) -> tuple[int, int]:
    """What overflow and NaN are stored as, sign aside."""
    if dtypes.name_of(dtype) == "float8_e4m3fn":
        return 0x7F, 0x7F
    return (0x7C00, 0x7E00) if dtype == float16 else (0x7C, 0x7E)
