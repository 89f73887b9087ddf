"""The runtime for Numba's CUDA simulator, with the same functions as `driver`.

Its memory is the host's, and every launch has finished by the time it returns.
"""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.view import Device, View, address_of, cuda_device
from .launches import Launchable, Loaded

_ALIGNMENT = 256  # of the driver's allocations


def device_count() -> int:
    return 1


def capability(device: Device) -> tuple[int, int]:
    """Return a capability so low that no kernel uses an instruction that the host lacks."""
    return 0, 0


def current_device() -> Device:
    return cuda_device(0)


def device_holding(address: int | None) -> Device:
    return current_device()


def active(device: Device) -> Any:
    return contextlib.nullcontext()


def allocate(device: Device, size: int, zeroed: bool) -> tuple[Any, int]:
    host = np.zeros(size + _ALIGNMENT, np.uint8)
    return host, (address_of(host) + _ALIGNMENT - 1) & -_ALIGNMENT


def move_bytes(dst: View, src: View) -> None:
    ctypes.memmove(dst.address, src.address, dst.nbytes)


def load(device: Device, kernel: Launchable, blocks: int) -> Callable[..., None]:
    configured = kernel.dispatcher[blocks, kernel.threads]
    return lambda stream, *words: configured(*kernel.grouped(words))


def launch(
    kernels: Sequence[Loaded], words: Sequence[int], target: View, sources: Sequence[View]
) -> None:
    for start, fixed_words in kernels:
        start(None, *words, *fixed_words)


def note_export(view: View) -> None:
    """Do nothing, since no work is ever pending."""


def hand_over(view: View, stream: int) -> None:
    """Do nothing, since no work is ever pending."""


def refuse_capture_of(target: View, what: str) -> None:
    """Do nothing, since no CUDA graph is ever captured."""


def waiter(view: View) -> Callable[[], None]:
    return lambda: None


def synchronize(device: Device) -> None:
    """Do nothing, since no work is ever pending."""
