"""What every public call that computes goes through.

It runs in the default floating-point mode, whatever the caller has set, and out of the sight of
`torch.compile`. Threads that it starts, or borrows from TBB, inherit that mode.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# Variables, so that Python cannot work out the sums below ahead of time.
_SUBNORMAL, _ONE, _NUDGE = struct.unpack("=d", struct.pack("=Q", 1))[0], 1.0, 2.0**-60


def entry(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_default_mode():
            return function(*args, **kwargs)
        return in_default_mode(function, *args, **kwargs)

    return untraced(call)  # type: ignore[return-value]


def untraced(function: Function) -> Function:
    """Half of `entry`, for the smallest calls, which check the mode themselves to save time."""
    vars(function)["_torchdynamo_disable"] = _Untraced(function)
    return function


def is_default_mode() -> bool:
    return _SUBNORMAL + _SUBNORMAL > 0.0 and _ONE + _NUDGE == _ONE - _NUDGE


def in_default_mode(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    c, saved = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    linux = sys.platform == "linux"
    default = ctypes.c_void_p(-1) if linux else ctypes.byref(ctypes.c_char.in_dll(c, "_FE_DFL_ENV"))
    restore = c.fesetenv
    c.fegetenv(saved)
    try:
        c.fesetenv(default)
        return function(*args, **kwargs)
    finally:
        restore(saved)


class _Untraced:
    """Stands for `torch.compiler.disable`, which cannot be called without importing torch.

    `torch.compile` tests this flag when it meets the function, and breaks its graph there. That
    is the moment to tell it to leave the frames below alone too.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __bool__(self) -> bool:
        hide_from_compile(self._function)
        return True


def hide_from_compile(function: Callable[..., Any]) -> None:
    """And all that it calls."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):  # since torch 2.7
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
