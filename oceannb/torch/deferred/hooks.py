"""The private names of torch that deferred initialisation needs."""

import contextlib
import mmap
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ...core.entry import untraced
from ..views import is_wrapper

_HUGE_BYTES = 4 << 30
_MAP_NORESERVE = 0x4000  # `mmap` names it only from Python 3.13

without_function_modes = torch._C.DisableTorchFunction


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """`untraced` does that."""
        return False

    @untraced
    def __torch_dispatch__(
        self, operation: Any, kinds: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(map(is_wrapper, kinds)):  # it takes the call apart, and its parts come here
            return NotImplemented
        with without_function_modes():
            return self.handle(operation, args, kwargs or {})

    def handle(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


without_dispatch_modes = _disable_current_modes


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Operations then do what they did where they were recorded, below autograd and autocast."""
    with without_function_modes(), without_dispatch_modes(), torch._C._DisableAutocast():  # noqa: SIM117
        with torch.inference_mode(False), torch.no_grad():
            yield


def unwritten(outline: Any) -> Any:
    """Like a `meta` tensor, but on the CPU, in pages that nothing has touched."""
    shape, strides, size = outline.shape, outline.stride(), outline.untyped_storage().nbytes()
    if size >= _HUGE_BYTES and sys.platform == "linux":  # which might refuse to promise so much
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        storage = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()
        return torch.empty(0, dtype=outline.dtype, device="cpu").set_(storage, 0, shape, strides)
    return torch.empty_strided(shape, strides, dtype=outline.dtype, device="cpu")._lazy_clone()


def is_untouched(tensor: Any) -> bool:
    """A lazy clone is copy-on-write until its address is taken. Of a huge tensor, none can tell."""
    return torch._C._is_cow_tensor(tensor) or tensor.untyped_storage().nbytes() >= _HUGE_BYTES


def argument_names(operation: Any) -> list[str]:
    return [argument.name for argument in operation._schema.arguments]


def is_only_composite(operation: Any) -> bool:
    """Autograd takes such an operation apart, so that it is met only in inference mode."""
    has, keys = operation.has_kernel_for_dispatch_key, torch._C.DispatchKey
    return has(keys.CompositeImplicitAutograd) and not has(keys.CPU)


def own_tensors(module: Any) -> dict[str, Any]:
    """Its parameters and buffers, without its submodules'."""
    return {k: x for k, x in (module._parameters | module._buffers).items() if x is not None}


def replace_buffer(module: Any, name: str, tensor: Any) -> None:
    module._buffers[name] = tensor


def writes_to(tensor: Any) -> int:
    return tensor._version


def become(tensor: Any, other: Any) -> None:
    """Take another's memory and geometry, and stay the same object, so that all ties hold."""
    other.requires_grad_(tensor.requires_grad)
    hooks = tensor._backward_hooks, tensor._post_accumulate_grad_hooks
    torch._C._swap_tensor_impl(tensor, other)
    if hasattr(other, "_local_tensor"):
        tensor._local_tensor = other._local_tensor
    if hooks[0]:  # assigning these registers them again
        tensor._backward_hooks = hooks[0]
    if hooks[1]:
        tensor._post_accumulate_grad_hooks = hooks[1]


def with_shard(dtensor: Any, local: Any) -> Any:
    return type(dtensor)(local, dtensor._spec, requires_grad=False)
