"""A `Tensor` where a NumPy array or a torch tensor would go."""

import io
import pickle
import types
from collections import deque

import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, integer_array_indices

import oceannb as onb

from .support.arrays import assert_same_bits, placed

VALUES = np.random.default_rng(1).normal(size=(4, 1, 3)).astype("f4")

AS_NUMPY = """
    x / x.sum(); x.mean(0); x.std(axis=(0, 2), ddof=1); x.var(keepdims=True); x.min(); x.max(-1)
    x.argmin(); x.argmax(axis=2); x.any(); x.all(0); x.size; x.real; x.imag; x.astype("c8").imag
    x.astype(int); x.astype(">f8"); x.astype(str); x.astype("f2", order="F").strides
    x.astype("f4", copy=False) is x; x.copy().strides; x.copy("F").strides; x.ravel(); x.ravel("F")
    x.squeeze(); x.squeeze((1,)); x.transpose(); x.transpose((1, 2, 0)); x.transpose(2, 0, 1)
    x[x > 0]; x[[3, 0], :, 1:]; x[..., range(2)]; x[True]; x[np.array([2])]; x[[]]; x[[1], 0, 2]
    np.moveaxis(x, 0, -1); np.exp(x); np.add.reduce(x); np.modf(x); divmod(x, 2); np.float32(2) * x
    np.concatenate([x, VALUES]); np.block([[x], [x]]); np.stack(deque([x, x]))
    np.linalg.norm(x); np.fft.rfft(x); np.where(x > 0, x, 0); np.size(x); np.zeros(2, like=x)
    np.einsum("ijk->k", x); np.median(a=x); np.reshape(x, (2, 6), order="F"); np.result_type(x).str
    (x + np.ma.masked_less(VALUES, 0)).filled(9); x.clip(0, 1); x.view("i4"); x.flags.writeable
"""


@pytest.mark.parametrize(
    "code", [x.strip() for x in AS_NUMPY.replace("\n", ";").split(";") if x.strip()]
)
def test_it_acts_as_a_numpy_array(code):
    ours, numpys = (
        eval(code, globals(), {"x": x, "deque": deque}) for x in (onb.tensor(VALUES), VALUES.copy())
    )
    assert_same_bits(ours, numpys)


@pytest.mark.parametrize(
    "code",
    [
        "assert np.sqrt(abs(VALUES), out=x) is x",
        "assert np.modf(VALUES * 3, x, None)[0] is x",
        "assert np.concatenate([VALUES[2:], VALUES[:2]], out=x) is x",
        "assert x[None].sum(0, out=x) is x; x *= x",
        "np.add.at(x, [0, 0], 1)",
        "np.copyto(dst=x, src=7)",
        "np.putmask(x, x > 0, 5)",
        "x[x < 0] = 0",
        "x[[2, 0], 0] = [1, 2, 3]",
        "x[[1]] += 2",
    ],
)
def test_numpy_writes_to_it_and_autograd_is_told(code):
    owner, expected = torch.tensor(VALUES), VALUES.copy()
    for x in (onb.as_tensor(owner), expected):
        exec(code, globals(), {"x": x})
    assert_same_bits(owner, expected)
    assert owner._version > 0
    frozen = onb.tensor(VALUES)
    frozen.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        exec(code, globals(), {"x": frozen})


@given(st.data())
def test_index_arrays_and_masks_of_any_library(data):
    keys = integer_array_indices(VALUES.shape) | st.tuples(arrays(bool, VALUES.shape[:2]))
    key, kind = data.draw(keys), data.draw(st.sampled_from([onb.tensor, torch.tensor, np.asarray]))
    guarded, expected = placed(data, VALUES), VALUES.copy()
    given = tuple(map(kind, key))
    assert isinstance(guarded.tensor[given], onb.Tensor)
    assert_same_bits(guarded.tensor[given], expected[key])
    guarded.tensor[given] = onb.Filler.arange()
    expected[key] = np.arange(expected[key].size).reshape(expected[key].shape)
    guarded.assert_holds(expected)


def test_views_are_tensors_on_any_device(every_device):
    x = onb.tensor(VALUES * (1 + 2j), device=every_device)
    x.imag.fill(3)
    parts = x.real.squeeze().unsqueeze(-1).transpose().astype("f8").copy().ravel()
    assert (parts.device, parts.dim(), parts.numel(), np.shape(x)) == (x.device, 1, 12, (4, 1, 3))
    assert_same_bits(parts, VALUES.T.ravel().astype("f8"))
    assert (x.cpu().imag == 3).all()
    with pytest.raises(ValueError, match="not 1"):
        x.squeeze(0)
    if every_device != "cpu":
        for call in (x.sum, lambda: np.exp(x), lambda: np.median(x), lambda: x[[0]]):
            with pytest.raises(TypeError, match=r"call cpu\(\)"):
                call()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.min(),
        np.minimum.reduce,
        np.amin,
        lambda x: x[[-1]],
        lambda x: torch.amin(x),
        lambda x: (x * torch.ones(1))[-1],
        lambda x: x.to_numpy()[-1],
        lambda x: np.maximum(x, -5, out=x)[-1],
    ],
)
def test_each_path_waits_for_a_pending_fill(read):
    x = onb.full(1 << 22, -1.0)
    onb.Filler.gamma(0.5).fill_async(x)
    assert read(x).item() >= 0


@pytest.mark.parametrize(
    "code",
    [
        "t * x",
        "x - t",
        "x.T @ t",
        "x < t",
        "torch.cat([x, t])",
        "torch.exp(x)",
        "torch.where(t > 0, input=x, other=t)",
        "torch.nn.functional.linear(t, x)",
        "torch.nn.functional.relu(x, inplace=None)",
        "t.clone().add_(x)",
        "torch.as_tensor(x)",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_beside_torch_it_acts_as_a_torch_tensor(code, dtype):
    x = onb.tensor(VALUES[:, 0], dtype)
    t = torch.linspace(-1, 1, 12, dtype=getattr(torch, dtype)).reshape(4, 3).requires_grad_()
    ours, theirs = (eval(code, globals(), {"x": y, "t": t}) for y in (x, x.to_torch()))
    assert type(ours) is torch.Tensor and ours.requires_grad == theirs.requires_grad
    assert torch.equal(ours, theirs)


def test_torch_writes_to_it_or_says_why_not():
    x = onb.zeros(4)
    assert torch.nn.init.constant_(x, 2) is x and torch.add(x, torch.ones(4), out=x) is x
    assert x.tolist() == [3] * 4 and (torch.ones(4) * x[::-1]).tolist() == [3] * 4
    with pytest.raises(ValueError, match="negative strides"):
        torch.neg(x, out=x[::-1])
    same = x
    x += torch.ones(4, dtype=torch.bfloat16)
    assert x is same and x.tolist() == [4] * 4
    gain = torch.ones(1, requires_grad=True)
    x *= gain
    x.sum().backward()
    assert gain.grad.tolist() == [16]


def test_gradients_flow_past_a_window_in_torchs_stft():
    gradients = []
    for window in (onb.hann_window(16), torch.hann_window(16)):
        signal = torch.linspace(0, 9, 99).sin().requires_grad_()
        spectrum = torch.stft(signal, 16, window=window, return_complex=True)
        torch.istft(spectrum * 2, 16, window=window).square().sum().backward()
        gradients.append(signal.grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: scipy.signal.ShortTimeFFT(w, 4, 1, scale_to="psd").stft(x),
        lambda x, w: (fft := scipy.signal.ShortTimeFFT(w, 4, 1)).istft(fft.stft(x)),
        lambda x, w: scipy.signal.welch(x, window=w)[1],
        lambda x, w: scipy.signal.convolve(x, w / w.sum()),
        lambda x, w: scipy.signal.lfilter(w, 1, x),
        lambda x, w: scipy.signal.resample_poly(x, 2, 3, window=w),
        lambda x, w: scipy.io.wavfile.write(file := io.BytesIO(), 8000, x) or list(file.getvalue()),
    ],
)
def test_scipy_takes_signals_and_windows(call):
    signal, window = onb.randn(200), onb.get_window("hann", 16)
    assert_same_bits(call(signal, window), call(signal.numpy(), window.numpy().copy()))


@pytest.mark.exhaustive
def test_librosa_takes_signals_and_windows():
    import librosa

    def features(signal, window):
        options = {"n_fft": 256, "hop_length": 64, "window": window}
        return (
            librosa.istft(librosa.stft(signal, **options), **options),
            librosa.feature.melspectrogram(y=signal, n_mels=8, **options),
            librosa.feature.rms(y=signal),
            librosa.resample(signal, orig_sr=3, target_sr=2),
            librosa.util.normalize(signal),
            librosa.effects.trim(signal)[0],
        )

    signal, window = onb.randn(4000), onb.hann_window(256)
    for pair in zip(
        features(signal, window), features(signal.numpy(), window.numpy()), strict=True
    ):
        assert_same_bits(*pair)
    assert (
        not isinstance(signal, np.ndarray)
        and type(pickle.loads(pickle.dumps(signal))) is onb.Tensor
    )


def test_matplotlib_plots_columns():
    from matplotlib.figure import Figure

    axes, columns = Figure().subplots(), onb.randn(100, 3)
    assert len(axes.boxplot(columns)["boxes"]) == len(axes.plot(columns)) == 3
    assert len(axes.hist(columns)[0]) == 3 and axes.imshow(columns).get_size() == (100, 3)


@pytest.mark.parametrize("xp", [np, torch])
def test_xp_gives_that_librarys_array(xp):
    for make in (
        lambda **k: onb.windows.kaiser(9, 5, **k),
        lambda **k: onb.hann_window(9, dtype="float16", **k),
        lambda **k: onb.get_window(("chebwin", 80), 9, **k),
        lambda **k: onb.windows.dpss(9, 2, 3, return_ratios=True, **k)[0],
    ):
        assert type(make(xp=xp)) is type(xp.ones(1))
        assert_same_bits(make(xp=xp), make())
    with pytest.raises(TypeError, match="xp must be"):
        onb.windows.hann(9, xp=xp.__name__)


def test_xp_cupy_makes_the_window_on_the_gpu(emulated_gpu):
    cupy = types.SimpleNamespace(__name__="cupy", asarray=lambda x: x.__cuda_array_interface__)
    assert onb.windows.hann(9, xp=cupy)["shape"] == (9,)
    for xp, device in ((cupy, "cpu"), (np, "cuda")):
        with pytest.raises(ValueError, match="no arrays on"):
            onb.windows.hann(9, xp=xp, device=device)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize(
    "code",
    """
    x.sum(0); x.mean(); x.std(); x.var(0); x[:9].prod(); x.cumsum(); np.sum(x); np.nanmean(x, 0)
    np.std(x); np.average(x); np.add.reduce(x); np.add.accumulate(x); np.einsum("ij->j", x)
    np.linalg.norm(x, axis=0); np.trapezoid(x, axis=0)
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_narrow_floats_are_accumulated_in_float32(code, dtype):
    narrow = onb.Filler.normal(1, 0.2, seed=1).new((3000, 2), dtype)
    ours, wide = (eval(code, globals(), {"x": x}) for x in (narrow, narrow.numpy().astype("f4")))
    assert_same_bits(ours, wide)


def test_a_reduction_into_a_narrow_tensor():
    out = onb.empty(2, dtype="bfloat16")
    assert onb.ones(1024, 2, dtype="bfloat16").sum(0, out=out).tolist() == [1024, 1024]
    assert out.tolist() == [1024, 1024] and out.max().dtype == onb.bfloat16


def test_the_imaginary_part_of_a_real_tensor_cannot_be_written():
    with pytest.raises(ValueError, match="read-only"):
        onb.ones(3).imag.fill(1)
