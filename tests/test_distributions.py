import math

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import oceannb as onb

from .support import oracles
from .support.arrays import FLOATS, INTEGERS, NARROW

F = onb.Filler
COUNT = 400_000
BOUNDS = [
    (-2, 2),
    (0, np.inf),
    (-np.inf, -2.9),
    (3.5, 4),
    (4.9, np.inf),
    (5, 50),
    (8, 9),
    (-41, -40),
    (1, 1.001),
]


def sample(filler, dtype="float32", count=COUNT):
    return filler.replace(seed=1).new(count, dtype).numpy().astype(np.float64)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "filler, law",
    [
        (F.uniform(-3, 5), stats.uniform(-3, 8)),
        (F.normal(2, 0.5), stats.norm(2, 0.5)),
        (F.log_normal(1, 0.7), stats.lognorm(0.7, scale=math.e)),
        (F.exponential(2.5), stats.expon(scale=0.4)),
        (F.truncated_normal(1, 3), stats.truncnorm(-2, 2, 1, 3)),
        *[(F.truncated_normal(0, 1, *ends), stats.truncnorm(*ends)) for ends in BOUNDS],
    ],
)
def test_goodness_of_fit(filler, law, dtype):
    assert stats.kstest(sample(filler, dtype, 100_000), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("ends", [*BOUNDS, (-np.inf, np.inf), (1000, np.inf)])
def test_the_truncated_normal_is_the_inverse_cdf(ends):
    mpmath.mp.dps = 60
    low, high = ends
    values = sample(F.truncated_normal(0, 1, low, high), "float64", 20_000)
    for i in [*range(40), values.argmin(), values.argmax()]:
        u = (oracles.draw(1, 0, int(i), 64) + mpmath.mpf(0.5)) / 2**64
        side = -1 if low > 0 else 1
        a, b, x = (mpmath.ncdf(side * z) for z in (low, high, values[i]))
        wanted = 1 - u if low >= 5 else u
        error = (x - (a + wanted * (b - a))) / mpmath.npdf(values[i])
        assert abs(error) < 1e-15 * max(abs(values[i]), 1) * 2


def test_far_tail_mean():
    assert sample(F.truncated_normal(0, 1, 8, 9)).mean() == pytest.approx(8.1212, abs=6e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tail_counts_of_the_normal(dtype):
    values = np.abs(F.normal(seed=1).new(30_000_000, dtype).numpy())
    for sigmas in (3, 4, 4.5, 5):
        expected = values.size * 2 * stats.norm.sf(sigmas)
        assert abs(np.count_nonzero(values > sigmas) - expected) < 4 * math.sqrt(expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_neighbours_seeds_and_streams_are_independent(dtype):
    def normals(**key):
        return F.normal(**key).new(COUNT + 8, dtype).numpy()

    x = normals(seed=1)
    others = [x[lag:] for lag in (1, 2, 3, 4)] + [normals(seed=2), normals(seed=1, stream=1)]
    edges = stats.norm.ppf(np.linspace(1e-12, 1 - 1e-12, 17))
    for y in others:
        counts, _, _ = np.histogram2d(x[:COUNT], y[:COUNT], [edges, edges])
        assert stats.chisquare(counts.ravel()).pvalue > 1e-3


@pytest.mark.parametrize("dtype", FLOATS)
@given(low=st.floats(-400, 400), width=st.floats(1e-6, 40))
def test_uniform_stays_within_its_bounds(dtype, low, width):
    try:
        values = sample(F.uniform(low, low + width), dtype, 3000)
    except ValueError as error:
        assert "holds no" in str(error)
        assume(False)
    assert low <= values.min() and values.max() < low + width


@pytest.mark.parametrize(
    "dtype, low, high",
    [("float16", 0, 1), ("float32", 1, 2), ("bfloat16", -0.1, 0.1), ("float64", -1.7e308, 1.7e308)],
)
def test_uniform_never_rounds_out_of_bounds(dtype, low, high):
    values = sample(F.uniform(low, high), dtype, 20_000_000)
    assert (
        low <= values.min() < low * 0.99 + high * 0.01
        and high * 0.99 + low * 0.01 < values.max() < high
    )


@pytest.mark.parametrize("dtype", NARROW)
def test_truncation_survives_rounding(dtype):
    values = sample(F.truncated_normal(0, 1, -0.3, 0.7), dtype)
    assert values.min() >= -0.3 and values.max() <= 0.7


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_cover_the_whole_dtype(dtype):
    info = np.iinfo(dtype)
    values = F.uniform(info.min, info.max + 1, seed=1).new(COUNT, dtype).numpy()
    for byte in values.view(np.uint8).reshape(COUNT, -1).T:
        assert stats.chisquare(np.bincount(byte, minlength=256)).pvalue > 1e-4


@pytest.mark.parametrize("high", [2 * 10**8, 3 * 2**30, 3 * 2**61])
def test_integers_are_unbiased(high):
    assert (sample(F.uniform(0, high), "int64") < high / 3).mean() == pytest.approx(
        1 / 3, abs=0.003
    )


def test_fractional_bounds_on_integers():
    assert set(sample(F.uniform(0.5, 3.5), "int8")) == {1, 2, 3}


@pytest.mark.parametrize("p", [0, 1e-4, 0.3, 0.9999, 1])
def test_bernoulli(p):
    values = sample(F.bernoulli(p), "bool", 4_000_000)
    assert stats.binomtest(int(values.sum()), values.size, p).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(300, 500), (64, 32, 5, 7)])
@pytest.mark.parametrize(
    "kind, args",
    [
        ("xavier_uniform", {"gain": 2}),
        ("xavier_normal", {}),
        ("kaiming_uniform", {"a": math.sqrt(5)}),
        ("kaiming_uniform", {"nonlinearity": "selu", "mode": "fan_out"}),
        ("kaiming_normal", {"nonlinearity": "tanh"}),
        ("kaiming_normal", {"nonlinearity": "conv2d", "mode": "fan_out"}),
    ],
)
def test_initialisers_follow_torch(kind, args, shape):
    torch.manual_seed(1)
    theirs = getattr(torch.nn.init, f"{kind}_")(torch.empty(shape), **args).numpy().ravel()
    ours = F.create(kind, args=args | {"seed": 1}).new(shape).numpy().ravel()
    assert ours.std() == pytest.approx(theirs.std(), rel=0.01)
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-3
