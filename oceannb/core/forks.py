"""The package's two locks, and what happens at a fork.

Ctrl-C can raise between any two lines of Python. That includes a fork's hooks, where Python ignores
the exception and forks anyway. So the hooks that must not be missed are built-in methods, which
cannot be cut short. Whatever else a fork changes is worked out later, from `history`.
"""

import functools
import logging  # noqa: F401 (its fork hooks must be registered before ours)
import os
from collections.abc import Callable
from typing import Any

from . import native

compile_lock = native.RLock()
"""Held while a back end is imported or a kernel is compiled."""

state_lock = native.RLock()
"""Held, briefly, to change a generator or the list of pending fills."""

PARENT, CHILD = 0, 1
history = bytearray()
"""The side that this process was on, in each fork since the package was imported."""

waits: list[Callable[[], None]] = []
"""Functions that wait for background work. They are called before a fork, with both locks held."""


def _prepare_for_fork() -> None:
    """Hold both locks and call each of `waits`. Start again if Ctrl-C interrupts."""
    while True:
        try:
            for lock in (compile_lock, state_lock):
                if not lock._is_owned():  # the hook that takes it was interrupted
                    lock.acquire()
            for wait in waits:
                wait()
            return
        except KeyboardInterrupt:
            continue


def on_fork(**hooks: Callable[[], Any]) -> None:
    """Call `os.register_at_fork`, except on Windows, which lacks it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


# Hooks run from last to first before a fork, and from first to last after it. Ours are registered
# after those of `logging`, which would otherwise take its lock first and block a thread that
# compiles.
on_fork(before=_prepare_for_fork)
# It runs twice, because a signal that is already due raises before the first run reaches `try`.
on_fork(before=_prepare_for_fork)
on_fork(
    after_in_parent=functools.partial(history.append, PARENT),
    after_in_child=functools.partial(history.append, CHILD),
)
for _lock in (state_lock, compile_lock):
    on_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
