"""Distributions of counts. They compute in float64, and give int64.

`any_small` and `any_large` say on which sides of `SWITCH` a mean may lie.
"""

import math
from collections.abc import Callable

from ..core.dtypes import float64, int64, uint64
from . import gamma
from .closed_forms import fine_exponential
from .distributions import positive_unit, unit
from .elementary import exact_product, exp, expm1, log, log1p, log1p_minus_x
from .formula import Attempt, Sample
from .values import Value, clamp, floor, fma, minimum, patch, polynomial, sqrt, until, where

SWITCH = 48  # the mean from which rejection replaces inversion
LARGEST_RATE = 9.223372006484771e18  # ten standard deviations short of int64's end
TINY_CHANCE = 2.0**-32  # below it, one float cannot resolve all of a geometric's digits
_UNROLLED_TERMS = 8
# With the published constants, the Poisson's hat is up to 0.33% too low, and its squeeze too high.
_TALLER, _LOWER = 1.005, 1.01


def inversion(sample: Sample, mean: Value, first: Value, ratio: Callable[[Value], Value]) -> Value:
    """How many partial sums of the probabilities are at most u. `ratio(k)` is P(k + 1) / P(k)."""
    u = unit(sample.draw(float64))
    # Rounding may leave the whole sum just short of u. Under 1e-16 of the mass lies past this.
    most = floor(fma(sqrt(mean), 9, mean)) + 12

    def step(turn: Value, count: Value, term: Value, total: Value) -> list[Value]:
        k = (turn * _UNROLLED_TERMS).to(float64)
        for j in range(_UNROLLED_TERMS):
            count = where(total <= u, count + 1, count)
            term = term * ratio(k + j)
            total = total + term
        return [((total <= u) & (k < most)) ^ 1, count, term, total]

    return minimum(until(step, u.machine.constant(0, float64), first, first)[0], most)


def stirling_error(k: Value) -> Value:
    """log k! - log(√(2πk)·(k / e)^k). Within 2e-14 from k = 10, below which no count is likely."""
    inverse = 1 / k
    series = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188
    return inverse * polynomial(inverse * inverse, series)


def deviance(distance: Value, mean: Value) -> Value:
    """k·log(k / mean) - distance, for k = mean + distance, in a form that does not cancel."""
    share = distance * (1 / mean)
    return fma(share + 1, log1p_minus_x(share), share * share) * mean


def transformed_rejection(
    sample: Sample,
    a: Value,
    b: Value,
    centre: Value,
    sure_height: Value,
    accepts: Callable[[Value, Value], Value],
    is_unused: Value,
) -> Value:
    """Hörmann's transformed rejection (1993). It gives a whole offset, as float64.

    `accepts` takes that offset, and the height of a point under the hat, apart from its scale.
    An element whose result is not used is never tried again.
    """

    def attempt(sample: Sample) -> Attempt:
        first, second = sample.draws(uint64, 2)
        u, v = unit(first) - 0.5, positive_unit(second)
        margin = 0.5 - abs(u)
        inverse = 1 / margin
        offset = floor(fma(fma(a + a, inverse, b), u, centre))
        height = v / fma(a * inverse, inverse, b)
        is_sure = (margin >= 0.07) & (v <= sure_height)
        return Attempt(offset, is_sure | is_unused, accepts(offset, height))

    return sample.retry(attempt)


def _large_poisson(sample: Sample, mean: Value, is_unused: Value) -> Value:
    whole, b = floor(mean), fma(sqrt(mean), 2.53, 0.931)
    fraction, scale = mean - whole, (1.1239 + 1.1328 / (b - 3.4)) * _TALLER

    def accepts(offset: Value, height: Value) -> Value:
        k = whole + offset
        cost = stirling_error(k) + deviance(offset - fraction, mean)
        is_possible = (k >= 1) & (offset < mean * 99)
        return is_possible & (log(height * height * k * (scale * scale * math.tau)) <= cost * -2)

    a, sure_height = fma(b, 0.02483, -0.059), (0.9277 - 3.6224 / (b - 2)) / _LOWER
    offset = transformed_rejection(sample, a, b, fraction + 0.43, sure_height, accepts, is_unused)
    return whole.to(int64) + clamp(offset, -whole, 3e10).to(int64)


def by_mean(
    any_small: bool,
    any_large: bool,
    is_small: Value,
    small: Callable[[], Value],
    large: Callable[[], Value],
) -> Value:
    if any_small and any_large:
        return patch(is_small, small, large())
    return small() if any_small else large()


def poisson(sample: Sample, any_small: bool, any_large: bool, lam: Value) -> Value:
    def small() -> Value:
        mean = where(lam < SWITCH, lam, 0)
        return inversion(sample, mean, exp(-mean), lambda k: mean * (1 / (k + 1))).to(int64)

    def large() -> Value:
        is_large = lam >= SWITCH
        mean = where(is_large, minimum(lam, LARGEST_RATE), SWITCH)
        return _large_poisson(sample, mean, is_large ^ 1)

    return by_mean(any_small, any_large, lam < SWITCH, small, large)


def _large_binomial(sample: Sample, n: Value, p: Value, is_unused: Value) -> Value:
    mean, error = exact_product(n, p)
    whole, spread = floor(mean), sqrt(mean * (1 - p))
    fraction, b = (mean - whole) + error, fma(spread, 2.53, 1.15)

    def cost_and_product(offset: Value) -> tuple[Value, Value]:
        """P(k) is proportional to exp(-cost) / √size."""
        k, distance = whole + offset, offset - fraction
        deviances = deviance(distance, mean) + deviance(-distance, n - mean)
        return stirling_error(k) + stirling_error(n - k) + deviances, k * (n - k)

    mode_cost, mode_size = cost_and_product(floor(fraction + p))
    scale = (2.83 + 5.1 / b) * spread

    def accepts(offset: Value, height: Value) -> Value:
        cost, size = cost_and_product(offset)
        is_possible = (size > 0) & (offset < mean * 99)
        squared = height * height * size * (scale * scale / mode_size)
        return is_possible & (log(squared) <= (mode_cost - cost) * 2)

    a = fma(p, 0.01, fma(b, 0.0248, -0.0873))
    offset = transformed_rejection(sample, a, b, fraction + 0.5, 0.92 - 4.2 / b, accepts, is_unused)
    return (whole + where(is_unused, 0, offset)).to(int64)


def binomial(sample: Sample, any_small: bool, any_large: bool, n: Value, p: Value) -> Value:
    """Counts the rarer outcome."""
    chance = clamp(minimum(p, 1 - p), 0, 0.5)
    is_small = n * chance < SWITCH

    def small() -> Value:
        trials, odds = where(is_small, n, 0), chance / (1 - chance)
        first = exp(trials * log1p(-chance))

        def ratio(k: Value) -> Value:
            return (trials - k) * (odds * (1 / (k + 1)))

        return minimum(inversion(sample, trials * chance, first, ratio), trials).to(int64)

    def large() -> Value:
        usual = where(is_small, 2**20, n), where(is_small, 0.5, chance)  # never subnormal
        return _large_binomial(sample, *usual, is_small)

    count = by_mean(any_small, any_large, is_small, small, large)
    return where(p > 0.5, n.to(int64) - count, count)


def negative_binomial(sample: Sample, any_small: bool, n: Value, p: Value) -> Value:
    rate = gamma.gamma(sample.part(1), any_small, n, (1 - p) / p)
    return poisson(sample, True, True, rate)


def geometric(sample: Sample, any_tiny: bool, p: Value) -> Value:
    rate, waited = -log1p(-p), fine_exponential(sample.draw(float64))
    count = where(p == 1, 0, floor(minimum(waited / rate, 2.0**62))).to(int64) + 1
    if not any_tiny:
        return count
    # The wait has no memory, so its whole multiples of 2**32 and its rest are independent.
    lap_rate, u = rate * 2.0**32, unit(sample.part(1).draw(float64))
    laps = clamp(floor(waited / lap_rate), 0, 2.0**31)
    rest = clamp(floor(log1p(u * expm1(-lap_rate)) / -rate), 0, 2.0**32 - 1)
    exact = (laps.to(uint64) << 32) + rest.to(uint64) + 1
    return where(p < TINY_CHANCE, minimum(exact, 2**63 - 1).view(int64), count)
