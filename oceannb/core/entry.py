"""The wrapper around every public call that computes.

The call runs in the default floating-point mode (round to nearest, and keep subnormal numbers),
whatever the caller has set. Threads that it starts, or borrows from TBB, inherit that mode. The
call is also hidden from `torch.compile`.
"""

import ctypes
import struct
import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

from .loaded_torch import DYNAMO, break_graph_at, hide_from_compile

Function = TypeVar("Function", bound=Callable[..., Any])

# These are variables so that Python cannot fold the sums in `is_default_mode` into constants.
_SUBNORMAL = struct.unpack("=d", struct.pack("=Q", 1))[0]  # the smallest positive float
_ONE = 1.0
_NUDGE = 2.0**-60  # far less than the spacing of floats around 1
_WINDOWS_MODE = 0x0300_0300  # `_MCW_DN | _MCW_RC`, on x86 and ARM. Both are 0 by default.

# `torch.compiler.disable` would import torch, which is slow. So functions wait in this list, and
# are hidden once the program has loaded torch itself.
_to_hide: list[Callable[..., Any]] = []


def entry(function: Function) -> Function:
    """Make a function run in the default floating-point mode, hidden from `torch.compile`."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_default_mode():
            return function(*args, **kwargs)
        return in_default_mode(function, *args, **kwargs)

    return hidden_from_dynamo(call)  # type: ignore[return-value]


def hidden_from_dynamo(function: Function) -> Function:
    """Hide a function from `torch.compile`, without wrapping it.

    To save time, the smallest calls use this in place of `entry`, and call `is_default_mode`
    themselves.
    """
    break_graph_at(function)
    if DYNAMO in sys.modules:
        hide_from_compile(function)
    else:
        _to_hide.append(function)
    return function


@hidden_from_dynamo
def _hide_queued() -> None:
    for function in _to_hide.copy():
        hide_from_compile(function)
    _to_hide.clear()


def is_default_mode() -> bool:
    """Return whether a call may proceed. If not, it must start again through `in_default_mode`.

    It may not if the floating-point mode has been changed, or if torch has been loaded and
    functions are still waiting to be hidden.
    """
    if _to_hide and DYNAMO in sys.modules:
        return False
    # Flushing subnormals to zero fails the first test, and directed rounding fails the second.
    return _SUBNORMAL + _SUBNORMAL > 0.0 and _ONE + _NUDGE == _ONE - _NUDGE


@hidden_from_dynamo
def in_default_mode(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function in the default floating-point mode, and then restore the caller's mode."""
    if _to_hide and DYNAMO in sys.modules:
        _hide_queued()
        # Start again, since this frame began while `torch.compile` could see it.
        return in_default_mode(function, *args, **kwargs)
    set_default, restore = _mode_setters()
    try:
        set_default()
        return function(*args, **kwargs)
    finally:
        restore()


def _mode_setters() -> tuple[Callable[[], int], Callable[[], int]]:
    """Return a function that sets the default mode, and one that restores the current mode.

    Each is a single C call, which Ctrl-C cannot interrupt halfway.
    """
    if sys.platform == "win32":  # its `FE_DFL_ENV` is only in a header, and differs by processor
        control = ctypes.CDLL("ucrtbase")._controlfp
        current_mode = control(0, 0)
        return partial(control, 0, _WINDOWS_MODE), partial(control, current_mode, _WINDOWS_MODE)
    libc = ctypes.CDLL(None)
    current = ctypes.create_string_buffer(256)  # room for any platform's `fenv_t`
    libc.fegetenv(current)
    default: Any  # C's `FE_DFL_ENV`
    if sys.platform == "linux":
        default = ctypes.c_void_p(-1)
    else:
        default = ctypes.byref(ctypes.c_char.in_dll(libc, "_FE_DFL_ENV"))
    return partial(libc.fesetenv, default), partial(libc.fesetenv, current)
