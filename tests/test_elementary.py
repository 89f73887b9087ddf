"""Error bounds of the elementary functions, against mpmath."""

import mpmath
import numba
import numpy as np
import pytest

from oceannb.backends.machine import traced
from oceannb.formulas import distributions, elementary

from .support.oracles import ulps

mpmath.mp.dps = 50
RANDOM = np.random.default_rng(1)
DTYPES = [np.float32, np.float64]


def evaluate(function, inputs, dtype):
    scalar = traced(numba.from_dtype(np.dtype(dtype)))(lambda machine, x: function(x))
    compiled = numba.njit(lambda x: scalar(x))
    return np.array([compiled(x) for x in inputs], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_log(dtype):
    x = np.r_[RANDOM.uniform(0.5, 1.5, 4000), 2.0 ** RANDOM.uniform(-120, 120, 2000)].astype(dtype)
    x = np.r_[x, 1 - np.finfo(dtype).eps * np.arange(1, 50, dtype=dtype)]
    assert ulps(evaluate(elementary.log, x, dtype), [mpmath.log(float(v)) for v in x]) < 1.6


@pytest.mark.parametrize("dtype, reach", [(np.float32, 88), (np.float64, 709)])
def test_exp(dtype, reach):
    x = np.r_[RANDOM.uniform(-2, 2, 3000), RANDOM.uniform(-1.04 * reach, reach, 3000)].astype(dtype)
    assert ulps(evaluate(elementary.exp, x, dtype), [mpmath.exp(float(v)) for v in x]) < 1.2
    ends = np.array([-np.inf, -1e30, 0, reach + 1, np.inf], dtype)
    assert evaluate(elementary.exp, ends, dtype).tolist() == [0, 0, 1, np.inf, np.inf]


@pytest.mark.parametrize("dtype, bits, unused", [(np.float32, 32, 6), (np.float64, 64, 10)])
@pytest.mark.parametrize("which, exact", [(0, mpmath.sinpi), (1, mpmath.cospi)])
def test_sine_and_cosine(dtype, bits, unused, which, exact):
    angles = RANDOM.integers(0, 2**bits, 5000, f"uint{bits}") >> unused << unused
    actual = evaluate(lambda angle: elementary.sincos_turn(angle)[which], angles, dtype)
    assert ulps(actual, [exact(mpmath.mpf(int(a)) / 2 ** (bits - 1)) for a in angles]) < 1.6


@pytest.mark.parametrize("dtype, bits, reach", [(np.float32, 32, 6.6), (np.float64, 64, 9.4)])
def test_the_extreme_draws_of_the_normal(dtype, bits, reach):
    def first(draw):
        return distributions.box_muller(draw, draw & 0)[0]

    farthest, nearest = evaluate(first, np.array([0, 2**bits - 1], f"uint{bits}"), dtype)
    assert reach < farthest < reach + 0.1 and nearest == 0


@pytest.mark.parametrize(
    "name, exact, dtype, most",
    [
        *[("log1p", mpmath.log1p, dtype, 2.5) for dtype in DTYPES],
        *[("expm1", mpmath.expm1, dtype, 5) for dtype in DTYPES],
        ("log1p_minus_x", lambda x: mpmath.log1p(x) - x, np.float64, 32),
    ],
)
def test_the_forms_that_do_not_cancel(name, exact, dtype, most):
    small = 2.0 ** RANDOM.uniform(-60, 0, 999)
    x = np.r_[
        RANDOM.uniform(-0.99, 1, 4000), small, -small, small[small > 1e-7] - 1, small * 80
    ].astype(dtype)
    actual = evaluate(getattr(elementary, name), x, dtype)
    assert ulps(actual, [exact(mpmath.mpf(float(v))) for v in x]) < most


def test_arctan():
    x = np.r_[RANDOM.uniform(0, 4, 5000), 2.0 ** RANDOM.uniform(-60, 60, 999), np.inf]
    assert ulps(evaluate(elementary.arctan, x, np.float64), [mpmath.atan(float(v)) for v in x]) < 3
