"""Overrides on torch's own classes, for what a subclass cannot see from its methods.

Each takes the original attribute and returns its replacement, which acts as before on other
tensors. `leases.py` keeps them installed while any deferred tensor lives.
"""

import functools
from typing import Any

import torch
from torch import nn

from .. import patch
from . import hooks, leases, methods, pickling, shards  # noqa: F401 (`methods` and `shards` register)
from .callers import HiddenFromTorch
from .history import sources_in
from .leases import override
from .materializing import materialize_module, named_tensors
from .recording import has_storage
from .storages import in_memory
from .tensors import (
    DeferredTensor,
    appears_on_meta,
    as_deferred,
    deferred_class,
    deferred_view_of,
    is_deferred,
    local_part,
    this_thread,
)


def _as_parameter(cls: Any, data: Any, requires_grad: bool) -> Any:
    """Make a deferred parameter of class `cls`, where torch would give it the data's class.

    Return None unless the data is deferred, or was made by this thread's build.
    """
    if issubclass(cls, DeferredTensor):
        cls = cls.plain_class
    with hooks.without_function_modes():
        if is_deferred(data):
            view = hooks.view_like(data, hooks.storage_of(data))
        elif this_thread.build and type(data) is torch.Tensor and this_thread.build.has_made(data):
            view = deferred_view_of(data, is_on_meta=False)
        else:
            return None
    return as_deferred(view, deferred_class(cls), requires_grad)


@override(nn.Parameter, "__new__")
def _new_parameter(original: Any) -> Any:
    def new(cls: Any, data: Any = None, requires_grad: bool = True) -> Any:
        made = _as_parameter(cls, data, requires_grad)
        return original(cls, data, requires_grad) if made is None else made

    return staticmethod(new)


@override(torch.Tensor, hooks.MAKE_SUBCLASS)
def _make_subclass(original: Any) -> Any:
    def make(cls: Any, data: Any, require_grad: bool = False, **options: Any) -> Any:
        if is_deferred(data) and issubclass(cls, nn.Parameter):
            return _as_parameter(cls, data, require_grad)
        data = in_memory(data) if is_deferred(data) else data
        return original(cls, data, require_grad, **options)

    return HiddenFromTorch(make, original)


@override(torch.Tensor, "data")
def _data(original: Any) -> Any:
    """Give memory to deferred values that are assigned to a plain tensor's `data`.

    That tensor would otherwise take the deferred storage, and crash on its missing memory.
    """

    def set_data(tensor: Any, values: Any) -> None:
        if is_deferred(values):
            values = in_memory(values)
            if this_thread.build:  # as for a lazy module's parameter, which is the build's own
                this_thread.build.accept(values)
        original.__set__(tensor, values)

    return property(original.__get__, set_data)


@override(nn.Module, hooks.SAVE_TO_STATE_DICT)
def _save_to_state_dict(original: Any) -> Any:
    """Note the entries of a `state_dict`, so that they are pickled with their values."""

    @functools.wraps(original)
    def save(module: Any, destination: Any, prefix: str, keep_vars: bool) -> None:
        original(module, destination, prefix, keep_vars)
        if keep_vars:  # the entries are then the model's own tensors
            return
        for name in hooks.own_tensors(module):
            entry = destination.get(prefix + name)
            if appears_on_meta(entry):
                local = local_part(entry)
                pickling.by_value[id(local)] = local

    return save


def _has_tensors_on_meta(module: Any, recurse: bool = True) -> bool:
    return any(appears_on_meta(tensor) for *_, tensor in named_tensors(module, recurse))


@override(nn.Module, "to")
def _to(original: Any) -> Any:
    """Materialise a module that is moved to a device."""

    @functools.wraps(original)
    def to(module: Any, *args: Any, **kwargs: Any) -> Any:
        device, dtype, memory_format = hooks.parse_to(*args, **kwargs)
        is_like_deferred = any(map(appears_on_meta, sources_in([args, kwargs])))
        if device is None or not _has_tensors_on_meta(module):
            return original(module, *args, **kwargs)
        # The cast comes first, so that only its result takes memory.
        formats = {} if memory_format is None else {"memory_format": memory_format}
        original(module, dtype=dtype, **formats)
        if is_like_deferred:
            return module
        if device.type != "meta":
            materialize_module(module, device)
        return original(module, *args, **kwargs)

    return to


@override(nn.Module, "cpu", "cuda")
def _move(original: Any) -> Any:
    """Materialise a module at `cpu()` or `cuda()`. With no argument, the name is the device."""

    @functools.wraps(original)
    def move(module: Any, *args: Any, **kwargs: Any) -> Any:
        if _has_tensors_on_meta(module):
            device = next(iter([*args, *kwargs.values()]), None)
            materialize_module(module, original.__name__ if device is None else device)
        return original(module, *args, **kwargs)

    return move


_TIE_LEASE = "oceannb_lease"
"""An attribute of the storages that `to_empty` has filled one module at a time. A tied tensor will
be met again in its other module, and must keep its values then, so the override must last."""


def _keeps_its_values(tensor: Any) -> bool:
    """Return whether a tensor is deferred, or got its values from `to_empty(recurse=False)`."""
    if is_deferred(tensor):
        return True
    return has_storage(tensor) and hasattr(tensor.untyped_storage(), _TIE_LEASE)


@override(nn.Module, "to_empty")
def _to_empty(original: Any) -> Any:
    """Materialise a deferred module, where `to_empty` would discard its values."""

    @functools.wraps(original)
    def to_empty(module: Any, *, device: Any, recurse: bool = True) -> Any:
        def tensors() -> list[Any]:
            return [local_part(tensor) for *_, tensor in named_tensors(module, recurse)]

        if not any(map(_keeps_its_values, tensors())):
            return original(module, device=device, recurse=recurse)
        if device is None or torch.device(device).type == "meta" or this_thread.build:
            return module
        lease = leases.take()
        materialize_module(module, device, recurse=recurse)
        if not recurse:
            for tensor in tensors():
                setattr(tensor.untyped_storage(), _TIE_LEASE, lease)
        return hooks.apply_to_tensors(module, lambda x: x.to(device), recurse)

    return to_empty


@override(nn.init, "sparse_")
def _sparse(original: Any) -> Any:
    """Run `sparse_` under the patch for a deferred tensor.

    It draws its permutations into new plain tensors, so no recorder sees those draws.
    """

    @functools.wraps(original)
    def sparse_(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        function = patch.as_if_patched(original) if appears_on_meta(tensor) else original
        return function(tensor, *args, **kwargs)

    return sparse_
