"""The kernels of weights, rows and shuffles, against naive code."""

import math

import numba
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

import oceannb as onb
from oceannb.backends.cpu.kernels import pointers, sums
from oceannb.random import default_rng, fold
from oceannb.random.methods import INSTALLED

from .support import oracles
from .support.arrays import assert_same_bits

F = onb.Filler
SEED, STREAM = np.random.PCG64(1).random_raw(2).tolist()
WEIGHTS = st.lists(st.floats(0, 1) | st.sampled_from([0.0, 0.5, 1.0]), min_size=1, max_size=40)

exact_sum = numba.njit(lambda x: sums.fsum(pointers.as_reals(x.ctypes.data), x.size))


@given(WEIGHTS)
@example([1, 2**-53, 5e-324])
@example([1, 2**-53])
@example([5e-324] * 3)
def test_the_exact_sum(numbers):
    assert exact_sum(np.array(numbers, float)) == math.fsum(numbers)


@given(WEIGHTS.filter(lambda x: sum(x) > 1e-300), st.integers(1, 4))
def test_a_few_choices_need_no_alias_table(numbers, count):
    p = np.divide(numbers, math.fsum(numbers))
    expected = F.categorical(p, seed=SEED, stream=STREAM).new(count)
    assert_same_bits(default_rng(1).choice(p.size, count, p=p), expected)


def test_every_short_permutation_is_the_fillers():
    INSTALLED["permutation"].compile()
    for size in range(260):
        seed, stream = np.random.PCG64(size).random_raw(2).tolist()
        expected = F.permutation(seed=seed, stream=stream).new(size)
        assert_same_bits(default_rng(size).permutation(size), expected)


@given(WEIGHTS.filter(lambda x: sum(x) > 1e-300), st.sampled_from([0, 9, 5000, 2**53]))
@example([0.3, 0.3, 0.1, 0.0, 0.3], 999)
def test_multinomial_halves_its_categories(numbers, n):
    p, rows = np.divide(numbers, math.fsum(numbers)), 1100
    depth, counts = (p.size - 1).bit_length(), np.full((rows, 1), n)
    sums = [np.r_[p[:-1], max(1 - math.fsum(p[:-1]), 0), np.zeros(2**depth - p.size)]]
    for _ in range(depth - 1):
        sums.insert(0, sums[0][::2] + sums[0][1::2])
    for level in range(depth):
        first, second = sums[level][::2], sums[level][1::2]
        chance = np.minimum(first, second) / np.where(first + second, first + second, 1)
        rarer = F.binomial(counts, chance, seed=SEED, stream=fold(STREAM, level)).new(counts.shape)
        left = np.where(first > second, counts - rarer.numpy(), rarer.numpy())
        counts = np.stack([left, counts - left], -1).reshape(rows, -1)
    assert_same_bits(default_rng(1).multinomial(n, p, rows), counts[:, : p.size])


@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=3),
    st.sampled_from([None, 0, -1]),
    st.sampled_from(["u1", "f4", "i8", "U3", object]),
    st.booleans(),
)
@example([3, 6000], -1, "i8", False)
def test_permuted_is_fisher_and_yatess_shuffle(shape, axis, dtype, is_transposed):
    x = (np.arange(math.prod(shape)) % 251).astype(dtype).reshape(shape)
    x = x.T if is_transposed else x
    expected = x.copy()
    slices = expected.reshape(-1) if axis is None else np.moveaxis(expected, axis, -1)
    for position, (*others, step) in enumerate(np.ndindex(slices.shape)):
        low, high = (oracles.word(SEED, STREAM, 2 * position + k) for k in (0, 1))
        items, other = slices[*others], (low | high << 32) * (step + 1) >> 64
        items[[step, other]] = items[[other, step]]
    assert default_rng(1).permuted(x, axis=axis).tolist() == expected.tolist()
    assert default_rng(1).permuted(x, axis=axis, out=x) is x and x.tolist() == expected.tolist()
