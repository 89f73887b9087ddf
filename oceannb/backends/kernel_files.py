"""Compiled kernels on disk: those that came with the package, and the cache of all others.

Numba's own cache will not do. Its key misses edits to other files, it trusts damaged files, it
ignores a folder that cannot be written, and processes that start together each compile everything.
"""

import contextlib
import functools
import hashlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from . import stamp
from .file_locks import held_if_possible

BUILT_IN = "built-in"
"""The package's folder of kernels."""
SUFFIX = ".kernel"

# Kernels know the layouts of Python's objects, which a minor version or a kind of build may change.
_PYTHON = sys.implementation.cache_tag, object.__basicsize__, sys.platform, platform.machine()
SOURCES = f"oceannb-{stamp.IMPORTED.hex()[:16]}"
"""The start of `VERSION`, which depends on the sources alone."""
VERSION = f"{SOURCES}-{hashlib.sha256(repr(_PYTHON).encode()).hexdigest()[:8]}"
"""The name of each folder that holds kernels for these sources and this Python."""
_CHECKSUM_BYTES = 32


class Cache(NamedTuple):
    """The folder where new kernels are stored, if any, and the folders to look in for old ones."""

    writable: Path | None
    readable: list[Path]


@functools.cache
def cache() -> Cache:
    """Find the cache's folders, in the places where Numba keeps its own.

    Kernels are stored in the first folder that can be written. They are read from that one, and
    from all that cannot be written.
    """
    roots = [Path(__file__).parent / "__pycache__", _user_cache_folder() / "numba"]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        roots.insert(0, Path(chosen).absolute())
    folders = [root / VERSION for root in roots]
    writable = next((folder for folder in folders if _can_write(folder)), None)
    readable = [x for x in folders if x == writable or not os.access(x, os.W_OK)]
    return Cache(writable, readable)


def _user_cache_folder() -> Path:
    variable, default = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    return Path(os.environ.get(variable) or os.path.expanduser(default))


def _can_write(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


class KernelFile:
    """The file of one kernel, which holds a checksum and then the code.

    The checksum also covers `VERSION` and the file's name. `variant` names the CPU's level, or
    whatever else the code is particular to.
    """

    def __init__(self, name: str, variant: str) -> None:
        self._name = f"{name}.{variant}{SUFFIX}"

    def read(self) -> bytes | None:
        """Return the code from the package or the cache, or None if neither has an intact file."""
        # A process that needs only built-in kernels never looks for the cache, or creates it.
        if code := self._read_from(stamp.package() / BUILT_IN / VERSION):
            return code
        for folder in cache().readable:
            if code := self._read_from(folder):
                return code
        return None

    def _read_from(self, folder: Traversable) -> bytes | None:
        with contextlib.suppress(OSError):
            stored = (folder / self._name).read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == self._checksum(code):
                return code
        return None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[bytes | None]:
        """Yield the stored code, or None if this process should compile it.

        While it compiles, a lock makes other processes wait for its result.
        """
        code = self.read()
        folder = None if code else cache().writable
        if not folder:
            yield code
            return
        with held_if_possible(folder / f"{self._name}.lock"):
            yield self.read()

    def write(self, code: bytes) -> None:
        """Store the code in the cache, atomically. Do nothing if that is impossible or unsafe."""
        folder = cache().writable
        # After an upgrade, this process may be running a mixture of old and new modules.
        if not folder or stamp.digest() != stamp.IMPORTED:
            return
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "kernel")
            draft.write_bytes(self._checksum(code) + code)
            draft.replace(folder / self._name)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(f"{VERSION}/{self._name}".encode() + code).digest()


def name_for(kind: str, identity: object) -> str:
    """Return a kernel's name: its kind, and a digest of the `repr` of `identity`.

    That `repr` must tell apart all kernels of one kind.
    """
    return f"{kind}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}"
