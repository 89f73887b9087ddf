"""Formulas that accept any parameters, and return what torch does for those out of range."""

import math

from ..core.dtypes import DType, float32, float64
from ..core.rounding import float_format
from . import counts, gamma
from .formula import Sample
from .values import Value, clamp, floor, where


def standard_gamma(sample: Sample, dtype: DType, any_small: bool, shape: Value) -> Value:
    """Draw a gamma of at least the dtype's least normal number, so that its logarithm is finite.

    A negative or NaN shape returns NaN.
    """
    _, least_exponent, largest = float_format(dtype)
    largest_shape = 3e38 if shape.dtype == float32 else 1e300
    is_valid = (shape >= 0) & (shape <= largest_shape)
    one = shape.machine.constant(1, shape.dtype)
    value = gamma.gamma(sample, any_small, where(is_valid, shape, 1), one)
    # A huge shape is its own result, since the deviation is far below its last bit.
    otherwise = where(shape > 0, shape, math.nan)
    return where(is_valid, clamp(value, 2.0**least_exponent, largest), otherwise)


def binomial(sample: Sample, any_large: bool, trials: Value, chance: Value) -> Value:
    """Draw a binomial as a float64, with its parameters clamped into range. NaN returns NaN."""
    n = floor(clamp(trials, 0, 2**53))
    p = clamp(chance, 0, 1)
    count = counts.binomial(sample, True, any_large, n, p).to(float64)
    neither_is_nan = (trials == trials) & (chance == chance)
    return where(neither_is_nan, count, math.nan)
