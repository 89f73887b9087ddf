"""Laws that SciPy lacks, or is too slow or too rough for. Each has what `fits.fit` asks of one."""

import math
import types

import mpmath
import numpy as np
from scipy import special


class ByCdf:
    """Its quantiles need only be near the true ones, so they are read from a grid."""

    def __init__(self, cdf, grid, support, is_discrete=False):
        self.cdf, self.support = cdf, lambda: support
        self.dist = types.SimpleNamespace(**{"pmf": None} if is_discrete else {})
        self._grid, self._below = grid, np.maximum.accumulate(cdf(grid))

    def ppf(self, q):
        return self._grid.take(np.searchsorted(self._below, q), mode="clip")

    def isf(self, q):
        return self.ppf(1 - q)


def _summed(grid, weights):
    below = np.cumsum(weights) / weights.sum()
    return lambda x: np.interp(x, grid, below, 0, 1)


def hypergeometric(good, bad, drawn):
    """From the ratios of neighbouring chances, out to 12 deviations."""
    mean = drawn * good / (good + bad)
    reach = 12 * math.sqrt(mean) + 30
    least, most = max(drawn - bad, 0), min(good, drawn)
    k = np.arange(max(least, int(mean - reach)), min(most, int(mean + reach)) + 1.0)
    steps = np.log(
        (good - k) * (drawn - k) / ((k + 1) * (bad - drawn + k + 1)), where=k < most, out=0 * k
    )
    logs = np.r_[0, np.cumsum(steps[:-1])]
    law = ByCdf(_summed(k, np.exp(logs - logs.max())), k, (least, most), True)
    law.counts, law.shares = k, np.exp(logs - logs.max())
    return law


def vonmises(mu, kappa):
    centre, reach = math.remainder(mu, math.tau), min(12 / math.sqrt(kappa or 1), 7)
    ends = (
        (centre - reach, centre + reach) if abs(centre) + reach < math.pi else (-math.pi, math.pi)
    )
    grid = np.linspace(*ends, 200_001)
    density = np.exp(-2 * kappa * np.sin((grid[1:] / 2 + grid[:-1] / 2 - centre) / 2) ** 2)
    return ByCdf(_summed(grid, np.r_[0, density]), grid, (-math.pi, math.pi))


def wald(mean, scale):
    def cdf(x):
        near, far = (np.sqrt(scale / x) * (x / mean + sign) for sign in (-1, 1))
        return special.ndtr(near) + np.exp(-near * near / 2) * special.erfcx(far / 2**0.5) / 2

    least = min(mean, scale)
    return ByCdf(cdf, np.geomspace(least / 100, least * 1e12, 10**6), (0, math.inf))


def _unbounded(below):
    """`below(k)` is the chance of at most k, in mpmath's arithmetic."""
    cdf = np.vectorize(mpmath.workdps(40)(lambda k: float(below(int(k)))))
    return ByCdf(cdf, np.unique(np.geomspace(1, 9e18, 130).round()), (1, 2**63 - 1), True)


def zipf(a):
    def up_to(k):
        return mpmath.zeta(a) - mpmath.zeta(a, k + 1)

    return _unbounded(lambda k: up_to(k) / up_to(2**63 - 1))


def logseries(p):
    def below(k):
        """Past 10,000 terms, the sum is an integral."""
        near, rate = np.arange(1, min(k, 10_000) + 1), -mpmath.log(p)
        far = mpmath.e1(rate * (near[-1] + 0.5)) - mpmath.e1(rate * (k + mpmath.mpf(0.5)))
        return ((p**near / near).sum() + far) / -math.log1p(-p)

    return _unbounded(below)
