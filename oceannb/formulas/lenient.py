"""Distributions that take any parameters, with torch's answers for those out of range."""

import math

from ..core.dtypes import DType, float32, float64
from ..core.rounding import float_format
from . import counts, gamma
from .formula import Sample
from .values import Value, clamp, floor, where


def standard_gamma(sample: Sample, dtype: DType, any_small: bool, shape: Value) -> Value:
    """Never under the dtype's least normal number, whose logarithm is finite."""
    _, least_exponent, largest = float_format(dtype)
    is_valid = (shape >= 0) & (shape <= (3e38 if shape.dtype == float32 else 1e300))
    one = shape.machine.constant(1, shape.dtype)
    value = gamma.gamma(sample, any_small, where(is_valid, shape, 1), one)
    # A huge shape's deviation is far below its last bit.
    otherwise = where(shape > 0, shape, math.nan)
    return where(is_valid, clamp(value, 2.0**least_exponent, largest), otherwise)


def binomial(sample: Sample, any_large: bool, trials: Value, chance: Value) -> Value:
    n, p = floor(clamp(trials, 0, 2**53)), clamp(chance, 0, 1)
    count = counts.binomial(sample, True, any_large, n, p).to(float64)
    return where((trials == trials) & (chance == chance), count, math.nan)
