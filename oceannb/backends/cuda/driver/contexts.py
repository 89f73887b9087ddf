"""Cards, their primary contexts (which torch and CuPy use too), and the capture of CUDA graphs."""

import functools
import sys
from typing import Any

from cuda.bindings import driver

from ....core.view import Device, View, cuda_device

_SUCCESS = driver.CUresult.CUDA_SUCCESS


def checked(returned: tuple[Any, ...]) -> Any:
    """Take a driver call's status and any result. Return the result, or raise if it failed."""
    if returned[0] != _SUCCESS:
        is_forked = returned[0] == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED
        hint = "; CUDA does not survive a fork, so spawn your workers" if is_forked else ""
        raise RuntimeError(f"the CUDA driver reported {returned[0].name}{hint}")
    return returned[-1]


def what_is_missing() -> str | None:
    """Initialise the driver. Return why it or a card cannot be used, or None if they can."""
    try:
        [status] = driver.cuInit(0)
        has_no_cards = status == _SUCCESS and device_count() == 0
        if has_no_cards or status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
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
    """Return the number of cards. It is cached, since each call that names one checks it."""
    return checked(driver.cuDeviceGetCount())


def current_device() -> Device:
    """Return the card of this thread's context, or the first card if the thread has none."""
    has_context = int(checked(driver.cuCtxGetCurrent()))
    return cuda_device(int(checked(driver.cuCtxGetDevice())) if has_context else 0)


def device_holding(address: int | None) -> Device:
    """Return the card whose memory holds an address. A null address gets the current card."""
    if not address:
        return current_device()
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(attribute, address)
    if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise ValueError(f"the CUDA array's address {address:#x} is not in any card's memory")
    return cuda_device(int(checked((status, ordinal))))


def card(device: Device) -> Any:
    """Return the driver's handle for a device."""
    return checked(driver.cuDeviceGet(device.ordinal))


class _Active:
    """A context manager that makes a card current, and then restores the caller's context."""

    def __init__(self, device: Device) -> None:
        self._context = checked(driver.cuDevicePrimaryCtxRetain(card(device)))

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()


active = functools.cache(_Active)
"""`with active(device)` makes a card current. The cache retains each primary context just once."""


LEGACY = 1
"""The handle of the legacy default stream, which all threads share. 0 may mean a thread's own."""

_NOT_CAPTURING = driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE
_BLOCKED = driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT


def _is_capturing(stream: int) -> bool:
    """Return whether a stream of the current card is being captured.

    The legacy stream counts as captured if a capture on another stream blocks it.
    """
    returned = driver.cuStreamIsCapturing(stream)
    return returned[0] == _BLOCKED or checked(returned) != _NOT_CAPTURING


def _is_capturing_elsewhere() -> bool:
    """Return whether torch's or CuPy's current stream is being captured.

    The driver cannot say whether any stream at all is, so this asks the libraries that have one.
    """
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return True
    return cupy is not None and _is_capturing(cupy.cuda.get_current_stream().ptr or LEGACY)


def is_captured(stream: int) -> bool:
    """Return whether work on a stream would be captured, or be left out of a capture under way."""
    return _is_capturing(stream) or (stream == LEGACY and _is_capturing_elsewhere())


def refuse_capture(stream: int, what: str) -> None:
    """Raise if a CUDA graph is being captured. `what` names the work, for the message."""
    if is_captured(stream):
        raise RuntimeError(f"a CUDA graph is being captured, and cannot record {what}")


def refuse_capture_of(target: View, what: str) -> None:
    """Raise if a CUDA graph is being captured, as `refuse_capture` does, for a view's stream."""
    with active(target.device):
        refuse_capture(target.stream or LEGACY, what)
