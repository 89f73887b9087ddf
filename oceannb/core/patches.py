"""The handle of a patch."""

from collections.abc import Callable
from typing import Self


class Patch:
    """What `patch_torch` and `patch_numpy` return."""

    def __init__(self, turn_off: Callable[[object], None]) -> None:
        self._turn_off = turn_off

    def close(self) -> None:
        """End this patch. The library is as it was once all that are open have ended."""
        self._turn_off(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
