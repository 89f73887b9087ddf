"""The runtime for real cards: every call of NVIDIA's driver, by `cuda.bindings` and `cuda.core`.

In this package a stream is always a CUDA stream, given by its integer handle.
"""

from .allocations import allocate, hand_over, note_export, synchronize
from .contexts import active, current_device, device_count, device_holding, refuse_capture_of
from .cubins import capability, load
from .ordering import launch, move_bytes, waiter

__all__ = [
    "active",
    "allocate",
    "capability",
    "current_device",
    "device_count",
    "device_holding",
    "hand_over",
    "launch",
    "load",
    "move_bytes",
    "note_export",
    "refuse_capture_of",
    "synchronize",
    "waiter",
]
