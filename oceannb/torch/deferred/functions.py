"""The torch functions that must be caught before they are taken apart into operations."""

import functools
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...interop.torch_views import is_base_tensor_type
from . import hooks
from .history import sources_in
from .materializing import give_memory
from .recording import AfterBuild, Recorder
from .replay import CPU
from .storages import is_on_meta
from .tensors import appears_on_meta, is_deferred, this_thread, values_of

# These must run on plain tensors. Under a mode or for a subclass, torch computes them in another
# way, with other last bits, or they reach their tensors' memory without the dispatcher.
_PLAIN_ONLY_PREFIXES = "linalg_", "_sobol_", "fbgemm_", "choose_qparams"
_PLAIN_ONLY_NAMES = {"norm", "nuclear_norm", "cov", "corrcoef"}
# These have such a prefix, but are safe to record.
_RECORDED_NAMES = {"linalg_qr", "linalg_diagonal", "linalg_matmul", "linalg_vector_norm"}

_SPLITS = torch.tensor_split, torch.Tensor.tensor_split


def recorder_for(tensors: list[Any]) -> Recorder:
    """Return the recorder that takes a call on these tensors, in this thread."""
    if this_thread.build:
        return this_thread.build
    return AfterBuild() if any(is_deferred(x) and is_on_meta(x) for x in tensors) else Recorder()


class FunctionMode(TorchFunctionMode):
    """Catches these calls in a build, where small tensors are plain and no subclass sees them."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if _needs_plain_tensors(function):
            return call(function, args, kwargs or {})
        return function(*args, **kwargs or {})


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call one of torch's functions, for `__torch_function__`."""
    with hooks.without_subclass_functions():
        if _needs_plain_tensors(function):
            return _run_on_plain_tensors(function, args, kwargs)
        if function in _SPLITS and len(args) > 1:  # it reads its indices without the dispatcher
            args = args[0], values_of(args[1]), *args[2:]
        if kwargs.get("device") is not None and any(map(appears_on_meta, sources_in(args))):
            return _run_on_named_device(function, args, kwargs)
        return function(*args, **kwargs)


@functools.lru_cache(maxsize=4096)  # it is asked at each call in a build
def _needs_plain_tensors(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    is_listed = name in _PLAIN_ONLY_NAMES or name.startswith(_PLAIN_ONLY_PREFIXES)
    return is_listed and name not in _RECORDED_NAMES


def _run_on_plain_tensors(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a function at once on its tensors' values, under no mode.

    A call that autograd records is passed on, since torch then takes one way for all tensors.
    """
    tensors = sources_in([args, kwargs])
    with hooks.without_function_modes():
        needs_graph = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        is_ordinary = all(
            is_deferred(x) or (is_base_tensor_type(type(x)) and x.is_cpu) for x in tensors
        )
    if needs_graph or not is_ordinary:
        return function(*args, **kwargs)
    written = sources_in([kwargs.get("out")])
    with hooks.without_dispatch_modes(), hooks.without_function_modes():
        return recorder_for(tensors).run_on_values(function, args, kwargs, written)


def _run_on_named_device(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a call such as `zeros_like(weight, device=...)`, on a tensor of a finished build.

    A device of `meta` was read off a deferred tensor, so the result is deferred too. On any other
    device the result has memory.
    """
    device = torch.device(kwargs["device"])
    if device.type == "meta":
        return function(*args, **kwargs | {"device": CPU})
    result = function(*args, **kwargs)
    for tensor in filter(is_deferred, sources_in([result])):
        give_memory(tensor, CPU)
    return result


def to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Do `Tensor.to` for a deferred tensor.

    A cast is recorded. A move to the CPU gives memory to the tensor and returns that same tensor,
    as a real one would be returned.
    """
    is_like_deferred = any(map(is_deferred, sources_in([args, kwargs])))  # as in `x.to(weight)`
    device, dtype, memory_format = hooks.parse_to(*args, **kwargs)
    if device is None or is_like_deferred or not appears_on_meta(tensor):
        with hooks.without_subclass_functions():
            return hooks.NativeTensor.to(tensor, *args, **kwargs)
    options = {"dtype": dtype, "memory_format": memory_format, "copy": kwargs.get("copy", False)}
    cast = hooks.NativeTensor.to(tensor, **{k: x for k, x in options.items() if x is not None})
    if device.type == "cpu":
        give_memory(cast, CPU)
    if device.type in ("cpu", "meta"):
        return cast
    with hooks.without_subclass_functions():
        return hooks.NativeTensor.to(cast, device)
