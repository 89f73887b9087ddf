import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb

from .support import oracles
from .support.arrays import ALL, Guarded, arrangements, assert_same_bits, shapes
from .support.sweeps import sweep


def noise(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(1).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def check_strided_copy(data, source, target, device, most):
    shape = data.draw(shapes(most))
    source_shape = [1 if data.draw(st.integers(0, 7)) == 0 else n for n in shape]
    source_shape = source_shape[data.draw(st.sampled_from([0, 0, 0, 0, 1])) :]
    values = noise(source_shape, source)
    src = Guarded(source_shape, source, data.draw(arrangements(source_shape)), device)
    onb.copy(src.tensor, values)
    src.assert_holds(values)
    dst = Guarded(shape, target, data.draw(arrangements(shape)), device)
    assert onb.copy(dst.tensor, src.tensor) is dst.tensor
    dst.assert_holds(np.broadcast_to(values.astype(target), shape))


PAIRS = [(name, name) for name in ("uint8", "int16", "float32", "int64", "complex128")]
PAIRS += [("uint8", "float32"), ("int64", "int16"), ("int16", "complex64")]


@pytest.mark.parametrize("source, target", PAIRS)
@given(data=st.data())
def test_any_strides(data, source, target, device):
    check_strided_copy(data, source, target, device, 30_000 if device == "cpu" else 1500)


@pytest.mark.exhaustive
@pytest.mark.parametrize("source, target", PAIRS)
@settings(max_examples=12)
@given(data=st.data())
def test_any_strides_on_the_emulated_gpu(data, source, target, emulated_gpu):
    check_strided_copy(data, source, target, emulated_gpu, 1500)


@pytest.mark.parametrize("source, target", PAIRS)
@pytest.mark.parametrize("shape, order", [((70, 131), (1, 0)), ((9, 3, 65), (2, 1, 0))])
def test_tiles_with_ragged_edges(shape, order, source, target, every_device):
    values = noise(shape, source)
    dst = Guarded(values.transpose(order).shape, target, device=every_device)
    onb.copy(dst.tensor, onb.tensor(values, device=every_device).permute(order))
    dst.assert_holds(values.transpose(order).astype(target))


@pytest.mark.parametrize("dtype", sweep(["uint8", "int16", "float32", "int64"], "uint8", "float32"))
@given(data=st.data())
def test_permutations_of_up_to_six_axes(data, dtype):
    sides = st.sampled_from([2, 3, 4, 5, 7, 12, 16, 19, 32, 45, 260, 1030])
    shape = data.draw(st.lists(sides, min_size=2, max_size=6).filter(lambda s: np.prod(s) < 2e6))
    src = noise(shape, dtype).transpose(data.draw(st.permutations(range(len(shape)))))
    dst = Guarded(src.shape, dtype)
    onb.copy(dst.tensor, src)
    dst.assert_holds(src)


@pytest.mark.parametrize(
    "shape, order, source, target",
    [
        ((5003, 5101), (1, 0), "uint8", "uint8"),
        ((2051, 3329), (1, 0), "float32", "float32"),
        ((2049, 1793), (1, 0), "int16", "float64"),
        ((4100, 3100), (1, 0), "int64", "int16"),
        ((1500, 1501, 3), (2, 0, 1), "uint8", "float32"),
        ((3, 3000, 3001), (1, 2, 0), "uint8", "uint8"),
        ((2900, 3001, 3), (1, 0, 2), "uint8", "uint8"),
        ((300, 310, 71), (1, 0, 2), "float32", "float32"),
        ((200, 210, 160), (1, 0, 2), "float32", "float32"),
        ((1300, 1301), (1, 0), "complex128", "complex128"),
        ((400_003, 3, 3), (0, 2, 1), "int16", "float64"),
        ((90, 110, 701), (1, 0, 2), "float32", "float32"),
        ((26_000_001,), (0,), "uint8", "uint8"),
    ],
)
@pytest.mark.parametrize("misalignment", [0, 1, 24])
def test_copies_large_enough_to_stream(shape, order, source, target, misalignment):
    src = noise(shape, source).transpose(order)
    memory = onb.full((src.size * np.dtype(target).itemsize + 128,), 9, dtype="uint8").numpy()
    dst = memory[misalignment : misalignment - 128].view(target).reshape(src.shape)
    onb.copy(dst, src)
    assert_same_bits(dst, src.astype(target))
    assert (memory[:misalignment] == 9).all() and (memory[misalignment - 128 :] == 9).all()


@given(data=st.data())
def test_overlap_reads_the_source_first(data, device):
    count = data.draw(st.integers(1, 40))
    pieces = []
    for _ in range(2):
        step = data.draw(st.sampled_from([1, 2, -1]))
        start = data.draw(st.integers(0, 20))
        pieces.append((slice(None, None, step), slice(start, start + count)))
    expected, tensor = np.arange(128), onb.arange(128, device=device)
    (a, b), (c, d) = pieces
    expected[a][b] = expected[c][d].copy()
    onb.copy(tensor[a][b], tensor[c][d])
    assert_same_bits(tensor, expected)


def test_shifting_and_transposing_in_place(device):
    a = onb.arange(9, device=device).reshape(3, 3)
    onb.copy(a[:, 1:], a[:, :-1])
    assert a.tolist() == [[0, 0, 1], [3, 3, 4], [6, 6, 7]]
    assert onb.copy(a, a.T).tolist() == [[0, 3, 6], [0, 3, 6], [1, 4, 7]]


@pytest.mark.parametrize("source", [">i2", ">f2", ">f4", ">u8", ">c16"])
def test_a_byte_swapped_source(source, device):
    values = np.arange(600).reshape(20, 30).astype(source)
    for view in (values, values.T, values[::-1, ::-2]):
        expected = view.astype("complex64")
        assert_same_bits(
            onb.copy(onb.empty(view.shape, dtype="complex64", device=device), view), expected
        )
        assert_same_bits(onb.tensor(view), view.astype(source[1:]))


def test_transfers_larger_than_the_staging_buffer(emulated_gpu, monkeypatch):
    monkeypatch.setattr("oceannb.engine.transfers._STAGED_BYTES", 64)
    values = noise((5, 41), "int16")
    first = onb.copy(onb.empty(41, 5, dtype="int64", device="cuda:0").T, values[::-1])
    second = first.to("cuda:1")
    assert str(second.device) == "cuda:1"
    assert_same_bits(onb.copy(np.empty((41, 5), "int16").T, second), values[::-1])


@given(source=st.sampled_from(ALL[:-5] + ALL[-3:]), target=st.sampled_from(ALL), data=st.data())
@settings(max_examples=25)
def test_casts_through_strides(source, target, data):
    shape = data.draw(shapes(300))
    values = oracles.cast(noise(shape, "int8") / 4, getattr(onb, source))
    values = np.where(values == values, values, np.zeros_like(values))
    dst = Guarded(shape, target, data.draw(arrangements(shape)))
    onb.copy(dst.tensor, np.asfortranarray(values).reshape(shape))
    dst.assert_holds(oracles.cast(values, getattr(onb, target)))


@pytest.mark.parametrize(
    "source, error, message",
    [
        (np.ones(4), ValueError, "broadcast"),
        (np.ones((2, 2, 3)), ValueError, "broadcast"),
        (np.ones(3, complex), TypeError, "imaginary"),
        (np.array(["a"] * 3), TypeError, "dtype"),
        ([[1], [2, 3]], ValueError, "ragged"),
        (None, TypeError, "numbers"),
    ],
)
def test_a_bad_source_writes_nothing(source, error, message):
    dst = np.zeros((2, 3))
    with pytest.raises(error, match=message):
        onb.copy(dst, source)
    assert not dst.any()
