"""Formulas, in float64, for samples that depend on a whole row: Dirichlets and weighted choices.

A row is summed in a *tree*. Each node of a level joins `RADIX` neighbours of the level below, in
order. So a sum has the same bits on every device, and a long row is still summed in parallel.
"""

import math
from typing import Any

from ..core.dtypes import DType, float64, int64
from ..core.rounding import float_format
from . import gamma
from .casts import number_in
from .closed_forms import fine_exponential
from .elementary import exp, log
from .formula import Fetch, Sample
from .values import Value, clamp, maximum, minimum, repeat, until, where

RADIX = 16
LEAST_SHAPE = 1e-300  # of a Dirichlet's gammas, whose logarithms must stay finite


def joined(sample: Sample, is_sum: bool, below: Fetch, width: Value, stride: Value) -> Value:
    """Compute one node of a tree: the sum or the maximum of its children.

    The position is the node's index in its level, and `below` is anchored at its first child. The
    level below has `width` nodes, `stride` bytes apart. A negative term makes a sum NaN.
    """
    remaining = width - sample.position * RADIX  # a level's last node may have fewer children

    def step(k: Value, total: Value) -> Value:
        x = number_in(below(where(k < remaining, k, 0) * stride), float64)
        updated = total + where(x >= 0, x, math.nan) if is_sum else maximum(x, total)
        return where(k < remaining, updated, total)

    start = width.machine.constant(0 if is_sum else -math.inf, float64)
    return repeat(minimum(width, RADIX), step, start)


def category(sample: Sample, u: Value, total: Value, *levels: Any) -> Value:
    """Return the index of the weight in which u·total falls, by descending the tree of sums.

    `levels` has three arguments for each level below the root: a `Fetch`, a width and a stride.
    """
    # Among subnormals, u·total would round to a few values. A power of two changes nothing else.
    scale = where(total < 2.0**-900, 2.0**500, u.machine.constant(1, float64))
    node = u.machine.constant(0, int64)
    point = u * (total * scale)
    for k in range(0, len(levels), 3):
        level, width, stride = levels[k : k + 3]
        node, point = _choose_child(node * RADIX, point, scale, level, width, stride)
    return node


def _choose_child(
    first: Value, point: Value, scale: Value, level: Fetch, width: Value, stride: Value
) -> tuple[Value, Value]:
    """Return the child in which `point` falls, and how far into that child's weight it lies.

    The children are the level's nodes from `first` on, laid end to end. The chosen one is the last
    that is positive and starts at or before the point, so no rounding can pick a weight of 0.
    """

    def step(k: Value, start: Value, chosen: Value, chosen_start: Value) -> list[Value]:
        exists = first + k < width
        weight = number_in(level(where(exists, first + k, first) * stride), float64) * scale
        is_reached = exists & (weight > 0) & (start <= point)
        chosen = where(is_reached, first + k, chosen)
        chosen_start = where(is_reached, start, chosen_start)
        done = k + 1 >= minimum(width, RADIX)
        return [done, start + weight, chosen, chosen_start]

    zero = point.machine.constant(0, float64)
    _, chosen, chosen_start = until(step, zero, first, zero)
    return chosen, point - chosen_start


def arrival(sample: Sample, weight: Value, total: Value, column: Value, mask: Value) -> Value:
    """Return an int64 sort key for a weighted choice without replacement. The least come first.

    The key is the bits of an exponential wait whose rate is the weight. The column replaces the low
    bits under `mask`, which breaks any tie.
    """
    rate = maximum(weight / total, math.ulp(0)) * 2.0**100  # so that every wait is finite
    wait = where(weight > 0, fine_exponential(sample.draw(float64)) / rate, math.inf)
    return (wait.view(int64) & (mask ^ -1)) | column


def log_gamma(sample: Sample, any_small: bool, shape: Value) -> Value:
    """Return the log of a standard gamma, or NaN unless the shape is from 0 to 1e300."""
    is_valid = (shape >= 0) & (shape <= 1e300)
    safe_shape = where(is_valid, maximum(shape, LEAST_SHAPE), 1)
    logarithm = log(gamma.marsaglia_tsang(sample, safe_shape))
    if any_small:
        logarithm = logarithm - gamma.boost_exponential(sample, safe_shape) / safe_shape
    return where(is_valid, logarithm, math.nan)


def over_greatest(sample: Sample, logarithm: Value, greatest: Value) -> Value:
    """Return a gamma divided by the greatest in its row, from their logarithms. NaN stays NaN."""
    return where(logarithm == logarithm, exp(logarithm - greatest), math.nan)


def share(sample: Sample, dtype: DType, part: Value, total: Value) -> Value:
    """Return part / total, kept strictly between 0 and 1 in `dtype`, as torch's gradients need."""
    fraction_bits, least_exponent, _ = float_format(dtype)
    inside = clamp(part / total, 2.0**least_exponent, 1 - 2.0 ** -(fraction_bits + 1))
    return where(total == total, inside, math.nan)
