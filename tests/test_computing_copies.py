"""`copy` with a scale, a shift, a rounding, saturation or a block."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb

from .support import oracles
from .support.arrays import (
    ALL,
    Guarded,
    arrangements,
    assert_same_bits,
    blocks,
    broadcasting,
    placed,
)
from .support.sweeps import sweep
from .test_casts import edge_values

F = onb.Filler
REAL = [name for name in ALL if "complex" not in name]
PAIRS = [("uint8", "float32"), ("int32", "float16"), ("float32", "int8"), ("float64", "float64")]


def check_scaled(data, source, target, device):
    random, block = np.random.default_rng(1), data.draw(blocks())
    shape, where, _ = block
    src, values = broadcasting(data, lambda size: random.uniform(0, 99, size).astype(source), block)
    options, terms = {}, [1, -0.0]
    for k, name in enumerate(("scale", "shift")):
        form = data.draw(st.sampled_from(["array", "scalar", "none"]))
        if form == "array":
            array, terms[k] = broadcasting(data, lambda size: random.normal(size=size), block)
            options[name] = placed(data, array, data.draw(st.sampled_from([device, "cpu"]))).tensor
        elif form == "scalar":
            options[name] = terms[k] = data.draw(st.floats(-3, 3))
    dst = Guarded(shape, target, data.draw(arrangements(shape)), device)
    assert onb.copy(dst.tensor, placed(data, src, device).tensor, **options, **where) is dst.tensor
    working = "float64" if {source, target} & {"int32", "float64"} else "float32"
    dst.assert_holds(oracles.cast(oracles.fma(values, *terms, working), target))


@pytest.mark.parametrize("pair", sweep(PAIRS, PAIRS[0]), ids=str)
@settings(max_examples=40)
@given(data=st.data())
def test_scaled_blocks_in_any_strides(data, pair, device):
    check_scaled(data, *pair, device)


@pytest.mark.parametrize("channels", sweep([2, 3, 6, 7, 8, 9], 3))
@settings(max_examples=6)
@given(data=st.data(), pixels=st.integers(3000, 40_000))
def test_a_term_for_each_channel_of_many_tiles(data, pixels, channels):
    random, shape = np.random.default_rng(1), (pixels, channels)
    src, (scale, shift) = random.integers(0, 256, shape, "u1"), random.normal(size=(2, channels))
    steps = [data.draw(st.sampled_from([1, 1, -1])) for _ in shape]
    dst = Guarded(shape, "float32", ([0, 1], steps, [data.draw(st.integers(0, 9)), 0]))
    onb.copy(dst.tensor, src, scale=scale, shift=shift)
    dst.assert_holds(oracles.fma(src, scale, shift, "float32"))


@pytest.mark.parametrize("dtype", sweep(["uint8", "float32", "float64", "complex64"], "float32"))
def test_a_term_for_each_channel_of_a_streamed_target(dtype):
    pixels, scale = (25 << 20) // (3 * np.dtype(dtype).itemsize), np.float32([1, 2, 3])
    src = np.random.default_rng(1).integers(0, 64, (pixels, 3), "u1")
    dst = np.zeros(1 + src.size, dtype)[1:].reshape(src.shape)
    assert (onb.copy(dst, src, scale=scale, shift=scale + 9) == src * scale + scale + 9).all()


@pytest.mark.parametrize("pair", sweep(PAIRS, PAIRS[0]), ids=str)
@settings(max_examples=10)
@given(data=st.data())
def test_scaled_blocks_on_the_emulated_gpu(data, pair, emulated_gpu):
    check_scaled(data, *pair, emulated_gpu)


def check_overlap(data, device):
    def piece(shape):
        starts = [data.draw(st.integers(0, 12 - n)) for n in shape]
        slices = tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))
        turned, step = data.draw(st.booleans()), data.draw(st.sampled_from([1, 1, -1]))
        return lambda array: (array.T if turned else array)[::step][slices]

    shape = data.draw(st.sampled_from([(12, 12), (11, 12), (9, 5)]))
    dst, src, scale = piece(shape), piece(shape), piece((1, shape[1]))
    expected = np.arange(144.0).reshape(12, 12)
    tensor = onb.tensor(expected, device=device)
    dst(expected)[...] = src(expected) * scale(expected) + dst(expected)
    onb.copy(dst(tensor), src(tensor), scale=scale(tensor), shift=dst(tensor))
    assert_same_bits(tensor, expected)


@settings(max_examples=20)
@given(data=st.data())
def test_operands_that_overlap_the_target_are_read_first(data, every_device):
    check_overlap(data, every_device)


@pytest.mark.parametrize("distance", [1, -1, 3, -1003, 300_001])
@pytest.mark.parametrize("shape", [(2_000_000,), (2000, 1003), (400_000, 5)])
def test_large_shifts_within_one_array(shape, distance):
    memory = np.arange(math.prod(shape) + 700_000, dtype="i4")
    expected = memory.copy()

    def view(array, start):
        return array[350_000 + start :][: math.prod(shape)].reshape(shape)[..., 1:]

    view(expected, 0)[...] = view(memory, distance)
    onb.copy(view(memory, 0), view(memory, distance))
    assert_same_bits(memory, expected)


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 1, 2), (1, 0, 2)])
@pytest.mark.parametrize("size", [(70, 131), (1500, 1501)])
def test_normalising_an_image(size, order, device):
    image = np.random.default_rng(1).integers(0, 256, (*size, 3), np.uint8)
    scale, shift = (np.array([[x]], "f4").transpose(order) for x in ([0.5, 2, 4], [1, -3, 9]))
    src = onb.tensor(image, device=device).permute(order)
    dst = Guarded(src.shape, "float32", device=device)
    onb.copy(dst.tensor, src, scale=scale, shift=shift)
    dst.assert_holds(image.transpose(order) * scale + shift)


def test_a_transposed_operand_on_the_emulated_gpu(emulated_gpu):
    values = np.arange(70 * 67.0).reshape(70, 67)
    dst, turned = onb.empty(67, 70, device="cuda"), onb.tensor(values, device="cuda").T
    assert (
        onb.copy(dst, np.arange(70), scale=2, shift=turned).cpu() == values.T + np.arange(70) * 2
    ).all()


def test_complex_numbers_are_scaled(every_device):
    dst = onb.empty(2, dtype="complex64", device=every_device)
    assert onb.copy(dst, [1 + 2j, -3j], scale=[2, 3], shift=1).tolist() == [3 + 4j, 1 - 9j]
    assert onb.copy(dst, [1, 2], scale=3).tolist() == [3, 6]


@pytest.mark.parametrize("source", sweep(["float32", "float64", "bfloat16"], "float32"))
def test_rounding_to_nearest(source, every_device):
    values = np.r_[np.arange(-9, 9) / 2, 0.49999997, 8388607.5, 1e30, -np.inf, np.nan]
    values = values.astype(getattr(onb, source))
    dst = onb.empty(values.shape, dtype="int32", device=every_device)
    onb.copy(dst, values, rounding="nearest")
    assert_same_bits(dst, oracles.cast(np.rint(values.astype("f8")), "int32"))


def limited(value, dtype):
    if dtype.kind == "b" or value != value:
        return oracles.cast_one(value, dtype)
    info = (np.iinfo if dtype.kind in "iu" else ml_dtypes.finfo)(dtype)
    kind = int if dtype.kind in "iu" else float
    return oracles.cast_one(min(max(value, kind(info.min)), kind(info.max)), dtype)


def check_saturation(source, target, device):
    values, dtype = edge_values(getattr(onb, source)), getattr(onb, target)
    dst = onb.copy(onb.empty(values.shape, dtype=dtype, device=device), values, saturate=True)
    assert_same_bits(dst, np.array([limited(x, dtype) for x in values.tolist()], dtype))


@pytest.mark.exhaustive
@pytest.mark.parametrize("source", REAL)
def test_saturation_of_every_pair(source):
    for target in REAL:
        check_saturation(source, target, "cpu")


@pytest.mark.parametrize(
    "source, target",
    [
        ("float32", "float8_e4m3fn"),
        ("float16", "float64"),
        ("int64", "float16"),
        ("uint64", "int8"),
    ],
)
def test_saturation(source, target, every_device):
    check_saturation(source, target, every_device)


def check_stochastic(values, target, device, first=5):
    dtype, where = getattr(onb, target), {"global_shape": 2**40, "offset": first}
    dst = onb.empty(values.shape, dtype=dtype, device=device)
    onb.copy(dst, values, rounding="stochastic", seed=3, stream=9, **where)
    chances = [
        oracles.word(3, 9, i // 2) >> 16 * (i % 2) & 0xFFFF
        for i in range(first, first + values.size)
    ]
    pairs = zip(values.tolist(), chances, strict=True)
    with np.errstate(all="ignore"):
        assert_same_bits(dst, np.array([oracles.stochastic(*x, dtype) for x in pairs], dtype))


ROUNDED = [("float32", name) for name in ("bfloat16", "float8_e4m3fn", "float16", "int8", "uint64")]
ROUNDED += [("float64", name) for name in ("float32", "bfloat16", "float8_e5m2", "int64")]
ROUNDED += [
    ("bfloat16", "float16"),
    ("float16", "bfloat16"),
    ("int32", "float32"),
    ("int16", "bfloat16"),
]


@pytest.mark.parametrize("pair", sweep(ROUNDED, *ROUNDED[:2]), ids=str)
def test_stochastic_rounding_is_as_specified(pair, every_device):
    random, source = np.random.default_rng(1), getattr(onb, pair[0])
    spread = random.normal(size=900) * 2.0 ** random.integers(-140, 12, 900).clip(-30, 30)
    extra = np.r_[spread, spread[:99] * 1e-32, spread[:99] * 1e6]
    values = np.r_[edge_values(source), oracles.cast(extra, source)]
    check_stochastic(values, pair[1], every_device, 2**35 - 300)


@pytest.mark.parametrize("target", ["bfloat16", "float16", "int16"])
def test_stochastic_rounding_leaves_specials_as_a_plain_copy_does(target):
    values = np.array([0x7F800000, 0xFF800000, 0x7FFFFFFF, 0x7F800001, 0x80000000] * 99, "u4")
    values, dst = values.view("f4"), onb.empty(495, dtype=target)
    assert_same_bits(onb.copy(dst, values, rounding="stochastic"), onb.tensor(values, target))


@pytest.mark.parametrize(
    "target, value",
    [("bfloat16", 1.001), ("float8_e5m2", -3e-6), ("int8", -2.3), ("complex64", 1j / 3)],
)
def test_stochastic_rounding_is_unbiased(target, value):
    rounded = onb.copy(onb.empty(10**6, dtype=target), value, rounding="stochastic", seed=1)
    sample = rounded.numpy().astype(complex)
    assert len(set(sample)) == 2 and abs(sample.mean() - value) < 4 * sample.std() / 1000


@given(data=st.data())
@settings(max_examples=25)
def test_stochastic_rounding_goes_by_position_in_any_strides(data, device):
    shape, where, inside = data.draw(blocks(2000))
    src, options = (
        F.normal(seed=1).new(where["global_shape"]),
        {"rounding": "stochastic", "seed": 2},
    )
    dst = Guarded(shape, "bfloat16", data.draw(arrangements(shape)), device)
    onb.copy(dst.tensor, placed(data, src.numpy(), device).tensor, **options, **where)
    dst.assert_holds(
        onb.copy(onb.empty(src.shape, dtype="bfloat16"), src, **options).numpy()[inside]
    )


def test_unseeded_rounding_takes_the_next_stream():
    def rounded(**options):
        return onb.copy(np.empty(99, "i1"), 0.5, rounding="stochastic", **options).tolist()

    assert [rounded(), rounded()] == [rounded(seed=0), rounded(seed=0, stream=1)]
    assert rounded(generator=onb.Generator(4)) == rounded(seed=4) != rounded(seed=4, stream="a")


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"scale": np.ones(4)}, ValueError, "broadcast"),
        ({"shift": np.ones((2, 2, 3))}, ValueError, "broadcast"),
        ({"scale": 1j}, TypeError, "scale must be real"),
        ({"shift": [1j]}, TypeError, "shift must be real"),
        ({"scale": "2"}, TypeError, "scale must be a number"),
        ({"rounding": "stochastik"}, ValueError, "did you mean"),
        ({"saturate": "yes"}, TypeError, "saturate"),
        ({"stream": 1}, ValueError, "needs a seed"),
        ({"seed": -1}, ValueError, "seed"),
        ({"global_shape": (4, 3), "offset": (1, 0)}, ValueError, "needs a seed"),
        ({"global_shape": (4, 3)}, ValueError, "together"),
        ({"src": np.ones(3, complex)}, TypeError, "imaginary"),
    ],
)
def test_bad_input_writes_nothing_and_takes_no_stream(options, error, message):
    dst = np.zeros((2, 3), "f2")
    with pytest.raises(error, match=message):
        onb.copy(dst, **{"src": np.ones(3), "rounding": "stochastic"} | options)
    assert not dst.any()
    assert_same_bits(onb.rand(1), F.uniform(seed=0).new(1))


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"])
def test_stochastic_rounding_overflows_only_where_nearest_does(dtype, source):
    info = ml_dtypes.finfo(getattr(onb, dtype))
    largest = float(info.max)
    gap = 2.0 ** (math.frexp(largest)[1] - 1 - info.nmant)
    values = np.tile([largest + gap / 16, -largest - gap * 0.49], 500).astype(source)
    rounded = onb.copy(np.empty(1000, info.dtype), values, rounding="stochastic", seed=1)
    assert rounded.astype("f8").tolist() == [largest, -largest] * 500
