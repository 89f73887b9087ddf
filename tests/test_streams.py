"""The streams, against known answers and against their written specification."""

import hashlib
import math
from fractions import Fraction

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oceannb as onb
from oceannb.backends.machine import traced
from oceannb.formulas import coefficients
from oceannb.formulas.philox import Key, halves, philox
from oceannb.random import bits_at, normal64_at, normal_at, uniform64_at, uniform_at

from .support import oracles
from .support.arrays import NARROW, assert_same_bits

F = onb.Filler
WORDS = st.integers(0, 2**64 - 1)
FIRSTS = st.one_of(st.integers(0, 100), st.integers(0, 2**62 - 100))


@traced(numba.types.UniTuple(numba.uint32, 4))
def _block(machine, number, seed, stream):
    return philox(*halves(number), Key(seed, stream))


@pytest.mark.parametrize(
    "counter, key, expected",
    [
        ((0, 0, 0, 0), (0, 0), "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_known_answers(counter, key, expected):
    words = tuple(int(word, 16) for word in expected.split())
    number, stream, seed = np.array(counter + key, np.uint32).view(np.uint64)
    assert numba.njit(lambda a, b, c: _block(a, b, c))(number, seed, stream) == words
    assert oracles.philox(counter, key) == words


def block_of(filler, dtype, first, count=70):
    return filler.new(count, dtype, global_shape=2**62, offset=first).tolist()


@given(WORDS, WORDS, FIRSTS)
def test_standard_uniform(seed, stream, first):
    filler = F.uniform(seed=seed, stream=stream)
    for dtype, bits, digits in (("float32", 32, 24), ("float64", 64, 53)):
        draws = [oracles.draw(seed, stream, first + i, bits) for i in range(70)]
        assert block_of(filler, dtype, first) == [(d >> (bits - digits)) / 2**digits for d in draws]


@given(st.integers(-(2**63), 2**63 - 1), st.integers(1, 64), st.data())
def test_integers(low, width, data):
    span = min(data.draw(st.integers(2 ** (width - 1), 2**width)), 2**63 - low)
    bits = 64 if span < 2**32 or span == 2**64 else 128
    expected = [low + (oracles.draw(1, 0, i, bits) * span >> bits) for i in range(9, 79)]
    assert block_of(F.uniform(low, low + span, seed=1), "int64", 9) == expected


def specified_normal_pair(a, b, dtype):
    """Follows `docs/pages/streams.md` step by step, in exact arithmetic."""
    single, bits = dtype == "float32", 8 * np.dtype(dtype).itemsize

    def rn(x):
        return Fraction(oracles.nearest(x, dtype))

    def horner(x, name):
        total = 0
        for coefficient in reversed(getattr(coefficients, f"{name}{bits}")):
            total = rn(total * x + Fraction(coefficient))
        return total

    u = (
        rn(rn(a >> 1) / 2**31 + Fraction(1, 2**32))
        if single
        else rn((rn(a) + Fraction(1, 2)) / 2**64)
    )
    e = 0
    while u < rn(math.sqrt(0.5)):
        u, e = 2 * u, e - 1
    m = u - 1
    if single:
        fraction = rn(horner(m, "LOG") * rn(m * m) + m)
    else:
        s = rn(m / rn(m + 2))
        fraction = rn(s * rn(horner(rn(s * s), "LOG") * rn(s * s) - m) + m)
    radius = Fraction(float(np.sqrt(np.dtype(dtype).type(-2 * rn(e * rn(math.log(2)) + fraction)))))
    quadrant, rest = divmod(b + 2 ** (bits - 3), 2 ** (bits - 2))
    rest -= 2 ** (bits - 3)
    r = rn(rest) / 2**31 if single else Fraction(rest >> 10, 2**53)
    z = rn(r * r)
    sine = rn(r * rn(math.pi) + rn(rn(r * z) * horner(z, "SIN")))
    cosine = rn(horner(z, "COS") * z + 1)
    for _ in range(quadrant):
        sine, cosine = cosine, -sine
    return [rn(rn(radius * x) * rn(0.02) + rn(0.1)) for x in (cosine, sine)]


@pytest.mark.parametrize("dtype, bits", [("float32", 32), ("float64", 64)])
def test_normal_follows_its_specification(dtype, bits):
    draws = [oracles.draw(11, 2, i, bits) for i in range(600)]
    expected = [
        x for i in range(0, 600, 2) for x in specified_normal_pair(*draws[i : i + 2], dtype)
    ]
    assert F.normal(0.1, 0.02, seed=11, stream=2).new(600, dtype).tolist() == expected


def test_a_stream_name_is_its_digest():
    digest = hashlib.blake2b("层.weight".encode(), digest_size=8).digest()
    numbered = F.normal(seed=1, stream=int.from_bytes(digest, "little"))
    assert_same_bits(F.normal(seed=1, stream="层.weight").new(9), numbered.new(9))


def test_a_longer_tensor_starts_the_same():
    assert_same_bits(F.normal(seed=0).new(15), F.normal(seed=0).new((4, 4)).flatten()[:15])


def test_every_bit_of_the_seed_counts():
    assert not (F.normal(seed=1).new(9) == F.normal(seed=1 + 2**32).new(9)).any()


def test_column_shards_make_the_whole():
    filler = F.normal(0, 0.02, seed=1, stream="mlp.weight")
    shards = [
        filler.new((768, 768), global_shape=(768, 3072), offset=(0, 768 * k)) for k in range(4)
    ]
    assert_same_bits(np.hstack(shards), filler.fill(np.empty((768, 3072), np.float32)))


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("kind", ["normal", "log_normal", "exponential"])
def test_narrow_floats_are_float32_rounded(kind, dtype):
    filler = getattr(F, kind)(seed=2)
    assert_same_bits(filler.new(5000, dtype), filler.new(5000).numpy().astype(getattr(onb, dtype)))


ELEMENTS = [
    (uniform_at, "uniform", "float32"),
    (uniform64_at, "uniform", "float64"),
    (normal_at, "normal", "float32"),
    (normal64_at, "normal", "float64"),
]


@pytest.mark.parametrize("element, kind, dtype", ELEMENTS)
def test_single_elements_equal_the_bulk_fill(element, kind, dtype, every_device):
    seed = 2**64 - 5
    bulk = getattr(F, kind)(seed=seed, stream="paths").new(3001, dtype).numpy()
    assert_same_bits(element(seed, "paths", 3000), bulk[3000])
    filler = F.from_function(lambda i, seed: element(seed, "paths", i), seed)
    assert_same_bits(filler.new(3001, dtype, device=every_device), bulk)


@pytest.mark.parametrize("element, kind, dtype", ELEMENTS)
def test_a_callers_fastmath_does_not_reach_the_formula(element, kind, dtype):
    @numba.njit(fastmath=True)
    def loop(out, stream):
        for i in range(out.size):
            out[i] = element(3, stream, i)
        return out

    assert_same_bits(
        loop(np.empty(9999, dtype), 4), getattr(F, kind)(seed=3, stream=4).new(9999, dtype)
    )


@given(WORDS, WORDS, WORDS)
def test_bits_at(seed, stream, index):
    assert bits_at(seed, stream, index) == oracles.word(seed, stream, index)


@pytest.mark.parametrize("arguments", [(-1, 0, 0), (0, 2**64, 0), (0, 0, -1), (0, 0, 1.5)])
def test_bad_arguments_of_an_element(arguments):
    with pytest.raises((TypeError, ValueError)):
        normal_at(*arguments)
