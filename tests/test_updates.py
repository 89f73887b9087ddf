"""`add_to` and `multiply_into`."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb

from .support import oracles
from .support.arrays import Guarded, assert_same_bits, blocks, placed
from .support.catalogue import CASES, SHAPE
from .support.sweeps import sweep

F = onb.Filler


def noise(shape, dtype):
    return np.asarray(np.random.default_rng(1).normal(size=shape)).astype(getattr(onb, dtype))


def expected(method, before, values, alpha):
    working = values.dtype
    with np.errstate(all="ignore"):
        if method == "add_to":
            return oracles.fma(alpha, values, before, working).astype(before.dtype)
        return np.asarray(before.astype(working) * (values * working.type(alpha)), before.dtype)


def check_update(data, method, dtype, device):
    shape, where, inside = data.draw(blocks())
    filler = data.draw(st.sampled_from([F.normal(seed=1), F.arange(0.5, 0.25)]))
    before, alpha = noise(shape, dtype), data.draw(st.floats(-9, 9))
    target = placed(data, before, device)
    assert getattr(filler, method)(target.tensor, alpha, **where) is target.tensor
    values = filler.new(where["global_shape"], "f8" if dtype == "float64" else "f4").numpy()
    target.assert_holds(expected(method, before, values[inside], alpha))


KINDS = [("add_to", "float32"), ("multiply_into", "bfloat16"), ("add_to", "float64")]
KINDS += [("multiply_into", "float32"), ("add_to", "float8_e5m2"), ("multiply_into", "float64")]


@pytest.mark.parametrize("kind", sweep(KINDS, *KINDS[:2]), ids=str)
@given(data=st.data())
def test_any_block_in_any_strides(data, kind, device):
    check_update(data, *kind, device)


@pytest.mark.parametrize("kind", sweep(KINDS, KINDS[0]), ids=str)
@settings(max_examples=12)
@given(data=st.data())
def test_any_strides_on_the_emulated_gpu(data, kind, emulated_gpu):
    check_update(data, *kind, emulated_gpu)


DOUBLES = [name for name in CASES if name.endswith("float64")]


@pytest.mark.parametrize("name", sweep(DOUBLES, "window hann, float64", "from_function, float64"))
def test_every_filler_updates(name):
    before = noise(SHAPE, "float64")
    for order in "CF":
        after = CASES[name].add_to(before.copy(order), -2)
        assert_same_bits(after, before - 2 * CASES[name].new(SHAPE).numpy())


@pytest.mark.parametrize(
    "shape, order",
    [
        ((7_000_003,), (0,)),
        ((1031, 1033), (1, 0)),
        ((3, 301, 303), (1, 2, 0)),
        ((301, 303, 3), (2, 0, 1)),
        ((19, 21, 23, 25), (3, 1, 0, 2)),
    ],
)
@pytest.mark.parametrize("filler", [F.uniform(seed=1), F.window("hann")], ids=["random", "window"])
def test_each_element_of_a_large_target_is_updated_once(filler, shape, order):
    target = Guarded(shape, "float32", (order, [1] * len(shape), [0] * len(shape)))
    filler.add_to(target.tensor.fill(1), 2)
    target.assert_holds(1 + 2 * filler.new(shape).numpy())


def test_a_function_that_raises_has_updated_no_element_twice():
    def picky(index):
        if index == 900_001:
            raise OverflowError
        return 1.0

    target = np.zeros(10**6)
    with pytest.raises(OverflowError):
        F.from_function(picky).add_to(target)
    assert target.max() == 1


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_targets(dtype, every_device):
    before = (np.arange(70) + 1j * np.arange(70)[::-1]).astype(dtype)
    for filler, values in [(F.arange(), np.arange(70)), (F(2 - 3j), 2 - 3j)]:
        target = onb.tensor(before, device=every_device)
        assert filler.add_to(target, 2).tolist() == (before + 2 * values).tolist()
        filler.multiply_into(target, 0.5)
        assert target.tolist() == ((before + 2 * values) * values / 2).tolist()


def test_nans_have_the_same_bits_everywhere(every_device):
    target = onb.tensor([np.inf, -np.nan, 1], device=every_device)
    assert_same_bits(F.zero().multiply_into(target), np.array([np.nan, np.nan, 0], "f4"))


def test_updates_wait_for_fills_and_take_streams_in_turn():
    target = onb.empty(10**6)
    F.normal().fill_async(target)
    F.normal().add_to(target)
    assert_same_bits(target, sum(F.normal(seed=0, stream=k).new(10**6) for k in (0, 1)))


def test_parameters_are_updated_but_recorded_results_are_not():
    parameter = torch.nn.Parameter(torch.ones(3))
    result, loss = parameter * 2, (parameter * parameter).sum()
    for target in (result, result[1:], onb.as_tensor(result)):
        with pytest.raises(ValueError, match="autograd"):
            F(1).add_to(target)
    F(1).add_to(parameter[1:])
    assert parameter.tolist() == [1, 2, 2] and result.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize(
    "filler, dtype, options, error, message",
    [
        (F.normal(), "int32", {}, TypeError, "floating-point or complex"),
        (F.uniform(), "bool", {}, TypeError, "floating-point or complex"),
        (F(1j), "float32", {}, TypeError, "complex"),
        (F.normal(), "float32", {"alpha": np.nan}, ValueError, "alpha"),
        (F.normal(), "float32", {"alpha": 1e39}, ValueError, "alpha"),
        (F.normal(), "float32", {"alpha": 1j}, TypeError, "alpha"),
        (F.normal([1, 2]), "float32", {}, ValueError, "broadcast"),
        (F.normal(), "float32", {"global_shape": 9, "offset": 0}, ValueError, "needs a seed"),
    ],
)
def test_bad_input_writes_nothing_and_takes_no_stream(filler, dtype, options, error, message):
    target = np.ones(3, dtype)
    for update in (filler.add_to, filler.multiply_into):
        with pytest.raises(error, match=message):
            update(target, **options)
    assert (target == 1).all()
    assert_same_bits(onb.rand(1), F.uniform(seed=0).new(1))
