"""Parameters that vary by element."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb

from .support.arrays import Guarded, arrangements, assert_same_bits, blocks, broadcasting
from .support.sweeps import sweep

F = onb.Filler

# For each parameter, the values that its array is made of. They cross every switch of algorithm.
CHOICES = {
    "normal float32": ([0.1, -3, 1e-40], [0, 0.3, 1e30]),
    "uniform bfloat16": ([-3e38, -0.0, 0.3, -1e-44], [0.31, 1, 3.39e38]),
    "uniform int64": ([-(2**63), -5, 0], [1, 2**32 - 5, 2**32, 2**63 - 1]),
    "bernoulli bool": ([0, 1e-4, 2**-12, 0.3, 1 - 1e-4, 1],),
    "normal float64": ([0.1, -3], [0, 0.3]),
    "log_normal float16": ([0.1, -3], [0, 0.3]),
    "exponential float32": ([0.3, 7, 1e-30],),
    "exponential float64": ([0.3, 7],),
    "uniform float32": ([-3e38, 0, -1, -0.1], [1e-45, 1, 3e38]),
    "uniform float64": ([-1.7e308, -1, -1e-323], [0, 5e-324, 1, 1.7e308]),
    "uniform float8_e4m3fn": ([-448, -0.3, -0.002], [0, 0.001, 460]),
    "uniform uint64": ([-0.5, 3.0], [3.5, 2.0**63, 2.0**64]),
    "uniform int8": ([-128, -0.5], [0.5, 128]),
    "bernoulli float32": ([0.2, 0.5],),
}


def check_against_scalars(data, name, device):
    (kind, dtype), random = name.split(), np.random.default_rng(1)
    block = shape, where, _ = data.draw(blocks())
    given_as, seen_as = [], []
    for values in CHOICES[name]:
        array, seen = broadcasting(data, lambda size, v=values: random.choice(v, size), block)
        if given_as and data.draw(st.booleans()):
            array, seen = values[0], np.full(shape, values[0])
        given_as.append(array)
        seen_as.append(seen)
    target = Guarded(shape, dtype, data.draw(arrangements(shape)), device)
    F.create(kind, args=given_as).replace(seed=5).fill(target.tensor, **where)

    expected = np.empty(shape, getattr(onb, dtype))
    for scalars in set(zip(*(seen.ravel().tolist() for seen in seen_as), strict=True)):
        chosen = np.all([x == seen for x, seen in zip(scalars, seen_as, strict=True)], axis=0)
        plain = F.create(kind, args=scalars).replace(seed=5).new(shape, dtype, **where)
        expected[chosen] = plain.numpy()[chosen]
    target.assert_holds(expected)


@pytest.mark.parametrize("name", sweep(CHOICES, *list(CHOICES)[:4]))
@settings(max_examples=25)
@given(data=st.data())
def test_each_element_is_as_with_its_own_scalars_in_any_strides(data, name, device):
    check_against_scalars(data, name, device)


@pytest.mark.parametrize("name", sweep(CHOICES, "normal float32"))
@settings(max_examples=8)
@given(data=st.data())
def test_on_the_emulated_gpu(data, name, emulated_gpu):
    check_against_scalars(data, name, emulated_gpu)


@pytest.mark.parametrize("shape", [(1500, 1001), (200_000, 3), (3, 200_001)])
@pytest.mark.parametrize("order", "CF")
def test_large_arrays(shape, order):
    mean, std = (
        np.arange(np.prod(shape), dtype="f8").reshape(shape),
        2.0 ** (np.arange(shape[1]) % 5),
    )
    actual = F.normal(mean, std, seed=1).fill(np.empty(shape, order=order))
    assert_same_bits(actual, F.normal(seed=1).new(shape, "f8").numpy() * std + mean)


@pytest.mark.parametrize(
    "spelling",
    [
        [1, 2, 3],
        (1.0, 2, np.int8(3)),
        range(1, 4),
        np.array([3, 2, 1], ">f2")[::-1],
        np.array([[1, 2, 3]], "u8"),
        torch.tensor([1, 2, 3], dtype=torch.bfloat16),
        onb.tensor([1, 2, 3]),
    ],
    ids=lambda spelling: type(spelling).__name__,
)
def test_any_spelling(spelling):
    clean = F.normal(np.array([1.0, 2, 3]), seed=1)
    assert_same_bits(F.normal(spelling, seed=1).new(3), clean.new(3))


def test_a_filler_keeps_a_snapshot_and_stays_a_value():
    mean = np.arange(4.0)
    filler = F.normal(mean, 0, seed=1)
    mean[:] = 9
    for same in (filler, pickle.loads(pickle.dumps(filler)), filler.replace(std=0.0)):
        assert same == filler and same.new((2, 4)).tolist() == [[0, 1, 2, 3]] * 2
    assert filler != F.normal(mean, 0, seed=1)
    assert filler.to_dask((2, 4), 3).compute().tolist() == [[0, 1, 2, 3]] * 2
    assert filler.fill_async(np.empty(4)).result(60).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="read-only"):
        filler.args["mean"].fill(1)


def spoilt(value, usual=1.0):
    array = np.full((300, 400), usual)
    array[217, 333] = array[250, 0] = value
    return array


@pytest.mark.parametrize(
    "make, dtype, error, message",
    [
        (lambda: F.normal(0, spoilt(-1)), "f4", ValueError, r"std\[217, 333\] must not be neg"),
        (lambda: F.normal(spoilt(np.nan)), "f4", ValueError, r"mean\[217, 333\].*NaN"),
        (lambda: F.log_normal(spoilt(np.inf)), "f4", ValueError, r"\[217, 333\].*finite"),
        (lambda: F.normal(spoilt(1e5)), "f2", ValueError, r"\[217, 333\].*float16"),
        (lambda: F.exponential(spoilt(0)), "f4", ValueError, r"\[217, 333\].*positive"),
        (lambda: F.exponential(spoilt(1e-50)), "f4", ValueError, r"\[217, 333\].*float32"),
        (lambda: F.bernoulli(spoilt(1.5)), "f4", ValueError, r"p\[217, 333\]"),
        (lambda: F.uniform(spoilt(2), 2), "f4", ValueError, r"less than high.*\[217, 333\]"),
        (lambda: F.uniform(spoilt(1.9999), 2), "f2", ValueError, r"no float16.*\[217, 333\]"),
        (lambda: F.uniform(spoilt(1.5), 2), "i4", ValueError, r"no int32.*\[217, 333\]"),
        (lambda: F.uniform(0, spoilt(300)), "u1", ValueError, r"\[217, 333\].*uint8"),
        (lambda: F.normal(np.ones(300)), "f4", ValueError, "broadcast"),
        (lambda: F.normal(np.ones((2, 300, 400))), "f4", ValueError, "broadcast"),
        (lambda: F.uniform(np.zeros(3), np.ones(400)), "f4", ValueError, "broadcast"),
        (lambda: F.normal(np.ones(400)), "i4", TypeError, "floating"),
        (lambda: F.normal(np.ones(400, complex)), "f4", TypeError, "real"),
        (lambda: F.normal(["a"]), "f4", TypeError, "numbers"),
        (lambda: F.truncated_normal(np.ones(400)), "f4", TypeError, "mean must be a number"),
        (lambda: F.xavier_normal(np.ones(400)), "f4", TypeError, "gain must be a number"),
    ],
)
def test_bad_input_writes_nothing_and_takes_no_stream(make, dtype, error, message):
    target = np.zeros((300, 400), dtype)
    with pytest.raises(error, match=message):
        make().fill(target)
    assert not target.any()
    assert_same_bits(onb.rand(1), F.uniform(seed=0).new(1))


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_a_global_bound_is_checked_against_a_local_one(dtype):
    filler = F.uniform(np.arange(6), [4, 5], seed=1)
    assert filler.new(2, dtype, global_shape=6, offset=3).numpy().astype(int).tolist() == [3, 4]
    with pytest.raises(ValueError, match=r"from 4 to 4 .* index \[0\]"):
        filler.new(2, dtype, global_shape=6, offset=4)


def blend(index, table, weight):
    return table[index // 3, index % 3] * weight[0]


def test_a_function_indexes_its_arrays(every_device):
    table = np.arange(6).reshape(3, 2).T
    filler = pickle.loads(pickle.dumps(F.from_function(blend, table, [0.5])))
    assert filler.new((2, 3), device=every_device).tolist() == (table / 2).tolist()
    assert filler != F.from_function(blend, table + 1, [0.5])


@pytest.mark.parametrize("size", [7, 10**6])
def test_an_index_outside_a_functions_array(size):
    with pytest.raises(IndexError):
        F.from_function(blend, np.ones(((size - 1) // 3, 3)), [1]).new(size)
