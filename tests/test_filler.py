import decimal
import fractions
import pickle

import numba
import numpy as np
import pytest
import torch

import oceannb as onb

from .support.arrays import assert_same_bits

F = onb.Filler
NAN, INF = float("nan"), float("inf")


def test_short_forms():
    normal = F.normal(1, 2, seed=3, dtype="float64")
    assert F().is_empty and not normal.is_empty and F(normal) is normal
    assert F(2.5) == F.constant(2.5) == F(np.float32(2.5))
    assert F(onb.int8) == F("int8") == F(torch.int8) == F.zero("int8")
    assert F([1, 2]) == F.copy_of(np.array([1, 2]))
    assert F(-1, 1, seed=3) == F(-1, 1, 3) == F.uniform(-1, 1, seed=3)
    assert F(onb.float64, 1, 2, seed=3) == normal == F(onb.FillerType.NORMAL, "f8", normal.args)


def test_what_a_filler_tells_of_itself():
    filler = F.normal(0, 0.02, seed=1, stream="w", dtype=onb.bfloat16)
    assert repr(filler) == "Filler.normal(mean=0, std=0.02, seed=1, stream='w', dtype='bfloat16')"
    assert (filler.kind, dict(filler.args)) == (
        "normal",
        {"mean": 0, "std": 0.02, "seed": 1, "stream": "w"},
    )
    assert filler.new(2).dtype == onb.bfloat16 and filler.fill(np.empty(2)).dtype == onb.float64
    assert filler.replace(std=1, stream=2) == F.normal(seed=1, stream=2, dtype="bfloat16")
    with pytest.raises(AttributeError):
        filler.kind = "uniform"
    with pytest.raises(TypeError):
        filler.args["std"] = 1


@pytest.mark.parametrize(
    "half",
    [
        np.float32(0.5),
        np.array(0.5),
        torch.tensor(0.5),
        fractions.Fraction(1, 2),
        decimal.Decimal("0.5"),
    ],
)
@pytest.mark.parametrize("shape", [[2, 3], np.array([2, 3]), torch.Size([2, 3]), (np.int8(2), 3)])
def test_usual_spellings(half, shape):
    expected = F.normal(0.5, 0.5, seed=4).new((2, 3), "float64")
    assert_same_bits(F.normal(half, half, seed=np.uint64(4)).new(shape, torch.double), expected)


def test_copy_of_is_a_broadcast_snapshot(device):
    source = np.arange(4.0) + 0.5
    filler = F.copy_of(source)
    source[:] = 0
    assert (
        filler.new((2, 2), "int8", device=device, global_shape=(5, 4), offset=(1, 2)).tolist()
        == [[2, 3]] * 2
    )
    with pytest.raises(ValueError, match="read-only"):
        filler.args["source"].fill(0)


def test_registered_kinds():
    F.register("around", lambda centre, radius=1: F.uniform(centre - radius, centre + radius))
    assert F.create("around", "int8", [5]) == F.uniform(4, 6, dtype="int8")
    assert F.create("around", args={"centre": 0, "radius": 2}) == F.uniform(-2, 2)
    F.register("broken", lambda: 3)
    with pytest.raises(TypeError, match="not a Filler"):
        F.create("broken")


def staircase(index, width, rise):
    return index // width * rise


def test_a_users_function(device):
    filler = pickle.loads(pickle.dumps(F.from_function(staircase, 3, 0.5)))
    block = filler.new(
        (2, 2), device=device, global_shape=(2**31, 6), offset=(2**30, 2), dtype="f8"
    )
    assert block.tolist() == [[2**30, 2**30 + 0.5], [2**30 + 1, 2**30 + 1.5]]
    assert filler.replace(params=(1, 200)).new(3, "uint8", device=device).tolist() == [0, 200, 144]
    assert F.from_function(numba.njit(lambda i: i % 2 == 0)).new(3, bool).tolist() == [
        True,
        False,
        True,
    ]


def test_a_functions_defaults_apply():
    assert F.from_function(lambda i, a, b=0.5: a * i + b, 2).new(2).tolist() == [0.5, 2.5]


def test_a_function_that_cannot_compile_is_named():
    def uses_a_file(index):
        return len(open(str(index)).read())

    with pytest.raises(TypeError, match="uses_a_file") as caught:
        F.from_function(uses_a_file)
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("size", [200, 1_000_000])
def test_an_exception_in_a_users_function_arrives(size):
    def picky(index):
        if index == 150:
            raise OverflowError("not this one")
        return index

    with pytest.raises(OverflowError, match="not this one"):
        F.from_function(picky).new(size)
    assert isinstance(
        F.from_function(picky).fill_async(np.empty((2, size))[:, 1:]).exception(60), OverflowError
    )


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: F.uniform(1, 1), ValueError, "less than"),
        (lambda: F.uniform(0, INF), ValueError, "finite"),
        (lambda: F.normal(0, -1), ValueError, "std"),
        (lambda: F.normal(0, NAN), ValueError, "NaN"),
        (lambda: F.normal("0"), TypeError, "mean"),
        (lambda: F.normal(seed=2**64), ValueError, "seed"),
        (lambda: F.normal(seed=-1), ValueError, "seed"),
        (lambda: F.normal(seed=1.5), TypeError, "seed"),
        (lambda: F.normal(stream=3), ValueError, "needs a seed"),
        (lambda: F.normal(seed=1, generator=onb.Generator(1)), ValueError, "not both"),
        (lambda: F.normal(sed=1), TypeError, "sed"),
        (lambda: F.normal().replace(low=1), TypeError, "low"),
        (lambda: F.bernoulli(1.1), ValueError, r"\[0, 1\]"),
        (lambda: F.exponential(0), ValueError, "rate"),
        (lambda: F.truncated_normal(0, 1, 3), ValueError, "less than"),
        (lambda: F.kaiming_normal(mode="fan"), ValueError, "mode"),
        (lambda: F.kaiming_normal(nonlinearity="gelu"), ValueError, "nonlinearity"),
        (lambda: F.arange(0, 0), ValueError, "step"),
        (lambda: onb.arange(0, 1, 0), ValueError, "step"),
        (lambda: onb.arange(0, 1e300), ValueError, "too large"),
        (lambda: onb.linspace(INF, INF, 3, dtype="int64"), ValueError, "finite"),
        (lambda: F.local_convolution(4, 3, 9), ValueError, "does not fit"),
        (lambda: F.local_convolution(2, 3, 3, [1, 2, 3]), ValueError, "broadcast"),
        (lambda: F.create("normall"), ValueError, "did you mean 'normal'"),
        (lambda: F.register("normal", F), ValueError, "built-in"),
        (lambda: F.from_function(3), TypeError, "function"),
        (lambda: F.from_function(staircase, 1), TypeError, "staircase"),
        (lambda: F.from_function(lambda i: (i, i)), TypeError, "real number"),
        (lambda: onb.set_num_threads(0), ValueError, "at least 1"),
    ],
)
def test_bad_parameters(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    "filler, dtype, where, error, message",
    [
        (F(), "f4", {}, ValueError, "empty"),
        (F.normal(), "i4", {}, TypeError, "floating"),
        (F.uniform(), "c8", {}, TypeError, "complex"),
        (F.constant(300), "u1", {}, ValueError, "out of range"),
        (F.constant(1.5), "i4", {}, ValueError, "cannot hold"),
        (F.constant(NAN), "i4", {}, ValueError, "cannot hold"),
        (F.constant(1e9), "f2", {}, ValueError, "out of range"),
        (F.constant(1j), "f4", {}, TypeError, "complex"),
        (F.uniform(1.0001, 1.0002), "f2", {}, ValueError, "holds no"),
        (F.uniform(0.2, 0.8), "i4", {}, ValueError, "holds no"),
        (F.uniform(0, 257), "u1", {}, ValueError, "out of range"),
        (F.arange(253), "u1", {}, ValueError, "out of range"),
        (F.xavier_normal(), "f4", {}, ValueError, "fans"),
        (F.eye(), "f4", {}, ValueError, "dimensions"),
        (F.local_convolution(2, 2, 2), "f4", {}, ValueError, "needs shape"),
        (F.copy_of([1, 2]), "f4", {}, ValueError, "broadcast"),
        (F.normal(), "f4", {"global_shape": 9, "offset": 0}, ValueError, "needs a seed"),
        (F.zero(), "f4", {"global_shape": 9}, ValueError, "together"),
        (F.zero(), "f4", {"global_shape": 9, "offset": 6}, ValueError, "outside"),
        (F.zero(), "f4", {"global_shape": 9, "offset": -1}, ValueError, "outside"),
        (F.zero(), "f4", {"global_shape": (9, 9), "offset": (0, 0)}, ValueError, "dimensions"),
        (F.zero(), "f4", {"global_shape": 2**62 + 1, "offset": 0}, ValueError, r"2\*\*62"),
    ],
)
@pytest.mark.parametrize("method", ["fill", "fill_async"])
def test_a_refused_fill_writes_nothing(method, filler, dtype, where, error, message):
    target = np.full(4, 7, dtype)
    with pytest.raises(error, match=message):
        getattr(filler, method)(target, **where)
    assert (target == 7).all()
    assert_same_bits(F.normal().new(3), F.normal(seed=0).new(3))  # nor does it use up a stream
