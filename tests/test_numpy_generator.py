"""`random.Generator`, in place of NumPy's."""

import copy
import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import oceannb as onb
from oceannb.random import default_rng
from oceannb.random.methods import INSTALLED

from .support import numpy_suite
from .support.arrays import Guarded, assert_same_bits
from .support.fits import fit
from .support.sweeps import sweep

F = onb.Filler


@pytest.mark.exhaustive
def test_numpys_own_tests_pass():
    numpy_suite.assert_passes("numpy_plugin", "test_generator_mt19937*.py", "test_smoke.py")


CALLS = {
    "normal": ((1, 2), F.normal(1, 2)),
    "gamma": ((2, 3), F.gamma(2, 3)),
    "poisson": ((7,), F.poisson(7)),
    "integers": ((3, 9), F.uniform(3, 9, dtype="int64")),
    "random": ((), F.uniform()),
    "uniform": ((1, 3), F.uniform(1, 3)),
    "lognormal": ((1, 2), F.log_normal(1, 2)),
    "exponential": ((4,), F.exponential(1 / 4)),
    "standard_normal": ((), F.normal()),
    "standard_exponential": ((), F.exponential()),
    "standard_gamma": ((2,), F.gamma(2)),
    "standard_cauchy": ((), F.cauchy()),
    "standard_t": ((3,), F.student_t(3)),
    "binomial": ((9.5, 0.3), F.binomial(9, 0.3)),
}
for _name, _given in {
    "beta": (2, 5), "chisquare": (3,), "f": (3, 5), "laplace": (1, 2), "logistic": (1, 2),
    "gumbel": (1, 2), "weibull": (2,), "pareto": (2,), "power": (2,), "rayleigh": (2,),
    "triangular": (0, 1, 3), "geometric": (0.3,), "negative_binomial": (3, 0.5),
    "noncentral_chisquare": (3, 2), "noncentral_f": (3, 5, 2), "vonmises": (1, 2), "wald": (2, 3),
    "zipf": (2,), "logseries": (0.6,), "hypergeometric": (30, 20, 15),
}.items():  # fmt: skip
    CALLS[_name] = _given, getattr(F, _name)(*_given)


@pytest.mark.parametrize("name", sweep(CALLS, *list(CALLS)[:4]))
def test_a_method_is_its_filler_on_the_next_two_draws(name):
    (given, filler), rng, theirs = CALLS[name], default_rng(1), np.random.default_rng(1)
    method, keys = getattr(rng, name), np.random.PCG64(1).random_raw(8).reshape(4, 2).tolist()
    dtype = getattr(theirs, name)(*given, size=1).dtype
    wholes = [filler.replace(seed=a, stream=b).new((5, 7), dtype).numpy() for a, b in keys]
    assert_same_bits(method(*given, size=(5, 7)), wholes[0])
    one = method(*given)
    assert one == wholes[1][0, 0] and type(one) is type(getattr(theirs, name)(*given))
    part = Guarded((2, 7), dtype)
    arrays = [np.full((5, 1), x) for x in given]
    assert method(*arrays, out=part.tensor, global_shape=(5, 7), offset=(3, 0)) is part.tensor
    part.assert_holds(wholes[2][3:])
    assert_same_bits(filler.replace(seed=None, generator=rng).new((5, 7), dtype), wholes[3])


def test_numpys_parameters_are_kept():
    for name in [*INSTALLED, "multivariate_normal"]:
        listed = getattr(np.random.Generator, name).__doc__.split("(", 1)[1].split(")")[0]
        ours = list(inspect.signature(getattr(default_rng(), name)).parameters)
        theirs = re.findall(r"(?:^|, *)(\w+)", " ".join(listed.split()))
        assert ours[: len(theirs)] == theirs


def test_it_is_a_generator_with_no_state_of_its_own():
    rng = default_rng([1, 2])
    rng.normal()
    others = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng), *rng.spawn(1)]
    assert all(type(other) is onb.random.Generator for other in others) and not vars(rng)
    value = rng.normal()
    assert [other.normal() == value for other in others] == [True, True, False]
    assert default_rng(rng) is rng and isinstance(rng, np.random.Generator)
    assert default_rng(np.random.SeedSequence(3)).random() == default_rng(3).random()


def test_scipy_and_pandas_take_it():
    values = stats.gamma(2).rvs(size=5, random_state=default_rng(1))
    assert_same_bits(values, default_rng(1).gamma(2, size=5))
    interval = stats.bootstrap((values,), np.mean, rng=default_rng(1)).confidence_interval
    assert interval.low < values.mean() < interval.high
    table = pd.DataFrame({"w": [0, 1, 1, 2]})
    assert sorted(table.sample(frac=1, random_state=default_rng(1)).index) == [0, 1, 2, 3]
    assert 0 not in table.sample(99, weights="w", replace=True, random_state=default_rng(1)).index


def test_equal_bounds_and_zero_scales():
    rng = default_rng(1)
    assert rng.uniform(2, 2) == 2 and rng.uniform([1, 2], 2)[1] == 2
    assert rng.exponential(0) == 0 and (rng.exponential([0, 1]) > 0).tolist() == [False, True]
    assert rng.integers([2**64 - 1], [2**64 - 1], dtype="u8", endpoint=True).tolist() == [2**64 - 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.normal(0, -1),
        lambda rng: rng.normal([0, 1], size=3),
        lambda rng: rng.normal(np.ones((1, 3)), size=3),
        lambda rng: rng.normal(size=2.0),
        lambda rng: rng.gamma([1, -1]),
        lambda rng: rng.poisson(1e19),
        lambda rng: rng.binomial(-1, 0.5),
        lambda rng: rng.negative_binomial(2**62, 0.1),
        lambda rng: rng.triangular(0, [0.5, 2], 1),
        lambda rng: rng.uniform(0, np.inf),
        lambda rng: rng.uniform([0, 2], 1),
        lambda rng: rng.integers([0, 5], 5),
        lambda rng: rng.integers(300, dtype="u1"),
        lambda rng: rng.integers(3, dtype=float),
        lambda rng: rng.random(dtype="i4"),
        lambda rng: rng.random(3, out=np.empty(4)),
        lambda rng: rng.choice(4, 3, replace=False, p=[0, 0.3, 0, 0.7]),
        lambda rng: rng.choice(2, p=[0.5, 0.6]),
        lambda rng: rng.dirichlet([1, -1]),
        lambda rng: rng.multinomial(3, [0.7, 0.7, 0.1]),
        lambda rng: rng.hypergeometric(2, [2, 9], 5),
        lambda rng: rng.zipf(1),
        lambda rng: rng.multivariate_hypergeometric([1, 2], 4),
        lambda rng: rng.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid="raise"),
        lambda rng: rng.permuted(np.ones(3), out=np.ones(3, int)),
        lambda rng: rng.shuffle((1, 2)),
        lambda rng: rng.permutation(np.ones(3), 1),
    ],
)
def test_bad_input_gets_numpys_exception_and_moves_nothing(call):
    with pytest.raises((ValueError, TypeError, OverflowError)) as theirs:
        call(np.random.default_rng(1))
    rng = default_rng(1)
    with pytest.raises(theirs.type):
        call(rng)
    assert rng.bit_generator.state == np.random.PCG64(1).state


def test_shuffles_of_any_kind_of_thing():
    order, values = default_rng(1).permutation(6), np.arange(12.0).reshape(2, 6)
    assert_same_bits(default_rng(1).permutation(values, axis=1), values[:, order])
    for thing in (list(values.T), values.T.copy(), torch.tensor(values).T, onb.tensor(values).T):
        default_rng(1).shuffle(thing)
        assert np.array_equal(np.asarray(thing), values.T[order])
    assert default_rng(1).choice(list("abcdef"), 4, False).tolist() == [
        "abcdef"[k] for k in order[:4]
    ]
    assert len(set(default_rng(1).choice(10**15, 999, replace=False))) == 999


def test_weighted_choice_without_replacement():
    p, rng = np.array([0.5, 0, 0.3, 0.2]), default_rng(1)
    pairs = np.array([rng.choice(4, 2, replace=False, p=p) for _ in range(4000)])
    expected = (np.outer(p / (1 - p), p) * (1 - np.eye(4))).ravel() * 4000
    counts = np.bincount(pairs @ [4, 1], minlength=16)
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


def test_dirichlet():
    rows = default_rng(1).dirichlet([0.3, 0, 2, 5], 200_000)
    np.testing.assert_allclose(rows.sum(axis=1), 1, rtol=1e-15)
    assert not rows[:, 1].any() and fit(rows[:, 0], stats.beta(0.3, 7)) > 1e-4
    assert fit(rows[:, 2] / rows[:, 2:].sum(axis=1), stats.beta(2, 5)) > 1e-4
    tiny = default_rng(1).dirichlet([2e-4] * 3, 10**6).max(axis=1)
    assert not np.isnan(tiny).any() and (tiny < 0.9).mean() == pytest.approx(8.8e-4, rel=0.12)
    assert default_rng(1).dirichlet([1e-320, 3e-320], 9999)[:, 1].mean() == pytest.approx(
        0.75, abs=0.02
    )


def test_multinomial():
    p = [0.1, 0, 0.6, 1e-3, 0.299]
    rows = default_rng(1).multinomial(500, p, 100_000)
    assert (rows.sum(axis=1) == 500).all() and not rows[:, 1].any()
    for columns in ([0], [2], [3], [0, 4]):
        assert fit(rows[:, columns].sum(axis=1), stats.binom(500, np.take(p, columns).sum())) > 1e-4
    mixed = default_rng(1).multinomial([[7], [10**15]], [[1, 0], [0, 1]], (3, 2, 2))
    assert mixed[2].tolist() == [[[7, 0], [0, 7]], [[10**15, 0], [0, 10**15]]]
    assert default_rng(1).multinomial(5, [1]).tolist() == [5]


@pytest.mark.exhaustive
def test_multivariate_hypergeometric():
    colors = np.array([300, 0, 5, 900, 40])
    rows = default_rng(1).multivariate_hypergeometric(colors, 700, 100_000)
    assert (rows.sum(axis=1) == 700).all() and (rows <= colors).all()
    for columns in ([0], [2], [4], [0, 4], [2, 3]):
        law = stats.hypergeom(colors.sum(), colors[columns].sum(), 700)
        assert fit(rows[:, columns].sum(axis=1), law) > 1e-4


@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
def test_multivariate_normal(method):
    mean, cov = [1, -2], [[4, 1.5], [1.5, 1]]
    rows = default_rng(1).multivariate_normal(mean, cov, (2, 50_000), method=method).reshape(-1, 2)
    assert fit(rows @ [1, -1], stats.norm(3, 2**0.5)) > 1e-4
    np.testing.assert_allclose(np.cov(rows.T), cov, rtol=0.03)


def test_permuted_gives_each_slice_any_order_alike():
    rows = default_rng(1).permuted(np.tile(np.arange(4), (48_000, 1)), axis=1)
    _, counts = np.unique(rows @ 4 ** np.arange(4), return_counts=True)
    assert counts.size == 24 and stats.chisquare(counts).pvalue > 1e-3
