"""Arithmetic of about 30 digits, for compiled code that must work out a formula's constants."""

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
    """A finite number as the nearest float64, and what that leaves out.

    The other operand may also be a `Value`, or any of Python's numbers.
    """

    high: Value
    low: Value

    def alike(self, other: Any) -> "Wide":
        constant = self.high.machine.constant
        if isinstance(other, Wide | Value):
            return other if isinstance(other, Wide) else wide(other)
        rest = Fraction(other) - Fraction(float(other))
        return Wide(constant(float(other), float64), constant(float(rest), float64))

    def __add__(self, other: Any) -> "Wide":
        other = self.alike(other)
        (high, lost), (low, rest) = exact_sum(self.high, other.high), exact_sum(self.low, other.low)
        first = _fast_two_sum(high, lost + low)
        return _fast_two_sum(first.high, first.low + rest)

    def __neg__(self) -> "Wide":
        return Wide(-self.high, -self.low)

    def __sub__(self, other: Any) -> "Wide":
        return self + -self.alike(other)

    def __mul__(self, other: Any) -> "Wide":
        other = self.alike(other)
        high, lost = exact_product(self.high, other.high)
        return _fast_two_sum(high, fma(self.high, other.low, fma(self.low, other.high, lost)))

    def __truediv__(self, other: Any) -> "Wide":
        other = self.alike(other)
        first = self.high / other.high
        return _fast_two_sum(first, (self - other * first).high / other.high)

    def __ge__(self, number: float) -> Value:
        return (self.high > number) | ((self.high == number) & (self.low >= 0))


def wide(x: Value) -> Wide:
    return Wide(x, x.machine.constant(0, float64))


def _fast_two_sum(greater: Value, lesser: Value) -> Wide:
    high = greater + lesser
    return Wide(high, lesser - (high - greater))


def chosen(condition: Value, first: Wide, second: Any) -> Wide:
    second = first.alike(second)
    return Wide(where(condition, first.high, second.high), where(condition, first.low, second.low))


def exp(x: Wide) -> Wide:
    """For an x that is not positive. Under 1e-290 it loses digits, and then gives 0."""
    with precise.precisely():
        ln2 = Decimal(2).ln()
    k = round_even(clamp(x.high / math.log(2), -1022, 0))
    rest, total = x - wide(k) * ln2, x.alike(0)
    for n in range(22, -1, -1):
        total = total * rest + Fraction(1, math.factorial(n))
    return chosen(x >= -708, total * (k.to(int64) + 1023 << 52).view(float64), 0)
