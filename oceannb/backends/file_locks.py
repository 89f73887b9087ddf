"""A lock between processes, which the system releases when its holder dies."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_TIMEOUT_SECONDS = 20  # a process that has died holds no lock, but one that is suspended does
_POLL_SECONDS = 0.01

if sys.platform == "win32":
    import msvcrt

    def _try_to_lock(file: IO[bytes]) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _try_to_lock(file: IO[bytes]) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def held_if_possible(path: Path) -> Iterator[None]:
    """Hold the lock file at `path` during the `with` block, and then remove it.

    The block runs without the lock after a long wait, or if the file system has no locks.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            _wait_for(stack.enter_context(path.open("ab")))
        yield
    with contextlib.suppress(OSError):
        path.unlink()


def _wait_for(file: IO[bytes]) -> None:
    """Try to lock a file until that succeeds, or the time runs out."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            return _try_to_lock(file)
        except (BlockingIOError, PermissionError):  # the latter on Windows
            time.sleep(_POLL_SECONDS)
