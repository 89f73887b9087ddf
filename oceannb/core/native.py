"""The operating system's threads and locks, even after gevent's `monkey.patch_all()`.

That patch replaces the threads of `_thread` with greenlets, which take turns on one real thread. A
kernel never gives up its turn, so a helper thread would hang the process. A new instance of
`_thread` is not patched.
"""

import _thread
import importlib.util
from collections.abc import Callable
from typing import Any

_spec: Any = _thread.__spec__
_module = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)

Lock = _module.allocate_lock
RLock = _module.RLock


def start_thread(function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """Start a real thread, with the default size of stack.

    The user's `threading.stack_size` may be too small for a kernel. Python takes a thread's size
    only from that setting, so it is reset while the thread starts.
    """
    users_size = _module.stack_size(0)
    try:
        _module.start_new_thread(function, arguments)
    finally:
        # A size of 0 may be a concurrent call's reset, and must not undo what that call restores.
        if users_size:
            _module.stack_size(users_size)


def threads_are_greenlets() -> bool:
    """Return whether gevent has patched `_thread`."""
    return _thread.get_ident() != _module.get_ident()
