"""Fills a torch tensor from inside torch's dispatcher, unless torch is to do it."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..core import dtypes
from ..core.entry import entry
from ..core.shapes import MAX_DIMENSIONS, Block
from ..core.view import View
from ..engine import pending
from ..engine.fill import prepare
from ..engine.keys import torchs_key
from ..engine.recipes import Recipe
from . import internals, views
from .internals import own_kernel

REFUSALS = TypeError, ValueError, OverflowError


def is_on_our_devices(tensor: Any) -> bool:
    """In a CUDA graph, only torch's own kernels can draw afresh at each replay."""
    if tensor.is_cuda:
        cuda = sys.modules["torch"].cuda
        return not (cuda.is_initialized() and cuda.is_current_stream_capturing())
    return tensor.is_cpu


@entry
def fill(
    tensor: Any,
    block: Block | None,
    generator: Any,
    make: Callable[..., Recipe],
    parameters: Sequence[Any],
    is_torchs: Callable[[], bool],
) -> Any:
    """Gives the tensor, or None with nothing written and no key taken.

    What oceannb refuses is an error, unless `is_torchs` then says that the call is left to torch.
    """
    if block is None and hasattr(tensor, internals.FLATTENED):
        internals.refuse_flat_shard(tensor)
    try:
        view = views.view_of(tensor)
        if 0 in (block.global_shape if block else view.shape):
            return None  # torch draws nothing for it
        recipe = make(view.dtype, *parameters)
        if view.dtype.kind == "c":
            view, block = _by_parts(view, block)
        run = prepare(recipe, view, block)
    except REFUSALS:
        if not _is_dense(tensor) or is_torchs():
            return None
        raise
    seed, stream = torchs_key(generator or sys.modules["torch"].default_generator)
    pending.begin_read(view.detached())  # only to wait: torch has told autograd of the write
    run(view, seed, stream)
    return tensor


def _is_dense(tensor: Any) -> bool:
    is_special = tensor.is_nested or tensor.is_quantized or tensor.ndim > MAX_DIMENSIONS
    return tensor.layout == sys.modules["torch"].strided and not is_special


def _by_parts(view: View, block: Block | None) -> tuple[View, Block | None]:
    """torch draws real and imaginary parts alike."""
    part = dtypes.real_part(view.dtype)
    shape, strides = (*view.shape, 2), (*view.strides, part.itemsize)
    parts = View(view.address, shape, strides, part, view.owner, view.device)
    return parts, block and Block((*block.global_shape, 2), (*block.offset, 0))


def torch_accepts(operation: Any, *arguments: Any, **keywords: Any) -> bool:
    """Whether torch takes these dtypes and numbers. Its rules are tried, so as not to be copied."""
    torch = sys.modules["torch"]
    outline = [x.dtype if isinstance(x, torch.Tensor) else x for x in arguments]
    return _works_on_one_element(operation, *outline, **keywords)


@functools.lru_cache(maxsize=1024)
def _works_on_one_element(operation: Any, *outline: Any, **keywords: Any) -> bool:
    torch = sys.modules["torch"]

    def example(x: Any) -> Any:
        return torch.ones(1, dtype=x, device="cpu") if isinstance(x, torch.dtype) else x

    named = {name: example(x) for name, x in keywords.items()}
    return not torch_refuses(operation, *map(example, outline), **named)


def torch_refuses(operation: Any, *arguments: Any, **keywords: Any) -> bool:
    """Tries torch's own kernel, on the CPU. What that writes to must be a scratch tensor."""
    torch = sys.modules["torch"]
    moved = [x.cpu() if isinstance(x, torch.Tensor) else x for x in arguments]
    try:
        own_kernel(operation, "cpu", *moved, **keywords, generator=torch.Generator())
    except RuntimeError:
        return True
    return False
