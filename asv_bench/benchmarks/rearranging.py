"""Contests of joining, taking, padding, and signals there and back."""

from functools import partial

import numpy as np

from .contests import shared
from .method import SMALL, Contest, feature, need, scaled

_SIZE, _HOP = 400, 160


def _small(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(size, 8) for size in shape) if SMALL else shape


def join(name: str, count: int, shape: tuple[int, ...], axis: int = 0) -> Contest:
    ours, torch = feature(name), need("torch")
    arrays, tensors = zip(*(shared(_small(shape), "float32") for _ in range(count)), strict=True)
    out, torch_out = shared(getattr(np, name)(arrays, axis).shape, "float32")
    peers = {
        "NumPy": partial(getattr(np, name), arrays, axis, out=out),
        "torch": partial(getattr(torch, name), tensors, axis, out=torch_out),
    }
    return Contest(partial(ours, arrays, axis, out=out), peers)


def take(shape: tuple[int, ...], axis: int = 0) -> Contest:
    ours, torch, shape = feature("take"), need("torch"), _small(shape)
    (array, tensor), (out, torch_out) = shared(shape, "float32"), shared(shape, "float32")
    indices = np.random.default_rng(1).integers(0, shape[axis], shape[axis])
    peers = {
        # In its default mode, NumPy writes to a buffer first.
        "NumPy": partial(np.take, array, indices, axis, out=out, mode="clip"),
        "torch": partial(torch.index_select, tensor, axis, torch.tensor(indices), out=torch_out),
    }
    return Contest(partial(ours, array, indices, axis, out=out), peers)


def pad(shape: tuple[int, ...], width: int, mode: str) -> Contest:
    """Along the last two axes. The peers cannot write in place, so all allocate."""
    ours, (array, tensor) = feature("pad"), shared(_small(shape), "float32")
    widths = [(0, 0)] * (len(shape) - 2) + [(width, width)] * 2
    peers = {
        "NumPy": partial(np.pad, array, widths, mode),
        "torch": partial(need("torch").nn.functional.pad, tensor, (width,) * 4, mode),
    }
    return Contest(partial(ours, array, widths, mode), peers)


def _signal() -> tuple[np.ndarray, np.ndarray]:
    samples = np.random.default_rng(1).standard_normal(scaled(600 * 16_000), np.float32)
    return samples, np.hanning(_SIZE + 1)[:-1].astype(np.float32)


def overlap_add() -> Contest:
    """torch gets the frames as columns, which is how it wants them. Both allocate."""
    ours, torch = feature("overlap_add"), need("torch")
    frames = feature("frame")(_signal()[0], _SIZE, _HOP).numpy()
    columns, length = torch.tensor(frames.T).contiguous(), (len(frames) - 1) * _HOP + _SIZE
    fold = partial(torch.nn.functional.fold, columns, (1, length), (1, _SIZE), stride=(1, _HOP))
    return Contest(partial(ours, frames, _HOP), {"torch": fold})


def stft(is_inverse: bool) -> Contest:
    frame, add, torch, fft = (
        feature("frame"),
        feature("overlap_add"),
        need("torch"),
        need("scipy.fft"),
    )
    signal, window = _signal()
    ours = {"window": window, "center": True}
    theirs = {"n_fft": _SIZE, "hop_length": _HOP, "window": torch.from_numpy(window)}

    def forward() -> np.ndarray:
        return fft.rfft(frame(signal, _SIZE, _HOP, **ours), workers=-1)

    torchs = partial(torch.stft, torch.from_numpy(signal), **theirs, return_complex=True)
    if not is_inverse:
        return Contest(forward, {"torch": torchs})
    spectrum = forward()
    return Contest(
        lambda: add(fft.irfft(spectrum, _SIZE, workers=-1), _HOP, normalize=True, **ours),
        {"torch": partial(torch.istft, torchs(), **theirs)},
    )


PADS = {
    f"{name}, {mode}": partial(pad, shape, width, mode)
    for name, shape, width in [("a matrix", (1, 5792, 5792), 3), ("images", (160, 64, 56, 56), 1)]
    for mode in ("constant", "reflect")
}
CONCATENATIONS = {
    "rows of 2": partial(join, "concatenate", 2, (4096, 4096)),
    "rows of 64": partial(join, "concatenate", 64, (128, 4096)),
    "columns of 4": partial(join, "concatenate", 4, (8192, 1024), 1),
    "channels of 2": partial(join, "concatenate", 2, (84, 64, 56, 56), 1),
}
TAKES = {f"rows of {row}": partial(take, ((1 << 25) // row, row)) for row in (16, 128, 1024)}
