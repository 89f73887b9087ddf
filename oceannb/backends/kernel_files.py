"""Keeps compiled kernels on disk.

Numba's own cache will not do: its key misses edits to other files, and it trusts damaged ones.
"""

import contextlib
import hashlib
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba

from . import numba_internals, stamp

_TOOLS = repr((numba.__version__, llvmlite.__version__, numba_internals.CPU_NAME, sys.version))


class KernelFile(NamedTuple):
    """Holds a checksum of the sources and the code, then the code."""

    path: Path

    def read(self) -> bytes | None:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        return stored[32:] if stored[:32] == _checksum(stored[32:]) else None

    def write(self, code: bytes) -> None:
        folder = self.path.parent
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
            # After an upgrade, this process may be running a mixture of old and new modules.
            if stamp.digest() != stamp.IMPORTED:
                return
            draft = Path(scratch, "kernel")
            draft.write_bytes(_checksum(code) + code)
            draft.replace(self.path)


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(stamp.IMPORTED + code).digest()


def file_for(function: Any, other_tools: str = "") -> KernelFile | None:
    """The function's `__qualname__` must tell it from all others."""
    folder = numba_internals.cache_folder(function)
    tools = hashlib.sha256((_TOOLS + other_tools).encode())
    name = f"{function.__qualname__}.{tools.hexdigest()[:8]}.nbc"
    return None if folder is None else KernelFile(folder / name)
