"""A checkpoint's tensors, which are recorded without a copy, and so must not change until read.

torch counts a tensor's writes, but not those through `.data` or NumPy. So memory also gets a
checksum. A mapped file would have to be read for that, so Linux is asked about its pages instead.
"""

import contextlib
import ctypes
import mmap
import os
import weakref
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.places import place_of
from . import hooks

# Bits of an entry in /proc/self/pagemap. A private page stops being the file's when it is written.
_IS_PRESENT, _IS_SWAPPED, _IS_THE_FILES = 1 << 63, 1 << 62, 1 << 61


class Loan:
    def __init__(self, tensor: Any, borrower: str) -> None:
        self.tensor = tensor.detach()  # which keeps this memory if the other is given new data
        self._counted, self._writes = tensor, hooks.writes_to(tensor)
        self._borrower = borrower
        place = place_of(tensor)
        self._start, self._size = tensor.data_ptr(), (place.end - place.offset) * tensor.itemsize
        self._file = _file_behind(self._start, self._size)
        self._state = self._file.change_time() if self._file else _checksum(self._start, self._size)
        # Ranks that hold equal values have equal marks. A file's times may differ between nodes.
        where = (self._file.path, self._file.offset_of(self._start)) if self._file else self._state
        self.mark = where, place.shape, place.strides, tensor.dtype

    def verify(self) -> None:
        if not self._is_unchanged():
            raise ValueError(
                f"the tensor that was loaded into {self._borrower} has been written to since; "
                "leave a checkpoint as it is until materialize, or load a clone of it"
            )

    def _is_unchanged(self) -> bool:
        start, size, storage = self._start, self._size, self.tensor.untyped_storage()
        has_moved = not 0 <= start - storage.data_ptr() <= storage.nbytes() - size
        if has_moved or hooks.writes_to(self._counted) != self._writes:
            return False
        if self._file:
            return self._file.change_time() == self._state and self._file.is_shown(start, size)
        return _checksum(start, size) == self._state

    def __reduce__(self) -> Any:
        """A pickled call has a copy of the tensor, so it needs no loan."""
        self.verify()
        return type(None), ()


@dataclass(eq=False)
class _MappedFile:
    start: int
    stop: int
    offset: int
    inode: int
    path: str
    changed: int = 0

    def offset_of(self, address: int) -> int:
        return self.offset + address - self.start

    def change_time(self) -> int:
        """A file that has been deleted or replaced lives on in its mapping, as it was."""
        with contextlib.suppress(FileNotFoundError):
            if (status := os.stat(self.path)).st_ino == self.inode:
                self.changed = status.st_mtime_ns
        return self.changed

    def is_shown(self, start: int, size: int) -> bool:
        """A page may have been written for a neighbouring tensor, so its bytes are compared."""
        for page in _written_pages(start, size):
            first, stop = max(start, page), min(start + size, page + mmap.PAGESIZE)
            if not os.path.exists(self.path):
                return False
            stored = np.fromfile(self.path, np.uint8, stop - first, offset=self.offset_of(first))
            if zlib.crc32(stored.data) != _checksum(first, stop - first):
                return False
        return True


_files: weakref.WeakSet[_MappedFile] = weakref.WeakSet()  # each is kept mapped by its loans


def _file_behind(start: int, size: int) -> _MappedFile | None:
    """None unless this memory shows a file, and no write to it can go unseen."""
    if not os.access("/proc/self/pagemap", os.R_OK) or _written_pages(start, size):
        return None
    for file in _files:
        if file.start <= start and start + size <= file.stop:
            return file
    with open("/proc/self/maps", errors="surrogateescape") as mappings:
        for line in mappings:
            addresses, access, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
            low, high = (int(x, 16) for x in addresses.split("-"))
            if low <= start and start + size <= high and int(inode) and access[1::2] != "ws":
                _files.add(file := _MappedFile(low, high, int(offset, 16), int(inode), path[0]))
                return file
    return None


def _checksum(start: int, size: int) -> int:
    return zlib.crc32((ctypes.c_char * size).from_address(start))


def _written_pages(start: int, size: int) -> list[int]:
    """The addresses of those that are the process's own, and no file's."""
    first, last = start // mmap.PAGESIZE, (start + size - 1) // mmap.PAGESIZE
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        table.seek(8 * first)
        pages = np.frombuffer(table.read(8 * (last - first + 1)), np.uint64)
    exists = (pages & np.uint64(_IS_PRESENT | _IS_SWAPPED)) != 0
    is_own = (pages & np.uint64(_IS_THE_FILES)) == 0
    return ((first + np.flatnonzero(exists & is_own)) * mmap.PAGESIZE).tolist()
