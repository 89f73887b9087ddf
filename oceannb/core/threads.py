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


def threads_here() -> int:
    return 1 if _serial.get() else get_num_threads()


@contextlib.contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's work on this thread, for callers that share out the cores themselves."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


class Crew:
    """Threads that make the calls they are given, in order. They start when first needed.

    An executor's locks can be left held by Ctrl-C, or be met again by a signal handler. Here each
    step is one built-in call, and is harmless if repeated.
    """

    def __init__(self) -> None:
        self._shift: dict[None, tuple[Any, set[int], dict[int, object]]] = {}
        forks.on_fork(after_in_child=self._shift.clear)

    @property
    def has_started(self) -> bool:
        return bool(self._shift)

    def ask(self, call: Callable[[], Any], threads: int = 1) -> None:
        """Have `call` made `threads` times, by as many threads if they are free."""
        calls, started, seats = self._shift.get(None) or self._shift.setdefault(
            None, (queue.SimpleQueue(), set(), {})
        )
        for seat in range(threads):
            if seat not in started:
                _thread.start_new_thread(_serve, (calls, seats, seat))
                started.add(seat)
            calls.put(call)


def _serve(calls: Any, seats: dict[int, object], seat: int) -> None:
    me = object()
    while seats.setdefault(seat, me) is me:
        calls.get()()
