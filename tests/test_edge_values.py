"""Values at the edges of what a dtype or a parameter can be."""

import pickle
import types
from fractions import Fraction

import numba
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import oceannb as onb
from oceannb.backends.machine import traced
from oceannb.formulas import distributions

from .support import oracles

F = onb.Filler


def test_exponential_is_never_zero(every_device):
    where = {"global_shape": 2**24, "offset": 9403159, "device": every_device}
    before, value, after = F.exponential(seed=3).new(3, **where).tolist()
    assert value == 2**-26 and min(before, after) > 1e-3


def test_exponential_of_the_largest_64_bit_draw():
    @traced(numba.float64)
    def value(machine, draw):
        sample = types.SimpleNamespace(draw=lambda width: draw)
        return distributions.exponential(sample, onb.float64, machine.constant(1, onb.float64))

    assert numba.njit(lambda draw: value(draw))(np.uint64(2**64 - 1)) == 2**-55


def test_linspace_cases(every_device):
    assert onb.linspace(-1, 1, 11, device=every_device)[5].item() == 0
    assert onb.linspace(-40, 46, 11, dtype="float64", device=every_device)[5].item() == 3
    tiny = onb.linspace(0, 3e-323, 10, dtype="float64", device=every_device).tolist()
    assert tiny == sorted(tiny) and tiny[-1] == 3e-323


ENDS = st.integers(-99, 99) | st.floats(-1e3, 1e3) | st.floats(-6e4, 6e4, width=16)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@given(start=ENDS, stop=ENDS, count=st.integers(2, 60) | st.integers(2, 2**62), data=st.data())
def test_linspace_is_exact_where_it_can_be(dtype, start, stop, count, data):
    step, size = (Fraction(stop) - Fraction(start)) / (count - 1), min(count, 60)
    crossing = round(-Fraction(start) / step) - 9 if step else 0
    first = min(max(data.draw(st.sampled_from([0, crossing, count // 3, count])), 0), count - size)
    actual = F.linspace(start, stop).new(size, dtype, global_shape=count, offset=first).tolist()
    assert actual == sorted(actual, reverse=step < 0)
    for i, value in enumerate(actual, first):
        true = Fraction(start) + i * step
        gap = 0 if oracles.nearest(true, dtype) == true else np.spacing(abs(np.array(value, dtype)))
        assert abs(Fraction(value) - true) <= float(gap)


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.floats(-9, 9), min_size=1, max_size=4))
@example([2**53 + 1, 1.0])
def test_each_number_of_a_list_is_cast_alone(numbers):
    for dtype in map(np.dtype, ("int64", "float32", "float64", "complex64")):
        assert onb.tensor(numbers, dtype).tolist() == [oracles.cast_one(x, dtype) for x in numbers]


def test_lists_of_wide_integers():
    assert onb.tensor([np.uint64(2**53 + 1), 1], "int64").tolist() == [2**53 + 1, 1]
    assert onb.tensor([2**64 + 2**40 + 1], "float32").item() == 2**64 + 2**41
    assert onb.tensor([2**64 + 2**40 + 1, 1j]).tolist() == [2**64 + 2**41, 1j]


@pytest.mark.parametrize("library", [onb, torch])
@pytest.mark.parametrize("values", [[1.5, -2.0], [[1.5], [3.0]]])
def test_a_list_of_bfloat16_tensors(library, values):
    rebuilt = onb.tensor(list(library.tensor(values, dtype=torch.bfloat16)))
    assert rebuilt.tolist() == values and rebuilt.dtype == onb.bfloat16


def test_complex_constants_keep_the_signs_of_zeros():
    for parts in [(-1, -0.0), (-0.0, 0.0), (-0.0, -0.0)]:
        assert repr(onb.full(1, complex(*parts)).item()) == repr(complex(*parts))


def test_default_truncation_narrower_than_the_dtypes_steps():
    assert F.truncated_normal(0.3, 1e-4).new(1, "bfloat16").item() == 0.30078125
    assert F.truncated_normal(0.3, 1e-4, high=0.3).new(1, "bfloat16").item() == 0.298828125
    assert F.truncated_normal(1, 1e-20).new(1, "float64").item() == 1


def echo(index, x):
    return x // 2


def test_equal_fillers_give_equal_bits():
    assert F.constant(0.0) != F.constant(-0.0) and F.constant(0j) != F.constant(complex(0, -0.0))
    assert F.arange(2**53, 1) != F.arange(2.0**53, 1.0)
    assert F.from_function(echo, 1) != F.from_function(echo, 1.0)
    assert F.normal(0, 1) == F.normal(0.0, 1.0) and hash(F(1)) == hash(F(1.0))
    assert pickle.loads(pickle.dumps(F(np.nan))) == F(np.nan)


def test_numba_takes_any_stream_id():
    one = numba.njit(lambda stream: onb.random.uniform_at(1, stream, 0))
    for name in ("noise", "paths", "noise"):
        assert one(onb.random.stream_id(name)) == F.uniform(seed=1, stream=name).new(1).item()


SCALE, TABLE = 2, np.array([1, 2])


def test_a_new_filler_sees_what_its_function_reads_now(monkeypatch):
    shift = 0

    def f(index):
        return TABLE[index] * SCALE + shift

    fillers = [F.from_function(f)]
    monkeypatch.setitem(globals(), "SCALE", 3)
    fillers.append(F.from_function(f))
    shift = 10
    fillers.append(F.from_function(f))
    monkeypatch.setitem(globals(), "TABLE", np.array([0, 1]))
    fillers.append(F.from_function(f))
    assert [x.new(2).tolist() for x in fillers] == [[2, 4], [3, 6], [13, 16], [10, 13]]
    assert len(set(fillers)) == 4 and fillers[-1] == F.from_function(f)
    assert len({filler.to_dask(2).name for filler in fillers}) == 4
