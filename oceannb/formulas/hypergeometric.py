"""The hypergeometric distribution, by the two methods of `counts`.

By symmetry it is enough to count the `m` rarer items among `n` drawn from `total`, with both at
most half of it. The four *cells* are the rarer and the other items, drawn and left.
"""

import functools
import operator

from ..core.dtypes import int64
from .counts import SWITCH, by_mean, deviance, inversion, stirling_error, transformed_rejection
from .elementary import exp, log, log1p
from .formula import Sample
from .values import Value, floor, fma, maximum, minimum, sqrt, where

_SHIFT = 10  # `stirling_error` is exact from here
# The hat is the binomial's of the same spread and skew, with these margins.
_TALLER, _LOWER = 1.005, 1.01


def _chance_of_none(m: Value, n: Value, total: Value) -> Value:
    """A ratio of four factorials. It is found for `_SHIFT` more items, and then stepped back."""
    sizes = total - m, total - n, total - m - n, total
    a, b, c, whole = (size + _SHIFT for size in sizes)
    steps = [
        functools.reduce(operator.mul, [size + k for k in range(1, _SHIFT + 1)]) for size in sizes
    ]
    logarithm = n * log1p(-m / whole) + m * log1p(-n / whole) - (c + 0.5) * log1p(-m * n / (a * b))
    errors = stirling_error(a) + stirling_error(b) - stirling_error(c) - stirling_error(whole)
    return exp(logarithm + errors) * (steps[2] / steps[0]) * (steps[3] / steps[1])


def _by_inversion(sample: Sample, m: Value, n: Value, total: Value) -> Value:
    def ratio(k: Value) -> Value:
        return (m - k) * (n - k) / ((k + 1) * (total - m - n + (k + 1)))

    count = inversion(sample, m * n / total, _chance_of_none(m, n, total), ratio)
    return minimum(count, minimum(m, n))


def _by_rejection(sample: Sample, m: Value, n: Value, total: Value, is_unused: Value) -> Value:
    mean, p, q = m * n / total, m / total, n / total
    whole, spread = floor(mean), sqrt(mean * (1 - p) * (1 - q) * (total / (total - 1)))
    fraction, b = mean - whole, fma(spread, 2.53, 1.15)

    def cost_and_product(offset: Value) -> tuple[Value, Value]:
        """P(k) is proportional to exp(-cost) / √size. The size is 0 unless all cells are filled."""
        k, more = whole + offset, offset - fraction
        cells = k, m - k, n - k, total - m - n + k
        means = mean, m - mean, n - mean, total - m - n + mean
        terms = zip(cells, (more, -more, -more, more), means, strict=True)
        costs = [stirling_error(cell) + deviance(by, usual) for cell, by, usual in terms]
        size = where((k > 0) & (k < minimum(m, n)), functools.reduce(operator.mul, cells), 0)
        return functools.reduce(operator.add, costs), size

    mode_cost, mode_size = cost_and_product(floor((m + 1) * (n + 1) / (total + 2)) - whole)
    scale = (2.83 + 5.1 / b) * spread * _TALLER

    def accepts(offset: Value, height: Value) -> Value:
        cost, size = cost_and_product(offset)
        is_possible = (size > 0) & (offset < mean * 99)
        squared = height * height * size * (scale * scale / mode_size)
        return is_possible & (log(squared) <= (mode_cost - cost) * 2)

    a = fma(fma(p * q, -2, p + q), 0.01, fma(b, 0.0248, -0.0873))
    sure_height = (0.92 - 4.2 / b) / _LOWER
    return whole + transformed_rejection(
        sample, a, b, fraction + 0.5, sure_height, accepts, is_unused
    )


def hypergeometric(
    sample: Sample, any_small: bool, any_large: bool, good: Value, bad: Value, drawn: Value
) -> Value:
    m, n, total = minimum(good, bad), minimum(drawn, good + bad - drawn), maximum(good + bad, 1)
    is_small = m * n < total * SWITCH

    def small() -> Value:
        return _by_inversion(sample, where(is_small, m, 0), n, total)

    def large() -> Value:
        return _by_rejection(sample, m, n, total, is_small)

    rarer = by_mean(any_small, any_large, is_small, small, large)
    among_n = where(good > bad, n - rarer, rarer)
    return where(n < drawn, good - among_n, among_n).to(int64)
