"""Cards and their primary contexts, which torch and CuPy use too."""

import functools
import sys
from typing import Any

from cuda.bindings import driver

from ....core.view import Device, View, cuda_device

_SUCCESS = driver.CUresult.CUDA_SUCCESS


def checked(returned: tuple[Any, ...]) -> Any:
    """A driver call gives its status, and then any result."""
    if returned[0] != _SUCCESS:
        is_forked = returned[0] == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED
        hint = "; CUDA does not survive a fork, so spawn your workers" if is_forked else ""
        raise RuntimeError(f"the CUDA driver reported {returned[0].name}{hint}")
    return returned[-1]


def what_is_missing() -> str | None:
    try:
        [status] = driver.cuInit(0)
        if status == driver.CUresult.CUDA_ERROR_NO_DEVICE or (
            status == _SUCCESS and not device_count()
        ):
            return "no NVIDIA card was found; check nvidia-smi and CUDA_VISIBLE_DEVICES"
        checked((status,))
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:200]
        return (
            f"the NVIDIA driver is missing or unusable; install it and check nvidia-smi ({reason})"
        )
    return None


@functools.cache
def device_count() -> int:
    return checked(driver.cuDeviceGetCount())


def current_device() -> Device:
    """The first card, in a thread that has chosen none."""
    has_context = int(checked(driver.cuCtxGetCurrent()))
    return cuda_device(int(checked(driver.cuCtxGetDevice())) if has_context else 0)


def device_holding(address: int | None) -> Device:
    if not address:
        return current_device()
    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, card = driver.cuPointerGetAttribute(ordinal, address)
    if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise ValueError(f"the CUDA array's address {address:#x} is not in any card's memory")
    return cuda_device(int(checked((status, card))))


@functools.cache
def card(device: Device) -> Any:
    return checked(driver.cuDeviceGet(device.ordinal))


class _Active:
    def __init__(self, device: Device) -> None:
        self._context = checked(driver.cuDevicePrimaryCtxRetain(card(device)))

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()


active = functools.cache(_Active)
"""A context manager that makes a card current, and then restores the caller's context."""


LEGACY = 1
"""The default stream that all threads share. 0 may mean a thread's own."""

_NOT_CAPTURING = driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE
_BLOCKED = driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT


def _is_capturing(stream: int) -> bool:
    """For the current card. The legacy stream counts if a capture on another one blocks it."""
    returned = driver.cuStreamIsCapturing(stream)
    return returned[0] == _BLOCKED or checked(returned) != _NOT_CAPTURING


def _is_capturing_elsewhere() -> bool:
    """The driver cannot say whether some stream is, so the libraries that have one are asked."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return True
    return cupy is not None and _is_capturing(cupy.cuda.get_current_stream().ptr or LEGACY)


def is_captured(stream: int) -> bool:
    """Whether work on a stream would be recorded, or else be left out of the caller's graph."""
    return _is_capturing(stream) or (stream == LEGACY and _is_capturing_elsewhere())


def refuse_capture(stream: int, what: str) -> None:
    if is_captured(stream):
        raise RuntimeError(f"a CUDA graph is being captured, and cannot record {what}")


def refuse_capture_of(target: View, what: str) -> None:
    with active(target.device):
        refuse_capture(target.stream or LEGACY, what)
