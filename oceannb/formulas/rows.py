"""Draws that depend on a whole row of parameters, in float64.

A row is summed in a *tree*. Each node of a level joins `RADIX` neighbours of the level below, in
order. So a sum has the same bits on every device, and a long row still gives parallel work.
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
    """The node at the sample's position: a sum, which a negative term makes NaN, or a maximum."""
    count = width - sample.position * RADIX

    def step(k: Value, total: Value) -> Value:
        x = number_in(below(where(k < count, k, 0) * stride), float64)
        following = total + where(x >= 0, x, math.nan) if is_sum else maximum(x, total)
        return where(k < count, following, total)

    start = width.machine.constant(0 if is_sum else -math.inf, float64)
    return repeat(minimum(width, RADIX), step, start)


def category(sample: Sample, u: Value, total: Value, *levels: Any) -> Value:
    """Where u·total falls. Each level, from the top, gives a `Fetch`, a width and a stride."""
    # Among subnormals, u·total would round to a few values. A power of two changes nothing else.
    scale = where(total < 2.0**-900, 2.0**500, u.machine.constant(1, float64))
    node, rest = u.machine.constant(0, int64), u * (total * scale)
    for k in range(0, len(levels), 3):
        node, rest = _choose_child(node * RADIX, rest, scale, *levels[k : k + 3])
    return node


def _choose_child(
    first: Value, rest: Value, scale: Value, level: Fetch, width: Value, stride: Value
) -> list[Value]:
    """The last that has a weight and starts by `rest`. So no rounding can pick a weight of 0."""

    def step(k: Value, start: Value, chosen: Value, before: Value) -> list[Value]:
        exists = first + k < width
        x = number_in(level(where(exists, first + k, first) * stride), float64) * scale
        is_reached = exists & (x > 0) & (start <= rest)
        found = where(is_reached, first + k, chosen), where(is_reached, start, before)
        return [k + 1 >= minimum(width, RADIX), start + x, *found]

    zero = rest.machine.constant(0, float64)
    _, chosen, before = until(step, zero, first, zero)
    return [chosen, rest - before]


def arrival(sample: Sample, weight: Value, total: Value, column: Value, mask: Value) -> Value:
    """An exponential wait at the weight's rate, as an integer. Its column breaks any tie."""
    rate = maximum(weight / total, math.ulp(0)) * 2.0**100  # so that every wait is finite
    wait = where(weight > 0, fine_exponential(sample.draw(float64)) / rate, math.inf)
    return (wait.view(int64) & (mask ^ -1)) | column


def log_gamma(sample: Sample, any_small: bool, shape: Value) -> Value:
    """NaN unless the shape is from 0 to 1e300."""
    is_valid = (shape >= 0) & (shape <= 1e300)
    usable = where(is_valid, maximum(shape, LEAST_SHAPE), 1)
    logarithm = log(gamma.marsaglia_tsang(sample, usable))
    faded = logarithm - gamma.boost_exponential(sample, usable) / usable if any_small else logarithm
    return where(is_valid, faded, math.nan)


def over_greatest(sample: Sample, logarithm: Value, greatest: Value) -> Value:
    return where(logarithm == logarithm, exp(logarithm - greatest), math.nan)


def share(sample: Sample, dtype: DType, part: Value, total: Value) -> Value:
    """Kept off 0 and 1, as in torch, whose gradients need that."""
    fraction_bits, least_exponent, _ = float_format(dtype)
    inside = clamp(part / total, 2.0**least_exponent, 1 - 2.0 ** -(fraction_bits + 1))
    return where(total == total, inside, math.nan)
