"""Sums float64s exactly, so that the result does not depend on their order."""

from numba import types

from ....core.dtypes import float64
from ....formulas.values import Value
from ...machine import Machine, traced
from ..structs import Reals, Words
from .compiler import subroutine
from .intrinsics import bit_length
from .pointers import as_words, stack_room

_DIGITS = 38  # of 32 bits each, from below the least subnormal to above 2**31
_DIGIT_MASK = 2**32 - 1
_FRACTION_BITS, _EXPONENT_MASK, _BIAS = 52, 0x7FF, 1023
_LEAST_EXPONENT = -1074  # of the least subnormal
_GUARD_BITS = 64  # two digits below the least subnormal, so that any sum has three to round
_reserve_digits = stack_room(Words, _DIGITS)


@traced(types.float64)
def real_of(machine: Machine, bits: Value) -> Value:
    """Return the float64 that has these bits."""
    return bits.view(float64)


@subroutine
def fsum(numbers: Reals, count: int) -> float:
    """Sum up to 2**31 numbers from 0 to 1, and round once, as `math.fsum` does.

    They are added as one long fixed-point integer, with a word for each 32-bit digit.
    """
    digits, number_bits = _reserve_digits(), as_words(numbers)
    for k in range(_DIGITS):
        digits[k] = 0
    lowest = _DIGITS  # the digits below it are 0
    for k in range(count):
        exponent = (number_bits[k] >> _FRACTION_BITS) & _EXPONENT_MASK
        fraction = number_bits[k] & (2**_FRACTION_BITS - 1)
        significand = fraction | ((exponent > 0) << _FRACTION_BITS)
        lowest_bit = max(exponent, 1) - 1 + _GUARD_BITS
        digit, shift = lowest_bit >> 5, lowest_bit & 31
        upper = significand >> (32 - shift)
        digits[digit] += (significand << shift) & _DIGIT_MASK
        digits[digit + 1] += upper & _DIGIT_MASK
        digits[digit + 2] += upper >> 32
        lowest = min(lowest, digit if significand else _DIGITS)

    top, carry = 0, 0
    for k in range(lowest, _DIGITS):
        carry += digits[k]
        digits[k] = carry & _DIGIT_MASK
        if carry:
            top = k
        carry >>= 32
    if not top:
        return 0.0

    # Take the leading 63 bits. The last is also set if any below it is, so that they round alike.
    length = bit_length(digits[top])
    second, third = digits[top - 1] << 31, digits[top - 2]
    leading = (digits[top] << (63 - length)) | (second >> length) | (third >> (length + 1))
    is_inexact = second & ((1 << length) - 1) != 0 or third & ((2 << length) - 1) != 0
    for k in range(lowest, top - 2):
        is_inexact |= digits[k] != 0

    # The power of two is applied in two halves, since on its own it may underflow.
    exponent = 32 * top + length - 63 - _GUARD_BITS + _LEAST_EXPONENT
    half = exponent >> 1
    first_factor = real_of((half + _BIAS) << _FRACTION_BITS)
    second_factor = real_of((exponent - half + _BIAS) << _FRACTION_BITS)
    return float(leading | is_inexact) * first_factor * second_factor
