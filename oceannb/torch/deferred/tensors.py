"""`DeferredTensor`, the subclass that brings all that is done to a tensor to the recorder.

To torch's C++ it is a CPU tensor, so each operation takes the way that it takes on the real
model. Only Python is told that it is on `meta`, once its build has ended.
"""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ...interop import dtensors, torch_internals
from . import hooks
from .storages import Contents, contents_of, in_memory, is_on_meta, new_storage


class _ThreadState(threading.local):
    build: Any = None  # the recorder of the `deferred_init` that this thread is in


this_thread = _ThreadState()


class DeferredTensor(torch.Tensor):
    """A tensor on a deferred storage.

    `methods.py` adds its methods, since they need modules that themselves import this one.
    """

    plain_class: Any = torch.Tensor  # the class that it will have once it has memory
    gets_memory_on_demand = True  # this lets oceannb's own fills take it as a target

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Construct the plain class. Libraries make a parameter by calling an old one's class."""
        made = cls.plain_class.__new__(cls.plain_class, *args, **kwargs)
        if not isinstance(made, cls):  # Python calls `__init__` only on an instance of `cls`
            made.__init__(*args, **kwargs)
        return made


class DeferredParameter(DeferredTensor, nn.Parameter):
    plain_class = nn.Parameter


_classes: dict[type, Any] = {torch.Tensor: DeferredTensor, nn.Parameter: DeferredParameter}


def deferred_class(plain_class: Any) -> Any:
    """Return the deferred counterpart of `Tensor`, `Parameter` or a subclass of `Parameter`.

    Such a subclass keeps its own methods, and its `super()` leads to ours.
    """
    if plain_class not in _classes:
        metaclass = type(plain_class)
        bases = plain_class, DeferredParameter
        attributes = {"plain_class": plain_class, "__new__": vars(DeferredTensor)["__new__"]}
        _classes[plain_class] = metaclass(plain_class.__name__, bases, attributes)
    return _classes[plain_class]


def is_deferred(tensor: Any) -> bool:
    return isinstance(tensor, DeferredTensor)


def local_part(tensor: Any) -> Any:
    """Return this rank's shard of a `DTensor`, and any other tensor as it is."""
    return torch_internals.local_tensor(tensor) if dtensors.is_dtensor(tensor) else tensor


def appears_on_meta(tensor: Any) -> bool:
    """Return whether a tensor, or a `DTensor`'s shard, is deferred and shows the user `meta`.

    It does if it belongs to a finished build, and this thread is in no other.
    """
    local = local_part(tensor)
    return is_deferred(local) and is_on_meta(local) and not this_thread.build


def as_deferred(view: Any, cls: Any = DeferredTensor, requires_grad: bool = False) -> Any:
    """Make a deferred tensor of a plain one that views a deferred storage."""
    with hooks.without_function_modes():
        return track(hooks.make_subclass(cls, view, requires_grad))


def track(tensor: Any) -> Any:
    """Keep track of a deferred tensor, so that it gets memory with its storage, and return it."""
    if not isinstance(tensor, DeferredParameter):
        contents_of(tensor).views[id(tensor)] = tensor
    if this_thread.build:
        this_thread.build.tensors[id(tensor)] = tensor
    return tensor


def deferred_view_of(tensor: Any, is_on_meta: bool) -> Any:
    """Make a deferred storage that holds a plain tensor's memory, and return the same view of it.

    The view is of the plain class, ready for `as_deferred`.
    """
    memory = hooks.storage_of(tensor)
    contents = Contents(memory.nbytes(), None, memory)
    return hooks.view_like(tensor, new_storage(contents, is_on_meta))


def values_of(tensor: Any) -> Any:
    """Return a plain tensor with any tensor's values. It may be a temporary, so only read it."""
    return contents_of(tensor).read(tensor) if is_deferred(tensor) else tensor


def become_plain(tensor: Any, values: Any) -> None:
    """Turn a deferred tensor into one on the memory of `values`, and keep its place in autograd."""
    with hooks.unobserved():
        gradient = tensor.grad if tensor.is_leaf else None
        replacement = _with_graph_of(tensor, values.data)
        hooks.become(tensor, replacement, tensor.plain_class)
        if is_deferred(gradient):
            become_plain(gradient, in_memory(gradient).to(tensor.device))
        if gradient is not None and gradient.shape == tensor.shape:
            tensor.grad = gradient.to(tensor)


def _with_graph_of(tensor: Any, values: Any) -> Any:
    """Return `values` as a leaf if `tensor` is one, and else as a result that leads back to it."""
    if tensor.is_leaf:
        return values.requires_grad_(tensor.requires_grad)
    with torch.enable_grad():
        return _Alias.apply(tensor, lambda: values)


class _Alias(torch.autograd.Function):
    """The identity function, with its result in other memory.

    The values come through a function, since autograd would make a view of a returned argument.
    """

    @staticmethod
    def forward(context: Any, tensor: Any, values: Callable[[], Any]) -> Any:
        return values()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return gradient.cpu(), None
