"""Distributions of counts. They compute in float64, and return int64.

A Poisson or a binomial is sampled by inversion if its mean is under `REJECTION_FROM`, and otherwise
by transformed rejection. The options `any_small` and `any_large` say on which sides of that limit a
mean may lie, so that a kernel holds only the methods that it needs.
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

REJECTION_FROM = 48  # the mean from which rejection replaces inversion
LARGEST_RATE = 9.223372006484771e18  # a Poisson's: ten standard deviations short of 2**63
TINY_CHANCE = 2.0**-32  # below it, one float cannot resolve all of a geometric's digits
_UNROLLED_TERMS = 8
# With the published constants, the Poisson's hat is up to 0.33% too low, and its squeeze too high.
_HAT_MARGIN, _SQUEEZE_MARGIN = 1.005, 1.01


def inversion(sample: Sample, mean: Value, first: Value, ratio: Callable[[Value], Value]) -> Value:
    """Sample a count by sequential search: how many partial sums of P(k) are at most a uniform.

    `first` is P(0), and `ratio(k)` is P(k + 1) / P(k). The count is returned as float64.
    """
    u = unit(sample.draw(float64))
    # Rounding may leave the whole sum just short of u, so the search needs a limit. Under 1e-16 of
    # the mass lies past this one.
    most = floor(fma(sqrt(mean), 9, mean)) + 12

    def step(iteration: Value, count: Value, term: Value, total: Value) -> list[Value]:
        k = (iteration * _UNROLLED_TERMS).to(float64)
        for j in range(_UNROLLED_TERMS):
            count = where(total <= u, count + 1, count)
            term = term * ratio(k + j)
            total = total + term
        goes_on = (total <= u) & (k < most)
        return [goes_on ^ 1, count, term, total]

    count, _, _ = until(step, u.machine.constant(0, float64), first, first)
    return minimum(count, most)


def stirling_error(k: Value) -> Value:
    """Return the error of Stirling's formula, log k! - log(√(2πk)·(k / e)^k).

    The series is within 2e-14 from k = 10, and a lower count is not likely where it is used.
    """
    inverse = 1 / k
    series = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188
    return inverse * polynomial(inverse * inverse, series)


def deviance(distance: Value, mean: Value) -> Value:
    """Return Loader's term k·log(k / mean) - distance, for k = mean + distance.

    This form of it does not cancel, even at a huge mean.
    """
    relative = distance * (1 / mean)
    return fma(relative + 1, log1p_minus_x(relative), relative * relative) * mean


def transformed_rejection(
    sample: Sample,
    a: Value,
    b: Value,
    centre: Value,
    squeeze: Value,
    accepts: Callable[[Value, Value], Value],
    is_unused: Value,
) -> Value:
    """Sample a count by Hörmann's transformed rejection with a squeeze (1993).

    The result is the count's offset from ⌊mean⌋, as float64, which stays exact at a huge mean.
    `a` and `b` shape the hat, `centre` is the offset of its middle, and `squeeze` is the height
    below which a point needs no full test. That test is `accepts(offset, height)`, and it must
    apply the hat's scale to the height. A lane marked `is_unused` is never tried again.
    """

    def attempt(sample: Sample) -> Attempt:
        first, second = sample.draws(uint64, 2)
        u, v = unit(first) - 0.5, positive_unit(second)
        margin = 0.5 - abs(u)
        inverse = 1 / margin
        offset = floor(fma(fma(a + a, inverse, b), u, centre))
        height = v / fma(a * inverse, inverse, b)
        in_squeeze = (margin >= 0.07) & (v <= squeeze)
        return Attempt(offset, in_squeeze | is_unused, accepts(offset, height))

    return sample.retry(attempt)


def _large_poisson(sample: Sample, mean: Value, is_unused: Value) -> Value:
    """Sample a Poisson by Hörmann's PTRS."""
    whole = floor(mean)
    b = fma(sqrt(mean), 2.53, 0.931)
    fraction = mean - whole
    scale = (1.1239 + 1.1328 / (b - 3.4)) * _HAT_MARGIN

    def accepts(offset: Value, height: Value) -> Value:
        # This is height·scale <= P(k), squared, where P(k) = exp(-cost) / √(2πk).
        k = whole + offset
        cost = stirling_error(k) + deviance(offset - fraction, mean)
        is_possible = (k >= 1) & (offset < mean * 99)
        squared = height * height * k * (scale * scale * math.tau)
        return is_possible & (log(squared) <= cost * -2)

    a = fma(b, 0.02483, -0.059)
    squeeze = (0.9277 - 3.6224 / (b - 2)) / _SQUEEZE_MARGIN
    offset = transformed_rejection(sample, a, b, fraction + 0.43, squeeze, accepts, is_unused)
    return whole.to(int64) + clamp(offset, -whole, 3e10).to(int64)


def by_mean(
    any_small: bool,
    any_large: bool,
    is_small: Value,
    small: Callable[[], Value],
    large: Callable[[], Value],
) -> Value:
    """Return `small()` where `is_small`, and `large()` elsewhere. Record only what may be needed.

    If both are, each may also run in the other's lanes, and must be harmless there.
    """
    if any_small and any_large:
        return patch(is_small, small, large())
    return small() if any_small else large()


def poisson(sample: Sample, any_small: bool, any_large: bool, lam: Value) -> Value:
    def small() -> Value:
        mean = where(lam < REJECTION_FROM, lam, 0)
        return inversion(sample, mean, exp(-mean), lambda k: mean * (1 / (k + 1))).to(int64)

    def large() -> Value:
        is_large = lam >= REJECTION_FROM
        mean = where(is_large, minimum(lam, LARGEST_RATE), REJECTION_FROM)
        return _large_poisson(sample, mean, is_unused=is_large ^ 1)

    return by_mean(any_small, any_large, lam < REJECTION_FROM, small, large)


def _large_binomial(sample: Sample, n: Value, p: Value, is_unused: Value) -> Value:
    """Sample a binomial by Hörmann's BTRS."""
    mean, error = exact_product(n, p)
    whole = floor(mean)
    std = sqrt(mean * (1 - p))
    fraction = (mean - whole) + error
    b = fma(std, 2.53, 1.15)

    def cost_and_product(offset: Value) -> tuple[Value, Value]:
        """Return two terms such that P(whole + offset) is proportional to exp(-cost) / √product."""
        k = whole + offset
        distance = offset - fraction
        deviances = deviance(distance, mean) + deviance(-distance, n - mean)
        cost = stirling_error(k) + stirling_error(n - k) + deviances
        return cost, k * (n - k)

    mode_cost, mode_product = cost_and_product(floor(fraction + p))
    scale = (2.83 + 5.1 / b) * std

    def accepts(offset: Value, height: Value) -> Value:
        # This is height·scale <= P(k) / P(mode), squared.
        cost, product = cost_and_product(offset)
        is_possible = (product > 0) & (offset < mean * 99)
        squared = height * height * product * (scale * scale / mode_product)
        return is_possible & (log(squared) <= (mode_cost - cost) * 2)

    a = fma(p, 0.01, fma(b, 0.0248, -0.0873))
    centre = fraction + 0.5
    squeeze = 0.92 - 4.2 / b
    offset = transformed_rejection(sample, a, b, centre, squeeze, accepts, is_unused)
    return (whole + where(is_unused, 0, offset)).to(int64)


def binomial(sample: Sample, any_small: bool, any_large: bool, n: Value, p: Value) -> Value:
    """Sample a binomial by counting the rarer outcome, and taking that from n if p is above ½."""
    chance = clamp(minimum(p, 1 - p), 0, 0.5)
    is_small = n * chance < REJECTION_FROM

    def small() -> Value:
        trials = where(is_small, n, 0)
        odds = chance / (1 - chance)
        first = exp(trials * log1p(-chance))

        def ratio(k: Value) -> Value:
            return (trials - k) * (odds * (1 / (k + 1)))

        return minimum(inversion(sample, trials * chance, first, ratio), trials).to(int64)

    def large() -> Value:
        # The unused lanes get ordinary parameters, so that they never compute with subnormals.
        trials, safe_chance = where(is_small, 2**20, n), where(is_small, 0.5, chance)
        return _large_binomial(sample, trials, safe_chance, is_unused=is_small)

    count = by_mean(any_small, any_large, is_small, small, large)
    return where(p > 0.5, n.to(int64) - count, count)


def negative_binomial(sample: Sample, any_small: bool, n: Value, p: Value) -> Value:
    """Sample a Poisson whose rate is a gamma. `any_small` says whether n may be below 1."""
    rate = gamma.gamma(sample.part(1), any_small, n, (1 - p) / p)
    return poisson(sample, any_small=True, any_large=True, lam=rate)


def geometric(sample: Sample, any_tiny: bool, p: Value) -> Value:
    """Sample the trials up to the first success, by rounding an exponential up.

    `any_tiny` says whether p may be under `TINY_CHANCE`.
    """
    rate = -log1p(-p)
    wait = fine_exponential(sample.draw(float64))
    failures = where(p == 1, 0, floor(minimum(wait / rate, 2.0**62)))
    count = failures.to(int64) + 1
    if not any_tiny:
        return count
    # The distribution has no memory, so a count's quotient by 2**32 and its remainder are
    # independent. The remainder gets a draw of its own.
    quotient_rate = rate * 2.0**32
    u = unit(sample.part(1).draw(float64))
    quotient = clamp(floor(wait / quotient_rate), 0, 2.0**31)
    remainder = clamp(floor(log1p(u * expm1(-quotient_rate)) / -rate), 0, 2.0**32 - 1)
    exact = (quotient.to(uint64) << 32) + remainder.to(uint64) + 1
    return where(p < TINY_CHANCE, minimum(exact, 2**63 - 1).view(int64), count)
