"""`permutation` and `categorical`."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import oceannb as onb
from oceannb.distributions import indices

from .support import oracles

F = onb.Filler


def naive_permutation(seed, stream, size, x):
    """As `streams.md` has it."""
    bits = max(math.ceil((size - 1).bit_length() / 2), 4)
    rows, keys = max(-(-size // 2**bits), 16), [oracles.word(seed, stream, k) for k in range(17)]

    def scrambled(x, key):
        x = (x ^ key) * 0x9E3779B1 % 2**32
        return (x ^ x >> 15) * 0x85EBCA77 % 2**32

    while True:
        row, column = divmod(x, 2**bits)
        for k in range(0, 16, 2):
            column ^= scrambled(row, keys[k]) >> 32 - bits
            row = (row + (scrambled(column, keys[k + 1]) * rows >> 32)) % rows
        if (x := row * 2**bits + column) < size:
            return x ^ keys[16] & 1 if x < 2 <= size else x


@given(st.integers(1, 300) | st.integers(1, 2**62), st.integers(0, 2**64 - 1), st.data())
def test_any_part_of_any_permutation(device, size, seed, data):
    first = data.draw(st.integers(0, size - 1))
    count = min(size - first, 9)
    part = F.permutation(seed=seed).new(count, global_shape=size, offset=first, device=device)
    assert part.tolist() == [naive_permutation(seed, 0, size, first + k) for k in range(count)]


@pytest.mark.parametrize("size", [0, 1, 2, 255, 256, 257, 65_537, 1_000_003])
def test_each_index_comes_once(size):
    assert (np.sort(onb.randperm(size)) == np.arange(size)).all()


def many(size, count):
    rows, filler = np.empty((count, size), np.int64), F.permutation(generator=onb.Generator(1))
    for row in rows:
        filler.fill(row)
    return rows


@pytest.mark.parametrize("size", [2, 3, 4, 5, 6])
def test_small_permutations_are_equally_likely(size):
    counts = collections.Counter(map(bytes, many(size, 30_000)))
    assert len(counts) == math.factorial(size) and stats.chisquare(list(counts.values()))[1] > 1e-4


@pytest.mark.parametrize("size", [255, 256, 1000])
def test_half_are_odd_and_neighbours_are_unrelated(size):
    rows = many(size, 4000)
    ends = (rows + size * np.arange(len(rows))[:, None]).ravel()
    graph = sparse.coo_array((np.ones(ends.size), (np.arange(ends.size), ends)))
    labels = sparse.csgraph.connected_components(graph)[1].reshape(rows.shape)
    assert abs(np.mean([len(set(row)) % 2 for row in labels]) - 0.5) < 0.035
    for lag in (1, 16, 32):
        gaps = (rows[:, lag:] - rows[:, :-lag]) % size
        assert stats.chisquare(np.bincount(gaps.ravel())[1:])[1] > 1e-4


def test_a_dtype_must_hold_every_index():
    assert sorted(onb.randperm(257, dtype="bfloat16").tolist()) == list(range(257))
    with pytest.raises(ValueError, match="cannot hold"):
        onb.randperm(300, dtype="bfloat16")


@given(st.lists(st.floats(0, 1e308) | st.sampled_from([0, 1, 1e-300]), min_size=1).filter(any))
def test_the_alias_table_holds_each_weights_mass(weights):
    weights, bits = np.array(weights, float), max((len(weights) - 1).bit_length(), 1)
    table, full = indices._alias_table(weights, bits), 2 ** (62 - bits)
    masses = [0] * len(table)
    for column, entry in enumerate(table.tolist()):
        masses[column] += entry >> bits
        masses[entry % 2**bits] += full - (entry >> bits)
    shares = weights / weights.max()
    np.testing.assert_allclose(masses[: weights.size], shares / shares.sum() * 2**62, 1e-14, 1)
    assert np.flatnonzero(masses).tolist() == np.flatnonzero(weights).tolist()


def test_categories_come_in_proportion(every_device):
    weights = np.array([3, 0, 0.5, 1, 0.02])
    drawn = F.categorical(weights, seed=1).new(30_000, device=every_device).cpu()
    counts = np.bincount(drawn)[weights > 0]
    assert stats.chisquare(counts, weights[weights > 0] / weights.sum() * 30_000)[1] > 1e-4


def test_small_weights_beside_a_large_one():
    weights = np.r_[2**25, np.ones(100_000)].astype("f4")
    assert (F.categorical(weights, seed=1).new(10**7) > 0).mean() == pytest.approx(
        0.00297, rel=0.03
    )
