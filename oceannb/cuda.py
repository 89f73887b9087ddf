"""Find NVIDIA GPUs, and wait for them. These functions exist even where CUDA is not installed."""

from typing import Any

from .backends import cuda as _backend
from .engine.allocation import as_device as _as_device

__all__ = ["device_count", "is_available", "synchronize"]


def device_count() -> int:
    """Return the number of usable GPUs, which is 0 without numba-cuda, the driver or a card."""
    return 0 if _backend.what_is_missing() else _backend.runtime().device_count()


def is_available() -> bool:
    """Return whether tensors can be put on a GPU."""
    return device_count() > 0


def synchronize(device: Any = None) -> None:
    """Wait for all work on a GPU: by default the current one, if there is any."""
    if device is not None or is_available():
        name = f"cuda:{device}" if isinstance(device, int) else device or "cuda"
        chosen = _as_device(name)
        if chosen.type != "cuda":
            raise ValueError(f"{device!r} is not a CUDA device")
        _backend.runtime().synchronize(chosen)
