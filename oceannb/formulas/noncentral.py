"""The noncentral chi-square and F distributions, in float64.

With at least one degree of freedom, a noncentral chi-square is a central one with a degree fewer,
plus the square of a shifted normal. With less, it is a Poisson *mixture*: a Poisson count adds to
the shape of its gamma. `any_mixed` says whether any element may need that.
"""

from typing import NamedTuple

from ..core.dtypes import float64
from .counts import poisson
from .distributions import box_muller
from .elementary import exp, log
from .formula import Sample
from .gamma import PARTS, boost_difference, boost_exponential, marsaglia_tsang
from .values import Value, maximum, sqrt, where


class _HalfChisquare(NamedTuple):
    """Half a noncentral chi-square, with the intermediate values that `f` needs."""

    value: Value
    gamma: Value  # before the factor of any boost
    shape: Value  # of that gamma
    is_mixture: Value


def _half_chisquare(
    sample: Sample, any_small: bool, any_mixed: bool, df: Value, nonc: Value
) -> _HalfChisquare:
    # Past the Poisson's limit, a fraction of a degree is far below the result's last bit.
    is_mixture = (df < 1) & (nonc < 1e18)
    shape = maximum(df - 1, 0) * 0.5
    # The first 2·PARTS parts are left for the two gammas of `f`.
    if any_mixed:
        poisson_sample = sample.part(2 * PARTS + 1)
        rate = where(is_mixture, nonc * 0.5, 0)
        count = poisson(poisson_sample, any_small=True, any_large=True, lam=rate)
        shape = where(is_mixture, df * 0.5 + count.to(float64), shape)
    gamma = marsaglia_tsang(sample, shape)
    central = gamma * exp(boost_exponential(sample, shape) / -abs(shape)) if any_small else gamma
    normal = sample.part(2 * PARTS).paired(float64, box_muller) + sqrt(nonc)
    value = central + where(is_mixture, 0, normal * normal * 0.5)
    return _HalfChisquare(value, gamma, shape, is_mixture)


def chisquare(sample: Sample, any_small: bool, any_mixed: bool, df: Value, nonc: Value) -> Value:
    return _half_chisquare(sample, any_small, any_mixed, df, nonc).value * 2


def f(
    sample: Sample, any_small: bool, any_mixed: bool, dfnum: Value, dfden: Value, nonc: Value
) -> Value:
    x, gamma, shape, is_mixture = _half_chisquare(sample, any_small, any_mixed, dfnum, nonc)
    a, b = dfnum * 0.5, dfden * 0.5
    y = marsaglia_tsang(sample.part(PARTS), b) / b
    if not any_small:
        return x / a / y
    # Either side's boost may underflow, so the two are combined as logarithms.
    log_numerator = log(maximum(where(is_mixture, gamma, x), 1e-300)) - log(a)
    logarithm = log_numerator - log(y) - boost_difference(sample, where(is_mixture, shape, 1), b)
    return where((dfnum < 1) | (b < 1), exp(logarithm), x / a / y)
