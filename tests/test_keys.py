"""Sub-streams, other libraries' generators, and single elements of any distribution."""

import math
import pickle

import numba
import numpy as np
import pytest
import torch

import oceannb as onb
from oceannb.random import at, fold, stream_id

from .support import oracles
from .support.arrays import assert_same_bits
from .support.sweeps import sweep
from .test_fits import LAWS

F = onb.Filler


def test_a_tuple_is_a_folded_stream():
    filler = F.normal(seed=1, stream=("dropout", np.int8(7), 2))
    for same in (
        fold(fold("dropout", 7), 2),
        ["dropout", 7, 2],
        (fold(stream_id("dropout"), 7), 2),
    ):
        assert_same_bits(
            filler.replace(stream=same).new(9), pickle.loads(pickle.dumps(filler)).new(9)
        )
    numbers = {stream_id((a, b, c)) for a in range(30) for b in range(30) for c in range(30)}
    assert len(numbers) == 30**3 and fold(0, 0) == 12035550249420947055
    for bad, error in [((), ValueError), (("a", -1), ValueError), (("a", "b"), TypeError)]:
        with pytest.raises(error, match="stream"):
            F.normal(seed=1, stream=bad)


def test_folding_in_compiled_code():
    named = numba.njit(lambda step: fold(fold("dropout", step), 2))
    numbered = numba.njit(lambda stream: fold(stream, 2))
    for step in range(6):
        assert named(step) == numbered(fold("dropout", step)) == stream_id(("dropout", step, 2))


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_numpys_generator_keys_each_fill(bits):
    keys = np.random.Generator(bits(1)).integers(2**64, size=(2, 2), dtype="u8").tolist()
    filler = F.normal(generator=np.random.Generator(bits(1)))
    for seed, stream in keys:
        part = filler.new(3, global_shape=9, offset=6)
        assert_same_bits(part, F.normal(seed=seed, stream=stream).new(9)[6:])


def test_torchs_generator_keys_each_fill():
    generator = torch.Generator().manual_seed(1)
    state, first = generator.get_state(), onb.randn(3, generator=generator)
    assert first.tolist() != onb.randn(3, generator=generator).tolist()
    words = torch.empty(2, dtype=torch.int64).random_(
        -(2**63), None, generator=generator.set_state(state)
    )
    seed, stream = words.numpy().view("u8").tolist()
    assert_same_bits(first, F.normal(seed=seed, stream=stream).new(3))


SINGLES = [
    ("normal", "float32", (1, 2)),
    ("poisson", "int64", (100,)),
    ("gamma", "float64", (0.5,)),
]
SINGLES += [
    ("uniform", "int64", (-5, 2**40)),
    ("uniform", "float32", ()),
    ("bernoulli", "bool", (0.4,)),
]
SINGLES += [
    ("exponential", "float32", (3,)),
    ("log_normal", "float64", (0.5,)),
    ("uniform", "uint8", (0, 9.5)),
]
SINGLES += [(kind, "float32", listed[0]) for kind, (_, listed) in LAWS.items()]


@pytest.mark.parametrize("single", sweep(SINGLES, *SINGLES[:2]), ids=str)
def test_single_elements_equal_the_bulk_fill(single):
    kind, dtype, parameters = single
    f, bulk = at(kind, dtype), getattr(F, kind)(*parameters, seed=3, stream=4).new(200, dtype)

    @numba.njit(fastmath=True)
    def each(out, parameters):
        for i in range(out.size):
            out[i] = f(3, 4, i, *parameters)
        return out

    assert_same_bits(each(np.empty(200, dtype), parameters), bulk)
    assert f(3, 4, 199, *parameters) == bulk[199].item()


def test_a_literal_name_and_a_default_in_compiled_code():
    gamma = at("gamma", "float32")
    assert numba.njit(lambda: gamma(3, "a", 0, 2))() == F.gamma(2, seed=3, stream="a").new(1).item()


def test_single_elements_in_a_cuda_kernel(emulated_gpu):
    from numba import cuda

    from oceannb.backends.cuda.launches import Launchable

    from .support import cubins, emulation

    poisson, out = at("poisson", "int64"), np.zeros(40, np.int64)
    store = onb.backends.machine.traced()(lambda machine, address, x: machine.store(address, x))

    @cuda.jit
    def kernel(words):
        (address, step), i = words, cuda.threadIdx.x
        store(address + 8 * np.int64(i), poisson(3, fold("a", step), i, 3.0 * i))

    built = cubins.build(Launchable(kernel, (2,), (40, 1), None))
    emulation.HostKernel(built.library).run(1, (40, 1), (out.ctypes.data, 5))
    assert_same_bits(out, F.poisson(3 * np.arange(40), seed=3, stream=("a", 5)).new(40))


BAD = [
    ("gamma", "float64", (-5.0,)),
    ("normal", "float32", (1e39,)),
    ("normal", "float64", (0.0, math.nan)),
    ("uniform", "float64", (1.0, 1.0)),
    ("uniform", "uint8", (0, 257)),
    ("poisson", "int64", (math.inf,)),
    ("poisson", "float64", (math.nan,)),
    ("binomial", "int16", (2.5, 0.5)),
    ("negative_binomial", "int64", (1e200, 0.5)),
    ("triangular", "float32", (0, 2, 1)),
]


@pytest.mark.parametrize("bad", sweep(BAD, BAD[0], BAD[5]), ids=str)
def test_a_bad_parameter_gives_no_plausible_number_in_compiled_code(bad):
    kind, dtype, parameters = bad
    f = at(kind, dtype)
    with pytest.raises(ValueError):
        f(1, 2, 3, *parameters)
    value = numba.njit(lambda parameters: f(1, 2, 3, *parameters))(parameters)
    if "float" in dtype:
        assert math.isnan(value)
    else:
        assert value == (np.iinfo(dtype).min or np.iinfo(dtype).max)


def test_bad_requests_for_single_elements():
    with pytest.raises(ValueError, match="did you mean 'poisson'"):
        at("poison", "int64")
    with pytest.raises(TypeError, match="floating"):
        at("gamma", "int64")
    with pytest.raises(ValueError, match="lam"):
        at("poisson", "int64")(1, 0, 0, -1)


@pytest.mark.parametrize("kind", onb.FillerType)
def test_no_built_in_kind_can_be_replaced(kind):
    with pytest.raises(ValueError, match="built-in"):
        F.register(str(kind), lambda: F(7))


def key(seed, stream, part, attempt=0):
    number = part * 2**32 + attempt
    derived = [oracles.draw(seed, stream, 2 * (2**63 + number) + k, 64) for k in (0, 1)]
    return derived if number else (seed, stream)


def positive(draw):
    return (draw + 0.5) / 2**64


def naive_gamma(i, shape):
    """As `streams.md` has it, in Python's own arithmetic."""
    d = shape + (shape < 1) - 1 / 3
    for attempt in range(99):
        first, second = (oracles.draw(*key(1, 2, 0, attempt), i // 2 * 2 + k, 64) for k in (0, 1))
        turn = (math.sin if i % 2 else math.cos)(math.tau * second / 2**64)
        x = math.sqrt(-2 * math.log(positive(first))) * turn
        v, u = (
            (1 + x / (3 * math.sqrt(d))) ** 3,
            1 - (oracles.word(*key(1, 2, 1, attempt), i) + 0.5) / 2**32,
        )
        if v > 0 and math.log(u) < x * x / 2 + d - d * v + d * math.log(v):
            return (
                d
                * v
                * (positive(oracles.draw(*key(1, 2, 2), i, 64)) ** (1 / shape) if shape < 1 else 1)
            )


def naive_poisson(i, lam):
    b = 0.931 + 2.53 * math.sqrt(lam)
    a = -0.059 + 0.02483 * b
    for attempt in range(99):
        u, v = (positive(oracles.draw(*key(1, 2, 0, attempt), 2 * i + k, 64)) for k in (0, 1))
        margin = 0.5 - abs(u - 0.5)
        k = math.floor((2 * a / margin + b) * (u - 0.5) + lam + 0.43)
        height = v * 1.005 * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
        if k > 0 and math.log(height) <= k * math.log(lam) - lam - math.lgamma(k + 1):
            return k


def test_rejection_samplers_against_naive_ones():
    for shape in (0.3, 1.2):
        actual = F.gamma(shape, seed=1, stream=2).new(300, "float64")
        np.testing.assert_allclose(actual, [naive_gamma(i, shape) for i in range(300)], 1e-11)
    assert F.poisson(60.5, seed=1, stream=2).new(300).tolist() == [
        naive_poisson(i, 60.5) for i in range(300)
    ]
