"""`overlap_add` against a plain loop, and the round trip against torch's STFT."""

import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given
from hypothesis import strategies as st

import oceannb as onb

from .support.arrays import Guarded, arrangements, assert_same_bits, placed
from .support.sweeps import sweep


def in_a_loop(frames, hop, window, normalize, center, length):
    *batch, count, size = frames.shape
    whole = (count - 1) * hop + size
    total = np.zeros((*batch, whole + (length or 0) + size), frames.dtype)
    energy = np.zeros(total.shape[-1], frames.real.dtype)
    weights = np.ones(size, energy.dtype) if window is None else window.astype(energy.dtype)
    for k in range(count):
        total[..., k * hop : k * hop + size] += frames[..., k, :] * weights
        energy[k * hop : k * hop + size] += weights * weights
    start = size // 2 * center
    if normalize:
        lost = (energy == 0) | (energy < 1e-11 * energy.max())
        stop = whole - start if length is None else start + length
        if lost[size // 2 : min((count - 1) * hop + size // 2, stop)].any():
            return None
        for part in (total.real, total.imag)[: 1 + np.iscomplexobj(total)]:
            part[...] = np.where(lost, 0, part / np.where(lost, 1, energy))
    return total[..., start : whole - start if length is None else start + length]


@pytest.mark.parametrize(
    "dtype", sweep(["float32", "float64", "float16", "complex64", "int16"], "float32")
)
@given(data=st.data(), count=st.integers(1, 14), size=st.integers(1, 70), hop=st.integers(1, 40))
def test_any_frames(data, count, size, hop, dtype, device):
    shape = (*data.draw(st.sampled_from([(), (2,), (0,), (3, 2)])), count, size)
    real, imaginary = np.random.default_rng(1).normal(0, 99, (2, *shape))
    values = (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)
    is_float = dtype != "int16"
    options = {
        "window": np.hanning(size) if is_float and data.draw(st.booleans()) else None,
        "normalize": is_float and data.draw(st.booleans()),
        "center": data.draw(st.booleans()),
        "length": data.draw(st.none() | st.integers(0, count * hop + size)),
    }
    with np.errstate(over="ignore"):
        expected = in_a_loop(values.astype("f4") if dtype == "float16" else values, hop, **options)
        if expected is None:
            with pytest.raises(ValueError, match="do not cover"):
                onb.overlap_add(values, hop, **options)
            return
        expected = expected.astype(dtype)
    out = Guarded(expected.shape, dtype, data.draw(arrangements(expected.shape)), device)
    frames = placed(data, values, device).tensor
    assert onb.overlap_add(frames, hop, out=out.tensor, **options) is out.tensor
    out.assert_holds(expected)


@pytest.mark.filterwarnings("ignore:The length of signal")
@given(data=st.data(), size=st.integers(4, 64), center=st.booleans(), extra=st.integers(1, 300))
def test_the_stft_and_its_inverse_are_torchs(data, size, center, extra):
    hop, mode = data.draw(st.integers(1, size)), data.draw(st.sampled_from(["reflect", "constant"]))
    signal, window = onb.randn(2, size + extra, dtype="float64"), onb.get_window("hamming", size)
    theirs = {"n_fft": size, "hop_length": hop, "window": window.to_torch(), "center": center}
    expected = torch.stft(signal.to_torch(), **theirs, pad_mode=mode, return_complex=True)
    frames = onb.frame(signal, size, hop, window="hamming", center=center, pad_mode=mode)
    spectrum = scipy.fft.rfft(frames)
    np.testing.assert_allclose(spectrum, expected.mT, atol=1e-11)

    length = data.draw(st.sampled_from([None, size + extra, extra]))
    if length or frames.shape[1] > 1:
        options = {"window": "hamming", "normalize": True, "center": center, "length": length}
        back = onb.overlap_add(scipy.fft.irfft(spectrum, size), hop, **options)
        np.testing.assert_allclose(back, torch.istft(expected, **theirs, length=length), atol=1e-11)


@given(axis=st.integers(-3, 2), hop=st.integers(1, 4), center=st.booleans())
def test_any_axis_inverts_frame(axis, hop, center, device):
    signal = onb.Filler.normal(seed=1).new((12, 20, 24), "float64", device=device)
    options = {"window": "hamming", "center": center, "axis": axis}
    frames = onb.frame(signal, 12, hop, **options)
    restored = onb.overlap_add(frames, hop, normalize=True, **options).cpu().numpy()
    last = np.moveaxis(frames.cpu().numpy(), (axis % 3, axis % 3 + 1), (-2, -1))
    along_last = onb.overlap_add(last, hop, window="hamming", center=center, normalize=True)
    assert_same_bits(np.moveaxis(restored, axis, -1), along_last)
    covered = signal.cpu().numpy().take(range(restored.shape[axis]), axis)
    np.testing.assert_allclose(restored, covered, atol=1e-12)


def test_a_sample_that_the_window_erased_is_zero():
    signal = onb.randn(64).numpy()
    back = onb.overlap_add(
        onb.frame(signal, 16, 4, window="hann"), 4, window="hann", normalize=True
    )
    np.testing.assert_allclose(back, [0, *signal[1:]], rtol=1e-5)


def test_a_window_too_narrow_for_its_hop_is_refused_but_its_ends_are_zero():
    signal, options = onb.randn(4096), {"window": ("gaussian", 12)}

    def round_trip(hop):
        frames = scipy.fft.irfft(scipy.fft.rfft(onb.frame(signal, 512, hop, **options)))
        return onb.overlap_add(frames, hop, normalize=True, **options).numpy()

    with pytest.raises(ValueError, match="do not cover sample"):
        round_trip(256)
    back = round_trip(32)
    assert not back[:190].any() and not back[-190:].any() and abs(back).max() < 9
    np.testing.assert_allclose(back[256:-256], signal[256:-256], atol=1e-5)


def test_a_hop_far_past_the_length():
    assert onb.overlap_add(np.ones((2, 2)), 2**61, length=4).tolist() == [1, 1, 0, 0]


def test_a_long_signal_into_integers():
    frames, window = onb.randn(50_000, 400).numpy() * 99, np.hanning(400)
    expected = in_a_loop(frames, 160, window, False, True, None)
    assert_same_bits(onb.overlap_add(frames, 160, window=window, center=True), expected)
    out = np.empty(expected.shape, np.int16)
    onb.overlap_add(frames, 160, window=window, center=True, out=out)
    assert_same_bits(out, expected.astype(np.int16))


def test_the_frames_may_lie_in_the_output():
    out = np.arange(6.0)
    onb.overlap_add(out.reshape(2, 3)[::-1], 2, length=6, out=out)
    assert out.tolist() == [3, 4, 5, 1, 2, 0]


@pytest.mark.parametrize(
    "frames, options, error, message",
    [
        (np.ones(4), {}, ValueError, "count, size"),
        (np.ones((0, 4)), {}, ValueError, "count, size"),
        (np.ones((2, 4)), {"hop": 0}, ValueError, "hop"),
        (np.ones((2, 4)), {"hop": 2**70}, ValueError, "shape"),
        (np.ones((2, 4)), {"length": -1}, ValueError, "length"),
        (np.ones((2, 4)), {"window": np.ones(3)}, ValueError, "window has shape"),
        (np.ones((2, 4)), {"out": np.ones(5)}, ValueError, "out has shape"),
        (np.ones((2, 4), complex), {"out": np.ones(6)}, TypeError, "complex"),
        (np.ones((2, 4), int), {"window": "hann"}, TypeError, "floating"),
        (np.ones((2, 4), int), {"normalize": True}, TypeError, "floating"),
    ],
)
def test_bad_input(frames, options, error, message):
    with pytest.raises(error, match=message):
        onb.overlap_add(frames, **{"hop": 2} | options)
