import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import oceannb as onb

from .support import oracles
from .support.arrays import ALL, assert_same_bits

F = onb.Filler
INT64 = st.integers(-(2**63), 2**63 - 1)


@pytest.mark.parametrize("dtype", ALL)
def test_constants_and_eye_in_every_dtype(dtype, device):
    numpy_dtype = getattr(onb, dtype)
    assert_same_bits(onb.ones(3, 37, dtype=dtype, device=device), np.ones((3, 37), numpy_dtype))
    assert_same_bits(F.eye(2).new((5, 37), dtype, device=device), np.eye(5, 37, 2, numpy_dtype))


@given(
    st.floats(-6e4, 6e4) | st.integers(-60000, 60000),
    st.sampled_from(["float16", "bfloat16", "float32"]),
)
def test_a_constant_rounds_once(value, dtype):
    assert F.constant(value).new(1, dtype).item() == oracles.nearest(value, getattr(onb, dtype))


def test_special_constants():
    assert F.constant(1 + 2**-8 + 2**-40).new((), "bfloat16").item() == 1 + 2**-7
    assert np.signbit([onb.full(1, zero).item() for zero in (0.0, -0.0)]).tolist() == [False, True]
    assert math.isnan(onb.full(1, math.nan, dtype="float8_e4m3fn").item())
    assert onb.full(2, 2**64 - 1, dtype="uint64").tolist() == [2**64 - 1] * 2
    assert onb.full(3, 1 - 2j, dtype="complex128").tolist() == [1 - 2j] * 3


def test_range_cases():
    assert onb.arange(1, 1.6, 0.1).shape == (6,)
    assert onb.arange(0, 10**18 + 1, 10**16).tolist() == [k * 10**16 for k in range(101)]
    assert onb.arange(241, 273, dtype=onb.bfloat16)[15:18].tolist() == [256, 256, 258]
    thirds = [0, 3074457345618258602, 6148914691236517204, 2**63 - 1]
    assert onb.linspace(0, 2**63 - 1, 4, dtype=onb.int64).tolist() == thirds
    assert onb.linspace(0.0004, 0, 204, dtype="float64")[::203].tolist() == [0.0004, 0]
    assert onb.linspace(-1e308, 1e308, 3, dtype="float64").tolist() == [-1e308, 0, 1e308]
    assert onb.linspace(3, 9, 1).tolist() == [3] and onb.linspace(3, 9, 0).shape == (0,)
    assert onb.arange(5, 0).shape == (0,) and onb.arange(256, dtype="uint8")[-1].item() == 255


@given(st.floats(-100, 100), st.floats(-100, 100), st.floats(0.1, 9), st.booleans())
def test_real_arange(start, stop, size, down):
    step, expected = -size if down else size, []
    while (value := start + len(expected) * step) * step < stop * step:
        expected.append(value)
    assert onb.arange(start, stop, step, dtype="float64").tolist() == expected


@given(INT64, INT64, st.integers(1, 99), st.sampled_from(["int64", "float32"]))
def test_integer_arange(start, stop, pieces, dtype):
    step = (stop - start) // pieces or 1
    expected = oracles.cast(np.array(range(start, stop, step), object), dtype)
    assert_same_bits(onb.arange(start, stop, step, dtype=dtype), expected)


@given(
    INT64 | st.floats(-1e4, 1e4, width=16),
    INT64,
    st.integers(2, 99) | st.integers(2, 2**62),
    st.data(),
)
def test_integer_linspace_is_exact(start, stop, count, data):
    first = data.draw(st.integers(0, count - 2) | st.just(count - 2))
    actual = F.linspace(start, stop).new(2, "int64", global_shape=count, offset=first)
    step = (stop - Fraction(start)) / (count - 1)
    assert actual.tolist() == [math.floor(Fraction(start) + i * step) for i in (first, first + 1)]


@given(st.floats(-1e3, 1e3), st.floats(-1e3, 1e3), st.integers(2, 300))
def test_real_linspace(start, stop, count):
    actual = onb.linspace(start, stop, count, dtype="float64").numpy()
    assert (actual[0], actual[-1]) == (start, stop)
    np.testing.assert_allclose(actual, np.linspace(start, stop, count), rtol=0, atol=1e-12)


def test_eye_is_batched_and_sharded():
    block = F.eye(-1).new((2, 3, 2), global_shape=(9, 6, 6), offset=(4, 2, 1))
    assert_same_bits(block, np.stack([np.eye(6, k=-1, dtype="f4")[2:5, 1:3]] * 2))


def test_local_convolution_case():
    filler = F.local_convolution(2, 3, 2, [[1, 2], [3, 4]], random=False)
    assert filler.new((6, 2)).T.tolist() == [[1, 2, 0, 3, 4, 0], [0, 1, 2, 0, 3, 4]]


@given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 4), st.integers(1, 3))
def test_local_convolution_is_a_convolution(field, wider, taller, features):
    random, width, height = np.random.default_rng(1), field + wider, field + taller
    filters, image = (
        random.normal(size=(features, field, field)),
        random.normal(size=(height, width)),
    )
    shape = (height * width, features * (taller + 1) * (wider + 1))
    matrix = F.local_convolution(field, width, height, filters, False).new(shape, "float64")
    expected = torch.conv2d(torch.tensor(image)[None], torch.tensor(filters)[:, None]).ravel()
    np.testing.assert_allclose(image.ravel() @ matrix, expected, atol=1e-12)
    noisy = F.local_convolution(field, width, height, filters, seed=3).new(shape, "float64")
    assert (noisy == matrix * F.uniform(seed=3).new(shape, "float64")).all()


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 7), (7, 3)])
@pytest.mark.parametrize("layout", ["TZYX", "XYZT"])
def test_a_new_eye(shape, layout, device):
    made = onb.eye(*shape, dtype="uint8", layout=layout, device=device)
    assert_same_bits(made, np.eye(*shape, dtype="u1"))
    assert_same_bits(onb.eye(*shape, out=np.full(shape, 5.0)), np.eye(*shape))
