"""Keeps a fork from splitting a compile or a fill in two."""

import os

from ..core import locks
from . import generator, pending

_LOCKS = (pending.running, locks.compiling, locks.pool, generator.state_lock)


def _before() -> None:
    pending.wait_for_all()
    for lock in _LOCKS:
        lock.acquire()
    generator.count_fork()


def _release() -> None:
    for lock in reversed(_LOCKS):
        lock.release()


def _in_child() -> None:
    _release()
    locks.forks += 1
    pending.forget_parent()
    generator.branch_off()


def register() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
