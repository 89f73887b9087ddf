"""The declared distributions, against SciPy's exact ones."""

import inspect
import itertools
import math
import types
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import oceannb as onb
from oceannb.distributions.parameters import REQUIRED
from oceannb.distributions.table import DISTRIBUTIONS, Gives
from oceannb.engine import calls
from oceannb.formulas import counts, gamma, hypergeometric
from oceannb.formulas.formula import Formula, Program

from .support import laws
from .support.arrays import assert_same_bits
from .support.fits import fit
from .support.sweeps import sweep

F = onb.Filler
COUNT = 2_000_000


def poisson(lam):
    """SciPy's CDFs are unreliable for huge means, where the normal is within 1e-6."""
    return stats.poisson(lam) if lam < 1e12 else stats.norm(lam, math.sqrt(lam))


def binomial(n, p):
    if n * p * (1 - p) > 1e12:
        return stats.norm(n * p, math.sqrt(n * p * (1 - p)))
    return stats.poisson(n * p) if p < 1e-12 else stats.binom(n, p)


def geometric(p):
    return stats.geom(p) if p > 1e-12 else stats.expon(0.5, 1 / p)


# Each law, and parameters on both sides of each switch of algorithm and at the limits.
LAWS = {
    "gamma": (
        lambda a, scale: stats.gamma(a, scale=scale),
        [(2.5, 3), (1, 1), (0.999, 1), (0.02, 1e30), (1e6, 1)],
    ),
    "chisquare": (stats.chi2, [(0.5,), (2,), (90,)]),
    "beta": (stats.beta, [(2, 5), (0.2, 0.5), (0.999, 1), (0.05, 30), (1e5, 2e5)]),
    "f": (stats.f, [(5, 9), (1.99, 2), (3, 0.2), (1e6, 1e6)]),
    "student_t": (stats.t, [(2,), (1.99,), (0.2,), (1e15,)]),
    "laplace": (stats.laplace, [(1, 2)]),
    "logistic": (stats.logistic, [(1, 2)]),
    "gumbel": (stats.gumbel_r, [(1, 2)]),
    "cauchy": (stats.cauchy, [(1, 2)]),
    "weibull": (stats.weibull_min, [(2,), (0.1,)]),
    "pareto": (stats.lomax, [(2,), (0.05,), (1e9,)]),
    "power": (stats.powerlaw, [(2,), (0.05,)]),
    "rayleigh": (lambda scale: stats.rayleigh(scale=scale), [(3,)]),
    "triangular": (
        lambda a, c, b: stats.triang((c - a) / (b - a), a, b - a),
        [(-1, 0.5, 3), (0, 0, 1), (-3e38, 3e38, 3e38)],
    ),
    "poisson": (poisson, [(10,), (1e-3,), (47.9,), (48,), (1000.3,), (1e15,), (9.2e18,)]),
    "binomial": (
        binomial,
        [
            (100, 0.3),
            (1, 0.5),
            (95, 0.5),
            (96, 0.5),
            (1000, 0.9),
            (10**7, 4.9e-6),
            (10**15, 0.5),
            (10**15, 3e-15),
            (2**53, 1e-13),
            (2**53, 0.3),
        ],
    ),
    "geometric": (geometric, [(0.3,), (0.999,), (2**-32,), (2**-32.1,), (1e-17,)]),
    "negative_binomial": (stats.nbinom, [(5, 0.3), (0.3, 0.5), (50, 0.5), (2, 1e-4)]),
    "noncentral_chisquare": (
        stats.ncx2,
        [(3, 2), (0.999, 2), (1, 2), (0.05, 0.5), (0.5, 300), (2.5, 1e-9), (1e4, 1e5)],
    ),
    "noncentral_f": (stats.ncf, [(5, 9, 2), (0.5, 0.4, 1), (1, 2, 30), (2.9, 1.9, 0.1)]),
    "vonmises": (
        laws.vonmises,
        [(2, 4), (0, 0), (-3, 1e-9), (0.5, 0.3), (100, 30), (0, 1e7), (0, 1e40), (1e18, 2)],
    ),
    "wald": (
        laws.wald,
        [(2, 3), (1, 1e-3), (1, 1e5), (1e30, 1), (1e200, 1e-20)],
    ),
    "zipf": (laws.zipf, [(2,), (1.3,), (1.01,), (1 + 1e-13,), (4,), (12,)]),
    "logseries": (laws.logseries, [(0.6,), (1e-3,), (0.9999,), (1 - 1e-15,)]),
    "hypergeometric": (
        laws.hypergeometric,
        [
            (30, 20, 35),
            (1, 1, 1),
            (3, 9, 5),
            (95, 95, 95),
            (96, 96, 96),
            (500, 9000, 8000),
            (10**8, 4000, 10**6),
            (10**8, 5000, 10**6),
            (10**9 - 1, 10**9 - 1, 10**9),
        ],
    ),
}
COUNTS = {kind for kind, row in DISTRIBUTIONS.items() if row.gives is Gives.COUNTS}
CASES = [
    (kind, parameters, dtype)
    for kind, (_, listed) in LAWS.items()
    for parameters in listed
    for dtype in (["int64"] if kind in COUNTS else ["float32", "float64"])
]
QUICK = [case for case in CASES if case[1] == LAWS[case[0]][1][0] and case[2] != "float64"]


def sample(kind, parameters, dtype, count=COUNT):
    return getattr(F, kind)(*parameters, seed=1).new(count, dtype).numpy()


def test_every_declared_distribution_has_a_law():
    in_test_distributions = "uniform normal log_normal truncated_normal bernoulli exponential"
    assert {*LAWS, *in_test_distributions.split()} == set(DISTRIBUTIONS)


@pytest.mark.parametrize("row", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_a_constructor_has_its_rows_parameters(row):
    listed = inspect.signature(getattr(F, row.kind)).parameters.values()
    given = [(p.name, p.default) for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD]
    empty = inspect.Parameter.empty
    assert given == [
        (p.name, empty if p.default is REQUIRED else p.default) for p in row.parameters
    ]


@pytest.mark.parametrize("case", sweep(CASES, *QUICK[::2]), ids=str)
def test_fit_support_and_independence(case):
    values, law = sample(*case), LAWS[case[0]][0](*case[1])
    assert fit(values, law) > 1e-4
    low, high = np.array(law.support()).astype(values.dtype if values.dtype.kind == "f" else float)
    assert np.isfinite(values).all() and low <= values.min() and values.max() <= high
    above = values > np.median(values)
    for lag in (1, 2, 4, 32, 4096):
        assert abs(np.corrcoef(above[lag:], above[:-lag])[0, 1]) < 4.5 / math.sqrt(COUNT)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "module, right, wrong, call, law",
    [
        (counts, "0.9277 -", "0.99 -", ("poisson", (False, True), 100.0), stats.poisson(100)),
        (counts, "1.1239 +", "1.05 +", ("poisson", (False, True), 100.0), stats.poisson(100)),
        (
            counts,
            "2.83 +",
            "2.6 +",
            ("binomial", (False, True), 400.0, 0.3),
            stats.binom(400, 0.3),
        ),
        (gamma, "shape) - 1 / 3", "shape) - 0.33", ("gamma", (False,), 1.0, 1.0), stats.gamma(1)),
        (gamma, "(12 * 2.0", "(24 * 2.0", ("gamma", (False,), 1.0, 1.0), stats.gamma(1)),
    ],
)
def test_the_fit_catches_a_slightly_wrong_constant(module, right, wrong, call, law):
    edited, source = types.ModuleType(module.__name__), Path(module.__file__).read_text()
    edited.__package__ = module.__package__
    exec(source.replace(right, wrong), vars(edited))
    name, options, *arguments = call
    for functions, fits in ((module, True), (edited, False)):
        values = onb.empty(10 * COUNT, dtype="float64" if name == "gamma" else "int64")
        program = Program(Formula(getattr(functions, name), options), tuple(arguments))
        calls.run(program, values._view, None, (1, 0))
        assert (fit(values.numpy(), law) > 1e-4) == fits


@pytest.mark.parametrize("kind", sweep(LAWS, "gamma", "poisson"))
def test_an_array_of_parameters_gives_each_elements_own_bits(kind):
    listed, dtype = LAWS[kind][1], "int64" if kind in COUNTS else "float64"
    mixed = sample(kind, np.array(listed, float).T, dtype, (3000, len(listed)))
    for k, parameters in enumerate(listed):
        assert_same_bits(mixed[:, k], sample(kind, parameters, dtype, mixed.shape)[:, k])


@pytest.mark.parametrize("share", [0.02, 0.25, 0.9])
def test_small_rates_keep_their_bits_however_few_they_are(share):
    is_small = np.random.default_rng(1).random(20_000) < share
    small, large = (sample("poisson", [rate], "int64", is_small.size) for rate in (7, 900))
    mixed = sample("poisson", [np.where(is_small, 7, 900)], "int64", is_small.size)
    assert_same_bits(mixed, np.where(is_small, small, large))


EXTREMES = [0, 5e-324, 1e-300, 1e-30, 0.5, 1, 2**53, 1e30, 1e300, 1.7e308]


@pytest.mark.parametrize("kind", sweep(LAWS, "laplace"))
def test_any_accepted_parameters_give_numbers_in_the_support(kind):
    distribution, accepted = DISTRIBUTIONS[kind], 0
    for dtype in ["int64"] if kind in COUNTS else ["float32", "float64"]:
        for parameters in itertools.product(EXTREMES, repeat=len(distribution.parameters)):
            try:
                values = sample(kind, parameters, dtype, 200)
            except ValueError:
                continue
            accepted += 1
            assert np.isfinite(values).all(), parameters
            assert (
                distribution.parameters[0].name in ("loc", "mu")
                or kind == "student_t"
                or values.min() >= 0
            )
    assert accepted >= 3


def test_what_the_peers_get_wrong():
    beta = sample("beta", (5e-4, 5e-4), "float64")
    assert ((beta > 0.4) & (beta < 0.6)).mean() == pytest.approx(2e-4, rel=0.2)
    for case, variance in [(("poisson", [1e15]), 1e15), (("binomial", (10**15, 0.5)), 2.5e14)]:
        values = sample(*case, "int64")
        assert (values - values[0]).var() == pytest.approx(variance, rel=0.005)
        assert (values % 2).mean() == pytest.approx(0.5, abs=0.002)
    assert sample("binomial", (10**15, 3e-15), "int64").mean() == pytest.approx(3, abs=0.006)
    assert sample("geometric", [1e-21], "int64").min() >= 1
    assert (sample("geometric", [1e-17], "int64") % 2).mean() == pytest.approx(0.5, abs=0.002)


@pytest.mark.exhaustive
def test_the_poissons_hat_covers_it_and_its_squeeze_lies_under_it():
    u = np.linspace(-0.499, 0.499, 50_001)
    margin = 0.5 - abs(u)
    for lam in np.r_[np.arange(48, 70, 0.07), np.geomspace(70, 1e9, 200)]:
        b = 0.931 + 2.53 * math.sqrt(lam)
        a, scale = -0.059 + 0.02483 * b, (1.1239 + 1.1328 / (b - 3.4)) * counts._HAT_MARGIN
        chances = stats.poisson.pmf(np.floor((2 * a / margin + b) * u + lam + 0.43), lam)
        accepted = chances * (a / margin**2 + b) / scale
        assert accepted.max() < 1
        assert accepted[margin >= 0.07].min() > (0.9277 - 3.6224 / (b - 2)) / counts._SQUEEZE_MARGIN


@pytest.mark.exhaustive
def test_the_hypergeometrics_hat_covers_it_and_its_squeeze_lies_under_it():
    u, random = np.linspace(-0.499, 0.499, 20_001), np.random.default_rng(1)
    margin, checked = 0.5 - abs(u), 0
    while checked < 4000:
        p, q = np.minimum(np.exp(random.uniform(-7, 0.5, 2) * random.random(2)), 0.5)
        total = round(48 * 1000 ** (random.random() ** 4) / (p * q))
        m, n = int(p * total), int(q * total)
        mean, p, q = m * n / total, m / total, n / total
        if mean < counts.REJECTION_FROM:
            continue
        spread = math.sqrt(mean * (1 - p) * (1 - q) * total / (total - 1))
        b, law, checked = 1.15 + 2.53 * spread, laws.hypergeometric(m, total - m, n), checked + 1
        a = -0.0873 + 0.0248 * b + 0.01 * (p + q - 2 * p * q)
        k = np.floor((2 * a / margin + b) * u + mean + 0.5)
        scale = (2.83 + 5.1 / b) * spread * hypergeometric._HAT_MARGIN
        accepted = np.interp(k, law.counts, law.shares, 0, 0) * (a / margin**2 + b) / scale
        assert accepted.max() < 1
        assert accepted[margin >= 0.07].min() > (0.92 - 4.2 / b) / hypergeometric._SQUEEZE_MARGIN


def test_huge_counts_have_random_low_bits():
    for kind, parameter in [("zipf", 1.001), ("logseries", 1 - 2**-53)]:
        values = sample(kind, [parameter], "int64")
        assert (values[values > 2**50] % 2).mean() == pytest.approx(0.5, abs=0.01)


def test_a_huge_shape_keeps_its_spread():
    values = sample("gamma", (1e20, 1), "float64")
    assert fit((values - 1e20) / 1e10, stats.norm()) > 1e-4


def test_values_saturate_in_a_small_dtype():
    assert F.poisson(1000).new(3).dtype == onb.int64
    assert F.poisson(1000).new(3, "uint8").tolist() == [255] * 3
    assert abs(sample("cauchy", (0, 1), "float8_e4m3fn").astype("f4")).max() == 448
    assert_same_bits(
        sample("poisson", [9], "f4", 99), sample("poisson", [9], "i8", 99).astype("f4")
    )


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_normal(dtype):
    values = F.normal(3, 2, seed=1).new(COUNT, dtype).numpy()
    assert fit(values.real, stats.norm(3, 2**0.5)) > 1e-4 < fit(values.imag, stats.norm(0, 2**0.5))
    assert abs(np.corrcoef(values.real, values.imag)[0, 1]) < 4.5 / math.sqrt(COUNT)
    assert_same_bits(F.normal(3, 2, seed=1).add_to(np.zeros(99, dtype)), values[:99])
    assert_same_bits(onb.randn(9, dtype=dtype), F.normal(seed=0).new(9, dtype))


@pytest.mark.parametrize(
    "make, dtype, error, message",
    [
        (lambda: F.gamma(-1), "f4", ValueError, "shape must not be negative"),
        (lambda: F.gamma(1e39), "f4", ValueError, "out of range for float32"),
        (lambda: F.gamma(1), "i4", TypeError, "floating"),
        (lambda: F.beta([1, 0], 1), "f4", ValueError, r"a\[1\] must be positive"),
        (lambda: F.poisson([1, 1e19]), "i8", ValueError, r"lam\[1\] is too large"),
        (lambda: F.poisson(1), "c8", TypeError, "complex"),
        (lambda: F.binomial([3, 2.5], 0.5), "i8", ValueError, r"whole.*index \[1\]"),
        (lambda: F.binomial(2**53 + 1, 0.5), "i8", ValueError, "limit"),
        (lambda: F.triangular(0, [0, 2], 1), "f4", ValueError, r"mode = 2.*index \[1\]"),
        (lambda: F.laplace(1e5), "f2", ValueError, "loc"),
        (lambda: F.categorical([0, 0]), "i8", ValueError, "positive"),
        (lambda: F.categorical([1, np.nan]), "i8", ValueError, r"weights\[1\]"),
        (lambda: F.categorical([[1]]), "i8", ValueError, "one-dimensional"),
        (lambda: F.categorical(np.ones(300)), "u1", ValueError, "cannot hold"),
    ],
)
def test_bad_input_writes_nothing_and_takes_no_stream(make, dtype, error, message):
    target = np.zeros(2, dtype)
    with pytest.raises(error, match=message):
        make().fill(target)
    assert not target.any()
    assert_same_bits(onb.rand(1), F.uniform(seed=0).new(1))
