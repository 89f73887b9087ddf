"""The limits of each dtype, and exact rounding of a scalar to one."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from . import dtypes
from .arguments import Number, Real
from .dtypes import DType


@functools.cache  # `np.iinfo` is slow
def integer_limits(dtype: DType) -> tuple[int, int]:
    """Return the least and greatest values of an integer or bool dtype."""
    if dtype == dtypes.bool_:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


# The fraction bits, the least normal exponent and the largest finite value.
_FLOAT_FORMATS = {
    "float8_e4m3fn": (3, -6, 448.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float16": (10, -14, 65504.0),
    "bfloat16": (7, -126, (2 - 2**-7) * 2.0**127),
    "float32": (23, -126, (2 - 2**-23) * 2.0**127),
    "float64": (52, -1022, (2 - 2**-52) * 2.0**1023),
}


def float_format(dtype: DType) -> tuple[int, int, float]:
    """Return a float dtype's fraction bits, least normal exponent and largest finite value."""
    return _FLOAT_FORMATS[dtypes.name_of(dtype)]


def round_to(value: Real, dtype: DType, rounding: Callable[[Any], int] = round) -> float:
    """Round a finite value once, to the precision of a float dtype. Overflow returns infinity.

    `rounding` is `round`, `math.floor` or `math.ceil`.
    """
    fraction_bits, least_exponent, largest = float_format(dtype)
    # The result is a whole number of steps of 2**unit.
    unit = max(math.frexp(value)[1] - 1, least_exponent) - fraction_bits
    if isinstance(value, int) and unit > 0:
        steps = rounding(Fraction(value, 1 << unit))
    else:
        # A tiny value must not underflow to zero before it is rounded up or down.
        steps = rounding(math.ldexp(value, -unit) or value)
    rounded = abs(steps) * 2.0**unit
    return math.copysign(rounded if rounded <= largest else math.inf, value)


class Single(float):
    """A float that a kernel receives as a float32. It is much quicker to make than NumPy's."""

    __slots__ = ()


def as_scalar(value: Real, dtype: DType) -> float:
    """Return `value` as a formula's scalar, which reaches it rounded once to float32 or float64."""
    # Beyond about 2**53, `float` may round an integer before the kernel does, or may overflow.
    if not -9e15 <= value <= 9e15 and math.isfinite(value):
        value = round_to(value, dtype)
    return Single(value) if dtype.itemsize == 4 else float(value)


def as_scalars(dtype: DType, *values: Real) -> tuple[float, ...]:
    return tuple([as_scalar(value, dtype) for value in values])


def scalar_dtype(scalar_type: type) -> DType:
    """Return the dtype in which a formula receives a scalar of this Python type.

    The type is one of NumPy's scalar types, `int`, `float`, `Single`, or `bytes` for a 64-bit word.
    """
    return np.dtype({Single: np.float32, bytes: np.uint64}.get(scalar_type, scalar_type))


def check_fits(value: Real, dtype: DType, name: str) -> None:
    """Refuse a value beyond the finite range of a real dtype."""
    if 0 <= value <= 1:
        return
    if dtypes.is_float(dtype):
        _, _, largest = float_format(dtype)
        # A value a little beyond the largest may still round down to it.
        fits = abs(value) <= largest or (
            abs(value) < 2**1023 and math.isfinite(round_to(value, dtype))
        )
    else:
        least, most = integer_limits(dtype)
        fits = least <= value <= most
    if not fits:
        raise ValueError(f"{name} {value} is out of range for {dtype}")


def floats_between(low: Real, high: Real, dtype: DType, closed: bool) -> tuple[float, float]:
    """Return the least and greatest finite values of `dtype` in a range, or raise if it has none.

    The range is [low, high] if `closed`, and otherwise [low, high).
    """
    _, _, largest = float_format(dtype)
    least = round_to(max(low, -largest), dtype, math.ceil) if low <= largest else math.inf
    most = round_to(min(high, largest), dtype, math.floor) if high >= -largest else -math.inf
    if most == high and not closed:
        below = math.nextafter(most, -math.inf)
        most = round_to(below, dtype, math.floor) if below >= -largest else -math.inf
    if least > most:
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value")
    return least, most


def exact_scalar(value: Number, dtype: DType) -> np.ndarray:
    """Return `value` as a 0-d array, or raise if `dtype` cannot hold it. Float dtypes round it."""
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
