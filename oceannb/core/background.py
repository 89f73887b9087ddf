"""A thread for calls that the caller does not wait for."""

from _queue import SimpleQueue  # gevent replaces the one in `queue`
from collections.abc import Callable
from typing import Any

from . import forks, native


class Background:
    """A thread that makes the calls it is given, in order. It starts when first needed.

    An executor's locks can be left held by Ctrl-C, or be met again by a signal handler. Here each
    step is one built-in call, and is harmless if repeated.
    """

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}
        forks.on_fork(after_in_child=self._state.clear)

    @property
    def has_started(self) -> bool:
        return bool(self._state)

    def ask(self, call: Callable[[], Any]) -> None:
        calls = self._state.get("calls") or self._state.setdefault("calls", SimpleQueue())
        if "started" not in self._state:
            native.start_thread(_serve, (calls, self._state))
            self._state["started"] = True
        calls.put(call)


def _serve(calls: Any, state: dict[str, Any]) -> None:
    me = object()
    while state.setdefault("server", me) is me:  # a second one may have been started
        calls.get()()
