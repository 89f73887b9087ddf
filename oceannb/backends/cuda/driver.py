"""Devices, memory and streams: all that is asked of the driver, or of the simulator."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.core import config
from numba.cuda.cudadrv import driver

from ...core.devices import CPU, Device, cuda_device
from ...core.view import View, address_of

SIMULATED = bool(config.ENABLE_CUDASIM)

_OUT_OF_MEMORY = 2
_DEFAULT_STREAMS = (0, 1)  # both name the legacy default stream


def device_count() -> int:
    return len(cuda.gpus)


def existing_device(device: Device | None) -> Device:
    """None is the current card."""
    if device is None:
        current = None if SIMULATED else cuda.gpus.current
        return cuda_device(0 if current is None else int(current.id))
    if device.ordinal >= device_count():
        raise RuntimeError(f"there is no card {device}: this machine has {device_count()}")
    return device


def device_holding(address: int | None) -> Device:
    if SIMULATED or not address:
        return existing_device(None)
    ordinal = driver.binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return cuda_device(int(driver.driver.cuPointerGetAttribute(ordinal, address)))


def active(device: Device) -> Any:
    """A context manager that makes a card current, and then restores the caller's."""
    return cuda.gpus[device.ordinal]


def stream_for(handle: int) -> Any:
    return cuda.default_stream() if handle in _DEFAULT_STREAMS else cuda.external_stream(handle)


def allocate(device: Device, size: int, zeroed: bool) -> tuple[Any, int]:
    """The owner of new memory, and its address."""
    if SIMULATED:
        host = np.zeros(size + 256, np.uint8)
        return host, (address_of(host) + 255) & -256
    with active(device):
        try:
            memory = cuda.current_context().memalloc(max(size, 1))
        except driver.CudaAPIError as error:
            if int(error.code) != _OUT_OF_MEMORY:
                raise
            raise MemoryError(f"{device} is out of memory: cannot allocate {size} bytes") from None
        if zeroed:
            driver.device_memset(memory, 0, size)
        return memory, driver.device_pointer(memory)


def move_bytes(dst: View, src: View) -> None:
    """Copy packed views between the host and a card, on the card's stream, and wait."""
    size = dst.nbytes
    if SIMULATED:
        ctypes.memmove(dst.address, src.address, size)
        return
    remote = src if dst.device is CPU else dst
    copy = driver.driver.cuMemcpyDtoHAsync if remote is src else driver.driver.cuMemcpyHtoDAsync
    with active(remote.device):
        handle = remote.stream
        copy(dst.address, src.address, size, handle)
        stream_for(handle).synchronize()


def order_streams(device: Device, first: int, then: int) -> None:
    """Make later work on one stream wait for the work so far on another. The host goes on."""
    if first != then and not (first in _DEFAULT_STREAMS and then in _DEFAULT_STREAMS):
        with active(device):
            event = cuda.event(timing=False)
            event.record(stream_for(first))
            event.wait(stream_for(then))


@contextlib.contextmanager
def writing(dst: View, *sources: View) -> Iterator[Any]:
    """The stream to launch on: the destination's, in step with those of the sources."""
    own = dst.stream
    others = {source.stream for source in sources}
    with active(dst.device):
        for other in others:
            order_streams(dst.device, other, own)
        yield stream_for(own)
        for other in others:
            order_streams(dst.device, own, other)


def waiter(view: View) -> Callable[[], None]:
    """A function, for any thread, that waits for the work so far on a view's stream."""
    if SIMULATED:
        return lambda: None
    with active(view.device):
        event = cuda.event(timing=False)
        event.record(stream_for(view.stream))

    def wait() -> None:
        with active(view.device):
            event.synchronize()

    return wait


def synchronize(device: Device) -> None:
    with active(device):
        cuda.synchronize()
