"""How many CPU threads oceannb may use, and the threads that it starts itself."""

import _thread
import contextlib
import contextvars
import queue
from collections.abc import Callable, Iterator
from typing import Any

from . import forks
from .scalars import as_count

_limit: int | None = None
_serial = contextvars.ContextVar("serial", default=False)


def set_num_threads(n: int) -> None:
    """Let oceannb use at most `n` threads. Numba's and torch's settings are left alone.

    `NUMBA_NUM_THREADS` caps the number that really run.
    """
    global _limit
    _limit = as_count(n, "the number of threads", least=1)


def get_num_threads() -> int:
    """The most threads oceannb uses: by default `NUMBA_NUM_THREADS`, or the CPU affinity."""
    if _limit is not None:
        return _limit
    import numba

    return numba.config.NUMBA_NUM_THREADS


def own_limit() -> int | None:
    """On this thread, apart from Numba's."""
    return 1 if _serial.get() else _limit


@contextlib.contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's work on this thread, for callers that share out the cores themselves."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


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
        calls = self._state.get("calls") or self._state.setdefault("calls", queue.SimpleQueue())
        if "started" not in self._state:
            _thread.start_new_thread(_serve, (calls, self._state))
            self._state["started"] = True
        calls.put(call)


def _serve(calls: Any, state: dict[str, Any]) -> None:
    me = object()
    while state.setdefault("server", me) is me:  # a second one may have been started
        calls.get()()
