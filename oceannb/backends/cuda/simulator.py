"""What `driver` offers, for Numba's simulator. Memory is the host's, and nothing waits."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.view import Device, View, address_of, cuda_device
from .launches import Launchable, Loaded


def device_count() -> int:
    return 1


def capability(device: Device) -> tuple[int, int]:
    """Of a card with no instructions that the host lacks."""
    return 0, 0


def current_device() -> Device:
    return cuda_device(0)


def device_holding(address: int | None) -> Device:
    return current_device()


def active(device: Device) -> Any:
    return contextlib.nullcontext()


def allocate(device: Device, size: int, zeroed: bool) -> tuple[Any, int]:
    host = np.zeros(size + 256, np.uint8)
    return host, (address_of(host) + 255) & -256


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
    """Nothing is ever pending."""


def hand_over(view: View, stream: int) -> None:
    """Nothing is ever pending."""


def refuse_capture_of(target: View, what: str) -> None:
    """Nothing is ever captured."""


def waiter(view: View) -> Callable[[], None]:
    return lambda: None


def synchronize(device: Device) -> None:
    """Nothing is ever pending."""
