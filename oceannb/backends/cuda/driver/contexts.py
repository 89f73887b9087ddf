"""Cards and their primary contexts, which torch and CuPy use too."""

import functools
from typing import Any

from cuda.bindings import driver

from ....core.devices import Device, cuda_device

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
