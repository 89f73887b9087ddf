"""How many CPU threads oceannb may use."""

import contextlib
import contextvars
from collections.abc import Iterator

from .scalars import as_count

_limit: int | None = None
_serial = contextvars.ContextVar("serial", default=False)


def set_num_threads(n: int) -> None:
    """Let oceannb use at most `n` threads. Numba's and torch's settings are left alone.

    Numba's pool, of `NUMBA_NUM_THREADS` threads, caps the number that really run.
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
