"""Contests of joins, `take`, `pad`, `overlap_add`, and the STFT and its inverse."""

import math
from functools import partial
from typing import Any

import numpy as np

from .contests import shared
from .method import SMALL, Contest, cropped, feature, need, scaled, varied

_SIZE, _HOP = 400, 160


def _small(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(size, 8) for size in shape) if SMALL else shape


def _shaped(memory: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, Any]:
    """Return the first elements of `memory` in this shape, as a dense array and as a tensor."""
    array = memory.reshape(-1)[: math.prod(shape)].reshape(shape)
    return array, need("torch").from_numpy(array)


def join(name: str, count: int, shape: tuple[int, ...], axis: int = 0) -> Contest:
    ours, torch = feature(name), need("torch")
    memories = [np.ones(_small(shape), "float32") for _ in range(count)]
    room = getattr(np, name)(memories, axis)

    def contest(turn: int) -> Contest:
        arrays = tuple(cropped(turn, *memories, axis=0))
        tensors = tuple(map(torch.from_numpy, arrays))
        joined = list(arrays[0].shape)
        if name == "stack":
            joined.insert(axis, count)
        else:
            joined[axis] *= count
        out, torch_out = _shaped(room, tuple(joined))
        peers = {
            "NumPy": partial(getattr(np, name), arrays, axis, out=out),
            "torch": partial(getattr(torch, name), tensors, axis, out=torch_out),
        }
        return Contest(partial(ours, arrays, axis, out=out), peers)

    return varied(contest)


def take(shape: tuple[int, ...]) -> Contest:
    ours, torch, shape = feature("take"), need("torch"), _small(shape)
    (array, tensor), (room, _) = shared(shape, "float32"), shared(shape, "float32")
    all_indices = np.random.default_rng(1).integers(0, shape[0], shape[0])

    def contest(turn: int) -> Contest:
        [out] = cropped(turn, room, axis=0)
        torch_out = torch.from_numpy(out)
        indices, places = _shaped(all_indices, (len(out),))
        peers = {
            # In its default mode, NumPy writes to a buffer first.
            "NumPy": partial(np.take, array, indices, 0, out=out, mode="clip"),
            "torch": partial(torch.index_select, tensor, 0, places, out=torch_out),
        }
        return Contest(partial(ours, array, indices, 0, out=out), peers)

    return varied(contest)


def pad(shape: tuple[int, ...], width: int, mode: str) -> Contest:
    """Pad the last two axes. The peers cannot write in place, so every contestant allocates."""
    ours, whole = feature("pad"), shared(_small(shape), "float32")
    widths = [(0, 0)] * (len(shape) - 2) + [(width, width)] * 2

    def contest(turn: int) -> Contest:
        array, tensor = cropped(turn, *whole)
        peers = {
            "NumPy": partial(np.pad, array, widths, mode),
            "torch": partial(need("torch").nn.functional.pad, tensor, (width,) * 4, mode),
        }
        return Contest(partial(ours, array, widths, mode), peers)

    return varied(contest)


def _signal() -> tuple[np.ndarray, np.ndarray]:
    samples = np.random.default_rng(1).standard_normal(scaled(600 * 16_000), np.float32)
    return samples, np.hanning(_SIZE + 1)[:-1].astype(np.float32)


def overlap_add() -> Contest:
    """Sum frames into a new signal. torch gets them as columns, which is what `fold` takes."""
    ours, fold = feature("overlap_add"), need("torch").nn.functional.fold
    all_frames = feature("frame")(_signal()[0], _SIZE, _HOP).numpy()
    room = all_frames.T.copy()

    def contest(turn: int) -> Contest:
        [frames] = cropped(turn, all_frames, axis=0)
        columns, length = _shaped(room, frames.T.shape)[1], (len(frames) - 1) * _HOP + _SIZE
        peers = {
            "torch": partial(fold, columns, (1, length), (1, _SIZE), stride=(1, _HOP)),
            "NumPy": partial(summed_by_slices, frames, _HOP),
        }
        return Contest(partial(ours, frames, _HOP), peers)

    return varied(contest)


def summed_by_slices(frames: np.ndarray, hop: int) -> np.ndarray:
    """Overlap and add frames in NumPy, with one addition of slices for each hop in a frame."""
    count, size = frames.shape
    rows = np.zeros((count + (size - 1) // hop, hop), frames.dtype)
    for number, start in enumerate(range(0, size, hop)):
        part = frames[:, start : start + hop]
        rows[number : number + count, : part.shape[1]] += part
    return rows.reshape(-1)


def stft(is_inverse: bool) -> Contest:
    frame, add = feature("frame"), feature("overlap_add")
    torch, fft, (samples, window) = need("torch"), need("scipy.fft"), _signal()
    ours = {"window": window, "center": True}
    theirs = {"n_fft": _SIZE, "hop_length": _HOP, "window": torch.from_numpy(window)}

    def forward(signal: np.ndarray) -> np.ndarray:
        return fft.rfft(frame(signal, _SIZE, _HOP, **ours), workers=-1)

    def inverse(spectrum: np.ndarray) -> Any:
        return add(fft.irfft(spectrum, _SIZE, workers=-1), _HOP, normalize=True, **ours)

    whole_spectrum = forward(samples)

    def contest(turn: int) -> Contest:
        if is_inverse:
            [spectrum] = cropped(turn, whole_spectrum, axis=0)
            torchs = partial(torch.istft, torch.from_numpy(spectrum).T, **theirs)
            return Contest(partial(inverse, spectrum), {"torch": torchs})
        signal = samples[: len(samples) - turn * _HOP]
        torchs = partial(torch.stft, torch.from_numpy(signal), **theirs, return_complex=True)
        return Contest(partial(forward, signal), {"torch": torchs})

    return varied(contest)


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
