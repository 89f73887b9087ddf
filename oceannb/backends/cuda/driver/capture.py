"""CUDA graphs. A capture records launches on its stream, and anything else is refused in time."""

import sys

from cuda.bindings import driver

from ....core.view import View
from .contexts import active, checked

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
