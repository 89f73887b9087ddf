"""Checks on scalar arguments, and exact rounding of them to a dtype."""

import functools
import math
import numbers
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from . import dtypes
from .dtypes import DType

Real = int | float
Number = int | float | complex


def as_number(value: Any, name: str) -> Number:
    """A Python number from any scalar: Python's, NumPy's, or a 0-d array or tensor."""
    if type(value) in (float, int, bool, complex):
        return value
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(plain, numbers.Integral):
        return plain if isinstance(plain, bool) else int(plain)
    if isinstance(plain, numbers.Real | Decimal):
        return float(plain)
    if isinstance(plain, numbers.Complex):
        return complex(plain)
    raise TypeError(f"{name} must be a number, not {type(value).__name__}")


def as_real(value: Any, name: str) -> Real:
    """A real number that may be infinite, but is not NaN."""
    number = as_number(value, name)
    if isinstance(number, complex):
        raise TypeError(f"{name} must be real, not {number}")
    if number != number:
        raise ValueError(f"{name} must not be NaN")
    if isinstance(number, int) and number.bit_length() > 1023:
        raise ValueError(f"{name} is too large for any dtype")
    return number


def as_finite(value: Any, name: str) -> Real:
    number = as_real(value, name)
    if math.isinf(number):
        raise ValueError(f"{name} must be finite, not {number}")
    return number


def as_positive(value: Any, name: str) -> Real:
    number = as_finite(value, name)
    if number <= 0:
        raise ValueError(f"{name} must be positive, not {number}")
    return number


def as_non_negative(value: Any, name: str) -> Real:
    number = as_finite(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def as_count(value: Any, name: str, least: int = 0) -> int:
    count = as_integer(value, name)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def as_flag(value: Any, name: str) -> bool:
    if value is not True and value is not False and value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_signed(bits: int) -> int:
    """The int64 with the same low 64 bits: kernels take nothing else."""
    return (bits + 2**63) % 2**64 - 2**63


def as_word(scalar: np.generic) -> int:
    """An int64 that holds a scalar's bits at its low end."""
    return as_signed(int.from_bytes(scalar.tobytes(), "little"))


@functools.cache
def integer_limits(dtype: DType) -> tuple[int, int]:
    if dtype == dtypes.bool_:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


_FLOAT_FORMATS = {
    "float8_e4m3fn": (3, -6, 448.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float16": (10, -14, 65504.0),
    "bfloat16": (7, -126, (2 - 2**-7) * 2.0**127),
    "float32": (23, -126, (2 - 2**-23) * 2.0**127),
    "float64": (52, -1022, (2 - 2**-52) * 2.0**1023),
}


def float_format(dtype: DType) -> tuple[int, int, float]:
    """Fraction bits, smallest normal exponent and largest finite value."""
    return _FLOAT_FORMATS[dtypes.name_of(dtype)]


def round_to(value: Real, dtype: DType, rounding: Callable[[Any], int] = round) -> float:
    """Round a finite value once to the precision of a float dtype; overflow gives infinity."""
    fraction_bits, least_exponent, largest = float_format(dtype)
    unit = max(math.frexp(value)[1] - 1, least_exponent) - fraction_bits
    if isinstance(value, int) and unit > 0:
        steps = rounding(Fraction(value, 1 << unit))
    else:
        # A tiny value must not underflow to zero before it is rounded up or down.
        steps = rounding(math.ldexp(value, -unit) or value)
    rounded = abs(steps) * 2.0**unit
    return math.copysign(rounded if rounded <= largest else math.inf, value)


def check_fits(value: Real, dtype: DType, name: str) -> None:
    """Refuse a value beyond the finite range of a real dtype."""
    if dtypes.is_float(dtype):
        largest = float_format(dtype)[2]
        fits = abs(value) <= largest or (
            abs(value) < 2**1023 and math.isfinite(round_to(value, dtype))
        )
    else:
        least, most = integer_limits(dtype)
        fits = least <= value <= most
    if not fits:
        raise ValueError(f"{name} {value} is out of range for {dtype}")


def floats_between(low: Real, high: Real, dtype: DType, closed: bool) -> tuple[float, float]:
    """The least and greatest finite values of `dtype` in [low, high), or in [low, high]."""
    largest = float_format(dtype)[2]
    least = round_to(max(low, -largest), dtype, math.ceil) if low <= largest else math.inf
    most = round_to(min(high, largest), dtype, math.floor) if high >= -largest else -math.inf
    if most == high and not closed:
        below = math.nextafter(most, -math.inf)
        most = round_to(below, dtype, math.floor) if below >= -largest else -math.inf
    if least > most:
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value")
    return least, most


def exact_scalar(value: Number, dtype: DType) -> np.ndarray:
    """`value` as a 0-d array. Floats round; a value that `dtype` cannot hold raises."""
    if dtype in dtypes.COMPLEX_PARTS:
        part = dtypes.COMPLEX_PARTS[dtype]
        parts = [exact_scalar(value.real, part), exact_scalar(value.imag, part)]
        return np.array(parts).view(dtype).reshape(())
    if isinstance(value, complex):
        raise TypeError(f"{dtype} cannot hold the complex value {value}")
    finite = isinstance(value, int) or math.isfinite(value)
    if not dtypes.is_float(dtype):
        if not finite or value != int(value):
            raise ValueError(f"{dtype} cannot hold the value {value}")
        check_fits(value, dtype, "the value")
        return np.array(int(value), dtype)
    if finite:
        check_fits(value, dtype, "the value")
        return np.array(round_to(value, dtype), dtype)
    if math.isinf(value) and dtypes.name_of(dtype) == "float8_e4m3fn":
        raise ValueError(f"{dtype} cannot hold the value {value}")
    return np.array(value, dtype)
