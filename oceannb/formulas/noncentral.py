"""The noncentral chi-square and F distributions, in float64.

With at least one degree of freedom, one normal carries the noncentrality. With less, the element
*mixes*: a Poisson count adds to its gamma's shape. `any_mixed` says whether one may.
"""

from ..core.dtypes import float64
from .counts import poisson
from .distributions import box_muller
from .elementary import exp, log
from .formula import Sample
from .gamma import PARTS, boost_difference, boost_exponential, marsaglia_tsang
from .values import Value, maximum, sqrt, where


def _half_chisquare(
    sample: Sample, any_small: bool, any_mixed: bool, df: Value, nonc: Value
) -> tuple[Value, Value, Value, Value]:
    """Half a noncentral chi-square, its gamma before fading, that one's shape, and if it mixes."""
    # Past the Poisson's limit, a fraction of a degree is far below the result's last bit.
    mixes, shape = (df < 1) & (nonc < 1e18), maximum(df - 1, 0) * 0.5
    if any_mixed:
        count = poisson(sample.part(2 * PARTS + 1), True, True, where(mixes, nonc * 0.5, 0))
        shape = where(mixes, df * 0.5 + count.to(float64), shape)
    whole = marsaglia_tsang(sample, shape)
    faded = whole * exp(boost_exponential(sample, shape) / -abs(shape)) if any_small else whole
    moved = sample.part(2 * PARTS).paired(float64, box_muller) + sqrt(nonc)
    return faded + where(mixes, 0, moved * moved * 0.5), whole, shape, mixes


def chisquare(sample: Sample, any_small: bool, any_mixed: bool, df: Value, nonc: Value) -> Value:
    return _half_chisquare(sample, any_small, any_mixed, df, nonc)[0] * 2


def f(
    sample: Sample, any_small: bool, any_mixed: bool, dfnum: Value, dfden: Value, nonc: Value
) -> Value:
    x, whole, shape, mixes = _half_chisquare(sample, any_small, any_mixed, dfnum, nonc)
    a, b = dfnum * 0.5, dfden * 0.5
    y = marsaglia_tsang(sample.part(PARTS), b) / b
    if not any_small:
        return x / a / y
    # Either side may underflow, so they fade together.
    above = log(maximum(where(mixes, whole, x), 1e-300)) - log(a)
    logarithm = above - log(y) - boost_difference(sample, where(mixes, shape, 1), b)
    return where((dfnum < 1) | (b < 1), exp(logarithm), x / a / y)
