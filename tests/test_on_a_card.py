"""The ways that only a GPU's kernels and checks take, against the CPU's."""

import math
import pickle

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.engine.extremes import extremes_in

from .conftest import CUDA
from .support.arrays import Guarded, assert_same_bits
from .support.sweeps import sweep

F = onb.Filler


@pytest.fixture(params=[CUDA, "emulated"])
def card(request):
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    if not onb.cuda.is_available():
        pytest.skip("no GPU")
    return "cuda"


RAGGED = {
    "normal": (F.normal(seed=1), "float32"),
    "varying": (F.normal(np.arange(41.0), seed=1), "float64"),
    "bfloat16": (F.uniform(seed=1), "bfloat16"),
    "retried": (F.gamma(np.linspace(0.1, 9, 41), seed=1), "float32"),
}


@pytest.mark.parametrize("name", sweep(RAGGED, "normal", "varying"))
@settings(max_examples=12)
@given(left=st.integers(0, 9), columns=st.integers(1, 32), is_transposed=st.booleans())
def test_rows_that_start_anywhere_in_a_counter(name, card, left, columns, is_transposed):
    filler, dtype = RAGGED[name]
    arrangement = ((1, 0) if is_transposed else (0, 1), (1, 1), (0, 1))
    target = Guarded((5, columns), dtype, arrangement, card)
    filler.fill(target.tensor, global_shape=(7, 41), offset=(2, left))
    target.assert_holds(filler.new((7, 41), dtype).numpy()[2:, left : left + columns])


def test_a_ragged_update_adds_once(card):
    def updated(device):
        target = onb.ones(6, 23, device=device)[:, 1:]
        return F.normal(seed=1).add_to(target, 3, global_shape=(6, 27), offset=(0, 2))

    assert_same_bits(updated(card), updated("cpu"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_rounding_pairs(dtype, card):
    ties = np.arange(0, 2**32, 2**20 + 2**12, dtype="u4")[:4000] & 0xFFFFF000
    special = [0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00001, 0x7F800001, 0x80000000, 0x477FF000]
    bits = np.concatenate([ties, ties + 1, ties - 1, special, [0x33000000, 0x33000001]])
    values = np.random.default_rng(1).permutation(bits.astype("u4")).view("f4")
    assert_same_bits(onb.tensor(values, device=card).to(dtype=dtype), onb.tensor(values, dtype))


@pytest.mark.parametrize("shape", sweep([(70, 130), (64, 64), (9, 64), (2, 128, 67)], (70, 130)))
def test_full_tiles_and_their_edges(shape, card):
    values = np.arange(math.prod(shape), dtype="f4").reshape(shape)
    target = Guarded(values.mT.shape, "float32", None, card)
    onb.copy(target.tensor, onb.tensor(values, device=card).transpose(-1, -2))
    target.assert_holds(values.mT)


@pytest.mark.parametrize("dtype", sweep(["float32", "int64", "uint64", "int8", "bool"], "float32"))
@settings(max_examples=12)
@given(size=st.sampled_from([0, 1, 64, 65, 4096, 4097, 9001]), seed=st.integers(0, 99))
def test_extremes(dtype, card, size, seed):
    values = np.random.default_rng(seed).integers(0, 2**64, (2, size), "u8").astype(dtype)
    if size and dtype == "float32" and seed % 3 == 0:
        values[1, seed % size] = math.nan
    for key in (np.s_[1], np.s_[:, ::-1]):
        expected = (values[key].min().item(), values[key].max().item()) if size else ()
        np.testing.assert_equal(extremes_in(onb.tensor(values, device=card)[key]._view), expected)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: F.normal(0, x(-1)),
        lambda x: F.bernoulli(x(math.nan)),
        lambda x: F.uniform(x(5), 3),
        lambda x: F.uniform(0.5, x(0.75)).new(99, "int8"),
        lambda x: F.binomial(x(2.5), 0.5),
        lambda x: onb.take(np.arange(5), x(5).long()),
    ],
)
def test_a_bad_element_gets_the_cpus_error(work, card):
    def error_on(device):
        def with_one(bad):
            values = np.full(99, 2.0 if bad == 0.75 else 1.0)
            values[77] = bad
            return onb.tensor(values, device=device)

        with pytest.raises((ValueError, IndexError)) as caught:
            work(with_one)
        return repr(caught.value)

    assert error_on(card) == error_on("cpu")


def test_a_filler_of_a_cards_array_serves_the_cpu_and_is_pickled_there(card):
    means = np.arange(99.0)
    filler = F.normal(onb.tensor(means, device=card), seed=1)
    assert_same_bits(filler.new(99), F.normal(means, seed=1).new(99))
    assert b"cuda" not in pickle.dumps(filler) and pickle.loads(pickle.dumps(filler)) == filler


TABLE = np.arange(40.0)


@numba.njit(boundscheck=True)
def entry(table, index):
    return table[index]


def refusing(index):
    if index == 33:
        raise ValueError("not 33")
    return index


@pytest.mark.parametrize(
    "filler, error, message",
    [
        (lambda: F.from_function(refusing), ValueError, "not 33"),
        (lambda: F.from_function(lambda k, x: x[k << 30], TABLE), IndexError, "out of bounds"),
        (lambda: F.from_function(lambda k: TABLE[-k - 2]), IndexError, "out of bounds"),
        (lambda: F.from_function(lambda k, x: entry(x, k + 1), TABLE), IndexError, "out of bounds"),
    ],
)
def test_a_functions_exception_is_raised(filler, error, message, card):
    assert filler().new(1, device=card).tolist() == filler().new(1).tolist()
    with pytest.raises(error, match=message):
        filler().new(40, device=card)
