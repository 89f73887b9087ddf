"""oceannb's own GPU memory, which is allocated from a pool and freed on the legacy stream."""

import collections
import dataclasses
import functools
import os
import weakref
from typing import Any

from cuda.bindings import driver

from ....core.view import Device, View
from .contexts import LEGACY, active, card, checked, is_captured, refuse_capture
from .ordering import order

# At each synchronisation the pool releases all its free memory beyond this, so torch can have it.
_KEPT_BYTES = 64 << 20
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


@dataclasses.dataclass
class _Memory:
    address: int
    is_exported: bool = False  # if so, any stream may still be using it when it is dropped


# Memory that has lost its owner waits here, since it cannot be freed during a graph's capture.
_dropped: dict[Device, collections.deque[_Memory]] = collections.defaultdict(collections.deque)


class _Owner:
    """Keeps an allocation alive. The memory is dropped when this object is collected."""

    __slots__ = ("__weakref__", "memory")

    def __init__(self, device: Device, address: int) -> None:
        self.memory = _Memory(address)
        finalizer = weakref.finalize(self, _drop, device, self.memory, os.getpid())
        finalizer.atexit = False


@functools.cache
def _pool(device: Device) -> Any:
    """Return oceannb's one pool on a card. The default pool's settings belong to the user."""
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = int(card(device))
    pool = checked(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    checked(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(_KEPT_BYTES)))
    return pool


def allocate(device: Device, size: int, zeroed: bool) -> tuple[Any, int]:
    """Allocate `size` bytes, and return their owner and their address."""
    with active(device):
        refuse_capture(LEGACY, "an allocation of oceannb's")
        _free_dropped(device)
        status, pointer = driver.cuMemAllocFromPoolAsync(max(size, 1), _pool(device), LEGACY)
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(f"{device} is out of memory: cannot allocate {size} bytes")
        owner = _Owner(device, int(checked((status, pointer))))
        if zeroed and size:
            checked(driver.cuMemsetD8Async(pointer, 0, size, LEGACY))
    return owner, int(pointer)


def _drop(device: Device, memory: _Memory, process: int) -> None:
    """Free memory whose owner has gone, or leave it queued if a capture forbids that.

    The garbage collector calls this, in any thread, and perhaps in the middle of a capture.
    """
    if process != os.getpid():  # CUDA does not survive a fork
        return
    _dropped[device].append(memory)
    with active(device):
        if not is_captured(LEGACY):
            # Some other stream may be being captured. The relaxed mode allows calls meanwhile.
            mode = checked(driver.cuThreadExchangeStreamCaptureMode(_RELAXED))
            try:
                _free_dropped(device)
            finally:
                driver.cuThreadExchangeStreamCaptureMode(mode)


def _free_dropped(device: Device) -> None:
    while _dropped[device]:
        try:
            memory = _dropped[device].popleft()
        except IndexError:  # another thread took it
            return
        if memory.is_exported:
            checked(driver.cuCtxSynchronize())
        checked(driver.cuMemFreeAsync(memory.address, LEGACY))


def note_export(view: View) -> None:
    """Note that another library has a view's address, so that freeing it waits for the card."""
    if isinstance(view.owner, _Owner):
        view.owner.memory.is_exported = True


def hand_over(view: View, stream: int) -> None:
    """Make another library's stream wait for the work so far on a view that it is about to use."""
    view_stream = view.stream or LEGACY
    if stream != view_stream:
        with active(view.device):
            for either in (view_stream, stream):
                refuse_capture(either, "an exchange between streams")
            order(view_stream, stream)


def synchronize(device: Device) -> None:
    with active(device):
        refuse_capture(LEGACY, "a wait")
        _free_dropped(device)
        checked(driver.cuCtxSynchronize())
