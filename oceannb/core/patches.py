"""The handle by which a patch of torch or NumPy is ended."""

from collections.abc import Callable
from typing import Self


class Patch:
    """An open patch, from `patch_torch` or `patch_numpy`. It is also a context manager."""

    def __init__(self, turn_off: Callable[[object], None]) -> None:
        self._turn_off = turn_off

    def close(self) -> None:
        """End this patch. The library is restored once all of its open patches have ended."""
        self._turn_off(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
