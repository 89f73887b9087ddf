"""Arithmetic beyond 64 bits."""

from ..core.dtypes import uint64
from .values import LOW_HALF, Value, fma


def multiply_add(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """The high and low halves of a·b + c, all uint64."""
    a_low, a_high, b_low, b_high = a & LOW_HALF, a >> 32, b & LOW_HALF, b >> 32
    lowest = a_low * b_low + (c & LOW_HALF)
    middle = a_high * b_low + (lowest >> 32) + (c >> 32)
    crossed = a_low * b_high + (middle & LOW_HALF)
    high = a_high * b_high + (middle >> 32) + (crossed >> 32)
    return high, (crossed << 32) | (lowest & LOW_HALF)


def carry_of(total: Value, addend: Value) -> Value:
    """1 where adding `addend` wrapped around to give `total`."""
    return (total < addend).to(uint64)


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and what rounding took from it."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(a: Value, b: Value | float) -> tuple[Value, Value]:
    """The rounded sum, and what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
