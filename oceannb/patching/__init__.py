"""`patch_torch`: torch's random operations, run by oceannb."""

import contextlib
from typing import Self

from ..core import forks
from ..interop import torch_dispatch
from . import plain, sharded

_open: set["Patch"] = set()
_kernels = torch_dispatch.Kernels(plain.REPLACEMENTS)
_replaced = contextlib.ExitStack()


class Patch:
    """What `patch_torch` returns."""

    def close(self) -> None:
        """End this patch. torch is as it was once all that are open have ended."""
        with forks.state:
            _open.discard(self)
            if not _open:
                _replaced.close()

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
    has_dtensors = torch_dispatch.require("torch").distributed.is_available()
    if has_dtensors:  # imported now, since a later import would go unpatched
        torch_dispatch.require("torch.distributed.tensor")
    patch = Patch()
    with forks.state, contextlib.ExitStack() as stack:
        if not _open:
            stack.enter_context(_kernels.replacing())
            if has_dtensors:
                stack.enter_context(
                    torch_dispatch.dtensor_operations_replaced(sharded.REPLACEMENTS)
                )
                stack.enter_context(torch_dispatch.dtensor_factories_replaced())
            _replaced.enter_context(stack.pop_all())
        _open.add(patch)
    return patch
