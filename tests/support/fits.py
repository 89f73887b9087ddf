"""How well a sample fits a law of SciPy's, tails included."""

import numpy as np
from scipy import stats


def fit(sample, law):
    """The p-value of a chi-square test. Its bins shrink toward both ends, to 20 values each."""
    tail = np.geomspace(20 / sample.size, 0.01, 8, endpoint=False)
    edges = np.r_[law.ppf(np.r_[tail, np.linspace(0.01, 0.99, 60)]), law.isf(tail[::-1])]
    if sample.dtype.kind == "f":
        # A value stands for all that round to it. Past the dtype's ends, it stands for more.
        limits = np.finfo(sample.dtype)
        edges = edges[(abs(edges) < limits.max / 2) & (abs(edges) > limits.tiny)].astype(
            sample.dtype
        )
        above = np.nextafter(edges, np.inf, dtype=sample.dtype)
        edges, cuts = edges.astype(float), edges / np.float64(2) + above / np.float64(2)
        keep = (
            np.ones(edges.size, bool)
            if limits.bits < 64
            else edges < law.support()[1] * (1 - 1e-13)
        )
        edges, cuts = edges[keep], (cuts if limits.bits < 64 else edges)[keep]
    else:
        edges = np.floor(edges).astype(sample.dtype)
        cuts = edges + 0.5 * (not hasattr(law.dist, "pmf"))
    edges, first = np.unique(edges, return_index=True)
    expected = np.diff(np.r_[0, law.cdf(cuts[first]), 1]) * sample.size
    counts = np.bincount(np.searchsorted(edges, sample), minlength=expected.size)
    assert not counts[expected == 0].any()
    squares = (counts - expected)[expected > 0] ** 2 / expected[expected > 0]
    return stats.chi2.sf(squares.sum(), squares.size - 1)
