"""Formulas for constants, ranges and structured matrices."""

from collections.abc import Sequence
from typing import Any

from ..core.dtypes import DType, float64, uint64
from .distributions import unit
from .formula import Sample
from .values import Value, fma, lookup, where
from .wide import carry_of, multiply_add


def real_position(sample: Sample) -> Value:
    # Positions are never negative here, and AVX2 converts unsigned integers faster.
    return sample.position.view(uint64).to(float64)


def constant(sample: Sample, *parts: Value) -> Sequence[Value]:
    """The stored parts of one element, as they are."""
    return parts


def integer_range(sample: Sample, start: Value, step: Value) -> Value:
    return start + sample.position.view(start.dtype) * step


def real_range(sample: Sample, start: Value, step: Value) -> Value:
    return start + real_position(sample) * step


def real_linspace(sample: Sample, start: Value, stop: Value, step: Value, last: Value) -> Value:
    """Each half counts from its own end, so both ends are exact."""
    i = real_position(sample)
    first_half = i + i <= last
    return fma(where(first_half, i, i - last), step, where(first_half, start, stop))


def integer_linspace(sample: Sample, *limbs: Value) -> Value:
    """The top limb of start + position·step in fixed point. Limbs alternate, lowest first."""
    position = sample.position.view(uint64)
    carry = limbs[0] & 0
    for start, step in zip(limbs[:-2:2], limbs[1:-2:2], strict=True):
        high, low = multiply_add(position, step, start)
        carry = high + carry_of(low + carry, low)
    return limbs[-2] + position * limbs[-1] + carry


def diagonal(sample: Sample, k: Value) -> Value:
    """Positions here are column minus row."""
    return sample.position == k


def local_convolution(
    sample: Sample,
    precision: DType,
    scaled: Value,
    rows_per_filter: Value,
    field: Value,
    width: Value,
    out_width: Value,
    out_height: Value,
    columns: Value,
) -> Value:
    def divide(a: Value, b: Value) -> tuple[Value, Value]:
        quotient = a // b
        return quotient, a - quotient * b

    row, column = divide(sample.position, columns)
    y, x = divide(row, width)
    feature_row, out_x = divide(column, out_width)
    feature, out_y = divide(feature_row, out_height)
    dy, dx = y - out_y, x - out_x
    connected = (dy >= 0) & (dy < field) & (dx >= 0) & (dx < field)
    weight = lookup(scaled, where(connected, (feature * rows_per_filter + dy) * field + dx, 0))
    if sample.draws:
        weight = weight.to(precision) * unit(sample.draws[0])
    return where(connected, weight, 0)


def user_function(sample: Sample, function: Any, result: DType, *parameters: Value) -> Value:
    return sample.position.machine.call(function, [sample.position, *parameters], result)
