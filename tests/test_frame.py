import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import oceannb as onb

from .support.arrays import Guarded, arrangements, assert_same_bits, placed

WINDOWS = st.sampled_from([None, "hann", ("tukey", 0.3), 8.0])


def signal_of(shape, dtype):
    return np.random.default_rng(1).normal(size=shape).astype(getattr(onb, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@given(data=st.data())
def test_any_frames(data, dtype, device):
    size, hop = data.draw(st.integers(1, 70)), data.draw(st.integers(1, 90))
    shape = (
        *data.draw(st.sampled_from([(), (2,), (0,), (2, 3)])),
        size + data.draw(st.integers(0, 150)),
    )
    values, window = (
        signal_of(shape, dtype),
        data.draw(st.sampled_from([None, signal_of(size, dtype)])),
    )
    signal = onb.copy(Guarded(shape, dtype, data.draw(arrangements(shape)), device).tensor, values)
    expected = sliding_window_view(values, size, -1)[..., ::hop, :]
    out = Guarded(expected.shape, dtype, data.draw(arrangements(expected.shape)), device)
    assert onb.frame(signal, size, hop, window=window, out=out.tensor) is out.tensor
    out.assert_holds(expected if window is None else expected * window)


@pytest.mark.parametrize("dtype", ["float32", "float16", "complex128"])
@pytest.mark.parametrize("size, hop", [(40, 16), (37, 5)])
def test_a_window_is_rounded_to_the_signals_precision(dtype, size, hop, every_device):
    values, window = signal_of(300, dtype), onb.get_window("hamming", size)
    frames = onb.frame(onb.tensor(values, device=every_device), size, hop, window=window)
    expected = sliding_window_view(values, size)[::hop] * window.numpy().astype(values.real.dtype)
    assert (frames.cpu() == expected).all() and frames.dtype == values.dtype


@pytest.mark.parametrize("stored, dtype", [("int16", "float32"), ("float64", "float64")])
@given(data=st.data(), size=st.integers(1, 40), hop=st.integers(1, 50), length=st.integers(1, 130))
def test_centred_frames_along_any_axis(data, size, hop, length, stored, dtype, device):
    mode = data.draw(st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"]))
    shape, axis = data.draw(
        st.sampled_from([((length,), 0), ((2, length, 3), -2), ((length, 2), 0)])
    )
    values, window = (signal_of(shape, "float64") * 999).astype(stored), data.draw(WINDOWS)
    widths = [(size // 2,) * 2 if k == axis % len(shape) else (0, 0) for k in range(len(shape))]
    padded = np.moveaxis(onb.pad(values, widths, mode, dtype=dtype).numpy(), axis, -1)
    expected = sliding_window_view(padded, size, -1)[..., ::hop, :]
    if window:
        expected = expected * onb.get_window(window, size).numpy().astype(dtype)
    first = axis % len(shape)
    expected = np.moveaxis(expected, (-2, -1), (first, first + 1))
    out = Guarded(expected.shape, dtype, data.draw(arrangements(expected.shape)), device)
    options = {"window": window, "center": True, "pad_mode": mode, "axis": axis}
    signal = placed(data, values, device).tensor
    assert_same_bits(onb.frame(signal, size, hop, dtype=dtype, **options), expected)
    onb.frame(signal, size, hop, out=out.tensor, **options)
    out.assert_holds(expected)


def test_an_empty_signal_is_centred_in_zeros():
    assert onb.frame([], 4, 1, center=True, pad_mode="constant").tolist() == [[0] * 4]


def test_a_long_signal():
    values, window = signal_of(3_000_000, "float32"), onb.hann_window(400)
    assert_same_bits(
        onb.frame(values, 400, 160, window=window), sliding_window_view(values, 400)[::160] * window
    )


def test_the_window_may_lie_in_the_output():
    out = np.full((2, 3), 2.0)
    assert onb.frame(np.arange(4.0), 3, 1, window=out[0], out=out).tolist() == [
        [0, 2, 4],
        [2, 4, 6],
    ]


@pytest.mark.parametrize(
    "signal, options, error, message",
    [
        (np.ones(2), {}, ValueError, "too short"),
        (np.ones(9), {"hop": 0}, ValueError, "hop"),
        (np.ones(9), {"window": np.ones(3)}, ValueError, "window has shape"),
        (np.ones(9), {"out": np.ones((2, 4))}, ValueError, "out has shape"),
        (np.ones(9, complex), {"out": np.ones((6, 4))}, TypeError, "complex"),
        (np.ones(0), {"center": True}, ValueError, "empty"),
        (np.ones(9), {"pad_mode": "mean"}, ValueError, "pad mode"),
        (np.ones(9), {"axis": 1}, IndexError, "axis 1"),
        (np.ones(9), {"window": "haan"}, ValueError, "window"),
        (np.ones(9, int), {"window": np.ones(4)}, TypeError, "floating"),
    ],
)
def test_bad_input(signal, options, error, message):
    with pytest.raises(error, match=message):
        onb.frame(signal, **{"size": 4, "hop": 1} | options)
