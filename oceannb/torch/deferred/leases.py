"""Keeps overrides on torch's classes while any deferred tensor lives, and removes them after.

There is at most one *lease*, and every deferred storage holds it. The overrides are installed when
it is taken, and removed when it is collected.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

# Both are keyed by an owner, such as a class, and the name of its attribute.
_overrides: dict[tuple[Any, str], Callable[[Any], Any]] = {}
_replaced: dict[tuple[Any, str], Any] = {}  # the original, or None if it was inherited
_lock = threading.RLock()


class Lease:
    """An object whose life keeps the overrides installed."""


_alive: weakref.WeakSet[Lease] = weakref.WeakSet()


def override(owner: Any, *names: str) -> Callable[[Callable[[Any], Any]], Any]:
    """Register an override of these attributes of `owner`.

    The decorated function takes the original attribute, and returns its replacement.
    """

    def register(replace: Callable[[Any], Any]) -> Any:
        _overrides.update({(owner, name): replace for name in names})
        return replace

    return register


def take() -> Lease:
    """Return the lease, and install any override that is not in place."""
    with _lock:
        lease = next(iter(_alive), None)
        if lease is None:
            lease = Lease()
            _alive.add(lease)
            weakref.finalize(lease, _remove).atexit = False
        if len(_replaced) < len(_overrides):
            _install()
        return lease


def _install() -> None:
    for (owner, name), replace in _overrides.items():
        if (owner, name) not in _replaced:
            _replaced[owner, name] = vars(owner).get(name)
            setattr(owner, name, replace(getattr(owner, name)))


def _remove() -> None:
    with _lock:
        while _replaced and not any(_alive):  # another thread may have taken a new lease
            (owner, name), original = _replaced.popitem()
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
