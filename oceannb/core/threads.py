"""How many CPU threads oceannb may use."""

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Iterator

from . import quota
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
    """The most threads oceannb uses.

    By default it is `NUMBA_NUM_THREADS`, or else the CPU affinity, within a container's quota.
    """
    return _limit or _default()


@functools.cache
def _default() -> int:
    import numba

    allowed = numba.config.NUMBA_NUM_THREADS
    return allowed if "NUMBA_NUM_THREADS" in os.environ else min(allowed, cores())


@functools.cache
def cores() -> int:
    """How many threads can really run at once."""
    import numba

    return min(numba.config.NUMBA_DEFAULT_NUM_THREADS, quota.cores() or sys.maxsize)


def own_limit() -> int:
    """On this thread, apart from Numba's."""
    return 1 if _serial.get() else _limit or _default()


@contextlib.contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's work on this thread, for callers that share out the cores themselves."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)
