"""Double-double arithmetic (about 30 digits), for kernels that work out a formula's constants."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ..core import precise
from ..core.dtypes import float64, int64
from .elementary import exact_product, exact_sum
from .values import Value, clamp, fma, round_even, where


@dataclass(frozen=True)
class Wide:
    """A finite number as the sum of two float64s: the nearest one, and what that leaves out.

    An operator's right side may also be a `Value`, or any of Python's numbers.
    """

    high: Value
    low: Value

    def alike(self, other: Any) -> "Wide":
        """Convert a `Value` or a Python number to a `Wide` on the same machine as this one."""
        if isinstance(other, Wide):
            return other
        if isinstance(other, Value):
            return wide(other)
        constant = self.high.machine.constant
        error = Fraction(other) - Fraction(float(other))
        return Wide(constant(float(other), float64), constant(float(error), float64))

    def __add__(self, other: Any) -> "Wide":
        other = self.alike(other)
        high, high_error = exact_sum(self.high, other.high)
        low, low_error = exact_sum(self.low, other.low)
        partial = _fast_two_sum(high, high_error + low)
        return _fast_two_sum(partial.high, partial.low + low_error)

    def __neg__(self) -> "Wide":
        return Wide(-self.high, -self.low)

    def __sub__(self, other: Any) -> "Wide":
        return self + -self.alike(other)

    def __mul__(self, other: Any) -> "Wide":
        other = self.alike(other)
        high, error = exact_product(self.high, other.high)
        return _fast_two_sum(high, fma(self.high, other.low, fma(self.low, other.high, error)))

    def __truediv__(self, other: Any) -> "Wide":
        other = self.alike(other)
        quotient = self.high / other.high
        remainder = self - other * quotient
        return _fast_two_sum(quotient, remainder.high / other.high)

    def __ge__(self, number: float) -> Value:
        return (self.high > number) | ((self.high == number) & (self.low >= 0))


def wide(x: Value) -> Wide:
    return Wide(x, x.machine.constant(0, float64))


def _fast_two_sum(greater: Value, lesser: Value) -> Wide:
    """Return the exact sum of two floats, the first of which has the greater magnitude."""
    high = greater + lesser
    return Wide(high, lesser - (high - greater))


def chosen(condition: Value, first: Wide, second: Any) -> Wide:
    """Select between two `Wide` numbers, as `where` does between values."""
    second = first.alike(second)
    return Wide(where(condition, first.high, second.high), where(condition, first.low, second.low))


def exp(x: Wide) -> Wide:
    """Return e**x for an x that is not positive.

    A result under 1e-290 loses digits, and below x = -708 it is 0.
    """
    with precise.precisely():
        ln2 = Decimal(2).ln()
    # x = k·ln 2 + r, and e**r comes from its Taylor series.
    k = round_even(clamp(x.high / math.log(2), -1022, 0))
    r = x - wide(k) * ln2
    exp_r = x.alike(0)
    for n in range(22, -1, -1):
        exp_r = exp_r * r + Fraction(1, math.factorial(n))
    is_normal = x >= -708
    two_to_the_k = ((k.to(int64) + 1023) << 52).view(float64)
    return chosen(is_normal, exp_r * two_to_the_k, 0)
