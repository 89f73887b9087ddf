"""The hypergeometric distribution, by inversion or transformed rejection, as in `counts`.

By symmetry it is enough to count the `m` rarer items among `n` drawn from `total`, with both at
most half of it. The four *cells* are those of the 2 × 2 table: the rarer items and the others,
each either drawn or left.
"""

import functools
import operator

from ..core.dtypes import int64
from .counts import (
    REJECTION_FROM,
    by_mean,
    deviance,
    inversion,
    stirling_error,
    transformed_rejection,
)
from .elementary import exp, log, log1p
from .formula import Sample
from .values import Value, floor, fma, maximum, minimum, sqrt, where

_SHIFT = 10  # `stirling_error` is accurate from here on
# The hat is that of a binomial with the same variance and skew. These are its safety margins.
_HAT_MARGIN, _SQUEEZE_MARGIN = 1.005, 1.01


def _chance_of_none(m: Value, n: Value, total: Value) -> Value:
    """Return P(0), which is (total - m)!·(total - n)! / ((total - m - n)!·total!).

    Stirling's series is applied to each number plus `_SHIFT`, and the extra factors divided out.
    """
    sizes = total - m, total - n, total - m - n, total
    a, b, c, d = (size + _SHIFT for size in sizes)
    extra_a, extra_b, extra_c, extra_d = (
        functools.reduce(operator.mul, [size + k for k in range(1, _SHIFT + 1)]) for size in sizes
    )
    logarithm = n * log1p(-m / d) + m * log1p(-n / d) - (c + 0.5) * log1p(-m * n / (a * b))
    errors = stirling_error(a) + stirling_error(b) - stirling_error(c) - stirling_error(d)
    return exp(logarithm + errors) * (extra_c / extra_a) * (extra_d / extra_b)


def _by_inversion(sample: Sample, m: Value, n: Value, total: Value) -> Value:
    def ratio(k: Value) -> Value:
        return (m - k) * (n - k) / ((k + 1) * (total - m - n + (k + 1)))

    count = inversion(sample, m * n / total, _chance_of_none(m, n, total), ratio)
    return minimum(count, minimum(m, n))


def _by_rejection(sample: Sample, m: Value, n: Value, total: Value, is_unused: Value) -> Value:
    mean = m * n / total
    p, q = m / total, n / total
    whole = floor(mean)
    std = sqrt(mean * (1 - p) * (1 - q) * (total / (total - 1)))
    fraction = mean - whole
    b = fma(std, 2.53, 1.15)

    def cost_and_product(offset: Value) -> tuple[Value, Value]:
        """Return two terms such that P(whole + offset) is proportional to exp(-cost) / √product.

        The product is that of the four cells, or 0 unless all of them are positive.
        """
        k = whole + offset
        excess = offset - fraction
        cells = k, m - k, n - k, total - m - n + k
        cell_means = mean, m - mean, n - mean, total - m - n + mean
        distances = excess, -excess, -excess, excess
        costs = [
            stirling_error(cell) + deviance(distance, cell_mean)
            for cell, distance, cell_mean in zip(cells, distances, cell_means, strict=True)
        ]
        all_positive = (k > 0) & (k < minimum(m, n))
        product = where(all_positive, functools.reduce(operator.mul, cells), 0)
        return functools.reduce(operator.add, costs), product

    mode = floor((m + 1) * (n + 1) / (total + 2))
    mode_cost, mode_product = cost_and_product(mode - whole)
    scale = (2.83 + 5.1 / b) * std * _HAT_MARGIN

    def accepts(offset: Value, height: Value) -> Value:
        # This is height·scale <= P(k) / P(mode), squared.
        cost, product = cost_and_product(offset)
        is_possible = (product > 0) & (offset < mean * 99)
        squared = height * height * product * (scale * scale / mode_product)
        return is_possible & (log(squared) <= (mode_cost - cost) * 2)

    a = fma(fma(p * q, -2, p + q), 0.01, fma(b, 0.0248, -0.0873))
    squeeze = (0.92 - 4.2 / b) / _SQUEEZE_MARGIN
    return whole + transformed_rejection(sample, a, b, fraction + 0.5, squeeze, accepts, is_unused)


def hypergeometric(
    sample: Sample, any_small: bool, any_large: bool, good: Value, bad: Value, drawn: Value
) -> Value:
    """Sample how many good items are among those drawn without replacement."""
    m = minimum(good, bad)
    n = minimum(drawn, good + bad - drawn)
    total = maximum(good + bad, 1)
    is_small = m * n < total * REJECTION_FROM

    def small() -> Value:
        return _by_inversion(sample, where(is_small, m, 0), n, total)

    def large() -> Value:
        return _by_rejection(sample, m, n, total, is_unused=is_small)

    rarer = by_mean(any_small, any_large, is_small, small, large)
    # Undo the two symmetries: the rarer items may be the bad ones, and n may count those left.
    good_among_n = where(good > bad, n - rarer, rarer)
    return where(n < drawn, good - good_among_n, good_among_n).to(int64)
