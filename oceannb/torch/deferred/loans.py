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

# /proc/self/pagemap has an entry for each page, with these bits. A page of a private mapping stops
# being the file's when it is written.
_ENTRY_BYTES = 8
_IS_PRESENT = 1 << 63
_IS_SWAPPED = 1 << 62
_IS_FILE_PAGE = 1 << 61


class Loan:
    """A tensor that someone else owns, with the means to tell whether it has changed.

    `borrower` names the deferred tensor that it was loaded into, for the error.
    """

    def __init__(self, tensor: Any, borrower: str) -> None:
        self.tensor = tensor.detach()  # this keeps the memory if the original is given new data
        self._original = tensor
        self._write_count = hooks.write_count(tensor)
        self._borrower = borrower
        place = place_of(tensor)
        self._start = tensor.data_ptr()
        self._size = (place.end - place.offset) * tensor.itemsize
        self._file = _file_behind(self._start, self._size)
        # Ranks that hold equal values must have equal marks, and a file's times may differ by node.
        identity: tuple[str, int] | int
        if self._file:
            self._change_time = self._file.change_time()
            identity = self._file.path, self._file.offset_of(self._start)
        else:
            identity = self._checksum = _checksum(self._start, self._size)
        self.mark = identity, place.shape, place.strides, tensor.dtype

    def verify(self) -> None:
        if not self._is_unchanged():
            raise ValueError(
                f"the tensor that was loaded into {self._borrower} has been written to since; "
                "leave a checkpoint as it is until materialize, or load a clone of it"
            )

    def _is_unchanged(self) -> bool:
        start, size = self._start, self._size
        storage = self.tensor.untyped_storage()
        is_still_in_storage = 0 <= start - storage.data_ptr() <= storage.nbytes() - size
        if not is_still_in_storage or hooks.write_count(self._original) != self._write_count:
            return False
        if self._file:
            return self._file.change_time() == self._change_time and self._file.matches(start, size)
        return _checksum(start, size) == self._checksum

    def __reduce__(self) -> Any:
        """Pickle a loan as None, since the pickled call has its own copy of the tensor."""
        self.verify()
        return type(None), ()


@dataclass(eq=False)
class _MappedFile:
    """A line of /proc/self/maps: the addresses from `start` to `stop` show a file from `offset`."""

    start: int
    stop: int
    offset: int
    inode: int
    path: str
    last_change_time: int = 0

    def offset_of(self, address: int) -> int:
        return self.offset + address - self.start

    def change_time(self) -> int:
        """Return when the file was last modified.

        One that has been deleted or replaced lives on in its mapping, and keeps the time last seen.
        """
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(self.path)
            if status.st_ino == self.inode:
                self.last_change_time = status.st_mtime_ns
        return self.last_change_time

    def matches(self, start: int, size: int) -> bool:
        """Return whether this memory still has the file's bytes.

        A page may have been written for a neighbouring tensor, so written pages are compared.
        """
        for page in _written_pages(start, size):
            first = max(start, page)
            stop = min(start + size, page + mmap.PAGESIZE)
            if not os.path.exists(self.path):
                return False
            stored = np.fromfile(self.path, np.uint8, stop - first, offset=self.offset_of(first))
            if zlib.crc32(stored.data) != _checksum(first, stop - first):
                return False
        return True


_files: weakref.WeakSet[_MappedFile] = weakref.WeakSet()  # each is kept mapped by its loans


def _file_behind(start: int, size: int) -> _MappedFile | None:
    """Return the file that this memory shows, if there is one and no write can go unseen."""
    if not os.access("/proc/self/pagemap", os.R_OK) or _written_pages(start, size):
        return None
    for file in _files:
        if file.start <= start and start + size <= file.stop:
            return file
    with open("/proc/self/maps", errors="surrogateescape") as mappings:
        for line in mappings:
            addresses, access, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
            low, high = (int(x, 16) for x in addresses.split("-"))
            if start < low or start + size > high:
                continue
            # A write to a shared mapping, whose access reads "rw-s", leaves its page the file's.
            hides_writes = "w" in access and "s" in access
            if int(inode) and not hides_writes:
                file = _MappedFile(low, high, int(offset, 16), int(inode), path[0])
                _files.add(file)
                return file
    return None


def _checksum(start: int, size: int) -> int:
    return zlib.crc32((ctypes.c_char * size).from_address(start))


def _written_pages(start: int, size: int) -> list[int]:
    """Return the addresses of the pages in a range that are the process's own, and no file's."""
    first = start // mmap.PAGESIZE
    last = (start + size - 1) // mmap.PAGESIZE
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        table.seek(_ENTRY_BYTES * first)
        entries = np.frombuffer(table.read(_ENTRY_BYTES * (last - first + 1)), np.uint64)
    exists = (entries & np.uint64(_IS_PRESENT | _IS_SWAPPED)) != 0
    is_anonymous = (entries & np.uint64(_IS_FILE_PAGE)) == 0
    return ((first + np.flatnonzero(exists & is_anonymous)) * mmap.PAGESIZE).tolist()
