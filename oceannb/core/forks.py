"""The package's two locks, and what happens at a fork.

Ctrl-C can raise between any two lines of Python, in a fork's hooks too, where it is then ignored.
So the hooks that must not be missed are built-in methods, and the rest follows from `history`.
"""

import functools
import logging  # noqa: F401 (see the hooks)
import os
from collections.abc import Callable
from typing import Any

from . import native

compiling = native.RLock()
"""Held while a back end is imported or a kernel is compiled."""

state = native.RLock()
"""Held, briefly, to change a generator or the list of pending fills."""

PARENT, CHILD = 0, 1
history = bytearray()
"""The side that this process was on, in each fork since the package was imported."""

waits: list[Callable[[], None]] = []
"""Called before a fork, with both locks held."""


def _prepare_for_fork() -> None:
    while True:
        try:
            for lock in (compiling, state):
                if not lock._is_owned():  # the hook that takes it was interrupted
                    lock.acquire()
            for wait in waits:
                wait()
            return
        except KeyboardInterrupt:
            continue


def on_fork(**hooks: Callable[[], Any]) -> None:
    """`os.register_at_fork`, which Windows lacks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


# Hooks run before a fork from last to first, and after it from first to last. So ours come after
# those of `logging`, which would otherwise take its lock first, and block a thread that compiles.
on_fork(before=_prepare_for_fork)
on_fork(
    before=_prepare_for_fork
)  # a signal that is already due raises before the first one's `try`
on_fork(
    after_in_parent=functools.partial(history.append, PARENT),
    after_in_child=functools.partial(history.append, CHILD),
)
for _lock in (state, compiling):
    on_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
