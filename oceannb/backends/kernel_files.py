"""Keeps compiled kernels on disk.

Numba's own cache will not do. Its key misses edits to other files, it trusts damaged files, it
ignores a folder that cannot be written, and processes that start together each compile everything.
"""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numba

from . import numba_internals, stamp

_TOOLS = repr((numba.__version__, llvmlite.__version__, numba_internals.CPU_NAME, sys.version))
_PATIENCE = 20  # seconds. A process that has died holds no lock, but one that is suspended does.


class Folders(NamedTuple):
    writable: Path | None
    readable: list[Path]


@functools.cache
def folders() -> Folders:
    """The first of Numba's places that can be written, and all those that cannot."""
    name, chosen = f"oceannb-{stamp.IMPORTED.hex()[:12]}", numba.config.CACHE_DIR
    places = [Path(chosen, name).absolute()] if chosen else []
    places += [Path(__file__).parent / "__pycache__", numba_internals.user_cache_folder() / name]
    writable = next((place for place in places if _can_write(place)), None)
    return Folders(writable, [x for x in places if x == writable or not os.access(x, os.W_OK)])


def _can_write(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


class KernelFile:
    """Holds a checksum of the sources and the code, then the code."""

    def __init__(self, name: str, other_tools: str = "") -> None:
        tools = hashlib.sha256((_TOOLS + other_tools).encode())
        self._name = f"{name}.{tools.hexdigest()[:8]}.nbc"

    def read(self) -> bytes | None:
        for folder in folders().readable:
            with contextlib.suppress(OSError):
                stored = (folder / self._name).read_bytes()
                if stored[:32] == _checksum(stored[32:]):
                    return stored[32:]
        return None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[bytes | None]:
        """Gives the code, or else None and this process's turn to compile it."""
        code, folder = self.read(), folders().writable
        if code or not folder:
            yield code
            return
        from filelock import FileLock  # slow to import

        path = folder / f"{self._name}.lock"
        with contextlib.ExitStack() as held:
            # Without the lock, the worst is that two processes do the same work.
            with contextlib.suppress(OSError, NotImplementedError):
                held.enter_context(FileLock(path, timeout=_PATIENCE))
            yield self.read()
        with contextlib.suppress(OSError):
            path.unlink()

    def write(self, code: bytes) -> None:
        folder = folders().writable
        # After an upgrade, this process may be running a mixture of old and new modules.
        if not folder or stamp.digest() != stamp.IMPORTED:
            return
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "kernel")
            draft.write_bytes(_checksum(code) + code)
            draft.replace(folder / self._name)


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(stamp.IMPORTED + code).digest()


def name_for(kind: str, identity: object) -> str:
    """`identity` tells apart the kernels of one kind, by its `repr`."""
    return f"{kind}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}"
