"""Infinite and NaN parameters of the generator, beside NumPy's."""

import itertools
from math import inf, nan

import numpy as np
import pytest
import torch

import oceannb as onb
from oceannb.random import default_rng
from oceannb.random.recipes import METHODS

from .support.arrays import assert_same_bits
from .support.sweeps import sweep

USUAL = {"triangular": (0, 1, 2), "negative_binomial": (3, 0.5), "standard_gamma": (2,)}
USUAL |= dict.fromkeys(("geometric", "logseries"), (0.5,))
NAMES = [
    name
    for name, row in METHODS.items()
    if name not in ("random", "standard_normal", "standard_exponential", "standard_cauchy")
    and not row.parameters[0].is_whole
]


def outcomes(generator, name, parameters):
    try:
        return set(map(str, getattr(generator, name)(*parameters, size=60).round(9).tolist()))
    except (ValueError, OverflowError) as error:
        return type(error)


@pytest.mark.parametrize("name", sweep(NAMES, "normal"))
def test_they_give_what_numpy_gives(name):
    usual = USUAL.get(name, (2, 3, 4)[: len(METHODS[name].parameters)])
    for parameters in itertools.product(*[(x, inf, -inf, nan) for x in usual]):
        if parameters != usual:
            theirs = outcomes(np.random.default_rng(1), name, parameters)
            assert outcomes(default_rng(1), name, parameters) == theirs, parameters


def test_the_other_elements_and_the_state_are_as_ever():
    rng, finite = default_rng(1), default_rng(1)
    values, expected = rng.normal([0, nan, -inf, 5], [1, 1, 1, inf]), finite.normal(np.zeros(4))
    assert_same_bits(values, np.array([expected[0], nan, -inf, expected[3] * inf]))
    assert rng.exponential(inf) == inf and finite.exponential() < inf
    assert type(rng.gumbel(-inf)) is type(finite.gumbel()) is float
    assert np.isnan(rng.dirichlet([1, nan])).all() and finite.dirichlet([1, 2]).all()
    assert rng.bit_generator.state == finite.bit_generator.state


def test_a_block_of_any_target():
    scales = np.where(np.arange(24).reshape(4, 6) % 3, inf, 2)
    whole = default_rng(1).laplace(1, scales, dtype="float32")
    out = torch.empty(6, 2).T
    default_rng(1).laplace(1, scales, out=out, global_shape=(4, 6), offset=(2, 0))
    assert_same_bits(out, whole[2:])


def test_bad_ones_beside_them_and_fillers_still_raise():
    rng = default_rng(1)
    for parameters in [([nan, 0], [1, -1]), (nan, -1), (nan, -0.0), ([nan, 0], [1, 1, 1])]:
        with pytest.raises(ValueError):
            rng.normal(*parameters)
    assert rng.bit_generator.state == np.random.PCG64(1).state
    with pytest.raises(ValueError, match="finite"):
        onb.Filler.gumbel(-inf)
