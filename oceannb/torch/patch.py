"""`patch_torch`: torch's random operations, run by oceannb."""

from typing import Self

from . import switch


class Patch:
    """What `patch_torch` returns."""

    def close(self) -> None:
        """End this patch. torch is as it was once all that are open have ended."""
        switch.turn_off(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def patch_torch() -> Patch:
    """Run torch's random operations on oceannb, in every thread, with torch's meanings.

    That lasts until the `with` block ends, or the result's `close()` is called. Patches nest.
    Each operation takes its seed and stream from its `generator=`, or else from torch's default
    CPU generator. A `DTensor` gets its shard of the values that one process would draw.
    """
    patch = Patch()
    switch.turn_on(patch)
    return patch
