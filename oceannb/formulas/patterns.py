"""Formulas for constants, ranges and structured matrices."""

from typing import Any

from ..core.dtypes import UNSIGNED, DType, float64, int64, uint64
from .casts import Element, storage
from .distributions import unit
from .elementary import carry_of, exact_product, exact_sum, multiply_add
from .formula import Sample
from .values import Value, clamp, fma, lookup, maximum, minimum, where


def real_position(sample: Sample) -> Value:
    # Positions are never negative here, and AVX2 converts unsigned integers faster.
    return sample.position.view(uint64).to(float64)


def constant(sample: Sample, dtype: DType, *words: Value) -> Element:
    """Return a constant, whose parts arrive already encoded, in the low bits of one word each."""
    part, _ = storage(dtype)
    return Element([word.to(UNSIGNED[part.itemsize]).view(part) for word in words], dtype)


def integer_range(sample: Sample, start: Value, step: Value) -> Value:
    return start + sample.position.view(start.dtype) * step


def real_range(sample: Sample, start: Value, step: Value) -> Value:
    return start + real_position(sample) * step


def _with_ends(sample: Sample, x: Value, last: Value, start: Value, stop: Value) -> Value:
    """Keep x between `start` and `stop`, and return exactly those at positions 0 and `last`."""
    inside = clamp(x, minimum(start, stop), maximum(start, stop))
    return where(sample.position == 0, start, where(sample.position == last, stop, inside))


def narrow_linspace(
    sample: Sample, pivot: Value, at_pivot: Value, step: Value, *ends: Value
) -> Value:
    """Compute `linspace` in float64, which is enough for a target of float32 or narrower.

    Steps are counted from `pivot`, the position whose value is nearest zero, so that nothing
    cancels. `ends` is the last position, the start and the stop.
    """
    return _with_ends(sample, fma(real_position(sample) - pivot, step, at_pivot), *ends)


def wide_linspace(
    sample: Sample,
    pivot: Value,
    at_pivot: Value,
    at_pivot_rest: Value,
    step: Value,
    step_rest: Value,
    unit: Value,
    *ends: Value,
) -> Value:
    """Compute `narrow_linspace` in double-double arithmetic, for when float64 is not enough.

    Each `_rest` is what rounding took from its namesake. The value at the pivot and the step are in
    multiples of `unit`, a power of two that keeps their rests from underflowing.
    """
    steps = sample.position - pivot
    count = steps.to(float64)
    count_rest = (steps - count.to(int64)).to(float64)
    product, product_error = exact_product(count, step)
    total, total_error = exact_sum(product, at_pivot)
    rest = fma(count, step_rest, fma(count_rest, step, at_pivot_rest + product_error))
    return _with_ends(sample, (total + (total_error + rest)) * unit, *ends)


def integer_linspace(sample: Sample, *limbs: Value) -> Value:
    """Compute ⌊start + position·step⌋ in fixed point, with several 64-bit limbs.

    The limbs of the start and the step alternate, lowest first. The last two are the whole parts.
    """
    *fractions, whole_start, whole_step = limbs
    position = sample.position.view(uint64)
    carry = limbs[0] & 0
    for start, step in zip(fractions[::2], fractions[1::2], strict=True):
        high, low = multiply_add(position, step, start)
        carry = high + carry_of(low + carry, low)
    return whole_start + position * whole_step + carry


def diagonal(sample: Sample, k: Value) -> Value:
    """Return true on diagonal k. The program's strides make the position column minus row."""
    return sample.position == k


def local_convolution(
    sample: Sample,
    precision: DType | None,
    scaled: Value,
    rows_per_filter: Value,
    field: Value,
    width: Value,
    out_width: Value,
    out_height: Value,
    columns: Value,
) -> Value:
    """Return one entry of the matrix that connects input pixels to a convolution's outputs.

    A row is the input pixel (y, x), and a column is the output (feature, out_y, out_x). The entry
    is 0 unless the pixel is in that output's square, whose side is `field`. The table `scaled` has
    the filters' weights, and `rows_per_filter` is 0 if all features share one filter. With a
    `precision`, each weight is multiplied by a uniform draw.
    """

    def divide(a: Value, b: Value) -> tuple[Value, Value]:
        quotient = a // b
        return quotient, a - quotient * b

    row, column = divide(sample.position, columns)
    y, x = divide(row, width)
    feature_row, out_x = divide(column, out_width)
    feature, out_y = divide(feature_row, out_height)
    dy, dx = y - out_y, x - out_x
    connected = (dy >= 0) & (dy < field) & (dx >= 0) & (dx < field)
    index = (feature * rows_per_filter + dy) * field + dx
    weight = lookup(scaled, where(connected, index, 0))
    if precision is not None:
        weight = weight.to(precision) * unit(sample.draw(precision))
    return where(connected, weight, 0)


def user_function(sample: Sample, function: Any, result: DType, *parameters: Value) -> Value:
    return sample.position.machine.call(function, [sample.position, *parameters], result)
