"""What every public call that computes goes through.

It runs in the default floating-point mode, whatever the caller has set, and out of the sight of
`torch.compile`. Threads that it starts, or borrows from TBB, inherit that mode.
"""

import ctypes
import struct
import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

from .loaded_torch import DYNAMO, break_graph_at, hide_from_compile

Function = TypeVar("Function", bound=Callable[..., Any])

# Variables, so that Python cannot work out the sums below ahead of time.
_SUBNORMAL = struct.unpack("=d", struct.pack("=Q", 1))[0]  # the smallest positive float
_ONE = 1.0
_NUDGE = 2.0**-60  # far less than the spacing of floats around 1
_WINDOWS_MODE = 0x0300_0300  # `_MCW_DN | _MCW_RC`, on x86 and ARM. Both are 0 by default.

# Importing torch is slow, so what `torch.compiler.disable` does is done here, once torch is loaded.
_to_hide: list[Callable[..., Any]] = []


def entry(function: Function) -> Function:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_default_mode():
            return function(*args, **kwargs)
        return in_default_mode(function, *args, **kwargs)

    return untraced(call)  # type: ignore[return-value]


def untraced(function: Function) -> Function:
    """Half of `entry`, for the smallest calls, which check the mode themselves to save time."""
    break_graph_at(function)
    if DYNAMO in sys.modules:
        hide_from_compile(function)
    else:
        _to_hide.append(function)
    return function


@untraced
def _hide_queued() -> None:
    for function in _to_hide.copy():
        hide_from_compile(function)
    _to_hide.clear()


def is_default_mode() -> bool:
    """Whether a call may go straight on. If not, it starts again through `in_default_mode`."""
    if _to_hide and DYNAMO in sys.modules:
        return False
    return _SUBNORMAL + _SUBNORMAL > 0.0 and _ONE + _NUDGE == _ONE - _NUDGE


@untraced
def in_default_mode(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if _to_hide and DYNAMO in sys.modules:
        _hide_queued()
        # Again, since this frame began in the compiler's sight.
        return in_default_mode(function, *args, **kwargs)
    set_default, restore = _mode_setters()
    try:
        set_default()
        return function(*args, **kwargs)
    finally:
        restore()


def _mode_setters() -> tuple[Callable[[], int], Callable[[], int]]:
    """To the default mode, and to the present one. Each is one C call, which Ctrl-C cannot cut."""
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
