"""The operating system's threads and locks, even after gevent's `monkey.patch_all()`.

That replaces those of `_thread` with greenlets, which take turns on one thread. A kernel never
gives up its turn, so a helper would hang the process. A new instance of the module is unpatched.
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
    """With the default stack: `threading.stack_size` may be too little for a kernel.

    Python takes a thread's size only from that setting, so it is lifted for the moment.
    """
    users_size = _module.stack_size(0)
    try:
        _module.start_new_thread(function, arguments)
    finally:
        if users_size:  # 0 may be another call's doing, and must not undo what that one restores
            _module.stack_size(users_size)


def threads_are_greenlets() -> bool:
    return _thread.get_ident() != _module.get_ident()
