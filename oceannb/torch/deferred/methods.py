"""The methods of `DeferredTensor`, which are added to it when this module is imported.

They need the recorder, and the recorder needs the class, so they cannot be in `tensors.py`.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ...core.entry import hidden_from_dynamo
from ...interop.torch_views import is_base_tensor_type
from . import functions, hooks, pickling
from .callers import is_told_meta
from .history import map_sources, sources_in
from .predicting import meta_like
from .recording import has_storage
from .replay import CPU
from .storages import contents_of, in_memory, is_on_meta, new_storage
from .tensors import (
    DeferredParameter,
    DeferredTensor,
    appears_on_meta,
    as_deferred,
    become_plain,
    deferred_view_of,
    is_deferred,
    this_thread,
    track,
    values_of,
)

# torch calls these with its dispatch to Python turned off, as in `torch.tensor([x[0], x[1]])`.
_METHODS_THAT_READ = "tolist __float__ __int__ __index__ __bool__ __complex__"
# These use a tensor's memory or give it out, without the dispatcher.
_METHODS_ON_MEMORY = """
    numpy data_ptr const_data_ptr share_memory_ apply_ map_ map2_ as_subclass __array__ __dlpack__
"""

ON_META = {"device": torch.device("meta"), "is_meta": True, "is_cpu": False}
"""The attributes that tell where a tensor is, with their values for one on `meta`."""


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    setattr(DeferredTensor, function.__name__, function)
    return function


def _class_method(function: Callable[..., Any]) -> Callable[..., Any]:
    setattr(DeferredTensor, function.__name__, classmethod(hidden_from_dynamo(function)))
    return function


@_class_method
def __torch_dispatch__(cls: Any, operation: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
    recorder = functions.recorder_for(sources_in([args, kwargs]))
    with hooks.without_function_modes():
        return recorder.handle(operation, types, args, kwargs or {})


@_class_method
def __torch_function__(cls: Any, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
    if not all(issubclass(x, DeferredTensor) or is_base_tensor_type(x) for x in types):
        return NotImplemented
    return functions.call(function, args, kwargs or {})


@_method
def to(self: Any, *args: Any, **kwargs: Any) -> Any:
    return functions.to(self, *args, **kwargs)


@_method
def cpu(self: Any, memory_format: Any = torch.preserve_format) -> Any:
    return functions.to(self, CPU, memory_format=memory_format)


@_method
def __repr__(self: Any) -> str:
    with hooks.unobserved():
        shown = meta_like(self) if appears_on_meta(self) else values_of(self)
        is_parameter = isinstance(self, nn.Parameter)
        text = repr(shown.requires_grad_(self.requires_grad))
    return f"Parameter containing:\n{text}" if is_parameter else text


@_method
def __format__(self: Any, spec: str) -> str:
    return object.__format__(self, spec) if self.ndim else format(self.item(), spec)


@_method
def __copy__(self: Any) -> Any:
    view = hooks.view_like(self, hooks.storage_of(self))
    alias = as_deferred(view, type(self), self.requires_grad)
    vars(alias).update(vars(self))
    return alias


@_method
def __deepcopy__(self: Any, memo: dict[Any, Any]) -> Any:
    """Copy as torch does: a parameter is cloned, and other tensors keep sharing their storages."""
    if isinstance(self, DeferredParameter):
        return nn.Parameter.__deepcopy__(self, memo)
    if not self.is_leaf:
        return torch.Tensor.__deepcopy__(self, memo)  # this raises torch's own error
    if not this_thread.build and not is_on_meta(self):
        return copy.deepcopy(_plain_alias(self), memo)
    storage_key = contents_of(self), "storage"
    if storage_key not in memo:
        memo[storage_key] = new_storage(contents_of(self).copy(), appears_on_meta(self))
    result = as_deferred(hooks.view_like(self, memo[storage_key]), type(self), self.requires_grad)
    result.grad = copy.deepcopy(self.grad, memo)
    vars(result).update(copy.deepcopy(vars(self), memo))
    return result


@_method
def __reduce_ex__(self: Any, protocol: int) -> Any:
    if appears_on_meta(self) and id(self) not in pickling.by_value:
        return pickling.reduce_tensor(self)
    return _plain_alias(self).__reduce_ex__(protocol)


def _plain_alias(tensor: Any) -> Any:
    """Return a tensor of the plain class on this one's memory, which from then on must stay."""
    contents_of(tensor).is_exposed = True
    with hooks.without_function_modes():
        alias = hooks.make_subclass(tensor.plain_class, in_memory(tensor), tensor.requires_grad)
    vars(alias).update(vars(tensor))
    return alias


def _set_data(tensor: Any, values: Any) -> None:
    """Do `tensor.data = values`.

    Plain values make the tensor plain, unless the build made them or the tensor has a graph to
    keep. Then they are put in a deferred storage.
    """
    if not isinstance(values, torch.Tensor):
        raise TypeError(f"a tensor's data must be a tensor, not {type(values).__name__}")
    with hooks.without_function_modes():
        is_from_build = this_thread.build and this_thread.build.has_made(values)
        must_keep_graph = not tensor.is_leaf and not is_deferred(values) and has_storage(values)
        if is_from_build or must_keep_graph:
            values = as_deferred(deferred_view_of(values, is_on_meta(tensor)))
        if is_deferred(values):
            hooks.NativeTensor.data.__set__(tensor, values)
            track(tensor)
        else:
            become_plain(tensor, values)


def _reading(name: str) -> Callable[..., Any]:
    """Return a method that calls its namesake on the tensor's values."""

    def read(tensor: Any) -> Any:
        with hooks.unobserved():
            return getattr(values_of(tensor), name)()

    return read


def _using_memory(name: str) -> Callable[..., Any]:
    """Return a method that gives memory to its deferred arguments, and then calls its namesake."""

    def use(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        alias, *args = map_sources(
            lambda x: _plain_alias(x) if is_deferred(x) else x, (tensor, *args)
        )
        result = getattr(torch.Tensor, name)(alias, *args, **kwargs)
        return tensor if result is alias else result

    return use


def device_property(name: str) -> property:
    """Return the property for an attribute in `ON_META`, of a deferred tensor or a `DTensor`.

    Its answer depends on who asks, and asking may give the tensor memory: see `callers.py`.
    """
    on_meta = ON_META[name]

    def ask(tensor: Any) -> Any:
        if is_told_meta(tensor, sys._getframe().f_back):
            return on_meta
        with hooks.without_function_modes():
            return getattr(hooks.NativeTensor, name).__get__(tensor)

    return property(ask)


DeferredTensor.data = property(hooks.NativeTensor.data.__get__, _set_data)
for _name in _METHODS_THAT_READ.split():
    setattr(DeferredTensor, _name, _reading(_name))
for _name in (*_METHODS_ON_MEMORY.split(), *hooks.METHODS_ON_STORAGES):
    if hasattr(torch.Tensor, _name):
        setattr(DeferredTensor, _name, _using_memory(_name))
for _name in ON_META:
    setattr(DeferredTensor, _name, device_property(_name))
